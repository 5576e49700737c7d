"""A merged document that locates each field in the file that set it."""

from dataclasses import dataclass, field
from typing import Any

from sealift.core.document import Document
from sealift.core.fields import FieldPath, get_field
from sealift.project.overlays.merge import match_items
from sealift.workloads.dockerfile import BuildableDocument


@dataclass(frozen=True, slots=True)
class PatchedDocument(BuildableDocument):
    """The result of a patch.

    Attributes:
        patch: The manifest in the overlay.
        base: The document before the patch, or None if the overlay added the object.
        spec_path: For a patch of the contents file, the path of the field that the patch's `spec` is merged into.
    """

    patch: Document = field(kw_only=True)
    base: Document | None = field(default=None, kw_only=True)
    spec_path: FieldPath = field(default=(), kw_only=True)

    def format_location(self, *path: str | int) -> str:
        """Return the location in `patch`, unless `base` contains a longer prefix of `path`."""
        if self.base is None:
            return self.patch.format_location(*path)
        prefix_length = len(self.spec_path)
        if path[:prefix_length] != self.spec_path:
            return self.base.format_location(*path)
        patch_root = ("spec",) if self.spec_path else ()
        patch_data = get_field(self.patch.data, *patch_root)
        patch_path, patch_depth = _translate_path(
            get_field(self.data, *self.spec_path), patch_data, path[prefix_length:]
        )
        base_path, base_depth = _translate_path(self.data, self.base.data, path)
        if prefix_length + patch_depth >= base_depth:
            return self.patch.format_location(*patch_root, *patch_path)
        return self.base.format_location(*base_path)


def _translate_path(merged: Any, source: Any, path: FieldPath) -> tuple[FieldPath, int]:
    """Return `path` in `merged` with the list indexes of `source`, and how many of its segments `source` contains."""
    source_path: list[str | int] = []
    for depth, segment in enumerate(path):
        source_segment: str | int | None = None
        if isinstance(source, dict) and segment in source:
            source_segment = segment
        elif isinstance(source, list) and isinstance(segment, int):
            source_segment = _find_source_index(merged, source, segment, str(path[depth - 1]))
        if source_segment is None:
            return (*source_path, *path[depth:]), depth
        source_path.append(source_segment)
        merged, source = get_field(merged, segment), source[source_segment]
    return tuple(source_path), len(path)


def _find_source_index(merged: Any, source: list[Any], index: int, field_name: str) -> int | None:
    source_indexes = match_items(source, merged, field_name) if isinstance(merged, list) else None
    if source_indexes is None:
        return index if index < len(source) else None
    return source_indexes[index] if index < len(source_indexes) else None
