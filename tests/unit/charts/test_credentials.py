"""The credentials of `helm repo add` go only to their repository's origin."""

import pytest
import yaml

from sealift.charts.credentials import add_repository_credentials

REPOSITORY_URL = "https://charts.test/stable"


@pytest.mark.parametrize(
    ("url", "repository_url", "expected_url"),
    [
        ("https://charts.test/a.tgz", REPOSITORY_URL, "https://user:p%40ss%2F@charts.test/a.tgz"),
        ("https://other.test/a.tgz", REPOSITORY_URL, "https://other.test/a.tgz"),
        ("http://charts.test/a.tgz", REPOSITORY_URL, "http://charts.test/a.tgz"),
        ("https://charts.test/a.tgz", "https://charts.test/other", "https://charts.test/a.tgz"),
    ],
    ids=["same-origin", "other-host", "plain-http", "other-repository"],
)
def test_saved_credentials_apply_to_one_repository(tmp_path, monkeypatch, url, repository_url, expected_url):
    config = {
        "repositories": [{"name": "stable", "url": f"{REPOSITORY_URL}/", "username": "user", "password": "p@ss/"}]
    }
    (tmp_path / "repositories.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("HELM_REPOSITORY_CONFIG", str(tmp_path / "repositories.yaml"))
    assert add_repository_credentials(url, repository_url) == expected_url
