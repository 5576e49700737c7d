"""Drift: the planned fields that have another value in the cluster.

A value that differs literally is sent to the API server as a dry run, because only the server knows how its defaults,
canonical forms and admission webhooks transform that value.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import FieldPath, format_field_path, get_field
from sealift.core.formatting import format_truncated_list
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.quantity import parse_quantity

_MAX_LISTED_PATH_COUNT = 5
_UNCOMPARED_FIELDS = ("apiVersion", "kind", "metadata", "status", "stringData")
_DRY_RUN_REJECTION_STATUSES = (400, 401, 403, 404, 405, 409, 422)
_VERBATIM_FIELDS = {"annotations", "data", "labels"}  # The server stores the entries of these maps as written.
_QUANTITY_FIELDS = {"capacity", "default", "defaultRequest", "hard", "limits", "max", "min", "podFixed", "requests"}
_QUANTITY_FIELDS |= {"averageValue", "divisor", "maxLimitRequestRatio", "sizeLimit", "target"}
# Lists that the schema declares atomic, although admission plugins and controllers append to them.
_SHARED_LISTS = {("Pod", ("spec", "tolerations")), ("ServiceAccount", ("imagePullSecrets",))}


class Unknown(Enum):
    """Marks a planned value that is unavailable offline, such as a secret. Any live value matches it."""

    VALUE = "unknown"


@dataclass(frozen=True)
class Drift:
    """Paths in a manifest. An update restores `changed_paths`, but neither Pulumi nor Helm detects `added_paths`."""

    changed_paths: list[FieldPath]
    added_paths: list[FieldPath]  # Entries that another client added to a planned atomic map, such as a selector.


@dataclass(frozen=True)
class _Field:
    """A planned value and its live counterpart. The two paths differ where a list has another order."""

    kind: str
    planned: Any
    live: Any
    field_sets: list[KubernetesObject]  # The `fieldsV1` subtree of each field manager that owns a part of this value.
    path: FieldPath = ()
    live_path: FieldPath = ()

    def get_entry(self, name: str) -> _Field:
        """Return the entry `name` of this map."""
        return self._create_child(name, name, f"f:{name}")

    def get_element(self, index: int, live_index: int | str, field_set_key: str = "") -> _Field:
        """Return the planned list element at `index`, paired with the live one at `live_index`."""
        return self._create_child(index, live_index, field_set_key)

    def _create_child(self, step: str | int, live_step: str | int, field_set_key: str) -> _Field:
        return replace(
            self,
            planned=self.planned[step],
            live=get_field(self.live, live_step),
            field_sets=[field_set[field_set_key] for field_set in self.field_sets if field_set_key in field_set],
            path=(*self.path, step),
            live_path=(*self.live_path, live_step),
        )


def find_drift(manifest: KubernetesObject, live_object: KubernetesObject, snapshot: ClusterSnapshot) -> Drift:
    """Return where `live_object` has drifted from `manifest`. Stores nothing in the cluster.

    If the server rejects the dry run, as it does for a read-only user, differences that may be only another
    representation of the planned value are not reported. Values of a Secret are never sent.
    """
    differences = [
        field
        for field in _compare_objects(manifest, live_object)
        if not _is_set_by_controller(field, live_object, snapshot)
    ]
    drift = Drift(changed_paths=[], added_paths=[])
    for field in _confirm_differences(differences, manifest, live_object, snapshot):
        if isinstance(field.planned, dict) and isinstance(field.live, dict):
            drift.added_paths.extend((*field.path, name) for name in field.live if name not in field.planned)
        else:
            drift.changed_paths.append(field.path)
    return drift


def format_paths(paths: Sequence[FieldPath]) -> str:
    """Return the first few `paths` and the count of the rest. Values are never shown, as they may be secret."""
    return format_truncated_list(map(format_field_path, paths), _MAX_LISTED_PATH_COUNT)


def format_json_pointer(path: FieldPath) -> str:
    """Return `path` as a JSON Pointer (RFC 6901)."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def _compare_objects(manifest: KubernetesObject, live_object: KubernetesObject) -> Iterator[_Field]:
    planned = {name: value for name, value in manifest.items() if name not in _UNCOMPARED_FIELDS}
    planned["metadata"] = {name: manifest["metadata"].get(name) for name in ("labels", "annotations")}
    managers = get_field(live_object, "metadata", "managedFields", default=[])
    field_sets = [manager["fieldsV1"] for manager in managers if "fieldsV1" in manager]
    return _compare_values(_Field(manifest["kind"], planned, live_object, field_sets))


def _compare_values(field: _Field) -> Iterator[_Field]:
    """Yield the innermost parts of `field` that differ literally."""
    if field.planned is None:
        return
    if field.planned is Unknown.VALUE:
        if field.live is None:
            yield field
    elif isinstance(field.planned, dict) and isinstance(field.live, dict):
        yield from _compare_maps(field)
    elif isinstance(field.planned, list) and isinstance(field.live, list):
        yield from _compare_lists(field)
    elif field.planned != field.live or isinstance(field.planned, bool) != isinstance(field.live, bool):
        yield field


def _compare_maps(field: _Field) -> Iterator[_Field]:
    differences = [*_compare_values(field.get_entry(name)) for name in field.planned]
    # Managers own an atomic map, such as a selector, without its entries. An added entry changes the whole value.
    is_owned_as_a_whole = bool(field.field_sets) and not any(field.field_sets)
    is_atomic = bool(field.path and field.planned) and is_owned_as_a_whole
    added_names = field.live.keys() - field.planned.keys()
    has_added_entry = any(isinstance(field.live[name], str) for name in added_names)
    if is_atomic and has_added_entry and not differences:
        yield field
    yield from differences


def _compare_lists(field: _Field) -> Iterator[_Field]:
    """Compare by merge key, as a set or by index, as `managedFields` shows that the server merges this list."""
    owned_elements = [*field_set for field_set in field.field_sets]
    merge_keys = {element: json.loads(element[2:]) for element in owned_elements if element.startswith("k:")}
    is_set = any(element.startswith("v:") for element in owned_elements) or (field.kind, field.path) in _SHARED_LISTS
    if merge_keys or is_set:
        for index in range(len(field.planned)):
            candidates = _match_by_key(field, index, merge_keys) if merge_keys else _match_by_value(field, index)
            comparisons = [list(_compare_values(candidate)) for candidate in candidates]
            missing_element = field.get_element(index, "-")  # In a JSON Pointer, "-" is the end of the list.
            yield from min(comparisons, key=len, default=[missing_element])
    elif len(field.planned) != len(field.live):
        yield field
    else:
        for index in range(len(field.planned)):
            yield from _compare_values(field.get_element(index, index))


def _match_by_key(field: _Field, index: int, merge_keys: dict[str, KubernetesObject]) -> Iterator[_Field]:
    """Yield the live elements that can be the planned one at `index`, which may omit a key such as `protocol`."""
    planned_element = field.planned[index]
    key_names = {*merge_key for merge_key in merge_keys.values()}
    planned_key = {name: value for name in key_names if (value := get_field(planned_element, name))}
    for live_index, live_element in enumerate(field.live):
        if planned_key.items() <= live_element.items():
            field_set_keys = (
                field_set_key
                for field_set_key, merge_key in merge_keys.items()
                if merge_key.items() <= live_element.items()
            )
            yield field.get_element(index, live_index, next(field_set_keys, ""))


def _match_by_value(field: _Field, index: int) -> Iterator[_Field]:
    for live_index in range(len(field.live)):
        candidate = field.get_element(index, live_index)
        if all(map(_may_be_equivalent, _compare_values(candidate))):
            yield candidate


def _is_set_by_controller(field: _Field, live_object: KubernetesObject, snapshot: ClusterSnapshot) -> bool:
    """Return whether a controller is meant to overwrite the planned value of `field`."""
    if field.path == ("spec", "replicas"):
        return _is_autoscaled(live_object, snapshot)
    if field.kind == "ClusterRole" and field.path[0] == "rules":
        return "aggregationRule" in live_object
    if field.path[-1] == "caBundle":
        annotations = get_field(live_object, "metadata", "annotations", default={})
        return not field.planned or any("/inject-ca" in name for name in annotations)
    return False


def _is_autoscaled(live_object: KubernetesObject, snapshot: ClusterSnapshot) -> bool:
    key = ObjectKey.from_object(live_object)
    is_scaled_to_zero = get_field(live_object, "spec", "replicas") == 0
    for autoscaler in snapshot.list_objects("autoscaling/v2", "HorizontalPodAutoscaler", key.namespace):
        target = autoscaler["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (key.kind, key.name):
            # A HorizontalPodAutoscaler ignores a target at zero. KEDA scales to zero without its autoscaler.
            is_from_keda = get_field(autoscaler, "metadata", "ownerReferences", 0, "kind") == "ScaledObject"
            return not is_scaled_to_zero or is_from_keda or autoscaler["spec"].get("minReplicas") == 0
    return False


def _confirm_differences(
    differences: list[_Field], manifest: KubernetesObject, live_object: KubernetesObject, snapshot: ClusterSnapshot
) -> list[_Field]:
    """Return the `differences` whose live value is not what the server makes of the planned value."""
    needs_dry_run = differences and manifest["kind"] != "Secret"
    admitted_object = _send_dry_run_patch(differences, live_object, snapshot) if needs_dry_run else None
    if not admitted_object:
        return [field for field in differences if not _may_be_equivalent(field)]
    admitted_values = {field.path: field.live for field in _compare_objects(manifest, admitted_object)}
    return [
        field for field in differences if field.path not in admitted_values or admitted_values[field.path] != field.live
    ]


def _send_dry_run_patch(
    differences: list[_Field], live_object: KubernetesObject, snapshot: ClusterSnapshot
) -> KubernetesObject | None:
    """Return `live_object` as the server would store it with the planned values, or None if it rejects them."""
    operations = [
        {
            "op": "add" if field.live is None else "replace",
            "path": format_json_pointer(field.live_path),
            "value": field.planned,
        }
        for field in differences
    ]
    patch = json.loads(json.dumps(operations, default=lambda unknown: unknown.value))  # Replaces each `Unknown`.
    key = ObjectKey.from_object(live_object)
    client = snapshot.get_hosting_snapshot(live_object).client
    path = client.get_resource_path(live_object["apiVersion"], key.kind, key.namespace, key.name)
    try:
        admitted_object: KubernetesObject | None = client.request(
            "PATCH", f"{path}?dryRun=All", patch, tolerate=_DRY_RUN_REJECTION_STATUSES
        )
    except ClusterUnreachableError:  # An admission webhook is down, which the health check reports.
        return None
    return admitted_object


def _may_be_equivalent(field: _Field) -> bool:
    """Return whether serialization or defaulting alone can turn the planned value into the live one."""
    if len(field.path) > 1 and field.path[-2] in _VERBATIM_FIELDS:
        return False
    if field.live is None:
        return _is_zero_value(field.planned)
    if field.planned == "":
        return field.path[-1] != "value"  # The server sets a default, except in an environment variable.
    if isinstance(field.planned, dict) and isinstance(field.live, dict):
        return field.path[-1] not in ("nodeSelector", "selector")  # In other atomic maps, it adds defaults.
    if _QUANTITY_FIELDS.isdisjoint(field.path[-2:]):
        return False
    planned_quantity = parse_quantity(field.planned)
    return planned_quantity is not None and planned_quantity == parse_quantity(field.live)


def _is_zero_value(value: object) -> bool:
    """Return whether Go's `omitempty` can drop `value`."""
    if isinstance(value, dict):
        return all(map(_is_zero_value, value.values()))
    return not value
