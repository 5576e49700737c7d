"""A parsed YAML or JSON document that can locate each of its fields in the source file."""

from dataclasses import dataclass
from typing import Any

lazy import yaml

from sealift.core.errors import Finding
from sealift.core.fields import FieldPath, format_field_path


@dataclass(frozen=True, slots=True)
class Document:
    """One document of a file.

    Attributes:
        name: The file name that messages show.
        data: The content as JSON data.
        node: The syntax tree with line numbers, or None if `data` was not parsed from a file.
    """

    name: str
    data: Any
    node: yaml.Node | None = None

    def format_location(self, *path: str | int) -> str:
        """Return `file:line: a.b[0]`, with the line of the longest prefix of `path` that the file contains."""
        location = self.name
        if self.node is not None:
            location += f":{_find_line_number(self.node, path)}"
        return f"{location}: {format_field_path(path)}" if path else location

    def create_finding(self, path: FieldPath, message: str, hint: str = "", *, code: str) -> Finding:
        """Return a finding that is located at the field `path`."""
        return Finding(self.format_location(*path), message, hint, code=code)


def _find_line_number(node: yaml.Node, path: FieldPath) -> int:
    """Return the 1-based line of `path`. Keys match in any letter case, as they do in the configuration models."""
    line_index = node.start_mark.line
    for segment in path:
        if isinstance(node, yaml.MappingNode):
            children = {str(key_node.value).lower(): (key_node, value_node) for key_node, value_node in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {str(index): (element_node, element_node) for index, element_node in enumerate(node.value)}
        else:
            break
        child = children.get(str(segment).lower())
        if child is None:
            break
        key_node, node = child
        line_index = key_node.start_mark.line
    return int(line_index) + 1
