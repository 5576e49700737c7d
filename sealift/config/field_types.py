"""The field types and validators that the contents and the site share."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from sealift.config.base_model import create_validation_error


@dataclass(frozen=True)
class Shorthand(BeforeValidator):
    """Expands a shorter form of a value, and adds the `json_type` of that form to the JSON Schema."""

    json_type: str = "string"

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [handler(schema), {"type": self.json_type}]}


def _parse_version(value: Any) -> str:
    if not isinstance(value, str):
        raise create_validation_error(
            "a bare number is not a version: YAML reads 1.20 as 1.2",
            'Write the whole version in quotes, as "1.20.2".',
            code="unquoted-version",
        )
    match = re.fullmatch(r"v?(\d+\.\d+(\.\d+)?)", value.strip().lower())
    if not match:
        raise create_validation_error(f"{value!r} is not a version", 'Write it as "1.18.0".', code="invalid-version")
    return match[1]


def _require_patch_number(version: str) -> str:
    if version.count(".") != 2:
        raise create_validation_error(
            f"{version} names no single release", f'Add the patch number, as "{version}.0".', code="incomplete-version"
        )
    return version


def _validate_kubernetes_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name):
        raise create_validation_error(
            f"{name!r} is not a Kubernetes name", "Use lower-case letters, digits and dashes.", code="invalid-name"
        )
    return name


def _convert_to_lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Version = Annotated[str, BeforeValidator(_parse_version)]
ReleaseVersion = Annotated[Version, AfterValidator(_require_patch_number)]
KubernetesName = Annotated[str, AfterValidator(_validate_kubernetes_name)]
LOWER_CASE = BeforeValidator(_convert_to_lower_case)
STRING_OR_LIST = Shorthand(_wrap_string_in_list)
