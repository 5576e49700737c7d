"""The registry URL parser that `push --to` and the site's config share."""

import pytest

from sealift.core.errors import SealiftError
from sealift.oci import parse_registry_url


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://M.test/k/", "m.test/k"),
        (" m.test/Team/A ", "m.test/team/a"),
        ("localhost", "localhost"),
        ("mirror:5000/k", "mirror:5000/k"),
        ("[fd00::1]:5000/k", "[fd00::1]:5000/k"),
    ],
)
def test_url_is_normalized(text, expected):
    assert parse_registry_url(text) == expected


def test_http_scheme_is_accepted_with_plain_http():
    assert parse_registry_url("http://m.test/k", plain_http=True) == "m.test/k"


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("", "registry-url-invalid"),
        ("m.test/k:1", "registry-url-invalid"),
        ("m.test//k", "registry-url-invalid"),
        ("ada:hunter2@m.test", "registry-url-invalid"),
        ("http://ada:hunter2@m.test", "registry-url-plain-http"),
        ("myregistry/k", "registry-url-ambiguous-host"),
    ],
)
def test_invalid_url_is_rejected_without_its_password(text, expected_code):
    with pytest.raises(SealiftError) as caught:
        parse_registry_url(text)
    assert caught.value.code == expected_code
    assert "hunter2" not in str(caught.value)
