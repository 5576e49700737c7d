"""Finds the changes that the API server will reject, so that `pulumi up` fails."""

from collections.abc import Iterator
from dataclasses import dataclass

from sealift.core.errors import Finding
from sealift.core.fields import format_field_path, get_field
from sealift.kubernetes.immutable_fields import CLUSTER_ASSIGNED_CLAIM_FIELDS, get_rejected_fields
from sealift.kubernetes.objects import RETAINED_KINDS, KubernetesObject, ObjectKey
from sealift.kubernetes.quantity import parse_quantity
from sealift.plan.groups import has_keep_policy
from sealift.plan.model import Plan
from sealift.review.model import Impact
from sealift.review.plan_diff import get_replacing_paths
from sealift.workloads.rules.transitions import check_transition

_STORAGE_REQUEST_PATH = "spec.resources.requests.storage"


@dataclass(frozen=True)
class _ObjectUpdate:
    """An object that both plans contain."""

    key: ObjectKey
    old_object: KubernetesObject
    new_object: KubernetesObject

    @property
    def is_volume_claim(self) -> bool:
        return self.key.group_kind == ("", "PersistentVolumeClaim")

    def get_values(self, dotted_path: str, default: object = None) -> tuple[object, object]:
        """Return the old and the new value at `dotted_path`."""
        path = dotted_path.split(".")
        return get_field(self.old_object, *path, default=default), get_field(self.new_object, *path, default=default)

    def has_changed(self, dotted_path: str, default: object = None) -> bool:
        old_value, new_value = self.get_values(dotted_path, default)
        return old_value != new_value


def find_failed_updates(old_plan: Plan, new_plan: Plan) -> Iterator[Finding]:
    """Yield a finding for each change that the API server or one of Knative's webhooks denies."""
    for update in _iter_updates(old_plan, new_plan):
        for violation in check_transition(update.old_object, update.new_object):
            location = f"{update.key}: {format_field_path(violation.path)}"
            yield Finding(location, violation.message, violation.hint, code=violation.code)
        kind = update.key.kind
        hint = f"Restore the field, or give the {kind} a new name."
        if kind in RETAINED_KINDS:
            hint += f" sealift never deletes a {kind}, so it cannot replace one."
        for path in _find_rejected_paths(update):
            if not _depends_on_cluster(update, path):
                message = f"{path} cannot change, so `pulumi up` will fail"
                yield Finding(str(update.key), message, hint, code="immutable-field-changed")
        if update.is_volume_claim:
            old_size, new_size = update.get_values(_STORAGE_REQUEST_PATH)
            if (parse_quantity(new_size) or 0) < (parse_quantity(old_size) or 0):
                message = f"{_STORAGE_REQUEST_PATH} shrinks from {old_size} to {new_size}, so `pulumi up` will fail"
                yield Finding(str(update.key), message, hint, code="volume-claim-shrinks")


def find_uncertain_updates(old_plan: Plan, new_plan: Plan) -> Iterator[Impact]:
    """Yield a note for each change of a volume claim whose result depends on a value that the cluster assigned."""
    for update in _iter_updates(old_plan, new_plan):
        for path in _find_rejected_paths(update):
            if _depends_on_cluster(update, path):
                yield Impact(
                    t"The update of {update.key} fails unless the cluster has assigned {path} the same value, or none."
                )


def _iter_updates(old_plan: Plan, new_plan: Plan) -> Iterator[_ObjectUpdate]:
    old_objects = {ObjectKey.from_object(manifest): manifest for manifest in old_plan.iter_objects()}
    for manifest in new_plan.iter_objects():
        key = ObjectKey.from_object(manifest)
        if key in old_objects:
            yield _ObjectUpdate(key, old_objects[key], manifest)


def _find_rejected_paths(update: _ObjectUpdate) -> list[str]:
    replacing_paths = get_replacing_paths(update.key, update.old_object, update.new_object)
    changed_paths = [path for path in replacing_paths if update.has_changed(path)]
    is_retained = update.key.kind in RETAINED_KINDS or has_keep_policy(update.old_object)
    if changed_paths and not is_retained:
        return []  # The object is deleted first, so any field can change.
    # A retained object survives its replacement, so Pulumi applies the new manifest to the old object.
    for path, default in get_rejected_fields(update.key, update.old_object).items():
        if update.has_changed(path, default):
            changed_paths.append(path)
    return changed_paths


def _depends_on_cluster(update: _ObjectUpdate, path: str) -> bool:
    old_value, new_value = update.get_values(path)
    is_added = old_value is None and new_value is not None
    return update.is_volume_claim and path in CLUSTER_ASSIGNED_CLAIM_FIELDS and is_added
