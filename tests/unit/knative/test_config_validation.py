"""The rules for the `knative` section of the contents."""

import pytest

from sealift.config import Contents
from sealift.core.document import Document
from sealift.knative.config_validation import validate_knative_contents
from tests.support.fleets import read_example_contents


@pytest.mark.parametrize(
    ("operator_version", "provider_name", "code", "expected_text"),
    [
        ("1.21.4", "secretreader", "unsupported-multicluster", "operator 1.21.4"),
        ("1.22.3", "secretreader", "unsupported-plugin-path", "1.22"),
        ("1.23.0", "open-cluster-management", "invalid-provider-name", "providers[1].name"),
    ],
)
def test_hub_that_the_chart_cannot_install_is_rejected(operator_version, provider_name, code, expected_text):
    data = read_example_contents("hub")
    data["knative"]["version"] = operator_version
    data["knative"]["operator"]["multicluster"]["providers"][1]["name"] = provider_name
    document = Document("contents.yaml", data)
    findings = validate_knative_contents(document, Contents.from_document(document).knative)
    findings_by_code = {finding.code: finding for finding in findings}
    assert expected_text in str(findings_by_code[code])
