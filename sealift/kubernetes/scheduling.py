"""The nodes and platforms on which a pod can run, by its selectors, tolerations and extended resources."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sealift.core.fields import FieldPath, get_field, get_mapping
from sealift.kubernetes.kinds import RUNTIME_COMPONENT, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.pod_specs import find_pod_specs

_ARCHITECTURE_LABEL = "kubernetes.io/arch"
_OS_LABEL = "kubernetes.io/os"
_REQUIRED_AFFINITY_FIELD = "requiredDuringSchedulingIgnoredDuringExecution"
_CONTAINER_LIST_FIELDS = ("initContainers", "containers", "sidecarContainers")


def find_container_images(manifest: KubernetesObject) -> Iterator[tuple[FieldPath, str, KubernetesObject]]:
    """Yield the path and value of each container image of `manifest`, and the pod spec that schedules it."""
    if get_group_kind(manifest) == RUNTIME_COMPONENT:
        spec = get_mapping(manifest, "spec")
        pod_spec = _convert_component_spec(spec)
        if isinstance(image := spec.get("applicationImage"), str):
            yield ("spec", "applicationImage"), image, pod_spec
        yield from _find_images_in_spec(("spec",), pod_spec)
    else:
        for path, pod_spec in find_pod_specs(manifest):
            yield from _find_images_in_spec(path, pod_spec)


def find_scheduling_spec(manifest: KubernetesObject, image_path: FieldPath) -> KubernetesObject | None:
    """Return the pod spec that schedules the image at `image_path`, or None if that is not a container's image."""
    return next((pod_spec for path, _, pod_spec in find_container_images(manifest) if path == image_path), None)


def select_required_platforms(pod_specs: Sequence[KubernetesObject | None], platforms: Sequence[str]) -> list[str]:
    """Return those `platforms` that at least one of `pod_specs` does not exclude. None excludes no platform."""
    return [
        platform
        for platform in platforms
        if any(pod_spec is None or _allows_platform(pod_spec, platform) for pod_spec in pod_specs)
    ]


def get_node_platform(node: KubernetesObject) -> str:
    """Return `os/architecture` as the kubelet reports it."""
    node_info = get_mapping(node, "status", "nodeInfo")
    return f"{node_info.get('operatingSystem')}/{node_info.get('architecture')}"


def can_run_on_node(pod_spec: KubernetesObject, node: KubernetesObject) -> bool:
    """Return whether the scheduler may assign a pod with `pod_spec` to `node`, if the node has free capacity."""
    node_name = node["metadata"]["name"]
    if pod_spec.get("nodeName"):
        return bool(pod_spec["nodeName"] == node_name)
    labels = _build_platform_labels(get_node_platform(node)) | get_mapping(node, "metadata", "labels")
    taints = [taint for taint in _list_mappings(node, "spec", "taints") if taint["effect"] != "PreferNoSchedule"]
    allocatable = get_mapping(node, "status", "allocatable")
    return (
        all(_tolerates_taint(pod_spec, taint) for taint in taints)
        and all(allocatable.get(name, "0") != "0" for name in _list_extended_resources(pod_spec))
        and _matches_selectors(pod_spec, labels | {"metadata.name": node_name}, ignore_other_keys=False)
    )


def _find_images_in_spec(
    path: FieldPath, pod_spec: KubernetesObject
) -> Iterator[tuple[FieldPath, str, KubernetesObject]]:
    for field_name in _CONTAINER_LIST_FIELDS:
        for index, container in enumerate(_list_mappings(pod_spec, field_name)):
            if isinstance(image := container.get("image"), str):
                yield (*path, field_name, index, "image"), image, pod_spec


def _convert_component_spec(spec: KubernetesObject) -> KubernetesObject:
    """Return a RuntimeComponent's spec as a pod spec. RCO adds its own affinity fields to each node selector term."""
    affinity = get_mapping(spec, "affinity")
    values_by_label = {
        label: [value.strip() for value in str(values).split(",")]
        for label, values in get_mapping(affinity, "nodeAffinityLabels").items()
    }
    if architectures := affinity.get("architecture"):
        values_by_label[_ARCHITECTURE_LABEL] = architectures
    expressions = [{"key": label, "operator": "In", "values": values} for label, values in values_by_label.items()]
    terms = _list_selector_terms(spec)
    if expressions:
        terms = [
            term | {"matchExpressions": [*_list_mappings(term, "matchExpressions"), *expressions]}
            for term in terms or [{}]
        ]
    return spec | {
        "affinity": {"nodeAffinity": {_REQUIRED_AFFINITY_FIELD: {"nodeSelectorTerms": terms}}},
        "containers": [{"resources": spec.get("resources")}],
    }


def _allows_platform(pod_spec: KubernetesObject, platform: str) -> bool:
    return _matches_selectors(pod_spec, _build_platform_labels(platform), ignore_other_keys=True)


def _build_platform_labels(platform: str) -> dict[str, str]:
    operating_system, _, architecture_and_variant = platform.partition("/")
    labels = {_OS_LABEL: operating_system, _ARCHITECTURE_LABEL: architecture_and_variant.partition("/")[0]}
    return labels | {f"beta.{label}": value for label, value in labels.items()}


def _matches_selectors(pod_spec: KubernetesObject, labels: Mapping[str, str], *, ignore_other_keys: bool) -> bool:
    """With `ignore_other_keys`, a requirement on a key that is not in `labels` counts as satisfied."""

    def matches_all(requirements: Sequence[KubernetesObject]) -> bool:
        return all(
            _matches_requirement(requirement, labels)
            for requirement in requirements
            if not ignore_other_keys or requirement.get("key") in labels
        )

    node_selector = get_mapping(pod_spec, "nodeSelector")
    if not matches_all([{"key": key, "operator": "In", "values": [value]} for key, value in node_selector.items()]):
        return False
    terms = _list_selector_terms(pod_spec)
    return not terms or any(
        matches_all([*_list_mappings(term, "matchExpressions"), *_list_mappings(term, "matchFields")]) for term in terms
    )


def _matches_requirement(requirement: KubernetesObject, labels: Mapping[str, str]) -> bool:
    label_value = labels.get(requirement.get("key", ""))
    values = requirement.get("values") or []
    match requirement.get("operator"):
        case "In":
            return label_value in values
        case "NotIn":
            return label_value not in values
        case "Exists":
            return label_value is not None
        case "DoesNotExist":
            return label_value is None
        case "Gt" | "Lt" as operator:
            try:
                difference = int(label_value or "") - int(values[0])
            except ValueError, IndexError:
                return False
            return difference > 0 if operator == "Gt" else difference < 0
    return False


def _tolerates_taint(pod_spec: KubernetesObject, taint: KubernetesObject) -> bool:
    for toleration in _list_mappings(pod_spec, "tolerations"):
        matches_effect = toleration.get("effect") in (None, "", taint["effect"])
        matches_key = toleration.get("key") in (None, "", taint.get("key"))
        matches_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
        if matches_effect and matches_key and matches_value:
            return True
    return False


def _list_extended_resources(pod_spec: KubernetesObject) -> list[str]:
    """Return the resources such as `nvidia.com/gpu` that the pod needs. Each of them must have a limit."""
    containers = [*_list_mappings(pod_spec, field_name) for field_name in _CONTAINER_LIST_FIELDS]
    limits = [*get_mapping(container, "resources", "limits").items() for container in containers]
    return [name for name, quantity in limits if "/" in name and str(quantity) != "0"]


def _list_selector_terms(pod_spec: KubernetesObject) -> list[KubernetesObject]:
    return _list_mappings(pod_spec, "affinity", "nodeAffinity", _REQUIRED_AFFINITY_FIELD, "nodeSelectorTerms")


def _list_mappings(data: Any, *path: str) -> list[KubernetesObject]:
    """Return the list at `path`, with an empty mapping for each entry of another type. No schema has validated it."""
    entries = get_field(data, *path)
    return [entry if isinstance(entry, dict) else {} for entry in entries] if isinstance(entries, list) else []
