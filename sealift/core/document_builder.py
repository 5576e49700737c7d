"""Construction of documents from YAML parser events, with go-yaml's rules for aliases, merges and keys.

No error message quotes a scalar value, an anchor or a tag, because any of them can be a mistyped password.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from typing import Any, Literal

import yaml

from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.yaml_scalars import TAG_PREFIX, Scalar, format_float_key, resolve_plain_scalar

# Pulumi reads its own files with go-yaml v3: only `true` and `false` are booleans, and keys stay as written.
type Dialect = Literal["kubectl", "pulumi"]

# These limits apply to a whole file, after aliases are expanded.
MAX_EXPANDED_BYTES = 32 << 20  # The total of all keys and strings.
MAX_DEPTH = 100
MAX_VALUE_COUNT = 2_000_000

QUOTE_HINT = "Write the value in quotes if it is a string."

_MAX_FLOAT_KEY = 1e38  # kubectl formats a float key as a float32.
_TAGGED_TYPES = {
    f"{TAG_PREFIX}bool": bool,
    f"{TAG_PREFIX}int": int,
    f"{TAG_PREFIX}float": float,
    f"{TAG_PREFIX}null": type(None),
}


class DocumentBuilder:
    """Builds JSON data, in which no value is shared, and a node tree with line numbers from one file's events.

    `name` is the file name for messages. If `strict` is true, a duplicate key is an error.
    """

    def __init__(self, events: Iterator[Any], name: str, strict: bool, dialect: Dialect) -> None:
        self._events = events
        self._name = name
        self._strict = strict
        self._dialect = dialect
        self._anchors: dict[str, tuple[Any, yaml.Node]] = {}
        self._value_count = 0
        self._byte_count = 0

    def build_documents(self) -> Iterator[Document]:
        """Yield each document that is not empty."""
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                data, node = self._build_value(event, 1)
                if data is not None:
                    yield Document(self._name, data, node)

    def _build_value(self, event: Any, depth: int) -> tuple[Any, yaml.Node]:
        mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                message = "not valid YAML: a value starts with `*`, but is not an alias of an earlier, complete value"
                raise self._create_error(mark, message, QUOTE_HINT, "undefined-yaml-alias")
            data, node = self._anchors[event.anchor]
            return self._copy_value(data, depth, mark), node
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._check_limits(event.value if is_scalar else None, depth, mark)
        self._anchors.pop(event.anchor, None)  # Go lets a file define an anchor twice, and Knative's files do.
        if is_scalar:
            data = self._build_scalar(event)
            node = yaml.ScalarNode("", event.value, mark, style=event.style)
        elif isinstance(event, yaml.SequenceStartEvent):
            elements = [self._build_value(child, depth + 1) for child in self._iterate_children()]
            data = [value for value, _ in elements]
            node = yaml.SequenceNode("", [element_node for _, element_node in elements], mark)
        else:
            data, node = self._build_mapping(mark, depth)
        if event.anchor:
            self._anchors[event.anchor] = data, node
        return data, node

    def _iterate_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _build_scalar(self, event: Any) -> Scalar:
        text: str = event.value
        is_plain, _ = event.implicit
        if event.tag in ("!", f"{TAG_PREFIX}str", f"{TAG_PREFIX}timestamp") or (event.tag is None and not is_plain):
            return text
        if event.tag == f"{TAG_PREFIX}binary":
            try:
                return base64.b64decode(re.sub("[\r\n]", "", text), validate=True).decode()
            except ValueError:
                message = "kubectl decodes a !!binary value into a string, and the value is not base64 of UTF-8 text"
                raise self._create_error(
                    event.start_mark, message, "Remove the !!binary tag.", "invalid-yaml-binary"
                ) from None
        value = resolve_plain_scalar(text)
        if self._dialect == "pulumi" and isinstance(value, bool) and text.lower() not in ("true", "false"):
            value = text
        if event.tag == f"{TAG_PREFIX}float" and type(value) is int:
            value = float(value)
        if event.tag is not None and type(value) is not _TAGGED_TYPES.get(event.tag):
            message = "not valid YAML: a value starts with `!`, but the tag is unknown or does not match the value"
            raise self._create_error(event.start_mark, message, QUOTE_HINT, "invalid-yaml-tag")
        if isinstance(value, float) and not math.isfinite(value):
            message = "JSON cannot represent infinity or NaN"
            raise self._create_error(event.start_mark, message, QUOTE_HINT, "non-finite-number")
        return value

    def _build_mapping(self, mark: Any, depth: int) -> tuple[dict[str, Any], yaml.Node]:
        data: dict[str, Any] = {}
        node_pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        explicit_keys: set[str] = set()
        for key_event in self._iterate_children():
            key_mark = key_event.start_mark
            if _is_merge_key(key_event):
                # As in go-yaml v2, a merge overrides the keys above it, and the first mapping in a list wins.
                for source, source_node in reversed(self._build_merge_sources(key_mark, depth)):
                    data |= source
                    node_pairs |= {pair[0].value: pair for pair in source_node.value}
                continue
            key = self._build_key(key_event, depth + 1)
            if self._strict and key in explicit_keys:
                hint = "Keep one of them, or put a line `---` between two documents."
                raise self._create_error(key_mark, f"the key {key} appears twice", hint, "duplicate-key")
            explicit_keys.add(key)
            data[key], value_node = self._build_value(next(self._events), depth + 1)
            node_pairs[key] = yaml.ScalarNode("", key, key_mark), value_node
        return data, yaml.MappingNode("", list(node_pairs.values()), mark)

    def _build_merge_sources(self, mark: Any, depth: int) -> list[tuple[Any, yaml.Node]]:
        data, node = self._build_value(next(self._events), depth + 1)
        sources = list(zip(data, node.value, strict=True)) if isinstance(data, list) else [(data, node)]
        if not all(isinstance(source, dict) for source, _ in sources):
            message = "not valid YAML: the value of `<<` is not a mapping or a list of mappings"
            raise self._create_error(mark, message, "Write it as `<<: *anchor`.", "invalid-yaml-merge")
        return sources

    def _build_key(self, event: Any, depth: int) -> str:
        """Return the JSON key for a YAML key: `on` becomes "true", and `010` becomes "8"."""
        key, node = self._build_value(event, depth)
        if isinstance(key, str):
            return key
        if self._dialect == "pulumi" and isinstance(node, yaml.ScalarNode):
            return str(node.value)
        if isinstance(key, int):
            return json.dumps(key)
        if isinstance(key, float) and abs(key) < _MAX_FLOAT_KEY:
            return format_float_key(key)
        message = "not valid YAML: a key is null, a list, a mapping or a number that is out of range"
        hint = "Quote the key, or the value if it starts with `{`."
        raise self._create_error(event.start_mark, message, hint, "invalid-yaml-key")

    def _copy_value(self, data: Any, depth: int, mark: Any) -> Any:
        self._check_limits(data, depth, mark)
        if isinstance(data, dict):
            return {
                self._copy_value(key, depth + 1, mark): self._copy_value(value, depth + 1, mark)
                for key, value in data.items()
            }
        if isinstance(data, list):
            return [self._copy_value(value, depth + 1, mark) for value in data]
        return data

    def _check_limits(self, value: object, depth: int, mark: Any) -> None:
        """Add `value`, without its children, to the file's totals. Raise if a limit is exceeded."""
        self._value_count += 1
        if isinstance(value, str):
            self._byte_count += len(value) if value.isascii() else len(value.encode())
        if depth > MAX_DEPTH:
            message = f"more than {MAX_DEPTH} levels of nesting"
            raise self._create_error(mark, message, "Flatten the structure.", "nesting-too-deep")
        if self._value_count > MAX_VALUE_COUNT or self._byte_count > MAX_EXPANDED_BYTES:
            limits = f"{MAX_EXPANDED_BYTES >> 20} MiB or {MAX_VALUE_COUNT:,} values"
            message = f"more than {limits} once aliases are expanded"
            hint = "Use fewer aliases of large values, or split the file."
            raise self._create_error(mark, message, hint, "expansion-too-large")

    def _create_error(self, mark: Any, message: str, hint: str, code: str) -> SealiftError:
        return SealiftError(f"{self._name}:{mark.line + 1}", message, hint, code=code)


def _is_merge_key(event: Any) -> bool:
    if not isinstance(event, yaml.ScalarEvent) or event.value != "<<":
        return False
    return bool(event.implicit[0]) or event.tag == f"{TAG_PREFIX}merge"
