"""Finds the planned pods that Pod Security `restricted`, or OpenShift's security context constraints, would reject.

The API server evaluates each pod in a dry run, so its default level, its exemptions and its mutating policies apply.
"""

import copy
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding, SealiftError
from sealift.core.fields import get_field
from sealift.core.formatting import format_truncated_list
from sealift.core.versions import parse_version
from sealift.knative.hardening import OPERATOR_VALUE_KEYS
from sealift.knative.specs import OPERATOR_NAMESPACE
from sealift.kubernetes.kinds import KNATIVE_SERVICE
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.kubernetes.pod_security import extract_security_fields, list_containers
from sealift.kubernetes.pod_specs import find_pod_specs
from sealift.preflight.existing_operator import OPENSHIFT_SERVERLESS, SERVERLESS_HINT
lazy from sealift.plan.model import Plan

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"

_OPENSHIFT_SECURITY_GROUP = "security.openshift.io"
# The default constraints that allow a fixed user ID together with a seccomp profile.
_FIXED_USER_CONSTRAINTS = ("nonroot-v2", "privileged")
_POD_TEMPLATE_GROUPS = ("", "apps", "batch")
_PROBE_NAMESPACES = ("default", "kube-node-lease", "kube-public")
_UNRESTRICTED_POD = {"containers": [{"name": "probe"}]}  # Passes `baseline`, and fails `restricted`.
_CHART_CONTAINER_CONTEXT = {"allowPrivilegeEscalation": False, "runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}}
# The chart of 1.15 ignores the `securityContext` values, and sets no seccomp profile.
_MIN_CONFIGURABLE_CHART_VERSION = (1, 16)
_VIOLATION_PATTERN = re.compile(r'violates PodSecurity "restricted:[^"]*": (.*)')
_BASELINE_CAPABILITIES = frozenset(
    [
        "AUDIT_WRITE",
        "CHOWN",
        "DAC_OVERRIDE",
        "FOWNER",
        "FSETID",
        "KILL",
        "MKNOD",
        "NET_BIND_SERVICE",
        "SETFCAP",
        "SETGID",
        "SETPCAP",
        "SETUID",
        "SYS_CHROOT",
    ]
)
_MAX_LISTED_WORKLOAD_COUNT = 10


class _PlannedPod(NamedTuple):
    """The workload `key`, and the `extract_security_fields` of its pods."""

    key: ObjectKey
    spec: KubernetesObject


def check_pod_admission(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for the pods of `plan` that the cluster would not admit. Stores nothing in the cluster."""
    if _OPENSHIFT_SECURITY_GROUP in snapshot.preferred_api_versions:
        # OpenShift fills in each pod's security context, so only a fixed user ID is rejected.
        for pod in _list_knative_pods(plan):
            yield from _check_fixed_user(pod, snapshot)
        return
    pods_by_namespace: dict[str, list[_PlannedPod]] = {}
    for pod in (*_list_operator_pods(plan), *_list_knative_pods(plan), *_list_manifest_pods(plan)):
        pods_by_namespace.setdefault(pod.key.namespace, []).append(pod)
    planned_levels = {manifest["metadata"]["name"]: _get_level(manifest) for manifest in plan.access.namespaces}
    prober = _AdmissionProber(snapshot)
    for namespace, pods in pods_by_namespace.items():
        if planned_levels.get(namespace) in (None, "restricted"):
            yield from _check_namespace(namespace, pods, prober)


class _AdmissionProber:
    """Creates pods as dry runs, each distinct one only once."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._snapshot = snapshot
        self._violations: dict[tuple[str, str], str] = {}

    def select_namespace(self, name: str) -> str | None:
        """Return `name` if that namespace exists, and otherwise one that has the cluster's default level."""
        if self._snapshot.get_object("v1", "Namespace", "", name):
            return name
        for candidate_name in _PROBE_NAMESPACES:
            namespace = self._snapshot.get_object("v1", "Namespace", "", candidate_name)
            if namespace and not _get_level(namespace):
                return candidate_name
        return None

    def find_violation(self, namespace: str, pod_spec: KubernetesObject) -> str:
        """Return the API server's reasons why `pod_spec` violates `restricted` in `namespace`, or "" if it has none."""
        cache_key = (namespace, json.dumps(pod_spec, sort_keys=True))
        if cache_key not in self._violations:
            self._violations[cache_key] = self._request_dry_run(namespace, pod_spec)
        return self._violations[cache_key]

    def _request_dry_run(self, namespace: str, pod_spec: KubernetesObject) -> str:
        probe_spec = copy.deepcopy(pod_spec)
        probe_spec.pop("serviceAccountName", None)  # The ServiceAccount may not exist yet.
        for container in list_containers(probe_spec):
            container["image"] = f"{self._snapshot.mirror_url or 'mirror.invalid'}/probe:1"
        probe = create_object("v1", "Pod", "sealift-probe", namespace, spec=probe_spec)
        client = self._snapshot.client
        try:
            client.request("POST", f"{client.get_resource_path('v1', 'Pod', namespace)}?dryRun=All", probe)
        except SealiftError as error:
            # Any other policy, such as a quota, rejects the probe for fields that only the real pod has.
            if match := _VIOLATION_PATTERN.search(error.message):
                return match[1]
        return ""


def _check_namespace(namespace: str, pods: list[_PlannedPod], prober: _AdmissionProber) -> Iterator[Finding]:
    probe_namespace = prober.select_namespace(namespace)
    if not probe_namespace or not prober.find_violation(probe_namespace, _UNRESTRICTED_POD):
        return
    rejected_pods = [pod for pod in pods if prober.find_violation(probe_namespace, pod.spec)]
    if not rejected_pods:
        return
    names = [f"{pod.key.kind} {pod.key.name}" for pod in rejected_pods]
    first_violation = prober.find_violation(probe_namespace, rejected_pods[0].spec)
    level = "privileged" if any(_exceeds_baseline(pod.spec) for pod in rejected_pods) else "baseline"
    command = f"`kubectl label --overwrite namespace {namespace} {ENFORCE_LABEL}={level}`"
    if probe_namespace != namespace:
        command = f"`kubectl create namespace {namespace}` and {command}"
    hint = f"To allow these pods, run {command}, or set that label in a Namespace manifest under workloads/."
    if namespace == OPERATOR_NAMESPACE:
        hint = f"Run `sealift lock`, which gives operator 1.18 and later a seccomp profile. {hint}"
    yield Finding(
        f"namespace {namespace}",
        f"Pod Security `restricted` rejects the pods of {format_truncated_list(names, _MAX_LISTED_WORKLOAD_COUNT)}."
        f" For {names[0]}: {first_violation}",
        hint,
        code="pod-security-violation",
    )


def _get_level(namespace: KubernetesObject) -> str | None:
    level: str | None = get_field(namespace, "metadata", "labels", ENFORCE_LABEL)
    return level


def _exceeds_baseline(pod_spec: KubernetesObject) -> bool:
    """Return whether `pod_spec` has host access, a privileged container or a capability that `baseline` forbids."""
    if any(pod_spec.get(field) for field in ("hostNetwork", "hostPID", "hostIPC", "volumes")):
        return True
    contexts = [container["securityContext"] for container in list_containers(pod_spec)]
    capabilities = {*get_field(context, "capabilities", "add", default=[]) for context in contexts}
    return any(context.get("privileged") for context in contexts) or not capabilities <= _BASELINE_CAPABILITIES


def _list_operator_pods(plan: Plan) -> Iterator[_PlannedPod]:
    """Yield the pods as the chart renders them from its values."""
    if not plan.operator:
        return
    is_configurable = parse_version(plan.lock.request.operator or "") >= _MIN_CONFIGURABLE_CHART_VERSION
    values = plan.operator.values if is_configurable else {}
    for name, values_key in OPERATOR_VALUE_KEYS.items():
        pod_context = get_field(values, "knative_operator", values_key, "securityContext", default={})
        container = {"name": name, "securityContext": _CHART_CONTAINER_CONTEXT}
        key = ObjectKey("apps", "Deployment", OPERATOR_NAMESPACE, name)
        yield _PlannedPod(key, {"securityContext": pod_context, "containers": [container]})


def _list_knative_pods(plan: Plan) -> list[_PlannedPod]:
    if plan.lock.request.existing_operator == OPENSHIFT_SERVERLESS:
        return []  # Serverless installs its own manifests.
    return [_PlannedPod(key, pod_spec) for key, pod_spec in plan.knative_pods.items()]


def _list_manifest_pods(plan: Plan) -> Iterator[_PlannedPod]:
    """Yield the pods of the built-in kinds and of Knative Services. Another controller may change its pods."""
    for manifest in plan.iter_objects():
        key = ObjectKey.from_object(manifest)
        is_unmodified_service = key.group_kind == KNATIVE_SERVICE and not _has_secure_pod_defaults(plan)
        if key.group in _POD_TEMPLATE_GROUPS or is_unmodified_service:
            for _, pod_spec in find_pod_specs(manifest):
                yield _PlannedPod(key, extract_security_fields(pod_spec))


def _has_secure_pod_defaults(plan: Plan) -> bool:
    """Return whether Serving fills in the security context of a Knative Service's containers."""
    config = get_field(plan.serving.resource, "spec", "config", default={}) if plan.serving else {}
    features = config.get("config-features") or config.get("features") or {}
    return str(features.get("secure-pod-defaults")).lower() == "enabled"


def _check_fixed_user(pod: _PlannedPod, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if `pod` has a user ID that OpenShift's default constraint, `restricted-v2`, rejects."""
    key = pod.key
    user_ids = {get_field(owner, "securityContext", "runAsUser") for owner in (pod.spec, *list_containers(pod.spec))}
    user_ids.discard(None)
    if not user_ids:
        return
    live_workload = snapshot.get_object("apps/v1", key.kind, key.namespace, key.name)
    service_account = pod.spec.get("serviceAccountName", "default")
    if get_field(live_workload, "status", "readyReplicas") or _can_use_fixed_user(
        key.namespace, service_account, snapshot
    ):
        return
    yield Finding(
        str(key),
        f"the pod runs as user {min(user_ids)}, which OpenShift's security context constraint restricted-v2 rejects",
        f"Install OpenShift Serverless, and {SERVERLESS_HINT}. Or create the namespace {key.namespace}, and run `oc adm"
        f" policy add-scc-to-user {_FIXED_USER_CONSTRAINTS[0]} -z {service_account} -n {key.namespace}`.",
        code="openshift-rejects-user",
    )


def _can_use_fixed_user(namespace: str, service_account: str, snapshot: ClusterSnapshot) -> bool:
    """Return whether the ServiceAccount may use one of `_FIXED_USER_CONSTRAINTS`."""
    api_version = "authorization.k8s.io/v1"
    path = snapshot.client.get_resource_path(api_version, "SubjectAccessReview")
    for constraint_name in _FIXED_USER_CONSTRAINTS:
        attributes = {
            "verb": "use",
            "group": _OPENSHIFT_SECURITY_GROUP,
            "resource": "securitycontextconstraints",
            "name": constraint_name,
            "namespace": namespace,
        }
        spec = {
            "user": f"system:serviceaccount:{namespace}:{service_account}",
            "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
            "resourceAttributes": attributes,
        }
        review = {"apiVersion": api_version, "kind": "SubjectAccessReview", "spec": spec}
        if get_field(snapshot.client.request("POST", f"{path}?dryRun=All", review), "status", "allowed"):
            return True
    return False
