"""Whether a container stays up. A crashing container is terminated, waiting and running in turn, and can be Ready."""

from collections.abc import Iterator
from datetime import datetime

from sealift.cluster.health.events import truncate_message
from sealift.cluster.health.findings import CONTAINER_STARTING_CODE, create_finding
from sealift.cluster.health.image_pulls import WRONG_PLATFORM_HINT
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

MIN_UPTIME_SECONDS = 5  # The kubelet needs about 2 s to report that a container has exited.
WRONG_PLATFORM_CODE = "container-wrong-platform"

_MIN_CRASH_LOOP_RESTART_COUNT = 2
_MAX_CRASH_LOOP_RUN_SECONDS = 120  # An exit after a longer run is an ordinary restart.
_MAX_FAILED_EXEC_RUN_SECONDS = 2
_EXEC_FORMAT_ERROR = "exec format error"


def iter_containers(pod: KubernetesObject) -> Iterator[tuple[KubernetesObject, KubernetesObject]]:
    """Yield the spec and the status of each container that has a status, the init containers first."""
    for spec_field, status_field in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        containers_by_name = {container["name"]: container for container in pod["spec"].get(spec_field, [])}
        for container_status in get_field(pod, "status", status_field, default=[]):
            if container := containers_by_name.get(container_status["name"]):
                yield container, container_status


def check_crash_loop(
    pod: KubernetesObject, container: KubernetesObject, container_status: KubernetesObject, snapshot: ClusterSnapshot
) -> Iterator[Finding]:
    """Yield the same finding in every state of a crash loop. Only a program for another platform is terminal."""
    termination = _find_crash(pod, container, container_status, snapshot)
    if termination is None:
        return
    key = ObjectKey.from_object(pod)
    image = container.get("image", "")
    if _has_exec_format_error(pod, container_status, termination, snapshot):
        message = f"wrong platform: {image} cannot run on node {pod['spec'].get('nodeName')}: {_EXEC_FORMAT_ERROR}"
        yield create_finding(pod, message, WRONG_PLATFORM_HINT, code=WRONG_PLATFORM_CODE, is_terminal=True)
        return
    cause = f"exit status {termination.get('exitCode')}"
    if termination.get("reason") == "OOMKilled":
        cause += ", OOMKilled"
    yield create_finding(
        pod,
        f"{image} keeps crashing ({cause}) {truncate_message(termination.get('message', ''))}".strip(),
        f"Read `kubectl logs -n {key.namespace} {key.name} -c {container['name']} --previous`.",
        code="container-crash-loop",
    )


def find_starting_containers(pod: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each container without a probe that has run for less than `MIN_UPTIME_SECONDS`.

    The kubelet reports such a container as ready when it starts, even if its program exits at once.
    """
    if _has_serving_probe(pod):
        return
    for container, container_status in iter_containers(pod):
        has_probe = "readinessProbe" in container or "startupProbe" in container
        uptime_seconds = _get_uptime_seconds(pod, container_status, snapshot)
        if not has_probe and uptime_seconds is not None and uptime_seconds < MIN_UPTIME_SECONDS:
            message = f"container {container['name']} has no readiness probe, so it must run for {MIN_UPTIME_SECONDS} s"
            yield create_finding(pod, message, code=CONTAINER_STARTING_CODE)


def _has_serving_probe(pod: KubernetesObject) -> bool:
    """queue-proxy probes the container of a Knative revision."""
    return "serving.knative.dev/revision" in get_field(pod, "metadata", "labels", default={})


def _find_crash(
    pod: KubernetesObject, container: KubernetesObject, container_status: KubernetesObject, snapshot: ClusterSnapshot
) -> KubernetesObject | None:
    """Return the latest `terminated` state of a container that keeps crashing, and None for any other."""
    last_termination: KubernetesObject = get_field(container_status, "lastState", "terminated", default={})
    if get_field(container_status, "state", "waiting", "reason") in ("CrashLoopBackOff", "RunContainerError"):
        return last_termination
    if termination := get_field(container_status, "state", "terminated"):
        return termination if _will_restart(pod, container, termination) else None

    uptime_seconds = _get_uptime_seconds(pod, container_status, snapshot)
    last_run_seconds = _get_run_seconds(last_termination)
    if uptime_seconds is None or last_run_seconds is None or last_run_seconds > _MAX_CRASH_LOOP_RUN_SECONDS:
        return None
    has_restarted_repeatedly = container_status.get("restartCount", 0) >= _MIN_CRASH_LOOP_RESTART_COUNT
    # The container has recovered once it outlives its previous run.
    has_recovered = uptime_seconds >= last_run_seconds + MIN_UPTIME_SECONDS
    is_immediate_exit = last_run_seconds <= _MAX_FAILED_EXEC_RUN_SECONDS
    return last_termination if (has_restarted_repeatedly or is_immediate_exit) and not has_recovered else None


def _will_restart(pod: KubernetesObject, container: KubernetesObject, termination: KubernetesObject) -> bool:
    pod_policy = pod["spec"].get("restartPolicy", "Always")
    if container not in pod["spec"]["containers"]:
        # An init container runs to completion. A sidecar is stopped when its pod completes.
        is_sidecar = container.get("restartPolicy") == "Always"
        if is_sidecar:
            return bool(pod_policy == "Always")
        return bool(pod_policy != "Never" and termination.get("exitCode"))
    return bool(pod_policy == "Always" or (pod_policy == "OnFailure" and termination.get("exitCode")))


def _has_exec_format_error(
    pod: KubernetesObject, container_status: KubernetesObject, termination: KubernetesObject, snapshot: ClusterSnapshot
) -> bool:
    """With runc, such a container exits at once with 1 or 255, and only its log has the error."""
    if _EXEC_FORMAT_ERROR in termination.get("message", ""):
        return True
    run_seconds = _get_run_seconds(termination)
    if termination.get("exitCode") not in (1, 255) or run_seconds is None or run_seconds > _MAX_FAILED_EXEC_RUN_SECONDS:
        return False
    log_lines = snapshot.read_crash_log(pod, container_status).splitlines()
    # A program that did start can log the same error about another file, which does not prove the platform wrong.
    return len(log_lines) == 1 and _is_runtime_exec_error(log_lines[0])


def _is_runtime_exec_error(log_line: str) -> bool:
    return log_line.startswith(("exec ", "standard_init_linux.go")) and _EXEC_FORMAT_ERROR in log_line.lower()


def _get_uptime_seconds(
    pod: KubernetesObject, container_status: KubernetesObject, snapshot: ClusterSnapshot
) -> float | None:
    """Return None if the container is not running. The pod's age limits the error from a node's slow clock."""
    started_at = get_field(container_status, "state", "running", "startedAt")
    if not started_at:
        return None
    start_time = max(datetime.fromisoformat(started_at), datetime.fromisoformat(pod["metadata"]["creationTimestamp"]))
    return (snapshot.get_pod_list_time(pod) - start_time).total_seconds()


def _get_run_seconds(termination: KubernetesObject) -> float | None:
    if not (termination.get("startedAt") and termination.get("finishedAt")):
        return None
    run_time = datetime.fromisoformat(termination["finishedAt"]) - datetime.fromisoformat(termination["startedAt"])
    return run_time.total_seconds()
