"""Registration of a large CRD as a dynamic resource that stores only its digest."""

import pulumi

from sealift.cluster.client import ClusterClient
from sealift.cluster.crds import apply_crd, compute_json_digest
from sealift.components.dynamic_resource import register_dynamic_resource
from sealift.components.kubernetes_resource import DependsOn
from sealift.components.resource_names import format_hook_name, format_resource_name
from sealift.components.threads import run_in_thread
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.provider import CrdProvider
from sealift.provider.properties import ClusterConnection, CrdProperties


class CrdRegistrar:
    """Registers the large CRDs of one cluster. A hook applies each, because the provider never receives the manifest.

    A CRD that the state has as a Kubernetes resource is retained, so Pulumi only drops that entry.
    """

    def __init__(self, provider_name: str, prefix: str, client: ClusterClient, connection: ClusterConnection) -> None:
        self._prefix = prefix
        self._client = client
        self._connection = connection
        self._crds_by_resource_name: dict[str, KubernetesObject] = {}
        self._hook = pulumi.ResourceHook(format_hook_name(prefix, f"{provider_name}-apply-crd"), self._apply_hooked_crd)

    def register_crd(
        self, crd: KubernetesObject, parent: pulumi.Resource, depends_on: DependsOn
    ) -> pulumi.CustomResource:
        """Register `crd`, which stays in the cluster when it leaves the stack."""
        key = ObjectKey.from_object(crd)
        resource_name = format_resource_name(self._prefix, key)
        self._crds_by_resource_name[resource_name] = crd
        properties = CrdProperties(
            connection=self._connection,
            name=key.name,
            digest=compute_json_digest(crd),
            versions=[version["name"] for version in crd["spec"]["versions"]],
        )
        options = pulumi.ResourceOptions(
            parent=parent,
            depends_on=depends_on,
            retain_on_delete=True,
            hooks=pulumi.ResourceHookBinding(before_create=[self._hook], before_update=[self._hook]),
        )
        return register_dynamic_resource(CrdProvider(), key.kind, resource_name, properties.to_state(), options)

    async def _apply_hooked_crd(self, hook_args: pulumi.ResourceHookArgs) -> None:
        crd = self._crds_by_resource_name[hook_args.name]
        await run_in_thread(lambda: apply_crd(crd, self._client))
