"""The health of a KnativeServing or KnativeEventing, and of the objects that the operator created for it."""

from collections.abc import Iterator

from sealift.cluster.health.conditions import check_condition, get_condition_status, is_status_current
from sealift.cluster.health.findings import REFRESH_HINT, create_finding, create_generation_lag_finding
from sealift.cluster.health.pods import check_job_pods
from sealift.cluster.health.rollouts import check_rollout
from sealift.cluster.health.webhooks import check_admission_webhook
from sealift.cluster.knative_resources import (
    find_stopped_workloads,
    list_installed_workloads,
    list_operator_managed_objects,
)
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, get_condition

# While one of these conditions is "False", the operator installs nothing.
_PREREQUISITE_CONDITIONS = ("TargetClusterResolved", "VersionMigrationEligible")


def check_knative_installation(installation: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield findings until the live `installation` is Ready at its `spec.version`, and its webhook responds.

    `Ready` can be true while old pods run, so the rollout of each workload is checked too.
    """
    if not is_status_current(installation):
        yield create_generation_lag_finding(installation, "the operator", "Check the Knative Operator's pods.")
        return
    for condition_type in _PREREQUISITE_CONDITIONS:
        if get_condition_status(installation, condition_type) == "False":
            # A spoke can become reachable, but an unsupported upgrade stays unsupported.
            is_terminal = condition_type == "VersionMigrationEligible"
            yield from check_condition(installation, condition_type, is_terminal=is_terminal)
            return

    workloads = list_installed_workloads(installation, snapshot)
    for workload in find_stopped_workloads(installation, workloads):
        message = f"spec.replicas is 0, but {installation['kind']} needs at least 1 replica"
        yield create_finding(workload, message, REFRESH_HINT, code="workload-scaled-to-zero")
    for workload in workloads:
        yield from check_rollout(workload, snapshot)
    for job in list_operator_managed_objects(installation, snapshot, "batch/v1", "Job"):
        yield from _check_job_started(job, snapshot)

    installed_version = get_field(installation, "status", "version")
    expected_version = installation["spec"].get("version")
    if get_condition_status(installation, "Ready") != "True":
        yield from _explain_unready_installation(installation, snapshot)
    elif expected_version and installed_version != expected_version:
        message = f"version {installed_version} is still installed; expected {expected_version}"
        yield create_finding(installation, message, code="old-version-installed")
    elif not workloads:
        message = "the resource is Ready, but none of its pods is in this cluster"
        yield create_finding(installation, message, "Check sealift:hub.clusterProfile.", code="installation-not-found")
    else:
        yield from check_admission_webhook(installation, snapshot)


def _check_job_started(job: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """The operator's Jobs only clean up and migrate, so it is sufficient that their images can be pulled."""
    pods = snapshot.list_owned_objects(job, "v1", "Pod")
    has_started_pod = any(get_field(pod, "status", "phase") != "Pending" for pod in pods)
    if has_started_pod or get_field(job, "status", "conditions"):
        return
    pod_findings = list(check_job_pods(job, snapshot))
    yield from pod_findings or [create_finding(job, "the Job has not started", code="job-not-started")]


def _explain_unready_installation(installation: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    yield from check_condition(installation)
    if get_condition(installation, "Ready").get("message"):
        return
    # The operator reports some errors only in an event, such as a failure to authenticate to a spoke.
    if warnings := snapshot.list_warning_events(installation):
        yield create_finding(installation, f"the operator warns: {warnings[0]}", code="operator-warning")
