"""Registration of manifests in waves, each of which is written after the one before."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

import pulumi

from sealift.components.dependencies import wait_until_registered
from sealift.components.health_poll import HealthPoller, RegisteredObject
from sealift.components.step import Ready
from sealift.core.fields import iter_leaves
from sealift.kubernetes.objects import KubernetesObject, ObjectKey


def apply_waves(
    poller: HealthPoller,
    waves: Sequence[Sequence[KubernetesObject]],
    get_prerequisites: Callable[[KubernetesObject], Ready],
    *,
    is_last: bool = True,
) -> Ready:
    """Register `waves` in the step and the cluster of `poller`, and return an output that waits for their health.

    `get_prerequisites` returns what a manifest waits for in addition to the previous wave. `is_last` is whether the
    step is ready after these waves.
    """
    return apply_phases(poller, [waves], get_prerequisites, is_last=is_last)


def apply_phases(
    poller: HealthPoller,
    phases: Sequence[Sequence[Sequence[KubernetesObject]]],
    get_prerequisites: Callable[[KubernetesObject], Ready],
    *,
    is_last: bool = True,
) -> Ready:
    """Like `apply_waves` for the waves of all `phases`, but each phase must be healthy before the next one starts."""
    resources: list[pulumi.Resource] = []
    name_index = _NameIndex()
    unchecked_objects: list[RegisteredObject] = []
    previous_wave_ready = wait_until_registered([])
    for wave_index, wave in [*enumerate(filter(None, phase)) for phase in phases]:
        follows_phase = wave_index == 0 and bool(unchecked_objects)
        if follows_phase or _needs_healthy_predecessors(wave, unchecked_objects):
            previous_wave_ready = poller.wait_for_objects(list(resources), unchecked_objects, is_last=False)
            unchecked_objects = []
        barrier = asyncio.ensure_future(previous_wave_ready.future())

        wave_resources = []
        for manifest in wave:
            referenced_resources = name_index.find_referenced_resources(manifest)
            depends_on = _combine_dependencies(barrier, get_prerequisites(manifest), referenced_resources)
            wave_resources.append(poller.cluster.register_object(manifest, poller.step, depends_on))

        for manifest, resource in zip(wave, wave_resources, strict=True):
            name_index.add_object(manifest, resource)
            unchecked_objects.append((manifest, resource))
        resources.extend(wave_resources)
        previous_wave_ready = wait_until_registered(wave_resources)
    return poller.wait_for_objects(resources, unchecked_objects, is_last=is_last)


class _NameIndex:
    """The resources of earlier waves, by the name with which a manifest refers to them.

    An object depends only on those that it names. Depending on all would make the state grow quadratically.
    """

    def __init__(self) -> None:
        self._resources: dict[tuple[str, str], list[pulumi.Resource]] = defaultdict(list)

    def add_object(self, manifest: KubernetesObject, resource: pulumi.Resource) -> None:
        """Index `resource` by the name of `manifest`, or for a CRD by the kind that it defines."""
        key = ObjectKey.from_object(manifest)
        name = manifest["spec"]["names"]["kind"] if key.kind == "CustomResourceDefinition" else key.name
        self._resources[key.namespace, name].append(resource)

    def find_referenced_resources(self, manifest: KubernetesObject) -> list[pulumi.Resource]:
        """Return the resources, in cluster scope or in the same namespace, whose name is a value in `manifest`."""
        string_values = sorted({value for _, value in iter_leaves(manifest) if isinstance(value, str)})
        namespaces = {"", ObjectKey.from_object(manifest).namespace}
        return [*self._resources.get((namespace, value), ()) for namespace in namespaces for value in string_values]


def _needs_healthy_predecessors(wave: Sequence[KubernetesObject], earlier_objects: Sequence[RegisteredObject]) -> bool:
    """Return whether `wave` must wait for the health of `earlier_objects`, and not only until they are written.

    That is the exception, because most objects cannot become ready before later ones exist.
    """
    has_runtime_operation = any(manifest["kind"] == "RuntimeOperation" for manifest in wave)
    follows_crd = any(manifest["kind"] == "CustomResourceDefinition" for manifest, _ in earlier_objects)
    return has_runtime_operation or follows_crd


def _combine_dependencies(
    barrier: Awaitable[object], prerequisites: Ready, referenced_resources: list[pulumi.Resource]
) -> Ready:
    """Return the dependencies of one object, which resolve after `barrier`."""

    # A coroutine, because `apply` would record each resource behind `barrier` as a dependency.
    async def resolve_dependencies() -> list[pulumi.Resource]:
        await barrier
        prerequisite_resources = await prerequisites.future() or []
        return [*prerequisite_resources, *referenced_resources]

    return pulumi.Output.from_input(resolve_dependencies())
