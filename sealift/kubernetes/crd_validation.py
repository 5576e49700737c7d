"""Validation of a value against a CRD's schema, which reports what the API server would reject or prune."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

lazy from jsonschema import Draft4Validator, ValidationError, validators
lazy from jsonschema.exceptions import UnknownType

from sealift.core.fields import FieldPath, get_field, get_mapping
from sealift.core.formatting import suggest_closest_match
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation

_TYPE_DESCRIPTIONS = {
    "object": "a mapping",
    "array": "a list",
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
}
_INTEGER_RANGES = {"int32": range(-(1 << 31), 1 << 31), "int64": range(-(1 << 63), 1 << 63)}
_OPEN_OBJECT_KEYWORDS = {"additionalProperties", "x-kubernetes-preserve-unknown-fields"}
_GO_ONLY_REGEX_SYNTAX = re.compile(r"\\[pPzQ]|\[:")  # Such as `\p{L}` and `[[:alpha:]]`.
_DEFAULT_HINT = "Correct the value."


class _KeywordError(Exception):
    """The `cause` of a `ValidationError` from a keyword in this module. jsonschema has no field for a hint or code."""

    def __init__(self, hint: str, code: str) -> None:
        super().__init__(hint, code)
        self.hint = hint
        self.code = code


class InvalidSchemaError(Exception):
    """A schema has a keyword with a value of the wrong type."""


def create_type_violation(path: FieldPath, expected_type: str, value: object) -> Violation:
    """Return the violation for a `value` at `path` that does not have the JSON Schema type `expected_type`."""
    if expected_type == "string" and not isinstance(value, dict | list):
        hint = "Write the value in quotes."
    else:
        hint = "Check the value's quotes, dashes and indentation."
    return Violation(path, f"expected {_TYPE_DESCRIPTIONS.get(expected_type, expected_type)}", hint, "wrong-type")


def find_schema_violations(value: Any, schema: KubernetesObject) -> Iterator[Violation]:
    """Yield a violation for each field of `value` that the API server would reject or prune under `schema`.

    Raises:
        InvalidSchemaError: If the part of `schema` that applies to `value` is malformed.
    """
    validator = _create_validator_class()(schema)
    try:
        for error in validator.iter_errors(_apply_defaults(value, schema)):
            yield _convert_error(error)
    except (AttributeError, TypeError, UnknownType) as error:
        raise InvalidSchemaError from error


def _apply_defaults(value: Any, schema: Any) -> Any:
    """Return `value` with the scalar defaults of `schema`, on which the branches of a `oneOf` can depend."""
    if isinstance(value, list):
        return [_apply_defaults(element, get_mapping(schema, "items")) for element in value]
    if not isinstance(value, dict) or not schema:
        return value
    properties = get_mapping(schema, "properties")
    defaults = {field: get_field(field_schema, "default") for field, field_schema in properties.items()}
    result = {field: default for field, default in defaults.items() if isinstance(default, str | int | float)}
    for field, field_value in value.items():
        result[field] = _apply_defaults(
            field_value, properties.get(field) or get_mapping(schema, "additionalProperties")
        )
    return result


def _convert_error(error: Any) -> Violation:
    path = tuple(error.absolute_path)
    is_int_or_string = error.schema.get("x-kubernetes-int-or-string")
    if error.validator == "anyOf" and is_int_or_string:
        hint = 'Write a fraction in quotes, as "0.5", or as 500m.'
        return Violation(path, "expected an integer or a string", hint, "wrong-type")
    if error.validator == "pattern" and is_int_or_string:
        message = f"{error.instance!r} is not a quantity"
        return Violation(path, message, "Write it as 2, 500m or 512Mi.", "invalid-quantity")
    if error.validator == "enum":
        allowed_values = [str(allowed_value) for allowed_value in error.validator_value]
        hint = suggest_closest_match(str(error.instance), allowed_values)
        return Violation(path, f"{error.instance!r} is not an allowed value", hint, "invalid-enum-value")
    if isinstance(error.cause, _KeywordError):
        return Violation(path, error.message, error.cause.hint, error.cause.code)
    return Violation(path, error.message, _DEFAULT_HINT, "schema-violation")


@cache
def _create_validator_class() -> Any:
    """Return a JSON Schema draft 4 validator with the semantics and extensions of Kubernetes."""
    keywords = {
        "$ref": lambda *_: (),  # A CRD may not have references, and jsonschema would download their targets.
        "type": _check_type,
        "required": _check_required_fields,
        "format": _check_integer_range,
        "pattern": _check_pattern,
        "x-kubernetes-list-map-keys": _check_list_map_keys,
    }
    return validators.extend(Draft4Validator, keywords)  # type: ignore[no-untyped-call]


def _create_error(message: str, hint: str, code: str, path: FieldPath = ()) -> ValidationError:
    return ValidationError(message, path=path, cause=_KeywordError(hint, code))


def _check_type(validator: Any, expected_type: str, value: Any, schema: KubernetesObject) -> Iterator[ValidationError]:
    if not validator.is_type(value, expected_type):
        violation = create_type_violation((), expected_type, value)
        yield _create_error(violation.message, violation.hint, violation.code)
    elif expected_type == "object":
        yield from _check_unknown_fields(value, schema)


def _check_unknown_fields(value: dict[str, Any], schema: KubernetesObject) -> Iterator[ValidationError]:
    if schema.keys() & _OPEN_OBJECT_KEYWORDS or schema.get("x-kubernetes-embedded-resource"):
        return
    known_fields = schema.get("properties", {})
    for field in value:
        if field not in known_fields:
            hint = suggest_closest_match(field, known_fields) if known_fields else "Remove the field."
            yield _create_error("unknown field, which the cluster would drop", hint, "unknown-field", (field,))


def _check_required_fields(
    validator: Any, required_fields: list[str], value: Any, schema: KubernetesObject
) -> Iterator[ValidationError]:
    if not isinstance(value, dict):
        return
    for field in required_fields:
        has_default = "default" in schema.get("properties", {}).get(field, {})
        if field not in value and not has_default:
            yield _create_error("required field is missing", "Add the field.", "missing-field", (field,))


def _check_list_map_keys(
    validator: Any, key_fields: list[str], value: Any, schema: KubernetesObject
) -> Iterator[ValidationError]:
    if not isinstance(value, list):
        return
    field_schemas = schema.get("items", {}).get("properties", {})
    defaults = {field: field_schemas.get(field, {}).get("default") for field in key_fields}
    seen_keys = []  # Not a set: the key of an invalid entry can be unhashable.
    for index, entry in enumerate(value):
        if not isinstance(entry, dict):
            continue
        key = [entry.get(field, defaults[field]) for field in key_fields]
        if key in seen_keys:
            message = f"an earlier entry has the same {' and '.join(key_fields)}"
            yield _create_error(message, "Remove one of the two entries.", "duplicate-list-entry", (index,))
        seen_keys.append(key)


def _check_integer_range(
    validator: Any, format_name: str, value: Any, schema: KubernetesObject
) -> Iterator[ValidationError]:
    if format_name in _INTEGER_RANGES and isinstance(value, int) and value not in _INTEGER_RANGES[format_name]:
        message = f"the number does not fit in {format_name}"
        yield _create_error(message, "Use a smaller number.", "integer-out-of-range")


def _check_pattern(validator: Any, pattern: str, value: Any, schema: KubernetesObject) -> Iterator[ValidationError]:
    if not isinstance(value, str) or _GO_ONLY_REGEX_SYNTAX.search(pattern):
        return  # The API server checks a pattern that Python cannot.
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns about `[[` and `--`, which are literal in Go.
            is_match = re.search(pattern, value)
    except re.error:
        return
    if not is_match:
        yield _create_error(f"{value!r} does not match {pattern}", _DEFAULT_HINT, "pattern-mismatch")
