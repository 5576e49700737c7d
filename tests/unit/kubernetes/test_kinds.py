"""The scope of kinds whose CRD is not available."""

import pytest

from sealift.kubernetes.kinds import RBAC_GROUP, is_cluster_scoped


@pytest.mark.parametrize(
    ("group_kind", "has_namespace", "expected"),
    [
        (("", "Namespace"), True, True),
        (("example.com", "Node"), False, False),
        ((RBAC_GROUP, "ClusterRole"), True, True),
        ((RBAC_GROUP, "Role"), False, False),
        (("cert-manager.io", "ClusterIssuer"), False, True),
        (("example.com", "ClusterPool"), True, False),
        (("postgresql.cnpg.io", "Cluster"), False, False),
    ],
)
def test_explicit_namespace_overrides_only_the_naming_heuristic(group_kind, has_namespace, expected):
    assert is_cluster_scoped(group_kind, has_namespace=has_namespace) is expected
