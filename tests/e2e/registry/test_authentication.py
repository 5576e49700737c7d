"""Basic and bearer authentication, and the hosts to which credentials are sent."""

import base64
import json
import secrets
from urllib.parse import parse_qs, urlsplit

import pytest

from sealift import oci
from sealift.core.errors import SealiftError
from sealift.mirror.naming import Mirror
from tests.support.fault_proxy import DISCONNECT, Response, build_error_response
from tests.support.images import compute_sha256, create_random_image, create_random_layer

APP = "gcr.io/app:1"
IMAGE = create_random_image(1)
CREDENTIALS = oci.Credentials("ada", "pä:ss word")
BASIC_AUTHORIZATION = "Basic " + base64.b64encode("ada:pä:ss word".encode()).decode()
IMAGES_WITH_SHARED_LAYER = {
    f"gcr.io/app-{seed}:1": create_random_image(seed, 1, [create_random_layer("base")]) for seed in range(6)
}


def require_basic_auth(proxy, pattern="", challenge='Basic realm="r"'):
    rejection = build_error_response(401, "UNAUTHORIZED", {"WWW-Authenticate": challenge})

    def check_authorization(request):
        return None if request.headers.get("Authorization") == BASIC_AUTHORIZATION else rejection

    return proxy.add_rule(pattern, check_authorization)


class FakeTokenService:
    """Makes `proxy` require bearer tokens, and issue them at /token."""

    def __init__(self, proxy, token_field="token"):
        self.valid_authorizations = set()
        self._token_field = token_field
        self._challenge = f'Bearer realm="http://{proxy.host}/token?v=1",service="s",scope="repository:x:pull,push"'
        proxy.add_rule(" /token", self._issue_token)
        proxy.add_rule(" /v2/", self._check_token)

    def _issue_token(self, request):
        has_password = request.headers.get("Authorization") == BASIC_AUTHORIZATION
        if not has_password and b"refresh_token=refresh-me" not in request.body:
            return build_error_response(401, "UNAUTHORIZED")
        token = secrets.token_hex(8)
        self.valid_authorizations.add(f"Bearer {token}")
        return Response(200, json.dumps({self._token_field: token}).encode())

    def _check_token(self, request):
        if request.headers.get("Authorization") in self.valid_authorizations:
            return None
        return build_error_response(401, "UNAUTHORIZED", {"WWW-Authenticate": self._challenge})


def set_credentials(target, credentials=CREDENTIALS):
    target.client_options["credentials"] = {target.mirror.host: credentials}


@pytest.mark.parametrize(("auth", "puller_can_push"), [("basic", True), ("token", False)])
def test_real_registry_authenticates_over_tls(target, start_registry, monkeypatch, auth, puller_can_push):
    monkeypatch.undo()  # The sandbox's executables are in the real cache directory.
    registry = start_registry(auth=auth)
    image = oci.Reference.parse(f"{registry.host}/new/app:1")

    def create_client(username, password, **options):
        return oci.RegistryClient(credentials={registry.host: oci.Credentials(username, password)}, **options)

    push_client = create_client(registry.push_username, registry.push_password, ca=registry.ca_file.read_text())
    pull_client = create_client(registry.username, registry.password, ca_file=registry.ca_file)
    wrong_password_client = create_client(registry.username, "wrong", ca_file=registry.ca_file)
    assert push_client.has_access(image)
    assert push_client.has_access(image, push=True)
    assert pull_client.has_access(image)
    assert pull_client.has_access(image, push=True) == puller_can_push
    assert not wrong_password_client.has_access(image)
    assert not wrong_password_client.has_access(image, push=True)
    assert list(registry.storage.rglob("_uploads/*")) == []
    with pytest.raises(oci.CertificateError, match="caFile"):
        create_client(registry.username, registry.password).has_access(image)

    pins, source = target.create_source(IMAGES_WITH_SHARED_LAYER)
    get_destination = Mirror(registry.host).get_destination
    assert oci.push_images(pins, source, push_client, get_destination).mounted.blob_count == 5
    assert oci.find_missing_images(pins, pull_client, get_destination) == []


def test_token_that_expires_during_an_upload_is_renewed(target, proxy):
    layer = IMAGE.layers[0]
    put_layer = f"^PUT .*digest={compute_sha256(layer)}"

    def expire_tokens_at_first_attempt(_request):
        if len(proxy.find_requests(put_layer)) == 1:
            token_service.valid_authorizations.clear()

    proxy.add_rule(put_layer, expire_tokens_at_first_attempt)
    token_service = FakeTokenService(proxy)
    set_credentials(target)
    target.push_images({APP: IMAGE})
    assert [request.body for request in proxy.find_requests(put_layer)] == [layer, layer]
    target.assert_serves("app:1", IMAGE)


@pytest.mark.parametrize("require_auth", [require_basic_auth, FakeTokenService])
def test_wrong_password_is_sent_once_and_never_printed(target, proxy, require_auth):
    require_auth(proxy)
    set_credentials(target, oci.Credentials("ada", "hunter2"))
    with pytest.raises(oci.AuthenticationError, match="'ada'") as caught:
        target.push_images(IMAGES_WITH_SHARED_LAYER)
    assert caught.value.code == "registry-credentials-rejected"
    assert "hunter2" not in str(caught.value)
    assert len([request for request in proxy.requests if "Authorization" in request.headers]) == 1


def test_missing_credentials_are_reported(target, proxy):
    require_basic_auth(proxy)
    with pytest.raises(oci.AuthenticationError) as caught:
        target.push_images({APP: IMAGE})
    assert caught.value.code == "registry-credentials-missing"


@pytest.mark.parametrize(
    ("pattern", "challenge"),
    [("", 'Negotiate, Basic realm="a, b"'), ("", "NTLM abc==, BASIC"), ("^(POST|PUT)", 'Basic realm="r"')],
)
def test_client_responds_to_the_challenge_of_the_rejected_request(target, proxy, pattern, challenge):
    rule = require_basic_auth(proxy, pattern, challenge)
    set_credentials(target)
    target.push_images({APP: IMAGE})
    assert rule.trigger_count > 0
    target.assert_serves("app:1", IMAGE)


def test_token_request_keeps_the_scope_comma_and_the_realm_query(target, proxy):
    FakeTokenService(proxy, token_field="access_token")
    set_credentials(target)
    target.push_images({APP: IMAGE})
    queries = [parse_qs(urlsplit(request.path).query) for request in proxy.find_requests(" /token")]
    assert "repository:x:pull,push" in {*query.get("scope", ()) for query in queries}
    for query in queries:
        assert query["v"] == ["1"]


def test_identity_token_is_exchanged_for_a_bearer_token(target, proxy, tmp_path):
    FakeTokenService(proxy)
    (tmp_path / "config.json").write_text(json.dumps({"auths": {proxy.host: {"identitytoken": "refresh-me"}}}))
    target.push_images({APP: IMAGE})
    target.assert_serves("app:1", IMAGE)


def test_empty_auth_entry_uses_the_credential_store(target, proxy, tmp_path, monkeypatch):
    helper_path = tmp_path / "docker-credential-vault"
    helper_output = json.dumps({"Username": CREDENTIALS.username, "Secret": CREDENTIALS.password})
    helper_path.write_text(f"#!/bin/sh\nread host\n[ $1.$host = get.{proxy.host} ] && printf %s '{helper_output}'\n")
    helper_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"auths": {proxy.host: {}}, "credsStore": "vault"}))
    require_basic_auth(proxy)
    result = target.run_push_command(target.write_layout({APP: IMAGE}))
    assert result.returncode == 0, result.stderr
    target.assert_serves("app:1", IMAGE)


@pytest.fixture
def storage_server(start_proxy):
    return start_proxy()


@pytest.fixture
def download_from_storage(upstream, proxy, storage_server, tmp_path):
    """A function that downloads `IMAGE` from an authenticated registry that redirects blobs to a signed URL."""

    def redirect_to_storage(request):
        return Response(307, headers={"Location": f"http://{storage_server.host}{request.path}?sig=S3CR3T"})

    require_basic_auth(proxy)
    set_credentials(upstream)
    source = upstream.publish_images({APP: IMAGE})
    pin = oci.resolve_image(source, oci.Reference.parse(APP))
    proxy.add_rule("^GET .*/blobs/", redirect_to_storage)
    return lambda: oci.write_archive(tmp_path / "out.tar", [pin], source)


def assert_received_no_credentials(server):
    assert server.requests
    for request in server.requests:
        assert "Authorization" not in request.headers


def test_redirect_to_another_origin_omits_credentials(download_from_storage, storage_server):
    download_from_storage()
    assert_received_no_credentials(storage_server)


@pytest.mark.parametrize("failure", [Response(403), Response(503), DISCONNECT], ids=["403", "503", "disconnect"])
def test_error_after_a_redirect_omits_the_url_signature(download_from_storage, storage_server, failure):
    storage_server.add_rule("", failure)
    with pytest.raises(SealiftError) as caught:
        download_from_storage()
    assert "S3CR3T" not in str(caught.value)
    assert "S3CR3T" not in str(caught.value.__cause__)
    assert_received_no_credentials(storage_server)
