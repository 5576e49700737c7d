"""A probe of Knative's admission webhooks. The operator can report Ready before the webhooks have registered."""

from collections.abc import Iterator

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.health.findings import create_finding
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, create_object

_PROBE_NAME = "sealift-probe"
_PROBE_TEMPLATE = {"spec": {"containers": [{"image": "sealift.invalid/probe"}]}}
_PROBES_BY_KIND = {
    "KnativeServing": create_object(
        "serving.knative.dev/v1", "Service", _PROBE_NAME, spec={"template": _PROBE_TEMPLATE}
    ),
    "KnativeEventing": create_object("eventing.knative.dev/v1", "Broker", _PROBE_NAME, spec={}),
}
# A rejection is also a response, and the user who runs `status` may not be authorized to create the probe.
_REJECTION_STATUSES = (400, 401, 403, 404, 409, 422)


def check_admission_webhook(installation: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Create an object as a dry run, and yield a finding if the webhook of `installation` does not process it."""
    namespace = installation["metadata"]["namespace"]
    probe = _PROBES_BY_KIND[installation["kind"]]
    path = snapshot.client.get_resource_path(probe["apiVersion"], probe["kind"], namespace)
    if not path:
        return
    try:
        admitted_probe = snapshot.client.request("POST", f"{path}?dryRun=All", probe, tolerate=_REJECTION_STATUSES)
    except ClusterUnreachableError as error:
        yield create_finding(
            installation,
            f"the admission webhook does not respond: {error.reason}",
            f"Allow the API server to reach port 8443 of the webhook's pods in {namespace}: check the firewalls and"
            " the API server's proxy.",
            code="webhook-unreachable",
        )
        return
    # Serving's webhook sets a default for `spec.traffic`.
    if admitted_probe and probe["kind"] == "Service" and not get_field(admitted_probe, "spec", "traffic"):
        hint = f"Read the log of the webhook in {namespace}."
        yield create_finding(
            installation, "the admission webhook has not registered", hint, code="webhook-unregistered"
        )
