"""Misspelled kinds and fields in the core API group. A finding must never contain a Secret's value."""

import pytest

from sealift.core.errors import format_findings
from tests.support.workload_samples import format_manifest, list_fields_and_codes, validate_manifest_text


def test_validation_rejects_a_lower_case_kind(tmp_path):
    findings = validate_manifest_text(tmp_path, format_manifest("v1", "secret", "a"))
    assert list_fields_and_codes(findings) == [("kind", "unknown-kind")]


@pytest.mark.parametrize(
    ("api_version", "kind", "body", "field", "code", "named_value"),
    [
        ("v1", "Secret", "stringdata: {password: hunter2}", "stringdata", "unknown-field", "stringData?"),
        ("v1", "Secret", "DATA: {password: hunter2}", "DATA", "unknown-field", "data?"),
        ("v1", "Secret", "stringData:\npassword: hunter2", "password", "unknown-field", "Secret"),
        ("v1", "Secret", "stringData: {a: b, password:hunter2}", "stringData", "invalid-secret-key", "number 2"),
        ("v1", "Secret", "stringData:\n  password:hunter2", "stringData", "wrong-type", "mapping"),
        ("v1", "Secret", "stringData: [hunter2]", "stringData", "wrong-type", "mapping"),
        ("v1", "Secret", "stringData: {password: {hunter2}}", "stringData.password", "wrong-type", "a string"),
        (
            "v1",
            "Secret",
            "stringData: {password: 'hunter2${sealift:x}'}",
            "stringData.password",
            "malformed-secret-reference",
            "${sealift:secrets.NAME}",
        ),
        ("v1", "Secret", "data: {password: hunter2}", "data.password", "invalid-base64", "stringData"),
        ("v1", "Secrets", "stringData: {password: hunter2}", "kind", "unknown-kind", "Secret?"),
        ("core/v1", "Secret", "stringData: {password: hunter2}", "apiVersion", "wrong-api-version", "apiVersion: v1"),
        ("v1", "ConfigMap", "stringData: {password: hunter2}", "stringData", "unknown-field", "ConfigMap"),
    ],
)
def test_validation_rejects_a_malformed_secret_without_its_value(
    tmp_path, api_version, kind, body, field, code, named_value
):
    findings = validate_manifest_text(tmp_path, format_manifest(api_version, kind, "a", body))
    assert list_fields_and_codes(findings) == [(field, code)]
    assert named_value in format_findings(findings)
    assert "hunter2" not in format_findings(findings)
