"""The base class of the components."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import pulumi

from sealift.components.cluster import Cluster
from sealift.components.resource_names import format_hook_name, get_hooked_object
from sealift.components.scope import get_scope
from sealift.components.threads import run_in_thread
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

type Ready = pulumi.Output[list[pulumi.Resource]]


class Step(pulumi.ComponentResource):
    """A component that starts after its prerequisites are ready, and signals when it is ready itself.

    Attributes:
        ready: Resolves when the step is healthy, to the resources that a dependent must not outlive. Pass it to
            `depends_on`; depending on the component waits only until its resources are written.
    """

    ready: Ready

    def __init__(
        self, kind: str, name: str, opts: pulumi.ResourceOptions | None, cluster: Cluster | None = None
    ) -> None:
        self._cluster = cluster
        self._scope = get_scope()
        self._deferred_actions: dict[ObjectKey, list[Callable[[], object]]] = defaultdict(list)
        if self._scope.operation.may_skip_resources:
            prefix = cluster.resource_name_prefix if cluster else ""
            hook_name = format_hook_name(prefix, f"{kind}-{name}-before-write")
            self._write_hook = pulumi.ResourceHook(hook_name, self._run_deferred_actions)
            transformations: list[pulumi.ResourceTransformation] = [self._scope.track_resource, self._bind_write_hook]
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(transformations=transformations))
        super().__init__(f"sealift:index:{kind}", name, None, opts)

    def targets_cluster(self, cluster: Cluster) -> bool:
        """Return whether the step installs into `cluster`."""
        return self._cluster is cluster

    def _resolve_when_ready[ValueT](self, value: ValueT) -> pulumi.Output[ValueT]:
        """Return `value` as an output, so that a resource with that input waits for the step and depends on it."""
        return self.ready.apply(lambda _resources: value)

    async def _run_before_write(
        self, manifests: Sequence[KubernetesObject], action: Callable[[list[KubernetesObject]], object]
    ) -> None:
        """Call `action` on a thread with those `manifests` of this step that the operation applies.

        Await it before the manifests are registered. A full update calls `action` now, with all of them. A partial
        update calls it with each one that the engine is about to write. A preview, destroy or refresh never calls it.
        """
        if pulumi.runtime.is_dry_run():
            return
        if self._scope.operation.is_full_update:
            await run_in_thread(partial(action, list(manifests)))
        elif self._scope.operation.is_partial_update:
            for manifest in manifests:
                self._deferred_actions[ObjectKey.from_object(manifest)].append(partial(action, [manifest]))

    def _bind_write_hook(self, child: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        is_kubernetes_object = isinstance(child.props, dict) and "apiVersion" in child.props
        if not is_kubernetes_object:
            return None
        hooks = pulumi.ResourceHookBinding(before_create=[self._write_hook], before_update=[self._write_hook])
        options = pulumi.ResourceOptions.merge(child.opts, pulumi.ResourceOptions(hooks=hooks))
        return pulumi.ResourceTransformationResult(child.props, options)

    async def _run_deferred_actions(self, hook_args: pulumi.ResourceHookArgs) -> None:
        key = ObjectKey.from_object(get_hooked_object(hook_args))
        for action in self._deferred_actions.pop(key, []):
            await run_in_thread(action)
