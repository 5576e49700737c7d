"""The `sealift status` command."""

import json
import os
import sys
from pathlib import Path

import click

from sealift.cli.options import json_option, stack_option
from sealift.config.paths import list_stack_names, select_names
from sealift.core.errors import SealiftError, bind_errors_to_stack
lazy from sealift.config.site import RegistryCredentials
lazy from sealift.plan.builder import build_plan_from_files
lazy from sealift.project.stack import Stack
lazy from sealift.status.collector import collect_status


@click.command()
@stack_option
@json_option
def status(stack: str | None, as_json: bool) -> None:
    """Compare the registry and the cluster with the stack.

    Prints each problem with its fix, and exits with status 1 if there is any. Writes nothing, and needs neither
    Pulumi's state nor the passphrase.

    \b
    Example: sealift status -s prod
    """
    project_directory = Path.cwd()
    (stack_name,) = select_names([stack] if stack else None, list_stack_names(project_directory))
    credentials = _read_environment_credentials()
    with bind_errors_to_stack(stack_name):
        plan = build_plan_from_files(Stack.load(project_directory, stack_name))
        report = collect_status(plan, credentials)
    print(json.dumps(report.to_json(), indent=2) if as_json else report.format_text())
    if not report.is_healthy:
        sys.exit(1)


def _read_environment_credentials() -> RegistryCredentials | None:
    username = _read_variable("PRIVATE_REGISTRY_USERNAME")
    password = _read_variable("PRIVATE_REGISTRY_PASSWORD")
    if not (username and password):
        return None
    return RegistryCredentials.model_validate({"username": username, "password": password})


def _read_variable(name: str) -> str:
    """Return the environment variable `name`, or "" if it is unset. An error never shows the value."""
    try:
        return os.fsencode(os.environ.get(name, "")).decode()
    except UnicodeDecodeError:
        hint = f"Set {name} to UTF-8 text."
        raise SealiftError(name, "the value is not valid UTF-8", hint, code="variable-not-utf8") from None
