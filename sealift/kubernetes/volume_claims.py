"""Comparison of a RuntimeComponent's storage with the volume claim template of its StatefulSet."""

from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.quantity import parse_quantity


def has_claim_template_changed(component: KubernetesObject, stateful_set: KubernetesObject) -> bool:
    """Return whether `component` requests a different volume claim template than `stateful_set` has."""
    storage = get_field(component, "spec", "statefulSet", "storage")
    if storage is None:
        return False
    requested_claim = storage.get("volumeClaimTemplate") or _build_default_claim(storage)
    existing_claim = get_field(stateful_set, "spec", "volumeClaimTemplates", 0)
    return _get_claim_comparison_key(requested_claim) != _get_claim_comparison_key(existing_claim)


def _build_default_claim(storage: KubernetesObject) -> KubernetesObject:
    """Return the template that the operator generates from `storage.size` and `storage.className`."""
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": storage.get("size")}},
        "storageClassName": storage.get("className") or None,
    }
    return {"metadata": {"name": "pvc"}, "spec": spec}


def _get_claim_comparison_key(claim: KubernetesObject | None) -> tuple[object, ...]:
    spec = get_field(claim, "spec", default={})
    size = parse_quantity(get_field(spec, "resources", "requests", "storage"))
    return get_field(claim, "metadata", "name"), size, spec.get("accessModes"), spec.get("storageClassName")
