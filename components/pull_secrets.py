"""Namespaces, and the pull secret and ServiceAccounts with which their pods pull from the private registry."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from sealift.components.cluster import Cluster
from sealift.components.dependencies import (
    Prerequisite,
    wait_for_prerequisites,
    wait_until_ready,
    wait_until_registered,
)
from sealift.components.dynamic_resource import register_dynamic_resource
from sealift.components.health_poll import HealthPoller
from sealift.components.step import Ready, Step
from sealift.kubernetes.objects import ObjectKey
from sealift.plan.model import PullSecretPlan
from sealift.provider import AccountsProvider
from sealift.provider.properties import AccountsProperties


@dataclass(frozen=True, kw_only=True)
class PullSecretsArgs:
    """The arguments of `PullSecrets`.

    Attributes:
        cluster: The cluster to install into.
        access: The namespaces, secrets and ServiceAccounts, from `plan.access`.
        timeout: The number of seconds to wait for a pull secret that another controller creates.
        after: The prerequisites. List the `Preflight`.
    """

    cluster: Cluster
    access: PullSecretPlan
    timeout: float = 300
    after: Sequence[Prerequisite] = ()


class PullSecrets(Step):
    """Creates the namespaces and their pull secret, and attaches the secret to existing ServiceAccounts.

    Attributes:
        namespaces: The names of the namespaces.
        secret_name: The name of the pull secret, or None if the registry needs no credentials.
    """

    namespaces: pulumi.Output[list[str]]
    secret_name: pulumi.Output[str | None]

    def __init__(self, name: str, args: PullSecretsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("PullSecrets", name, opts, args.cluster)
        cluster = args.cluster
        access = args.access
        self._prerequisites = wait_for_prerequisites(self, *args.after)
        self._resources_by_namespace: dict[str, list[pulumi.Resource]] = defaultdict(list)

        namespace_names = [manifest["metadata"]["name"] for manifest in access.namespaces]
        for namespace, manifest in zip(namespace_names, access.namespaces, strict=True):
            self._resources_by_namespace[namespace].append(cluster.register_object(manifest, self, self._prerequisites))
        for manifest in access.secrets:
            namespace_resources = self._resources_by_namespace[ObjectKey.from_object(manifest).namespace]
            secret = cluster.register_object(manifest, self, self._wait_for_resources(namespace_resources))
            namespace_resources.append(secret)

        resources = [*namespace_resources for namespace_resources in self._resources_by_namespace.values()]
        if access.service_accounts or access.default_account_manifests:
            resources.append(self._register_accounts(name, args, resources))

        poller = HealthPoller(self, cluster, "operator", args.timeout)
        self.ready = poller.wait_for_manifests(resources, access.external_secrets)
        self.namespaces = self._resolve_when_ready(namespace_names)
        self.secret_name = self._resolve_when_ready(access.secret_name)
        self.register_outputs({"namespaces": self.namespaces, "secretName": self.secret_name})

    def wait_for_namespace(self, namespace: str) -> Ready:
        """Like `ready`, but resolve only to the resources of `namespace` and to the step's own prerequisites."""
        namespace_ready = self.ready.apply(lambda _resources: self._resources_by_namespace.get(namespace, []))
        return wait_until_ready(self._prerequisites, namespace_ready)

    def _wait_for_resources(self, resources: Sequence[pulumi.Resource]) -> Ready:
        """Wait for the step's prerequisites, and for a copy of `resources`, which the caller goes on to extend."""
        return wait_until_ready(self._prerequisites, wait_until_registered(list(resources)))

    def _register_accounts(
        self, name: str, args: PullSecretsArgs, dependencies: Sequence[pulumi.Resource]
    ) -> pulumi.Resource:
        access = args.access
        properties = AccountsProperties(
            connection=args.cluster.connection,
            secret_name=access.secret_name,
            service_accounts=["/".join(account) for account in access.service_accounts],
            default_account_manifests=["/".join(account) for account in access.default_account_manifests],
        )
        options = pulumi.ResourceOptions(parent=self, depends_on=self._wait_for_resources(dependencies))
        resource = register_dynamic_resource(AccountsProvider(), "Accounts", name, properties.to_state(), options)
        patched_accounts = [*access.service_accounts, *access.default_account_manifests]
        for namespace in {namespace for namespace, _ in patched_accounts}:
            self._resources_by_namespace[namespace].append(resource)
        return resource
