"""Objects outside the stack that would stop working if a part of the platform were removed."""

import os
from collections.abc import Container, Iterable, Iterator

from sealift.cluster.knative_resources import get_cluster_profile, list_knative_resources, list_remote_installations
from sealift.cluster.snapshot import ClusterSnapshot, is_managed_by_sealift
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.core.formatting import format_truncated_list
from sealift.knative.specs import STACK_ANNOTATION
from sealift.kubernetes.kinds import EVENTING_GROUPS, RCO_GROUP, SERVING_GROUP
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, is_terminating
lazy from sealift.plan.model import Plan

# An environment variable and not a config key, because `pulumi destroy` sees only the config of the last update.
FORCE_REMOVE_VARIABLE = "SEALIFT_FORCE_REMOVE"

# The `parts` property of a Guard stores these names in Pulumi's state.
SERVING_PART = "Serving"
EVENTING_PART = "Eventing"
RCO_PART = "Runtime Component Operator"

_API_GROUPS_BY_PART = {SERVING_PART: (SERVING_GROUP,), EVENTING_PART: EVENTING_GROUPS, RCO_PART: (RCO_GROUP,)}
_PARTS_BY_KIND = {"KnativeServing": SERVING_PART, "KnativeEventing": EVENTING_PART}
_RCO_DEPLOYMENT_NAME = "rco-controller-manager"
_PRERELEASE_VERSIONS = ("v1beta1", "v1alpha1")  # Some kinds are not served in their group's preferred version.
_MAX_LISTED_OBJECT_COUNT = 20
_MAX_OWNER_DEPTH = 5


def check_no_spokes_remain(snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if the hub has resources for spokes. Only its operator can clear their finalizers."""
    remote_installations = list_remote_installations(snapshot)
    if not remote_installations:
        return
    stack_names = {
        get_field(installation, "metadata", "annotations", STACK_ANNOTATION, default="SPOKE_STACK")
        for installation in remote_installations
    }
    commands = ", ".join(f"`pulumi destroy -s {stack_name}`" for stack_name in sorted(stack_names))
    message = f"the operator still manages spokes: {_format_objects(remote_installations)}"
    hint = f"Keep the hub for as long as the spokes need Knative. To retire them too, first run {commands}."
    yield Finding("hub", message, hint, code="hub-has-spokes")


def check_removal(parts: Iterable[str], snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each of `parts` that unmanaged objects depend on, unless `SEALIFT_FORCE_REMOVE` is 1."""
    if os.environ.get(FORCE_REMOVE_VARIABLE) == "1":
        return
    for part in parts:
        objects_by_uid = _list_objects_by_uid(_API_GROUPS_BY_PART[part], snapshot)
        dependents = [
            live_object
            for live_object in objects_by_uid.values()
            if _is_unmanaged_root(live_object, objects_by_uid, snapshot)
        ]
        if dependents:
            yield Finding(
                part,
                f"{part} would be removed, and objects that are not this stack's depend on it:"
                f" {_format_objects(dependents)}",
                f"Keep {part} until their owners have migrated those objects. To remove it anyway and orphan them, run"
                f" with {FORCE_REMOVE_VARIABLE}=1.",
                code="part-has-dependents",
            )


def check_planned_removals(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Apply `check_removal` to the parts that sealift has installed and that `plan` no longer has."""
    profile = plan.site.hub.cluster_profile.model_dump() if plan.site.hub else None
    installed_kinds = {
        installation["kind"]
        for installation in list_knative_resources(snapshot.hub or snapshot)
        if is_managed_by_sealift(installation) and get_cluster_profile(installation) == profile
    }
    planned_kinds = {installation.resource["kind"] for installation in plan.knative_installations}
    removed_parts = [_PARTS_BY_KIND[kind] for kind in sorted(installed_kinds - planned_kinds)]
    if not plan.rco and _has_managed_rco(snapshot):
        removed_parts.append(RCO_PART)
    return check_removal(removed_parts, snapshot)


def _has_managed_rco(snapshot: ClusterSnapshot) -> bool:
    if RCO_GROUP not in snapshot.preferred_api_versions:
        return False
    return any(
        deployment["metadata"]["name"] == _RCO_DEPLOYMENT_NAME and is_managed_by_sealift(deployment)
        for deployment in snapshot.list_objects("apps/v1", "Deployment")
    )


def _list_objects_by_uid(api_groups: Iterable[str], snapshot: ClusterSnapshot) -> dict[str, KubernetesObject]:
    """Return the objects of every kind in `api_groups`."""
    objects_by_uid = {}
    for group in api_groups:
        if group not in snapshot.preferred_api_versions:
            continue
        prerelease_api_versions = [f"{group}/{version}" for version in _PRERELEASE_VERSIONS]
        for api_version in dict.fromkeys([snapshot.preferred_api_versions[group], *prerelease_api_versions]):
            for api_resource in snapshot.client.list_api_resources(api_version):
                for live_object in snapshot.list_objects(api_version, api_resource["kind"]):
                    objects_by_uid[live_object["metadata"]["uid"]] = live_object
    return objects_by_uid


def _is_unmanaged_root(
    live_object: KubernetesObject, listed_uids: Container[str], snapshot: ClusterSnapshot, depth: int = 0
) -> bool:
    """Return whether `live_object` outlives the stack, and none of its transitive owners is in `listed_uids`."""
    if is_managed_by_sealift(live_object) or is_terminating(live_object):
        return False
    owner_reference = get_field(live_object, "metadata", "ownerReferences", 0)
    if not owner_reference or depth > _MAX_OWNER_DEPTH:
        return True
    if owner_reference["uid"] in listed_uids:
        return False  # The owner is reported instead.
    owner = snapshot.get_owner(live_object)
    return owner is not None and _is_unmanaged_root(owner, listed_uids, snapshot, depth + 1)


def _format_objects(live_objects: list[KubernetesObject]) -> str:
    names = sorted(str(ObjectKey.from_object(live_object)) for live_object in live_objects)
    return format_truncated_list(names, _MAX_LISTED_OBJECT_COUNT)
