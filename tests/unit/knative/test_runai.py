"""The preset `runai`."""

from pathlib import Path

import pytest

from sealift.config.contents import Knative
from sealift.knative.runai import build_preset_spec, check_runai_version

CONTENTS = {"knative": {"preset": "runai"}}


def replace_serving_version(lock, version):
    return lock.model_copy(update={"serving": lock.serving.model_copy(update={"version": version})})


def test_preset_enables_host_namespaces_and_sends_metrics_from_serving_1_19(build_locked_plan):
    plan = build_locked_plan(CONTENTS)
    old_config = plan.serving.resource["spec"]["config"]
    assert old_config["config-features"]["kubernetes.podspec-hostipc"] == "enabled"
    assert old_config["config-features"]["kubernetes.podspec-hostnetwork"] == "enabled"
    assert "config-observability" not in old_config
    spec = build_preset_spec(Knative(preset="runai"), replace_serving_version(plan.lock, "1.19.0"))
    assert spec["config"]["config-observability"] == {
        "metrics-protocol": "prometheus",
        "request-metrics-protocol": "http/protobuf",
        "request-metrics-endpoint": "http://prometheus-operated.runai.svc.cluster.local:9090/api/v1/otlp/v1/metrics",
    }


def test_docs_list_every_entry_of_the_preset(build_locked_plan):
    lock = replace_serving_version(build_locked_plan(CONTENTS).lock, "1.21.3")
    page = (Path(__file__).parents[3] / "docs/runai.md").read_text()
    for entries in build_preset_spec(Knative(preset="runai"), lock)["config"].values():
        for key, value in entries.items():
            assert f"{key}: {value}" in page.replace('"', "")


@pytest.mark.parametrize(
    ("version", "is_supported"), [("1.18.2", False), ("1.19.0", True), ("1.21.3", True), ("1.22.0", False)]
)
def test_unsupported_serving_version_is_reported_only_with_the_preset(build_locked_plan, version, is_supported):
    plan = build_locked_plan(CONTENTS)
    lock = replace_serving_version(plan.lock, version)
    codes = [finding.code for finding in check_runai_version(plan.contents_document, "runai", lock)]
    assert codes == ([] if is_supported else ["runai-unsupported-knative"])
    assert list(check_runai_version(plan.contents_document, None, lock)) == []
