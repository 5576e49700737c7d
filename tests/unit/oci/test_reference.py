"""Parsing and formatting of image references."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealift.core.errors import SealiftError
from sealift.oci import Reference
from tests.support.image_references import DIGEST, references

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("busybox", "docker.io/library/busybox"),
        ("busybox:5000", "docker.io/library/busybox:5000"),
        ("envoyproxy/envoy:v1.34-latest", "docker.io/envoyproxy/envoy:v1.34-latest"),
        ("index.docker.io/busybox", "docker.io/library/busybox"),
        ("localhost/app", "localhost/app"),
        ("GCR.io/a/b", "gcr.io/a/b"),
        (f"mirror:5000/a:1@{DIGEST}", f"mirror:5000/a:1@{DIGEST}"),
    ],
)
def test_parse_normalizes_names_as_docker_does(text, expected):
    assert str(Reference.parse(text)) == expected


@pytest.mark.parametrize(
    "text",
    ["", "gcr.io/App", "a b", "a\n", "a:", "a@sha256:12", "gcr.io/../a", "gcr.io/a//b", "https://gcr.io/a", "a" * 9999],
    ids=lambda text: text[:20],
)
def test_parse_rejects_invalid_names(text):
    with pytest.raises(SealiftError) as caught:
        Reference.parse(text)
    assert caught.value.code == "image-name-invalid"


@deterministic
@given(references)
def test_formatted_reference_round_trips(reference):
    assert Reference.parse(str(reference)) == reference


@deterministic
@given(st.text("aB0./:@-_[] \n", max_size=12))
def test_arbitrary_text_is_rejected_or_has_one_canonical_form(text):
    try:
        reference = Reference.parse(text)
    except SealiftError:
        return
    assert Reference.parse(str(reference)) == reference
