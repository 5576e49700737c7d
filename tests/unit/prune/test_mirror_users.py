"""What the stacks of a project that `install` does not manage refer to, with fakes of the cluster and of Pulumi."""

import pytest

from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import create_object
from sealift.prune import stacks
from sealift.prune.records import MirrorRecord, RecordedImage, RecordOwner
from tests.support.fake_cluster import CLUSTER_UID, FakeClusterClient

OWNER = RecordOwner(project="shop", stack="dev", cluster=CLUSTER_UID)
DIGESTS = [f"sha256:{str(index) * 64}" for index in range(3)]


@pytest.fixture
def live_objects(fake_project, monkeypatch):
    """The objects in the cluster of the deployed stack `dev`. The first is the ownership marker."""
    fake_project.write_project({"knative": False}).run_lock()
    (fake_project.root / "Pulumi.yaml").write_text("name: shop\nruntime: python\n")
    objects = [create_object("v1", "ConfigMap", "sealift", "kube-system", data={"stack": "organization/shop/dev"})]
    monkeypatch.setattr(stacks, "ClusterClient", lambda *_: FakeClusterClient(objects))
    monkeypatch.setattr(stacks.MirrorUsers, "_list_deployed_stack_names", lambda _: {"dev"})
    return objects


def collect_digests(project, records=()):
    return stacks.MirrorUsers.load(project.root, None).collect_references({OWNER: records}).digests


@pytest.mark.usefixtures("live_objects")
def test_last_two_records_are_referenced_without_a_rollback_lock(fake_project):
    images = [RecordedImage(path="app", tag=None, digest=digest, children=(), attachments=()) for digest in DIGESTS]
    records = [MirrorRecord(owner=OWNER, images=(image,)) for image in images]
    assert collect_digests(fake_project, records) == set(DIGESTS[1:])


def test_revision_without_a_pod_is_referenced(fake_project, live_objects):
    status = {"containerStatuses": [{"imageDigest": f"registry.test/app@{DIGESTS[0]}"}]}
    live_objects.append(create_object("serving.knative.dev/v1", "Revision", "app-00001", "other-team", status=status))
    assert collect_digests(fake_project) == {DIGESTS[0]}


def test_rejects_a_context_that_selects_the_cluster_of_another_stack(fake_project, live_objects):
    live_objects[0]["data"]["stack"] = "organization/shop/prod"
    with pytest.raises(SealiftError) as error:
        collect_digests(fake_project)
    assert error.value.code == "cluster-not-visible"


@pytest.mark.usefixtures("live_objects")
def test_requires_a_stack_name_if_the_project_has_two_mirrors(fake_project):
    fake_project.write_project({"knative": False}, site={"registry": {"url": "other.test/prod"}}, name="prod")
    with pytest.raises(SealiftError) as error:
        collect_digests(fake_project)
    assert error.value.code == "ambiguous-stack"
