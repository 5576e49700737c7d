"""Verifies the bundle to install, switches to its kit, and reads its project files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sealift import oci
from sealift.bundle.manifest import INSTALL_SCRIPT_MEMBER, PROJECT_PREFIX
from sealift.bundle.reader import Bundle
from sealift.bundle.verifier import format_verification_result, verify_bundle
from sealift.config.paths import CONTENTS_FILE_NAME, CONTENTS_NAME_PATTERN, PROGRAM_FILES
from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically
from sealift.installer.file_history import FileContents
from sealift.installer.workspace import Workspace

_LOCAL_MODULE = r"(?!sealift/|sealift\.py)(?:[^\W\d]\w*/)*[^\W\d]\w*\.py"
_CONTENTS_FILE_OR_MODULE = re.compile(f"stacks/{CONTENTS_NAME_PATTERN}/.+|{_LOCAL_MODULE}")


def load_verified_bundle(
    path: Path, trusted_key: Path | None, workspace: Workspace, command_arguments: Sequence[str]
) -> Bundle:
    """Return the bundle at `path` after verifying its content and, with `trusted_key`, its signature.

    If the bundle has a kit other than the running one, this function does not return: it replaces the process with
    the bundle's `install.sh`, which repeats `sealift install` with `command_arguments` in that kit.
    """
    try:
        bundle = Bundle.open(path, trusted_key)
    except oci.CorruptContentError:
        bundle = verify_bundle(path, trusted_key)  # Raises an error that names the corrupt part.
    kit = bundle.manifest.kit
    if kit and workspace.find_running_kit() != workspace.kits_directory.resolve() / kit.id:
        if not bundle.is_member_intact(INSTALL_SCRIPT_MEMBER):
            verify_bundle(path, trusted_key)
        options = list(command_arguments)
        options.remove(next(argument for argument in options if Path(argument) == path))
        _execute_install_script(bundle, workspace, options)
    print(f"Checking {bundle.path}", flush=True)
    print(format_verification_result(verify_bundle(path, trusted_key), trusted_key), flush=True)
    return bundle


def read_project_files(bundle: Bundle) -> FileContents:
    """Return the project files in `bundle`. Raise `SealiftError` for one outside the program and the contents."""
    members = [member for member in bundle.manifest.files if member.startswith(PROJECT_PREFIX)]
    names = [member.removeprefix(PROJECT_PREFIX) for member in members]
    for name in names:
        if name not in PROGRAM_FILES and not _CONTENTS_FILE_OR_MODULE.fullmatch(name):
            message = f"the bundle contains {name!r}; expected only the Pulumi program and files under stacks/"
            raise SealiftError(bundle.path, message, "Do not use this bundle.", code="forbidden-project-file")
    return {name: bundle.archive.files[PROJECT_PREFIX + name].read() for name in names}


def list_bundled_contents_names(files: FileContents) -> list[str]:
    """Return the name of each contents directory among the project `files`."""
    return [name.split("/")[1] for name in files if re.fullmatch(f"stacks/[^/]+/{CONTENTS_FILE_NAME}", name)]


def _execute_install_script(bundle: Bundle, workspace: Workspace, options: Sequence[str]) -> NoReturn:
    """Every later `install.sh` must accept this call, because it is how an installed kit starts a newer one."""
    script_path = workspace.metadata_directory / INSTALL_SCRIPT_MEMBER
    write_file_atomically(script_path, bundle.archive.files[INSTALL_SCRIPT_MEMBER].read())
    os.execv("/bin/sh", ["sh", str(script_path), str(bundle.parts[0]), *options, "--dir", str(workspace.root)])
