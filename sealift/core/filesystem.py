"""Atomic writes, checksum files, the cache directory and symbolic link checks."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sealift.core.errors import SealiftError

_CHECKSUM_LINE = r"^([0-9a-fA-F]{40,64}) [ *](?:\./)?(.+?)\r?$"
_SHA1_HEX_LENGTH = 40


def get_cache_directory() -> Path:
    """Return sealift's directory under `$XDG_CACHE_HOME` or `~/.cache`, without creating it.

    Raises:
        RuntimeError: If the variable is not set and the user has no home directory.
    """
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache_home, "sealift")


@contextmanager
def open_atomic_writer(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a temporary file with the permissions `mode`, which replaces `path` when the block completes.

    Creates the parent directories. If the block raises, `path` is unchanged and the temporary file is deleted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        temporary_path.touch(mode)
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def write_file_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace `path` with `content`, or leave it unchanged and raise an `OSError` that names `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)  # An error from this call must name the directory.
    try:
        with open_atomic_writer(path, mode) as file:
            file.write(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def compute_checksum(content: bytes) -> str:
    """Return the digest of `content` as `sha256:<hex>`."""
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def compute_file_checksum(path: Path, algorithm: str = "sha256") -> str:
    """Return the digest of the file at `path` as `<algorithm>:<hex>`."""
    with path.open("rb") as file:
        return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"


def parse_checksums(content: bytes) -> dict[str, str]:
    """Parse the output of `sha256sum` into digests by file name. Accepts SHA-1, which one Pulumi plugin publishes."""
    text = content.decode("utf-8-sig", "replace")
    checksums = {}
    for hex_digest, file_name in re.findall(_CHECKSUM_LINE, text, re.MULTILINE):
        algorithm = "sha1" if len(hex_digest) == _SHA1_HEX_LENGTH else "sha256"
        checksums[file_name] = f"{algorithm}:{hex_digest.lower()}"
    return checksums


def format_checksums(checksums: Mapping[str, str]) -> bytes:
    """Format SHA-256 digests by file name as `sha256sum` does."""
    lines = (f"{digest.removeprefix('sha256:')}  {file_name}\n" for file_name, digest in checksums.items())
    return "".join(lines).encode()


def reject_dangling_link(root: Path, path: Path) -> None:
    """Raise `SealiftError` if `path`, which is relative to `root`, is a symbolic link without a target."""
    link = root / path
    if link.is_symlink() and not link.exists():
        message = f"the symbolic link's target {link.readlink()} does not exist, so the bundle would be incomplete"
        raise SealiftError(path, message, "Restore the target, or remove the link.", code="dangling-link")
