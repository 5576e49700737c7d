"""The connected host's cache of kit files, in which each file is named by its SHA-256 digest."""

from pathlib import Path

from sealift.core.filesystem import compute_checksum, compute_file_checksum, get_cache_directory, write_file_atomically


def get_kit_cache_directory() -> Path:
    """Return the cache's directory, which may not exist yet."""
    return get_cache_directory() / "kit"


def get_cached_file_path(digest: str) -> Path:
    """Return the path at which the file with `digest` is cached. The file may be missing."""
    return get_kit_cache_directory() / digest.removeprefix("sha256:")


def is_cached(digest: str) -> bool:
    """Return whether the cache has an intact file with `digest`."""
    path = get_cached_file_path(digest)
    return path.is_file() and compute_file_checksum(path) == digest


def write_to_cache(content: bytes) -> str:
    """Store `content`, and return its digest."""
    digest = compute_checksum(content)
    write_file_atomically(get_cached_file_path(digest), content)
    return digest


def move_to_cache(path: Path) -> str:
    """Move the file at `path`, which must be on the cache's file system, into the cache, and return its digest."""
    digest = compute_file_checksum(path)
    path.replace(get_cached_file_path(digest))
    return digest
