"""A resource hook that delays the creation of an object until the object that it replaces is gone.

With `skipAwait`, the provider does not wait for the foreground deletion of the kinds below. It would then apply the
replacement to the terminating object, which either rejects the immutable fields or is deleted with the new ones.
"""

import time
from threading import Event

import pulumi

from sealift.cluster.client import ClusterClient
from sealift.components.resource_names import get_hooked_object
from sealift.components.threads import get_cancellation, run_in_thread
from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, is_terminating

UNAWAITED_DELETION_KINDS = frozenset(
    [
        ("", "Pod"),
        ("", "ReplicationController"),
        ("apps", "DaemonSet"),
        ("apps", "Deployment"),
        ("apps", "StatefulSet"),
        ("batch", "Job"),
    ]
)

_TIMEOUT_SECONDS = 600  # The provider's own timeout for the deletion of any other kind.
_POLL_INTERVAL_SECONDS = 0.25


def create_deletion_hook(base_name: str, client: ClusterClient) -> pulumi.ResourceHook:
    """Return the `before_create` hook for the objects of `UNAWAITED_DELETION_KINDS` in the cluster of `client`."""

    async def wait_for_hooked_object(hook_args: pulumi.ResourceHookArgs) -> None:
        object_reference = get_hooked_object(hook_args)
        await run_in_thread(lambda: _wait_for_deletion(client, object_reference, get_cancellation().event))

    return pulumi.ResourceHook(f"{base_name}-wait-for-deletion", wait_for_hooked_object)


def _wait_for_deletion(client: ClusterClient, object_reference: KubernetesObject, cancelled: Event) -> None:
    """Return when the cluster has no terminating object `object_reference`."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while is_terminating(client.request_object("GET", object_reference)):
        if time.monotonic() >= deadline or cancelled.wait(_POLL_INTERVAL_SECONDS):
            raise SealiftError(
                ObjectKey.from_object(object_reference),
                "the previous object with this name is still terminating",
                "Check its finalizers and its pods. When it is gone, rerun `pulumi up`.",
                code="object-terminating",
            )
