"""The patches that preserve other clients' fields, and the record of a namespace's creation."""

import pytest

from sealift.cluster.field_managers import (
    build_creation_patch,
    build_protection_patch,
    build_restoration_patch,
    get_managed_fields,
    is_namespace_created_by_sealift,
)
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import AFTER_CREATION, build_managed_fields_entry, build_object_with_managers

NAMESPACE = create_object("v1", "Namespace", "team-a")
CREATED_NAMESPACE = build_object_with_managers(NAMESPACE, build_managed_fields_entry("sealift", operation="Apply"))
APPLIED_NAMESPACE = build_object_with_managers(
    NAMESPACE, build_managed_fields_entry("sealift", operation="Apply", time=AFTER_CREATION)
)
TIER_FIELDS = {"f:metadata": {"f:labels": {"f:tier": {}}}}
BACKUP_FIELDS = {"f:metadata": {"f:labels": {"f:backup": {}}}}
UNPROTECTED_FIELDS = TIER_FIELDS | {"f:spec": {"f:paused": {}}}
EDITED_DEPLOYMENT = build_object_with_managers(
    create_object("apps/v1", "Deployment", "web", "team-a"),
    build_managed_fields_entry("sealift", TIER_FIELDS, "Apply"),
    build_managed_fields_entry("kubectl-edit", merge_mappings(BACKUP_FIELDS, UNPROTECTED_FIELDS)),
)


def test_namespace_creation_is_recorded_for_after_a_later_apply():
    patch = build_creation_patch(CREATED_NAMESPACE)
    assert is_namespace_created_by_sealift(merge_mappings(APPLIED_NAMESPACE, patch))


def test_existing_namespace_is_not_recorded_as_created():
    assert build_creation_patch(APPLIED_NAMESPACE) is None


def test_protection_excludes_the_spec_and_planned_fields():
    entries = get_managed_fields(build_protection_patch(EDITED_DEPLOYMENT))
    assert {entry["manager"]: entry["fieldsV1"] for entry in entries} == {
        "sealift": TIER_FIELDS,
        "sealift-protected/kubectl-edit": BACKUP_FIELDS,
        "kubectl-edit": UNPROTECTED_FIELDS,
    }


def test_restoration_reverses_protection():
    protected_deployment = merge_mappings(EDITED_DEPLOYMENT, build_protection_patch(EDITED_DEPLOYMENT))
    assert merge_mappings(protected_deployment, build_restoration_patch(protected_deployment)) == EDITED_DEPLOYMENT


@pytest.mark.parametrize("build_patch", [build_protection_patch, build_restoration_patch])
def test_object_without_kubectl_fields_is_not_patched(build_patch):
    namespace = build_object_with_managers(NAMESPACE, build_managed_fields_entry("argocd", TIER_FIELDS))
    assert build_patch(namespace) is None
