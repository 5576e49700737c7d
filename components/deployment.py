"""sealift's own program: every component of one plan, in dependency order."""

import gc
import signal
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pulumi

from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite, wait_until_ready
from sealift.components.destroy_guard import DestroyGuard
from sealift.components.engine import find_engine
from sealift.components.image_mirror import ImageMirror, ImageMirrorArgs
from sealift.components.knative import KnativeArgs, KnativeEventing, KnativeServing
from sealift.components.knative_operator import KnativeOperator, KnativeOperatorArgs
from sealift.components.mirror_record import record_mirrored_images
from sealift.components.preflight import Preflight
from sealift.components.prerequisites import Prerequisites, PrerequisitesArgs
from sealift.components.program import load_plan
from sealift.components.pull_secrets import PullSecrets, PullSecretsArgs
from sealift.components.resource_names import validate_prefix
from sealift.components.runtime_component_operator import RuntimeComponentOperator, RuntimeComponentOperatorArgs
from sealift.components.stack_outputs import export_contract
from sealift.components.step import Ready
from sealift.components.workloads import Workloads, WorkloadsArgs
from sealift.config.site import ClusterConfig
from sealift.fleet import CONTRACT_OUTPUT_NAME
from sealift.plan.model import KnativeInstallation, Plan
from sealift.supply import Supply

# Each resource allocates hundreds of objects that live until the program exits, so frequent collections free nothing.
_GC_THRESHOLD = 100_000


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """The components of one plan. A component that the plan does not need is None, as is `cluster` for `mirrorOnly`.

    It is not a component itself, because a parent would change every URN.

    Attributes:
        ready: Resolves when every component is ready. Pass it to `depends_on` or `after`.
        contract: The exported stack output.
    """

    ready: Ready
    contract: pulumi.Output[Any]
    platform_mirror: ImageMirror | None
    workload_mirror: ImageMirror | None
    cluster: Cluster | None = None
    preflight: Preflight | None = None
    pull_secrets: PullSecrets | None = None
    prerequisites: Prerequisites | None = None
    operator: KnativeOperator | None = None
    serving: KnativeServing | None = None
    eventing: KnativeEventing | None = None
    rco: RuntimeComponentOperator | None = None
    workload_charts: Prerequisites | None = None
    workloads: Workloads | None = None


async def deploy_stack() -> None:
    """Deploy the running stack's plan. This is a whole Pulumi program: pass it to `pulumi.run`.

    If the Pulumi CLI started this process, the function also resets its SIGINT handler and tunes its garbage collector.
    """
    _configure_own_process()
    deployment = deploy_plan(await load_plan())
    await deployment.contract.future()  # The SDK's own wait at exit takes quadratic time in the number of resources.


def deploy_plan(plan: Plan, *, resource_name_prefix: str = "", after: Sequence[Prerequisite] = ()) -> Deployment:
    """Register every component of `plan`, enclosed by `Preflight` and `DestroyGuard`, and export its contract.

    Args:
        plan: The result of `load_plan`.
        resource_name_prefix: Distinguishes the plans of one program, and cannot change after the first update. With
            "east", the components are named `east-serving` and so on, and the stack output is `sealift-east`.
        after: The prerequisites of the first component.
    """
    validate_prefix(resource_name_prefix)
    deployer = _Deployer(plan, resource_name_prefix)
    if plan.site.cluster is None:
        return deployer.deploy_mirrors(after)
    return deployer.deploy_cluster(plan.site.cluster, after)


def _configure_own_process() -> None:
    """Do nothing in a process that belongs to someone else: an inline program's, or a test's."""
    engine = find_engine()
    if engine is None or engine.is_inline:
        return
    gc.set_threshold(_GC_THRESHOLD)
    # Pulumi interrupts the program on Ctrl-C and after a failed step. Python's handler would print a traceback.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_DFL)


class _Deployer:
    """Creates the components of one plan. Their names are in users' state."""

    def __init__(self, plan: Plan, prefix: str) -> None:
        self._plan = plan
        self._prefix = prefix
        self._timeouts = plan.site.timeouts
        self._supply = Supply(plan)
        self._output_name = f"{CONTRACT_OUTPUT_NAME}-{prefix}" if prefix else CONTRACT_OUTPUT_NAME

    def deploy_mirrors(self, after: Sequence[Prerequisite]) -> Deployment:
        """Deploy a plan that has no cluster."""
        platform_mirror, workload_mirror = self._create_mirrors(after)
        ready = wait_until_ready(*after, platform_mirror, workload_mirror)
        contract = export_contract(self._plan, [ready], output_name=self._output_name)
        return Deployment(
            ready=ready, contract=contract, platform_mirror=platform_mirror, workload_mirror=workload_mirror
        )

    def deploy_cluster(self, cluster_config: ClusterConfig, after: Sequence[Prerequisite]) -> Deployment:
        """Deploy a plan to the cluster of `cluster_config`."""
        plan = self._plan
        cluster = self._connect_cluster(cluster_config)
        preflight = Preflight(self._add_prefix("preflight"), plan, cluster, self._supply, after=after)
        platform_mirror, workload_mirror = self._create_mirrors([preflight])
        pull_secrets_args = PullSecretsArgs(
            cluster=cluster, access=plan.access, timeout=self._timeouts.operator, after=[preflight]
        )
        pull_secrets = PullSecrets(self._add_prefix("pull-secrets"), pull_secrets_args)

        prerequisites = None
        if plan.prerequisites:
            prerequisites_args = PrerequisitesArgs(
                cluster=cluster,
                groups=plan.prerequisites,
                pull_secrets=pull_secrets,
                mirrors=[platform_mirror],
                timeout=self._timeouts.operator,
            )
            prerequisites = Prerequisites(self._add_prefix("prerequisites"), prerequisites_args)

        operator = None
        if plan.operator:
            operator_args = KnativeOperatorArgs(
                cluster=cluster,
                release=plan.operator,
                pull_secrets=pull_secrets,
                mirror=platform_mirror,
                timeout=self._timeouts.operator,
                after=[prerequisites],
            )
            operator = KnativeOperator(self._add_prefix("knative-operator"), operator_args)

        def create_knative_args(installation: KnativeInstallation, timeout: float) -> KnativeArgs:
            return KnativeArgs(
                cluster=cluster,
                install=installation,
                operator=operator,
                pull_secrets=pull_secrets,
                mirror=platform_mirror,
                timeout=timeout,
                after=[prerequisites],
            )

        serving = None
        if plan.serving:
            serving_args = create_knative_args(plan.serving, self._timeouts.serving)
            serving = KnativeServing(self._add_prefix("serving"), serving_args)

        eventing = None
        if plan.eventing:
            eventing_args = create_knative_args(plan.eventing, self._timeouts.eventing)
            eventing = KnativeEventing(self._add_prefix("eventing"), eventing_args)

        rco = None
        if plan.rco:
            rco_args = RuntimeComponentOperatorArgs(
                cluster=cluster,
                waves=plan.rco,
                pull_secrets=pull_secrets,
                mirror=platform_mirror,
                knative=[serving, eventing],
                version=plan.rco_version,
                timeout=self._timeouts.operator,
                after=[prerequisites],
            )
            rco = RuntimeComponentOperator(self._add_prefix("rco"), rco_args)

        workload_charts = None
        if plan.workload_charts:
            charts_args = PrerequisitesArgs(
                cluster=cluster,
                groups=plan.workload_charts,
                pull_secrets=pull_secrets,
                mirrors=[platform_mirror, workload_mirror],
                timeout=self._timeouts.workloads,
                after=[prerequisites, serving, eventing, rco],
            )
            workload_charts = Prerequisites(self._add_prefix("workload-charts"), charts_args)

        workloads = None
        if plan.workloads and any(plan.workloads.waves):
            workloads_args = WorkloadsArgs(
                cluster=cluster,
                workloads=plan.workloads,
                registry=plan.registry,
                pull_secrets=pull_secrets,
                mirrors=[platform_mirror, workload_mirror],
                platform=[serving, eventing, rco],
                timeout=self._timeouts.workloads,
                after=[prerequisites, workload_charts],
            )
            workloads = Workloads(self._add_prefix("workloads"), workloads_args)

        platform_steps = [pull_secrets, prerequisites, operator, serving, eventing, rco]
        steps = [platform_mirror, workload_mirror, *platform_steps, workload_charts, workloads]
        destroy_guard = DestroyGuard(self._add_prefix("destroy-guard"), plan, cluster, preflight, steps)
        return Deployment(
            ready=destroy_guard.ready,
            contract=export_contract(plan, [destroy_guard], cluster, output_name=self._output_name),
            cluster=cluster,
            preflight=preflight,
            platform_mirror=platform_mirror,
            workload_mirror=workload_mirror,
            pull_secrets=pull_secrets,
            prerequisites=prerequisites,
            operator=operator,
            serving=serving,
            eventing=eventing,
            rco=rco,
            workload_charts=workload_charts,
            workloads=workloads,
        )

    def _add_prefix(self, name: str) -> str:
        return f"{self._prefix}-{name}" if self._prefix else name

    def _connect_cluster(self, cluster_config: ClusterConfig) -> Cluster:
        hub = None
        if hub_config := self._plan.site.hub:
            # The hub's one resource for this spoke cannot also be in the spoke, so the two can share a prefix.
            hub = Cluster.connect(self._add_prefix("hub"), hub_config, resource_name_prefix=self._prefix)
        return Cluster.connect(
            self._add_prefix("cluster"),
            cluster_config,
            hub=hub,
            mirror=self._plan.registry.url,
            resource_name_prefix=self._prefix,
        )

    def _create_mirrors(self, after: Sequence[Prerequisite]) -> tuple[ImageMirror | None, ImageMirror | None]:
        """Return the platform's mirror and the workloads' mirror. Knative installs while the second one uploads."""
        platform_mirror = self._create_mirror("platform", after)
        workload_mirror = self._create_mirror("workloads", [*after, platform_mirror])
        return platform_mirror, workload_mirror

    def _create_mirror(self, group: str, after: Sequence[Prerequisite]) -> ImageMirror | None:
        """Return the mirror of the image group `group`, or None if the group is empty or another stack mirrors it."""
        plan = self._plan
        if plan.site.registry.mirrored_by or not plan.images[group]:
            return None
        is_last_group = group == "workloads" or not plan.images["workloads"]
        args = ImageMirrorArgs(
            pins=plan.images[group],
            nearby=plan.pins,
            registry=plan.registry,
            source=lambda: self._supply.store,
            on_mirrored=(lambda: record_mirrored_images(plan)) if is_last_group else None,
            after=after,
        )
        return ImageMirror(self._add_prefix(group), args)
