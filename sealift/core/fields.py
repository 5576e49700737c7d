"""Access to nested JSON data by field path."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

type FieldPath = tuple[str | int, ...]  # Mapping keys and list indexes.


def get_field(data: Any, *path: str | int, default: Any = None) -> Any:
    """Return the value at `path` in `data`, or `default` if any segment is missing or null."""
    for segment in path:
        try:
            data = data[segment]
        except KeyError, IndexError, TypeError:
            return default
    return default if data is None else data


def get_mapping(data: Any, *path: str | int) -> dict[str, Any]:
    """Return the mapping at `path` in `data`, or a new empty mapping if the value is missing or of another type."""
    value = get_field(data, *path)
    return value if isinstance(value, dict) else {}


def select_fields(data: Any, pattern: str, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the path and value of each field that matches `pattern`, such as `volumes.*.csi`.

    `*` matches every index of a list. Each yielded path starts with `path`, the location of `data`.
    """
    if not pattern:
        yield path, data
        return
    segment, _, remaining_pattern = pattern.partition(".")
    if segment == "*" and isinstance(data, list):
        for index, value in enumerate(data):
            yield from select_fields(value, remaining_pattern, (*path, index))
    elif isinstance(data, dict) and segment in data:
        yield from select_fields(data[segment], remaining_pattern, (*path, segment))


def iter_children(container: dict[str, Any] | list[Any]) -> Iterable[tuple[str | int, Any]]:
    """Return the keys and values of a mapping, or the indexes and elements of a list."""
    return container.items() if isinstance(container, dict) else enumerate(container)


def iter_leaves(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the path and value of each scalar and each empty container in `data`, which is located at `path`."""
    if isinstance(data, dict | list) and data:
        for segment, value in iter_children(data):
            yield from iter_leaves(value, (*path, segment))
    else:
        yield path, data


def merge_mappings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `layers` as JSON merge patches: mappings merge, null removes a key, and any other later value wins."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if value is None:
                merged.pop(key, None)
            elif isinstance(value, Mapping):
                existing_value = merged.get(key)
                base = existing_value if isinstance(existing_value, Mapping) else {}
                merged[key] = merge_mappings(base, value)
            else:
                merged[key] = value
    return merged


def format_field_path(path: FieldPath) -> str:
    """Format `path` as in `spec.containers[0].image`."""
    segments = (f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in path)
    return "".join(segments).removeprefix(".")
