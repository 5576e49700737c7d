import signal
from pathlib import Path

import pytest

from sealift.core.filesystem import write_file_atomically
from sealift.installer.backup import FileBackup, raise_on_termination


def test_backup_restores_content_mode_and_links():
    write_file_atomically(Path("private"), b"old", 0o600)
    write_file_atomically(Path("target"), b"old")
    Path("site").symlink_to("target")
    Path(".venv").symlink_to("old-kit")
    backup = FileBackup()
    backup.add_paths(*map(Path, ("private", "site", ".venv", "certs/new.pem")))

    write_file_atomically(Path("private"), b"new")
    write_file_atomically(Path("certs/new.pem"), b"new")
    Path("site").write_bytes(b"new")
    Path(".venv").unlink()
    Path(".venv").symlink_to("new-kit")
    backup.restore_files()

    assert Path("private").read_bytes() == b"old"
    assert Path("private").stat().st_mode & 0o777 == 0o600
    assert Path("target").read_bytes() == b"old"
    assert Path(".venv").readlink() == Path("old-kit")
    assert not Path("certs").exists()


def test_sigterm_raises_system_exit():
    with pytest.raises(SystemExit) as exit_info, raise_on_termination():
        signal.raise_signal(signal.SIGTERM)
    assert exit_info.value.code == 128 + signal.SIGTERM
