"""Validation of the keys and values that Pulumi cannot send unchanged."""

import pytest

from tests.support.workload_samples import format_manifest, list_fields_and_codes, validate_manifest_text


def format_sample(spec):
    return format_manifest("example.com/v1", "Sample", "sample", f"spec: {spec}")


@pytest.mark.parametrize(
    ("spec", "field", "code", "named_value"),
    [
        ("{id: 1234567890123456789}", "spec.id", "inexact-integer", "9007199254740992"),
        ("{id: -9007199254740993}", "spec.id", "inexact-integer", "9007199254740992"),
        ("{id: 4611686018427387904}", "spec.id", "inexact-integer", "9007199254740992"),
        ("{args: [a, null]}", "spec.args[1]", "null-list-item", "null"),
        ("{items: [{a: b}, c]}", "spec.items[1]", "mixed-list-types", "is a mapping"),
        ("{items: [[a], {b: c}]}", "spec.items[1]", "mixed-list-types", "is a list"),
        (r'{text: "a\Nb"}', "spec.text", "unsupported-character", "U+0085"),
        (r'{text: "\x7f"}', "spec.text", "unsupported-character", "U+007F"),
        ("{text: 04da6b54-80e4-46f7-96ec-b56ff0331ba9}", "spec.text", "reserved-string", "unknown value"),
        ("{'<<': {a: b}}", "spec.<<", "reserved-key", "<<"),
        ("{4dabf18193072939515e22adb298388d: a}", "spec.4dabf18193072939515e22adb298388d", "reserved-key", "4dabf"),
        ("{x_kubernetes_list_type: a}", "spec.x_kubernetes_list_type", "reserved-key", "x_kubernetes_list_type"),
        (f"{{? {'k' * 1100} : a}}", "spec", "key-too-long", "1000"),
    ],
    ids=lambda value: value[:20],
)
def test_validation_rejects_values_that_pulumi_would_change(tmp_path, spec, field, code, named_value):
    findings = validate_manifest_text(tmp_path, format_sample(spec))
    assert list_fields_and_codes(findings) == [(field, code)]
    assert named_value in findings[0].message


@pytest.mark.parametrize(
    "text",
    [
        format_sample("[9007199254740992, 1000000000000000000, 1e30, 1e-05, '1234567890123456789']"),
        format_manifest("v1", "Secret", "a", r'stringData: {key: "\x7f\N"}'),
        format_manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", "spec: {maximum: 9223372036854775807}"
        ),
    ],
    ids=["numbers", "base64-encoded", "schema-bound"],
)
def test_validation_accepts_values_that_arrive_unchanged(tmp_path, text):
    assert validate_manifest_text(tmp_path, text) == []
