"""The schema of the site: defaults, accepted spellings and errors."""

import re

import pytest

from sealift.core.errors import SealiftError
from sealift.project.stack import Stack
from tests.support.fake_release import SITE


def load_site(project, **settings):
    return Stack.load(project.write_project(site=settings).root, "dev").site


def test_each_timeout_defaults_to_300_seconds(fake_project):
    assert set(load_site(fake_project).timeouts.model_dump().values()) == {300}


@pytest.mark.parametrize("url", ["https://mirror.test/k", "mirror.test/k/", " Mirror.Test/k"])
def test_registry_url_is_normalized(fake_project, url):
    assert load_site(fake_project, registry={"url": url}).registry.url == "mirror.test/k"


@pytest.mark.parametrize(("value", "seconds"), [("300s", 300), ("5m", 300), (90, 90), (5000.0, 5000), ("1h30m", 5400)])
def test_timeout_is_converted_to_seconds(fake_project, value, seconds):
    assert load_site(fake_project, timeouts={"serving": value}).timeouts.serving == seconds


@pytest.mark.parametrize(
    ("settings", "code", "key", "expected_text"),
    [
        ({"registry": {"url": "http://mirror.test"}}, "registry-url-plain-http", ".sealift:registry.url", "plainHttp"),
        ({"registry": {"url": "harbor/k"}}, "registry-url-ambiguous-host", ".sealift:registry.url", "harbor:443"),
        (
            {"registry": {"url": "me:hunter2@mirror.test"}},
            "registry-url-invalid",
            ".sealift:registry.url",
            "host[:port]",
        ),
        (
            {"registry": {"url": "mirror.test", "username": "me"}},
            "registry-password-missing",
            ".sealift:registry",
            "--secret",
        ),
        (
            {"registry": SITE["registry"] | {"password": "hunter2"}},
            "plaintext-secret",
            ".sealift:registry.password",
            "--secret",
        ),
        ({"secrets": {"token": "hunter2"}}, "plaintext-secret", ".sealift:secrets.token", "--secret"),
        ({"cluster": None}, "cluster-missing", "", "sealift:cluster"),
        ({"timeout": {}}, "unknown-key", ".sealift:timeout", "Did you mean timeouts?"),
        ({"timeouts": {"serving": "soon"}}, "invalid-duration", ".sealift:timeouts.serving", "'soon'"),
        ({"timeouts": {"serving": "0s"}}, "invalid-duration", ".sealift:timeouts.serving", "'0s'"),
        ({"contents": "../prod"}, "invalid-value", ".sealift:contents", "pattern"),
    ],
)
def test_invalid_site_reports_location_and_code_but_no_secret(fake_project, settings, code, key, expected_text):
    with pytest.raises(SealiftError) as caught:
        load_site(fake_project, **settings)
    (finding,) = caught.value.findings
    assert finding.code == code
    assert re.fullmatch(rf"Pulumi\.dev\.yaml:\d+: config{re.escape(key)}", finding.location)
    assert expected_text in str(finding)
    assert "hunter2" not in str(finding)
