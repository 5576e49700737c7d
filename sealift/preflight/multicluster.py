"""Preflight checks for a hub and for its spokes."""

from collections.abc import Iterator

from sealift.cluster.helm_release import get_latest_release, get_operator_version, is_release_managed
from sealift.cluster.knative_resources import get_cluster_profile, list_remote_installations
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.config.site import ClusterProfile
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.core.formatting import format_truncated_list
from sealift.core.versions import parse_version
from sealift.knative.compatibility import resolve_version, upgrade_orphans_remote_installs
from sealift.knative.specs import EVENTING_NAMESPACE, OPERATOR_NAMESPACE, SERVING_NAMESPACE
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object, get_condition
from sealift.plan.model import Plan
from sealift.preflight.dependents import check_no_spokes_remain

_ANCHOR_LABEL = "operator.knative.dev/cr-name"
_DEFAULT_NAMESPACES_BY_KIND = {"KnativeServing": SERVING_NAMESPACE, "KnativeEventing": EVENTING_NAMESPACE}
_MIN_RUNTIME_VERSIONS = {"containerd": (2, 1), "cri-o": (1, 31)}  # The first that can mount image volumes.
_MAX_LISTED_NODE_COUNT = 10
_CLUSTER_MANAGER_HINT = "Check this cluster in your cluster manager."


def check_hub(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why the cluster cannot become a hub, upgrade its operator as one, or stop being one."""
    if not (plan.operator and plan.is_hub):
        if is_release_managed(get_latest_release(snapshot)):
            yield from check_no_spokes_remain(snapshot)
        return
    if not _supports_image_volumes(snapshot):
        yield Finding(
            "hub",
            "the API server drops image volumes, from which the operator loads its credential plugins",
            "Upgrade to Kubernetes 1.35, or enable the feature gate ImageVolume.",
            code="image-volumes-unsupported",
        )
    yield from _check_node_runtimes(plan.operator.values, snapshot)
    installed_version = get_operator_version(snapshot)
    if installed_version and installed_version != plan.operator.version:
        for installation in list_remote_installations(snapshot):
            yield from _check_operator_upgrade(installation, installed_version, plan.operator.version, plan)


def check_spoke(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why the hub cannot install into this cluster, and each installation by an unplanned hub."""
    yield from _find_unplanned_remote_installations(plan, snapshot)
    hub_config = plan.site.hub
    if not (snapshot.hub and plan.hub and hub_config):
        return
    is_other_cluster = plan.hub.cluster is not None and plan.hub.cluster != snapshot.hub.uid
    if is_other_cluster or snapshot.hub.uid == snapshot.uid:
        yield Finding(
            plan.format_site_location("hub", "context"),
            f"context {hub_config.context} is not the cluster of stack {hub_config.stack}, or is this spoke itself",
            "Set the hub's context here, and the spoke's in sealift:cluster.",
            code="hub-context-mismatch",
        )
        return
    yield from _check_cluster_profile(hub_config.cluster_profile, snapshot.hub)
    for installation in plan.knative_installations:
        live_installation = snapshot.get_live_object(installation.resource)
        if live_installation and get_cluster_profile(live_installation) != hub_config.cluster_profile.model_dump():
            yield Finding(
                str(ObjectKey.from_object(live_installation)),
                "the hub has a resource of this name for another cluster",
                "Give this cluster's ClusterProfile another name.",
                code="hub-resource-name-conflict",
            )


def _supports_image_volumes(snapshot: ClusterSnapshot) -> bool:
    """Create a PodTemplate as a dry run. Without the feature gate, the API server drops the field or rejects it."""
    pod_spec = {"containers": [{"name": "a", "image": "a"}], "volumes": [{"name": "a", "image": {"reference": "a"}}]}
    probe = create_object("v1", "PodTemplate", "sealift-trial", template={"spec": pod_spec})
    path = "/api/v1/namespaces/kube-system/podtemplates?dryRun=All"
    admitted_probe = snapshot.client.request("POST", path, probe, tolerate=(422,))
    return bool(get_field(admitted_probe, "template", "spec", "volumes", 0, "image"))


def _check_node_runtimes(operator_values: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if the operator can be scheduled on a node whose runtime cannot mount image volumes."""
    pod_values = get_field(operator_values, "knative_operator", "knative_operator", default={})
    nodes = [node for node in snapshot.list_objects("v1", "Node") if _accepts_operator(node, pod_values)]
    unsupported_nodes = [node for node in nodes if not _can_mount_image_volumes(node)]
    # An affinity is not evaluated. It is assumed to select a suitable node, if there is one.
    has_node_affinity = bool(get_field(pod_values, "affinity", "nodeAffinity"))
    if not unsupported_nodes or (has_node_affinity and len(unsupported_nodes) < len(nodes)):
        return
    descriptions = sorted(f"{node['metadata']['name']} ({_get_runtime(node)})" for node in unsupported_nodes)
    yield Finding(
        "hub",
        "the operator loads its credential plugins from image volumes, which the container runtime of these nodes"
        f" cannot mount: {format_truncated_list(descriptions, _MAX_LISTED_NODE_COUNT)}",
        "Upgrade them to containerd 2.1 or CRI-O 1.31, or select other nodes with"
        " `knative.operator.values.knative_operator.knative_operator.affinity.nodeAffinity` in the contents.",
        code="runtime-lacks-image-volumes",
    )


def _accepts_operator(node: KubernetesObject, pod_values: KubernetesObject) -> bool:
    """Return whether `node` runs Linux, and the operator has a toleration for the key of each of its taints."""
    tolerated_keys = {toleration.get("key") for toleration in pod_values.get("tolerations") or []}
    taints = get_field(node, "spec", "taints", default=[])
    taint_keys = {taint.get("key", "") for taint in taints if taint["effect"] != "PreferNoSchedule"}
    is_tolerated = None in tolerated_keys or taint_keys <= tolerated_keys
    return is_tolerated and get_field(node, "status", "nodeInfo", "operatingSystem") == "linux"


def _get_runtime(node: KubernetesObject) -> str:
    return str(get_field(node, "status", "nodeInfo", "containerRuntimeVersion", default=""))


def _can_mount_image_volumes(node: KubernetesObject) -> bool:
    """A runtime that is not in `_MIN_RUNTIME_VERSIONS` is assumed to support them."""
    runtime_name, _, version = _get_runtime(node).partition("://")
    return parse_version(version) >= _MIN_RUNTIME_VERSIONS.get(runtime_name, ())


def _check_operator_upgrade(
    installation: KubernetesObject, old_version: str, new_version: str, plan: Plan
) -> Iterator[Finding]:
    """Yield a finding if upgrading the operator from `old_version` to `new_version` breaks a spoke's `installation`."""
    key = ObjectKey.from_object(installation)
    default_namespace = _DEFAULT_NAMESPACES_BY_KIND[key.kind]
    spoke_version = installation["spec"].get("version")
    supported_versions = plan.supported_versions.get(key.kind.removeprefix("Knative").lower())
    if key.namespace != default_namespace and upgrade_orphans_remote_installs(old_version, new_version):
        yield Finding(
            str(key),
            f"operator {new_version} may install into {default_namespace}, and would orphan the objects in the spoke's"
            f" {key.namespace}",
            f"Stay on operator {old_version}, or accept downtime on the spoke: 1. Delete this resource, and wait"
            " until the old operator has removed its pods. The spoke keeps its CRDs and their objects. 2. Upgrade the"
            " operator. 3. Create the resource again.",
            code="upgrade-orphans-spoke",
        )
    elif spoke_version and supported_versions and not resolve_version(spoke_version, supported_versions):
        yield Finding(
            str(key),
            f"operator {new_version} does not support this spoke's version {spoke_version}",
            f"Move the spoke to one of {', '.join(supported_versions)} first.",
            code="spoke-version-unsupported",
        )


def _find_unplanned_remote_installations(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Any cluster can be a spoke, regardless of its config. A hub creates an anchor ConfigMap for each installation."""
    anchors = snapshot.client.request("GET", f"/api/v1/configmaps?labelSelector={_ANCHOR_LABEL}")["items"]
    for installation in plan.knative_installations:
        planned_key = ObjectKey.from_object(installation.resource)
        for anchor in anchors:
            metadata = anchor["metadata"]
            if not metadata["name"].startswith(f"{planned_key.kind.lower()}-"):
                continue
            remote_key = planned_key._replace(namespace=metadata["namespace"], name=metadata["labels"][_ANCHOR_LABEL])
            if installation.is_remote and remote_key == planned_key:
                continue
            yield Finding(
                str(remote_key),
                f"a cluster can have only one {planned_key.kind}, and a hub has installed this one here",
                "To keep that installation, set `sealift:hub` to that hub, or disable the component in the contents.",
                code="installed-by-other-hub",
            )


def _check_cluster_profile(reference: ClusterProfile, hub: ClusterSnapshot) -> Iterator[Finding]:
    """Report the operator's own reasons in advance: a resource whose profile never resolves hangs on its finalizer."""
    location = f"ClusterProfile {reference.namespace}/{reference.name}"
    profile = hub.get_object("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", reference.namespace, reference.name)
    if not profile:
        message = "ClusterProfileNotFound: the hub has no such profile"
        hint = f"{_CLUSTER_MANAGER_HINT} sealift:hub.clusterProfile.namespace defaults to {OPERATOR_NAMESPACE}."
        yield Finding(location, message, hint, code="cluster-profile-missing")
        return
    health_condition = get_condition(profile, "ControlPlaneHealthy")
    if health_condition.get("status") != "True":
        message = f"ClusterProfileNotReady: ControlPlaneHealthy is not True. {health_condition.get('message', '')}"
        yield Finding(location, message.strip(), _CLUSTER_MANAGER_HINT, code="cluster-profile-not-ready")
        return
    profile_providers = _get_profile_provider_names(profile)
    hub_providers = _get_hub_provider_names(hub)
    if profile_providers.isdisjoint(hub_providers):
        yield Finding(
            location,
            f"AccessProviderFailed: the profile's access providers are {_format_names(profile_providers)}, and the"
            f" hub's are {_format_names(hub_providers)}",
            f"{_CLUSTER_MANAGER_HINT} Or add its provider to knative.operator.multicluster in the hub's contents.",
            code="access-provider-mismatch",
        )


def _get_profile_provider_names(profile: KubernetesObject) -> set[str]:
    providers = [*get_field(profile, "status", name, default=[]) for name in ("accessProviders", "credentialProviders")]
    return {provider["name"] for provider in providers}


def _get_hub_provider_names(hub: ClusterSnapshot) -> set[str]:
    multicluster_values = get_field(get_latest_release(hub), "config", "knative_operator", "multicluster")
    providers = get_field(multicluster_values, "accessProvidersConfig", "providers", default=[])
    return {provider["name"] for provider in providers}


def _format_names(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "none"
