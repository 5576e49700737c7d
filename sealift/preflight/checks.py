"""The list of preflight checks, and the checks of versions and prerequisites."""

from collections.abc import Iterator

from sealift.cluster.helm_release import get_operator_version
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.core.versions import parse_version
from sealift.knative.compatibility import (
    INGRESS_API_GROUPS,
    check_event_sources,
    check_upgrade_path,
    get_min_kubernetes_version,
)
from sealift.knative.specs import SERVING_NAMESPACE
from sealift.kubernetes.objects import ObjectKey, create_object
from sealift.plan.model import Plan
from sealift.preflight.dependents import check_planned_removals
from sealift.preflight.existing_operator import OPENSHIFT_SERVERLESS, check_existing_operator
from sealift.preflight.ingress import check_ingress_routing
from sealift.preflight.multicluster import check_hub, check_spoke
from sealift.preflight.ownership import Claim, check_cluster_identity, find_conflicting_operator, find_unmanaged_objects
from sealift.preflight.platforms import check_node_platforms
from sealift.preflight.pod_admission import check_pod_admission
from sealift.workloads.environment import check_required_api_groups

_RCO_1_6_MIN_KUBERNETES_VERSION = "1.31"


def run_preflight_checks(plan: Plan, snapshot: ClusterSnapshot, claim: Claim | None) -> list[Finding]:
    """Return the reasons why applying `plan` is known to break the cluster. Stores nothing in the cluster.

    `claim` is None if the stack's state has none yet.
    """
    # On the wrong cluster, all other findings would be misleading.
    if identity_findings := list(check_cluster_identity(plan, snapshot, claim)):
        return identity_findings
    checks = (
        find_conflicting_operator,
        check_existing_operator,
        find_unmanaged_objects,
        check_pod_admission,
        _check_kubernetes_version,
        _check_upgrade_paths,
        check_node_platforms,
        _check_ingress,
        _check_tls_secret,
        check_ingress_routing,
        _check_service_accounts,
        _check_workload_apis,
        check_planned_removals,
        check_hub,
        check_spoke,
    )
    return [*check(plan, snapshot) for check in checks]


def _check_kubernetes_version(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    cluster_version = snapshot.client.request("GET", "/version")["gitVersion"]
    yield from check_event_sources(plan.contents_document, plan.lock, cluster_version)
    for part_name, min_version in _get_min_kubernetes_versions(plan).items():
        if parse_version(cluster_version) < parse_version(min_version):
            yield Finding(
                part_name,
                f"the release needs Kubernetes {min_version}, and the cluster runs {cluster_version}",
                "Upgrade Kubernetes, or choose an older version in the contents.",
                code="kubernetes-too-old",
            )


def _get_min_kubernetes_versions(plan: Plan) -> dict[str, str]:
    """Return the minimum Kubernetes version of each part that has one, by the part's name and version."""
    min_versions = {}
    for installation in plan.knative_installations:
        if min_version := get_min_kubernetes_version(installation.version):
            min_versions[f"{installation.resource['kind']} {installation.version}"] = min_version
    if plan.rco_version and parse_version(plan.rco_version) >= (1, 6):
        min_versions[f"Runtime Component Operator {plan.rco_version}"] = _RCO_1_6_MIN_KUBERNETES_VERSION
    return min_versions


def _check_upgrade_paths(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    if plan.lock.request.existing_operator == OPENSHIFT_SERVERLESS:
        return  # Serverless selects the version.
    for name, installation in (("serving", plan.serving), ("eventing", plan.eventing)):
        if not installation:
            continue
        if installed_version := get_field(snapshot.get_live_object(installation.resource), "status", "version"):
            location = str(ObjectKey.from_object(installation.resource))
            supported_versions = plan.supported_versions.get(name, [])
            yield from check_upgrade_path(location, installed_version, installation.version, supported_versions)
    if plan.operator and (operator_version := get_operator_version(snapshot)):
        yield from check_upgrade_path("Knative Operator", operator_version, plan.operator.version)


def _check_ingress(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    api_group = INGRESS_API_GROUPS.get(plan.ingress or "")
    if not api_group:
        return
    api_version = snapshot.preferred_api_versions.get(api_group)
    if not api_version and api_group not in plan.prerequisite_api_groups:
        yield Finding(
            plan.contents_document.format_location("knative", "serving", "ingress"),
            f"the cluster has no data plane for {plan.ingress} (no API {api_group})",
            f"Install {plan.ingress} first, add it to the prerequisites, or use kourier, which includes a data plane.",
            code="ingress-not-installed",
        )
    elif gateways := plan.site.ingress.gateways:
        planned_keys = {ObjectKey.from_object(manifest) for manifest in plan.prerequisite_objects}
        for namespaced_name in (gateways.external.gateway, gateways.local.gateway):
            namespace, _, name = namespaced_name.partition("/")
            if ObjectKey(api_group, "Gateway", namespace, name) in planned_keys:
                continue
            if not (api_version and snapshot.get_object(api_version, "Gateway", namespace, name)):
                location = plan.format_site_location("ingress", "gateways")
                message = f"the cluster has no Gateway {namespaced_name}"
                hint = "Create the Gateway first, or add its manifest to prerequisites/."
                yield Finding(location, message, hint, code="gateway-missing")


def _check_tls_secret(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    secret_name = plan.site.ingress.tls_secret
    if not (plan.serving and secret_name):
        return
    secret = create_object("v1", "Secret", secret_name, SERVING_NAMESPACE)
    key = ObjectKey.from_object(secret)
    preceding_objects = (*plan.serving.supporting_objects, *plan.prerequisite_objects)
    is_planned = any(ObjectKey.from_object(manifest) == key for manifest in preceding_objects)
    if not is_planned and not snapshot.get_live_object(secret):
        yield Finding(
            plan.format_site_location("ingress", "tlsSecret"),
            f"there is no {key}",
            "Create the Secret, or add it to the workloads with its values from sealift:secrets.",
            code="tls-secret-missing",
        )


def _check_service_accounts(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    for namespace, name in plan.access.service_accounts:
        if name != "default" and not snapshot.get_object("v1", "ServiceAccount", namespace, name):
            yield Finding(
                f"ServiceAccount {namespace}/{name}",
                "a workload runs as this ServiceAccount, which neither the workloads nor the cluster has",
                "Add the ServiceAccount's manifest to the workloads.",
                code="service-account-missing",
            )


def _check_workload_apis(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    if plan.workloads:
        yield from check_required_api_groups(plan.workloads.required_api_groups, snapshot.preferred_api_versions)
