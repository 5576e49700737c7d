"""The KnativeServing and KnativeEventing resources in a cluster, and the objects that the operator created for them."""

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import get_field
from sealift.knative.specs import OPERATOR_API_VERSION
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

# Eventing's controllers scale these from zero when the first source or channel needs them.
_ON_DEMAND_WORKLOADS = frozenset(
    {"kafka-broker-dispatcher", "kafka-channel-dispatcher", "kafka-source-dispatcher", "pingsource-mt-adapter"}
)


def list_knative_resources(snapshot: ClusterSnapshot) -> list[KubernetesObject]:
    """Return every KnativeServing and KnativeEventing, in all namespaces."""
    return [*snapshot.list_objects(OPERATOR_API_VERSION, kind) for kind in ("KnativeServing", "KnativeEventing")]


def list_remote_installations(snapshot: ClusterSnapshot) -> list[KubernetesObject]:
    """Return every KnativeServing and KnativeEventing that installs into a spoke."""
    return [installation for installation in list_knative_resources(snapshot) if get_cluster_profile(installation)]


def get_cluster_profile(installation: KubernetesObject) -> KubernetesObject | None:
    """Return the name and namespace of the spoke's ClusterProfile, or None if `installation` is local."""
    profile_reference: KubernetesObject | None = get_field(installation, "spec", "clusterProfileRef")
    return profile_reference


def list_operator_managed_objects(
    installation: KubernetesObject, snapshot: ClusterSnapshot, api_version: str, kind: str
) -> list[KubernetesObject]:
    """Return the objects of `kind` that the operator created for the live `installation`."""
    if "clusterProfileRef" not in installation["spec"]:
        return snapshot.list_owned_objects(installation, api_version, kind)
    # An owner reference cannot cross clusters, so on a spoke an anchor ConfigMap owns the objects.
    key = ObjectKey.from_object(installation)
    anchor = snapshot.get_object("v1", "ConfigMap", key.namespace, f"{key.kind.lower()}-{key.name}-root-owner")
    return snapshot.list_owned_objects(anchor, api_version, kind) if anchor else []


def list_installed_workloads(installation: KubernetesObject, snapshot: ClusterSnapshot) -> list[KubernetesObject]:
    """Return the Deployments and StatefulSets that the operator created for the live `installation`."""
    kinds = ("Deployment", "StatefulSet")
    return [*list_operator_managed_objects(installation, snapshot, "apps/v1", kind) for kind in kinds]


def find_stopped_workloads(installation: KubernetesObject, workloads: list[KubernetesObject]) -> list[KubernetesObject]:
    """Return the `workloads` at zero replicas that `installation` needs.

    Most of Knative's manifests set no `replicas`, so the operator leaves such a workload at zero and still reports
    Ready. A HorizontalPodAutoscaler also ignores a target at zero.
    """
    return [
        workload
        for workload in workloads
        if is_scaled_to_zero(workload) and not _allows_zero_replicas(installation, workload)
    ]


def is_scaled_to_zero(workload: KubernetesObject) -> bool:
    """Return whether `spec.replicas` is set to 0."""
    return bool(get_field(workload, "spec", "replicas") == 0)


def _allows_zero_replicas(installation: KubernetesObject, workload: KubernetesObject) -> bool:
    workload_name = workload["metadata"]["name"]
    if workload_name in _ON_DEMAND_WORKLOADS:
        return True
    spec = installation["spec"]
    replica_count = get_field(spec, "high-availability", "replicas")
    for override in (*get_field(spec, "deployments", default=[]), *get_field(spec, "workloads", default=[])):
        if override.get("name") == workload_name:
            replica_count = get_field(override, "replicas", default=replica_count)
    return bool(replica_count == 0)
