"""The cluster that components install into."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pulumi
import pulumi_kubernetes as k8s

from sealift.cluster.client import ClusterClient
from sealift.cluster.crds import is_large_crd
from sealift.cluster.jobs import is_job
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.components.config_revisions import ConfigRevisionTracker
from sealift.components.crd_resource import CrdRegistrar
from sealift.components.job_resource import register_job
from sealift.components.kubernetes_resource import DependsOn, ObjectRegistrar
from sealift.components.resource_names import format_hook_name, validate_prefix
from sealift.components.state import find_stored_objects
from sealift.config.site import ClusterConfig
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.provider.properties import ClusterConnection


@dataclass(frozen=True, kw_only=True, eq=False)
class Cluster:
    """A Kubernetes provider, and the kubeconfig context through which sealift itself checks the same cluster.

    Create one instance for each cluster, preferably with `connect`. The cluster must exist when the program starts.

    Attributes:
        provider: The provider that applies the objects. `connect` shows the settings that it needs.
        context: The name of the provider's kubeconfig context.
        kubeconfig: The path of the provider's kubeconfig, or None for `$KUBECONFIG` and `~/.kube/config`.
        hub: For a spoke, the cluster whose Knative Operator installs Knative here.
        mirror: The private registry's URL, so that a failed pull of an unmirrored image is reported as such.
        resource_name_prefix: Distinguishes this cluster's resources and hooks from those of the program's other
            clusters. It is part of each object's URN, so it cannot change after the first update.
    """

    provider: pulumi.ProviderResource
    context: str
    kubeconfig: str | None = None
    hub: Cluster | None = None
    mirror: str = ""
    resource_name_prefix: str = ""

    def __post_init__(self) -> None:
        validate_prefix(self.resource_name_prefix)

    @classmethod
    def connect(
        cls,
        name: str,
        settings: ClusterConfig,
        *,
        hub: Cluster | None = None,
        mirror: str = "",
        resource_name_prefix: str = "",
        opts: pulumi.ResourceOptions | None = None,
    ) -> Self:
        """Register a provider `name` with `opts` for the context in `settings`, and return its cluster."""
        validate_prefix(resource_name_prefix)
        newer_options: dict[str, Any] = {}
        if "upsert_existing_objects" in inspect.signature(k8s.ProviderArgs).parameters:
            # From 4.29, the provider otherwise fails on an object that was adopted, retained or left by a killed run.
            newer_options["upsert_existing_objects"] = True
        # None would make the SDK copy $KUBECONFIG into the state.
        kubeconfig_path = str(Path(settings.kubeconfig).expanduser()) if settings.kubeconfig else ""
        provider = k8s.Provider(
            name,
            opts=opts,
            context=settings.context,
            kubeconfig=kubeconfig_path,
            # Otherwise any edit of the kubeconfig replaces every object. Preflight checks the cluster's identity.
            cluster_identifier=name,
            delete_unreachable=False,
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            kube_client_settings={"qps": 500, "burst": 500},
            **newer_options,
        )
        return cls(
            provider=provider,
            context=settings.context,
            kubeconfig=settings.kubeconfig,
            hub=hub,
            mirror=mirror,
            resource_name_prefix=resource_name_prefix,
        )

    @cached_property
    def client(self) -> ClusterClient:
        """sealift's own API client."""
        return ClusterClient(self.context, self.kubeconfig)

    @property
    def connection(self) -> ClusterConnection:
        """The settings with which a dynamic provider reaches the cluster."""
        return ClusterConnection(self.context, self.kubeconfig)

    @cached_property
    def _registrar(self) -> ObjectRegistrar:
        return ObjectRegistrar(self.provider, self.resource_name_prefix, self.client, self.create_snapshot)

    @cached_property
    def _crd_registrar(self) -> CrdRegistrar:
        provider_name = self.provider.pulumi_resource_name
        return CrdRegistrar(provider_name, self.resource_name_prefix, self.client, self.connection)

    @cached_property
    def _config_revision_tracker(self) -> ConfigRevisionTracker:
        return ConfigRevisionTracker(self._find_stored_manifest)

    def _find_stored_manifest(self, key: ObjectKey) -> KubernetesObject | None:
        stored_objects = find_stored_objects(self.resource_name_prefix, key)
        return stored_objects[0].decode_manifest() if stored_objects else None

    def create_snapshot(self) -> ClusterSnapshot:
        """Return an empty read cache for the cluster and its hub."""
        hub_client = self.hub.client if self.hub else None
        return ClusterSnapshot(self.client, hub_client, self.mirror)

    def format_hook_name(self, name: str) -> str:
        """Return the full name of this cluster's hook `name`."""
        return format_hook_name(self.resource_name_prefix, name)

    def check_resource_name_prefix(self, manifest: KubernetesObject) -> None:
        """Raise `pulumi.RunError` if `register_object` would reject `manifest` for a shared or changed prefix."""
        self._registrar.check_prefix(ObjectKey.from_object(manifest))

    def register_object(
        self, manifest: KubernetesObject, parent: pulumi.Resource, depends_on: DependsOn
    ) -> pulumi.CustomResource:
        """Register `manifest`. If the state has its object under another API version or parent, update it in place.

        A Job also gets a ConfigMap for its result. That ConfigMap is returned if the Job must not be registered.
        A large CRD becomes a dynamic resource that stores only its digest.
        A workload restarts when the data of a ConfigMap or Secret that was registered before it changes.
        """
        if is_large_crd(manifest):
            return self._crd_registrar.register_crd(manifest, parent, depends_on)
        if is_job(manifest):
            return register_job(self._registrar, manifest, parent, depends_on)
        annotated_manifest = self._config_revision_tracker.annotate_manifest(manifest)
        return self._registrar.register_object(annotated_manifest, parent, depends_on)
