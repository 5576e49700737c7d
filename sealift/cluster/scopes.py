"""The scope of custom resources whose CRD is in the cluster and not among the stack's files."""

from sealift.cluster.client import ClusterClient, ClusterUnreachableError
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, get_defined_kind, get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.builder import rebuild_with_scopes
from sealift.plan.model import Plan
from sealift.workloads.scopes import Scopes


def resolve_scopes(plan: Plan, client: ClusterClient | None = None) -> Plan:
    """Return `plan` with each custom resource in the scope that API discovery reports for its kind.

    `client` defaults to the site's cluster. Returns `plan` itself if it is correct or the cluster is unreachable.
    """
    cluster_config = plan.site.cluster
    if not (cluster_config and plan.workloads):
        return plan
    custom_resources = _find_resources_without_crd([document.data for document in plan.workload_documents])
    if not custom_resources:
        return plan
    client = client or ClusterClient(cluster_config.context, plan.resolve_kubeconfig(cluster_config))
    try:
        discovered_scopes = _discover_scopes(client, {manifest["apiVersion"] for manifest in custom_resources})
    except ClusterUnreachableError:
        return plan  # A preview needs no cluster. Preflight and `status` report the error.

    corrected_scopes = {}
    for manifest in custom_resources:
        key = ObjectKey.from_object(manifest)
        discovered_scope = discovered_scopes.get(key.group_kind)
        if discovered_scope and discovered_scope != _get_scope_name(is_namespaced=bool(key.namespace)):
            corrected_scopes[key.group_kind] = discovered_scope
    return rebuild_with_scopes(plan, corrected_scopes) if corrected_scopes else plan


def _find_resources_without_crd(manifests: list[KubernetesObject]) -> list[KubernetesObject]:
    """Return the `manifests` whose kind may be defined by a CRD that is not among them."""
    defined_kinds = {
        get_defined_kind(manifest) for manifest in manifests if get_group_kind(manifest) == CUSTOM_RESOURCE_DEFINITION
    }
    custom_resources = []
    for manifest in manifests:
        group, kind = get_group_kind(manifest)
        if "." in group and (group, kind) not in defined_kinds:  # The API group of a CRD must contain a dot.
            custom_resources.append(manifest)
    return custom_resources


def _discover_scopes(client: ClusterClient, api_versions: set[str]) -> Scopes:
    scopes = {}
    for api_version in sorted(api_versions):
        group = api_version.partition("/")[0]
        for api_resource in client.list_api_resources(api_version):
            scopes[group, api_resource["kind"]] = _get_scope_name(is_namespaced=api_resource["namespaced"])
    return scopes


def _get_scope_name(*, is_namespaced: bool) -> str:
    return "Namespaced" if is_namespaced else "Cluster"
