"""Each image is checked against the nodes that can run it."""

import pytest

from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from sealift.preflight.platforms import check_node_platforms
from tests.support.fake_cluster import create_fake_snapshot
from tests.support.fake_release import build_knative_service

TOLERATIONS = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}


def build_node(architecture, *taint_keys):
    spec = {"taints": [{"key": key, "effect": "NoSchedule"} for key in taint_keys]}
    status = {"nodeInfo": {"operatingSystem": "linux", "architecture": architecture}}
    return create_object("v1", "Node", architecture, spec=spec, status=status)


def build_pod(**spec):
    containers = [{"name": "main", "image": "apps.test/hello:1"}]
    return create_object("v1", "Pod", "tool", "team-a", spec={"containers": containers, **spec})


def check_mixed_cluster(plan):
    return list(check_node_platforms(plan, create_fake_snapshot(build_node("amd64"), build_node("arm64", "gpu"))))


def test_arm64_workload_is_rejected_on_an_amd64_node(build_locked_plan):
    (finding,) = check_mixed_cluster(build_locked_plan({"knative": False, "platforms": ["linux/arm64"]}, [build_pod()]))
    assert (finding.location, finding.code) == ("Node amd64", "node-platform-not-locked")
    assert "only for linux/arm64. Affected: apps.test/hello:1 (Pod team-a/tool)" in finding.message


@pytest.mark.parametrize(
    ("spec", "expected_locations"),
    [({}, []), (TOLERATIONS, ["Node arm64"]), (TOLERATIONS | {"nodeSelector": {"kubernetes.io/arch": "amd64"}}, [])],
)
def test_tainted_node_counts_only_for_pods_that_can_run_on_it(build_locked_plan, spec, expected_locations):
    findings = check_mixed_cluster(build_locked_plan(None, [build_pod(**spec)]))
    assert [finding.location for finding in findings] == expected_locations


def test_queue_proxy_follows_the_tolerations_of_a_knative_service(build_locked_plan):
    service = merge_mappings(build_knative_service("model"), {"spec": {"template": {"spec": TOLERATIONS}}})
    (finding,) = check_mixed_cluster(build_locked_plan({"knative": {"preset": "runai"}}, [service]))
    assert "up.test/serving/queue:v1.18 (Service team-a/model)" in finding.message


def test_knative_image_follows_the_tolerations_of_its_workload_override(build_locked_plan):
    serving = {"spec": {"workloads": [{"name": "controller", **TOLERATIONS}]}}
    (finding,) = check_mixed_cluster(build_locked_plan({"knative": {"serving": serving}}))
    assert "serving/controller" in finding.message
    assert "kourier" not in finding.message
