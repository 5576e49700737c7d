"""The locks whose images a stack needs now or after a rollback."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sealift.config.paths import LOCK_FILE_NAME
from sealift.config.pinned_contents import locate_contents_root
from sealift.core.errors import SealiftError
from sealift.installer.file_history import FileHistory
from sealift.installer.site_settings import SavedSettings
from sealift.installer.stack_history import list_revision_directories
from sealift.lockfile.model import Lock, get_lock_path


@dataclass(frozen=True)
class StackLock:
    """The lock of one version of the contents `contents_name`."""

    role: Literal["current", "rollback"]
    contents_name: str
    lock: Lock


def list_stack_locks(root: Path, stack_name: str) -> list[StackLock]:
    """Return the locks that `pulumi up` reads for `stack_name`, then those that a rollback can restore.

    Raise `SealiftError` if a lock or the history record is invalid, or if a recorded revision is missing.
    """
    contents_names = SavedSettings.load(root, stack_name).list_contents_names()
    stack_locks = [
        StackLock("current", name, Lock.from_project(locate_contents_root(root, stack_name, name), name))
        for name in contents_names
    ]
    for directory in list_revision_directories(root, stack_name):
        names = sorted(path.parent.name for path in directory.glob(f"stacks/*/{LOCK_FILE_NAME}"))
        if not names:
            message = f"a rollback revision of stack {stack_name} has no {LOCK_FILE_NAME}"
            raise SealiftError(directory, message, "Restore the directory from a backup.", code="revision-missing")
        stack_locks += [StackLock("rollback", name, Lock.from_project(directory, name)) for name in names]

    # The history lacks these versions after release 0.1.0, and after a `pulumi up` that ran without `install`.
    file_history = FileHistory(root)
    for name in contents_names:
        installed_root = locate_contents_root(file_history.installed_directory, stack_name, name)
        for directory in (installed_root, file_history.legacy_rollback_directory):
            if (directory / get_lock_path(name)).is_file():
                stack_locks.append(StackLock("rollback", name, Lock.from_project(directory, name)))
    return stack_locks
