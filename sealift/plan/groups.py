"""The rendered objects of each chart and of `prerequisites/`, and the order in which they are applied."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Literal

from sealift.config.contents import Stage
from sealift.core.fields import get_field, merge_mappings
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, RBAC_GROUP, get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.workloads.groups import ChartRelease, ManifestGroup
from sealift.workloads.helm_hooks import Hook, HookPhase
from sealift.workloads.renderer import RenderedWorkloads
from sealift.workloads.waves import group_into_waves

type ChartEvent = Literal["install", "upgrade"]
type Phase = list[list[KubernetesObject]]  # Waves, all of whose objects must be healthy before the next phase starts.

CHART_DIGEST_ANNOTATION = "sealift/chart-digest"

_JOB = ("batch", "Job")
_POD = ("", "Pod")
_MAX_JOB_NAME_LENGTH = 63
_POST_HOOK_SUFFIX = "-post"
_SYSTEM_NAMESPACE = "kube-system"


@dataclass(frozen=True, kw_only=True)
class PlannedHook:
    """A rendered Helm hook. `events` contains "install", "upgrade", or both."""

    manifest: KubernetesObject
    phase: HookPhase
    events: frozenset[str]
    weight: int

    @property
    def is_job(self) -> bool:
        """Whether the hook runs to completion."""
        return get_group_kind(self.manifest) == _JOB


@dataclass(frozen=True, kw_only=True)
class PlannedGroup:
    """A chart, or `prerequisites/`.

    Attributes:
        stage: Whether the group is installed before or after the platform.
        manifests: The rendered objects that are neither hooks nor Namespaces.
        hooks: The chart's hooks, by weight and then by name within each phase.
        chart: None for `prerequisites/`.
        event: Whether this revision of the chart is its first, which only the cluster knows. With None, the group
            has the hook Jobs of both events.
    """

    stage: Stage
    manifests: list[KubernetesObject]
    hooks: list[PlannedHook] = field(default_factory=list)
    chart: ChartRelease | None = None
    event: ChartEvent | None = None

    @property
    def name(self) -> str:
        """A name that is unique in the plan, and part of a Pulumi resource's name."""
        return f"chart-{self.chart.name}" if self.chart else "manifests"

    @property
    def title(self) -> str:
        """The heading in `status` and `render`."""
        return f"Chart {self.chart.name} {self.chart.version}" if self.chart else "Prerequisites"

    @cached_property
    def phases(self) -> list[Phase]:
        """The CRDs, the pre hooks, the other objects, the post hooks and the release record, without empty phases."""
        crds = [manifest for manifest in self.manifests if _is_crd(manifest)]
        other_manifests = [manifest for manifest in self.manifests if not _is_crd(manifest)]
        hooks = self._select_hooks()
        phases = [
            group_into_waves(crds),
            *_group_hooks([hook for hook in hooks if hook.phase == "pre"]),
            group_into_waves(other_manifests),
            *_group_hooks([hook for hook in hooks if hook.phase == "post"]),
        ]
        if self.chart:
            phases.append([[create_release_record(self.chart, self.event)]])
        return [phase for phase in phases if phase]

    @property
    def objects(self) -> list[KubernetesObject]:
        """The objects of all `phases`, in order."""
        return [*wave for phase in self.phases for wave in phase]

    def _select_hooks(self) -> list[PlannedHook]:
        """Return one hook for each object, without the Jobs of the other event.

        Other objects stay for both events: Helm keeps a Secret that an install hook created, and the chart may use it.
        """
        hooks_by_key: dict[ObjectKey, PlannedHook] = {}
        for hook in self.hooks:
            if not hook.is_job or self.event is None or self.event in hook.events:
                hooks_by_key.setdefault(ObjectKey.from_object(hook.manifest), hook)
        return list(hooks_by_key.values())


def create_release_record(chart: ChartRelease, event: ChartEvent | None) -> KubernetesObject:
    """Return the ConfigMap that records the last revision of `chart` that became healthy. It is a stored format."""
    data = {"version": chart.version, "digest": chart.digest}
    if event:
        data["event"] = event
    return create_object("v1", "ConfigMap", f"sealift-chart-{chart.name}", chart.namespace, data=data)


def has_keep_policy(manifest: KubernetesObject) -> bool:
    """Return whether `manifest` asks to stay in the cluster when it is removed. A Job must be replaceable."""
    policy = get_field(manifest, "metadata", "annotations", "helm.sh/resource-policy")
    return policy == "keep" and get_group_kind(manifest) != _JOB


def split_into_groups(
    groups: Sequence[ManifestGroup], rendered: RenderedWorkloads
) -> tuple[list[PlannedGroup], RenderedWorkloads]:
    """Distribute `rendered`, which was rendered from all `groups` at once.

    Returns:
        The non-empty groups before the last one, and `rendered` with only the last group's objects in its waves.
    """
    *earlier_groups, _ = groups
    manifests_by_group = _assign_manifests(groups, [*wave for wave in rendered.waves])
    planned_groups = [
        _plan_group(group, manifests_by_group[index])
        for index, group in enumerate(earlier_groups)
        if group.chart or manifests_by_group[index]
    ]
    workload_keys = manifests_by_group[len(earlier_groups)]
    waves = [
        [manifest for manifest in wave if ObjectKey.from_object(manifest) in workload_keys] for wave in rendered.waves
    ]
    namespaces = _list_namespaces(groups, rendered)
    return planned_groups, replace(rendered, namespaces=namespaces, waves=[wave for wave in waves if wave])


def _assign_manifests(
    groups: Sequence[ManifestGroup], manifests: Sequence[KubernetesObject]
) -> dict[int, dict[ObjectKey, KubernetesObject]]:
    """Return `manifests` by the index of their group.

    An object that rendering generated, such as a ServiceAccount, joins the first group that has an object of the same
    namespace and name, or else the last group.
    """
    indexes_by_key: dict[ObjectKey, int] = {}
    indexes_by_name: dict[str, int] = {}
    for index, group in enumerate(groups):
        for document in group.documents:
            key = ObjectKey.from_object(document.data)
            indexes_by_key[key] = index
            indexes_by_name.setdefault(key.namespaced_name, index)

    manifests_by_group: dict[int, dict[ObjectKey, KubernetesObject]] = defaultdict(dict)
    for manifest in manifests:
        key = ObjectKey.from_object(manifest)
        fallback_index = indexes_by_name.get(key.namespaced_name, len(groups) - 1)
        manifests_by_group[indexes_by_key.get(key, fallback_index)][key] = manifest
    return manifests_by_group


def _list_namespaces(groups: Sequence[ManifestGroup], rendered: RenderedWorkloads) -> list[KubernetesObject]:
    """Return the rendered namespaces and that of each chart, which a chart rarely defines.

    Many charts have a Role in `kube-system`. That alone does not make the stack manage the namespace.
    """
    namespaces = {
        group.chart.namespace: create_object("v1", "Namespace", group.chart.namespace)
        for group in groups
        if group.chart
    }
    needs_system_namespace = _SYSTEM_NAMESPACE in namespaces
    for group in groups:
        for document in group.documents:
            key = ObjectKey.from_object(document.data)
            is_chart_rbac = group.chart is not None and key.group == RBAC_GROUP
            if _SYSTEM_NAMESPACE in (key.namespace, key.name) and not is_chart_rbac:
                needs_system_namespace = True
    for manifest in rendered.namespaces:
        name = manifest["metadata"]["name"]
        if name != _SYSTEM_NAMESPACE or needs_system_namespace:
            namespaces[name] = manifest
    return [namespaces[name] for name in sorted(namespaces)]


def _plan_group(group: ManifestGroup, manifests: Mapping[ObjectKey, KubernetesObject]) -> PlannedGroup:
    hook_keys = {ObjectKey.from_object(document.data) for document in group.hook_documents}
    return PlannedGroup(
        stage=group.stage,
        manifests=[manifest for key, manifest in manifests.items() if key not in hook_keys],
        hooks=list(_plan_hooks(group, group.chart, manifests)) if group.chart else [],
        chart=group.chart,
    )


def _plan_hooks(
    group: ManifestGroup, chart: ChartRelease, manifests: Mapping[ObjectKey, KubernetesObject]
) -> Iterator[PlannedHook]:
    earlier_hooks: dict[ObjectKey, Hook] = {}
    for hook in [*group.list_hooks("pre"), *group.list_hooks("post")]:
        key = ObjectKey.from_object(hook.document.data)
        manifest = manifests.get(key)
        if manifest is None:  # A Namespace, which exists before every group.
            continue
        if key.group_kind in (_JOB, _POD):
            runs_twice = key in earlier_hooks and bool(earlier_hooks[key].events & hook.events)
            manifest = _create_hook_job(manifest, chart, name_suffix=_POST_HOOK_SUFFIX if runs_twice else "")
        earlier_hooks[key] = hook
        yield PlannedHook(manifest=manifest, phase=hook.phase, events=hook.events, weight=hook.weight)


def _create_hook_job(manifest: KubernetesObject, chart: ChartRelease, name_suffix: str) -> KubernetesObject:
    """Return the Job or Pod `manifest` as a Job whose spec contains the chart's digest, and so runs once for each."""
    job = manifest
    if get_group_kind(manifest) == _POD:
        metadata = manifest["metadata"]
        pod_metadata = {name: metadata[name] for name in ("labels", "annotations") if name in metadata}
        spec = {"backoffLimit": 0, "template": {"metadata": pod_metadata, "spec": manifest["spec"]}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
    name = job["metadata"]["name"][: _MAX_JOB_NAME_LENGTH - len(name_suffix)] + name_suffix
    template = {"metadata": {"annotations": {CHART_DIGEST_ANNOTATION: chart.digest}}}
    return merge_mappings(job, {"metadata": {"name": name}, "spec": {"template": template}})


def _group_hooks(hooks: Sequence[PlannedHook]) -> Iterator[Phase]:
    """Yield, for each weight, a phase of the objects that are not Jobs, and then one phase for each Job."""
    for _, hooks_of_weight in groupby(hooks, key=lambda hook: hook.weight):
        same_weight_hooks = list(hooks_of_weight)
        yield group_into_waves(hook.manifest for hook in same_weight_hooks if not hook.is_job)
        for hook in same_weight_hooks:
            if hook.is_job:
                yield [[hook.manifest]]


def _is_crd(manifest: KubernetesObject) -> bool:
    return get_group_kind(manifest) == CUSTOM_RESOURCE_DEFINITION
