"""A review lists each change with the action that Pulumi takes."""

import pytest

from tests.support.reviews import change_workloads, create_manifest, list_changes, run_review


@pytest.mark.parametrize(("old_value", "new_value"), [(1, True), (False, 0), ([1], [True])])
def test_change_between_number_and_boolean_is_listed(fake_project, old_value, new_value):
    old_manifest = create_manifest("Widget", "example.test/v1", spec={"a": old_value})
    new_manifest = create_manifest("Widget", "example.test/v1", spec={"a": new_value})
    change_workloads(fake_project, [old_manifest], [new_manifest])
    assert list_changes(fake_project) == [("update", "Widget", "team-a/db")]


def test_custom_kind_with_a_built_in_name_is_updated(fake_project):
    old_manifest = create_manifest("StorageClass", "example.test/v1", provisioner="a")
    new_manifest = create_manifest("StorageClass", "example.test/v1", provisioner="b")
    change_workloads(fake_project, [old_manifest], [new_manifest])
    assert [action for action, _, _ in list_changes(fake_project)] == ["update"]


def create_job(**spec):
    pod_spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "apps.test/hello:1"}]}
    return create_manifest("Job", "batch/v1", spec={"template": {"spec": pod_spec}, **spec})


@pytest.mark.parametrize(
    ("new_manifests", "expected_changes"),
    [
        ([create_job(backoffLimit=1)], [("replace", "Job", "team-a/db")]),
        ([create_job(ttlSecondsAfterFinished=60)], [("update", "Job", "team-a/db")]),
        ([], [("delete", "Job", "team-a/db"), ("delete", "ConfigMap", "team-a/sealift-job-db")]),
    ],
)
def test_job_is_replaced_for_each_new_spec(fake_project, new_manifests, expected_changes):
    change_workloads(fake_project, [create_job()], new_manifests)
    changes = [
        (action, kind, name) for action, kind, name in list_changes(fake_project) if kind in ("Job", "ConfigMap")
    ]
    assert changes == expected_changes


def test_change_of_api_version_is_an_update(fake_project):
    old_manifest = create_manifest("Widget", "example.test/v1alpha3")
    new_manifest = create_manifest("Widget", "example.test/stable")
    change_workloads(fake_project, [old_manifest], [new_manifest])
    assert list_changes(fake_project) == [("update", "Widget", "team-a/db")]


def test_default_service_account_is_not_deleted(fake_project):
    service_account = create_manifest("ServiceAccount", metadata={"name": "default", "namespace": "team-a"})
    change_workloads(fake_project, [service_account], [])
    assert "`ServiceAccount team-a/default` leaves the stack, and is not deleted." in run_review(fake_project).stdout


def test_removing_a_crd_manifest_keeps_its_cluster_scoped_objects(fake_project):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.test",
        "scope": "Cluster",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": "widgets.example.test"}
    definition = create_manifest("CustomResourceDefinition", "apiextensions.k8s.io/v1", metadata=metadata, spec=spec)
    widget = create_manifest("Widget", "example.test/v1", metadata={"name": "a"})
    change_workloads(fake_project, [definition, widget], [widget])
    assert list_changes(fake_project) == [("delete", "CustomResourceDefinition", "widgets.example.test")]
