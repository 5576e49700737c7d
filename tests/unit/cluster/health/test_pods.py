"""Crash loops, new containers, and the causes that only events report."""

from datetime import datetime, timedelta

import pytest

from sealift.cluster.health.findings import TerminalFinding
from sealift.cluster.health.readiness import check_health
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import AFTER_CREATION, build_live_object, build_owner_patch, create_fake_snapshot

COMPLETE_COUNTS = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
STATEFUL_SET = create_object("apps/v1", "StatefulSet", "app", "team", spec={})
JOB = create_object("batch/v1", "Job", "app", "team", spec={})
BACKOFF_STATE = {"waiting": {"reason": "CrashLoopBackOff"}}


def format_time(seconds_ago):
    return (datetime.fromisoformat(AFTER_CREATION) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_running_state(uptime_seconds):
    return {"running": {"startedAt": format_time(uptime_seconds)}}


def build_terminated_state(run_seconds=0, exit_code=1):
    return {"terminated": {"exitCode": exit_code, "startedAt": format_time(run_seconds), "finishedAt": format_time(0)}}


def build_pod(state, last_state=None, restart_count=0, phase="Running", **container_fields):
    spec = {"containers": [{"name": "main", "image": "app", **container_fields}], "nodeName": "node-1"}
    container_status = {"name": "main", "state": state, "lastState": last_state or {}, "restartCount": restart_count}
    status = {"phase": phase, "containerStatuses": [container_status]}
    pod = create_object("v1", "Pod", "app-0", "team", spec=spec, status=status)
    return build_live_object(pod, build_owner_patch(STATEFUL_SET))


def build_event(subject, reason, event_type="Warning", seconds_ago=0):
    involved_object = {"uid": build_live_object(subject)["metadata"]["uid"]}
    fields = {"type": event_type, "reason": reason, "message": f"text of {reason}"}
    return create_object(
        "v1", "Event", reason, "team", involvedObject=involved_object, lastTimestamp=format_time(seconds_ago), **fields
    )


def check_available_pod(pod, container_log=""):
    """Return the findings for a StatefulSet that counts `pod` as available."""
    snapshot = create_fake_snapshot(STATEFUL_SET | {"status": COMPLETE_COUNTS}, pod)
    snapshot.client.container_log = container_log
    return list(check_health([STATEFUL_SET], snapshot))


def test_crash_loop_has_the_same_recoverable_finding_in_every_state():
    states = [build_terminated_state(), build_running_state(1), BACKOFF_STATE]
    (finding,) = {*check_available_pod(build_pod(state, build_terminated_state(), 5)) for state in states}
    assert finding.code == "container-crash-loop"
    assert not isinstance(finding, TerminalFinding)
    for state in states:
        assert check_available_pod(build_pod(state, build_terminated_state(), 5)) == [finding]


@pytest.mark.parametrize(
    ("pod", "expected_codes"),
    [
        (build_pod(build_running_state(1)), ["container-starting"]),
        (build_pod(build_running_state(5)), []),
        (build_pod(build_running_state(1), readinessProbe={}), []),
        (build_pod(build_terminated_state(exit_code=0)), ["container-crash-loop"]),
        (build_pod(build_running_state(25), build_terminated_state(30), 3), ["container-crash-loop"]),
        (build_pod(build_running_state(35), build_terminated_state(30), 3), []),
        (build_pod(build_running_state(10), build_terminated_state(30), 1), []),
        (build_pod(build_running_state(10), build_terminated_state(86400), 9), []),
    ],
    ids=["new", "old", "probed", "exits with 0", "slow loop", "recovered", "one restart", "node reboots"],
)
def test_available_pod_is_healthy_only_if_its_container_stays_up(pod, expected_codes):
    assert [finding.code for finding in check_available_pod(pod)] == expected_codes


@pytest.mark.parametrize(
    ("container_log", "expected_code"),
    [
        ("exec /app: exec format error\n", "container-wrong-platform"),
        ("fork/exec /plugin: exec format error\n", "container-crash-loop"),
        ("password=hunter2\n", "container-crash-loop"),
    ],
)
def test_log_identifies_the_wrong_platform_and_is_never_quoted(container_log, expected_code):
    (finding,) = check_available_pod(build_pod(BACKOFF_STATE, build_terminated_state(), 1), container_log)
    assert finding.code == expected_code
    assert isinstance(finding, TerminalFinding) == (expected_code == "container-wrong-platform")
    assert container_log.strip() not in str(finding)


@pytest.mark.parametrize(
    ("reason", "event_type", "expected_code"),
    [
        ("FailedCreatePodSandBox", "Warning", "pod-sandbox-failed"),
        ("FailedAttachVolume", "Warning", "volume-mount-failed"),
        ("Pulling", "Normal", "rollout-incomplete"),
    ],
)
def test_latest_event_explains_a_container_that_is_being_created(reason, event_type, expected_code):
    pod = build_pod({"waiting": {"reason": "ContainerCreating"}}, phase="Pending")
    events = [build_event(pod, reason, event_type), build_event(pod, "FailedMount", seconds_ago=9)]
    (finding,) = check_health([STATEFUL_SET], create_fake_snapshot(STATEFUL_SET, pod, *events))
    assert finding.code == expected_code
    assert f"text of {reason}" in finding.message
    assert not isinstance(finding, TerminalFinding)


@pytest.mark.parametrize("workload", [STATEFUL_SET, JOB])
def test_admission_failure_is_reported_until_a_pod_is_created(workload):
    failure = build_event(workload, "FailedCreate", seconds_ago=9)
    (finding,) = check_health([workload], create_fake_snapshot(workload, failure))
    assert finding.code == "pods-rejected"

    success = build_event(workload, "SuccessfulCreate", "Normal")
    (finding,) = check_health([workload], create_fake_snapshot(workload, failure, success))
    assert finding.code != "pods-rejected"
