"""A stack's private registry: image addresses, pull secrets, push credentials and state."""

import base64
import json
from dataclasses import replace

import pytest

from sealift import oci
from sealift.config.site import RegistryCredentials
from sealift.mirror import private_registry
from sealift.mirror.private_registry import DOCKER_CONFIG_KEY, PrivateRegistry

PULL_CREDENTIALS = RegistryCredentials(username="puller", password="a:b")
PUSH_CREDENTIALS = RegistryCredentials(username="pusher", password="c")
SAVED_CREDENTIALS = oci.Credentials("saved", "d")
REGISTRY = PrivateRegistry(
    url="r.test/k",
    push_url="localhost:5000/k",
    flatten=True,
    pull_credentials=PULL_CREDENTIALS,
    push_credentials=PUSH_CREDENTIALS,
)


def build_secret(docker_config):
    return {"data": {DOCKER_CONFIG_KEY: base64.b64encode(json.dumps(docker_config).encode())}}


def test_image_address_uses_the_flattened_repository_of_the_push():
    pin = oci.Pin("gcr.io/a/b:1", "sha256:" + "0" * 64, "sha256:" + "1" * 64, (), {})
    pushed_repository = REGISTRY.push_mirror.get_destination(pin.reference).repository
    assert pushed_repository.startswith("k/a-b-")
    assert REGISTRY.get_image_address(pin) == f"r.test/{pushed_repository}@{pin.digest}"


def test_pull_secret_contains_only_the_pull_credentials():
    data = REGISTRY.build_pull_secret("name", "team")["data"][DOCKER_CONFIG_KEY].get_secret_value()
    assert b"pusher" not in base64.b64decode(data)
    assert REGISTRY.extract_credentials({"data": {DOCKER_CONFIG_KEY: data}}) == PULL_CREDENTIALS


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("https://r.test/v1/", PULL_CREDENTIALS),
        ("r.test/k", PULL_CREDENTIALS),
        ("r.test/other", None),
        ("s.test", None),
    ],
)
def test_extract_credentials_uses_only_entries_for_this_registry(key, expected):
    secret = build_secret({"auths": {key: {"username": "puller", "password": "a:b"}}})
    assert REGISTRY.extract_credentials(secret) == expected


@pytest.mark.parametrize("docker_config", [[], {"auths": 1}, {"auths": {"r.test": {}}, "credsStore": "not-installed"}])
def test_extract_credentials_ignores_malformed_secrets_and_helpers(docker_config):
    assert REGISTRY.extract_credentials(build_secret(docker_config)) is None


@pytest.mark.parametrize(
    ("push_credentials", "saved_credentials", "expected"),
    [
        (PUSH_CREDENTIALS, SAVED_CREDENTIALS, PUSH_CREDENTIALS),
        (None, SAVED_CREDENTIALS, None),
        (None, None, PULL_CREDENTIALS),
    ],
)
def test_push_credentials_precede_saved_and_pull_credentials(
    monkeypatch, push_credentials, saved_credentials, expected
):
    saved_logins = {("localhost:5000", "k"): saved_credentials}
    monkeypatch.setattr(private_registry, "load_saved_credentials", lambda *login: saved_logins.get(login))
    assert replace(REGISTRY, push_credentials=push_credentials).select_push_credentials() == expected


@pytest.mark.parametrize(
    ("file_name", "key", "expected_build_username"),
    [
        ("containers/auth.json", "localhost:5000/k", "saved"),
        ("containers/auth.json", "localhost:5000", "saved"),
        ("config.json", "localhost:5000/k", "saved"),
        ("config.json", "localhost:5000", None),
        ("containers/auth.json", "localhost:5000/other", "puller"),
    ],
)
def test_build_gets_the_saved_credentials_that_docker_does_not_find(
    monkeypatch, tmp_path, file_name, key, expected_build_username
):
    monkeypatch.delenv("REGISTRY_AUTH_FILE", raising=False)
    for name in ("DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "containers").mkdir()
    (tmp_path / file_name).write_text(json.dumps({"auths": {key: {"username": "saved", "password": "d"}}}))
    credentials = replace(REGISTRY, push_credentials=None).select_build_credentials()
    assert (credentials and credentials.username) == expected_build_username


def test_state_has_the_released_keys_and_no_credentials():
    expected = {"url": "r.test/k", "push_url": "localhost:5000/k", "flatten": True, "plain_http": False, "ca": None}
    assert REGISTRY.to_state() == expected


def test_state_round_trips_without_its_null_values():
    state = {key: value for key, value in REGISTRY.to_state().items() if value is not None}
    assert PrivateRegistry.from_state(state, PULL_CREDENTIALS) == replace(REGISTRY, push_credentials=None)
