"""The Runtime Component Operator."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite, wait_for_prerequisites, wait_until_ready
from sealift.components.health_poll import HealthPoller
from sealift.components.pull_secrets import PullSecrets
from sealift.components.step import Ready, Step
from sealift.components.waves import apply_waves
from sealift.kubernetes.objects import KubernetesObject, ObjectKey


@dataclass(frozen=True, kw_only=True)
class RuntimeComponentOperatorArgs:
    """The arguments of `RuntimeComponentOperator`.

    Attributes:
        cluster: The cluster to install into.
        waves: The operator's manifests, from `plan.rco`.
        pull_secrets: The step that creates the namespace and its pull secret.
        mirror: The step that mirrors the operator's image, or None if another stack does.
        knative: The Serving and Eventing steps. The operator watches Knative Services only if their API exists when
            it starts.
        version: The value of the output `version`, from `plan.rco_version`.
        timeout: The number of seconds to wait for the operator's pod.
        after: Further prerequisites.
    """

    cluster: Cluster
    waves: Sequence[Sequence[KubernetesObject]]
    pull_secrets: PullSecrets
    mirror: Step | None
    knative: Sequence[Step | None]
    version: str | None = None
    timeout: float = 300
    after: Sequence[Prerequisite] = ()


class RuntimeComponentOperator(Step):
    """Installs the Runtime Component Operator.

    Attributes:
        version: The `version` in the arguments.
        namespace: The namespace of the operator's Deployment, or None if `waves` has no Deployment.
    """

    version: pulumi.Output[str | None]
    namespace: pulumi.Output[str | None]

    def __init__(
        self, name: str, args: RuntimeComponentOperatorArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("RuntimeComponentOperator", name, opts, args.cluster)
        prerequisites = wait_for_prerequisites(self, *args.after)

        def get_prerequisites(manifest: KubernetesObject) -> Ready:
            key = ObjectKey.from_object(manifest)
            pod_prerequisites = [args.mirror, *args.knative] if key.kind == "Deployment" else []
            namespace_ready = args.pull_secrets.wait_for_namespace(key.namespace)
            return wait_until_ready(prerequisites, namespace_ready, *pod_prerequisites)

        poller = HealthPoller(self, args.cluster, "operator", args.timeout)
        self.ready = apply_waves(poller, args.waves, get_prerequisites)
        self.version = self._resolve_when_ready(args.version)
        self.namespace = self._resolve_when_ready(_find_deployment_namespace(args.waves))
        self.register_outputs({"version": self.version, "namespace": self.namespace})


def _find_deployment_namespace(waves: Sequence[Sequence[KubernetesObject]]) -> str | None:
    keys = [ObjectKey.from_object(manifest) for wave in waves for manifest in wave]
    return next((key.namespace for key in keys if key.kind == "Deployment"), None)
