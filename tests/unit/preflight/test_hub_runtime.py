"""A hub's nodes must be able to mount the image volumes of its credential plugins."""

from dataclasses import replace

import pytest

from sealift.kubernetes.objects import create_object
from sealift.preflight import multicluster
from tests.support.fake_cluster import create_fake_snapshot

OLD_RUNTIME = "containerd://2.0.5-k3s1"
NEW_RUNTIME = "containerd://2.1.4-k3s2"
GPU_TAINT = {"key": "gpu", "effect": "NoSchedule"}
NODE_AFFINITY = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {}}}}


def build_node(name, runtime, *taints):
    status = {"nodeInfo": {"operatingSystem": "linux", "containerRuntimeVersion": runtime}}
    return create_object("v1", "Node", name, spec={"taints": list(taints)}, status=status)


@pytest.mark.parametrize(
    ("nodes", "pod_values", "is_rejected"),
    [
        ([build_node("a", NEW_RUNTIME), build_node("b", "cri-o://1.34.1"), build_node("c", "")], {}, False),
        ([build_node("a", NEW_RUNTIME), build_node("old", OLD_RUNTIME)], {}, True),
        ([build_node("old", "cri-o://1.30.4")], {}, True),
        ([build_node("old", OLD_RUNTIME, GPU_TAINT)], {}, False),
        ([build_node("old", OLD_RUNTIME, GPU_TAINT)], {"tolerations": [{"key": "gpu", "operator": "Exists"}]}, True),
        ([build_node("a", NEW_RUNTIME), build_node("old", OLD_RUNTIME)], NODE_AFFINITY, False),
        ([build_node("old", OLD_RUNTIME)], NODE_AFFINITY, True),
    ],
)
def test_hub_rejects_a_node_that_cannot_mount_image_volumes(
    build_locked_plan, monkeypatch, nodes, pod_values, is_rejected
):
    monkeypatch.setattr(multicluster, "_supports_image_volumes", lambda _snapshot: True)
    plan = build_locked_plan()
    operator = replace(plan.operator, values={"knative_operator": {"knative_operator": pod_values}})
    findings = list(multicluster.check_hub(replace(plan, is_hub=True, operator=operator), create_fake_snapshot(*nodes)))
    assert [finding.code for finding in findings] == (["runtime-lacks-image-volumes"] if is_rejected else [])
    assert all("mount: old (" in finding.message for finding in findings)
