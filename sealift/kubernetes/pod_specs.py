"""Pod specs inside objects of any kind, and their service accounts."""

from collections.abc import Iterator
from typing import Any

from sealift.core.fields import FieldPath, get_mapping, iter_children
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, get_group_kind
from sealift.kubernetes.objects import KubernetesObject


def find_pod_specs(manifest: KubernetesObject) -> Iterator[tuple[FieldPath, KubernetesObject]]:
    """Yield the path and value of each mapping under `spec` that has a `containers` list. A CRD has none."""
    if get_group_kind(manifest) != CUSTOM_RESOURCE_DEFINITION:
        yield from _search_pod_specs(manifest.get("spec"), ("spec",))


def get_service_account_name(spec: KubernetesObject) -> str | None:
    """Return the service account that a pod spec or a RuntimeComponent's spec names, or None if it names none."""
    # `serviceAccount` is a mapping in a RuntimeComponent, and a deprecated alias of `serviceAccountName` in a pod.
    candidates = (
        get_mapping(spec, "serviceAccount").get("name"),
        spec.get("serviceAccountName"),
        spec.get("serviceAccount"),
    )
    for name in candidates:
        if name and isinstance(name, str):
            return name
    return None


def _search_pod_specs(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, KubernetesObject]]:
    if isinstance(data, dict) and isinstance(data.get("containers"), list):
        yield path, data
    elif isinstance(data, dict | list):
        for segment, value in iter_children(data):
            yield from _search_pod_specs(value, (*path, segment))
