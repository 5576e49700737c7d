"""The provider that `Cluster.connect` creates."""

import pulumi_kubernetes as k8s
import pytest

from sealift.components import Cluster
from sealift.config.site import ClusterConfig
from tests.support.mocked_program import run_mocked_program


def connect_cluster(**options):
    return Cluster.connect("cluster", ClusterConfig(context="dev"), **options)


def test_provider_upserts_existing_objects_if_the_installed_sdk_has_that_setting():
    inputs = run_mocked_program(connect_cluster).get_inputs("kubernetes cluster")
    expected_value = "true" if hasattr(k8s.ProviderArgs, "upsert_existing_objects") else None
    assert inputs.get("upsertExistingObjects") == expected_value


def test_provider_of_a_newer_sdk_upserts_existing_objects(monkeypatch):
    provider_arguments = {}

    class FakeProviderArgs:
        def __init__(self, upsert_existing_objects=None):
            pass

    monkeypatch.setattr(k8s, "ProviderArgs", FakeProviderArgs)
    monkeypatch.setattr(k8s, "Provider", lambda _name, **arguments: provider_arguments.update(arguments))
    connect_cluster()
    assert provider_arguments["upsert_existing_objects"] is True


@pytest.mark.parametrize("prefix", ["a/b", "a::b", "-a", "a b"])
def test_invalid_prefix_is_rejected(prefix):
    with pytest.raises(ValueError, match=f'resource_name_prefix is "{prefix}"'):
        connect_cluster(resource_name_prefix=prefix)
