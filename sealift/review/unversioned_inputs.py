"""Finds the inputs of a stack that git does not track, and whose changes a review therefore cannot list."""

import os
from collections.abc import Iterator
from pathlib import Path

from sealift.config.paths import CONTENTS_FILE_NAME, LOCK_FILE_NAME
from sealift.core.errors import Finding
from sealift.project.overlays.loader import OVERLAYS_DIRECTORY_NAME, is_overlay_path
from sealift.project.stack import Stack
from sealift.review.checkout import BaseCheckout

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")


def find_unversioned_inputs(checkout: BaseCheckout, base_stack: Stack) -> Iterator[Finding]:
    """Yield a finding for each manifest, directory or site of `base_stack` whose base version git does not have."""
    site_file = base_stack.document.name
    paths_by_label = {site_file: base_stack.project_root / site_file}
    for configured_path in (*base_stack.site.workloads, *filter(is_overlay_path, base_stack.site.overlays)):
        paths_by_label[configured_path] = base_stack.resolve_path(configured_path)
    for directory in base_stack.contents_directories:
        for name in (CONTENTS_FILE_NAME, LOCK_FILE_NAME, "prerequisites", "workloads", OVERLAYS_DIRECTORY_NAME):
            paths_by_label[f"stacks/{directory.name}/{name}"] = directory.path / name
    visited_directories: set[str] = set()
    for label, path in paths_by_label.items():
        for unversioned_label in _find_unversioned_paths(checkout, label, path, visited_directories):
            yield describe_unversioned_path(checkout, unversioned_label)


def describe_unversioned_path(checkout: BaseCheckout, label: str) -> Finding:
    """Return the finding for the path `label`, which cannot be compared with the base revision."""
    return Finding(
        label,
        f"git has no version of the path at {checkout.revision}, so its changes and deletions cannot be listed",
        "Commit its files to the project's repository. For a submodule, run `git submodule update --init` and fetch"
        " its history.",
        code="unversioned-path",
    )


def _find_unversioned_paths(
    checkout: BaseCheckout, label: str, path: Path, visited_directories: set[str]
) -> Iterator[str]:
    if not checkout.contains(path):
        yield label
        return
    real_path = os.path.realpath(path)
    if not path.is_dir() or real_path in visited_directories:
        return
    visited_directories.add(real_path)
    for child in sorted(path.iterdir()):
        may_contain_manifests = not child.is_file() or child.suffix.lower() in _MANIFEST_SUFFIXES
        if may_contain_manifests and not child.name.startswith("."):
            yield from _find_unversioned_paths(checkout, f"{label}/{child.name}", child, visited_directories)
