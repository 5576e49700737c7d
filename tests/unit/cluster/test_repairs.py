"""The writes that prepare a Helm operation, and those that unblock the Knative Operator."""

import pytest

from sealift.cluster.repairs import apply_repairs, plan_repairs, prepare_helm_operation
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import (
    BEFORE_RUN,
    DURING_RUN,
    build_helm_secret,
    build_live_object,
    build_owner_patch,
    create_fake_snapshot,
)

PLANNED_IMAGE = "mirror.test/k/migrate@sha256:1"
SERVING_SPEC = {
    "version": "1.18.0",
    "registry": {"override": {"migrate": PLANNED_IMAGE}},
    "config": {"config-network": {"a": "1"}},
}
SERVING = create_object("operator.knative.dev/v1beta1", "KnativeServing", "serving", "team", spec=SERVING_SPEC)
STOPPED_DEPLOYMENT = build_live_object(
    create_object("apps/v1", "Deployment", "activator", "team", spec={"replicas": 0}),
    build_owner_patch(SERVING),
    {"metadata": {"resourceVersion": "7"}},
)


def build_cluster_role(name, **fields):
    return create_object("rbac.authorization.k8s.io/v1", "ClusterRole", name, **fields)


def repair_serving(*live_objects):
    """Plan and apply the repairs, and return the writes."""
    snapshot = create_fake_snapshot(*live_objects)
    apply_repairs(plan_repairs(SERVING, snapshot))
    return snapshot.client.writes


def test_helm_upgrade_deletes_only_pending_revisions_and_pins_an_unpinned_installation():
    unpinned_serving = build_live_object(SERVING, {"spec": {"version": None}, "status": {"version": "1.17.2"}})
    pending_revision = build_helm_secret(status="pending-upgrade", revision=2)
    client = create_fake_snapshot(build_helm_secret(), pending_revision, unpinned_serving).client
    prepare_helm_operation(client, installing=False)
    assert client.writes == [("DELETE", "v2", None), ("PATCH", "serving", {"spec": {"version": "1.17.2"}})]


def test_helm_install_deletes_only_the_empty_cluster_roles_of_knative():
    client = create_fake_snapshot(
        build_cluster_role("knative-empty", rules=None),
        build_cluster_role("other", rules=None),
        build_cluster_role("knative-core", rules=[{}]),
        build_cluster_role("knative-aggregated", rules=None, aggregationRule={}),
    ).client
    prepare_helm_operation(client, installing=True)
    assert client.writes == [("DELETE", "knative-empty", None)]


def test_plan_repairs_writes_nothing():
    edited_serving = build_live_object(SERVING, {"spec": {"config": {"gc": {}}}})
    snapshot = create_fake_snapshot(edited_serving, STOPPED_DEPLOYMENT)
    repairs = plan_repairs(SERVING, snapshot)
    assert [repair.code for repair in repairs] == ["unplanned-fields-removed", "stopped-workload-scaled-up"]
    assert snapshot.client.writes == []


def test_repair_removes_added_fields_and_keeps_the_zero_values_of_go_clients():
    added_fields = {
        "registry": {"override": {"a/b": "old"}},
        "ingress": {"istio": {"enabled": False}},
        "config": {"gc": {}},
    }
    (write,) = repair_serving(build_live_object(SERVING, {"spec": added_fields}))
    assert write.body == [
        {"op": "remove", "path": "/spec/registry/override/a~1b"},
        {"op": "remove", "path": "/spec/config/gc"},
    ]


def test_repair_scales_a_stopped_deployment_to_one_replica():
    expected_patch = {"metadata": {"resourceVersion": "7"}, "spec": {"replicas": 1}}
    assert repair_serving(SERVING, STOPPED_DEPLOYMENT) == [("PATCH", "activator", expected_patch)]


@pytest.mark.parametrize(
    ("condition_message", "image", "creation_time", "expected_requests"),
    [
        ("field is immutable", "old", DURING_RUN, [("DELETE", "migrate")]),
        ("field is immutable", PLANNED_IMAGE, BEFORE_RUN, [("DELETE", "migrate")]),
        ("field is immutable", PLANNED_IMAGE, DURING_RUN, []),
        ("", "old", BEFORE_RUN, []),
    ],
    ids=["other image", "older than the run", "already recreated", "operator not blocked"],
)
def test_repair_deletes_a_job_only_if_it_blocks_the_operator(
    condition_message, image, creation_time, expected_requests
):
    serving = SERVING | {"status": {"conditions": [{"message": condition_message}]}}
    job = build_live_object(
        create_object("batch/v1", "Job", "migrate", "team"),
        {"spec": {"template": {"spec": {"containers": [{"image": image}]}}}},
        {"metadata": {"creationTimestamp": creation_time}},
        build_owner_patch(SERVING),
    )
    assert [(write.method, write.name) for write in repair_serving(serving, job)] == expected_requests
