"""Normalization of a manifest that was written by hand or exported from a cluster."""

import re
from typing import Any

from sealift.core.fields import get_field, get_mapping, select_fields
from sealift.kubernetes.kinds import NAMESPACE, SERVICE, get_group_kind, is_built_in_group
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.serialization import MAX_SAFE_INTEGER

# The API server reads a null in a map of strings as "". In a custom resource, it prunes the key.
_METADATA_STRING_MAPS = frozenset({"labels", "annotations"})
_BUILT_IN_STRING_MAPS = _METADATA_STRING_MAPS | {"data", "stringData", "binaryData", "nodeSelector", "matchLabels"}

_SERVER_METADATA_FIELDS = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
    "ownerReferences",
)
# Labels and annotations that controllers, kubectl or sealift add.
_GENERATED_KEY = re.compile(
    r"kubectl\.kubernetes\.io/last-applied-configuration|deployment\.kubernetes\.io/revision"
    r"|\w+\.knative\.dev/(creator|lastModifier)|kubernetes\.io/metadata\.name|(batch\.kubernetes\.io/)?controller-uid"
    r"|pv\.kubernetes\.io/(bind-completed|bound-by-controller)|deprecated\.daemonset\.template\.generation"
    r"|volume\.(beta\.)?kubernetes\.io/(storage-provisioner|selected-node)"
    r"|sealift/(spec-digest|ttl-seconds-after-finished)"
)


def get_controller_owner(source_manifest: object) -> str | None:
    """Return the kind and name of the controller that owns `source_manifest`, as in `Deployment shop`, or None.

    Call it before `normalize_manifest`, which removes the owner references.
    """
    for _, owner in select_fields(source_manifest, "metadata.ownerReferences.*"):
        if get_field(owner, "controller") is True:
            return f"{owner.get('kind')} {owner.get('name')}"
    return None


def normalize_manifest(source_manifest: KubernetesObject) -> KubernetesObject:
    """Return a copy of `source_manifest` as the API server decodes it, without the fields that a cluster wrote.

    Those fields are invalid in any other cluster, and in the same cluster at any later time.
    """
    group, _ = get_group_kind(source_manifest)
    string_maps = _BUILT_IN_STRING_MAPS if is_built_in_group(group) else _METADATA_STRING_MAPS
    manifest: KubernetesObject = _normalize_values(source_manifest, string_maps)

    metadata = manifest["metadata"]
    is_exported = "uid" in metadata or "resourceVersion" in metadata
    if is_exported:
        _remove_cluster_assigned_fields(manifest)
    manifest.pop("status", None)
    for field in _SERVER_METADATA_FIELDS:
        metadata.pop(field, None)

    _remove_generated_keys(metadata)
    _remove_generated_keys(get_mapping(manifest, "spec", "template", "metadata"))
    if get_field(manifest, "spec", "template", "metadata") == {}:
        del manifest["spec"]["template"]["metadata"]
    return manifest


def _normalize_values(data: Any, string_maps: frozenset[str], field_name: str = "") -> Any:
    """Return a copy of `data` with 2.0 as 2, and without null fields. In `string_maps`, a null becomes ""."""
    if isinstance(data, float) and data.is_integer() and abs(data) <= MAX_SAFE_INTEGER:
        return int(data)
    if isinstance(data, list):
        return [_normalize_values(element, string_maps) for element in data]
    if not isinstance(data, dict):
        return data
    mapping = {}
    for key, value in data.items():
        if value is not None:
            mapping[key] = _normalize_values(value, string_maps, key)
        elif field_name in string_maps:
            mapping[key] = ""
    return mapping


def _remove_generated_keys(metadata: KubernetesObject) -> None:
    for field in ("labels", "annotations"):
        entries = metadata.get(field)
        if not isinstance(entries, dict):
            continue
        metadata[field] = {key: value for key, value in entries.items() if not _GENERATED_KEY.fullmatch(key)}
        if not metadata[field]:
            del metadata[field]


def _remove_cluster_assigned_fields(manifest: KubernetesObject) -> None:
    """Remove the fields that an author may set on purpose, but that an exported object got from its cluster."""
    spec = get_mapping(manifest, "spec")
    group_kind = get_group_kind(manifest)
    manifest["metadata"].pop("finalizers", None)
    if group_kind == SERVICE and spec.get("clusterIP") != "None":
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    elif group_kind == ("", "PersistentVolumeClaim"):
        if get_field(manifest, "metadata", "annotations", "pv.kubernetes.io/bound-by-controller"):
            spec.pop("volumeName", None)
    elif group_kind == ("", "PersistentVolume"):
        claim_reference = get_mapping(spec, "claimRef")
        claim_reference.pop("uid", None)
        claim_reference.pop("resourceVersion", None)
    elif group_kind == ("", "Pod"):
        spec.pop("nodeName", None)
    elif group_kind == NAMESPACE:
        manifest.pop("spec", None)
    elif group_kind == ("batch", "Job") and not spec.get("manualSelector"):
        spec.pop("selector", None)
    for _, container in select_fields(spec, "template.spec.containers.*"):
        if get_field(container, "resources") == {}:
            del container["resources"]
