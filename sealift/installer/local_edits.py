"""Describes a local edit of an installed file without printing secret values."""

import difflib
import re
from pathlib import PurePosixPath

from sealift.core.errors import SealiftError
from sealift.core.fields import iter_leaves
from sealift.core.yaml_loader import parse_documents

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")

_MAX_LINE_COUNT = 60
_MAX_LINE_LENGTH = 200
_MAX_RANGE_COUNT = 20

_SOURCE_FILE_NAME = re.compile(r".*\.py|requirements\.txt|Dockerfile.*|Containerfile.*")
# Matched against raw text, which also finds a Secret in a comment or embedded in a string.
_SECRET_MANIFEST = re.compile(r"kind\W+secret|string_?data|PRIVATE KEY", re.IGNORECASE)
_CREDENTIAL = re.compile(
    r"passw|passphrase|secret|token|credential|authorization|(api|access)[-_]?key|://[^/\s]*@|://\S*\?\S*=",
    re.IGNORECASE,
)


def describe_edit(name: str, original: bytes | None, edited: bytes | None) -> str:
    """Return a unified diff of the file `name`, or only the changed line numbers if the diff may contain a secret.

    `original` and `edited` are None where the file does not exist. A file that contains a Secret is omitted
    entirely, because comments, anchors and annotations can repeat its values.
    """
    original_lines = (original or b"").decode(errors="replace").splitlines()
    edited_lines = (edited or b"").decode(errors="replace").splitlines()
    labels = (f"{name} (installed)", f"{name} (edited)")
    diff_lines = list(difflib.unified_diff(original_lines, edited_lines, *labels, n=1, lineterm=""))
    if not diff_lines:
        return f"{name} was deleted" if edited is None else f"{name} was added or saved again"

    is_secret_file = any(_may_contain_secret(name, content) for content in (original, edited) if content)
    if is_secret_file or any(_CREDENTIAL.search(line) for line in diff_lines[len(labels) :]):
        if edited is None:
            summary = "was deleted"
        elif original is None:
            summary = "was added"
        else:
            summary = f"differs at lines {_format_changed_lines(original_lines, edited_lines)}"
        return f"{name} {summary} (content omitted: the file may contain secret values)"

    printed_lines = [line[:_MAX_LINE_LENGTH] for line in diff_lines[:_MAX_LINE_COUNT]]
    if len(diff_lines) > _MAX_LINE_COUNT:
        printed_lines.append("...")
    return "\n".join(printed_lines)


def _may_contain_secret(name: str, content: bytes) -> bool:
    """Return False only for source code and valid YAML that define no Secret."""
    path = PurePosixPath(name)
    if b"\0" in content or _SECRET_MANIFEST.search(content.decode(errors="replace")):
        return True
    if path.suffix.lower() not in MANIFEST_SUFFIXES:
        return not _SOURCE_FILE_NAME.fullmatch(path.name)
    try:
        parsed_documents = parse_documents(content, name)
    except SealiftError:
        return True
    fields = (*iter_leaves(document.data) for document in parsed_documents)
    return any(field_path[-1:] == ("kind",) and "secret" in str(value).lower() for field_path, value in fields)


def _format_changed_lines(original_lines: list[str], edited_lines: list[str]) -> str:
    """Return the 1-based ranges of `edited_lines` that differ, such as `3, 7-9`."""
    matcher = difflib.SequenceMatcher(None, original_lines, edited_lines)
    ranges = [
        f"{start + 1}-{end}" if end > start + 1 else str(start + 1)
        for operation, _, _, start, end in matcher.get_opcodes()
        if operation != "equal"
    ]
    if len(ranges) > _MAX_RANGE_COUNT:
        ranges[_MAX_RANGE_COUNT:] = ["..."]
    return ", ".join(ranges)
