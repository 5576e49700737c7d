"""Charts, and the manifests in `prerequisites/`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pulumi

from sealift.cluster.chart_releases import resolve_chart_event
from sealift.cluster.client import ClusterUnreachableError
from sealift.components.cluster import Cluster
from sealift.components.dependencies import (
    Prerequisite,
    wait_for_prerequisites,
    wait_until_ready,
    wait_until_registered,
)
from sealift.components.dynamic_resource import register_dynamic_resource
from sealift.components.health_poll import HealthPoller
from sealift.components.pull_secrets import PullSecrets
from sealift.components.run_cache import cache_per_run
from sealift.components.step import Ready, Step
from sealift.components.threads import translate_errors
from sealift.components.waves import apply_phases
from sealift.core.errors import Finding
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.groups import PlannedGroup
from sealift.plan.model import Plan
from sealift.provider import RecordProvider
from sealift.provider.properties import PROPERTIES_FORMAT_VERSION


@dataclass(frozen=True, kw_only=True)
class PrerequisitesArgs:
    """The arguments of `Prerequisites`.

    Attributes:
        cluster: The cluster to install into.
        groups: `plan.prerequisites`, or `plan.workload_charts`.
        pull_secrets: The step that creates the namespaces and their pull secret.
        mirrors: The steps that mirror the groups' images.
        timeout: The number of seconds to wait for each hook, and for the other objects of each group.
        after: Further prerequisites. For `plan.workload_charts`, list Serving, Eventing and the Runtime Component
            Operator.
    """

    cluster: Cluster
    groups: Sequence[PlannedGroup]
    pull_secrets: PullSecrets
    mirrors: Sequence[Step | None]
    timeout: float = 300
    after: Sequence[Prerequisite] = ()


class Prerequisites(Step):
    """Applies charts and `prerequisites/` in order. Each group is healthy before the next one starts.

    Attributes:
        chart_versions: The version of each chart, by release name.
    """

    chart_versions: pulumi.Output[dict[str, str]]

    def __init__(self, name: str, args: PrerequisitesArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Prerequisites", name, opts, args.cluster)
        self._args = args
        _get_registered_group_names(args.cluster).update(group.name for group in args.groups)
        with translate_errors():
            groups = self._resolve_chart_events()

        self.ready = wait_for_prerequisites(self, *args.mirrors, *args.after)
        for group in groups:
            self.ready = self._apply_group(f"{name}/{group.name}", group, self.ready)
        versions = {group.chart.name: group.chart.version for group in groups if group.chart}
        self.chart_versions = self._resolve_when_ready(versions)
        self.register_outputs({"chartVersions": self.chart_versions})

    def _resolve_chart_events(self) -> Sequence[PlannedGroup]:
        snapshot = self._args.cluster.create_snapshot()
        try:
            return [resolve_chart_event(group, snapshot) for group in self._args.groups]
        except ClusterUnreachableError:
            if pulumi.runtime.is_dry_run():
                return self._args.groups
            raise

    def _apply_group(self, barrier_name: str, group: PlannedGroup, prerequisites: Ready) -> Ready:
        """Register `group`, and return an output that resolves to one resource that depends on all of its objects.

        Later objects depend on that barrier. Depending on each object would make the state grow quadratically.
        """
        args = self._args

        def get_prerequisites(manifest: KubernetesObject) -> Ready:
            namespace = ObjectKey.from_object(manifest).namespace
            return wait_until_ready(prerequisites, args.pull_secrets.wait_for_namespace(namespace))

        timeout_key = "operator" if group.stage == "prerequisites" else "workloads"
        poller = HealthPoller(self, args.cluster, timeout_key, args.timeout)
        group_ready = apply_phases(poller, group.phases, get_prerequisites, is_last=group.name == args.groups[-1].name)
        options = pulumi.ResourceOptions(parent=self, depends_on=group_ready)
        properties = {"format": PROPERTIES_FORMAT_VERSION}
        barrier = register_dynamic_resource(RecordProvider(), "Barrier", barrier_name, properties, options)
        return wait_until_registered([barrier])


@dataclass(frozen=True)
class GroupCoverage:
    """Detects a program that omits a plan's groups, and would therefore skip or delete them and still succeed."""

    plan: Plan
    registered_names: set[str]

    @classmethod
    def from_cluster(cls, plan: Plan, cluster: Cluster) -> Self:
        """Return the coverage of `plan` by the `Prerequisites` of `cluster`, including those that are created later."""
        return cls(plan, _get_registered_group_names(cluster))

    def check_groups_registered(self) -> Iterator[Finding]:
        """Yield a finding if no `Prerequisites` has registered one of the plan's groups."""
        missing_titles = [group.title for group in self.plan.groups if group.name not in self.registered_names]
        if missing_titles:
            yield Finding(
                "__main__.py",
                f"the program does not deploy these parts of the contents: {', '.join(missing_titles)}",
                "Replace the program with `import pulumi; from sealift.components import deploy_stack;"
                " pulumi.run(deploy_stack)`, or add a `Prerequisites` component to it, as in docs/components.md.",
                code="prerequisites-not-deployed",
            )


@cache_per_run
def _get_registered_group_names(_cluster: Cluster) -> set[str]:
    return set()
