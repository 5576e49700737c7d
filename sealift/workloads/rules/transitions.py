"""Changes between two versions of an object that the webhooks of Knative deny."""

import copy
from collections.abc import Iterator
from typing import Any

from sealift.core.fields import format_field_path, get_field
from sealift.kubernetes.kinds import SERVING_GROUP, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.revision_defaults import set_container_defaults

_REVISION_NAME_PATH = ("spec", "template", "metadata", "name")
_BROKER_CLASS_PATH = ("metadata", "annotations", "eventing.knative.dev/broker.class")
_IMMUTABLE_FIELDS = {
    ("eventing.knative.dev", "Broker"): (_BROKER_CLASS_PATH, ("spec", "config")),
    ("eventing.knative.dev", "Trigger"): (("spec", "broker"),),
    ("messaging.knative.dev", "Channel"): (("spec", "channelTemplate"),),
    ("messaging.knative.dev", "Subscription"): (("spec", "channel"),),
    (SERVING_GROUP, "Revision"): (("spec",),),
}


def check_transition(old_manifest: KubernetesObject, new_manifest: KubernetesObject) -> Iterator[Violation]:
    """Yield a violation for each change from `old_manifest` to `new_manifest` that Knative's webhooks deny.

    Both manifests are planned versions of one object, with the mirror's image addresses. Messages omit their values.
    """
    group_kind = get_group_kind(new_manifest)
    if group_kind[0] == SERVING_GROUP:
        yield from _check_revision_name_reuse(old_manifest, new_manifest)
    for path in _IMMUTABLE_FIELDS.get(group_kind, ()):
        old_value = get_field(old_manifest, *path)
        new_value = get_field(new_manifest, *path)
        if _has_conflict(old_value, new_value):
            message = (
                f"{format_field_path(path)} of a {new_manifest['kind']} is immutable, so Knative denies the update"
            )
            hint = "Restore the value, or rename the object, which replaces it."
            yield Violation(path, message, hint, "immutable-knative-field")


def _check_revision_name_reuse(old_manifest: KubernetesObject, new_manifest: KubernetesObject) -> Iterator[Violation]:
    revision_name = get_field(new_manifest, *_REVISION_NAME_PATH)
    if not revision_name or revision_name != get_field(old_manifest, *_REVISION_NAME_PATH):
        return
    stored_template = copy.deepcopy(old_manifest["spec"]["template"])
    set_container_defaults(stored_template)
    new_template = new_manifest["spec"]["template"]
    if old_manifest == new_manifest or new_template == stored_template:
        return
    if new_template == old_manifest["spec"]["template"]:
        message = (
            f"the containers of the revision {revision_name} omit Serving's defaults, so Serving denies any update"
        )
        hint = "Change or remove `spec.template.metadata.name`."
    else:
        message = f"spec.template changes but keeps the revision name {revision_name}, so Serving denies the update"
        hint = "Change or remove `spec.template.metadata.name`. A new image digest is also a change of the template."
    yield Violation(_REVISION_NAME_PATH, message, hint, "reused-revision-name")


def _has_conflict(old_value: Any, new_value: Any) -> bool:
    """Return whether both values set a field differently. An omitted field can have the other's value by default."""
    if isinstance(old_value, dict) and isinstance(new_value, dict):
        return any(_has_conflict(value, new_value.get(field)) for field, value in old_value.items())
    return old_value is not None and new_value is not None and old_value != new_value
