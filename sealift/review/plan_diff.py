"""The difference between two plans, resource by resource, as Pulumi would compute it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sealift.cluster.jobs import create_result_config_map, get_spec_digest, is_job
from sealift.core.fields import FieldPath, iter_leaves
from sealift.knative.operator_chart import OPERATOR_CHART_NAME
from sealift.kubernetes.immutable_fields import get_replacing_fields
from sealift.kubernetes.kinds import GroupKind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.builder import rebuild_with_scopes
from sealift.plan.groups import PlannedGroup, has_keep_policy
from sealift.plan.model import Plan
from sealift.review.masking import MASKED_VALUE, SecretMask, format_masked_path
from sealift.review.model import ACCOUNTS_KIND, HELM_RELEASE_KIND, IMAGES_KIND, Action, FieldChange, ResourceChange
from sealift.workloads.scopes import find_defined_scopes

type ResourceInputs = dict[str, Any]


def share_scopes(old_plan: Plan, new_plan: Plan) -> tuple[Plan, Plan]:
    """Return both plans with the scopes of the CRDs that only the other plan has.

    `pulumi up` reads those scopes from the cluster, so adding or removing a CRD's manifest renames no object.
    """
    old_scopes = _get_defined_scopes(old_plan)
    new_scopes = _get_defined_scopes(new_plan)
    if old_scopes.keys() == new_scopes.keys() or old_plan.site.mirror_only or new_plan.site.mirror_only:
        return old_plan, new_plan
    return rebuild_with_scopes(old_plan, new_scopes | old_scopes), rebuild_with_scopes(
        new_plan, old_scopes | new_scopes
    )


def select_chart_events(old_plan: Plan | None, new_plan: Plan) -> Plan:
    """Return `new_plan` with only the install hooks of each added chart, and the upgrade hooks of each changed one."""
    old_charts = {group.name: group.chart for group in old_plan.groups} if old_plan else {}

    def select_event(group: PlannedGroup) -> PlannedGroup:
        old_chart = old_charts.get(group.name)
        if group.chart == old_chart:
            return group
        return replace(group, event="upgrade" if old_chart else "install")

    return new_plan.map_groups(select_event)


def diff_plans(old_plan: Plan | None, new_plan: Plan | None) -> list[ResourceChange]:
    """Return the change of each resource that differs. A plan is None if its revision has no such stack."""
    old_resources = dict(_iter_resources(old_plan)) if old_plan else {}
    new_resources = dict(_iter_resources(new_plan)) if new_plan else {}
    mask = SecretMask.from_objects([*old_resources.values(), *new_resources.values()])
    changes = []
    for key in old_resources | new_resources:
        old_inputs = old_resources.get(key, {})
        new_inputs = new_resources.get(key, {})
        if field_changes := list(_diff_fields(key, old_inputs, new_inputs, mask)):
            action = _select_action(key, old_inputs, new_inputs, field_changes)
            is_kept = has_keep_policy(old_inputs)
            changes.append(ResourceChange(action, key.kind, key.namespaced_name, field_changes, is_kept))
    return changes


def get_replacing_paths(key: ObjectKey, old_object: KubernetesObject, new_object: KubernetesObject) -> list[str]:
    """Return the dotted paths under which a change makes Pulumi replace the object `key`, which may be a Job."""
    if key.group_kind == ("batch", "Job"):
        is_new_run = get_spec_digest(old_object) != get_spec_digest(new_object)
        return ["spec"] if is_new_run else []
    return get_replacing_fields(key, new_object)


def _get_defined_scopes(plan: Plan) -> dict[GroupKind, str]:
    return dict(find_defined_scopes(document.data for document in plan.workload_documents))


def _iter_resources(plan: Plan) -> Iterator[tuple[ObjectKey, ResourceInputs]]:
    """Yield the key and the inputs of each Pulumi resource whose change a reviewer must see."""
    yield from _iter_image_resources(plan)
    if plan.access.service_accounts or plan.access.default_account_manifests:
        yield ObjectKey("", ACCOUNTS_KIND, "", "pull-secrets"), _build_accounts_inputs(plan)
    if plan.operator:
        release_inputs = {"chart": plan.operator.chart, "values": plan.operator.values}
        yield ObjectKey("", HELM_RELEASE_KIND, "", OPERATOR_CHART_NAME), release_inputs
    for manifest in plan.iter_objects(include_hub=True):
        yield ObjectKey.from_object(manifest), manifest
        if is_job(manifest):
            result_config_map = create_result_config_map(manifest)
            yield ObjectKey.from_object(result_config_map), result_config_map


def _iter_image_resources(plan: Plan) -> Iterator[tuple[ObjectKey, ResourceInputs]]:
    if plan.site.registry.mirrored_by:
        return
    credentials = plan.registry.pull_credentials
    for group, pins in plan.images.items():
        if not pins:
            continue
        images = {f"{pin.source} {pin.digest}": [attachment.digest for attachment in pin.attachments] for pin in pins}
        inputs = {
            "images": images,
            "registry": plan.registry.to_state(),
            "login": credentials.model_dump() if credentials else None,
        }
        yield ObjectKey("", IMAGES_KIND, "", group), inputs


def _build_accounts_inputs(plan: Plan) -> ResourceInputs:
    access = plan.access
    inputs: ResourceInputs = {
        "accounts": {f"{namespace}/{name}": access.secret_name for namespace, name in access.service_accounts},
        "cluster": plan.site.cluster.model_dump() if plan.site.cluster else None,
    }
    if access.default_account_manifests:
        inputs["manifests"] = [f"{namespace}/{name}" for namespace, name in access.default_account_manifests]
    return inputs


def _select_action(
    key: ObjectKey, old_inputs: ResourceInputs, new_inputs: ResourceInputs, field_changes: list[FieldChange]
) -> Action:
    if not old_inputs:
        return "create"
    if not new_inputs:
        return "delete"
    replacing_paths = get_replacing_paths(key, old_inputs, new_inputs)
    is_replaced = any(field_change.is_under(*replacing_paths) for field_change in field_changes)
    return "replace" if is_replaced else "update"


def _diff_fields(
    key: ObjectKey, old_inputs: ResourceInputs, new_inputs: ResourceInputs, mask: SecretMask
) -> Iterator[FieldChange]:
    old_values: dict[FieldPath, Any] = dict(iter_leaves(old_inputs)) if old_inputs else {}
    new_values: dict[FieldPath, Any] = dict(iter_leaves(new_inputs)) if new_inputs else {}
    for path in old_values | new_values:
        old_value = old_values.get(path)
        new_value = new_values.get(path)
        if not _is_same_json_value(old_value, new_value):
            yield FieldChange(
                format_masked_path(key, path),
                MASKED_VALUE if mask.must_mask(key, path, old_value) else old_value,
                "(new secret)" if mask.must_mask(key, path, new_value) else new_value,
            )


def _is_same_json_value(old_value: object, new_value: object) -> bool:
    """Python's `==` alone would equate `true` with 1, and `false` with 0."""
    return old_value == new_value and isinstance(old_value, bool) == isinstance(new_value, bool)
