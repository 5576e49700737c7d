"""The base of the contents, site and lock models: strict keys, and errors with a location, a hint and a code."""

import re
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError
from sealift.core.formatting import suggest_closest_match

_MAPPING_HINT = "Write keys and values here, indented below the key."
# The code and the hint for each of pydantic's own error types.
_PYDANTIC_ERRORS = {
    "missing": ("missing-key", "Add the key."),
    "string_type": ("string-expected", "Write the value as text, in quotes."),
    "dict_type": ("mapping-expected", _MAPPING_HINT),
}
_OTHER_PYDANTIC_ERROR = ("invalid-value", "Correct the value.")


def create_validation_error(message: str, hint: str, *, code: str) -> PydanticCustomError:
    """Return the error for a validator to raise. The `ctx` of its details has `message`, `hint` and `code`."""
    return PydanticCustomError("sealift", "{message}", {"hint": hint, "code": code, "message": message})


def fold_key(key: str) -> str:
    """Return the form in which all accepted spellings of `key` are equal."""
    return re.sub("[-_]", "", key).lower()


class StrictModel(BaseModel):
    """An immutable model that rejects unknown keys.

    Keys are accepted in any letter case, with or without dashes and underscores. They are matched by the Python name
    of the field, so renaming a field changes the file format. A key with a null value counts as absent.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        defer_build=True,
    )

    @classmethod
    def from_document(cls, document: Document, *, root: tuple[str, ...] = (), prefix: str = "") -> Self:
        """Validate `document.data`. In its file, the top-level keys are below `root` and start with `prefix`.

        Raises:
            SealiftError: With one finding for each invalid value.
        """
        try:
            return cls.model_validate(document.data)
        except ValidationError as error:
            findings = [_create_finding(document, details, root, prefix) for details in error.errors()]
            raise SealiftError.from_findings(findings) from None

    @model_validator(mode="wrap")
    @classmethod
    def _normalize_keys(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Validate `data` under its canonical keys, and give every error a hint and a code."""
        if isinstance(data, cls):
            return data
        data = cls._expand_shorthand(data)
        if not isinstance(data, dict):
            raise create_validation_error("expected keys and values", _MAPPING_HINT, code="mapping-expected")
        canonical_keys = {fold_key(name): field.alias or name for name, field in cls.model_fields.items()}
        values: dict[Any, Any] = {canonical_keys.get(fold_key(key), key): value for key, value in data.items()}
        if len(values) < len(data):
            raise _describe_duplicate_key(data, canonical_keys)
        present_values = {
            key: value for key, value in values.items() if value is not None or cls._allows_null_value(key)
        }
        try:
            return handler(present_values)
        except ValidationError as error:
            line_errors = [_translate_error(details, canonical_keys.values()) for details in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, line_errors, hide_input=True) from None

    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        """Return `data` in its full form. A subclass overrides this to accept a shorthand."""
        return data

    @classmethod
    def _allows_null_value(cls, key: str) -> bool:
        """Return whether `key` with a null value differs from an absent key."""
        return False


def _describe_duplicate_key(keys: Iterable[str], canonical_keys: dict[str, str]) -> PydanticCustomError:
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(canonical_keys.get(fold_key(key), key), []).append(key)
    duplicates = max(spellings.values(), key=len)
    message = f"one key is given twice, in two spellings: {' and '.join(duplicates)}"
    return create_validation_error(message, "Keep one of them.", code="duplicate-key")


def _translate_error(details: ErrorDetails, valid_keys: Iterable[str]) -> InitErrorDetails:
    """Return `details` as an error of `create_validation_error`, without its input, which may be a secret."""
    message = details["msg"]
    if details["type"] == "extra_forbidden":
        hint = suggest_closest_match(str(details["loc"][-1]), valid_keys)
        error = create_validation_error("unknown key", hint, code="unknown-key")
    elif details["type"] == "sealift":
        error = create_validation_error(message, details["ctx"]["hint"], code=details["ctx"]["code"])
    else:
        code, hint = _PYDANTIC_ERRORS.get(details["type"], _OTHER_PYDANTIC_ERROR)
        error = create_validation_error(message[0].lower() + message[1:], hint, code=code)
    return {"type": error, "loc": details["loc"], "input": None}


def _create_finding(document: Document, details: ErrorDetails, root: tuple[str, ...], prefix: str) -> Finding:
    path: tuple[str | int, ...] = root
    if details["loc"]:
        top_level_key, *nested_path = details["loc"]
        path = (*root, f"{prefix}{top_level_key}", *nested_path)
    context = details.get("ctx", {})
    code = context.get("code", "invalid-value")
    return document.create_finding(path, details["msg"], context.get("hint", ""), code=code)
