"""The comparison of planned and live objects. tests/e2e/lifecycle/test_status.py covers the real dry run."""

import pytest

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.drift import Unknown, find_drift
from sealift.core.fields import format_field_path, merge_mappings
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import create_fake_snapshot

ENV_FIELD_SET = {"f:spec": {"f:env": {'k:{"name":"A"}': {}, 'k:{"name":"B"}': {}}}}
ENV_A = {"name": "A", "value": "1"}
ENV_B = {"name": "B", "value": "2"}


def create_deployment(spec, field_set=None):
    deployment = create_object("apps/v1", "Deployment", "app", "team", spec=spec)
    return merge_mappings(deployment, {"metadata": {"managedFields": [{"fieldsV1": field_set or {}}]}})


def list_drift(manifest, live_object, *other_objects, admit=lambda _patch: None):
    """Return the drifted paths. By default the fake server rejects the dry run, as for a read-only user."""
    snapshot = create_fake_snapshot(*other_objects)
    snapshot.client.admit_dry_run = admit
    return [format_field_path(path) for path in find_drift(manifest, live_object, snapshot).changed_paths]


@pytest.mark.parametrize(
    ("planned_spec", "live_spec", "expected_path"),
    [
        ({"replicas": 2}, {"replicas": 1}, "spec.replicas"),
        ({"replicas": 0}, {"replicas": 1}, "spec.replicas"),
        ({"limits": {"nvidia.com/gpu": 1}}, {"limits": {"nvidia.com/gpu": "2"}}, "spec.limits.nvidia.com/gpu"),
        ({"limits": {"nvidia.com/gpu": 1}}, {}, "spec.limits"),
        ({"enabled": True}, {"enabled": 1}, "spec.enabled"),
        ({"args": ["a"]}, {"args": ["a", "b"]}, "spec.args"),
        ({"args": ["a", "b"]}, {"args": ["a", "c"]}, "spec.args[1]"),
        ({"args": ["1Gi"]}, {"args": ["1024Mi"]}, "spec.args[0]"),
        ({"labels": {"a": ""}}, {"labels": {}}, "spec.labels.a"),
        ({"value": ""}, {"value": "set"}, "spec.value"),
        ({"image": Unknown.VALUE}, {}, "spec.image"),
        ({"env": [ENV_A, ENV_B]}, {"env": [ENV_B]}, "spec.env[0]"),
        ({"env": [ENV_A]}, {"env": [ENV_B, ENV_A | {"value": "3"}]}, "spec.env[0].value"),
    ],
)
def test_find_drift_reports_a_changed_planned_field(planned_spec, live_spec, expected_path):
    assert list_drift(create_deployment(planned_spec), create_deployment(live_spec, ENV_FIELD_SET)) == [expected_path]


@pytest.mark.parametrize(
    ("planned_spec", "live_spec"),
    [
        ({}, {"replicas": 3}),
        ({"limits": {"cpu": 0.5, "memory": "1024Mi"}}, {"limits": {"cpu": "500m", "memory": "1Gi"}}),
        ({"paused": False, "args": [], "resources": {"limits": {}}, "minReadySeconds": 0}, {}),
        ({"clusterIP": ""}, {"clusterIP": "10.0.0.1"}),
        ({"ports": [{"port": 80}]}, {"ports": [{"port": 80, "protocol": "TCP"}]}),
        ({"env": [ENV_A]}, {"env": [ENV_B, ENV_A]}),
        ({"image": Unknown.VALUE}, {"image": "built@sha256:0"}),
    ],
)
def test_find_drift_accepts_equivalent_values_without_a_dry_run(planned_spec, live_spec):
    assert list_drift(create_deployment(planned_spec), create_deployment(live_spec, ENV_FIELD_SET)) == []


def test_find_drift_accepts_a_value_that_an_admission_webhook_rewrites():
    live_object = create_deployment({"image": "rewritten", "paused": True})
    admitted_object = create_deployment({"image": "rewritten"})
    manifest = create_deployment({"image": "planned", "paused": False})
    assert list_drift(manifest, live_object, admit=lambda _patch: admitted_object) == ["spec.paused"]


def test_find_drift_compares_locally_while_an_admission_webhook_is_down():
    def raise_webhook_error(_patch):
        raise ClusterUnreachableError(
            "context dev", "PATCH got 500: failed calling webhook", code="cluster-server-error"
        )

    manifest = create_deployment({"replicas": 2})
    live_object = create_deployment({"replicas": 1})
    assert list_drift(manifest, live_object, admit=raise_webhook_error) == ["spec.replicas"]


def test_find_drift_does_not_send_secret_values():
    sent_patches = []
    manifest = create_object("v1", "Secret", "a", "team", data={"key": "YQ=="})
    live_object = create_object("v1", "Secret", "a", "team", data={"key": "Yg=="})
    assert list_drift(manifest, live_object, admit=sent_patches.append) == ["data.key"]
    assert sent_patches == []


@pytest.mark.parametrize(
    ("target_name", "live_replicas", "owner_kind", "expected_paths"),
    [
        ("app", 5, None, []),
        ("other", 5, None, ["spec.replicas"]),
        ("app", 0, None, ["spec.replicas"]),
        ("app", 0, "ScaledObject", []),
    ],
)
def test_find_drift_ignores_replicas_under_an_active_autoscaler(target_name, live_replicas, owner_kind, expected_paths):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": target_name}}
    autoscaler = create_object("autoscaling/v2", "HorizontalPodAutoscaler", "app", "team", spec=spec)
    autoscaler["metadata"]["ownerReferences"] = [{"kind": owner_kind}] if owner_kind else []
    manifest = create_deployment({"replicas": 1})
    live_object = create_deployment({"replicas": live_replicas})
    assert list_drift(manifest, live_object, autoscaler) == expected_paths


@pytest.mark.parametrize(
    ("kind", "planned_fields", "live_fields"),
    [
        ("ClusterRole", {"aggregationRule": {}, "rules": []}, {"aggregationRule": {}, "rules": [{"verbs": ["get"]}]}),
        ("APIService", {"spec": {"caBundle": ""}}, {"spec": {"caBundle": "Y2E="}}),
        ("ServiceAccount", {"imagePullSecrets": [{"name": "a"}]}, {"imagePullSecrets": [{"name": "b"}, {"name": "a"}]}),
    ],
)
def test_find_drift_ignores_values_that_controllers_set(kind, planned_fields, live_fields):
    manifest = create_object("v1", kind, "a", **planned_fields)
    live_object = create_object("v1", kind, "a", **live_fields)
    assert list_drift(manifest, live_object) == []
