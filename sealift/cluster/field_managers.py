"""Field ownership on objects that sealift shares with other clients, as recorded in `metadata.managedFields`.

Before each update, pulumi-kubernetes (`fixCSAFieldManagers`) transfers all fields of kubectl's managers to its own.
The apply that follows then deletes each of those fields that the manifest does not have. It selects managers by name,
so sealift renames them for the duration of the update.
"""

from collections.abc import Callable, Iterable, Iterator

from sealift.cluster.client import FIELD_MANAGER, ClusterClient
from sealift.core.errors import SealiftError
from sealift.core.fields import FieldPath, get_field, iter_leaves, merge_mappings
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

CREATED_ANNOTATION = "sealift/created-uid"
MAX_PATCH_ATTEMPTS = 5

_TRANSFERRED_MANAGER_PREFIXES = ("kubectl", "before-first-apply", "pulumi-kubernetes", "pulumi-resource-kubernetes")
_PROTECTED_PREFIX = "sealift-protected/"
_LAST_APPLIED_PATH = ("f:metadata", "f:annotations", "f:kubectl.kubernetes.io/last-applied-configuration")

type PatchBuilder = Callable[[KubernetesObject], KubernetesObject | None]


def get_managed_fields(live_object: KubernetesObject) -> list[KubernetesObject]:
    """Return the entries of `metadata.managedFields`."""
    return list(get_field(live_object, "metadata", "managedFields", default=[]))


def get_sealift_entry(live_object: KubernetesObject, operation: str) -> KubernetesObject:
    """Return sealift's `managedFields` entry for `operation` ("Apply" or "Update"), or an empty mapping."""
    for entry in get_managed_fields(live_object):
        if entry.get("manager") == FIELD_MANAGER and entry.get("operation") == operation:
            return entry
    return {}


def is_field_owned(entry: KubernetesObject, *field_path: str) -> bool:
    """Return whether the `managedFields` entry `entry` owns the field at `field_path`."""
    return get_field(entry, "fieldsV1", *(f"f:{name}" for name in field_path)) is not None


def patch_object(client: ClusterClient, reference: KubernetesObject, build_patch: PatchBuilder) -> bool:
    """Send the merge patch that `build_patch` computes from the live object, and retry after a concurrent write.

    Nothing is written if `build_patch` returns None. Returns False if the object does not exist.
    """
    for _attempt in range(MAX_PATCH_ATTEMPTS):
        live_object = client.request_object("GET", reference)
        if not live_object:
            return False
        patch = build_patch(live_object)
        if not patch:
            return True
        metadata = patch.get("metadata", {}) | {"resourceVersion": live_object["metadata"]["resourceVersion"]}
        if client.request_object("PATCH", reference, patch | {"metadata": metadata}):
            return True
    message = f"another client modified the object during each of {MAX_PATCH_ATTEMPTS} attempts to patch it"
    hint = "Stop that client, then rerun the command."
    raise SealiftError(ObjectKey.from_object(reference), message, hint, code="patch-conflict")


def is_namespace_created_by_sealift(namespace: KubernetesObject) -> bool:
    """Return whether sealift created the live `namespace`. An apply to an existing namespace does not count."""
    metadata = namespace["metadata"]
    if get_field(metadata, "annotations", CREATED_ANNOTATION) == metadata["uid"]:
        return True
    # The API server timestamps an apply before the object that it creates, and again when an apply changes the object.
    apply_time = get_sealift_entry(namespace, "Apply").get("time")
    return bool(apply_time and apply_time <= metadata["creationTimestamp"])


def build_creation_patch(namespace: KubernetesObject) -> KubernetesObject | None:
    """Return a patch that records that sealift created `namespace`, before an apply overwrites the evidence."""
    uid = namespace["metadata"]["uid"]
    is_recorded = get_field(namespace, "metadata", "annotations", CREATED_ANNOTATION) == uid
    if is_recorded or not is_namespace_created_by_sealift(namespace):
        return None
    return {"metadata": {"annotations": {CREATED_ANNOTATION: uid}}}


def build_protection_patch(live_object: KubernetesObject) -> KubernetesObject | None:
    """Return a patch that moves other clients' fields to managers that pulumi-kubernetes does not take over."""
    entries = []
    for entry in get_managed_fields(live_object):
        if entry.get("subresource") or not entry.get("manager", "").startswith(_TRANSFERRED_MANAGER_PREFIXES):
            entries.append(entry)
            continue
        paths = _list_field_paths(entry)
        protected_paths = _select_protected_paths(paths, live_object)
        if protected_paths:
            protected_manager = _PROTECTED_PREFIX + entry["manager"]
            entries.append(entry | {"manager": protected_manager, "fieldsV1": _build_field_set(protected_paths)})
        if paths - protected_paths:
            entries.append(entry | {"fieldsV1": _build_field_set(paths - protected_paths)})
    return _build_entries_patch(live_object, entries)


def build_restoration_patch(live_object: KubernetesObject) -> KubernetesObject | None:
    """Return a patch that restores the managers that `build_protection_patch` renamed, in any earlier update."""
    entries = [
        entry | {"manager": entry.get("manager", "").removeprefix(_PROTECTED_PREFIX)}
        for entry in get_managed_fields(live_object)
    ]
    return _build_entries_patch(live_object, entries)


def find_metadata_conflicts(manifest: KubernetesObject, live_object: KubernetesObject) -> Iterator[tuple[str, str]]:
    """Yield the section and key of each label or annotation whose value, set by another client, `manifest` changes."""
    apply_entry = get_sealift_entry(live_object, "Apply")
    for section in ("labels", "annotations"):
        live_values = get_field(live_object, "metadata", section, default={})
        for key, planned_value in get_field(manifest, "metadata", section, default={}).items():
            if live_values.get(key, planned_value) == planned_value:
                continue
            # An equal value makes both clients owners, so sealift's ownership alone does not permit a change.
            other_entries = [entry for entry in get_managed_fields(live_object) if entry != apply_entry]
            has_other_owner = any(is_field_owned(entry, "metadata", section, key) for entry in other_entries)
            if has_other_owner or not is_field_owned(apply_entry, "metadata", section, key):
                yield section, key


def _select_protected_paths(paths: set[FieldPath], live_object: KubernetesObject) -> set[FieldPath]:
    """Return those of another client's `paths` that an update of `live_object` must not delete."""
    if live_object["kind"] == "Namespace":
        return paths
    # Any other object was created or adopted by sealift, so its manifest can remove a field that it has set.
    # `spec` is not protected: an edited port or probe that remained beside the planned one would be invalid.
    unplanned_paths = paths - _list_field_paths(get_sealift_entry(live_object, "Apply"))
    return {path for path in unplanned_paths if path[0] != "f:spec" and path != _LAST_APPLIED_PATH}


def _list_field_paths(entry: KubernetesObject) -> set[FieldPath]:
    return {path for path, _ in iter_leaves(entry.get("fieldsV1", {})) if path}


def _build_field_set(paths: Iterable[FieldPath]) -> KubernetesObject:
    field_set: KubernetesObject = {}
    for path in paths:
        node = field_set
        for step in path:
            node = node.setdefault(str(step), {})
    return field_set


def _build_entries_patch(live_object: KubernetesObject, entries: list[KubernetesObject]) -> KubernetesObject | None:
    """Return a patch that sets `managedFields` to `entries`, or None if they are unchanged."""
    if entries == get_managed_fields(live_object):
        return None
    # Of two entries for one manager, the API server would keep only the last.
    merged_entries: dict[tuple[object, ...], KubernetesObject] = {}
    for entry in entries:
        identity = tuple(entry.get(name) for name in ("manager", "operation", "apiVersion", "subresource"))
        merged_entries[identity] = merge_mappings(merged_entries.get(identity, {}), entry)
    return {"metadata": {"managedFields": list(merged_entries.values())}}
