"""The order in which workloads are applied."""

from collections.abc import Iterable
from enum import IntEnum, auto

from sealift.kubernetes.kinds import (
    CUSTOM_RESOURCE_DEFINITION,
    RBAC_GROUP,
    RUNTIME_OPERATION,
    WEBHOOK_CONFIGURATION_KINDS,
    get_group_kind,
)
from sealift.kubernetes.objects import KubernetesObject

_POD_DEPENDENCY_KINDS_BY_GROUP = {
    "": {
        "ConfigMap",
        "LimitRange",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "ResourceQuota",
        "Secret",
        "Service",
        "ServiceAccount",
    },
    "networking.k8s.io": {"IngressClass", "NetworkPolicy"},
    "node.k8s.io": {"RuntimeClass"},
    RBAC_GROUP: {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
    "scheduling.k8s.io": {"PriorityClass"},
    "storage.k8s.io": {"StorageClass"},
}


class _Wave(IntEnum):
    CRDS = auto()
    POD_DEPENDENCIES = auto()
    PODS = auto()  # Includes unknown kinds, because the dependency can be in either direction.
    POD_CLIENTS = auto()  # These send requests to pods. An earlier webhook could block the pods that serve it.
    OPERATIONS = auto()


def group_into_waves(manifests: Iterable[KubernetesObject]) -> list[list[KubernetesObject]]:
    """Return the non-empty waves in the order of application. Within a wave, `manifests` keep their order."""
    waves: dict[_Wave, list[KubernetesObject]] = {wave: [] for wave in _Wave}
    for manifest in manifests:
        waves[_select_wave(manifest)].append(manifest)
    return [wave for wave in waves.values() if wave]


def _select_wave(manifest: KubernetesObject) -> _Wave:
    group, kind = get_group_kind(manifest)
    if (group, kind) == CUSTOM_RESOURCE_DEFINITION:
        return _Wave.CRDS
    # Kubernetes deletes a token Secret whose ServiceAccount does not exist yet.
    is_token_secret = manifest.get("type") == "kubernetes.io/service-account-token"
    if kind in _POD_DEPENDENCY_KINDS_BY_GROUP.get(group, ()) and not is_token_secret:
        return _Wave.POD_DEPENDENCIES
    is_event_source = group == "sources.knative.dev" and kind != "SinkBinding"
    if kind in WEBHOOK_CONFIGURATION_KINDS or kind == "APIService" or is_event_source:
        return _Wave.POD_CLIENTS
    if (group, kind) == RUNTIME_OPERATION:
        return _Wave.OPERATIONS
    return _Wave.PODS
