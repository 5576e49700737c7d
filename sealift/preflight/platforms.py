"""The check that each image is locked for the platform of every node that can run it.

A node pulls a single-platform image of another platform without an error, so no later check is as reliable.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field, get_mapping, merge_mappings
from sealift.core.formatting import format_truncated_list
from sealift.kubernetes.kinds import get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.scheduling import can_run_on_node, find_container_images, get_node_platform
from sealift.lockfile.model import LockStep
from sealift.oci import Pin
from sealift.plan.model import KnativeInstallation, Plan

_MAX_LISTED_IMAGE_COUNT = 5


class _ScheduledImage(NamedTuple):
    pin: Pin
    pod_spec: KubernetesObject
    workload_name: str


def check_node_platforms(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield one finding for each Linux platform with a node that can run an image that is not locked for it."""
    nodes_by_platform = defaultdict(list)
    for node in snapshot.list_objects("v1", "Node"):
        if (platform := get_node_platform(node)).startswith("linux/"):
            nodes_by_platform[platform].append(node)
    images = [*_find_knative_images(plan), *_find_manifest_images(plan)]
    for platform, nodes in sorted(nodes_by_platform.items()):
        conflicts = []
        for image in images:
            if _supports_platform(image.pin, platform):
                continue
            if eligible_node := next((node for node in nodes if can_run_on_node(image.pod_spec, node)), None):
                conflicts.append((image, eligible_node))
        if conflicts:
            _, first_node = conflicts[0]
            yield _create_platform_finding(first_node, [image for image, _ in conflicts])


def _create_platform_finding(node: KubernetesObject, images: list[_ScheduledImage]) -> Finding:
    platform = get_node_platform(node)
    pin = images[0].pin
    descriptions = dict.fromkeys(f"{image.pin.source} ({image.workload_name})" for image in images)
    return Finding(
        f"Node {node['metadata']['name']}",
        f"wrong platform: the node is {platform}, and the lock has {pin.source} only for {', '.join(pin.platforms)}."
        f" Affected: {format_truncated_list(descriptions, _MAX_LISTED_IMAGE_COUNT)}",
        f"Add {platform} to `platforms` and lock again, or exclude those nodes with a taint that the pods do not"
        " tolerate, or with a nodeSelector on kubernetes.io/arch.",
        code="node-platform-not-locked",
    )


def _find_knative_images(plan: Plan) -> Iterator[_ScheduledImage]:
    """Yield the images of the operator, Serving and Eventing, with the scheduling that the contents set for them."""
    if plan.operator:
        for use, pin in plan.lock.list_uses("operator"):
            # An access provider is an image volume of the operator's pod.
            values_path = use.key.split(".") if use.via == "value" else ("knative_operator", "knative_operator")
            yield _ScheduledImage(pin, get_mapping(plan.operator.values, *values_path), "Knative Operator")
    installations: dict[LockStep, KnativeInstallation | None] = {"serving": plan.serving, "eventing": plan.eventing}
    for step, installation in installations.items():
        if not installation:
            continue
        spec = installation.resource["spec"]
        overrides = [*get_field(spec, name, default=[]) for name in ("deployments", "workloads")]
        for use, pin in plan.lock.list_uses(step):
            workload_name = use.key.partition("/")[0]
            pod_spec = merge_mappings({}, *(entry for entry in overrides if entry.get("name") == workload_name))
            yield _ScheduledImage(pin, pod_spec, installation.resource["kind"])


def _find_manifest_images(plan: Plan) -> Iterator[_ScheduledImage]:
    """Yield the locked images of all planned pods. queue-proxy runs wherever a Knative Service does."""
    pins_by_digest = {pin.digest: pin for pin in plan.pins}
    sidecar_pins = [pin for use, pin in plan.lock.list_uses("serving") if "queue" in use.key and use.via == "config"]
    for manifest in plan.iter_objects():
        workload_name = str(ObjectKey.from_object(manifest))
        for _, image, pod_spec in find_container_images(manifest):
            if pin := pins_by_digest.get(image.rpartition("@")[2]):
                yield _ScheduledImage(pin, pod_spec, workload_name)
            if get_group_kind(manifest)[0] == "serving.knative.dev" or pod_spec.get("createKnativeService"):
                yield from (_ScheduledImage(sidecar_pin, pod_spec, workload_name) for sidecar_pin in sidecar_pins)


def _supports_platform(pin: Pin, platform: str) -> bool:
    """A node reports no variant, so `linux/arm64` also matches `linux/arm64/v8`. An artifact has no platform."""
    return not pin.platforms or any(f"{locked}/".startswith(f"{platform}/") for locked in pin.platforms)
