"""Which pods preflight submits to Pod Security admission, and what it reports on OpenShift."""

from dataclasses import replace

import pytest

from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, merge_mappings
from sealift.kubernetes.objects import ObjectKey, create_object
from sealift.preflight.pod_admission import ENFORCE_LABEL, check_pod_admission
from tests.support.fake_cluster import create_fake_snapshot, list_locations_and_codes
from tests.support.fake_release import build_knative_service

NO_KNATIVE = {"knative": False}
DEFAULT_NAMESPACE = create_object("v1", "Namespace", "default")
SECCOMP_CONTEXT = {"seccompProfile": {"type": "RuntimeDefault"}}
CONSTRAINT = create_object("security.openshift.io/v1", "SecurityContextConstraints", "restricted-v2")
GATEWAY_KEY = ObjectKey("apps", "Deployment", "knative-serving", "3scale-kourier-gateway")
GATEWAY_POD = {"containers": [{"name": "gateway", "securityContext": {"runAsUser": 65534}}]}


def build_pod(name="tool", **spec):
    containers = [{"name": "main", "image": "apps.test/hello:1"}]
    return create_object("v1", "Pod", name, "team-a", spec={"containers": containers, **spec})


def build_namespace(name, level):
    return merge_mappings(create_object("v1", "Namespace", name), {"metadata": {"labels": {ENFORCE_LABEL: level}}})


def create_restricted_snapshot(*namespaces):
    """Return a fake cluster whose default level is `restricted`, of which it checks only the seccomp profile."""
    snapshot = create_fake_snapshot(*namespaces)
    levels = {entry["metadata"]["name"]: get_field(entry, "metadata", "labels", ENFORCE_LABEL) for entry in namespaces}
    snapshot.client.probes = []

    def admit_dry_run(pod):
        snapshot.client.probes.append(pod)
        is_restricted = levels[pod["metadata"]["namespace"]] in (None, "restricted")
        if is_restricted and not get_field(pod, "spec", "securityContext", "seccompProfile"):
            message = 'POST got 403: pods is forbidden: violates PodSecurity "restricted:latest": seccompProfile'
            raise SealiftError("context dev", message, code="cluster-request-rejected")
        return pod

    snapshot.client.admit_dry_run = admit_dry_run
    return snapshot


@pytest.mark.parametrize(("pod_spec", "expected_level"), [({}, "baseline"), ({"hostNetwork": True}, "privileged")])
def test_finding_has_the_least_label_that_allows_the_pods(build_locked_plan, pod_spec, expected_level):
    plan = build_locked_plan(NO_KNATIVE, [build_pod(**pod_spec), build_pod("secure", securityContext=SECCOMP_CONTEXT)])
    (finding,) = check_pod_admission(plan, create_restricted_snapshot(DEFAULT_NAMESPACE))
    assert (finding.location, finding.code) == ("namespace team-a", "pod-security-violation")
    assert "Pod tool" in finding.message
    assert "Pod secure" not in finding.message
    assert f"{ENFORCE_LABEL}={expected_level}" in finding.hint


def test_label_on_the_live_or_the_planned_namespace_allows_the_pods(build_locked_plan):
    namespace = build_namespace("team-a", "baseline")
    plan = build_locked_plan(NO_KNATIVE, [build_pod()])
    assert list(check_pod_admission(plan, create_restricted_snapshot(DEFAULT_NAMESPACE, namespace))) == []
    plan = build_locked_plan(NO_KNATIVE, [build_pod(), namespace])
    assert list(check_pod_admission(plan, create_restricted_snapshot(DEFAULT_NAMESPACE))) == []


def test_default_level_is_read_from_a_namespace_without_a_label(build_locked_plan):
    namespaces = (build_namespace("default", "privileged"), create_object("v1", "Namespace", "kube-node-lease"))
    plan = build_locked_plan(NO_KNATIVE, [build_pod()])
    assert len(list(check_pod_admission(plan, create_restricted_snapshot(*namespaces)))) == 1


def test_identical_pods_share_one_dry_run(build_locked_plan):
    plan = build_locked_plan(NO_KNATIVE, [build_pod(f"tool-{index}") for index in range(50)])
    snapshot = create_restricted_snapshot(DEFAULT_NAMESPACE)
    assert len(list(check_pod_admission(plan, snapshot))) == 1
    assert len(snapshot.client.probes) == 2


def test_operator_without_seccomp_profile_is_reported(build_locked_plan):
    values = {"knative_operator": {"operator_webhook": {"securityContext": None}}}
    plan = build_locked_plan({"knative": {"version": "1.18.0", "serving": False, "operator": {"values": values}}})
    (finding,) = check_pod_admission(plan, create_restricted_snapshot(DEFAULT_NAMESPACE))
    assert "the pods of Deployment operator-webhook." in finding.message


def test_legacy_rco_is_reported_by_its_namespace(build_locked_plan):
    template = {"spec": {"containers": [{"name": "manager"}]}}
    operator = create_object("apps/v1", "Deployment", "rco-controller-manager", "rco", spec={"template": template})
    plan = replace(build_locked_plan(NO_KNATIVE), rco=[[operator]])
    findings = check_pod_admission(plan, create_restricted_snapshot(DEFAULT_NAMESPACE))
    assert list_locations_and_codes(findings) == [("namespace rco", "pod-security-violation")]


@pytest.mark.parametrize(("flag", "is_reported"), [("disabled", True), ("enabled", False)])
def test_knative_service_is_checked_unless_serving_sets_secure_defaults(build_locked_plan, flag, is_reported):
    serving = {"spec": {"config": {"features": {"secure-pod-defaults": flag}}}}
    plan = build_locked_plan({"knative": {"version": "1.18.0", "serving": serving}}, [build_knative_service("hello")])
    findings = check_pod_admission(plan, create_restricted_snapshot(DEFAULT_NAMESPACE))
    assert ("namespace team-a" in {finding.location for finding in findings}) == is_reported


@pytest.mark.parametrize(
    ("is_granted", "ready_replicas", "expected_codes"),
    [(False, 0, ["openshift-rejects-user"]), (True, 0, []), (False, 1, [])],
)
def test_openshift_rejects_a_fixed_user_without_a_grant(build_locked_plan, is_granted, ready_replicas, expected_codes):
    plan = replace(build_locked_plan(), knative_pods={GATEWAY_KEY: GATEWAY_POD})
    status = {"readyReplicas": ready_replicas}
    gateway = create_object("apps/v1", "Deployment", GATEWAY_KEY.name, GATEWAY_KEY.namespace, status=status)
    snapshot = create_fake_snapshot(CONSTRAINT, gateway)
    snapshot.client.admit_dry_run = lambda review: review | {"status": {"allowed": is_granted}}
    assert [finding.code for finding in check_pod_admission(plan, snapshot)] == expected_codes
