"""The refresh of a CRD whose manifest is not in the state."""

import pytest

from sealift.core.fields import merge_mappings
from sealift.provider import CrdProvider
from sealift.provider.properties import ClusterConnection, CrdProperties
from tests.support.fake_cluster import build_managed_fields_entry

LABEL_FIELDS = {"f:metadata": {"f:labels": {"f:app": {}}}}
APPLIED_CRD = {
    "metadata": {"managedFields": [build_managed_fields_entry("sealift", LABEL_FIELDS, operation="Apply")]},
    "spec": {"scope": "Cluster", "conversion": {"webhook": {"clientConfig": {"url": "https://convert.test"}}}},
}


class FakeCrdClient:
    def __init__(self, live_crd):
        self.live_crd = live_crd

    def request(self, _method, _path):
        return self.live_crd


@pytest.mark.parametrize(
    ("patch", "expected_digest"),
    [
        ({"status": {"storedVersions": ["v1"]}, "metadata": {"labels": {"other": "client"}}}, "sha256:planned"),
        ({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": "injected"}}}}}, "sha256:planned"),
        ({"spec": {"scope": "Namespaced"}}, "drifted"),
        ({"metadata": {"managedFields": [build_managed_fields_entry("kubectl", LABEL_FIELDS)]}}, "drifted"),
        (None, "missing"),
    ],
)
def test_refresh_invalidates_the_digest_only_after_drift(monkeypatch, patch, expected_digest):
    client = FakeCrdClient(APPLIED_CRD)
    monkeypatch.setattr(ClusterConnection, "create_client", lambda _connection: client)
    connection = ClusterConnection("dev")
    inputs = CrdProperties(connection=connection, name="a.test", digest="sha256:planned", versions=["v1"]).to_state()
    outputs = CrdProvider().create(inputs).outs
    client.live_crd = merge_mappings(APPLIED_CRD, patch) if patch else None
    assert CrdProvider().read("sealift", outputs).inputs == inputs | {"digest": expected_digest}
