"""The schema of `contents.yaml`: defaults, accepted spellings and errors."""

import pytest

from sealift.core.errors import SealiftError
from sealift.project.contents_files import ContentsFiles


@pytest.fixture
def load_contents(tmp_path):
    def load(text):
        path = tmp_path / "stacks/dev/contents.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return ContentsFiles.load(tmp_path, "dev").contents

    return load


def test_empty_file_has_the_defaults(load_contents):
    contents = load_contents("# nothing yet\n")
    assert contents.platforms == ["linux/amd64"]
    assert contents.knative.version == "1.21.4"
    assert contents.knative.serving.ingress == "kourier"
    assert contents.knative.eventing is None


def test_alternative_spellings_equal_the_canonical_form(load_contents):
    canonical_text = """
        platforms: [linux/arm64]
        knative: {version: "1.20.2", serving: {ingress: istio}, eventing: {}}
        runtimeComponents: {}
    """
    alternative_text = """
        Platforms: Linux/ARM64
        Knative:
          version: v1.20.2
          serving: {ingress: Istio}
          eventing:
        runtime_components:
        images:
    """
    assert load_contents(alternative_text) == load_contents(canonical_text)


@pytest.mark.parametrize(
    ("text", "code", "location", "expected_text"),
    [
        ("knative:\n  version: 1.20", "unquoted-version", "2: knative.version", '"1.20.2"'),
        ('knative: {version: "1.20"}', "incomplete-version", "1: knative.version", '"1.20.0"'),
        ("knative: {version: latest}", "invalid-version", "1: knative.version", "'latest'"),
        ("knative:\n  servng: {}", "unknown-key", "2: knative.servng", "Did you mean serving?"),
        ("knative: {serving: {ingress: nginx}}", "invalid-value", "1: knative.serving.ingress", "'kourier'"),
        ("images: ['Not An Image']", "image-name-invalid", "1: images[0].image", "lower-case"),
        ("platforms: [amd64]", "invalid-platform", "1: platforms[0]", "'amd64'"),
        ("sources: {chartRepository: charts.test}", "invalid-url", "1: sources.chartRepository", "https://"),
        ("images: []\nImages: []", "duplicate-key", "1", "images and Images"),
        ("- knative", "mapping-expected", "1", "keys and values"),
        ("images: []\n---\nplatforms: all", "multiple-documents", "3", "document"),
    ],
)
def test_invalid_contents_report_location_code_and_hint(load_contents, text, code, location, expected_text):
    with pytest.raises(SealiftError) as caught:
        load_contents(text)
    (finding,) = caught.value.findings
    assert finding.code == code
    assert finding.location == f"stacks/dev/contents.yaml:{location}"
    assert expected_text in str(finding)
    assert finding.hint


def test_url_with_credentials_is_rejected_and_not_printed(load_contents):
    with pytest.raises(SealiftError) as caught:
        load_contents("sources: {chartRepository: 'https://me:hunter2@charts.test'}")
    assert caught.value.code == "url-contains-credentials"
    assert caught.value.findings[0].hint
    assert "hunter2" not in str(caught.value)


def test_all_errors_are_reported_together(load_contents):
    with pytest.raises(SealiftError) as caught:
        load_contents("platfroms: []\nknative: {version: 1.20, preset: run}")
    assert sorted(finding.code for finding in caught.value.findings) == [
        "invalid-value",
        "unknown-key",
        "unquoted-version",
    ]
