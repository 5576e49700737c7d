"""The API groups that workloads require of the cluster."""

import pytest

from sealift.workloads.environment import check_required_api_groups
from tests.support.workload_samples import (
    format_manifest,
    format_runtime_component,
    list_fields_and_codes,
    render_manifest_text,
    validate_manifest_text,
)

MISSING_ISSUER = ("spec.manageTLS", "missing-certificate-issuer")
MISSING_GROUP = ("apiVersion", "missing-api-group")


@pytest.mark.parametrize(
    ("served_groups", "expected"),
    [
        ([], [MISSING_ISSUER, MISSING_GROUP]),
        (["cert-manager.io"], [MISSING_GROUP]),
        (["route.openshift.io"], [MISSING_GROUP]),
        (["cert-manager.io", "example.com"], []),
    ],
)
def test_managed_tls_requires_an_issuer_and_a_custom_resource_its_group(tmp_path, served_groups, expected):
    text = format_runtime_component("manageTLS: true") + format_manifest("example.com/v1", "Zone", "a")
    rendered = render_manifest_text(tmp_path, text)
    assert list_fields_and_codes(check_required_api_groups(rendered.required_api_groups, served_groups)) == expected


@pytest.mark.parametrize(
    ("route", "served_groups", "expected"),
    [
        ("certificateSecretRef: tls", [], [("spec.route.certificateSecretRef", "tls-without-host")]),
        ("certificateSecretRef: tls", ["route.openshift.io"], []),
        ("certificateSecretRef: tls, host: shop.example.com", [], []),
    ],
)
def test_route_certificate_without_a_host_requires_openshift(tmp_path, route, served_groups, expected):
    text = format_runtime_component(f"expose: true, route: {{{route}}}")
    assert validate_manifest_text(tmp_path, text) == []
    rendered = render_manifest_text(tmp_path, text)
    assert list_fields_and_codes(check_required_api_groups(rendered.required_api_groups, served_groups)) == expected
