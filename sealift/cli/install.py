"""The `install` command."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from sealift.bundle.install_options import INSTALL_OPTIONS, VARIABLES_HELP, InstallOption
from sealift.core.errors import SealiftError
lazy from sealift.installer.installer import InstallRequest, install_stack
lazy from sealift.installer.pull_variables import apply_pull_variables
lazy from sealift.installer.workspace import Workspace, get_default_directory

_CLICK_TYPES = {"path": Path, "file": click.Path(exists=True, dir_okay=False, resolve_path=True)}


def _create_click_option(option: InstallOption) -> click.Option:
    if option.value_type == "flag":
        return click.Option(option.names, is_flag=True, help=option.description)
    return click.Option(
        option.names,
        type=_CLICK_TYPES.get(option.value_type),
        metavar=option.metavar,
        envvar=option.variable or None,
        show_envvar=bool(option.variable),
        help=option.description,
    )


@click.command(
    params=[_create_click_option(option) for option in INSTALL_OPTIONS if option.names],
    short_help="Install or upgrade a cluster from a bundle.",
    epilog=VARIABLES_HELP,
)
@click.argument("bundle", type=Path, required=False)
def install(bundle: Path | None, **option_values: Any) -> None:
    """Install or upgrade a cluster from BUNDLE. Run it on the air-gapped host.

    The command verifies the bundle, writes its Pulumi project to --dir, and prompts for the cluster and registry
    settings that the stack does not have yet. It then shows the Pulumi preview and, after you confirm, runs
    `pulumi up`, which pushes the images to the registry and deploys everything. Settings are saved, so an upgrade needs
    only the new bundle.

    \b
    Example: sealift install prod.tar --context prod --registry registry.example.com/knative --yes
    """
    if option_values["rollback"] == bool(bundle):
        message = "expected either BUNDLE or --rollback"
        raise SealiftError("sealift install", message, "For example: sealift install prod.tar", code="invalid-usage")
    directory = option_values["dir"] or get_default_directory()
    request = InstallRequest(
        workspace=Workspace(directory.expanduser().resolve()),
        bundle_path=bundle,
        stack_name=option_values["stack"],
        backend_url=option_values["backend"],
        provided_settings=_collect_provided_settings(option_values),
        assume_yes=option_values["yes"],
        command_arguments=sys.argv[2:],
    )
    if install_stack(request) != 0:
        sys.exit(1)


def _collect_provided_settings(option_values: dict[str, Any]) -> dict[str, str]:
    """Return the site's settings that options and environment variables supply, by their config key."""
    settings = {}
    for option in INSTALL_OPTIONS:
        value = option_values[option.parameter_name] if option.names else os.environ.get(option.variable)
        if option.setting_key and value:
            settings[option.setting_key] = "true" if option.value_type == "flag" else str(value)
    return apply_pull_variables(settings, os.environ)
