"""Canonical formatting of resource quantities."""

import pytest

from sealift.kubernetes.quantity import canonicalize_quantity


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        (1, "1"),
        ("0.5", "500m"),
        ("2000m", "2"),
        (1000, "1k"),
        ("1.5G", "1500M"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("0Mi", "0"),
        ("1e3", "1e3"),
    ],
)
def test_canonicalize_quantity_matches_the_api_server(quantity, expected):
    assert canonicalize_quantity(quantity) == expected
