"""Writes `lock.yaml` and `vendor/`."""

import re
from collections.abc import Mapping
from pathlib import Path

from sealift.config.paths import LOCK_FILE_NAME
from sealift.core.filesystem import write_file_atomically
from sealift.lockfile.model import Lock
from sealift.lockfile.vendor import VENDOR_DIRECTORY_NAME

# Every name that sealift gives a vendored file. It never deletes a file with another name.
_VENDORED_FILE_PATTERN = r"(chart|knative|cluster-profile|runtime-component)-.*\.(tgz|json)"


def write_lock(contents_path: Path, lock: Lock, vendored_files: Mapping[str, bytes]) -> None:
    """Write `vendored_files` and then `lock` under `contents_path`, and delete the obsolete vendored files last."""
    vendor_path = contents_path / VENDOR_DIRECTORY_NAME
    if vendored_files:
        vendor_path.mkdir(exist_ok=True)
    for name, content in vendored_files.items():
        (vendor_path / name).write_bytes(content)
    write_file_atomically(contents_path / LOCK_FILE_NAME, lock.to_yaml().encode())
    for path in vendor_path.glob("*"):
        if path.name not in vendored_files and re.fullmatch(_VENDORED_FILE_PATTERN, path.name):
            path.unlink()
