"""A part of the platform is not removed while unmanaged objects depend on it."""

import pytest

from sealift.kubernetes.objects import create_object
from sealift.preflight.checks import run_preflight_checks
from sealift.preflight.dependents import EVENTING_PART, FORCE_REMOVE_VARIABLE, RCO_PART, SERVING_PART, check_removal
from tests.support.fake_cluster import (
    SEALIFT_MANAGED_FIELDS,
    build_live_object,
    build_owner_patch,
    create_fake_snapshot,
)
from tests.support.fake_release import build_knative_service

OPERATOR_API_VERSION = "operator.knative.dev/v1beta1"
MANIFESTS_BY_PART = {
    SERVING_PART: create_object(OPERATOR_API_VERSION, "KnativeServing", "knative-serving", "knative-serving", spec={}),
    EVENTING_PART: create_object(
        OPERATOR_API_VERSION, "KnativeEventing", "knative-eventing", "knative-eventing", spec={}
    ),
    RCO_PART: create_object("apps/v1", "Deployment", "rco-controller-manager", "rco"),
}

for_each_dependent = pytest.mark.parametrize(
    ("part", "dependent"),
    [
        (SERVING_PART, build_knative_service("a")),
        (EVENTING_PART, create_object("eventing.knative.dev/v1", "Broker", "a", "team-a")),
        (EVENTING_PART, create_object("sources.knative.dev/v1", "PingSource", "a", "team-a")),
        (EVENTING_PART, create_object("bindings.knative.dev/v1beta1", "KafkaBinding", "a", "team-a")),
        (RCO_PART, create_object("rc.app.stacks/v1", "RuntimeComponent", "a", "team-a")),
    ],
)


@pytest.fixture(autouse=True)
def unset_force_remove(monkeypatch):
    monkeypatch.delenv(FORCE_REMOVE_VARIABLE, raising=False)


@pytest.fixture
def check_update_without_part(build_locked_plan):
    """A function that runs preflight for a plan with only the operator, in a cluster with `part` and `dependent`."""
    plan = build_locked_plan({"knative": {"serving": False}})

    def check_update_without_part(part, dependent):
        installed_part = build_live_object(MANIFESTS_BY_PART[part], SEALIFT_MANAGED_FIELDS)
        return run_preflight_checks(plan, create_fake_snapshot(installed_part, dependent), None)

    return check_update_without_part


def test_part_names_match_the_stored_state():
    assert [SERVING_PART, EVENTING_PART, RCO_PART] == ["Serving", "Eventing", "Runtime Component Operator"]


@for_each_dependent
def test_unmanaged_dependent_prevents_removal(check_update_without_part, part, dependent):
    (finding,) = check_update_without_part(part, dependent)
    assert finding.location == part
    assert finding.code == "part-has-dependents"
    assert finding.message.endswith(f": {dependent['kind']} team-a/a")


@for_each_dependent
def test_managed_dependent_permits_removal(check_update_without_part, part, dependent):
    assert check_update_without_part(part, build_live_object(dependent, SEALIFT_MANAGED_FIELDS)) == []


@for_each_dependent
def test_force_variable_permits_removal(check_update_without_part, monkeypatch, part, dependent):
    monkeypatch.setenv(FORCE_REMOVE_VARIABLE, "1")
    assert check_update_without_part(part, dependent) == []


def test_finding_lists_only_the_topmost_unmanaged_dependents():
    def build_child(kind, name, owner):
        child = create_object("serving.knative.dev/v1", kind, name, "team-a")
        return build_live_object(child, build_owner_patch(owner))

    component = create_object("rc.app.stacks/v1", "RuntimeComponent", "managed", "team-a")
    inference_workload = create_object("run.ai/v1", "InferenceWorkload", "llm", "team-a")
    unmanaged_service = build_knative_service("unmanaged")
    snapshot = create_fake_snapshot(
        build_live_object(component, SEALIFT_MANAGED_FIELDS),
        build_child("Service", "managed", component),
        inference_workload,
        build_child("Service", "llm", inference_workload),
        unmanaged_service,
        build_child("Route", "unmanaged", unmanaged_service),
    )
    (finding,) = check_removal([SERVING_PART], snapshot)
    assert finding.message.endswith(": Service team-a/llm, Service team-a/unmanaged")
