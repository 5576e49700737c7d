"""The seccomp profiles and disruption budgets in a plan."""

import pytest

from sealift.config.contents import Knative
from sealift.knative.hardening import add_disruption_budgets, add_seccomp_profiles
from sealift.lockfile.model import ImageDiscovery, Lock, LockRequest

KNATIVE_1_18 = {"version": "1.18.0"}


def get_budgets(installation):
    return installation.resource["spec"].get("podDisruptionBudgets")


def test_plan_hardens_the_operator_and_each_budget(build_locked_plan):
    plan = build_locked_plan({"knative": KNATIVE_1_18 | {"eventing": {}}})
    for values_key in ("knative_operator", "operator_webhook"):
        pod_values = plan.operator.values["knative_operator"][values_key]
        assert pod_values["securityContext"] == {"seccompProfile": {"type": "RuntimeDefault"}}
    serving_names = ("activator-pdb", "webhook-pdb", "3scale-kourier-gateway-pdb")
    assert get_budgets(plan.serving) == [{"name": name, "maxUnavailable": "20%"} for name in serving_names]
    assert get_budgets(plan.eventing) == [{"name": "eventing-webhook", "maxUnavailable": "20%"}]


def test_budget_in_the_contents_replaces_only_the_default_of_its_name(build_locked_plan):
    user_budget = {"name": "webhook-pdb", "minAvailable": 1}
    plan = build_locked_plan({"knative": KNATIVE_1_18 | {"serving": {"spec": {"podDisruptionBudgets": [user_budget]}}}})
    budgets = get_budgets(plan.serving)
    assert [budget for budget in budgets if budget["name"] == "webhook-pdb"] == [user_budget]
    assert len(budgets) == 3


def test_null_in_the_contents_removes_each_default(build_locked_plan):
    values = {"knative_operator": {"knative_operator": {"securityContext": None}}}
    settings = {"operator": {"values": values}, "serving": {"spec": {"podDisruptionBudgets": None}}}
    plan = build_locked_plan({"knative": KNATIVE_1_18 | settings})
    assert "securityContext" not in plan.operator.values["knative_operator"]["knative_operator"]
    assert get_budgets(plan.serving) is None


def test_lock_of_release_0_1_0_gets_no_new_default():
    lock = Lock(request=LockRequest(platforms=["all"], operator="1.18.0"))
    assert add_seccomp_profiles({}, Knative(), lock) == {}
    assert add_disruption_budgets({}, "serving", Knative(), lock) == {}


@pytest.mark.parametrize(("version", "expected_field"), [("1.15.2", "minAvailable"), ("1.18.0", "maxUnavailable")])
def test_budget_uses_a_field_that_the_operator_crd_has(version, expected_field):
    lock = Lock(request=LockRequest(platforms=["all"], operator=version), discovery=ImageDiscovery(version=1))
    budgets = add_disruption_budgets({}, "serving", Knative(), lock)["podDisruptionBudgets"]
    assert [set(budget) for budget in budgets] == [{"name", expected_field}] * 2
