"""Atomic writes and the cache directory."""

import pytest

from sealift.core.filesystem import get_cache_directory, open_atomic_writer, write_file_atomically


def test_atomic_writer_replaces_the_file_only_on_completion(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with open_atomic_writer(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


def test_interrupted_atomic_writer_keeps_the_file_and_deletes_the_temporary_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_atomic_writer(path):
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_atomic_write_creates_parent_directories_and_sets_the_mode(tmp_path):
    path = tmp_path / "parent" / "file"
    write_file_atomically(path, b"new", 0o600)
    assert path.stat().st_mode & 0o777 == 0o600


def test_atomic_write_error_names_the_target(tmp_path):
    path = tmp_path / "directory"
    path.mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        write_file_atomically(path, b"new")
    assert raised.value.filename == str(path)


def test_cache_directory_prefers_xdg_cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert get_cache_directory() == tmp_path / ".cache" / "sealift"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert get_cache_directory() == tmp_path / "xdg" / "sealift"
