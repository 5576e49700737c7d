"""The health of Pods, Jobs and RuntimeComponents."""

import pytest

from sealift.cluster.health.findings import TerminalFinding
from sealift.cluster.health.readiness import check_health
from sealift.cluster.jobs import create_result_config_map, get_spec_digest
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import build_live_object, build_owner_patch, create_fake_snapshot

POD = create_object("v1", "Pod", "tool", "team", spec={"containers": [{"name": "main", "image": "app"}]})


def check_pod(status):
    return list(check_health([POD], create_fake_snapshot(POD | {"status": status})))


def build_job(image="app", **spec):
    template = {"spec": {"containers": [{"name": "main", "image": image}]}}
    return create_object("batch/v1", "Job", "migrate", "team", spec={"template": template, **spec})


def build_job_result(job, outcome):
    return create_result_config_map(job) | {"data": {"specDigest": get_spec_digest(job), "outcome": outcome}}


@pytest.mark.parametrize(
    "status", [{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}, {"phase": "Succeeded"}]
)
def test_ready_or_completed_pod_is_healthy(status):
    assert check_pod(status) == []


@pytest.mark.parametrize("phase", ["Pending", "Running"])
def test_unready_pod_is_not_terminal(phase):
    (finding,) = check_pod({"phase": phase})
    assert finding.code == "pod-not-ready"
    assert phase in finding.message
    assert not isinstance(finding, TerminalFinding)


@pytest.mark.parametrize(
    ("status", "expected_detail"),
    [
        ({"reason": "Evicted"}, "Evicted"),
        (
            {"containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 3}}}]},
            "container main exited with code 3",
        ),
    ],
)
def test_failed_pod_is_terminal(status, expected_detail):
    (finding,) = check_pod({"phase": "Failed", **status})
    assert finding.code == "pod-failed"
    assert expected_detail in finding.message
    assert isinstance(finding, TerminalFinding)


@pytest.mark.parametrize("ttl_seconds", [0, 60])
@pytest.mark.parametrize(
    ("outcome", "expected_codes"), [("Complete", []), ("Failed", ["job-failed"]), (None, ["job-missing"])]
)
def test_expired_job_is_healthy_only_with_a_recorded_success(ttl_seconds, outcome, expected_codes):
    job = build_job(ttlSecondsAfterFinished=ttl_seconds)
    findings = check_health([job], create_fake_snapshot(build_job_result(job, outcome)))
    assert [finding.code for finding in findings] == expected_codes


def test_recorded_failure_of_an_expired_job_is_terminal():
    job = build_job(ttlSecondsAfterFinished=0)
    (finding,) = check_health([job], create_fake_snapshot(build_job_result(job, "Failed")))
    assert isinstance(finding, TerminalFinding)


def test_absent_job_without_a_result_is_reported_as_missing():
    (finding,) = check_health([build_job(ttlSecondsAfterFinished=0)], create_fake_snapshot())
    assert finding.code == "job-missing"


def test_absent_job_with_an_unbuilt_image_accepts_a_result_with_another_digest():
    snapshot = create_fake_snapshot(build_job_result(build_job(), "Complete"))
    assert list(check_health([build_job("build:stacks/dev/Dockerfile")], snapshot)) == []


@pytest.mark.parametrize(
    ("api_version", "condition_types", "expected_codes"),
    [
        ("v1beta2", ["Reconciled"], []),
        ("v1", ["Reconciled"], ["workload-not-reconciled"]),
        ("v1", ["Reconciled", "Ready"], []),
    ],
)
def test_health_ignores_status_written_by_rco_0_8_after_upgrade(api_version, condition_types, expected_codes):
    component = create_object(f"rc.app.stacks/{api_version}", "RuntimeComponent", "app", "team", spec={})
    conditions = [{"type": condition_type, "status": "True"} for condition_type in condition_types]
    deployment_status = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
    deployment = create_object("apps/v1", "Deployment", "app", "team", spec={}, status=deployment_status)
    snapshot = create_fake_snapshot(component | {"status": {"conditions": conditions}}, deployment)
    assert [finding.code for finding in check_health([component], snapshot)] == expected_codes


def test_component_that_is_not_reconciled_is_not_terminal():
    component = create_object("rc.app.stacks/v1", "RuntimeComponent", "app", "team", spec={})
    status = {"conditions": [{"type": "Reconciled", "status": "False", "message": "Secret app-svc-tls-cm not found"}]}
    (finding,) = check_health([component], create_fake_snapshot(component | {"status": status}))
    assert "app-svc-tls-cm" in finding.message
    assert not isinstance(finding, TerminalFinding)


@pytest.mark.parametrize(("replica_count", "is_terminal"), [(1, False), (0, True)])
def test_failed_revision_is_terminal_only_after_serving_has_scaled_it_to_zero(replica_count, is_terminal):
    status = {"conditions": [{"type": "Ready", "status": "False", "reason": "Unschedulable"}]}
    service_status = status | {"latestCreatedRevisionName": "model-1"}
    service = create_object("serving.knative.dev/v1", "Service", "model", "team", status=service_status)
    revision = create_object("serving.knative.dev/v1", "Revision", "model-1", "team", status=status)
    deployment = create_object("apps/v1", "Deployment", "model-1", "team", spec={"replicas": replica_count})
    snapshot = create_fake_snapshot(service, revision, build_live_object(deployment, build_owner_patch(revision)))
    findings = list(check_health([service], snapshot))
    assert "Unschedulable" in findings[-1].message
    assert any(isinstance(finding, TerminalFinding) for finding in findings) == is_terminal
