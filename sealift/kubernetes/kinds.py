"""API groups and kinds, and the scope of each kind."""

from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject

type GroupKind = tuple[str, str]  # The core API group is "".

RCO_GROUP = "rc.app.stacks"
RBAC_GROUP = "rbac.authorization.k8s.io"
KNATIVE_OPERATOR_GROUP = "operator.knative.dev"
SERVING_GROUP = "serving.knative.dev"
EVENTING_GROUPS = (
    "eventing.knative.dev",
    "messaging.knative.dev",
    "flows.knative.dev",
    "sources.knative.dev",
    "sinks.knative.dev",
    "bindings.knative.dev",
)

RUNTIME_COMPONENT = (RCO_GROUP, "RuntimeComponent")
RUNTIME_OPERATION = (RCO_GROUP, "RuntimeOperation")
KNATIVE_SERVICE = (SERVING_GROUP, "Service")
KNATIVE_CONFIGURATION = (SERVING_GROUP, "Configuration")
SERVICE_ACCOUNT = ("", "ServiceAccount")
SERVICE = ("", "Service")
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")
NAMESPACE = ("", "Namespace")
CUSTOM_RESOURCE_DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")

# The fields of a RuntimeComponent's `spec` that configure objects other than its pods.
RUNTIME_COMPONENT_NON_POD_FIELDS = ("replicas", "autoscaling", "expose", "route", "monitoring", "networkPolicy")

WEBHOOK_CONFIGURATION_KINDS = {"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
_BUILT_IN_CLUSTER_SCOPED_KINDS = WEBHOOK_CONFIGURATION_KINDS | {
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "VolumeAttributesClass",
    "VolumeSnapshotClass",
    "VolumeSnapshotContent",
}


def get_group_kind(manifest: KubernetesObject) -> GroupKind:
    """Return the API group and kind of `manifest`."""
    group, _, _ = manifest["apiVersion"].rpartition("/")
    return group, manifest["kind"]


def get_defined_kind(crd: KubernetesObject) -> GroupKind:
    """Return the API group and kind that the CustomResourceDefinition `crd` defines."""
    return str(get_field(crd, "spec", "group")), str(get_field(crd, "spec", "names", "kind"))


def is_built_in_group(group: str) -> bool:
    """Return whether Kubernetes reserves the API group `group`."""
    return "." not in group or group.endswith(".k8s.io")


def is_eventing_group(group: str) -> bool:
    """Return whether Knative Eventing or one of its sources serves the API group `group`."""
    return group in EVENTING_GROUPS


def is_cluster_scoped(group_kind: GroupKind, *, has_namespace: bool = False) -> bool:
    """Return whether `group_kind` is cluster-scoped, for a caller that has neither its CRD nor API discovery.

    By convention, the cluster-scoped kinds of other projects start with `Cluster`. That is a heuristic, so it does
    not apply if `has_namespace` says that the manifest sets a namespace.
    """
    group, kind = group_kind
    if kind in _BUILT_IN_CLUSTER_SCOPED_KINDS:
        return not group or group.endswith(".k8s.io")
    if has_namespace and group != RBAC_GROUP:
        return False
    return kind.startswith("Cluster") and kind != "Cluster"
