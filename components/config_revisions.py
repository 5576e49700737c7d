"""Restarts the pods that read a ConfigMap or Secret when an update changes its data.

Each such object counts the changes of its data in an annotation, and a pod template lists the counts of the objects
that it reads. A count reveals nothing about the data. It is written together with the data, so the restart also follows
an interrupted update. A count of zero is omitted, so objects that have never changed have no annotation.
"""

from collections.abc import Callable
from typing import Any

import pulumi
from pulumi.runtime.rpc import is_rpc_secret
from pydantic import SecretStr

from sealift.core.fields import FieldPath, get_field, iter_leaves, merge_mappings
from sealift.kubernetes.config_references import (
    CONFIG_DATA_FIELDS,
    CONFIG_REVISIONS_ANNOTATION,
    get_pod_metadata_path,
    is_config_source,
    is_restart_disabled,
    list_config_references,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

DATA_REVISION_ANNOTATION = "sealift/data-revision"


class ConfigRevisionTracker:
    """Annotates the objects of one cluster. A workload follows only the objects that are registered before it."""

    def __init__(self, find_stored_manifest: Callable[[ObjectKey], KubernetesObject | None]) -> None:
        """`find_stored_manifest` returns the manifest that the state has for an object, if any."""
        self._find_stored_manifest = find_stored_manifest
        self._revisions: dict[ObjectKey, int] = {}

    def annotate_manifest(self, manifest: KubernetesObject) -> KubernetesObject:
        """Return `manifest` with its data revision, or with the revisions of the objects that its pods read."""
        if is_config_source(manifest) and not _has_output(manifest):
            revision = self._compute_revision(manifest)
            self._revisions[ObjectKey.from_object(manifest)] = revision
            return _add_annotation(manifest, ("metadata",), DATA_REVISION_ANNOTATION, str(revision or ""))
        if metadata_path := get_pod_metadata_path(manifest):
            revisions = self._format_revisions(manifest, metadata_path)
            return _add_annotation(manifest, metadata_path, CONFIG_REVISIONS_ANNOTATION, revisions)
        return manifest

    def _compute_revision(self, source: KubernetesObject) -> int:
        stored_source = self._read_stored_manifest(source)
        if stored_source is None:
            return 0
        stored_text = str(get_field(stored_source, "metadata", "annotations", DATA_REVISION_ANNOTATION))
        stored_revision = int(stored_text) if stored_text.isdecimal() else 0
        has_changed = any(
            _unwrap_secrets(source.get(name) or {}) != (stored_source.get(name) or {}) for name in CONFIG_DATA_FIELDS
        )
        return stored_revision + 1 if has_changed else stored_revision

    def _format_revisions(self, workload: KubernetesObject, metadata_path: FieldPath) -> str:
        if is_restart_disabled(workload):  # Removing the stored annotation would restart the pods.
            stored_workload = self._read_stored_manifest(workload)
            return str(get_field(stored_workload, *metadata_path, "annotations", CONFIG_REVISIONS_ANNOTATION) or "")
        changed_keys = [key for key in list_config_references(workload) if self._revisions.get(key)]
        return ",".join(f"{key.kind}/{key.name}={self._revisions[key]}" for key in changed_keys)

    def _read_stored_manifest(self, manifest: KubernetesObject) -> Any:
        return _unwrap_secrets(self._find_stored_manifest(ObjectKey.from_object(manifest)))


def _has_output(manifest: KubernetesObject) -> bool:
    """An output is unresolved at registration, so a comparison with the state would always find a change."""
    return any(isinstance(value, pulumi.Output) for _, value in iter_leaves(manifest))


def _add_annotation(manifest: KubernetesObject, metadata_path: FieldPath, name: str, value: str) -> KubernetesObject:
    """Return a copy of `manifest` with the annotation, or `manifest` itself if `value` is empty."""
    if not value:
        return manifest
    patch: KubernetesObject = {"annotations": {name: value}}
    for field_name in reversed(metadata_path):
        patch = {str(field_name): patch}
    return merge_mappings(manifest, patch)


def _unwrap_secrets(value: Any) -> Any:
    """Return `value` with the plaintext of each `SecretStr`, and of each secret in a mapping from Pulumi's state."""
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if not isinstance(value, dict):
        return value
    if is_rpc_secret(value):
        return _unwrap_secrets(value["value"])
    return {key: _unwrap_secrets(child) for key, child in value.items()}
