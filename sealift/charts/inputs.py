"""The local inputs of a chart: its values, its values files and, for a local chart, its own files."""

import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from sealift.config.contents import Chart
from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.filesystem import compute_checksum
from sealift.core.yaml_loader import read_documents
from sealift.lockfile.model import LockedChart

# A bundle has only the contents directory, so it stores the inputs from outside that directory below this one.
_EXTERNAL_DIRECTORY_NAME = "bundled-inputs"
_IGNORE_FILE_NAME = ".helmignore"
_DEFAULT_IGNORE_PATTERNS = (".git", ".DS_Store", "templates/.?*")
_MAX_CHART_BYTES = 100 << 20  # Helm's limit for a decompressed chart.


@dataclass(frozen=True)
class ChartInputs:
    """An entry of `charts`, with the files that it names. Each file is read on first use.

    Attributes:
        chart: The entry.
        index: Its position in `charts`.
        contents_document: The source of `chart`, for locations in messages.
        contents_path: The directory to which the paths in `chart` are relative.
    """

    chart: Chart
    index: int
    contents_document: Document
    contents_path: Path

    @property
    def source(self) -> str:
        """The chart's address, as the lock records it."""
        return f"{self.chart.repository}/{self.chart.chart}" if self.chart.repository else self.chart.chart

    @cached_property
    def value_layers(self) -> list[dict[str, Any]]:
        """The content of each values file, then `values`. Helm merges them in this order."""
        layers = []
        for file_index, configured_path in enumerate(self.chart.values_files):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(self.contents_document.name), configured_path))
            for document in read_documents(self._find_values_file(file_index), name):
                if not isinstance(document.data, dict):
                    message = "expected keys and values at the top level"
                    hint = "Write each value as `key: value`."
                    raise SealiftError(document.format_location(), message, hint, code="mapping-expected")
                layers.append(document.data)
        return [*layers, self.chart.values]

    @cached_property
    def settings_digest(self) -> str:
        """The digest of all that Helm receives apart from the chart. Comments and formatting do not change it."""
        settings = [self.chart.name, self.chart.namespace, [layer for layer in self.value_layers if layer]]
        return compute_checksum(json.dumps(settings, sort_keys=True).encode())

    @cached_property
    def local_files(self) -> dict[str, bytes]:
        """The files of a local chart that Helm does not ignore, by relative path. An archive has the path ""."""
        path = self._resolve_path(self.chart.chart)
        if path.is_file():
            paths = [path]
        elif (path / "Chart.yaml").is_file():
            paths = list(_walk_chart(path, path, _read_ignore_patterns(path), ancestors=frozenset()))
        else:
            message = f"{self.chart.chart} is neither a chart archive nor a directory with a Chart.yaml"
            raise self._create_missing_file_error(message, "chart")
        if sum(file_path.stat().st_size for file_path in paths) > _MAX_CHART_BYTES:
            message = f"{self.chart.chart} is larger than {_MAX_CHART_BYTES >> 20} MiB"
            hint = f"List the files that the chart does not need in its {_IGNORE_FILE_NAME}."
            raise SealiftError(self.format_location("chart"), message, hint, code="chart-too-large")
        return {"/".join(file_path.relative_to(path).parts): file_path.read_bytes() for file_path in paths}

    @cached_property
    def local_digest(self) -> str:
        """The digest of `local_files`, which git's line-ending conversion does not change."""
        if "" in self.local_files:
            return compute_checksum(self.local_files[""])
        checksums = {name: compute_checksum(data.replace(b"\r\n", b"\n")) for name, data in self.local_files.items()}
        return compute_checksum(json.dumps(checksums, sort_keys=True).encode())

    def format_location(self, *path: str | int) -> str:
        """Return the file, line and path of a field of this entry."""
        return self.contents_document.format_location("charts", self.index, *path)

    def has_same_release(self, locked_chart: LockedChart) -> bool:
        """Return whether `locked_chart` has the requested source and version."""
        requested_version = self.chart.version or locked_chart.version
        return self.source == locked_chart.source and is_same_version(requested_version, locked_chart.version)

    def describe_change(self, locked_chart: LockedChart | None) -> str | None:
        """Return how these inputs differ from those of `locked_chart`, or None if they do not."""
        name = self.chart.name
        if not locked_chart:
            return f"chart {name} is not locked"
        if not self.has_same_release(locked_chart):
            requested_release = f"{self.source} {self.chart.version or ''}".strip()
            return f"chart {name} was {locked_chart.source} {locked_chart.version}, and is now {requested_release}"
        if self.chart.is_local and self.local_digest != locked_chart.digest:
            return f"the files of chart {name} in {self.chart.chart} have changed"
        if self.settings_digest != locked_chart.inputs:
            return f"the values or the namespace of chart {name} have changed"
        return None

    def collect_files(self) -> dict[str, bytes]:
        """Return the files that `describe_change` reads, by their path in a bundle's contents directory."""
        files = {}
        for file_index, configured_path in enumerate(self.chart.values_files):
            files[_get_bundled_path(configured_path)] = self._find_values_file(file_index).read_bytes()
        if self.chart.is_local:
            chart_path = PurePosixPath(_get_bundled_path(self.chart.chart))
            files |= {str(chart_path / name): content for name, content in self.local_files.items()}
        return files

    def _resolve_path(self, configured_path: str) -> Path:
        bundled_path = self.contents_path / _get_bundled_path(configured_path)
        return bundled_path if bundled_path.exists() else self.contents_path / configured_path

    def _find_values_file(self, file_index: int) -> Path:
        configured_path = self.chart.values_files[file_index]
        path = self._resolve_path(configured_path)
        if not path.is_file():
            raise self._create_missing_file_error(f"{configured_path} is not a file", "valuesFiles", file_index)
        return path

    def _create_missing_file_error(self, message: str, *path: str | int) -> SealiftError:
        hint = f"Write the path relative to {posixpath.dirname(self.contents_document.name)}/."
        return SealiftError(self.format_location(*path), message, hint, code="chart-file-missing")


def is_same_version(version: str, other_version: str) -> bool:
    """Return whether two chart versions are equal apart from a leading `v`, which Helm ignores."""
    return version.removeprefix("v") == other_version.removeprefix("v")


def _get_bundled_path(configured_path: str) -> str:
    segments = posixpath.normpath(configured_path).split("/")
    if segments[0] in ("..", ""):
        segments = [_EXTERNAL_DIRECTORY_NAME, *("_" if segment in ("..", "") else segment for segment in segments)]
    return "/".join(segments)


def _read_ignore_patterns(chart_path: Path) -> list[str]:
    """Return the patterns that exclude files. Helm itself applies the negated ones, which only exclude more."""
    ignore_path = chart_path / _IGNORE_FILE_NAME
    lines = ignore_path.read_text("utf-8-sig", "replace").splitlines() if ignore_path.is_file() else []
    patterns = [line.strip() for line in lines]
    return [*_DEFAULT_IGNORE_PATTERNS, *(pattern for pattern in patterns if pattern and pattern[0] not in "#!")]


def _is_ignored(path: Path, chart_path: Path, patterns: list[str]) -> bool:
    for pattern in patterns:
        if pattern.endswith("/") and not path.is_dir():
            continue
        subject = path.relative_to(chart_path) if "/" in pattern.rstrip("/") else Path(path.name)
        if subject.full_match(pattern.strip("/")):
            return True
    return False


def _walk_chart(directory: Path, chart_path: Path, patterns: list[str], ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield the files below `directory` that `patterns` do not exclude. Follows symbolic links, as Helm does."""
    if directory.resolve() in ancestors:
        return
    for path in sorted(directory.iterdir()):
        if _is_ignored(path, chart_path, patterns):
            continue
        if path.is_dir():
            yield from _walk_chart(path, chart_path, patterns, ancestors | {directory.resolve()})
        elif path.is_file():
            yield path
        else:
            message = "the chart's file is not a regular file, or is a symbolic link without a target"
            raise SealiftError(path, message, f"Restore it, or list it in {_IGNORE_FILE_NAME}.", code="unreadable-file")
