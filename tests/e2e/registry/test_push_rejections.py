"""`sealift push` rejects a tampered bundle and undecodable credentials with a message, before any write."""

import base64
import json
import os

import pytest

from sandbox import REPOSITORY_ROOT
from tests.support.images import create_random_image

STORED_BUNDLE = REPOSITORY_ROOT / "tests" / "formats" / "0.1.0" / "dev.tar"
LATIN_1_PASSWORD = b"hunter2\xe9"


def test_push_writes_nothing_from_a_bundle_with_a_changed_image_annotation(target, proxy, tmp_path):
    annotation = b'"io.containerd.image.name":"quay.io/example/web:'
    tampered_bundle = tmp_path / "dev.tar"
    tampered_bundle.write_bytes(STORED_BUNDLE.read_bytes().replace(annotation + b"1", annotation + b"2"))
    result = target.run_push_command(tampered_bundle)
    assert result.returncode == 1
    assert "index.json does not match the bundled lock.yaml" in result.stderr
    assert proxy.find_write_requests() == []


@pytest.fixture(scope="module")
def private_registry(start_registry):
    return start_registry(auth="basic", tls=False)


def assert_encoding_error(target, registry):
    result = target.run_push_command(
        target.write_layout({"example.com/app:1": create_random_image(1)}), "--to", registry.host
    )
    assert result.returncode == 1
    assert "not valid UTF-8" in result.stderr
    assert "Traceback" not in result.stderr
    assert "hunter2" not in result.stderr


def test_push_rejects_a_password_variable_that_is_not_utf_8(target, private_registry, monkeypatch):
    monkeypatch.setenv("PRIVATE_REGISTRY_USERNAME", "pusher")
    monkeypatch.setenv("PRIVATE_REGISTRY_PASSWORD", os.fsdecode(LATIN_1_PASSWORD))
    assert_encoding_error(target, private_registry)


@pytest.mark.parametrize(
    "entry",
    [
        {"auth": base64.b64encode(b"pusher:" + LATIN_1_PASSWORD).decode()},
        {"username": "pusher", "password": "hunter2\udce9"},
        {"identitytoken": "hunter2\ud800"},
    ],
    ids=["auth", "password", "identity token"],
)
def test_push_rejects_saved_credentials_that_are_not_utf_8(target, private_registry, tmp_path, entry):
    (tmp_path / "config.json").write_text(json.dumps({"auths": {private_registry.host: entry}}))
    assert_encoding_error(target, private_registry)
