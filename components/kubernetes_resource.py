"""Registration of a manifest as a Pulumi resource that keeps the identity of its object."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import pulumi
from pydantic import SecretStr

from sealift.cluster.client import FIELD_MANAGER, ClusterClient, ClusterUnreachableError
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.components.deletion_hook import UNAWAITED_DELETION_KINDS, create_deletion_hook
from sealift.components.field_hooks import FieldHooks
from sealift.components.resource_names import format_hook_name, format_resource_name
from sealift.components.run_cache import cache_per_run
from sealift.components.state import StoredObject, find_objects_of_other_clusters, find_stored_objects
from sealift.components.threads import translate_errors
from sealift.core.errors import SealiftError
from sealift.core.fields import merge_mappings
from sealift.kubernetes.immutable_fields import get_replace_on_changes
from sealift.kubernetes.objects import RETAINED_KINDS, KubernetesObject, ObjectKey
from sealift.plan.groups import has_keep_policy

type DependsOn = pulumi.Input[Sequence[pulumi.Resource]]

_PROVIDER_ANNOTATIONS = {
    "pulumi.com/patchFieldManager": FIELD_MANAGER,  # Otherwise an object from a killed run conflicts with itself.
    "pulumi.com/patchForce": "true",  # Preflight has verified that the stack may overwrite the object.
    "pulumi.com/skipAwait": "true",  # The provider's own waits cannot fail early.
}
# The provider copies the live object into the state, and `kubectl apply` copies a Secret's data into an annotation.
# Pulumi can encrypt only top-level outputs, so all of `metadata` is encrypted.
_SECRET_OUTPUTS = ["data", "stringData", "metadata"]


class ObjectRegistrar:
    """Registers the objects of one cluster."""

    def __init__(
        self,
        provider: pulumi.ProviderResource,
        prefix: str,
        client: ClusterClient,
        create_snapshot: Callable[[], ClusterSnapshot],
    ) -> None:
        self.prefix = prefix
        self._provider = provider
        self._create_snapshot = create_snapshot
        hook_base_name = format_hook_name(prefix, provider.pulumi_resource_name)
        self._field_hooks = FieldHooks(hook_base_name, client)
        self._deletion_hook = create_deletion_hook(hook_base_name, client)

    @cached_property
    def initial_snapshot(self) -> ClusterSnapshot | None:
        """The cluster before this update writes to it, or None in a preview that cannot reach the cluster."""
        snapshot = self._create_snapshot()
        try:
            _ = snapshot.uid
        except ClusterUnreachableError:
            if pulumi.runtime.is_dry_run():
                return None
            raise
        return snapshot

    def check_prefix(self, key: ObjectKey) -> None:
        """Raise `pulumi.RunError` if the prefix would make the object `key` ambiguous, or cause its deletion."""
        with translate_errors():
            self._reject_shared_prefix(key)
            if not find_stored_objects(self.prefix, key):
                self._reject_changed_prefix(key)

    def register_object(
        self,
        manifest: KubernetesObject,
        parent: pulumi.Resource,
        depends_on: DependsOn,
        *,
        ignore_changes: list[str] | None = None,
        replace_on_changes: list[str] | None = None,
        before_create: Sequence[pulumi.ResourceHook] = (),
    ) -> pulumi.CustomResource:
        """Register `manifest`. If the state has its object under another API version or parent, update it in place."""
        key = ObjectKey.from_object(manifest)
        self.check_prefix(key)
        stored_objects = find_stored_objects(self.prefix, key)

        resource_name = format_resource_name(self.prefix, key)
        version = manifest["apiVersion"].rpartition("/")[2]
        type_token = f"kubernetes:{key.group or 'core'}/{version}:{key.kind}"
        metadata = merge_mappings({"annotations": _PROVIDER_ANNOTATIONS}, manifest["metadata"])
        inputs = _convert_secrets(manifest | {"metadata": metadata})
        stored_urns = _sort_urns(stored_objects, f"{parent.pulumi_resource_type}${type_token}::{resource_name}")

        is_secret = key.kind == "Secret"
        # Release 0.1.0 did not encrypt `metadata`, and the diff of the update that does would print the old value.
        hides_metadata = is_secret and any(stored_object.exposes_last_applied for stored_object in stored_objects)
        create_options = partial(
            pulumi.ResourceOptions,
            parent=parent,
            provider=self._provider,
            additional_secret_outputs=_SECRET_OUTPUTS if is_secret else None,
            hide_diffs=["metadata"] if hides_metadata else None,
        )
        if key.group_kind in UNAWAITED_DELETION_KINDS:
            before_create = [*before_create, self._deletion_hook]
        hooks = pulumi.ResourceHookBinding.merge(
            pulumi.ResourceHookBinding(before_create=[*before_create]), self._field_hooks.create_binding(key.kind)
        )
        options = create_options(
            aliases=stored_urns[:1],
            depends_on=depends_on,
            retain_on_delete=_is_retained(key) or has_keep_policy(manifest) or None,
            ignore_changes=ignore_changes,
            replace_on_changes=replace_on_changes or get_replace_on_changes(key) or None,
            delete_before_replace=True,
            hooks=hooks,
        )
        resource = pulumi.CustomResource(type_token, resource_name, inputs, options)

        # Release 0.1.0 created a second resource for a new API version or parent. If that update failed, the state has
        # both, and deleting either deletes the object. Once it is retained, the next update drops it from the state.
        for index, duplicate_urn in enumerate(stored_urns[1:], start=1):
            options = create_options(aliases=[duplicate_urn], depends_on=[resource], retain_on_delete=True)
            pulumi.CustomResource(type_token, f"{resource_name} (duplicate {index})", inputs, options)
        return resource

    def _reject_shared_prefix(self, key: ObjectKey) -> None:
        """Raise if another cluster with the same prefix has an object `key`: the state could not tell the two apart."""
        first_registrar = _get_registrars_by_object().setdefault((self.prefix, key), self)
        if first_registrar is not self:
            raise SealiftError(
                key,
                f'two Cluster instances with resource_name_prefix "{self.prefix}" register the object',
                "Create one Cluster for each cluster, and give each a different resource_name_prefix.",
                code="resource-name-prefix-shared",
            )

    def _reject_changed_prefix(self, key: ObjectKey) -> None:
        """Raise if the state has this cluster's object `key` under another prefix, which Pulumi would then delete."""
        for stored_object in find_objects_of_other_clusters(self.prefix, key):
            snapshot = self.initial_snapshot
            if snapshot is None:
                return
            live_object = snapshot.get_object(stored_object.api_version, key.kind, key.namespace, key.name)
            if live_object and live_object["metadata"]["uid"] == stored_object.uid:
                raise SealiftError(
                    key,
                    f'resource_name_prefix is "{self.prefix}"; expected "{stored_object.prefix}", with which the stack'
                    " created the object",
                    "Restore the prefix. Pulumi would treat the new name as a new resource and delete the object.",
                    code="resource-name-prefix-changed",
                )


@cache_per_run
def _get_registrars_by_object() -> dict[tuple[str, ObjectKey], ObjectRegistrar]:
    """Return the registrar of each object that this run has registered, by prefix and key."""
    return {}


def _sort_urns(stored_objects: list[StoredObject], own_urn_suffix: str) -> list[str]:
    """Return the URNs with the resource's own first, because the engine matches that one before any alias."""
    urns = [stored_object.urn for stored_object in stored_objects]
    return sorted(urns, key=lambda urn: not urn.endswith(own_urn_suffix))


def _is_retained(key: ObjectKey) -> bool:
    """Return whether the object stays in the cluster when it leaves the stack."""
    is_created_by_kubernetes = (key.group, key.kind, key.name) == ("", "ServiceAccount", "default")
    return key.kind in RETAINED_KINDS or is_created_by_kubernetes


def _convert_secrets(value: Any) -> Any:
    """Return a copy of `value` in which each `SecretStr` is a Pulumi secret."""
    if isinstance(value, SecretStr):
        return pulumi.Output.secret(value.get_secret_value())
    if isinstance(value, dict):
        return {key: _convert_secrets(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_convert_secrets(child) for child in value]
    return value
