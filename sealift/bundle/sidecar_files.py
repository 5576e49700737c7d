"""The names of a bundle's parts, and of the checksum, signature and SBOM files next to it."""

import re
from pathlib import Path

from sealift.core.filesystem import parse_checksums

CHECKSUMS_SUFFIX = ".sha256"
SIGNATURE_SUFFIX = ".sha256.sig"
SBOM_SUFFIX = ".cdx.json"
PART_SUFFIX_GLOB = ".[0-9][0-9][0-9]"

_PART_SUFFIX = re.compile(r"(?<=[^.])\.\d{3,}$")


def is_part_name(file_name: str) -> bool:
    """Return whether `file_name` ends in a part number, as `prod.tar.002` does."""
    return _PART_SUFFIX.search(file_name) is not None


def strip_part_suffix(path: Path) -> Path:
    """Return `prod.tar` for both `prod.tar` and `prod.tar.002`."""
    if not is_part_name(path.name):
        return path
    return path.with_name(_PART_SUFFIX.sub("", path.name))


def get_sidecar_path(path: Path, suffix: str) -> Path:
    """Return the path of the sidecar file with `suffix`, for the bundle or the part at `path`."""
    return Path(f"{strip_part_suffix(path)}{suffix}")


def read_sidecar_checksums(path: Path) -> dict[str, str]:
    """Return the digests by file name from the checksum file of the bundle at `path`. A missing file has none."""
    checksums_path = get_sidecar_path(path, CHECKSUMS_SUFFIX)
    if not checksums_path.is_file():
        return {}
    return parse_checksums(checksums_path.read_bytes())
