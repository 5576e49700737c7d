"""The findings that health checks return, and the hints that several checks share."""

from dataclasses import dataclass, field

from sealift.core.errors import Finding
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

REFRESH_HINT = "Run `pulumi up --refresh`."
NEW_PASSWORD_HINT = "Run `pulumi config set --secret --path sealift:registry.password`, then `pulumi up --refresh`."
GENERATION_LAG_CODE = "generation-not-observed"
ROLLOUT_INCOMPLETE_CODE = "rollout-incomplete"
CONTAINER_STARTING_CODE = "container-starting"  # Not a failure: it only delays the result of a check.


@dataclass(frozen=True, slots=True)
class ObjectFinding(Finding):
    """A finding about one Kubernetes object, which `object_key` identifies. `location` is only for display."""

    object_key: ObjectKey | None = field(kw_only=True, default=None)


class TerminalFinding(ObjectFinding):
    """A finding that cannot clear unless the stack is changed or an object is deleted, so waiting is useless."""


def create_finding(
    subject: KubernetesObject, message: str, hint: str = "", *, code: str, is_terminal: bool = False
) -> ObjectFinding:
    """Return a finding about `subject`, a manifest or a live object."""
    key = ObjectKey.from_object(subject)
    finding_class = TerminalFinding if is_terminal else ObjectFinding
    return finding_class(str(key), message, hint, code=code, object_key=key)


def create_missing_object_finding(manifest: KubernetesObject) -> ObjectFinding:
    """Return the finding for a planned object that is not in the cluster."""
    return create_finding(manifest, "the object does not exist", REFRESH_HINT, code="object-missing")


def create_generation_lag_finding(live_object: KubernetesObject, controller_name: str, hint: str = "") -> ObjectFinding:
    """Return the finding for an object whose `status.observedGeneration` is less than its `metadata.generation`."""
    generation = live_object["metadata"]["generation"]
    message = f"{controller_name} has not observed generation {generation} of the object yet"
    return create_finding(live_object, message, hint, code=GENERATION_LAG_CODE)
