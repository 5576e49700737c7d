"""Preflight against a fake cluster. The plan installs the Knative Operator and Serving 1.18.0."""

import pytest

from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from sealift.preflight.checks import run_preflight_checks
from sealift.preflight.ownership import OWNERSHIP_MARKER, Claim
from tests.support.fake_cluster import (
    CLUSTER_UID,
    SEALIFT_MANAGED_FIELDS,
    build_helm_secret,
    build_live_object,
    create_fake_snapshot,
    list_locations_and_codes,
)

CLAIM = Claim(CLUSTER_UID, "token")
MARKER = OWNERSHIP_MARKER | {"data": {"stack": "sealift/other", "token": "token"}}
SERVING = create_object("operator.knative.dev/v1beta1", "KnativeServing", "knative-serving", "knative-serving", spec={})
SERVING_LOCATION = "KnativeServing knative-serving/knative-serving"
OPERATOR_CRD = create_object(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "knativeservings.operator.knative.dev"
)
OTHER_STACK_OBJECTS = [MARKER, SERVING, build_helm_secret(values={})]
CONFLICTING_CLAIMS = [
    (Claim("other-cluster", "token"), "wrong-cluster", "other-cluster"),
    (Claim(CLUSTER_UID, "other-token"), "cluster-owned-by-other-stack", "sealift/other"),
    (None, "cluster-owned-by-other-stack", "sealift/other"),
]


def build_installed_serving(version):
    return build_live_object(SERVING, SEALIFT_MANAGED_FIELDS, {"status": {"version": version}})


def build_node(architecture, operating_system="linux", taint_effects=()):
    status = {"nodeInfo": {"operatingSystem": operating_system, "architecture": architecture}}
    spec = {"taints": [{"effect": effect} for effect in taint_effects]}
    return create_object("v1", "Node", architecture, spec=spec, status=status)


def run_checks(plan, *live_objects, claim=CLAIM, **snapshot_options):
    return run_preflight_checks(plan, create_fake_snapshot(*live_objects, **snapshot_options), claim)


@pytest.mark.parametrize(
    "live_objects",
    [
        [],
        [MARKER, build_installed_serving("1.17.3"), build_helm_secret("1.17.0"), build_node("amd64")],
        [build_installed_serving("1.19.0"), build_helm_secret("1.19.6")],
        [build_node("arm64", taint_effects=["NoSchedule"]), build_node("amd64", "windows")],
        [create_object("v1", "Namespace", "knative-serving")],
    ],
    ids=["empty", "upgrade", "downgrade", "unschedulable nodes", "existing namespace"],
)
def test_preflight_accepts_compatible_cluster_state(build_locked_plan, live_objects):
    assert run_checks(build_locked_plan(), *live_objects) == []


@pytest.mark.parametrize(
    ("live_object", "expected_location", "expected_code"),
    [
        (build_helm_secret(values={}), "Helm release knative-operator/knative-operator", "object-not-managed"),
        (SERVING, SERVING_LOCATION, "object-not-managed"),
        (
            create_object("v1", "Secret", "knative-registry-creds", "knative-serving"),
            "Secret knative-serving/knative-registry-creds",
            "object-not-managed",
        ),
        (
            merge_mappings(SERVING, {"metadata": {"name": "other"}}),
            "KnativeServing knative-serving/other",
            "conflicting-installation",
        ),
        (OPERATOR_CRD, "Knative Operator", "conflicting-operator"),
    ],
)
def test_preflight_reports_conflicting_cluster_state(build_locked_plan, live_object, expected_location, expected_code):
    assert list_locations_and_codes(run_checks(build_locked_plan(), live_object)) == [
        (expected_location, expected_code)
    ]


@pytest.mark.parametrize(
    ("live_object", "expected_location", "installed_version"),
    [
        (build_installed_serving("1.16.0"), SERVING_LOCATION, "1.16.0"),
        (build_installed_serving("1.20.1"), SERVING_LOCATION, "1.20.1"),
        (build_helm_secret("1.15.0"), "Knative Operator", "1.15.0"),
    ],
)
def test_preflight_rejects_skipping_a_minor_version(
    build_locked_plan, live_object, expected_location, installed_version
):
    (finding,) = run_checks(build_locked_plan(), live_object)
    assert finding.location == expected_location
    assert finding.code == "skipped-minor-version"
    assert f"{installed_version} to 1.18.0" in finding.message


def test_preflight_rejects_an_operator_that_does_not_support_the_installed_version(build_locked_plan):
    plan = build_locked_plan({"knative": {"serving": {"version": "1.16"}}})
    (finding,) = run_checks(plan, build_installed_serving("1.15.2"), build_helm_secret("1.17.0"))
    assert finding.code == "unsupported-running-version"
    assert "1.15.2" in finding.message


@pytest.mark.parametrize("taint_effects", [[], ["PreferNoSchedule"]])
def test_preflight_rejects_a_schedulable_node_of_an_unlocked_platform(build_locked_plan, taint_effects):
    (finding,) = run_checks(build_locked_plan(), build_node("arm64", taint_effects=taint_effects))
    assert finding.location == "Node arm64"
    assert finding.code == "node-platform-not-locked"
    assert "linux/arm64" in finding.message


def test_preflight_rejects_kubernetes_below_the_minimum_version(build_locked_plan):
    (finding,) = run_checks(build_locked_plan(), kubernetes_version="v1.30.9-eks-4096722")
    assert finding.location == "KnativeServing 1.18.0"
    assert finding.code == "kubernetes-too-old"
    assert "1.31" in finding.message
    assert "v1.30.9-eks-4096722" in finding.message


def test_preflight_accepts_kubernetes_at_the_minimum_version(build_locked_plan):
    assert run_checks(build_locked_plan(), kubernetes_version="v1.31.0+k3s1") == []


@pytest.mark.parametrize("site", [{}, {"adopt": "third-cluster"}])
@pytest.mark.parametrize(("claim", "expected_code", "expected_owner"), CONFLICTING_CLAIMS)
def test_identity_conflict_suppresses_other_findings(build_locked_plan, site, claim, expected_code, expected_owner):
    (finding,) = run_checks(build_locked_plan(**site), *OTHER_STACK_OBJECTS, claim=claim)
    assert finding.code == expected_code
    assert expected_owner in finding.message
    assert f"sealift:adopt {CLUSTER_UID}" in finding.hint


@pytest.mark.parametrize("claim", [claim for claim, _, _ in CONFLICTING_CLAIMS])
def test_adopting_the_cluster_resolves_an_identity_conflict(build_locked_plan, claim):
    assert run_checks(build_locked_plan(adopt=CLUSTER_UID), *OTHER_STACK_OBJECTS, claim=claim) == []


def test_service_account_that_sealift_only_patched_is_unmanaged(build_locked_plan):
    manifest = create_object("v1", "ServiceAccount", "existing", "team-a")
    update_entry = {"manager": "sealift", "operation": "Update"}
    service_account = build_live_object(manifest, {"metadata": {"managedFields": [update_entry]}})
    namespace = build_live_object(create_object("v1", "Namespace", "team-a"), SEALIFT_MANAGED_FIELDS)
    findings = run_checks(build_locked_plan(workloads=[manifest]), service_account, namespace)
    assert list_locations_and_codes(findings) == [("ServiceAccount team-a/existing", "object-not-managed")]
