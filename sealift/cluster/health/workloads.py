"""The readiness criteria of each kind of workload."""

from collections.abc import Callable, Iterator

from sealift.cluster.health.conditions import check_condition, get_condition_status, is_status_current
from sealift.cluster.health.findings import REFRESH_HINT, create_finding, create_generation_lag_finding
from sealift.cluster.health.pods import check_job_pods, check_pod
from sealift.cluster.health.rollouts import check_rollout
from sealift.cluster.jobs import JobOutcome, find_final_result, get_job_retry_hint
from sealift.cluster.knative_resources import is_scaled_to_zero
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.config_references import CONFIG_REVISIONS_ANNOTATION
from sealift.kubernetes.kinds import (
    CUSTOM_RESOURCE_DEFINITION,
    KNATIVE_SERVICE,
    RUNTIME_COMPONENT,
    RUNTIME_OPERATION,
    GroupKind,
    get_group_kind,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, get_condition
from sealift.kubernetes.volume_claims import has_claim_template_changed
from sealift.workloads.defaults import ROLLOUT_ANNOTATION

SERVING_API_VERSION = "serving.knative.dev/v1"

_ROLLOUT_ANNOTATION_PATH = ("metadata", "annotations", ROLLOUT_ANNOTATION)
_CONFIG_REVISIONS_PATH = ("metadata", "annotations", CONFIG_REVISIONS_ANNOTATION)

type _HealthCheck = Callable[[KubernetesObject, ClusterSnapshot], Iterator[Finding]]


def check_workload(live_object: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why `live_object` is not ready, by the criteria for its kind."""
    check = _CHECKS_BY_KIND.get(get_group_kind(live_object), _check_generic_object)
    return check(live_object, snapshot)


def check_absent_job(job: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the findings for a planned Job that is not in the cluster: none if it has run and did not fail."""
    result = find_final_result(job, snapshot)
    if result is None:
        message = "the Job does not exist, and no run of its current spec is recorded"
        yield create_finding(job, message, REFRESH_HINT, code="job-missing")
    elif result.outcome is JobOutcome.FAILED:
        message = f"the Job failed, and has since been deleted: {result.message}"
        yield create_finding(job, message, get_job_retry_hint(job), code="job-failed", is_terminal=True)


def _check_job(job: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    failed_condition = get_condition(job, "Failed")
    if failed_condition.get("status") == "True":
        key = ObjectKey.from_object(job)
        message = f"the Job failed: {failed_condition.get('message')}"
        hint = f"Read `kubectl logs -n {key.namespace} job/{key.name}`. {get_job_retry_hint(job)}"
        yield create_finding(job, message, hint, code="job-failed", is_terminal=True)
    elif get_condition_status(job, "Complete") != "True" and not job["spec"].get("suspend"):
        pod_findings = list(check_job_pods(job, snapshot))
        yield from pod_findings or [create_finding(job, "the Job has not finished", code="job-not-finished")]


def _check_knative_service(service: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """A Knative Service is ready once its latest revision is, and stays ready when it scales to zero."""
    if not is_status_current(service):
        yield create_generation_lag_finding(service, "Serving")
        return
    revision_name = get_field(service, "status", "latestCreatedRevisionName", default="")
    is_service_ready = get_condition_status(service, "Ready") == "True"
    if is_service_ready and revision_name == get_field(service, "status", "latestReadyRevisionName"):
        return

    namespace = service["metadata"]["namespace"]
    if revision := snapshot.get_object(SERVING_API_VERSION, "Revision", namespace, revision_name):
        if _has_revision_expired(revision, snapshot):
            yield _create_expired_revision_finding(service, revision)
            return
        yield from _check_owned_deployments(revision, snapshot)
    if is_service_ready:
        yield create_finding(service, f"revision {revision_name} is not ready", code="revision-not-ready")
    else:
        yield from check_condition(service)


def _has_revision_expired(revision: KubernetesObject, snapshot: ClusterSnapshot) -> bool:
    """A revision is not Ready as soon as its pod is unschedulable or restarts, and recovers while it has a pod.

    After the progress deadline, Serving scales it to zero and never retries.
    """
    deployments = snapshot.list_owned_objects(revision, "apps/v1", "Deployment")
    is_stopped = bool(deployments) and all(is_scaled_to_zero(deployment) for deployment in deployments)
    return is_stopped and get_condition_status(revision, "Ready") == "False"


def _create_expired_revision_finding(service: KubernetesObject, revision: KubernetesObject) -> Finding:
    key = ObjectKey.from_object(revision)
    condition = get_condition(revision, "Ready")
    return create_finding(
        service,
        f"Serving has stopped revision {key.name}: {condition.get('reason')}: {condition.get('message')}",
        "Fix the cause. If the pod needs more time, set sealift:timeouts.workloads above 600 s, which also raises"
        " Serving's progress deadline. Then change the Service's template, which creates a new revision.",
        code="revision-failed",
        is_terminal=True,
    )


def _check_runtime_component(component: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """The component's conditions can describe the previous rollout, so the health of its workload decides."""
    if get_condition_status(component, "Reconciled") != "True":
        # Not terminal: RCO also reports "False" while cert-manager issues a certificate or a Secret is missing.
        yield from check_condition(component, "Reconciled")
        return

    key = ObjectKey.from_object(component)
    api_version, kind = _get_workload_type(component)
    workload = snapshot.get_object(api_version, kind, key.namespace, key.name)
    if not workload or not _is_workload_current(workload, component):
        message = f"the operator has not written its {kind} yet"
        yield create_finding(component, message, "Check that the operator is running.", code="workload-not-reconciled")
    elif has_claim_template_changed(component, workload):
        message = "the storage has changed, but the claim template of a StatefulSet is immutable"
        hint = (
            f"Undo the change, or run `kubectl delete statefulset -n {key.namespace} {key.name} --cascade=orphan`, and"
            " the operator recreates the StatefulSet. Existing claims keep their size until you edit them."
        )
        yield create_finding(component, message, hint, code="claim-template-changed", is_terminal=True)
    else:
        yield from check_workload(workload, snapshot)


def _get_workload_type(component: KubernetesObject) -> tuple[str, str]:
    """Return the API version and kind of the object that runs the pods of a RuntimeComponent."""
    if component["spec"].get("createKnativeService"):
        return SERVING_API_VERSION, "Service"
    if "statefulSet" in component["spec"]:
        return "apps/v1", "StatefulSet"
    return "apps/v1", "Deployment"


def _is_workload_current(workload: KubernetesObject, component: KubernetesObject) -> bool:
    """Return whether the operator wrote `workload` from the current `component`.

    RCO before 1.0 reports no `observedGeneration`, so the replica count and the rollout annotation are compared too.
    """
    if "observedGeneration" in component["status"]:
        is_observed = is_status_current(component)
    else:
        # RCO 0.8 sets no `Ready` condition, so under 1.x a status without that condition predates the upgrade.
        is_observed = component["apiVersion"].endswith("/v1beta2") or bool(get_condition(component, "Ready"))
    spec = component["spec"]
    has_fixed_replicas = "autoscaling" not in spec and spec.get("replicas") is not None
    has_current_replicas = not has_fixed_replicas or spec["replicas"] == get_field(workload, "spec", "replicas")
    template_hash = get_field(workload, "spec", "template", *_ROLLOUT_ANNOTATION_PATH)
    has_current_template = template_hash == get_field(component, *_ROLLOUT_ANNOTATION_PATH)
    # A restart for a changed ConfigMap or Secret changes only this annotation, and so not the generation.
    template_revisions = get_field(workload, "spec", "template", *_CONFIG_REVISIONS_PATH)
    has_current_config = get_field(component, *_CONFIG_REVISIONS_PATH) in (None, template_revisions)
    return bool(is_observed and has_current_replicas and has_current_template and has_current_config)


def _check_runtime_operation(operation: KubernetesObject, _snapshot: ClusterSnapshot) -> Iterator[Finding]:
    completed_condition = get_condition(operation, "Completed")
    if completed_condition.get("status") == "True":
        return
    if completed_condition.get("status") == "False":
        message = f"the operation failed: {completed_condition.get('message')}"
        hint = "An operation runs once. Change its `spec` or its name to run it again."
        yield create_finding(operation, message, hint, code="runtime-operation-failed", is_terminal=True)
    elif get_condition_status(operation, "Started") != "True":
        yield from check_condition(operation, "Started")
    else:
        yield from check_condition(operation, "Completed")


def _check_crd(crd: KubernetesObject, _snapshot: ClusterSnapshot) -> Iterator[Finding]:
    return check_condition(crd, "Established")


def _check_generic_object(live_object: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """An object of any other kind is ready if it has no `Ready` condition."""
    if not get_condition(live_object, "Ready"):
        return
    yield from check_condition(live_object)
    if ObjectKey.from_object(live_object).namespace:
        yield from _check_owned_deployments(live_object, snapshot)


def _check_owned_deployments(owner: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    for deployment in snapshot.list_owned_objects(owner, "apps/v1", "Deployment"):
        yield from check_rollout(deployment, snapshot)


_CHECKS_BY_KIND: frozendict[GroupKind, _HealthCheck] = frozendict(
    {
        ("apps", "Deployment"): check_rollout,
        ("apps", "StatefulSet"): check_rollout,
        ("apps", "DaemonSet"): check_rollout,
        ("batch", "Job"): _check_job,
        ("", "Pod"): check_pod,
        CUSTOM_RESOURCE_DEFINITION: _check_crd,
        KNATIVE_SERVICE: _check_knative_service,
        RUNTIME_COMPONENT: _check_runtime_component,
        RUNTIME_OPERATION: _check_runtime_operation,
    }
)
