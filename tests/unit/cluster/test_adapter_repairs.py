"""The pull secret of a RedisStreamSource's adapter."""

import pytest

from sealift.cluster.adapter_repairs import repair_adapters
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import build_live_object, build_owner_patch, create_fake_snapshot

MIRROR_SECRETS = [{"name": "mirror"}]
NEW_SOURCE = create_object("sources.knative.dev/v1alpha1", "RedisStreamSource", "orders", "events")
SOURCE = NEW_SOURCE | {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
DEFAULT_ACCOUNT = create_object(
    "v1", "ServiceAccount", "default", "events", imagePullSecrets=[{"name": "default-dockercfg-x"}, *MIRROR_SECRETS]
)


def build_adapter_account(pull_secrets):
    service_account = create_object("v1", "ServiceAccount", "adapter", "events", imagePullSecrets=pull_secrets)
    return build_live_object(service_account, build_owner_patch(SOURCE))


def test_adapter_account_keeps_its_secrets_and_gets_that_of_the_mirror():
    snapshot = create_fake_snapshot(SOURCE, DEFAULT_ACCOUNT, build_adapter_account([{"name": "other"}]))
    assert [finding.code for finding in repair_adapters([SOURCE], snapshot)] == ["adapter-pull-secret-attached"]
    (write,) = snapshot.client.writes
    assert write.body["imagePullSecrets"] == [{"name": "other"}, *MIRROR_SECRETS]


@pytest.mark.parametrize(
    ("service_account_name", "phase", "pull_secrets", "is_deleted"),
    [
        ("adapter", "Pending", [], True),
        ("adapter", "Pending", MIRROR_SECRETS, False),
        ("adapter", "Running", [], False),
        ("other", "Pending", [], False),
    ],
)
def test_only_a_pending_adapter_without_the_secret_is_deleted(service_account_name, phase, pull_secrets, is_deleted):
    spec = {"serviceAccountName": service_account_name, "imagePullSecrets": pull_secrets}
    pod = create_object("v1", "Pod", "adapter-0", "events", spec=spec, status={"phase": phase})
    snapshot = create_fake_snapshot(SOURCE, DEFAULT_ACCOUNT, build_adapter_account(MIRROR_SECRETS), pod)
    repair_adapters([SOURCE], snapshot)
    assert [write.method for write in snapshot.client.writes] == (["DELETE"] if is_deleted else [])


def test_source_without_a_status_is_pending():
    findings = repair_adapters([NEW_SOURCE], create_fake_snapshot(NEW_SOURCE, DEFAULT_ACCOUNT))
    assert [finding.code for finding in findings] == ["adapter-not-created"]
