"""In-memory copies of files, with which `install` undoes its changes when it fails or is declined."""

import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sealift.core.filesystem import write_file_atomically

_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class _RegularFile:
    content: bytes
    mode: int


type _Entry = _RegularFile | Path | None  # A regular file, the target of a symbolic link, or neither.


def _read_entry(path: Path) -> _Entry:
    if path.is_symlink():
        return path.readlink()
    if path.is_file():
        return _RegularFile(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
    return None


class FileBackup:
    """The content, mode and link target that a set of paths had before they were modified."""

    def __init__(self) -> None:
        self._entries: dict[Path, _Entry] = {}
        self._missing_directories: set[Path] = set()

    def add_paths(self, *paths: Path) -> None:
        """Record the current state of `paths`, which need not exist. The first record of a path is kept."""
        for path in paths:
            self._entries.setdefault(path, _read_entry(path))
            if path.is_symlink() and path.is_file():  # Pulumi writes a stack's config through a link.
                self.add_paths(path.resolve())
            self._missing_directories.update(parent for parent in path.parents if not parent.exists())

    def list_created_paths(self) -> list[Path]:
        """Return the recorded paths that did not exist and now do."""
        return [path for path, entry in self._entries.items() if entry is None and _read_entry(path) is not None]

    def discard_paths(self, *paths: Path) -> None:
        """Exclude `paths` from `restore_files`."""
        for path in paths:
            self._entries.pop(path, None)

    def restore_files(self) -> None:
        """Return every recorded path to its recorded state, and remove the empty directories created for them."""
        for path in self.list_created_paths():  # First, because this frees space on a full disk.
            path.unlink()
        for directory in sorted(self._missing_directories, reverse=True):
            with suppress(OSError):  # The directory was never created, or is not empty.
                directory.rmdir()
        for path, entry in self._entries.items():
            if entry == _read_entry(path):
                continue
            if isinstance(entry, _RegularFile):
                write_file_atomically(path, entry.content, entry.mode)
                path.chmod(entry.mode)
            elif entry is not None:
                path.unlink(missing_ok=True)
                path.symlink_to(entry)


@contextmanager
def raise_on_termination() -> Iterator[None]:
    """Raise `SystemExit` on SIGTERM and SIGHUP, so that cleanup runs. A signal that is ignored stays ignored."""

    def raise_exit(signal_number: int, _frame: object) -> None:
        raise SystemExit(128 + signal_number)

    handled_signals = [number for number in _TERMINATION_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for signal_number in handled_signals:
        signal.signal(signal_number, raise_exit)
    try:
        yield
    finally:
        for signal_number in handled_signals:
            signal.signal(signal_number, signal.SIG_DFL)
