"""Validation of the fields of a built-in kind.

A cluster can be newer than the `kubernetes` package. So an unknown field is a violation only if it is a misspelling
of a known field, or belongs to an enclosing or nested object.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any
lazy import difflib

from sealift.core.fields import FieldPath, format_field_path, iter_children
from sealift.kubernetes.built_in_types import get_field_types
from sealift.kubernetes.crd_validation import create_type_violation
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation

QUANTITY_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?")

_MIN_TYPO_SIMILARITY = 0.85  # `arg` and `args` have 0.86; `restartPolicy` and the later `restartPolicyRules` have 0.84.
_MAX_NESTING_DEPTH = 2  # From a Deployment's `spec` to `template.spec`.
_COLLECTION_TYPE = re.compile(r"(?P<collection>List\[|Dict\[str, )(?P<element>.+)\]")
_JSON_TYPES: dict[str, tuple[str, tuple[type, ...]]] = {
    "str": ("string", (str,)),
    "datetime": ("string", (str,)),
    "int": ("integer", (int,)),
    "float": ("number", (int, float)),
    "bool": ("boolean", (bool,)),
}
# The package declares a quantity as a string, but the API server also accepts a number.
_QUANTITY_FIELDS = {
    "V1EmptyDirVolumeSource": ("sizeLimit",),
    "V1LimitRangeItem": ("default", "defaultRequest", "max", "maxLimitRequestRatio", "min"),
    "V1Overhead": ("podFixed",),
    "V1PersistentVolumeSpec": ("capacity",),
    "V1PodSpec": ("overhead",),
    "V1CSIStorageCapacity": ("capacity", "maximumVolumeSize"),
    "V1ResourceFieldSelector": ("divisor",),
    "V1ResourceQuotaSpec": ("hard",),
    "V1ResourceRequirements": ("limits", "requests"),
    "V1VolumeResourceRequirements": ("limits", "requests"),
    "V2MetricTarget": ("averageValue", "value"),
}
# The first has union types. The others contain quantities in each version of the alpha and beta APIs.
_UNCHECKED_MODEL = re.compile(r"V1JSONSchemaProps|V\w+(CapacityRequirements|DeviceCapacity|Counter|NodeAllocatable\w*)")


def find_model_violations(manifest: KubernetesObject, model_name: str) -> Iterator[Violation]:
    """Yield a violation for each misspelled, misplaced or wrongly typed field of `manifest`."""
    yield from _check_value(manifest, model_name, (), ())


def find_misspelled_name(name: str, known_names: list[str], min_similarity: float = _MIN_TYPO_SIMILARITY) -> str | None:
    """Return the element of `known_names` of which `name` is a probable misspelling in any letter case, or None."""
    names_by_lower_case = {known_name.lower(): known_name for known_name in known_names}
    matches = difflib.get_close_matches(name.lower(), names_by_lower_case, n=1, cutoff=min_similarity)
    return names_by_lower_case[matches[0]] if matches else None


def _check_value(value: Any, type_name: str, path: FieldPath, parent_models: tuple[str, ...]) -> Iterator[Violation]:
    if type_name in _JSON_TYPES:
        json_type, python_types = _JSON_TYPES[type_name]
        if type(value) not in python_types:
            yield create_type_violation(path, json_type, value)
    elif type_name == "quantity":
        if not QUANTITY_PATTERN.fullmatch(str(value).strip()):
            yield Violation(path, f"{value!r} is not a quantity", "Write it as 2, 500m or 512Mi.", "invalid-quantity")
    elif match := _COLLECTION_TYPE.fullmatch(type_name):
        is_list = match["collection"] == "List["
        if not isinstance(value, list if is_list else dict):
            yield create_type_violation(path, "array" if is_list else "object", value)
            return
        for segment, element in iter_children(value):
            yield from _check_value(element, match["element"], (*path, segment), parent_models)
    elif get_field_types(type_name) and not _UNCHECKED_MODEL.fullmatch(type_name):
        yield from _check_object(value, type_name, path, parent_models)


def _check_object(value: Any, model_name: str, path: FieldPath, parent_models: tuple[str, ...]) -> Iterator[Violation]:
    if not isinstance(value, dict):
        yield create_type_violation(path, "object", value)
        return
    field_types = get_field_types(model_name)
    for field, field_value in value.items():
        if field in field_types:
            type_name = field_types[field]
            if field in _QUANTITY_FIELDS.get(model_name, ()):
                type_name = re.sub(r"str(?=\]?$)", "quantity", type_name)
            yield from _check_value(field_value, type_name, (*path, field), (*parent_models, model_name))
        elif hint := _suggest_correction(field, model_name, parent_models):
            yield Violation((*path, field), "unknown field, which the API server rejects", hint, "unknown-field")


def _suggest_correction(field: str, model_name: str, parent_models: tuple[str, ...]) -> str | None:
    """Return the hint for an unknown `field` of `model_name`, or None if a newer Kubernetes may have the field."""
    if known_field := find_misspelled_name(field, list(get_field_types(model_name))):
        return f"Did you mean {known_field}?"
    if any(field in get_field_types(parent_model) for parent_model in parent_models):
        return "The field belongs to an enclosing object. Check its indentation."
    if nested_path := _index_nested_fields(model_name).get(field):
        return f"The field belongs under `{format_field_path(nested_path)}` or another nested object."
    return None


@cache
def _index_nested_fields(model_name: str) -> dict[str, FieldPath]:
    """Return the path of the nearest object below `model_name` that has each field name."""
    paths_by_field: dict[str, FieldPath] = {}
    current_level: list[tuple[FieldPath, str]] = [((), model_name)]
    for _ in range(_MAX_NESTING_DEPTH):
        current_level = [
            ((*path, field), type_name.removeprefix("List[").removesuffix("]"))
            for path, parent_model in current_level
            for field, type_name in get_field_types(parent_model).items()
            if field != "status"
        ]
        for path, nested_model in current_level:
            for field in get_field_types(nested_model):
                paths_by_field.setdefault(field, path)
    return paths_by_field
