"""Validation of Serving's ConfigMaps, and the limits that they set for workloads."""

import pytest

from sealift.core.errors import SealiftError
from sealift.knative.serving_config import check_serving_config
from tests.support.fake_release import build_knative_service
from tests.support.webhook_cases import CONFIG_CASES, SERVING_CONFIG


def build_contents(config):
    return {"knative": {"serving": {"spec": {"config": config}}}}


@pytest.mark.parametrize(
    ("name", "entries", "is_valid"),
    [
        *CONFIG_CASES,
        ("features", {"kubernetes.podspec-affinity": "true"}, False),
        ("features", {"kubernetes.podspec-nodeselectors": "enabled"}, False),
        ("features", {"secure-pod-defaults": "AllowRootBounded", "kubernetes.podspec-hostusers": "enabled"}, True),
        ("defaults", {"max-revision-timeout-second": "900"}, False),
        ("deployment", {"progressDeadline": "1h"}, True),
    ],
)
def test_config_validation_accepts_only_entries_that_take_effect(name, entries, is_valid):
    violations = list(check_serving_config({name: SERVING_CONFIG.get(name, {}) | entries}, ()))
    assert len(violations) == (0 if is_valid else 1)


@pytest.mark.parametrize("name", ["autoscaler", "config-autoscaler"])
def test_lock_locates_an_invalid_entry_in_the_contents(fake_project, name):
    with pytest.raises(SealiftError) as caught:
        fake_project.write_project(build_contents({name: {"stable-window": 60}})).run_lock()
    (finding,) = caught.value.findings
    assert finding.code == "invalid-serving-config"
    assert finding.location.endswith(f"knative.serving.spec.config.{name}.stable-window")


def test_lock_rejects_a_timeout_until_the_contents_raise_the_maximum(fake_project):
    service = build_knative_service("model")
    service["spec"]["template"]["spec"]["timeoutSeconds"] = 1500
    with pytest.raises(SealiftError) as caught:
        fake_project.write_project(workloads=[service]).run_lock()
    (finding,) = caught.value.findings
    assert finding.code == "timeout-above-maximum"
    assert "`max-revision-timeout-seconds` under knative.serving.spec.config.defaults" in finding.hint

    contents = build_contents({"defaults": {"max-revision-timeout-seconds": 1500}})
    fake_project.write_project(contents, [service]).run_lock()
    assert len(fake_project.build_plan().workload_objects) == 1
