"""Parses the YAML or JSON inside a string field, and keeps the position of each scalar in that string."""

import re
from typing import Any

lazy import yaml

from sealift.core.fields import FieldPath
from sealift.kubernetes.images.mention import Span

_MAX_NESTING_DEPTH = 64
_IMAGE_KEY = re.compile(r"image|repo|registry", re.IGNORECASE)


class EmbeddedScalar(str):
    """A scalar of an embedded document. `span` is its position in the field, and `is_quoted` its style."""

    __slots__ = ("is_quoted", "span")
    span: Span
    is_quoted: bool


def create_scalar(text: str, path: FieldPath, start: int, *, is_quoted: bool = True) -> EmbeddedScalar:
    """Return `text` with its position, which is the offset `start` in the field at `path`."""
    scalar = EmbeddedScalar(text)
    scalar.span = Span(path, start, start + len(text))
    scalar.is_quoted = is_quoted
    return scalar


def get_span(text: str, path: FieldPath) -> Span:
    """Return the position of `text`, which is either an `EmbeddedScalar` or the whole field at `path`."""
    return text.span if isinstance(text, EmbeddedScalar) else Span(path, 0, len(text))


def parse_embedded_documents(text: str, path: FieldPath) -> list[Any]:
    """Return the documents in `text`, the field at `path`, or none if `text` is not YAML or has no key for an image.

    Aliases, and scalars that `text` does not contain verbatim, become None.
    """
    if not ("\n" in text or text.startswith(("{", "["))) or not _IMAGE_KEY.search(text):
        return []
    stack: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                children = stack.pop()
                stack[-1].append(_build_mapping(children) if isinstance(event, yaml.MappingEndEvent) else children)
            elif isinstance(event, yaml.NodeEvent):
                stack[-1].append(_locate_scalar(event, text, path))
            if len(stack) > _MAX_NESTING_DEPTH:
                return []
    except yaml.YAMLError, UnicodeError:
        return []
    return [document for document in stack[0] if isinstance(document, dict | list)]


def _build_mapping(keys_and_values: list[Any]) -> dict[str, Any]:
    pairs = zip(keys_and_values[::2], keys_and_values[1::2], strict=True)
    return {str(key): value for key, value in pairs if isinstance(key, str)}


def _locate_scalar(event: Any, text: str, path: FieldPath) -> EmbeddedScalar | None:
    if not isinstance(event, yaml.ScalarEvent) or not event.start_mark or not event.end_mark:
        return None
    start = text.rfind(event.value, event.start_mark.index, event.end_mark.index)
    if start < 0:
        return None
    return create_scalar(event.value, path, start, is_quoted=bool(event.style))
