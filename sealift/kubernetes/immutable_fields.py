"""The fields that cannot change in place, and what `pulumi up` does when one changes. Paths are dotted."""

from sealift.kubernetes.kinds import (
    CONFIG_MAP,
    CUSTOM_RESOURCE_DEFINITION,
    KNATIVE_OPERATOR_GROUP,
    RBAC_GROUP,
    RUNTIME_OPERATION,
    SECRET,
    SERVICE,
    GroupKind,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

# The cluster sets these in a claim that omits them, so only the cluster knows whether adding one is a change.
CLUSTER_ASSIGNED_CLAIM_FIELDS = ("spec.storageClassName", "spec.volumeName")

_VOLUME_SOURCES = (
    "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk glusterfs"
    " hostPath iscsi local nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume"
)

# Pulumi's Kubernetes provider plans a replacement for these (its `forceNew` table).
_PROVIDER_REPLACING_FIELDS: dict[GroupKind, tuple[str, ...]] = {
    ("", "PersistentVolume"): tuple(f"spec.{source}" for source in _VOLUME_SOURCES.split()),
    ("", "PersistentVolumeClaim"): ("spec.accessModes", "spec.selector", "spec.storageClassName", "spec.volumeName"),
    ("", "Pod"): ("spec",),
    ("", "ResourceQuota"): ("spec.scopes",),
    SECRET: ("type",),
    SERVICE: ("spec.clusterIP",),
    ("apps", "DaemonSet"): ("spec.selector",),
    ("apps", "Deployment"): ("spec.selector",),
    ("apps", "StatefulSet"): (
        "spec.podManagementPolicy",
        "spec.revisionHistoryLimit",
        "spec.selector",
        "spec.serviceName",
        "spec.volumeClaimTemplates",
    ),
    (RBAC_GROUP, "ClusterRoleBinding"): ("roleRef",),
    (RBAC_GROUP, "RoleBinding"): ("roleRef",),
    ("storage.k8s.io", "StorageClass"): ("parameters", "provisioner"),
}

# The provider does not know these custom resources, so sealift sets the resource option `replace_on_changes`.
_REPLACE_ON_CHANGES: dict[GroupKind, tuple[str, ...]] = {
    (KNATIVE_OPERATOR_GROUP, "KnativeEventing"): ("spec.clusterProfileRef",),
    (KNATIVE_OPERATOR_GROUP, "KnativeServing"): ("spec.clusterProfileRef",),
    RUNTIME_OPERATION: ("spec",),
}

# Pulumi plans an update, which the API server rejects. Each field maps to the API server's default value.
_REJECTED_FIELDS: dict[GroupKind, dict[str, object]] = {
    ("", "PersistentVolume"): {"spec.volumeMode": "Filesystem"},
    ("", "PersistentVolumeClaim"): {
        "spec.volumeMode": "Filesystem",
        "spec.dataSource": None,
        "spec.dataSourceRef": None,
    },
    CUSTOM_RESOURCE_DEFINITION: {"spec.scope": None, "spec.names.kind": None},
    ("networking.k8s.io", "IngressClass"): {"spec.controller": None},
    ("node.k8s.io", "RuntimeClass"): {"handler": None},
    ("scheduling.k8s.io", "PriorityClass"): {"value": 0, "preemptionPolicy": "PreemptLowerPriority"},
    ("storage.k8s.io", "StorageClass"): {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
}


def get_replace_on_changes(key: ObjectKey) -> list[str]:
    """Return the paths for the resource option `replace_on_changes` of the object `key`."""
    return list(_REPLACE_ON_CHANGES.get(key.group_kind, ()))


def get_replacing_fields(key: ObjectKey, new_object: KubernetesObject) -> list[str]:
    """Return the paths under which a change makes Pulumi replace the object `key`.

    The result is empty for a Job, which is replaced when its spec digest changes: see `sealift.cluster.jobs`.
    """
    paths = [*_PROVIDER_REPLACING_FIELDS.get(key.group_kind, ()), *get_replace_on_changes(key)]
    if _is_marked_immutable(key, new_object):  # The provider reads `immutable` from the new manifest.
        paths += ["data", "binaryData"]
    return paths


def get_rejected_fields(key: ObjectKey, old_object: KubernetesObject) -> dict[str, object]:
    """Return the default value of each immutable field for which Pulumi does not replace the object `key`."""
    if _is_marked_immutable(key, old_object):
        return {"immutable": False}
    return _REJECTED_FIELDS.get(key.group_kind, {})


def _is_marked_immutable(key: ObjectKey, manifest: KubernetesObject) -> bool:
    return key.group_kind in (CONFIG_MAP, SECRET) and bool(manifest.get("immutable"))
