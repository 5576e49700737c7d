"""Runs the checks of `sealift status`, none of which stores anything."""

import time

from sealift.cluster.chart_releases import resolve_chart_events
from sealift.cluster.client import ClusterClient
from sealift.cluster.endpoints import get_workload_urls
from sealift.cluster.health.findings import (
    CONTAINER_STARTING_CODE,
    GENERATION_LAG_CODE,
    REFRESH_HINT,
    ROLLOUT_INCOMPLETE_CODE,
    ObjectFinding,
)
from sealift.cluster.health.pods import find_pod_problems
from sealift.cluster.health.readiness import OPERATOR_DEPLOYMENTS, check_health
from sealift.cluster.health.workloads import SERVING_API_VERSION
from sealift.cluster.helm_release import find_release_drift, get_latest_release
from sealift.cluster.scopes import resolve_scopes
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.config.site import ClusterConfig, RegistryCredentials
from sealift.core.errors import Finding, SealiftError, bind_to_stack
from sealift.core.fields import get_field
from sealift.knative.operator_chart import OPERATOR_CHART_NAME
from sealift.knative.runai import check_runai_version
from sealift.kubernetes.image_fields import find_image_fields
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.model import HelmRelease, Plan, PlanStep
from sealift.preflight.certificates import check_live_certificate
from sealift.preflight.ownership import OWNERSHIP_MARKER
from sealift.preflight.platforms import check_node_platforms
from sealift.status.drift import check_drift
from sealift.status.instructions import get_dns_instructions, get_runai_instructions
from sealift.status.pull_secrets import check_pull_secrets, check_queue_proxy_access, read_cluster_credentials
from sealift.status.registry import check_registry, list_attachment_notes
from sealift.status.report import StatusReport

GENERATION_LAG_TIMEOUT_SECONDS = 15
_POLL_INTERVAL_SECONDS = 0.5


def collect_status(plan: Plan, fallback_credentials: RegistryCredentials | None = None) -> StatusReport:
    """Compare the registry and the cluster with `plan`. A server that cannot be queried is a finding, not an error.

    The site's credentials are encrypted, so the registry is queried with those in the cluster's pull secret, or if
    there are none with `fallback_credentials`.

    An object whose controller has not observed its latest generation is rechecked for up to
    `GENERATION_LAG_TIMEOUT_SECONDS` before it is reported. So is a new container without a probe, until it has
    stayed up or exited.
    """
    report = StatusReport(stack_name=plan.stack_name)
    cluster_credentials = None
    if cluster_config := plan.site.cluster:
        client = _create_client(plan, cluster_config)
        hub_client = _create_client(plan, plan.site.hub) if plan.site.hub else None
        try:
            plan = resolve_scopes(plan, client)
            plan = resolve_chart_events(plan, ClusterSnapshot(client))
            lag_monitor = _GenerationLagMonitor()
            while True:
                snapshot = ClusterSnapshot(client, hub_client, plan.registry.url)
                cluster_credentials = read_cluster_credentials(plan, snapshot)
                _add_cluster_status(report, plan, snapshot)
                if not lag_monitor.should_recheck(report.findings):
                    break
                time.sleep(_POLL_INTERVAL_SECONDS)
                report = StatusReport(stack_name=plan.stack_name)
        except SealiftError as error:
            report.findings_by_part[f"Cluster {cluster_config.context}"] = list(error.findings)

    registry_title = f"Registry {plan.registry.url}, {len(plan.pins)} images"
    registry_findings = list(check_registry(plan, cluster_credentials, fallback_credentials))
    if not registry_findings:
        report.notes += list_attachment_notes(plan, cluster_credentials or fallback_credentials)
    findings_by_part = {registry_title: registry_findings, **report.findings_by_part}
    report.findings_by_part = {
        title: bind_to_stack(_exclude_starting_containers(findings), plan.stack_name)
        for title, findings in findings_by_part.items()
    }
    return report


def _exclude_starting_containers(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.code != CONTAINER_STARTING_CODE]


class _GenerationLagMonitor:
    """Distinguishes a momentary generation lag from a lasting one.

    Operators and autoscalers modify healthy objects at any time, so a snapshot can fall between such a write and the
    controller's next status update.
    """

    def __init__(self) -> None:
        self._deadline: float | None = None
        self._lagging_keys: set[ObjectKey | None] = set()

    def should_recheck(self, findings: list[Finding]) -> bool:
        """Return whether time remains, and an object lags, rolls out the change that it lagged on, or is starting."""
        object_findings = [finding for finding in findings if isinstance(finding, ObjectFinding)]
        lagging_keys = {finding.object_key for finding in object_findings if finding.code == GENERATION_LAG_CODE}
        rolling_keys = {finding.object_key for finding in object_findings if finding.code == ROLLOUT_INCOMPLETE_CODE}
        self._lagging_keys |= lagging_keys
        is_starting = any(finding.code == CONTAINER_STARTING_CODE for finding in findings)
        if not is_starting and not lagging_keys and rolling_keys.isdisjoint(self._lagging_keys):
            return False
        if self._deadline is None:
            self._deadline = time.monotonic() + GENERATION_LAG_TIMEOUT_SECONDS
        return time.monotonic() < self._deadline


def _create_client(plan: Plan, cluster_config: ClusterConfig) -> ClusterClient:
    return ClusterClient(cluster_config.context, plan.resolve_kubeconfig(cluster_config))


def _add_cluster_status(report: StatusReport, plan: Plan, snapshot: ClusterSnapshot) -> None:
    """Add each part to `report` once it is checked, so that the report keeps it if a later request fails."""
    if ownership_finding := _check_ownership(plan, snapshot):
        report.findings_by_part["Cluster"] = [ownership_finding]
        return
    for step in plan.steps:
        report.findings_by_part[step.title] = _check_step(step, plan, snapshot)
    if platform_findings := _check_platforms_if_authorized(plan, snapshot):
        report.findings_by_part["Node platforms"] = platform_findings
    if plan.serving:
        access_findings = list(check_queue_proxy_access(plan, snapshot))
        report.findings_by_part["Other namespaces"] = access_findings
        report.notes = list(get_dns_instructions(plan, snapshot))
        if access_findings or _is_runai_unverified(plan, snapshot):
            report.notes += get_runai_instructions(plan)
        report.notes += map(str, check_runai_version(plan.contents_document, plan.preset, plan.lock))
        if certificate_findings := list(check_live_certificate(plan, snapshot)):
            report.findings_by_part["Certificate"] = certificate_findings

    report.workload_urls = get_workload_urls(plan.workload_objects, snapshot)
    _add_other_pods(report, plan, snapshot)


def _add_other_pods(report: StatusReport, plan: Plan, snapshot: ClusterSnapshot) -> None:
    """Add the external images of all pods in the stack's namespaces, and the findings that no step has reported."""
    reported_keys = {finding.object_key for finding in report.findings if isinstance(finding, ObjectFinding)}
    pod_findings: list[Finding] = []
    external_images: set[str] = set()
    for namespace in plan.access.namespaces:
        for pod in snapshot.iter_objects("v1", "Pod", namespace["metadata"]["name"]):
            external_images.update(_list_external_images(pod, plan.registry.url))
            if ObjectKey.from_object(pod) not in reported_keys and not _is_abandoned_revision_pod(pod, snapshot):
                pod_findings += find_pod_problems(pod, snapshot)
    if pod_findings:
        report.findings_by_part["Other pods"] = pod_findings
    report.external_images = sorted(external_images)


def _check_platforms_if_authorized(plan: Plan, snapshot: ClusterSnapshot) -> list[Finding]:
    """An account for monitoring may not be allowed to list nodes."""
    try:
        return list(check_node_platforms(plan, snapshot))
    except SealiftError as error:
        if error.code != "cluster-request-rejected":
            raise
        return []


def _is_runai_unverified(plan: Plan, snapshot: ClusterSnapshot) -> bool:
    """Return whether Run:ai is installed, and no Knative Service outside the stack shows that it has credentials."""
    if "run.ai" not in snapshot.preferred_api_versions:
        return False
    stack_namespaces = {namespace["metadata"]["name"] for namespace in plan.access.namespaces}
    services = snapshot.iter_objects(SERVING_API_VERSION, "Service")
    return all(service["metadata"]["namespace"] in stack_namespaces for service in services)


def _is_abandoned_revision_pod(pod: KubernetesObject, snapshot: ClusterSnapshot) -> bool:
    """Serving keeps the pod of a failed revision until the progress deadline, even if no route can use it."""
    revision_name = get_field(pod, "metadata", "labels", "serving.knative.dev/revision")
    if not revision_name:
        return False
    revision = snapshot.get_object(SERVING_API_VERSION, "Revision", pod["metadata"]["namespace"], revision_name)
    return bool(get_field(revision, "metadata", "labels", "serving.knative.dev/routingState") == "reserve")


def _check_ownership(plan: Plan, snapshot: ClusterSnapshot) -> Finding | None:
    qualified_stack_name = get_field(snapshot.get_live_object(OWNERSHIP_MARKER), "data", "stack", default="")
    owner_stack = qualified_stack_name.rpartition("/")[2]
    if owner_stack == plan.stack_name:
        return None
    location = f"context {snapshot.client.context}"
    hint = "Check the context, then run `pulumi up`."
    if owner_stack:
        return Finding(
            location, f"the cluster belongs to stack {owner_stack}", hint, code="cluster-owned-by-other-stack"
        )
    message = f"stack {plan.stack_name} has not been installed in this cluster"
    return Finding(location, message, hint, code="stack-not-installed")


def _check_step(step: PlanStep, plan: Plan, snapshot: ClusterSnapshot) -> list[Finding]:
    if step.name == "knative-operator" and plan.operator:
        return _check_operator(plan.operator, snapshot)
    manifests = [*step.objects, *step.hub_objects]
    if step.name == "pull-secrets":
        health_findings = check_pull_secrets(plan, snapshot)
    else:
        health_findings = check_health(manifests, snapshot)
    return [*health_findings, *check_drift(manifests, plan, snapshot)]


def _check_operator(release: HelmRelease, snapshot: ClusterSnapshot) -> list[Finding]:
    # Both checks report a missing Deployment.
    findings = list(dict.fromkeys([*check_health(OPERATOR_DEPLOYMENTS, snapshot), *find_release_drift(snapshot)]))
    if get_field(get_latest_release(snapshot), "config") != release.values:
        message = "the release is missing, or has other values than the stack"
        findings.append(
            Finding(f"Helm release {OPERATOR_CHART_NAME}", message, REFRESH_HINT, code="helm-values-differ")
        )
    return findings


def _list_external_images(pod: KubernetesObject, mirror_url: str) -> list[str]:
    if get_field(pod, "status", "phase") in ("Succeeded", "Failed"):
        return []
    images = (image_field.image for image_field in find_image_fields(pod))
    return [f"{image} in {pod['metadata']['namespace']}" for image in images if not image.startswith(f"{mirror_url}/")]
