"""The credentials that Docker and Podman save."""

import base64
import json

import pytest

from sealift.core.errors import SealiftError
from sealift.oci import Credentials, load_saved_credentials


def build_auth_entry(userinfo):
    return {"auth": base64.b64encode(userinfo.encode()).decode()}


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path / "run")})

    def write(config, relative_path=".docker/config.json"):
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(config if isinstance(config, str) else json.dumps(config), "utf-8-sig")

    return write


@pytest.mark.parametrize("path", [".docker/config.json", "run/containers/auth.json", ".config/containers/auth.json"])
def test_docker_and_podman_files_are_read(write_config, path):
    auths = {"https://index.docker.io/v1/": build_auth_entry("hub:a:b"), "r.test:5000": build_auth_entry("ada:x")}
    write_config({"auths": auths}, path)
    assert load_saved_credentials("docker.io") == Credentials("hub", "a:b")
    assert load_saved_credentials("r.test:5000") == Credentials("ada", "x")
    assert load_saved_credentials("r.test") is None


def test_entry_with_the_longest_matching_path_is_selected(write_config):
    write_config({"auths": {"r.test": build_auth_entry("all:x"), "r.test/team": build_auth_entry("team:x")}})
    assert load_saved_credentials("r.test", "team/app").username == "team"
    assert load_saved_credentials("r.test", "teammate/app").username == "all"


def test_missing_helper_is_an_error_only_for_a_configured_host(write_config):
    write_config({"auths": {"r.test": {}}, "credsStore": "not-installed"})
    assert load_saved_credentials("other.test") is None
    with pytest.raises(SealiftError, match=r"^docker-credential-not-installed: .*r\.test") as caught:
        load_saved_credentials("r.test")
    assert caught.value.code == "credential-helper-failed"


@pytest.mark.parametrize(
    "text", ['{"auths": {"r.test": {"auth": "hunter2', "[]", '{"auths": {"r.test": {"auth": "eA=="}}}']
)
def test_malformed_file_is_named_without_its_content(write_config, text):
    write_config(text)
    with pytest.raises(SealiftError, match=r"config\.json: ") as caught:
        load_saved_credentials("r.test")
    assert caught.value.code == "credentials-file-invalid"
    assert "hunter2" not in str(caught.value)


def test_repr_omits_the_password():
    assert "hunter2" not in repr(Credentials("ada", "hunter2"))
