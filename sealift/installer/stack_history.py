"""The revisions of its contents that each stack has applied, for `install --rollback`.

`.sealift/history/STACK.json` names revisions by digest, and `.sealift/revisions/DIGEST/` stores their files. Stacks
that share a contents directory have separate records, because they are upgraded at different times.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sealift.config.pinned_contents import get_pinned_prefix, locate_contents_root
from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically
from sealift.installer.file_history import FileContents, FileHistory, read_files, select_files
from sealift.installer.pulumi_cli import StackUpdate
from sealift.installer.workspace import METADATA_DIRECTORY_NAME

_RECORDS_DIRECTORY = Path(METADATA_DIRECTORY_NAME, "history")
_REVISIONS_DIRECTORY = Path(METADATA_DIRECTORY_NAME, "revisions")


@dataclass(frozen=True)
class _HistoryRecord:
    applied_revision: str | None = None  # The revision of the last successful update.
    previous_revision: str | None = None  # The revision that `applied_revision` replaced.
    recovery_revision: str | None = None  # The rollback target while an update is incomplete.

    @classmethod
    def from_json(cls, data: object) -> Self:
        """Parse the result of `to_json`. Raise `ValueError` if `data` has another structure."""
        if not isinstance(data, dict) or not data.keys() <= cls().to_json().keys():
            raise ValueError("expected an object with the keys applied, previous and recovery")
        return cls(
            applied_revision=data.get("applied"),
            previous_revision=data.get("previous"),
            recovery_revision=data.get("recovery"),
        )

    def to_json(self) -> dict[str, str | None]:
        """Return the record as its file stores it. The keys are a stored format."""
        return {
            "applied": self.applied_revision,
            "previous": self.previous_revision,
            "recovery": self.recovery_revision,
        }

    def list_revisions(self) -> list[str]:
        revisions = (self.applied_revision, self.previous_revision, self.recovery_revision)
        return [revision for revision in revisions if revision]

    def start_upgrade(self, revision: str | None) -> Self:
        if revision == self.applied_revision:
            return self
        return replace(self, recovery_revision=self.applied_revision)

    def complete_update(self, revision: str | None) -> Self:
        previous_revision = self.previous_revision if revision == self.applied_revision else self.applied_revision
        return replace(self, applied_revision=revision, previous_revision=previous_revision, recovery_revision=None)


def list_revision_directories(root: Path, stack_name: str) -> list[Path]:
    """Return the directory of each revision in the record of `stack_name`. Each has the layout of a project."""
    record = _read_record(root, stack_name) or _HistoryRecord()
    return [root / _REVISIONS_DIRECTORY / revision for revision in dict.fromkeys(record.list_revisions())]


def _read_record(root: Path, stack_name: str) -> _HistoryRecord | None:
    path = root / _RECORDS_DIRECTORY / f"{stack_name}.json"
    if not path.exists():
        return None
    try:
        return _HistoryRecord.from_json(json.loads(path.read_bytes()))
    except ValueError as error:
        hint = f"Rename the file. Stack {stack_name} then starts a new rollback history."
        raise SealiftError(path, f"invalid rollback record: {error}", hint, code="invalid-history-record") from None


class StackHistory:
    """Reads and writes the records. Only `start_update` and `complete_update` write to the disk."""

    def __init__(
        self,
        file_history: FileHistory,
        contents_by_stack: Mapping[str, Sequence[str]],
        list_updates: Callable[[str], list[StackUpdate]],
    ) -> None:
        """`contents_by_stack` has the contents names of each existing stack; `list_updates` queries Pulumi."""
        self._file_history = file_history
        self._contents_by_stack = dict(contents_by_stack)
        self._list_updates = list_updates
        self._records_directory = file_history.root / _RECORDS_DIRECTORY
        self._revisions_directory = file_history.root / _REVISIONS_DIRECTORY
        self._installed_files = read_files(file_history.installed_directory)
        self._records_by_stack: dict[str, _HistoryRecord] = {}
        self._files_by_revision: dict[str, FileContents] = {}

    def get_rollback_files(self, stack_name: str) -> FileContents:
        """Return the contents that last worked on `stack_name`. The program is excluded: it belongs to the kit.

        Raise `SealiftError` if the stack has no earlier revision.
        """
        record = self._get_record(stack_name)
        revision = record.recovery_revision or record.previous_revision
        revision_files = self._read_revision(revision) if revision else {}
        if files := self._select_files(stack_name, revision_files):
            return files
        message = f"stack {stack_name} has no earlier contents to roll back to"
        hint = f"Install the required bundle with `-s {stack_name}`."
        raise SealiftError(self._file_history.root, message, hint, code="no-rollback-target")

    def start_update(
        self, stack_name: str, contents_names: Sequence[str], incoming_files: FileContents, *, is_rollback: bool
    ) -> None:
        """Record `incoming_files` as the installed files, and that `stack_name` is about to apply them."""
        new_files = self._file_history.merge_incoming(incoming_files)
        legacy_directory = self._file_history.legacy_rollback_directory
        is_migration = legacy_directory.exists() or not self._records_directory.exists()
        for name in self._contents_by_stack:
            # `_get_record` compares with the installed files, so it must run before they are replaced.
            is_affected = self._select_files(name, new_files) != self._select_files(name, self._installed_files)
            if name == stack_name or is_affected or is_migration:
                self._get_record(name)

        self._contents_by_stack[stack_name] = contents_names
        record = self._records_by_stack.get(stack_name, _HistoryRecord())
        revision = self._add_revision(stack_name, new_files)
        if is_rollback:
            self._records_by_stack[stack_name] = replace(record, recovery_revision=revision)
        else:
            self._records_by_stack[stack_name] = record.start_upgrade(revision)
        self._save_records()
        shutil.rmtree(legacy_directory, ignore_errors=True)
        self._file_history.record_installed_files(incoming_files)
        self._installed_files = new_files

    def complete_update(self, stack_name: str) -> None:
        """Record that `pulumi up` succeeded on `stack_name`, after `start_update`."""
        revision = self._add_revision(stack_name, self._installed_files)
        self._records_by_stack[stack_name] = self._records_by_stack[stack_name].complete_update(revision)
        self._save_records()
        self._file_history.mark_applied()

    def list_outdated_stacks(self) -> list[str]:
        """Return the stacks whose last recorded revision differs from the installed files of their contents."""
        return [stack_name for stack_name in self._contents_by_stack if self._is_outdated(stack_name)]

    def _is_outdated(self, stack_name: str) -> bool:
        record = _read_record(self._file_history.root, stack_name)
        if record is None or record.applied_revision is None:
            return False
        return record.applied_revision != self._add_revision(stack_name, self._installed_files)

    def _get_record(self, stack_name: str) -> _HistoryRecord:
        """Return the record of `stack_name`, including any `pulumi up` that was run without `install`."""
        if stack_name not in self._records_by_stack:
            self._records_by_stack[stack_name] = self._reconcile_record(stack_name)
        return self._records_by_stack[stack_name]

    def _reconcile_record(self, stack_name: str) -> _HistoryRecord:
        record = _read_record(self._file_history.root, stack_name)
        installed_revision = self._add_revision(stack_name, self._installed_files)
        if installed_revision is None or (record and record.applied_revision == installed_revision):
            return record or _HistoryRecord()

        install_time = self._get_install_time(stack_name)
        updates = self._list_updates(stack_name)
        later_updates = [update for update in updates if update.start_time >= install_time]
        if record is None:
            record = self._migrate_record(stack_name, has_earlier_update=len(later_updates) < len(updates))
        if any(update.has_succeeded for update in later_updates):
            return record.complete_update(installed_revision)
        if later_updates and not record.recovery_revision:
            return record.start_upgrade(installed_revision)
        return record

    def _migrate_record(self, stack_name: str, *, has_earlier_update: bool) -> _HistoryRecord:
        """Convert the history of release 0.1.0: one `.sealift/previous` and one `.sealift/applied` for all stacks.

        `has_earlier_update` is whether `stack_name` was updated before the installed files were written.
        """
        is_only_stack = len(self._contents_by_stack) == 1
        previous_revision = self._add_revision(stack_name, read_files(self._file_history.legacy_rollback_directory))
        installed_revision = self._add_revision(stack_name, self._installed_files)
        record = _HistoryRecord()
        if previous_revision != installed_revision and (is_only_stack or has_earlier_update):
            record = _HistoryRecord(applied_revision=previous_revision, recovery_revision=previous_revision)
        if is_only_stack and self._file_history.is_applied:
            return record.complete_update(installed_revision)
        return record

    def _get_install_time(self, stack_name: str) -> int:
        """Return when the installed files of `stack_name` last changed. Directories count, to include deletions."""
        paths = []
        for contents_name in self._contents_by_stack[stack_name]:
            contents_root = locate_contents_root(self._file_history.installed_directory, stack_name, contents_name)
            directory = contents_root / "stacks" / contents_name
            if directory.exists():
                paths += [directory, *directory.rglob("*")]
        return int(max(path.stat().st_mtime for path in paths))

    def _select_files(self, stack_name: str, files: FileContents) -> FileContents:
        """Return the `files` that `stack_name` reads. Those of a pinned copy get their path under `stacks/`."""
        pinned_prefix = get_pinned_prefix(stack_name)
        stack_files: FileContents = {}
        for contents_name in self._contents_by_stack[stack_name]:
            prefix = f"stacks/{contents_name}/"
            contents_files = select_files(files, pinned_prefix + prefix) or select_files(files, prefix)
            stack_files |= {name.removeprefix(pinned_prefix): content for name, content in contents_files.items()}
        return stack_files

    def _add_revision(self, stack_name: str, files: FileContents) -> str | None:
        """Keep the `files` that belong to `stack_name` in memory. Return their digest, or None if there are none."""
        stack_files = self._select_files(stack_name, files)
        if not stack_files:
            return None
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in stack_files.items()}
        revision = hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
        self._files_by_revision[revision] = stack_files
        return revision

    def _read_revision(self, revision: str) -> FileContents:
        return self._files_by_revision.get(revision) or read_files(self._revisions_directory / revision)

    def _save_records(self) -> None:
        """Write revisions before the records that name them, so that an interruption leaves no dangling digest."""
        for stack_name, record in self._records_by_stack.items():
            for revision in self._files_by_revision.keys() & record.list_revisions():
                self._save_revision(revision)
            write_file_atomically(self._records_directory / f"{stack_name}.json", json.dumps(record.to_json()).encode())
        self._delete_unreferenced_revisions()

    def _save_revision(self, revision: str) -> None:
        for name, content in self._files_by_revision[revision].items():
            path = self._revisions_directory / revision / name
            if not path.exists():
                write_file_atomically(path, content)

    def _delete_unreferenced_revisions(self) -> None:
        records = [_read_record(self._file_history.root, path.stem) for path in self._records_directory.glob("*.json")]
        referenced_revisions = {*record.list_revisions() for record in records if record}
        for directory in self._revisions_directory.glob("*"):
            if directory.name not in referenced_revisions:
                shutil.rmtree(directory)
