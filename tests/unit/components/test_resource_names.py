"""The names of objects' Pulumi resources, which are in users' state."""

import pytest

from sealift.components.resource_names import format_resource_name, parse_resource_name
from sealift.kubernetes.objects import ObjectKey


@pytest.mark.parametrize(
    ("prefix", "namespace", "name", "resource_name"),
    [
        ("", "east", "web", "east/web"),
        ("", "", "system:reader", "system:reader"),
        ("east", "team", "web", "east/team/web"),
        ("east", "", "web", "east//web"),
    ],
)
def test_resource_name_round_trips(prefix, namespace, name, resource_name):
    assert format_resource_name(prefix, ObjectKey("", "Any", namespace, name)) == resource_name
    assert parse_resource_name(resource_name) == (prefix, namespace, name)
