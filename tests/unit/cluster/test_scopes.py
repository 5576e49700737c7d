"""The scope of a custom resource comes from API discovery when its CRD is not among the manifests."""

import pytest

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.scopes import resolve_scopes
from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import ObjectKey, create_object
from tests.support.fake_cluster import FakeClusterClient


def create_resource(kind, namespace=""):
    return create_object("example.com/v1", kind, "blue", namespace)


@pytest.fixture
def client():
    """A client of a cluster in which Tenant is cluster-scoped and ClusterClaim is namespaced."""
    return FakeClusterClient([create_resource("Tenant"), create_resource("ClusterClaim", "other")])


@pytest.mark.parametrize(
    ("manifest", "expected_namespaced_name"),
    [
        (create_resource("Tenant"), "blue"),
        (create_resource("Tenant", "team-a"), "blue"),
        (create_resource("ClusterClaim"), "default/blue"),
    ],
)
def test_discovery_corrects_the_namespace(build_locked_plan, client, manifest, expected_namespaced_name):
    offline_plan = build_locked_plan(workloads=[manifest])
    (resolved_object,) = resolve_scopes(offline_plan, client).workload_objects
    assert ObjectKey.from_object(resolved_object).namespaced_name == expected_namespaced_name


def test_cluster_scoped_resource_adds_nothing_to_the_default_namespace(build_locked_plan, client):
    plan = resolve_scopes(build_locked_plan(workloads=[create_resource("Tenant")]), client)
    keys = [ObjectKey.from_object(manifest) for manifest in plan.iter_objects()]
    assert [key for key in keys if "default" in (key.namespace, key.name)] == []


def test_one_cluster_scoped_name_in_two_namespaces_is_rejected(build_locked_plan, client):
    plan = build_locked_plan(workloads=[create_resource("Tenant", "team-a"), create_resource("Tenant", "team-b")])
    with pytest.raises(SealiftError, match="Tenant blue") as raised:
        resolve_scopes(plan, client)
    assert raised.value.code == "duplicate-object"


def test_plan_is_unchanged_if_the_cluster_does_not_serve_the_kind(build_locked_plan, client):
    plan = build_locked_plan(workloads=[create_resource("Unknown")])
    assert resolve_scopes(plan, client) is plan


def test_plan_is_unchanged_if_the_cluster_is_unreachable(build_locked_plan, client):
    def raise_unreachable(*_arguments):
        raise ClusterUnreachableError("context dev", "connection refused", code="cluster-unreachable")

    client.request = raise_unreachable
    plan = build_locked_plan(workloads=[create_resource("Tenant")])
    assert resolve_scopes(plan, client) is plan
