"""Rules for the core API group, which has no CRD to validate against.

A Secret is encrypted only if its kind and fields are spelled correctly, so a typo must not reach Pulumi.
"""

import re
from collections.abc import Iterator

from sealift.core.fields import get_mapping
from sealift.core.formatting import suggest_closest_match
from sealift.kubernetes.kinds import CONFIG_MAP, SECRET, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation

_CORE_KINDS = (
    "ConfigMap",
    "Endpoints",
    "Event",
    "LimitRange",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Secret",
    "Service",
    "ServiceAccount",
)
_TOP_LEVEL_FIELDS = {
    SECRET: ("apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"),
    CONFIG_MAP: ("apiVersion", "kind", "metadata", "immutable", "data", "binaryData"),
}
DATA_KEY_PATTERN = re.compile(r"[-._a-zA-Z0-9]{1,253}")


def check_core_manifest(manifest: KubernetesObject) -> Iterator[Violation]:
    """Yield a violation for each misspelled kind, API version or field."""
    group, kind = get_group_kind(manifest)
    api_version = manifest["apiVersion"]
    if not group and kind not in _CORE_KINDS:
        hint = f"Check the API group in `apiVersion`. {suggest_closest_match(kind, _CORE_KINDS)}"
        yield Violation(("kind",), f"the core API group has no kind {kind}", hint, "unknown-kind")
    elif kind in _CORE_KINDS and "." not in group and api_version != "v1":
        message = f"{api_version} has no kind {kind}"
        yield Violation(("apiVersion",), message, "Write `apiVersion: v1`.", "wrong-api-version")
    if known_fields := _TOP_LEVEL_FIELDS.get((group, kind)):
        for field in manifest:
            if field not in known_fields:
                yield Violation(
                    (field,), f"unknown field of a {kind}", _suggest_field(field, known_fields), "unknown-field"
                )


def check_secret_keys(manifest: KubernetesObject) -> Iterator[Violation]:
    """Yield a violation for each invalid key, by its position: `{password:abc}` makes the value a part of the key."""
    if get_group_kind(manifest) != SECRET:
        return
    for path in ((), ("data",), ("stringData",)):
        for position, key in enumerate(get_mapping(manifest, *path), start=1):
            if not DATA_KEY_PATTERN.fullmatch(key):
                message = f"key number {position} is not a valid key of a Secret"
                hint = "Use letters, digits, `-`, `_` and `.`. Put a space after the colon, and the value in quotes."
                yield Violation(path, message, hint, "invalid-secret-key")


def _suggest_field(field: str, known_fields: tuple[str, ...]) -> str:
    fields_by_lower_case = {known_field.lower(): known_field for known_field in known_fields}
    return suggest_closest_match(fields_by_lower_case.get(field.lower(), field), known_fields)
