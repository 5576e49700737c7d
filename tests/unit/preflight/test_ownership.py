"""What sealift may overwrite on objects that it shares with other clients."""

import pytest

from sealift.cluster.service_accounts import ATTACHED_ANNOTATION
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from sealift.preflight.ownership import find_unmanaged_objects
from tests.support.fake_cluster import (
    AFTER_CREATION,
    CLUSTER_UID,
    build_managed_fields_entry,
    build_object_with_managers,
    create_fake_snapshot,
)
from tests.support.fake_release import build_knative_service

NAMESPACE = create_object("v1", "Namespace", "team-a")
DEFAULT_SERVICE_ACCOUNT = create_object("v1", "ServiceAccount", "default", "team-a")
TIER_FIELDS = {"f:metadata": {"f:labels": {"f:tier": {}}}}


def list_rejected_locations(plan, *live_objects):
    return [finding.location for finding in find_unmanaged_objects(plan, create_fake_snapshot(*live_objects))]


CREATED_NAMESPACE = build_object_with_managers(NAMESPACE, build_managed_fields_entry("sealift", operation="Apply"))
APPLIED_NAMESPACE = build_object_with_managers(
    NAMESPACE, build_managed_fields_entry("sealift", operation="Apply", time=AFTER_CREATION)
)


@pytest.mark.parametrize("namespace", [NAMESPACE, APPLIED_NAMESPACE], ids=["first update", "later update"])
def test_default_service_account_of_an_existing_namespace_is_rejected(build_locked_plan, namespace):
    plan = build_locked_plan(workloads=[DEFAULT_SERVICE_ACCOUNT])
    assert list_rejected_locations(plan, namespace, DEFAULT_SERVICE_ACCOUNT) == ["ServiceAccount team-a/default"]


@pytest.mark.parametrize(
    ("content", "is_rejected"),
    [
        ({}, False),
        ({"imagePullSecrets": [{"name": "knative-registry-creds"}]}, False),
        ({"imagePullSecrets": [{"name": "old"}], "metadata": {"annotations": {ATTACHED_ANNOTATION: "old"}}}, False),
        ({"secrets": [{"name": "default-token-x7k2p"}]}, False),
        ({"imagePullSecrets": [{"name": "team-pull"}]}, True),
        ({"metadata": {"annotations": {"eks.amazonaws.com/role-arn": "role"}}}, True),
        ({"automountServiceAccountToken": False}, True),
    ],
)
def test_default_service_account_of_a_created_namespace_is_rejected_if_modified(
    build_locked_plan, content, is_rejected
):
    plan = build_locked_plan(workloads=[DEFAULT_SERVICE_ACCOUNT])
    service_account = merge_mappings(DEFAULT_SERVICE_ACCOUNT, content)
    expected_locations = ["ServiceAccount team-a/default"] if is_rejected else []
    assert list_rejected_locations(plan, CREATED_NAMESPACE, service_account) == expected_locations


@pytest.mark.parametrize(
    ("managers", "live_value", "is_rejected"),
    [
        (["kubectl-label"], "gold", False),
        (["kubectl-label"], "silver", True),
        ([], "silver", True),
        (["sealift"], "silver", False),
        (["sealift", "argocd"], "silver", True),
    ],
)
def test_namespace_manifest_may_change_only_its_own_labels(build_locked_plan, managers, live_value, is_rejected):
    plan = build_locked_plan(workloads=[merge_mappings(NAMESPACE, {"metadata": {"labels": {"tier": "gold"}}})])
    entries = [build_managed_fields_entry(manager, TIER_FIELDS, "Apply") for manager in managers]
    namespace = build_object_with_managers(NAMESPACE, *entries, labels={"tier": live_value})
    expected_locations = ["Namespace team-a: metadata.labels.tier"] if is_rejected else []
    assert list_rejected_locations(plan, namespace) == expected_locations


def test_adoption_permits_overwriting_labels_and_service_accounts(build_locked_plan):
    manifests = [merge_mappings(NAMESPACE, {"metadata": {"labels": {"tier": "gold"}}}), DEFAULT_SERVICE_ACCOUNT]
    namespace = build_object_with_managers(NAMESPACE, labels={"tier": "silver"})
    plan = build_locked_plan(workloads=manifests, adopt=CLUSTER_UID)
    assert list_rejected_locations(plan, namespace, DEFAULT_SERVICE_ACCOUNT) == []


@pytest.mark.parametrize(
    "workload", [NAMESPACE, create_object("v1", "ConfigMap", "settings", "team-a"), build_knative_service("web")]
)
def test_listed_namespace_with_a_workload_gets_the_pull_secret(build_locked_plan, workload):
    plan = build_locked_plan(workloads=[workload], pullSecrets={"namespaces": ["team-a"]})
    assert plan.access.service_accounts == [("team-a", "default")]


def test_listed_namespace_gets_the_pull_secret_in_its_service_account_manifest(build_locked_plan):
    plan = build_locked_plan(workloads=[DEFAULT_SERVICE_ACCOUNT], pullSecrets={"namespaces": ["team-a"]})
    (service_account,) = plan.workload_objects
    assert service_account["imagePullSecrets"] == [{"name": "knative-registry-creds"}]
    assert plan.access.service_accounts == []
