"""The project's files on the air-gapped host, and a copy of them as they were installed."""

import re
from dataclasses import dataclass
from pathlib import Path

from sealift.config.pinned_contents import PINNED_DIRECTORY_NAME
from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically
from sealift.installer.local_edits import MANIFEST_SUFFIXES, describe_edit
from sealift.installer.workspace import METADATA_DIRECTORY_NAME

type FileContents = dict[str, bytes]  # Content by POSIX path, relative to the project.

_EXECUTABLE_PREFIXES = (b"#!", b"\x7fELF")
_CONTENTS_DIRECTORY_PATTERN = re.compile(f"({PINNED_DIRECTORY_NAME}/[^/]+/)?stacks/[^/]+")


def read_files(directory: Path) -> FileContents:
    """Return every file below `directory` by relative path. A missing directory has no files."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def select_files(files: FileContents, prefix: str) -> FileContents:
    """Return the `files` whose path starts with `prefix`."""
    return {name: content for name, content in files.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class FileHistory:
    """The installed files of the project at `root`.

    A bundle replaces the program and the contents directories that it includes, and nothing else.
    """

    root: Path

    @property
    def installed_directory(self) -> Path:
        """Contains the files as they were installed, against which local edits are detected."""
        return self.root / METADATA_DIRECTORY_NAME / "installed"

    @property
    def legacy_rollback_directory(self) -> Path:
        """The rollback copy that release 0.1.0 shared between all stacks. `StackHistory` migrates it."""
        return self.root / METADATA_DIRECTORY_NAME / "previous"

    @property
    def is_applied(self) -> bool:
        """Whether `pulumi up` has succeeded with the installed files."""
        return self._applied_marker.exists()

    @property
    def _applied_marker(self) -> Path:
        return self.root / METADATA_DIRECTORY_NAME / "applied"

    def read_unmodified_files(self, incoming_files: FileContents) -> FileContents:
        """Return the project's files that `incoming_files` would replace.

        Raise `SealiftError`, with a diff, if any of them matches neither its installed nor its incoming version.
        """
        installed_files = self._read_superseded_files(incoming_files)
        names = {*installed_files, *incoming_files, *self._list_manifest_names(incoming_files)}
        current_files = {name: (self.root / name).read_bytes() for name in names if (self.root / name).is_file()}

        edits = []
        for name in sorted(names):
            current_content = current_files.get(name)
            if current_content not in (installed_files.get(name), incoming_files.get(name)):
                original_content = installed_files.get(name, incoming_files.get(name))
                edits.append(describe_edit(name, original_content, current_content))
        if edits:
            message = "\n".join(["the install would overwrite local edits to these files:", *edits])
            hint = (
                "Make the same changes on the connected host and create a new bundle, or move your own manifests to a "
                "directory listed in sealift:workloads. To discard the changes, delete the added files and copy the "
                f"others from {self.installed_directory}."
            )
            raise SealiftError(self.root, message, hint, code="local-edits")
        return current_files

    def replace_files(self, current_files: FileContents, incoming_files: FileContents) -> None:
        """Write `incoming_files` into the project, and delete the `current_files` that are not among them."""
        _replace_files(self.root, current_files, incoming_files)

    def record_installed_files(self, incoming_files: FileContents) -> None:
        """Store `incoming_files` as the installed files. If they differ, `is_applied` becomes false."""
        superseded_files = self._read_superseded_files(incoming_files)
        if superseded_files != incoming_files:
            self._applied_marker.unlink(missing_ok=True)
            _replace_files(self.installed_directory, superseded_files, incoming_files)

    def merge_incoming(self, incoming_files: FileContents) -> FileContents:
        """Return the installed files as they will be after `record_installed_files(incoming_files)`."""
        superseded_files = self._read_superseded_files(incoming_files)
        installed_files = read_files(self.installed_directory)
        retained_files = {name: content for name, content in installed_files.items() if name not in superseded_files}
        return retained_files | incoming_files

    def mark_applied(self) -> None:
        """Record that `pulumi up` succeeded with the installed files."""
        self._applied_marker.touch()

    def _read_superseded_files(self, incoming_files: FileContents) -> FileContents:
        """Return the installed files of the program or contents directories that `incoming_files` includes."""
        directories = {_get_contents_directory(name) for name in incoming_files}
        installed_files = read_files(self.installed_directory)
        return {
            name: content for name, content in installed_files.items() if _get_contents_directory(name) in directories
        }

    def _list_manifest_names(self, incoming_files: FileContents) -> list[str]:
        """Return the manifests now in the contents directories of `incoming_files`, including any that a user added."""
        directories = {_get_contents_directory(name) for name in incoming_files}
        paths = [*(self.root / directory).rglob("[!.]*") for directory in directories if directory]
        return [
            path.relative_to(self.root).as_posix()
            for path in paths
            if path.is_file() and path.suffix.lower() in MANIFEST_SUFFIXES
        ]


def _replace_files(directory: Path, old_files: FileContents, new_files: FileContents) -> None:
    for name in old_files.keys() - new_files.keys():
        (directory / name).unlink(missing_ok=True)
    for name, content in new_files.items():
        if old_files.get(name) != content:
            # A bundle stores no file modes, and a build context can contain executables.
            mode = 0o777 if content.startswith(_EXECUTABLE_PREFIXES) else 0o666
            write_file_atomically(directory / name, content, mode)


def _get_contents_directory(name: str) -> str | None:
    """Return `stacks/NAME` or its pinned copy for a file of the contents, and None for a file of the program."""
    match = _CONTENTS_DIRECTORY_PATTERN.match(name)
    return match[0] if match else None
