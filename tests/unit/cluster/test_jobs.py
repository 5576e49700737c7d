"""When a Job may run, and what is recorded about its result."""

import pytest

from sealift.cluster.jobs import (
    JobOutcome,
    JobResult,
    create_result_config_map,
    find_expired_result,
    get_job_ttl,
    get_spec_digest,
    has_same_spec,
    prepare_job,
    record_finished_jobs,
)
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import create_fake_snapshot

TEMPLATE = {"spec": {"containers": [{"name": "main", "image": "mirror.test/migrate:1"}]}}
JOB = create_object("batch/v1", "Job", "migrate", "shop", spec={"template": TEMPLATE, "backoffLimit": 2})
EXPIRING_JOB = merge_mappings(JOB, {"spec": {"ttlSecondsAfterFinished": 0}})
CHANGED_JOB = merge_mappings(EXPIRING_JOB, {"spec": {"backoffLimit": 3}})
DIGEST = get_spec_digest(JOB)


def build_stored_result(outcome):
    return create_result_config_map(JOB) | {"data": JobResult(DIGEST, outcome, "reason").to_data()}


def build_finished_job(job, outcome):
    conditions = [{"type": outcome.value, "status": "True", "message": "reason"}]
    return prepare_job(job) | {"status": {"conditions": conditions}}


def test_spec_digest_is_stable_across_releases():
    assert DIGEST == "e2428d2c8e024d94efcd9753b58aa056"


@pytest.mark.parametrize("spec", [{"ttlSecondsAfterFinished": 5}, {"suspend": True}])
def test_spec_digest_ignores_lifecycle_fields(spec):
    assert get_spec_digest(merge_mappings(JOB, {"spec": spec})) == DIGEST


@pytest.mark.parametrize(("stored_cpu", "is_same"), [("500m", True), ("600m", False)])
def test_spec_without_stored_digest_is_compared_as_the_provider_normalizes_it(stored_cpu, is_same):
    container = {"name": "main", "tty": False, "resources": {"limits": {"cpu": 0.5}}}
    stored_container = {"name": "main", "resources": {"limits": {"cpu": stored_cpu}}}
    job = merge_mappings(JOB, {"spec": {"template": {"spec": {"containers": [container]}}}})
    stored_job = merge_mappings(
        JOB, {"spec": {"backoffLimit": 2.0, "template": {"spec": {"containers": [stored_container]}}}}
    )
    assert has_same_spec(job, stored_job) == is_same


def test_prepare_job_moves_ttl_into_annotation():
    prepared_job = prepare_job(EXPIRING_JOB)
    assert prepared_job["spec"] == JOB["spec"]
    assert get_job_ttl(prepared_job) == 0


@pytest.mark.parametrize(
    ("job", "outcome", "is_expired"),
    [
        (EXPIRING_JOB, JobOutcome.COMPLETE, True),
        (EXPIRING_JOB, JobOutcome.FAILED, True),
        (EXPIRING_JOB, JobOutcome.UNKNOWN, True),
        (JOB, JobOutcome.COMPLETE, True),
        (JOB, JobOutcome.FAILED, False),
        (CHANGED_JOB, JobOutcome.COMPLETE, False),
    ],
)
def test_absent_job_is_expired_only_with_final_result_for_its_spec(job, outcome, is_expired):
    result = find_expired_result(job, None, create_fake_snapshot(build_stored_result(outcome)))
    assert result == (JobResult(DIGEST, outcome, "reason") if is_expired else None)


def test_existing_job_is_not_expired():
    snapshot = create_fake_snapshot(
        build_stored_result(JobOutcome.COMPLETE), build_finished_job(EXPIRING_JOB, JobOutcome.COMPLETE)
    )
    assert find_expired_result(EXPIRING_JOB, None, snapshot) is None


@pytest.mark.parametrize(
    ("stored_job", "expected_result"),
    [
        (EXPIRING_JOB, JobResult(DIGEST, JobOutcome.UNKNOWN)),
        (CHANGED_JOB, None),
        (JOB, None),
        (prepare_job(EXPIRING_JOB), None),
    ],
)
def test_unrecorded_job_is_expired_only_if_release_0_1_0_applied_its_spec_with_ttl(stored_job, expected_result):
    assert find_expired_result(EXPIRING_JOB, stored_job, create_fake_snapshot()) == expected_result


def test_ttl_is_set_once_result_is_recorded():
    snapshot = create_fake_snapshot(
        build_stored_result(JobOutcome.COMPLETE), build_finished_job(EXPIRING_JOB, JobOutcome.COMPLETE)
    )
    record_finished_jobs([EXPIRING_JOB], snapshot)
    expected_patch = {"metadata": {"uid": "uid-Job-migrate"}, "spec": {"ttlSecondsAfterFinished": 0}}
    assert snapshot.client.writes == [("PATCH", "migrate", expected_patch)]


def test_ttl_is_not_set_if_result_cannot_be_recorded():
    snapshot = create_fake_snapshot(build_finished_job(EXPIRING_JOB, JobOutcome.COMPLETE))
    record_finished_jobs([EXPIRING_JOB], snapshot)
    assert [write.name for write in snapshot.client.writes] == ["sealift-job-migrate"]


@pytest.mark.parametrize("live_job", [prepare_job(EXPIRING_JOB), build_finished_job(CHANGED_JOB, JobOutcome.COMPLETE)])
def test_running_job_or_job_of_other_spec_is_not_recorded(live_job):
    snapshot = create_fake_snapshot(create_result_config_map(JOB), live_job)
    record_finished_jobs([EXPIRING_JOB], snapshot)
    assert snapshot.client.writes == []
