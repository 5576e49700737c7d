"""A stack belongs to one cluster and a cluster to one stack. No existing object is adopted without `sealift:adopt`."""

from collections.abc import Iterator
from dataclasses import dataclass

from sealift.cluster.field_managers import find_metadata_conflicts, is_namespace_created_by_sealift
from sealift.cluster.helm_release import RELEASE_LOCATION, get_latest_release, is_release_managed
from sealift.cluster.knative_resources import get_cluster_profile, list_knative_resources, list_remote_installations
from sealift.cluster.service_accounts import has_unmanaged_content
from sealift.cluster.snapshot import ClusterSnapshot, is_managed_by_sealift
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.knative.operator_chart import OPERATOR_CHART_NAME
from sealift.knative.specs import OPERATOR_NAMESPACE, STACK_ANNOTATION
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.preflight.existing_operator import format_existing_operator_hint
lazy from sealift.plan.model import Plan

OWNERSHIP_MARKER = create_object("v1", "ConfigMap", "sealift", "kube-system")

_CONTROLLER_NAMES = {"KnativeServing": "controller", "KnativeEventing": "eventing-controller"}
_OPERATOR_CRD = create_object(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "knativeservings.operator.knative.dev"
)


@dataclass(frozen=True)
class Claim:
    """The cluster that a stack's state records as its own.

    Attributes:
        cluster_uid: The UID of the cluster's namespace `kube-system`.
        token: A random value that `OWNERSHIP_MARKER` also stores, because stack names repeat across backends.
    """

    cluster_uid: str
    token: str


def check_cluster_uid(claimed_uid: str, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding unless the cluster of `snapshot` has the UID `claimed_uid`."""
    if claimed_uid != snapshot.uid:
        yield Finding(
            f"context {snapshot.client.context}",
            f"the context selects another cluster: the stack belongs to {claimed_uid}, and this one is {snapshot.uid}",
            f"Use the right kubeconfig. If the cluster was rebuilt, run {_format_adopt_command(snapshot)} and"
            " `pulumi up --refresh`.",
            code="wrong-cluster",
        )


def check_cluster_identity(plan: Plan, snapshot: ClusterSnapshot, claim: Claim | None) -> Iterator[Finding]:
    """Yield a finding if `claim` is for another cluster or the cluster's marker is another state's, unless adopted."""
    if plan.site.adopt == snapshot.uid:
        return
    if claim and claim.cluster_uid != snapshot.uid:
        yield from check_cluster_uid(claim.cluster_uid, snapshot)
        return
    marker = get_field(snapshot.get_live_object(OWNERSHIP_MARKER), "data")
    if marker and (not claim or marker.get("token") != claim.token):
        yield Finding(
            f"context {snapshot.client.context}",
            f"the cluster already belongs to stack {marker.get('stack')}, and not to this stack's state",
            f"Use that stack. If its state is lost, run {_format_adopt_command(snapshot)}.",
            code="cluster-owned-by-other-stack",
        )


def find_conflicting_operator(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for a Knative Operator that Helm cannot adopt: another release, or one installed without Helm."""
    crd = snapshot.get_live_object(_OPERATOR_CRD) if plan.operator else None
    if not crd:
        return
    release_namespace = get_field(crd, "metadata", "annotations", "meta.helm.sh/release-namespace")
    release_name = get_field(crd, "metadata", "annotations", "meta.helm.sh/release-name")
    if release_namespace == OPERATOR_NAMESPACE and release_name == OPERATOR_CHART_NAME:
        return
    install_method = f"as Helm release {release_namespace}/{release_name}" if release_name else "without Helm"
    yield Finding(
        "Knative Operator",
        f"the cluster has one already, installed {install_method}",
        f"{format_existing_operator_hint(snapshot)} Keep it installed: its CRDs hold every KnativeServing and"
        " KnativeEventing.",
        code="conflicting-operator",
    )


def find_unmanaged_objects(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each object that `plan` conflicts with or, unless the cluster is adopted, would overwrite."""
    for installation in plan.knative_installations:
        yield from _find_conflicting_installations(installation.resource, snapshot)
        yield from _find_installation_without_operator(installation.resource, snapshot)
    if plan.site.adopt == snapshot.uid:
        return
    release = get_latest_release(snapshot) if plan.operator else None
    if release and not is_release_managed(release):
        yield _create_unmanaged_finding(RELEASE_LOCATION, snapshot)
    for namespace in plan.access.namespaces:
        yield from _find_namespace_conflicts(namespace, snapshot)
    # The cluster manager may have installed the ClusterProfile CRD, which the update then does not write.
    shared_keys = {ObjectKey.from_object(crd) for crd in plan.operator.crds} if plan.operator else set()
    for manifest in plan.iter_objects(include_hub=True):
        if manifest["kind"] != "Namespace" and ObjectKey.from_object(manifest) not in shared_keys:
            yield from _check_object_owner(manifest, plan, snapshot)


def _check_object_owner(manifest: KubernetesObject, plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    live_object = snapshot.get_live_object(manifest)
    if not live_object:
        return
    location = str(ObjectKey.from_object(manifest))
    owner_stack = get_field(live_object, "metadata", "annotations", STACK_ANNOTATION, default=plan.stack_name)
    if owner_stack != plan.stack_name:
        message = f"stack {owner_stack} already installs it on that spoke"
        yield Finding(location, message, "Use that stack, or another profile.", code="spoke-owned-by-other-stack")
        return
    if is_managed_by_sealift(live_object) or _is_generated_service_account(live_object, manifest, plan, snapshot):
        return
    yield _create_unmanaged_finding(location, snapshot)


def _is_generated_service_account(
    live_object: KubernetesObject, manifest: KubernetesObject, plan: Plan, snapshot: ClusterSnapshot
) -> bool:
    """Return whether `live_object` is a ServiceAccount that a controller created for an object that sealift created.

    That is a RuntimeComponent's ServiceAccount, or a namespace's `default` one that no other client has modified.
    """
    key = ObjectKey.from_object(live_object)
    if key.kind != "ServiceAccount":
        return False
    if key.name == "default":
        namespace = snapshot.get_object("v1", "Namespace", "", key.namespace)
        if not (namespace and is_namespace_created_by_sealift(namespace)):
            return False
        return not has_unmanaged_content(live_object, manifest, plan.pull_secret_name)
    owner = snapshot.get_owner(live_object)
    return owner is not None and is_managed_by_sealift(owner)


def _find_namespace_conflicts(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each label or annotation of another client that the Namespace `manifest` would overwrite."""
    namespace = snapshot.get_live_object(manifest)
    if not namespace:
        return
    for section, key in find_metadata_conflicts(manifest, namespace):
        live_value = namespace["metadata"][section][key]
        planned_value = manifest["metadata"][section][key]
        yield Finding(
            f"{ObjectKey.from_object(manifest)}: metadata.{section}.{key}",
            f'another client set the value "{live_value}", which the manifest would overwrite with "{planned_value}"',
            "Remove the key from the manifest or from the namespace. To overwrite it, run"
            f" {_format_adopt_command(snapshot)}.",
            code="namespace-metadata-conflict",
        )


def _find_conflicting_installations(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Two installations of one kind in a cluster overwrite each other's cluster-scoped objects."""
    planned_key = ObjectKey.from_object(manifest)
    planned_profile = get_cluster_profile(manifest)
    installations = [resource for resource in list_knative_resources(snapshot) if not get_cluster_profile(resource)]
    if snapshot.hub:
        hub_resources = list_remote_installations(snapshot.hub)
        installations += [resource for resource in hub_resources if get_cluster_profile(resource) == planned_profile]
    for installation in installations:
        key = ObjectKey.from_object(installation)
        is_planned = key == planned_key and get_cluster_profile(installation) == planned_profile
        if key.kind == planned_key.kind and not is_planned:
            message = f"a cluster can have only one {key.kind}, and this is a second"
            step = key.kind.removeprefix("Knative").lower()
            hint = f"To keep that installation, set `knative.{step}: false` in the contents, or use another cluster."
            yield Finding(str(key), message, hint, code="conflicting-installation")


def _find_installation_without_operator(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Only the controller identifies an installation. Extensions, such as the Kafka broker, have the same labels."""
    namespace = manifest["metadata"]["namespace"]
    controller_name = _CONTROLLER_NAMES[manifest["kind"]]
    controller = snapshot.get_object("apps/v1", "Deployment", namespace, controller_name)
    is_from_knative = get_field(controller, "metadata", "labels", "app.kubernetes.io/name") == namespace
    if is_from_knative and not get_field(controller, "metadata", "ownerReferences"):
        step = manifest["kind"].removeprefix("Knative").lower()
        yield Finding(
            f"namespace {namespace}",
            "the namespace contains a Knative that no operator installed",
            f"To keep it, set `knative.{step}: false` in the contents. To let the operator take it over, lock the"
            f" version that runs, then run `kubectl delete deployment -n {namespace} {controller_name}` and"
            " `pulumi up`. Keep its other manifests: they include the CRDs, which hold your objects.",
            code="installation-without-operator",
        )


def _create_unmanaged_finding(location: str, snapshot: ClusterSnapshot) -> Finding:
    hint = f"To adopt the object in place, run {_format_adopt_command(snapshot)}."
    return Finding(location, "the object exists, and sealift did not create it", hint, code="object-not-managed")


def _format_adopt_command(snapshot: ClusterSnapshot) -> str:
    return f"`pulumi config set sealift:adopt {snapshot.uid}`"
