"""The health of a KnativeServing."""

import pytest

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.health.readiness import check_health
from sealift.cluster.repairs import plan_repairs
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import (
    build_live_object,
    build_owner_patch,
    create_fake_snapshot,
    list_locations_and_codes,
)

SERVING = create_object("operator.knative.dev/v1beta1", "KnativeServing", "serving", "team", spec={"version": "1.18.0"})
SERVING_LOCATION = "KnativeServing team/serving"
DEPLOYMENT_LOCATION = "Deployment team/activator"


def build_live_serving(manifest=SERVING, **status_overrides):
    status = {"version": "1.18.0", "conditions": [{"type": "Ready", "status": "True"}]} | status_overrides
    return build_live_object(manifest, {"status": status})


def build_live_deployment(name="activator", desired_replicas=1, **status_overrides):
    status = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), desired_replicas) | status_overrides
    deployment = create_object(
        "apps/v1", "Deployment", name, "team", spec={"replicas": desired_replicas}, status=status
    )
    return build_live_object(deployment, build_owner_patch(SERVING))


def check_serving(*live_objects):
    return list(check_health([SERVING], create_fake_snapshot(*live_objects)))


def test_ready_installation_with_finished_rollouts_is_healthy():
    assert check_serving(build_live_serving(), build_live_deployment()) == []


@pytest.mark.parametrize(
    ("live_objects", "expected_code"),
    [
        ([], "object-missing"),
        (
            [merge_mappings(build_live_serving(observedGeneration=1), {"metadata": {"generation": 2}})],
            "generation-not-observed",
        ),
        ([build_live_serving()], "installation-not-found"),
    ],
)
def test_health_reports_an_installation_that_the_operator_has_not_installed(live_objects, expected_code):
    assert list_locations_and_codes(check_serving(*live_objects)) == [(SERVING_LOCATION, expected_code)]


def test_health_reports_a_ready_installation_at_the_old_version():
    (finding,) = check_serving(build_live_serving(version="1.17.0"), build_live_deployment())
    assert finding.code == "old-version-installed"
    assert "1.17.0" in finding.message


@pytest.mark.parametrize(
    ("status_overrides", "expected_counts"),
    [({"updatedReplicas": 0}, "0 of 1"), ({"replicas": 2}, "1 of 1")],
    ids=["no new pod", "an old pod remains"],
)
def test_health_reports_an_incomplete_rollout_of_a_ready_installation(status_overrides, expected_counts):
    (finding,) = check_serving(build_live_serving(), build_live_deployment(**status_overrides))
    assert finding.location == DEPLOYMENT_LOCATION
    assert finding.code == "rollout-incomplete"
    assert expected_counts in finding.message


def test_health_quotes_the_latest_warning_event_if_the_condition_has_no_message():
    serving = build_live_serving(conditions=[])
    events = [
        create_object(
            "v1",
            "Event",
            f"event-{second}",
            "team",
            type=event_type,
            message=f"message {second}",
            involvedObject={"uid": serving["metadata"]["uid"]},
            lastTimestamp=f"2026-01-03T00:00:0{second}Z",
        )
        for second, event_type in [(2, "Warning"), (3, "Normal"), (1, "Warning")]
    ]
    findings = check_serving(serving, *events)
    assert [finding.code for finding in findings] == ["condition-not-true", "operator-warning"]
    assert findings[-1].message.endswith(": message 2")


def test_health_reports_a_webhook_that_the_api_server_cannot_call():
    def raise_webhook_error(_probe):
        reason = "failed calling webhook"
        message = f"POST /services got 500: {reason}"
        raise ClusterUnreachableError("context dev", message, code="cluster-server-error", reason=reason)

    snapshot = create_fake_snapshot(build_live_serving(), build_live_deployment())
    snapshot.client.admit_dry_run = raise_webhook_error
    (finding,) = check_health([SERVING], snapshot)
    assert finding.location == SERVING_LOCATION
    assert finding.code == "webhook-unreachable"
    assert finding.message.endswith(": failed calling webhook")
    assert "POST" not in finding.message


def test_health_reports_a_webhook_that_sets_no_defaults():
    snapshot = create_fake_snapshot(build_live_serving(), build_live_deployment())
    snapshot.client.admit_dry_run = lambda probe: probe
    assert list_locations_and_codes(check_health([SERVING], snapshot)) == [(SERVING_LOCATION, "webhook-unregistered")]


@pytest.mark.parametrize("extra_spec", [{}, {"workloads": [{"name": "autoscaler", "replicas": 0}]}])
def test_health_reports_a_deployment_at_zero_replicas_and_does_not_repair_it(extra_spec):
    manifest = merge_mappings(SERVING, {"spec": extra_spec})
    snapshot = create_fake_snapshot(build_live_serving(manifest), build_live_deployment(desired_replicas=0))
    findings = check_health([manifest], snapshot)
    assert list_locations_and_codes(findings) == [(DEPLOYMENT_LOCATION, "workload-scaled-to-zero")]
    assert snapshot.client.writes == []


@pytest.mark.parametrize(
    ("workload_name", "extra_spec"),
    [
        ("pingsource-mt-adapter", {}),
        ("kafka-source-dispatcher", {"high-availability": {"replicas": 2}}),
        ("autoscaler-hpa", {"workloads": [{"name": "autoscaler-hpa", "replicas": 0}]}),
    ],
)
def test_zero_replicas_are_neither_reported_nor_repaired_if_knative_or_the_contents_set_them(workload_name, extra_spec):
    manifest = merge_mappings(SERVING, {"spec": extra_spec})
    snapshot = create_fake_snapshot(build_live_serving(manifest), build_live_deployment(workload_name, 0))
    assert list(check_health([manifest], snapshot)) == []
    assert plan_repairs(manifest, snapshot) == []
