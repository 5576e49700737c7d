"""Rules for the data and pod specs of built-in kinds."""

import pytest

from tests.support.workload_samples import format_manifest, list_fields_and_codes, validate_manifest_text


@pytest.mark.parametrize(
    ("kind", "body", "field", "code"),
    [
        ("Secret", "data: {key: not base64!}", "data.key", "invalid-base64"),
        ("Secret", "stringData: {key: '${sealift:secret.a}'}", "stringData.key", "malformed-secret-reference"),
        ("ConfigMap", "data: {port: 5432}", "data.port", "wrong-type"),
        ("ServiceAccount", "imagePullSecrets: [vendor]", "imagePullSecrets", "invalid-pull-secrets"),
        ("Pod", "spec: {containers: [{name: a}]}", "spec.containers[0].image", "missing-image"),
    ],
)
def test_validation_rejects_invalid_values_of_built_in_kinds(tmp_path, kind, body, field, code):
    findings = validate_manifest_text(tmp_path, format_manifest("v1", kind, "a", body))
    assert list_fields_and_codes(findings) == [(field, code)]


def test_findings_omit_the_values_of_a_secret(tmp_path):
    body = "data: {a: hunter2!}\nstringData: {b: 73219, c: 'hunter2${sealift:'}"
    findings = validate_manifest_text(tmp_path, format_manifest("v1", "Secret", "a", body))
    assert [finding.code for finding in findings] == ["invalid-base64", "wrong-type", "malformed-secret-reference"]
    assert "hunter2" not in str(findings)
    assert "73219" not in str(findings)
