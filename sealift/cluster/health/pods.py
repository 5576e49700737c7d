"""The reasons why a pod does not run."""

from collections.abc import Iterable, Iterator

from sealift.cluster.health.conditions import get_condition_status
from sealift.cluster.health.containers import check_crash_loop, find_starting_containers, iter_containers
from sealift.cluster.health.events import find_current_warning, truncate_message
from sealift.cluster.health.findings import create_finding
from sealift.cluster.health.image_pulls import diagnose_pull_failure
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, get_condition, is_terminating

_PULL_FAILURE_REASONS = frozenset(
    {
        "ErrImageNeverPull",
        "ErrImagePull",
        "ImageInspectError",
        "ImagePullBackOff",
        "InvalidImageName",
        "RegistryUnavailable",
        "SignatureValidationFailed",
    }
)
_CREATE_FAILURE_REASONS = frozenset({"CreateContainerConfigError", "CreateContainerError"})
_SANDBOX_HINT = (
    "Check the node's network plugin. The container runtime also needs its own pause image, which sealift does not"
    " configure: see docs/upgrades.md."
)


def check_pod(pod: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why a planned Pod is neither ready nor completed."""
    key = ObjectKey.from_object(pod)
    phase = get_field(pod, "status", "phase", default="Pending")
    if phase == "Succeeded":
        return
    if phase == "Failed":
        hint = (
            f"Read `kubectl logs -n {key.namespace} {key.name} --all-containers`. To run the pod again, run"
            f" `kubectl delete pod -n {key.namespace} {key.name}`, then `pulumi up --refresh`."
        )
        yield create_finding(pod, f"pod failed: {_describe_failure(pod)}", hint, code="pod-failed", is_terminal=True)
    elif findings := list(find_pod_problems(pod, snapshot)):
        yield from findings
    elif get_condition_status(pod, "Ready") != "True":
        message = f"pod is not ready: its phase is {phase}{describe_progress([pod], snapshot)}"
        hint = f"Read `kubectl describe pod -n {key.namespace} {key.name}`."
        yield create_finding(pod, message, hint, code="pod-not-ready")
    else:
        yield from find_starting_containers(pod, snapshot)


def check_job_pods(job: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why the pods of the live `job` are not created or do not run."""
    for pod in snapshot.list_owned_objects(job, "v1", "Pod"):
        yield from find_pod_problems(pod, snapshot)
    yield from check_pod_admission(job, snapshot)


def check_pod_admission(workload: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if the API server rejects the pods of `workload`. Only a Deployment has a condition for that."""
    failure_message = get_condition(workload, "ReplicaFailure").get("message")
    if workload["kind"] != "Deployment":
        warning = find_current_warning(workload, snapshot) or {}
        failure_message = warning.get("message") if warning.get("reason") == "FailedCreate" else None
    if failure_message:
        message = f"the API server rejects the pods: {truncate_message(failure_message)}"
        hint = "Change the quota or policy that the message names."
        yield create_finding(workload, message, hint, code="pods-rejected")


def describe_progress(pods: Iterable[KubernetesObject], snapshot: ClusterSnapshot) -> str:
    """Return a suffix for a message, with the pull or failed probe that one of the unready `pods` waits for, or ""."""
    for pod in pods:
        events = [] if get_condition_status(pod, "Ready") == "True" else snapshot.list_events(pod)
        if events and events[0].get("reason") in ("Pulling", "Unhealthy"):
            return f". The node reported: {truncate_message(events[0].get('message', ''))}"
    return ""


def find_pod_problems(pod: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if `pod` cannot be scheduled or set up, and one for each container that cannot start or stay up.

    A pod that is only starting, or that has finished or is being deleted, has no finding.
    """
    if get_field(pod, "status", "phase") in ("Succeeded", "Failed") or is_terminating(pod):
        return
    scheduled_condition = get_condition(pod, "PodScheduled")
    if scheduled_condition.get("status") == "False":
        yield create_finding(
            pod,
            f"pod is unschedulable: {scheduled_condition.get('message')}",
            "Add a node that meets the pod's resource requests, selectors and tolerations.",
            code="pod-unschedulable",
        )
        return
    findings = [*_check_container(pod, container, status, snapshot) for container, status in iter_containers(pod)]
    yield from findings or _check_pod_setup(pod, snapshot)


def _check_container(
    pod: KubernetesObject, container: KubernetesObject, container_status: KubernetesObject, snapshot: ClusterSnapshot
) -> Iterator[Finding]:
    waiting_state = get_field(container_status, "state", "waiting", default={})
    if waiting_state.get("reason") in _PULL_FAILURE_REASONS:
        yield diagnose_pull_failure(pod, container, waiting_state, snapshot)
    elif waiting_state.get("reason") in _CREATE_FAILURE_REASONS:
        yield create_finding(
            pod,
            f"{container.get('image')} cannot start: {truncate_message(waiting_state.get('message', ''))}",
            "Correct the manifest, or add the object that it references.",
            code="container-create-failed",
        )
    else:
        yield from check_crash_loop(pod, container, container_status, snapshot)


def _check_pod_setup(pod: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """A pod whose volumes or sandbox cannot be set up is only "ContainerCreating", and an event has the cause."""
    has_started = any("waiting" not in status.get("state", {}) for _, status in iter_containers(pod))
    if get_field(pod, "status", "phase") != "Pending" or has_started:
        return
    warning = find_current_warning(pod, snapshot) or {}
    reason = warning.get("reason")
    node_message = f"The node reported: {truncate_message(warning.get('message', ''))}"
    if reason in ("FailedCreatePodSandBox", "NetworkNotReady"):
        message = f"the node cannot create the pod's sandbox. {node_message}"
        yield create_finding(pod, message, _SANDBOX_HINT, code="pod-sandbox-failed")
    elif reason in ("FailedMount", "FailedAttachVolume", "FailedMapVolume"):
        hint = "Create the object that the volume references, or check the storage driver."
        yield create_finding(pod, f"a volume cannot be mounted. {node_message}", hint, code="volume-mount-failed")


def _describe_failure(pod: KubernetesObject) -> str:
    """Return the kubelet's reason for a failed pod, such as an eviction, and the exit code of each failed container."""
    status = pod["status"]
    details = [status[name] for name in ("reason", "message") if status.get(name)]
    for _, container_status in iter_containers(pod):
        if exit_code := get_field(container_status, "state", "terminated", "exitCode"):
            details.append(f"container {container_status['name']} exited with code {exit_code}")
    return "; ".join(details) or "the kubelet reported no reason"
