"""Maintains the kits and Pulumi plugins that `install.sh` has unpacked into a workspace."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sealift.core.fields import get_field
from sealift.core.versions import parse_version
from sealift.installer.workspace import Workspace

_PROVIDER_TYPE_PREFIX = "pulumi:providers:"


def link_missing_plugins(workspace: Workspace, resources: Iterable[Mapping[str, Any]]) -> None:
    """Substitute an installed plugin for each missing version that the providers in the state's `resources` name.

    State that was written from another host can name such a version, and Pulumi cannot download it. The version can
    be newer than the kit's, because kits of release 0.1.0 had the latest provider. Does nothing unless a kit runs this
    process.
    """
    if not workspace.find_running_kit():
        return
    plugins_directory = workspace.pulumi_home / "plugins"
    for resource in resources:
        version = get_field(resource, "inputs", "version")
        if not resource["type"].startswith(_PROVIDER_TYPE_PREFIX) or not version:
            continue
        name_prefix = f"resource-{resource['type'].removeprefix(_PROVIDER_TYPE_PREFIX)}-v"
        required_plugin = plugins_directory / f"{name_prefix}{version}"
        if not required_plugin.exists() and (substitute := _find_substitute(plugins_directory, name_prefix, version)):
            shutil.copytree(substitute, required_plugin, copy_function=os.link)


def remove_other_kits(workspace: Workspace) -> None:
    """Delete every unpacked kit except the one that runs this process, if one does.

    Their archives and plugins remain: an incremental bundle can omit an archive, and the state can name a plugin.
    """
    running_kit = workspace.find_running_kit()
    if not running_kit:
        return
    for kit_directory in running_kit.parent.iterdir():
        if kit_directory != running_kit:
            shutil.rmtree(kit_directory)


def _find_substitute(plugins_directory: Path, name_prefix: str, required_version: str) -> Path | None:
    """Return the newest installed plugin that has the major version of `required_version`, or a later one."""
    plugins_by_version = {
        parse_version(path.name.removeprefix(name_prefix)): path
        for path in plugins_directory.glob(f"{name_prefix}*")
        if path.is_dir()
    }
    required_major_version = parse_version(required_version)[:1]
    candidates = [version for version in plugins_by_version if version[:1] >= required_major_version]
    return plugins_by_version[max(candidates)] if candidates else None
