"""Resource hooks that keep other clients' fields on an object while Pulumi updates it."""

from collections.abc import Callable

import pulumi

from sealift.cluster.client import ClusterClient
from sealift.cluster.field_managers import (
    build_creation_patch,
    build_protection_patch,
    build_restoration_patch,
    patch_object,
)
from sealift.components.resource_names import get_hooked_object
from sealift.components.threads import run_in_thread
from sealift.kubernetes.objects import KubernetesObject

type PatchBuilder = Callable[[KubernetesObject], KubernetesObject | None]


class FieldHooks:
    """The hooks that all objects of one cluster share. See `sealift.cluster.field_managers` for the reason."""

    def __init__(self, base_name: str, client: ClusterClient) -> None:
        """Register the hooks, with names that start with `base_name`."""
        self._base_name = base_name
        self._client = client
        self._record_creation_hook = self._create_hook("record-creation", build_creation_patch)
        self._protect_fields_hook = self._create_hook("protect-fields", build_protection_patch)
        self._restore_managers_hook = self._create_hook("restore-managers", build_restoration_patch)

    def create_binding(self, kind: str) -> pulumi.ResourceHookBinding:
        """Return the hooks for an object of `kind`."""
        # A retained namespace that returns to the stack exists before Pulumi creates it.
        before_apply = [self._record_creation_hook] if kind == "Namespace" else []
        return pulumi.ResourceHookBinding(
            before_create=[*before_apply],
            before_update=[*before_apply, self._protect_fields_hook],
            after_update=[self._restore_managers_hook],
        )

    def _create_hook(self, name: str, build_patch: PatchBuilder) -> pulumi.ResourceHook:
        async def patch_live_object(hook_args: pulumi.ResourceHookArgs) -> None:
            object_reference = get_hooked_object(hook_args)
            await run_in_thread(lambda: patch_object(self._client, object_reference, build_patch))

        return pulumi.ResourceHook(f"{self._base_name}-{name}", patch_live_object)
