"""Kubernetes objects as plain data, and their identity."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from sealift.core.fields import get_field

type KubernetesObject = dict[str, Any]

# Kinds that contain users' data or objects. Removing one from a stack does not delete it from the cluster.
RETAINED_KINDS = frozenset({"Namespace", "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition"})


class ObjectKey(NamedTuple):
    """The identity of an object in a cluster, independent of API version. `namespace` is "" for cluster scope."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def from_object(cls, manifest: Mapping[str, Any]) -> Self:
        """Return the key of `manifest`."""
        metadata = manifest["metadata"]
        group, _, _ = manifest["apiVersion"].rpartition("/")
        return cls(group, manifest["kind"], metadata.get("namespace", ""), metadata["name"])

    @property
    def group_kind(self) -> tuple[str, str]:
        """The API group and the kind."""
        return self.group, self.kind

    @property
    def namespaced_name(self) -> str:
        """`namespace/name`, or only the name of a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.namespaced_name}"


def create_object(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> KubernetesObject:
    """Return a manifest with the top-level `fields`. An empty `namespace` is omitted."""
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def get_condition(live_object: Mapping[str, Any], condition_type: str) -> KubernetesObject:
    """Return the entry of `status.conditions` with the type `condition_type`, or an empty mapping."""
    conditions: list[KubernetesObject] = get_field(live_object, "status", "conditions", default=[])
    for condition in conditions:
        if condition.get("type") == condition_type:
            return condition
    return {}


def is_terminating(live_object: KubernetesObject | None) -> bool:
    """Return whether `live_object` exists and its deletion has started."""
    return bool(get_field(live_object, "metadata", "deletionTimestamp"))
