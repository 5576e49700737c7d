"""Rules for the kind, name, namespace, labels and annotations of any manifest."""

import re
from collections.abc import Iterator
from typing import Any

from sealift.core.fields import FieldPath, select_fields
from sealift.core.formatting import suggest_closest_match
from sealift.kubernetes.kinds import KNATIVE_SERVICE, RBAC_GROUP, RUNTIME_COMPONENT, SERVICE, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.common import create_mapping_violation, create_string_violation
from sealift.workloads.rules.context import RuleContext

OBJECT_NAME_PATTERN = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
LABEL_VALUE_PATTERN = re.compile(r"([a-zA-Z0-9]([-_.a-zA-Z0-9]{0,61}[a-zA-Z0-9])?)?")
LABEL_VALUE_HINT = "Use up to 63 letters, digits, `-`, `_` and `.`."

_KIND_PATTERN = re.compile(r"[A-Z][a-zA-Z0-9]*")
DNS_LABEL_PATTERN = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
SERVICE_NAME_PATTERN = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
_KEY_PATTERN = re.compile(rf"({OBJECT_NAME_PATTERN.pattern}/)?[a-zA-Z0-9]([-_.a-zA-Z0-9]{{0,61}}[a-zA-Z0-9])?")

_METADATA_FIELDS = ("name", "namespace", "labels", "annotations", "finalizers", "generateName")
_KINDS_WITH_SERVICE_NAMES = (RUNTIME_COMPONENT, KNATIVE_SERVICE, SERVICE)
_NAME_HINT = "Use lower-case letters, digits and dashes."


def check_metadata(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject unknown metadata fields, and kinds, names, labels and annotations with invalid syntax."""
    for field in manifest["metadata"]:
        if field not in _METADATA_FIELDS:
            hint = suggest_closest_match(field, _METADATA_FIELDS)
            yield Violation(("metadata", field), "unknown field, which the cluster would drop", hint, "unknown-field")
    yield from _check_names(manifest)
    for field in ("labels", "annotations"):
        for parent in ("metadata", "spec.template.metadata"):
            for path, entries in select_fields(manifest, f"{parent}.{field}"):
                yield from _check_entries(path, entries)


def _check_names(manifest: KubernetesObject) -> Iterator[Violation]:
    group, kind = get_group_kind(manifest)
    if group and not _KIND_PATTERN.fullmatch(kind):  # `check_core_manifest` checks the kinds of the core group.
        hint = "Use a CamelCase name, such as ConfigMap."
        yield Violation(("kind",), f"{kind!r} is not a valid kind", hint, "invalid-kind")

    name = manifest["metadata"]["name"]
    if (group, kind) in _KINDS_WITH_SERVICE_NAMES:
        if not SERVICE_NAME_PATTERN.fullmatch(name):
            hint = "Use up to 63 lower-case letters, digits and dashes, and start with a letter."
            yield Violation(("metadata", "name"), f"{name!r} is not a valid Service name", hint, "invalid-service-name")
    elif group != RBAC_GROUP and not OBJECT_NAME_PATTERN.fullmatch(name):
        yield Violation(("metadata", "name"), f"{name!r} is not a valid object name", _NAME_HINT, "invalid-name")

    namespace = manifest["metadata"].get("namespace", "default")
    if not DNS_LABEL_PATTERN.fullmatch(namespace):
        message = f"{namespace!r} is not a valid namespace name"
        yield Violation(("metadata", "namespace"), message, _NAME_HINT, "invalid-namespace")


def _check_entries(path: FieldPath, entries: Any) -> Iterator[Violation]:
    """Check the labels or annotations at `path`. Messages omit the values, in case one is a misplaced secret."""
    if not isinstance(entries, dict):
        yield create_mapping_violation(path)
        return
    field = path[-1]
    for key, value in entries.items():
        if not isinstance(value, str):
            yield create_string_violation((*path, key))
        elif not _KEY_PATTERN.fullmatch(key):
            hint = f"{LABEL_VALUE_HINT} A key may start with `domain/`."
            yield Violation((*path, key), f"{key!r} is not a valid key in {field}", hint, "invalid-metadata-key")
        elif field == "labels" and not LABEL_VALUE_PATTERN.fullmatch(value):
            message = f"the label {key} has an invalid value"
            yield Violation((*path, key), message, LABEL_VALUE_HINT, "invalid-label-value")
