"""The rollout of a Deployment, StatefulSet or DaemonSet."""

from collections.abc import Iterator

from sealift.cluster.health.conditions import is_status_current
from sealift.cluster.health.containers import WRONG_PLATFORM_CODE, find_starting_containers
from sealift.cluster.health.findings import ROLLOUT_INCOMPLETE_CODE, create_finding, create_generation_lag_finding
from sealift.cluster.health.image_pulls import PERMANENT_PULL_CODES
from sealift.cluster.health.pods import check_pod_admission, describe_progress, find_pod_problems
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.knative.specs import EVENTING_NAMESPACE, OPERATOR_NAMESPACE, SERVING_NAMESPACE
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, is_terminating

_REVISION_ANNOTATION_PATH = ("metadata", "annotations", "deployment.kubernetes.io/revision")
# A later check proves that these pods work: Ready from the operator, or a response from Knative's webhook.
_NAMESPACES_WITHOUT_MIN_UPTIME = (OPERATOR_NAMESPACE, SERVING_NAMESPACE, EVENTING_NAMESPACE)


def check_rollout(workload: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield findings until the live `workload` runs the desired number of pods, all of its latest revision.

    The pods are checked even if the counts are complete, because a crashing container is counted while it runs.
    """
    if not is_status_current(workload):
        yield create_generation_lag_finding(workload, "Kubernetes")
        return
    desired_count = _get_desired_pod_count(workload)
    reported_counts = [get_field(workload, "status", name, default=0) for name in _list_count_fields(workload)]
    pods = _list_latest_pods(workload, snapshot)
    findings = [*find_pod_problems(pod, snapshot) for pod in pods]
    if all(count == desired_count for count in reported_counts):
        if not findings and workload["metadata"]["namespace"] not in _NAMESPACES_WITHOUT_MIN_UPTIME:
            findings = [*find_starting_containers(pod, snapshot) for pod in pods]
        yield from findings
        return

    if workload["kind"] == "StatefulSet":
        findings.extend(_find_blocking_pods(workload, snapshot))
    findings.extend(check_pod_admission(workload, snapshot))
    if not findings:
        message = f"{min(reported_counts)} of {desired_count} new pods are ready{describe_progress(pods, snapshot)}"
        findings.append(create_finding(workload, message, code=ROLLOUT_INCOMPLETE_CODE))
    yield from findings


def _get_desired_pod_count(workload: KubernetesObject) -> int:
    if workload["kind"] == "DaemonSet":
        return int(get_field(workload, "status", "desiredNumberScheduled", default=0))
    return int(workload["spec"].get("replicas", 1))


def _list_count_fields(workload: KubernetesObject) -> list[str]:
    """Return the names of the `status` fields that equal the desired pod count after a rollout."""
    if workload["kind"] == "DaemonSet":
        return ["updatedNumberScheduled", "numberAvailable"]
    strategy = get_field(workload, "spec", "updateStrategy", default={})
    is_updated_manually = strategy.get("type") == "OnDelete" or get_field(strategy, "rollingUpdate", "partition")
    if is_updated_manually:
        return ["availableReplicas", "replicas"]
    return ["updatedReplicas", "availableReplicas", "replicas"]


def _list_latest_pods(workload: KubernetesObject, snapshot: ClusterSnapshot) -> list[KubernetesObject]:
    pod_owners = [workload]
    if workload["kind"] == "Deployment":
        latest_revision = get_field(workload, *_REVISION_ANNOTATION_PATH)
        pod_owners = [
            replica_set
            for replica_set in snapshot.list_owned_objects(workload, "apps/v1", "ReplicaSet")
            if get_field(replica_set, *_REVISION_ANNOTATION_PATH) == latest_revision
        ]
    pods = [*snapshot.list_owned_objects(owner, "v1", "Pod") for owner in pod_owners]
    return [pod for pod in pods if not is_terminating(pod) and not _has_old_revision(pod, workload)]


def _find_blocking_pods(stateful_set: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """A StatefulSet replaces no pod until the existing ones are ready, even if an outdated pod never will be."""
    for pod in snapshot.list_owned_objects(stateful_set, "v1", "Pod"):
        if is_terminating(pod) or not _has_old_revision(pod, stateful_set):
            continue
        if problem_codes := {finding.code for finding in find_pod_problems(pod, snapshot)}:
            key = ObjectKey.from_object(pod)
            yield create_finding(
                pod,
                f"pod is stuck on an old revision ({pod['spec']['containers'][0]['image']}), which blocks the update",
                f"Run `kubectl delete pod -n {key.namespace} {key.name}`. The pod's volumes are retained.",
                code="old-revision-blocks-rollout",
                is_terminal=not problem_codes.isdisjoint({*PERMANENT_PULL_CODES, WRONG_PLATFORM_CODE}),
            )


def _has_old_revision(pod: KubernetesObject, workload: KubernetesObject) -> bool:
    latest_revision = get_field(workload, "status", "updateRevision")
    pod_revision = get_field(pod, "metadata", "labels", "controller-revision-hash")
    return bool(latest_revision and pod_revision != latest_revision)
