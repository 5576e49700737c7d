"""The live objects of a healthy installation of a plan, for a `FakeClusterClient`."""

from pydantic import SecretStr

from sealift.cluster.health.readiness import OPERATOR_DEPLOYMENTS
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from sealift.preflight.ownership import OWNERSHIP_MARKER
from tests.support.fake_cluster import build_helm_secret, build_live_object, build_owner_patch

_READY_STATUS = {
    "conditions": [{"type": condition_type, "status": "True"} for condition_type in ("Ready", "Established")],
    "replicas": 1,
    "updatedReplicas": 1,
    "availableReplicas": 1,
}


def build_installed_objects(plan):
    """Return the objects of `plan` as ready live objects. Serving and Eventing each own a Deployment `controller`."""
    manifests = [*plan.iter_objects(), *(deployment | {"spec": {}} for deployment in OPERATOR_DEPLOYMENTS)]
    for installation in plan.knative_installations:
        namespace = installation.resource["metadata"]["namespace"]
        controller = create_object("apps/v1", "Deployment", "controller", namespace, spec={})
        manifests.append(merge_mappings(controller, build_owner_patch(installation.resource)))
    pull_secrets = [{"name": plan.access.secret_name}]
    for namespace, name in plan.access.service_accounts:
        manifests.append(create_object("v1", "ServiceAccount", name, namespace, imagePullSecrets=pull_secrets))
    return [
        *map(_build_ready_object, manifests),
        build_live_object(OWNERSHIP_MARKER, {"data": {"stack": f"project/{plan.stack_name}"}}),
        build_live_object(build_helm_secret(values=plan.operator.values)),
    ]


def _build_ready_object(manifest):
    live_object = build_live_object(manifest, {"status": _READY_STATUS})
    status = live_object["status"]
    if manifest["kind"] == "Secret":
        data = live_object["data"]
        data |= {name: value.get_secret_value() for name, value in data.items() if isinstance(value, SecretStr)}
    elif manifest["kind"] == "Service":
        metadata = manifest["metadata"]
        status["latestCreatedRevisionName"] = status["latestReadyRevisionName"] = f"{metadata['name']}-1"
        status["url"] = f"http://{metadata['name']}.{metadata['namespace']}.example.com"
    elif manifest["kind"].startswith("Knative"):
        status["version"] = manifest["spec"]["version"]
    return live_object
