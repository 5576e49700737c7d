"""TLS, proxies, and servers that are not a reachable registry."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from sandbox.certificates import issue_certificate
from sandbox.ports import reserve_closed_address
from sealift import oci
from sealift.mirror.naming import Mirror
from tests.support.fault_proxy import Response, build_error_response
from tests.support.images import create_random_image

APP = "gcr.io/app:1"
IMAGE = create_random_image(1)
PROXY_USERINFO = "ada:p%40ss"
PROXY_AUTHORIZATION = "Basic YWRhOnBAc3M="


def issue_minimal_certificate(directory, authority, host_name):
    """Issue a server certificate whose only extension is the host name. It has no Authority Key Identifier."""
    identity = issue_certificate(directory, authority)
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject,
        subject_name=identity.certificate.subject,
        public_key=identity.key.public_key(),
        serial_number=1,
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(host_name)]), critical=False)
    certificate = builder.sign(authority.key, hashes.SHA256())
    identity.certificate_file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    return identity


@pytest.fixture
def start_tls_proxy(target, start_proxy, tmp_path):
    """Move `target` behind a proxy that terminates TLS. The registry then returns http:// locations."""

    def start(certificate_host_name="localhost"):
        authority = issue_certificate(tmp_path / "ca")
        tls_proxy = start_proxy(issue_minimal_certificate(tmp_path / "server", authority, certificate_host_name))
        target.mirror = Mirror(f"localhost:{tls_proxy.server_port}/{target.prefix}")
        target.client_options |= {"plain_http": False, "ca_file": authority.certificate_file}
        return tls_proxy

    return start


def test_http_proxy_is_used_with_its_credentials(target, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{PROXY_USERINFO}@{proxy.host}")
    monkeypatch.setenv("NO_PROXY", "localhost,::1,[::1],fd00::/8,10.0.0.0/8")
    target.mirror = Mirror(f"registry.test/{target.prefix}")  # Only the proxy receives this name.
    target.push_images({APP: IMAGE})
    target.assert_serves("app:1", IMAGE)
    assert {request.headers["proxy-authorization"] for request in proxy.requests} == {PROXY_AUTHORIZATION}


def test_tls_uses_a_tunnel_through_the_proxy(target, start_tls_proxy, proxy, monkeypatch):
    proxy.upstream_host = start_tls_proxy("registry.test").host
    monkeypatch.setenv("HTTPS_PROXY", f"http://{PROXY_USERINFO}@{proxy.host}")
    target.mirror = Mirror(f"registry.test/{target.prefix}")  # Only the proxy receives this name.
    target.push_images({APP: IMAGE})
    target.assert_serves("app:1", IMAGE)
    assert {request.path for request in proxy.requests} == {"registry.test:443"}
    assert {request.headers["proxy-authorization"] for request in proxy.requests} == {PROXY_AUTHORIZATION}


def test_certificate_without_authority_key_identifier_is_accepted(target, start_tls_proxy):
    start_tls_proxy()
    ca_file = target.client_options["ca_file"]
    ca_file.write_bytes(b"\xef\xbb\xbf" + ca_file.read_bytes().replace(b"\n", b"\r\n"))  # As Notepad saves it.
    target.push_images({APP: IMAGE})
    target.assert_serves("app:1", IMAGE)


def test_certificate_for_another_host_is_rejected(target, start_tls_proxy):
    tls_proxy = start_tls_proxy("other.test")
    with pytest.raises(oci.CertificateError):
        target.push_images({APP: IMAGE})
    assert tls_proxy.requests == []


def test_certificate_from_another_ca_is_rejected(target, start_tls_proxy, tmp_path):
    tls_proxy = start_tls_proxy()
    target.client_options["ca_file"] = issue_certificate(tmp_path / "other").certificate_file
    with pytest.raises(oci.CertificateError):
        target.push_images({APP: IMAGE})
    assert tls_proxy.requests == []


def test_credentials_are_not_sent_to_a_token_service_without_tls(target, start_tls_proxy, proxy):
    challenge = {"WWW-Authenticate": f'Bearer realm="http://{proxy.host}/token"'}
    start_tls_proxy().add_rule("", build_error_response(401, "UNAUTHORIZED", challenge))
    target.client_options["credentials"] = {target.mirror.host: oci.Credentials("ada", "hunter2")}
    with pytest.raises(oci.OciError) as caught:
        target.push_images({APP: IMAGE})
    assert caught.value.code == "token-service-insecure"
    assert proxy.requests == []


def test_tls_never_falls_back_to_plain_http(target, anonymous_registry):
    target.client_options["plain_http"] = False
    target.mirror = Mirror(anonymous_registry.host)
    with pytest.raises(oci.ServerUnreachableError, match="--plain-http") as caught:
        target.push_images({APP: IMAGE})
    assert caught.value.code == "tls-unsupported"


def test_closed_port_is_unreachable(target):
    with pytest.raises(oci.ServerUnreachableError, match="Connection refused"):
        target.create_client().has_access(oci.Reference.parse(f"{reserve_closed_address()}/app"))


def test_web_page_is_not_accepted_as_a_registry(target, proxy):
    proxy.add_rule("", Response(200, b"<html>Please sign in</html>"))
    with pytest.raises(oci.OciError) as caught:
        target.push_images({APP: IMAGE})
    assert caught.value.code == "not-a-registry"
