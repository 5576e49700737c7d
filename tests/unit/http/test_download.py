"""Downloads from loopback servers: retries, limits, credentials, CAs and SOCKS."""

import base64
import gzip
import os
import socketserver
import threading
from contextlib import ExitStack

import pytest

from sandbox.certificates import issue_certificate
from sealift.core.errors import SealiftError
from sealift.http import download
from sealift.http.download import download_bytes, download_file
from sealift.http.errors import CertificateError, HttpError
from sealift.http.retry import RetryPolicy
from tests.support.fault_proxy import FaultInjectingProxy, Response, relay_to_host

CONTENT = b"chart content"
CONTENT_RESPONSE = Response(200, CONTENT)
BASIC_AUTHORIZATION = "Basic " + base64.b64encode(b"ada:p@ss").decode()


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name == "NETRC":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(download, "_RETRY_POLICY", RetryPolicy(max_attempts=4, initial_backoff_seconds=0.001))


@pytest.fixture
def start_server():
    with ExitStack() as exit_stack:

        def start(response=CONTENT_RESPONSE, identity=None):
            """Serve `response` for /file. Tests add rules for other paths."""
            server = FaultInjectingProxy(None, identity)
            server.add_rule("^GET /file", response)
            server.start()
            exit_stack.callback(server.stop)
            return server

        yield start


class FakeSocksHandler(socketserver.StreamRequestHandler):
    """SOCKS5 with password authentication (RFC 1928 and 1929). Every tunnel leads to `server.upstream_host`."""

    rbufsize = 0

    def handle(self):
        self.rfile.read(1)
        self._read_field()  # The authentication methods.
        self.wfile.write(b"\x05\x02")
        self.rfile.read(1)
        username = self._read_field()
        password = self._read_field()
        self.wfile.write(b"\x01\x00")
        self.rfile.read(4)
        host_name = self._read_field()
        self.rfile.read(2)
        self.server.tunnels.append((username, password, host_name))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        relay_to_host(self.connection, self.server.upstream_host)

    def _read_field(self):
        (length,) = self.rfile.read(1)
        return self.rfile.read(length)


def test_download_file_follows_redirects_and_retries(start_server, tmp_path):
    server = start_server()
    outage = server.add_rule("/latest", Response(503), max_count=2)
    server.add_rule("/latest", Response(302, headers={"Location": "/file"}))
    download_file(f"http://{server.host}/latest", tmp_path / "chart.tgz")
    assert outage.trigger_count == 2
    assert (tmp_path / "chart.tgz").read_bytes() == CONTENT


def test_truncated_download_leaves_no_file(start_server, tmp_path):
    server = start_server(Response(200, CONTENT, truncate_after=3))
    with pytest.raises(HttpError):
        download_file(f"http://{server.host}/file", tmp_path / "chart.tgz")
    assert list(tmp_path.iterdir()) == []


def test_download_decodes_content_encoding(start_server):
    server = start_server(Response(200, gzip.compress(CONTENT), {"Content-Encoding": "gzip"}))
    assert download_bytes(f"http://{server.host}/file") == CONTENT


def test_download_bytes_rejects_a_body_over_the_limit(start_server, monkeypatch):
    monkeypatch.setattr(download, "MAX_IN_MEMORY_BYTES", len(CONTENT) - 1)
    with pytest.raises(HttpError) as caught:
        download_bytes(f"http://{start_server().host}/file")
    assert caught.value.code == "download-too-large"


def test_error_names_the_url_and_status_without_secrets(start_server):
    server = start_server(Response(404))
    server.add_rule("/latest", Response(302, headers={"Location": "/file?signature=S3CR3T"}))
    with pytest.raises(HttpError, match="HTTP 404") as caught:
        download_bytes(f"http://ada:S3CR3T@{server.host}/latest")
    assert caught.value.code == "download-rejected"
    assert caught.value.findings[0].location == f"http://{server.host}/latest"
    assert "S3CR3T" not in str(caught.value)


def test_credentials_in_the_url_are_sent(start_server):
    server = start_server()
    download_bytes(f"http://ada:p%40ss@{server.host}/file")
    assert server.requests[0].headers["Authorization"] == BASIC_AUTHORIZATION


def test_netrc_credentials_are_sent_only_to_their_host(start_server, tmp_path):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ada password p@ss\n")
    storage = start_server()
    origin = start_server(Response(302, headers={"Location": f"http://localhost:{storage.server_port}/file"}))
    assert download_bytes(f"http://{origin.host}/file") == CONTENT
    assert origin.requests[0].headers["Authorization"] == BASIC_AUTHORIZATION
    assert "Authorization" not in storage.requests[0].headers


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_ca_from_the_environment_is_trusted(start_server, tmp_path, monkeypatch, variable):
    authority = issue_certificate(tmp_path / "ca")
    server = start_server(identity=issue_certificate(tmp_path / "server", authority))
    url = f"https://{server.host}/file"
    with pytest.raises(CertificateError):
        download_bytes(url)
    monkeypatch.setenv(variable, str(authority.certificate_file))
    assert download_bytes(url) == CONTENT


def test_missing_ca_bundle_is_reported_with_its_variable(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing.pem"))
    with pytest.raises(SealiftError, match="REQUESTS_CA_BUNDLE") as caught:
        download_bytes(f"https://{start_server().host}/file")
    assert caught.value.code == "ca-file-unreadable"


def test_socks_proxy_receives_the_credentials_and_host_name(start_server, monkeypatch):
    server = start_server()
    with socketserver.TCPServer(("127.0.0.1", 0), FakeSocksHandler) as socks_server:
        socks_server.upstream_host = server.host
        socks_server.tunnels = []
        threading.Thread(target=socks_server.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTP_PROXY", f"socks5://ada:p%40ss@127.0.0.1:{socks_server.server_address[1]}")
        assert download_bytes("http://charts.test/file?signature=a%2fb") == CONTENT  # Only the proxy gets this name.
    assert socks_server.tunnels == [(b"ada", b"p@ss", b"charts.test")]
    assert server.requests[0].path == "/file?signature=a%2fb"
