"""The checks that pods in the cluster have credentials for the private registry."""

from collections import defaultdict
from collections.abc import Iterator

from sealift.cluster.health.findings import REFRESH_HINT
from sealift.cluster.health.readiness import check_health
from sealift.cluster.health.workloads import SERVING_API_VERSION
from sealift.cluster.service_accounts import get_pull_secret_names
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.config.site import RegistryCredentials
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.core.formatting import format_truncated_list
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.model import Plan

_MAX_LISTED_SERVICE_COUNT = 5


def read_cluster_credentials(plan: Plan, snapshot: ClusterSnapshot) -> RegistryCredentials | None:
    """Return the private registry's credentials from the first of the plan's live pull secrets that has any."""
    for manifest in (*plan.access.secrets, *plan.access.external_secrets):
        secret = snapshot.get_live_object(manifest)
        if secret and (credentials := plan.registry.extract_credentials(secret)):
            return credentials
    return None


def check_pull_secrets(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each pull secret that is missing, and each ServiceAccount that does not reference one."""
    yield from check_health([*plan.access.secrets, *plan.access.external_secrets], snapshot)
    for namespace, name in plan.access.service_accounts:
        service_account = snapshot.get_object("v1", "ServiceAccount", namespace, name)
        if plan.access.secret_name not in get_pull_secret_names(service_account):
            message = f"no secret: imagePullSecrets does not name {plan.access.secret_name}"
            yield Finding(f"ServiceAccount {namespace}/{name}", message, REFRESH_HINT, code="pull-secret-not-attached")


def check_queue_proxy_access(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each namespace, in the whole cluster, with Knative Services that cannot pull queue-proxy.

    Every Knative Service pulls that sidecar from the mirror, with the pull secrets of its own namespace.
    """
    if not plan.access.secret_name:
        return
    service_names_by_namespace = defaultdict(list)
    for service in snapshot.list_objects(SERVING_API_VERSION, "Service"):
        if not _has_registry_credentials(service, plan, snapshot):
            key = ObjectKey.from_object(service)
            service_names_by_namespace[key.namespace].append(key.name)
    for namespace, service_names in sorted(service_names_by_namespace.items()):
        service_list = format_truncated_list(service_names, _MAX_LISTED_SERVICE_COUNT)
        yield Finding(
            f"namespace {namespace}",
            f"no secret: its Knative Services cannot pull queue-proxy from {plan.registry.mirror.host}: {service_list}",
            f"Add {namespace} to sealift:pullSecrets.namespaces and run `pulumi up`. A Service with its own"
            f" ServiceAccount or imagePullSecrets must name {plan.access.secret_name} there.",
            code="queue-proxy-pull-secret-missing",
        )


def _has_registry_credentials(service: KubernetesObject, plan: Plan, snapshot: ClusterSnapshot) -> bool:
    namespace = service["metadata"]["namespace"]
    pod_spec = get_field(service, "spec", "template", "spec", default={})
    service_account_name = pod_spec.get("serviceAccountName") or "default"
    service_account = snapshot.get_object("v1", "ServiceAccount", namespace, service_account_name)
    # Kubernetes copies the ServiceAccount's pull secrets only into a pod that has none.
    secret_names = get_pull_secret_names(pod_spec) or get_pull_secret_names(service_account)
    secrets = (snapshot.get_object("v1", "Secret", namespace, name) for name in secret_names)
    return any(secret and plan.registry.extract_credentials(secret) for secret in secrets)
