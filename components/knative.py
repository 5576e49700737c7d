"""KnativeServing and KnativeEventing, installed by the cluster's own operator or by that of its hub."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from sealift.cluster.repairs import apply_repairs, plan_repairs, trigger_reconcile
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.components.cluster import Cluster
from sealift.components.dependencies import (
    Prerequisite,
    wait_for_prerequisites,
    wait_until_ready,
    wait_until_registered,
)
from sealift.components.health_poll import HealthPoller, PollWrites
from sealift.components.knative_operator import KnativeOperator
from sealift.components.pull_secrets import PullSecrets
from sealift.components.step import Step
from sealift.core.errors import Finding
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.model import KnativeInstallation


@dataclass(frozen=True, kw_only=True)
class KnativeArgs:
    """The arguments of `KnativeServing` and `KnativeEventing`.

    Attributes:
        cluster: The cluster that runs Knative. If it has a `hub`, the Knative resource is created there.
        install: `plan.serving` or `plan.eventing`.
        operator: The cluster's Knative Operator, or None for a spoke.
        pull_secrets: The step that creates the namespace and its pull secret.
        mirror: The step that mirrors Knative's images, or None if another stack does.
        timeout: The number of seconds to wait for Knative's pods.
        after: Further prerequisites.
    """

    cluster: Cluster
    install: KnativeInstallation
    operator: KnativeOperator | None
    pull_secrets: PullSecrets
    mirror: Step | None
    timeout: float = 300
    after: Sequence[Prerequisite] = ()


class _KnativeComponent(Step):
    version: pulumi.Output[str]
    namespace: pulumi.Output[str]

    def __init__(
        self, kind: str, timeout_key: str, name: str, args: KnativeArgs, opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__(kind, name, opts, args.cluster)
        cluster = args.cluster
        manifest = args.install.resource
        namespace = ObjectKey.from_object(manifest).namespace

        prerequisites = wait_for_prerequisites(self, args.pull_secrets.wait_for_namespace(namespace), *args.after)
        supporting_resources = [
            cluster.register_object(supporting_object, self, prerequisites)
            for supporting_object in args.install.supporting_objects
        ]
        # The operator must outlive this resource: nothing else clears its finalizer.
        dependencies = wait_until_ready(
            prerequisites, wait_until_registered(supporting_resources), args.mirror, args.operator
        )
        operator_cluster = cluster.hub or cluster
        resource = operator_cluster.register_object(manifest, self, dependencies)

        poller = HealthPoller(self, cluster, timeout_key, args.timeout)
        self.ready = poller.wait_for_manifests([resource], [manifest], _KnativeRepairer(manifest))
        self.version = self._resolve_when_ready(args.install.version)
        self.namespace = self._resolve_when_ready(namespace)
        self.register_outputs({"version": self.version, "namespace": self.namespace})


class KnativeServing(_KnativeComponent):
    """Installs Knative Serving and its ingress.

    Attributes:
        version: The version of Knative Serving.
        namespace: The namespace of its pods.
    """

    def __init__(self, name: str, args: KnativeArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("KnativeServing", "serving", name, args, opts)


class KnativeEventing(_KnativeComponent):
    """Installs Knative Eventing.

    Attributes:
        version: The version of Knative Eventing.
        namespace: The namespace of its pods.
    """

    def __init__(self, name: str, args: KnativeArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("KnativeEventing", "eventing", name, args, opts)


class _KnativeRepairer(PollWrites):
    """Removes what keeps the operator from installing exactly `manifest`."""

    def __init__(self, manifest: KubernetesObject) -> None:
        self._manifest = manifest
        self._is_first_poll = True

    def write_before_check(self, snapshot: ClusterSnapshot) -> list[Finding]:
        repairs = plan_repairs(self._manifest, snapshot)
        apply_repairs(repairs)
        return [Finding(self._manifest["kind"], repair.description, code=repair.code) for repair in repairs]

    def write_after_check(self, snapshot: ClusterSnapshot, findings: Sequence[Finding]) -> None:
        if findings and self._is_first_poll:
            trigger_reconcile(self._manifest, snapshot)
        self._is_first_poll = False
