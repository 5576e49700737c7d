"""Values that would not survive the path from the program to the API server.

Pulumi holds every number as a float64 and reserves some keys and strings. Its Kubernetes provider then encodes an
object as JSON, parses that as YAML, and sends the YAML. The messages omit the values, which can be secret.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from sealift.core.fields import FieldPath
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, SECRET, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation

MAX_SAFE_INTEGER = 1 << 53

# Go's JSON encoder does not escape these. The YAML parser folds U+0085 into a space, and rejects the others.
_UNSUPPORTED_CHARACTER = re.compile("[\x7f-\x9f\ufffe\uffff]")
_MAX_KEY_LENGTH = 1000  # The YAML parser looks ahead 1024 characters for the colon.
_RESERVED_KEYS = frozenset(
    {
        "<<",  # The provider writes it without quotes, so the API server would read a merge.
        "4dabf18193072939515e22adb298388d",  # Marks a Pulumi secret, asset or resource reference.
    }
)
# The provider replaces the underscores in these keys with dashes.
_RENAMED_KEY = re.compile(
    r"x_kubernetes_(embedded_resource|int_or_string|list_map_keys|list_type|map_type|preserve_unknown_fields"
    r"|validations)"
)
_UNKNOWN_VALUE_SENTINELS = frozenset(
    {
        "030794c1-ac77-496b-92df-f27374a8bd58",
        "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
        "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
        "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
        "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
        "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
        "e48ece36-62e2-4504-bad9-02848725956a",
    }
)
_FLOAT_SCHEMA_FIELDS = ("maximum", "minimum", "multipleOf")


def check_manifest_values(manifest: KubernetesObject) -> Iterator[Violation]:
    """Yield a violation for each key or value of `manifest` that Pulumi would change or fail on."""
    group_kind = get_group_kind(manifest)
    # sealift sends a Secret's values as base64, and `check_secret_keys` checks their keys.
    encoded_fields = ("data", "stringData") if group_kind == SECRET else ()
    fields = {key: value for key, value in manifest.items() if key not in encoded_fields}
    for violation in check_values(fields):
        # The API server itself stores a schema's bounds as float64.
        is_schema_bound = group_kind == CUSTOM_RESOURCE_DEFINITION and violation.path[-1] in _FLOAT_SCHEMA_FIELDS
        if not is_schema_bound:
            yield violation


def check_values(data: Any, path: FieldPath = ()) -> Iterator[Violation]:
    """Yield a violation for each key or value in `data`, located at `path`, that Pulumi would change or fail on."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _check_key(key, (*path, key))
            yield from check_values(value, (*path, key))
    elif isinstance(data, list):
        yield from _check_list(data, path)
    elif isinstance(data, str):
        yield from _check_string(data, path)
    elif isinstance(data, int) and not _is_exact_in_float64(data):
        message = f"Pulumi would round the integer, because its magnitude exceeds {MAX_SAFE_INTEGER}"
        hint = "Write it in quotes if the field accepts a string, or use a smaller number."
        yield Violation(path, message, hint, "inexact-integer")


def _check_list(elements: list[Any], path: FieldPath) -> Iterator[Violation]:
    for index, element in enumerate(elements):
        element_path = (*path, index)
        if element is None:
            hint = 'Remove the item, or write "" for an empty string.'
            yield Violation(element_path, "the list item is null, which Pulumi cannot store", hint, "null-list-item")
        elif isinstance(elements[0], dict | list) and type(element) is not type(elements[0]):
            # On a refresh, the provider casts every element to the type of the first, and panics.
            first_type = "a mapping" if isinstance(elements[0], dict) else "a list"
            message = f"Pulumi cannot refresh a list whose first item is {first_type} and a later item is not"
            yield Violation(element_path, message, f"Make every item {first_type}.", "mixed-list-types")
        yield from check_values(element, element_path)


def _check_key(key: str, path: FieldPath) -> Iterator[Violation]:
    if key in _RESERVED_KEYS or _RENAMED_KEY.fullmatch(key):
        message = f"Pulumi reserves the key {key}, and would not send it as written"
        yield Violation(path, message, "Rename the key.", "reserved-key")
    elif len(key) > _MAX_KEY_LENGTH:
        message = f"Pulumi cannot send a key of more than {_MAX_KEY_LENGTH} characters"
        yield Violation(path[:-1], message, "Shorten the key.", "key-too-long")
    else:
        yield from _check_string(key, path)


def _check_string(text: str, path: FieldPath) -> Iterator[Violation]:
    if text in _UNKNOWN_VALUE_SENTINELS:
        message = "Pulumi reserves the string as its marker for an unknown value"
        yield Violation(path, message, "Use another value.", "reserved-string")
    if match := _UNSUPPORTED_CHARACTER.search(text):
        message = f"Pulumi cannot send the character U+{ord(match[0]):04X}"
        hint = "Remove the character, or store the value as base64, as in a ConfigMap's `binaryData`."
        yield Violation(path, message, hint, "unsupported-character")


def _is_exact_in_float64(integer: int) -> bool:
    """Return whether `integer` equals the shortest decimal of its float64, which is what the provider sends."""
    return abs(integer) <= MAX_SAFE_INTEGER or Decimal(repr(float(integer))) == integer
