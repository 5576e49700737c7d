"""A review predicts the updates that the API server rejects."""

import pytest

from tests.support.fake_release import build_config_map
from tests.support.reviews import (
    change_workloads,
    create_manifest,
    list_changes,
    list_failure_codes,
    list_failures,
    run_review,
)


def create_claim(storage="2Gi", **spec):
    defaults = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}}
    return create_manifest("PersistentVolumeClaim", spec=defaults | spec)


@pytest.mark.parametrize(
    ("old_manifest", "new_manifest", "field"),
    [
        (create_claim(storageClassName="a"), create_claim(storageClassName="b"), "spec.storageClassName"),
        (create_claim(), create_claim(accessModes=["ReadWriteMany"]), "spec.accessModes"),
        (create_claim(), create_claim(volumeMode="Block"), "spec.volumeMode"),
        (
            build_config_map("a", {"a": "1"}) | {"immutable": True},
            build_config_map("a", {"a": "2"}),
            "immutable",
        ),
        (
            create_manifest("PersistentVolume", spec={"hostPath": {"path": "/a"}}),
            create_manifest("PersistentVolume", spec={"hostPath": {"path": "/b"}}),
            "spec.hostPath",
        ),
        (
            create_manifest("StorageClass", "storage.k8s.io/v1", provisioner="a"),
            create_manifest("StorageClass", "storage.k8s.io/v1", provisioner="a", reclaimPolicy="Retain"),
            "reclaimPolicy",
        ),
    ],
)
def test_change_of_an_immutable_field_fails(fake_project, old_manifest, new_manifest, field):
    change_workloads(fake_project, [old_manifest], [new_manifest])
    result = run_review(fake_project)
    assert result.exit_code == 1
    assert "created again" not in result.stdout
    (failure,) = list_failures(fake_project)
    assert failure.code == "immutable-field-changed"
    assert failure.message.startswith(f"{field} ")


def test_smaller_storage_request_fails(fake_project):
    change_workloads(fake_project, [create_claim("2Gi")], [create_claim("1024Mi")])
    result = run_review(fake_project)
    assert result.exit_code == 1
    assert "from 2Gi to 1024Mi" in result.stdout
    assert "created again" not in result.stdout
    assert list_failure_codes(fake_project) == ["volume-claim-shrinks"]


@pytest.mark.parametrize(
    "new_claim", [create_claim("3Gi"), create_claim("2048Mi"), create_claim(volumeMode="Filesystem")]
)
def test_valid_update_of_a_claim_passes(fake_project, new_claim):
    change_workloads(fake_project, [create_claim()], [new_claim])
    assert list_changes(fake_project) == [("update", "PersistentVolumeClaim", "team-a/db")]
    assert run_review(fake_project).exit_code == 0


def test_added_storage_class_depends_on_the_cluster(fake_project):
    change_workloads(fake_project, [create_claim()], [create_claim(storageClassName="standard")])
    result = run_review(fake_project)
    assert result.exit_code == 0
    assert "fails unless the cluster has assigned `spec.storageClassName` the same value" in result.stdout
