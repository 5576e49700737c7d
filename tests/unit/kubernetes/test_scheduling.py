"""The nodes and platforms on which a pod can run."""

import pytest

from sealift.kubernetes.objects import create_object
from sealift.kubernetes.scheduling import can_run_on_node, find_scheduling_spec, select_required_platforms

PLATFORMS = ["linux/amd64", "linux/arm64/v8"]
ARCH = "kubernetes.io/arch"
TOLERATE_ALL = {"tolerations": [{"operator": "Exists"}]}
GPU_NODE = {
    "metadata": {"name": "gpu-1", "labels": {"pool": "gpu", "cores": "8"}},
    "spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]},
    "status": {
        "nodeInfo": {"operatingSystem": "linux", "architecture": "arm64"},
        "allocatable": {"nvidia.com/gpu": "1"},
    },
}


def build_affinity(*requirements):
    """Return a pod spec with one node selector term for each `(key, operator, *values)`."""
    terms = [
        {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
        for key, operator, *values in requirements
    ]
    required_affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required_affinity}}


@pytest.mark.parametrize(
    ("pod_spec", "expected"),
    [
        ({}, False),
        ({"nodeName": "gpu-1"}, True),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]}, False),
        (TOLERATE_ALL | {"nodeSelector": {ARCH: "amd64"}}, False),
        (TOLERATE_ALL | {"nodeSelector": {"pool": "gpu"}}, True),
        (TOLERATE_ALL | build_affinity(("pool", "DoesNotExist"), ("cores", "Gt", "4")), True),
        (TOLERATE_ALL | build_affinity(("pool", "NotIn", "gpu"), ("cores", "Lt", "4")), False),
        (TOLERATE_ALL | {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}, True),
        (TOLERATE_ALL | {"containers": [{"resources": {"limits": {"amd.com/gpu": 1}}}]}, False),
    ],
)
def test_can_run_on_node_applies_taints_selectors_and_resources(pod_spec, expected):
    assert can_run_on_node(pod_spec, GPU_NODE) == expected


@pytest.mark.parametrize(
    ("pod_specs", "expected_platforms"),
    [
        ([{"nodeSelector": {"pool": "gpu"}}], PLATFORMS),
        ([{"nodeSelector": {ARCH: "arm64", "pool": "gpu"}}], ["linux/arm64/v8"]),
        ([build_affinity((ARCH, "NotIn", "arm64"))], ["linux/amd64"]),
        ([build_affinity((ARCH, "In", "amd64"), ("pool", "Exists"))], PLATFORMS),
        ([{"nodeSelector": {ARCH: "amd64"}}, None], PLATFORMS),
    ],
)
def test_platform_is_required_unless_every_pod_excludes_it(pod_specs, expected_platforms):
    assert select_required_platforms(pod_specs, PLATFORMS) == expected_platforms


@pytest.mark.parametrize("affinity", [{"architecture": ["amd64"]}, {"nodeAffinityLabels": {ARCH: "s390x, amd64"}}])
def test_runtime_component_affinity_confines_its_image(affinity):
    spec = {"applicationImage": "app", "affinity": affinity}
    component = create_object("rc.app.stacks/v1", "RuntimeComponent", "app", "team", spec=spec)
    pod_spec = find_scheduling_spec(component, ("spec", "applicationImage"))
    assert select_required_platforms([pod_spec], PLATFORMS) == ["linux/amd64"]


def test_image_in_an_environment_variable_is_not_scheduled_with_its_pod():
    container = {"image": "operator", "env": [{"name": "OPERAND", "value": "example.com/operand:1"}]}
    pod = create_object("v1", "Pod", "operator", "team", spec={"containers": [container]})
    assert find_scheduling_spec(pod, ("spec", "containers", 0, "env", 0, "value")) is None
