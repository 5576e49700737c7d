"""The Knative Operator, as a Helm release."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_kubernetes as k8s

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.health.readiness import OPERATOR_DEPLOYMENTS
from sealift.cluster.helm_release import find_release_drift
from sealift.cluster.repairs import prepare_helm_operation
from sealift.cluster.snapshot import ClusterSnapshot, is_managed_by_sealift
from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite, wait_for_prerequisites, wait_until_ready
from sealift.components.health_poll import HealthPoller
from sealift.components.pull_secrets import PullSecrets
from sealift.components.step import Step
from sealift.components.threads import run_in_thread, translate_errors
from sealift.components.waves import apply_waves
from sealift.knative.operator_chart import OPERATOR_CHART_NAME
from sealift.knative.specs import OPERATOR_NAMESPACE
from sealift.kubernetes.objects import KubernetesObject
from sealift.plan.model import HelmRelease

_RELEASE_DESCRIPTION = "Applied by sealift"


@dataclass(frozen=True, kw_only=True)
class KnativeOperatorArgs:
    """The arguments of `KnativeOperator`.

    Attributes:
        cluster: The cluster to install into.
        release: The chart and its values, from `plan.operator`.
        pull_secrets: The step that creates the namespace and its pull secret.
        mirror: The step that mirrors the operator's images, or None if another stack does.
        timeout: The number of seconds to wait for the operator's pods.
        after: Further prerequisites.
    """

    cluster: Cluster
    release: HelmRelease
    pull_secrets: PullSecrets
    mirror: Step | None
    timeout: float = 300
    after: Sequence[Prerequisite] = ()


class KnativeOperator(Step):
    """Installs the Knative Operator's Helm chart.

    It takes over an existing release of the same name and deletes that release's history, so run `Preflight` first.

    Attributes:
        version: The version of the operator.
        namespace: The namespace of its pods.
    """

    version: pulumi.Output[str]
    namespace: pulumi.Output[str]

    def __init__(self, name: str, args: KnativeOperatorArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("KnativeOperator", name, opts, args.cluster)
        cluster = args.cluster
        with translate_errors():
            managed_crds, has_drifted = _inspect_cluster(args.release, cluster.create_snapshot())

        poller = HealthPoller(self, cluster, "operator", args.timeout)
        namespace_ready = args.pull_secrets.wait_for_namespace(OPERATOR_NAMESPACE)
        prerequisites = wait_for_prerequisites(self, args.mirror, namespace_ready, *args.after)
        # The operator watches ClusterProfiles only if their CRD exists when it starts.
        crds_ready = apply_waves(poller, [managed_crds], lambda _manifest: prerequisites, is_last=False)

        # Only a changed input makes Pulumi run Helm again.
        description = f"{_RELEASE_DESCRIPTION} at {time.time():.0f}" if has_drifted else _RELEASE_DESCRIPTION
        hooks = pulumi.ResourceHookBinding(
            before_create=[_create_helm_hook(cluster, f"{name}-before-create", is_install=True)],
            before_update=[_create_helm_hook(cluster, f"{name}-before-update", is_install=False)],
        )
        release = k8s.helm.v3.Release(
            name,
            name=OPERATOR_CHART_NAME,
            namespace=OPERATOR_NAMESPACE,
            chart=args.release.chart,
            values=args.release.values,
            description=description,
            skip_await=True,
            max_history=10,
            opts=pulumi.ResourceOptions(
                parent=self,
                provider=cluster.provider,
                depends_on=wait_until_ready(prerequisites, crds_ready),
                ignore_changes=[] if has_drifted else ["description"],
                hooks=hooks,
            ),
        )

        self.ready = poller.wait_for_manifests([release], OPERATOR_DEPLOYMENTS)
        self.version = self._resolve_when_ready(args.release.version)
        self.namespace = self._resolve_when_ready(OPERATOR_NAMESPACE)
        self.register_outputs({"version": self.version, "namespace": self.namespace})


def _inspect_cluster(release: HelmRelease, snapshot: ClusterSnapshot) -> tuple[list[KubernetesObject], bool]:
    """Return the CRDs of `release` that no other client manages, and whether the live release has drifted."""
    try:
        managed_crds = []
        for crd in release.crds:
            live_crd = snapshot.get_live_object(crd)
            if not live_crd or is_managed_by_sealift(live_crd):
                managed_crds.append(crd)
        return managed_crds, any(find_release_drift(snapshot))
    except ClusterUnreachableError:
        return release.crds, False  # A preview needs no cluster, and Preflight rejects an update without one.


def _create_helm_hook(cluster: Cluster, name: str, *, is_install: bool) -> pulumi.ResourceHook:
    """Return a hook that removes what would make `helm install`, or else `helm upgrade`, fail."""

    async def prepare_cluster(_hook_args: pulumi.ResourceHookArgs) -> None:
        await run_in_thread(lambda: prepare_helm_operation(cluster.client, installing=is_install))

    return pulumi.ResourceHook(cluster.format_hook_name(name), prepare_cluster)
