"""The `status` fields that all controllers share: conditions and `observedGeneration`."""

from collections.abc import Iterator

from sealift.cluster.health.findings import create_finding
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, get_condition


def is_status_current(live_object: KubernetesObject) -> bool:
    """Return whether the `status` of `live_object` describes its latest generation."""
    observed_generation = get_field(live_object, "status", "observedGeneration", default=0)
    return bool(observed_generation >= live_object["metadata"].get("generation", 0))


def get_condition_status(live_object: KubernetesObject, condition_type: str) -> str | None:
    """Return "True", "False" or "Unknown", or None if `live_object` has no condition of `condition_type`."""
    return get_condition(live_object, condition_type).get("status")


def check_condition(
    live_object: KubernetesObject, condition_type: str = "Ready", *, is_terminal: bool = False
) -> Iterator[Finding]:
    """Yield a finding with the controller's reason and message, unless the condition has the status "True"."""
    condition = get_condition(live_object, condition_type)
    if condition.get("status") == "True":
        return
    details = [condition[name] for name in ("reason", "message") if condition.get(name)]
    explanation = ": ".join(details) or "the controller has not reported a reason"
    key = ObjectKey.from_object(live_object)
    yield create_finding(
        live_object,
        f"not {condition_type}: {explanation}",
        f"Read `kubectl describe -n {key.namespace} {key.kind.lower()}.{key.group} {key.name}`.",
        code="condition-not-true",
        is_terminal=is_terminal,
    )
