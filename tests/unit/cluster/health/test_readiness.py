"""When `wait_until_healthy` stops polling."""

import pytest

from sealift.cluster.health import readiness
from sealift.cluster.health.containers import MIN_UPTIME_SECONDS
from sealift.cluster.health.findings import CONTAINER_STARTING_CODE, ROLLOUT_INCOMPLETE_CODE, create_finding
from sealift.cluster.health.readiness import TERMINAL_GRACE_SECONDS, wait_until_healthy
from sealift.core.errors import Finding, SealiftError
from sealift.kubernetes.objects import create_object

TIMEOUT_SECONDS = 300
MAX_OVERSHOOT_SECONDS = 3


@pytest.fixture
def sleep_durations(monkeypatch):
    """The list of simulated sleeps, whose sum is the monotonic time."""
    durations = []
    monkeypatch.setattr(readiness.time, "monotonic", lambda: sum(durations))
    return durations


def create_pod_finding(pod_name, *, is_terminal):
    pod = create_object("v1", "Pod", pod_name, "team")
    return create_finding(pod, "cannot start", code="container-create-failed", is_terminal=is_terminal)


def wait_expecting_error(check, sleep_durations):
    with pytest.raises(SealiftError) as raised:
        wait_until_healthy("serving", check, TIMEOUT_SECONDS, lambda _, seconds: sleep_durations.append(seconds))
    return [finding.code for finding in raised.value.findings]


def test_terminal_finding_ends_the_wait_after_the_grace_period(sleep_durations):
    codes = wait_expecting_error(lambda: [create_pod_finding("app", is_terminal=True)], sleep_durations)
    assert codes == ["container-create-failed"]
    assert TERMINAL_GRACE_SECONDS <= sum(sleep_durations) < TERMINAL_GRACE_SECONDS + MAX_OVERSHOOT_SECONDS


def test_other_finding_ends_the_wait_at_the_timeout(sleep_durations):
    codes = wait_expecting_error(lambda: [create_pod_finding("app", is_terminal=False)], sleep_durations)
    assert codes == ["container-create-failed", "health-timeout"]
    assert TIMEOUT_SECONDS <= sum(sleep_durations) < TIMEOUT_SECONDS + MAX_OVERSHOOT_SECONDS


def test_grace_period_applies_to_each_object_separately(sleep_durations):
    def report_another_pod():
        return [create_pod_finding(f"app-{len(sleep_durations)}", is_terminal=True)]

    assert wait_expecting_error(report_another_pod, sleep_durations)[-1] == "health-timeout"


def test_starting_container_delays_the_result_by_at_most_the_minimum_uptime(sleep_durations):
    findings = [Finding("Pod team/app", "starting", code=CONTAINER_STARTING_CODE)]
    wait_until_healthy("workloads", lambda: findings, 1, lambda _, seconds: sleep_durations.append(seconds))
    assert MIN_UPTIME_SECONDS <= sum(sleep_durations) < MIN_UPTIME_SECONDS + 1


def test_finding_with_a_cause_is_reported_first(sleep_durations):
    findings = [Finding("app", "0 of 1", code=ROLLOUT_INCOMPLETE_CODE), create_pod_finding("app", is_terminal=False)]
    assert wait_expecting_error(lambda: findings, sleep_durations)[0] == "container-create-failed"
