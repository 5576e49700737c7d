"""Rules for names, labels and annotations."""

import pytest

from tests.support.workload_samples import format_runtime_component, list_fields_and_codes, validate_manifest_text


@pytest.mark.parametrize(
    ("name", "metadata", "field", "code"),
    [
        ("Web-B", "", "metadata.name", "invalid-service-name"),
        ("web", "namespace: Shop", "metadata.namespace", "invalid-namespace"),
        ("web", "lables: {}", "metadata.lables", "unknown-field"),
        ("web", "labels: {version: 1.0}", "metadata.labels.version", "wrong-type"),
        ("web", "labels: {owner: a@b}", "metadata.labels.owner", "invalid-label-value"),
        ("web", "annotations: {a@b: c}", "metadata.annotations.a@b", "invalid-metadata-key"),
    ],
)
def test_validation_rejects_invalid_metadata(tmp_path, name, metadata, field, code):
    findings = validate_manifest_text(tmp_path, format_runtime_component(name=name, metadata=metadata))
    assert list_fields_and_codes(findings) == [(field, code)]
