"""The one YAML and JSON reader. It parses as kubectl does, and records the line of each field.

No error message quotes a scalar value, an anchor or a tag, because any of them can be a mistyped password.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from yaml._yaml import CParser

from sealift.core.document import Document
from sealift.core.document_builder import QUOTE_HINT, Dialect, DocumentBuilder
from sealift.core.errors import SealiftError
from sealift.core.json_events import generate_json_events, is_json_stream

MAX_BYTES = 32 << 20

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)


def parse_documents(content: bytes, name: str, *, strict: bool = True, dialect: Dialect = "kubectl") -> list[Document]:
    """Return the documents in the YAML or JSON text `content` that are not empty.

    Args:
        content: UTF-8, UTF-16 or UTF-32 text.
        name: The file name for messages.
        strict: Whether a duplicate key is an error. Otherwise the last value wins.
        dialect: The program whose rules for scalars and keys apply.

    Raises:
        SealiftError: If `content` is invalid or exceeds a size limit.
    """
    if len(content) > MAX_BYTES:
        message = f"the file is larger than {MAX_BYTES >> 20} MiB"
        raise SealiftError(name, message, "Split it into several files.", code="file-too-large")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise _create_encoding_error(name, error.start, error.reason) from None
    if line_number := find_conflict_line(text):
        hint = "Resolve the conflict, and remove the markers."
        raise SealiftError(f"{name}:{line_number}", "unresolved merge conflict", hint, code="merge-conflict")

    builder = DocumentBuilder(_parse_events(text, dialect), name, strict, dialect)
    try:
        return list(builder.build_documents())
    except yaml.MarkedYAMLError as error:  # libyaml's problem texts are constants, so they contain no input.
        location = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        hint = "On this line and the one before, check the quotes, and check for tabs and no-break spaces."
        raise SealiftError(location, f"not valid YAML: {error.problem}", hint, code="invalid-yaml") from None
    except yaml.reader.ReaderError as error:
        raise _create_encoding_error(name, error.position, error.reason) from None
    except UnicodeDecodeError:
        message = "not valid YAML: a value starts with `!`, but is not a tag"
        raise SealiftError(name, message, QUOTE_HINT, code="invalid-yaml-tag") from None


def read_documents(path: Path, name: str | None = None, *, dialect: Dialect = "kubectl") -> list[Document]:
    """Parse the file at `path` as `parse_documents` does. Messages show `name`, which defaults to `path`."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    return parse_documents(content, name or str(path), dialect=dialect)


def read_single_document(path: Path, name: str | None = None, *, dialect: Dialect = "kubectl") -> Document:
    """Return the only document in the file at `path`, or an empty mapping for an empty file.

    Raises:
        SealiftError: If the file is invalid or has more than one document.
    """
    documents = read_documents(path, name, dialect=dialect)
    if len(documents) > 1:
        location = documents[1].format_location()
        hint = "Merge the documents into one."
        raise SealiftError(location, "a second document starts here", hint, code="multiple-documents")
    return documents[0] if documents else Document(name or str(path), {})


def find_conflict_line(text: str) -> int | None:
    """Return the line number of the first git merge conflict marker in `text`, or None if there is none."""
    marker = _CONFLICT_MARKER.search(text)
    return text.count("\n", 0, marker.start()) + 1 if marker else None


def _parse_events(text: str, dialect: Dialect) -> Iterator[Any]:
    if is_json_stream(text):
        return generate_json_events(text)
    if dialect == "kubectl" and not text.endswith("\n"):
        text += "\n"  # kubectl terminates the last line, so a block scalar at the end of a file ends with a newline.
    return iter(CParser(text.encode()).get_event, None)


def _create_encoding_error(name: str, offset: int, reason: str) -> SealiftError:
    message = f"not text, at byte {offset}: {reason}"
    return SealiftError(name, message, "Save the file as UTF-8.", code="invalid-encoding")
