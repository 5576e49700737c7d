"""A bundle rejects URLs with literal credentials."""

from pathlib import Path

import pytest

from tests.support.bundle_projects import (
    BUILD_CONTEXT_DIRECTORY,
    WORKLOADS_DIRECTORY,
    bundle_project_files,
    list_locations,
    raises_error_code,
    write_build_context,
    write_contents,
    write_files,
)

CONFIG_MAP_TEMPLATE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, namespace: team}\ndata: {url: '%s'}\n"


@pytest.fixture(autouse=True)
def _project(_isolated_directory):
    write_contents({"example.com/app:1": [b"layer"]})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "sealift @ git+https://ada:hunter2@git.test/sealift.git@v1"),
        ("requirements.txt", "--index-url=https://hunter2@index.test/simple"),
        ("requirements.txt", "-f https://${USER}:hunter2@index.test/"),
        ("requirements.txt", "git+https://hunter2:x-oauth-basic@git.test/a.git"),
        ("requirements.txt", "https://git.test/a.zip?ref=1&private_token=hunter2"),
        ("Pulumi.yaml", "backend: {url: 'postgres://pulumi:hunter2@db.test/state'}"),
        ("Pulumi.yaml", "backend: {url: 'postgres://db.test/state?user=a&password=hunter2'}"),
        ("__main__.py", "URL = 'redis://:hunter2@cache.test'"),
        (f"{BUILD_CONTEXT_DIRECTORY}/requirements.txt", "--extra-index-url https://ada:p%40hunter2@index.test"),
        (f"{WORKLOADS_DIRECTORY}/config.yaml", CONFIG_MAP_TEMPLATE % "https://ada:hunter2@api.test"),
    ],
)
def test_bundle_rejects_url_credentials_without_printing_them(name, text):
    write_build_context({})
    write_files({name: f"# comment\n{text}\n"})
    with raises_error_code("bundle-url-credentials") as raised:
        bundle_project_files()
    last_line_number = 1 + len(text.splitlines())
    assert list_locations(raised.value) == [f"{name}:{last_line_number}"]
    assert "hunter2" not in str(raised.value)
    assert list(Path().glob("prod.tar*")) == []


def test_bundle_rejects_url_credentials_in_utf_16():
    Path("requirements.txt").write_text("-i https://ada:hunter2@index.test\n", encoding="utf-16")
    with raises_error_code("bundle-url-credentials") as raised:
        bundle_project_files()
    assert list_locations(raised.value) == ["requirements.txt:1"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "sealift @ git+ssh://git@git.test/sealift.git@v1"),
        ("requirements.txt", "sealift @ git+https://git.test:8443/sealift.git@v1#egg=sealift"),
        ("requirements.txt", "-i https://__token__:${TOKEN}@index.test\n-f https://${TOKEN}@index.test?token=${TOKEN}"),
        ("__main__.py", "URL = f'https://{user}:{password}@api.test'"),
        (f"{WORKLOADS_DIRECTORY}/config.yaml", CONFIG_MAP_TEMPLATE % "amqp://guest:guest@broker"),
        (f"{WORKLOADS_DIRECTORY}/config.yaml", CONFIG_MAP_TEMPLATE % "https://$(USER):$(PASSWORD)@api.test"),
    ],
)
def test_bundle_accepts_placeholders_and_application_connection_strings(name, text):
    write_files({name: text})
    assert bundle_project_files()[name] == text.encode()
