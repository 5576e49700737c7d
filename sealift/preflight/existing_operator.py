"""Checks for `knative.operator.install: false`: the cluster has the operator for which the lock was made."""

from collections.abc import Iterator

from sealift.cluster.helm_release import RELEASE_LOCATION, get_latest_release, is_release_managed
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.core.versions import parse_version
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, get_condition
lazy from sealift.plan.model import Plan

UPSTREAM = "upstream"
OPENSHIFT_SERVERLESS = "openshift-serverless"
SERVERLESS_HINT = (
    f"set `install: false` and `distribution: {OPENSHIFT_SERVERLESS}` under `knative.operator` in the contents"
)

_DISTRIBUTIONS_BY_DEPLOYMENT = {"knative-operator": UPSTREAM, "knative-operator-webhook": OPENSHIFT_SERVERLESS}


def find_operator_deployments(snapshot: ClusterSnapshot) -> dict[str, KubernetesObject]:
    """Return the Deployment of the cluster's Knative Operator, from any namespace, by its distribution."""
    deployments = {}
    for deployment in snapshot.list_objects("apps/v1", "Deployment"):
        if distribution := _DISTRIBUTIONS_BY_DEPLOYMENT.get(deployment["metadata"]["name"]):
            deployments[distribution] = deployment
    return deployments


def get_deployment_version(deployment: KubernetesObject) -> str:
    """Return the release of upstream's operator `deployment`, or "" if its labels name none."""
    label = get_field(deployment, "metadata", "labels", "app.kubernetes.io/version", default="")
    return str(label).removeprefix("v") if parse_version(label) else ""


def format_existing_operator_hint(snapshot: ClusterSnapshot) -> str:
    """Return the change to the contents with which the stack uses the cluster's own operator."""
    deployments = find_operator_deployments(snapshot)
    if OPENSHIFT_SERVERLESS in deployments:
        return f"To use OpenShift Serverless, {SERVERLESS_HINT}, and lock again."
    settings = "`knative.operator.install: false`"
    if UPSTREAM in deployments and (version := get_deployment_version(deployments[UPSTREAM])):
        settings += f' and `knative.version: "{version}"`'
    return f"To use that operator, set {settings} in the contents, and lock again."


def check_existing_operator(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why the cluster's own operator cannot install `plan`. A spoke uses that of its hub."""
    distribution = plan.lock.request.existing_operator
    if not distribution:
        return
    location = plan.contents_document.format_location("knative", "operator")
    if distribution == OPENSHIFT_SERVERLESS:
        yield from _check_serverless_site(plan)
    if plan.site.hub:
        return
    if is_release_managed(get_latest_release(snapshot)):
        yield Finding(
            location,
            f"`install` is false, but sealift installed the {RELEASE_LOCATION}. The update would remove that release,"
            " and with its CRDs every KnativeServing and KnativeEventing",
            "Remove `install: false` from the contents, and lock again.",
            code="operator-installed-by-sealift",
        )
        return
    deployments = find_operator_deployments(snapshot)
    if not deployments:
        message = "`install` is false, and the cluster has no Knative Operator"
        hint = "Install the operator first, or remove `install: false` from the contents and lock again."
        yield Finding(location, message, hint, code="operator-missing")
    elif distribution not in deployments:
        message = f"`distribution` is {distribution}, and the cluster's operator is {', '.join(deployments)}"
        hint = f"Set `distribution: {next(iter(deployments))}` in the contents, and lock again."
        yield Finding(location, message, hint, code="operator-distribution-mismatch")
    else:
        yield from _check_deployment(deployments[distribution], plan, snapshot)


def _check_serverless_site(plan: Plan) -> Iterator[Finding]:
    if plan.site.hub:
        message = "a hub's operator cannot install OpenShift Serverless, and the lock has no Knative images"
        hint = "Remove `sealift:hub`, or `knative.operator.distribution` from the contents."
        yield Finding(plan.format_site_location("hub"), message, hint, code="unsupported-serverless-setting")
    if plan.site.ingress.tls_secret:
        yield Finding(
            plan.format_site_location("ingress", "tlsSecret"),
            "with OpenShift Serverless, the cluster's router terminates TLS, so tlsSecret would have no effect",
            "Remove the setting, and set the certificate on OpenShift's IngressController.",
            code="unsupported-serverless-setting",
        )


def _check_deployment(deployment: KubernetesObject, plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    key = ObjectKey.from_object(deployment)
    if not get_field(deployment, "status", "availableReplicas"):
        hint = f"Check `kubectl get pods -n {key.namespace}`, and start the operator."
        yield Finding(str(key), "the Knative Operator has no available pod", hint, code="operator-unavailable")
    if plan.lock.request.existing_operator != UPSTREAM:
        return
    version = get_deployment_version(deployment)
    if version and version != plan.lock.request.operator and not _runs_planned_versions(plan, snapshot):
        yield Finding(
            plan.contents_document.format_location("knative", "version"),
            f"the lock has the images for operator {plan.lock.request.operator}, and {key} is operator {version}",
            f'Set `knative.version: "{version}"` in the contents, lock again, and transfer a new bundle.',
            code="operator-version-mismatch",
        )


def _runs_planned_versions(plan: Plan, snapshot: ClusterSnapshot) -> bool:
    """Return whether the operator has installed the planned versions. It may have been upgraded since the lock."""
    for installation in plan.knative_installations:
        live_resource = snapshot.get_live_object(installation.resource) or {}
        is_ready = get_condition(live_resource, "Ready").get("status") == "True"
        if not is_ready or get_field(live_resource, "status", "version") != installation.version:
            return False
    return True
