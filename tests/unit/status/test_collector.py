"""`status` tolerates a momentary generation lag, and reports a lasting one."""

import pytest

from sealift.kubernetes.objects import create_object
from sealift.status import collector
from sealift.status.collector import GENERATION_LAG_TIMEOUT_SECONDS, collect_status
from tests.support.fake_cluster import (
    FakeClusterClient,
    build_live_object,
    build_owner_patch,
    list_locations_and_codes,
)
from tests.support.fake_installation import build_installed_objects

CONTROLLER_LOCATION = "Deployment knative-serving/controller"


class FakeClock:
    """Replaces the `time` module. `actions` maps a number of elapsed seconds to a function that is then called."""

    def __init__(self):
        self.elapsed_seconds = 0
        self.actions = {}

    def monotonic(self):
        return self.elapsed_seconds

    def sleep(self, seconds):
        self.elapsed_seconds += seconds
        for due_seconds in sorted(self.actions):
            if due_seconds <= self.elapsed_seconds:
                self.actions.pop(due_seconds)()


@pytest.fixture
def clock(monkeypatch):
    fake_clock = FakeClock()
    monkeypatch.setattr(collector, "time", fake_clock)
    return fake_clock


@pytest.fixture
def plan(build_locked_plan):
    return build_locked_plan()


@pytest.fixture
def client(plan, monkeypatch):
    """The client that `status` uses, for a healthy installation of `plan`. The registry is not checked."""
    fake_client = FakeClusterClient(build_installed_objects(plan))
    monkeypatch.setattr(collector, "ClusterClient", lambda *_: fake_client)
    monkeypatch.setattr(collector, "check_registry", lambda *_: [])
    return fake_client


@pytest.fixture
def controller(client):
    """Serving's live Deployment, at generation 2, which Kubernetes has observed."""
    (deployment,) = [
        live_object for live_object in client.live_objects if live_object["metadata"]["name"] == "controller"
    ]
    deployment["metadata"]["generation"] = 2
    deployment["status"]["observedGeneration"] = 2
    return deployment


@pytest.mark.usefixtures("controller")
def test_status_of_a_healthy_cluster_neither_waits_nor_writes(plan, client, clock):
    assert collect_status(plan).findings == []
    assert clock.elapsed_seconds == 0
    assert client.writes == []


def test_status_tolerates_a_momentary_generation_lag(plan, controller, clock):
    controller["metadata"]["generation"] = 3
    clock.actions[2] = lambda: controller["status"].update(observedGeneration=3)
    assert collect_status(plan).findings == []
    assert clock.elapsed_seconds == 2


def test_status_reports_a_lasting_generation_lag(plan, controller, clock):
    controller["metadata"]["generation"] = 3
    report = collect_status(plan)
    assert list_locations_and_codes(report.findings) == [(CONTROLLER_LOCATION, "generation-not-observed")]
    assert not report.is_healthy
    assert clock.elapsed_seconds == GENERATION_LAG_TIMEOUT_SECONDS


def test_status_waits_for_the_rollout_that_follows_a_generation_lag(plan, controller, clock):
    controller["metadata"]["generation"] = 3
    clock.actions[1] = lambda: controller["status"].update(observedGeneration=3, updatedReplicas=0)
    clock.actions[3] = lambda: controller["status"].update(updatedReplicas=1)
    assert collect_status(plan).findings == []


def test_status_reports_a_stuck_rollout_that_a_generation_lag_concealed(plan, controller, clock):
    controller["metadata"]["generation"] = 3
    clock.actions[1] = lambda: controller["status"].update(observedGeneration=3, updatedReplicas=0)
    assert list_locations_and_codes(collect_status(plan).findings) == [(CONTROLLER_LOCATION, "rollout-incomplete")]


def test_status_reports_an_incomplete_rollout_without_a_generation_lag_immediately(plan, controller, clock):
    controller["status"]["availableReplicas"] = 0
    assert list_locations_and_codes(collect_status(plan).findings) == [(CONTROLLER_LOCATION, "rollout-incomplete")]
    assert clock.elapsed_seconds == 0


def test_status_does_not_repeat_the_pod_of_a_planned_workload_under_other_pods(plan, client, controller):
    controller["status"]["availableReplicas"] = 0
    replica_set = create_object("apps/v1", "ReplicaSet", "controller-1", "knative-serving")
    status = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    owned_pod = create_object("v1", "Pod", "owned", "knative-serving", spec={}, status=status)
    other_pod = create_object("v1", "Pod", "other", "knative-serving", spec={}, status=status)
    client.live_objects += [
        build_live_object(replica_set, build_owner_patch(controller)),
        build_live_object(owned_pod, build_owner_patch(replica_set)),
        build_live_object(other_pod),
    ]
    findings_by_part = collect_status(plan).findings_by_part
    assert [finding.location for finding in findings_by_part["KnativeServing 1.18.0"]] == ["Pod knative-serving/owned"]
    assert [finding.location for finding in findings_by_part["Other pods"]] == ["Pod knative-serving/other"]


@pytest.mark.parametrize(("routing_state", "expected_codes"), [("reserve", []), ("active", ["pod-unschedulable"])])
def test_status_ignores_the_pod_of_an_abandoned_revision(plan, client, routing_state, expected_codes):
    revision = create_object("serving.knative.dev/v1", "Revision", "model-1", "knative-serving")
    status = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    pod = create_object("v1", "Pod", "model-1-a", "knative-serving", spec={}, status=status)
    client.live_objects += [
        build_live_object(revision, {"metadata": {"labels": {"serving.knative.dev/routingState": routing_state}}}),
        build_live_object(pod, {"metadata": {"labels": {"serving.knative.dev/revision": "model-1"}}}),
    ]
    assert [finding.code for finding in collect_status(plan).findings] == expected_codes


def test_status_reports_a_node_of_another_platform(plan, client):
    status = {"nodeInfo": {"operatingSystem": "linux", "architecture": "arm64"}}
    client.live_objects.append(build_live_object(create_object("v1", "Node", "graviton", status=status)))
    (finding,) = collect_status(plan).findings_by_part["Node platforms"]
    assert finding.message.startswith("wrong platform")


RUNAI_PROJECT = create_object("run.ai/v2", "Project", "research")
RUNAI_SERVICE = create_object("serving.knative.dev/v1", "Service", "model", "runai-research")


@pytest.mark.parametrize(
    ("other_objects", "has_credentials", "expects_instructions"),
    [
        ([], False, False),
        ([RUNAI_PROJECT], False, True),
        ([RUNAI_PROJECT, RUNAI_SERVICE], False, True),
        ([RUNAI_PROJECT, RUNAI_SERVICE], True, False),
    ],
)
def test_status_prints_runai_instructions_only_while_credentials_may_be_missing(
    build_locked_plan, client, other_objects, has_credentials, expects_instructions
):
    runai_plan = build_locked_plan({"knative": {"preset": "runai"}})
    client.live_objects[:] = [*build_installed_objects(runai_plan), *map(build_live_object, other_objects)]
    if has_credentials:
        secret = next(live_object for live_object in client.live_objects if live_object["kind"] == "Secret")
        pull_secrets = [{"name": secret["metadata"]["name"]}]
        client.live_objects += [
            build_live_object(secret, {"metadata": {"namespace": "runai-research"}}),
            create_object("v1", "ServiceAccount", "default", "runai-research", imagePullSecrets=pull_secrets),
        ]
    assert any("Workload Manager" in note for note in collect_status(runai_plan).notes) == expects_instructions
