"""Serving's progress deadline covers `timeouts.workloads`, and changes no workload."""

import pytest

from sealift.core.fields import get_field
from tests.support.fake_release import build_knative_service

USER_SPEC = {"config": {"deployment": {"progress-deadline": "900s"}}}


@pytest.mark.parametrize(
    ("timeout", "serving_spec", "expected_deadline"),
    [("600s", {}, None), ("1800s", {}, "1800s"), ("1800s", USER_SPEC, "900s")],
)
def test_long_workload_timeout_raises_the_progress_deadline(
    build_locked_plan, timeout, serving_spec, expected_deadline
):
    contents = {"knative": {"serving": {"spec": serving_spec}}}
    workloads = [build_knative_service("model")]
    plan = build_locked_plan(contents, workloads, timeouts={"workloads": timeout})
    deadline = get_field(plan.serving.resource, "spec", "config", "config-deployment", "progress-deadline")
    assert deadline == expected_deadline
    assert plan.workload_objects == build_locked_plan(contents, workloads).workload_objects
