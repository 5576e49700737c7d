"""For each kubeconfig, sealift and the real kubectl send the same credentials to the same server, or both fail."""

import base64
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from urllib3.exceptions import InsecureRequestWarning

from sandbox import tools
from sandbox.certificates import issue_certificate
from sealift.cluster.client import ClusterClient, ClusterUnreachableError

CREDENTIAL_PLUGIN = f"""#!{sys.executable} -IS
import json, os, pathlib, sys
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
cluster = request["spec"].get("cluster", {{}})
observed = [request["kind"], request["spec"]["interactive"], sys.argv[1:], os.environ.get("REALM"), os.getcwd()]
observed += [cluster.get(key) for key in ("server", "certificate-authority-data", "config")]
status = {{"token": json.dumps(observed)}}
if stem := os.environ.get("CERTIFICATE_STEM"):
    status = {{
        "clientCertificateData": pathlib.Path(stem + ".pem").read_text(),
        "clientKeyData": pathlib.Path(stem + ".key").read_text(),
    }}
print(json.dumps({{"apiVersion": request["apiVersion"], "kind": "ExecCredential", "status": status}}))
"""
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./bin/plugin", "interactiveMode": "Never"}


class FakeApiServerHandler(BaseHTTPRequestHandler):
    """Responds to each GET with the identity of the client, and tunnels CONNECT to a loopback port as a proxy does."""

    def do_GET(self):
        uses_tls = isinstance(self.connection, ssl.SSLSocket)
        certificate = self.connection.getpeercert() if uses_tls else None
        identity = {
            "port": self.server.server_port,
            "authorization": self.headers["Authorization"],
            "subject": certificate["subject"][0][0][1] if certificate else None,
            "impersonation": sorted(
                [name.lower(), value] for name, value in self.headers.items() if name.startswith("Impersonate")
            ),
        }
        body = json.dumps(identity).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.server.proxy_authorizations.append(self.headers["Proxy-Authorization"])
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as upstream:
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: upstream, upstream: self.connection}
            while True:
                source = select.select(list(peers), [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                peers[source].sendall(data)

    def log_message(self, *_):
        pass


@contextmanager
def run_server(ssl_context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeApiServerHandler) as server:
        server.proxy_authorizations = []
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ssl_context(tmp_path, monkeypatch):
    """Creates prod/ and staging/, each with a CA and credentials, and isolates the environment."""
    for directory in ("prod/bin", "staging", "home/.kube", "temp"):
        (tmp_path / directory).mkdir(parents=True)
    authority = issue_certificate(tmp_path / "prod/ca")
    server_identity = issue_certificate(tmp_path / "server", authority)
    issue_certificate(tmp_path / "staging/client", authority)
    (tmp_path / "prod/token").write_text("file-token\n")
    (tmp_path / "prod/bin/plugin").write_text(CREDENTIAL_PLUGIN)
    (tmp_path / "prod/bin/plugin").chmod(0o700)
    for name in [name for name in os.environ if "proxy" in name.lower() or name.startswith("KUBE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["prod/config", "staging/config"]))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.chdir(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_identity.certificate_file, server_identity.key_file)
    context.load_verify_locations(authority.certificate_file)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


@pytest.fixture
def server(ssl_context):
    with run_server(ssl_context) as server:
        yield server


@pytest.fixture
def cluster_entry(server):
    return {"server": server.url, "certificate-authority": "ca.pem"}


def write_kubeconfig(path, cluster=None, user=None, context="prod"):
    """Uses kubeadm's cluster and user names."""
    kubeconfig = {
        "clusters": [{"name": "kubernetes", "cluster": cluster}] if cluster else None,
        "users": [{"name": "kubernetes-admin", "user": user}] if user else None,
        "contexts": [{"name": context, "context": {"cluster": "kubernetes", "user": "kubernetes-admin"}}],
    }
    Path(path).write_text(json.dumps(kubeconfig, indent="\t"))


def encode_file(path):
    return base64.b64encode(Path(path).read_bytes()).decode()


def run_kubectl(context="prod", explicit_path=None):
    command = [tools.get_tool_path("kubectl"), f"--context={context}", f"--kubeconfig={explicit_path or ''}"]
    return subprocess.run([*command, "get", "--raw=/identity"], capture_output=True, text=True, input="")


def assert_same_identity(context="prod", explicit_path=None):
    """Return the identity that the server saw from both clients."""
    kubectl_result = run_kubectl(context, explicit_path)
    assert kubectl_result.returncode == 0, kubectl_result.stderr
    identity = ClusterClient(context, explicit_path).request("GET", "/identity")
    assert identity == json.loads(kubectl_result.stdout)
    return identity


@pytest.mark.parametrize("context", ["prod", "staging"])
def test_first_file_wins_for_duplicate_cluster_and_user_names(server, cluster_entry, ssl_context, context):
    with run_server(ssl_context) as staging_server:
        write_kubeconfig("prod/config", cluster_entry, {"token": "prod-token"})
        staging_cluster = {"server": staging_server.url, "certificate-authority": "../prod/ca.pem"}
        staging_user = {"token": "staging-token", "client-certificate": "client.pem", "client-key": "client.key"}
        write_kubeconfig("staging/config", staging_cluster, staging_user, context="staging")
        identity = assert_same_identity(context)
    assert identity["port"] == server.server_port
    assert identity["authorization"] == "Bearer prod-token"
    assert identity["subject"] is None


@pytest.mark.parametrize("content", ["", "# A comment.\n", "{}", "apiVersion: v1\nkind: Config\nusers: null\n"])
def test_empty_and_missing_files_are_skipped(cluster_entry, monkeypatch, content):
    Path("empty").write_text(content)
    write_kubeconfig("prod/config", cluster_entry, {"token": "prod-token"})
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["missing", "", "empty", "prod/config", "prod/config"]))
    assert assert_same_identity()["authorization"] == "Bearer prod-token"


def test_empty_variable_selects_the_file_in_the_home_directory(server, monkeypatch):
    cluster = {"server": server.url, "certificate-authority-data": encode_file("prod/ca.pem")}
    write_kubeconfig("home/.kube/config", cluster, {"token": "home-token"})
    monkeypatch.setenv("KUBECONFIG", "")
    assert assert_same_identity()["authorization"] == "Bearer home-token"


def test_explicit_path_is_not_split_or_merged(cluster_entry):
    write_kubeconfig("prod/config", cluster_entry, {"token": "prod-token"})
    write_kubeconfig("prod/a:b", cluster_entry, {"token": "explicit-token"})
    assert assert_same_identity(explicit_path="prod/a:b")["authorization"] == "Bearer explicit-token"


def test_relative_paths_resolve_against_the_file_that_contains_them(cluster_entry):
    write_kubeconfig("prod/config", cluster_entry)
    write_kubeconfig("staging/config", user={"client-certificate": "client.pem", "client-key": "client.key"})
    assert assert_same_identity()["subject"] == "sealift sandbox client"


def test_inline_client_key_leaves_no_temporary_file(cluster_entry):
    user = {
        "client-certificate-data": encode_file("staging/client.pem"),
        "client-key-data": encode_file("staging/client.key"),
    }
    write_kubeconfig("prod/config", cluster_entry, user)
    assert assert_same_identity()["subject"] == "sealift sandbox client"
    assert list(Path("temp").iterdir()) == []


@pytest.mark.parametrize(
    ("user", "expected_authorization"),
    [
        ({"tokenFile": "token"}, "Bearer file-token"),
        ({"tokenFile": "token", "token": "inline"}, "Bearer file-token"),
        ({"tokenFile": "missing", "token": "inline"}, "Bearer inline"),
        ({"token": "inline", "exec": PLUGIN}, "Bearer inline"),
        ({"token": "inline", "client-key": "", "exec": None}, "Bearer inline"),
        ({"username": "admin", "password": "secret"}, "Basic YWRtaW46c2VjcmV0"),
    ],
)
def test_static_credentials_select_the_authorization_header(cluster_entry, user, expected_authorization):
    write_kubeconfig("prod/config", cluster_entry, user)
    assert assert_same_identity()["authorization"] == expected_authorization


def test_impersonation_headers_are_sent(cluster_entry):
    impersonation = {"as": "deployer", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["1", "2"]}}
    write_kubeconfig("prod/config", cluster_entry, {"token": "inline", **impersonation})
    assert assert_same_identity()["impersonation"] == [
        ["impersonate-extra-x.io%2fy", "1"],
        ["impersonate-extra-x.io%2fy", "2"],
        ["impersonate-group", "a"],
        ["impersonate-group", "b"],
        ["impersonate-uid", "7"],
        ["impersonate-user", "deployer"],
    ]


@pytest.mark.parametrize("provide_cluster_info", [False, True])
def test_relative_credential_plugin_receives_exec_info(cluster_entry, provide_cluster_info):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}}
    plugin = PLUGIN | {"args": ["login"], "env": [{"name": "REALM", "value": "corp"}]}
    user = {"exec": plugin | {"provideClusterInfo": provide_cluster_info}}
    write_kubeconfig("prod/config", cluster_entry | {"extensions": [extension]}, user)
    authorization = assert_same_identity()["authorization"]
    assert authorization.startswith('Bearer ["ExecCredential", false, ["login"], "corp"')
    assert ("audience" in authorization) == provide_cluster_info


def test_credential_plugin_on_path_returns_a_client_certificate(cluster_entry, monkeypatch):
    monkeypatch.setenv("PATH", str(Path("prod/bin").absolute()), prepend=os.pathsep)
    plugin = PLUGIN | {"command": "plugin", "env": [{"name": "CERTIFICATE_STEM", "value": "staging/client"}]}
    write_kubeconfig("prod/config", cluster_entry, {"exec": plugin})
    assert assert_same_identity()["subject"] == "sealift sandbox client"


def test_request_uses_proxy_url_and_tls_server_name(server, cluster_entry):
    with run_server() as proxy:
        # Only the proxy can reach this name, and the certificate is not valid for it.
        cluster = cluster_entry | {
            "server": f"https://api.invalid:{server.server_port}",
            "tls-server-name": "localhost",
            "proxy-url": proxy.url.replace("//", "//user:p%40ss@"),
        }
        write_kubeconfig("prod/config", cluster, {"token": "inline"})
        assert_same_identity()
    assert proxy.proxy_authorizations == ["Basic " + base64.b64encode(b"user:p@ss").decode()] * 2


def test_insecure_skip_tls_verify_accepts_an_untrusted_server(server):
    write_kubeconfig("prod/config", {"server": server.url, "insecure-skip-tls-verify": True}, {"token": "inline"})
    with pytest.warns(InsecureRequestWarning):
        assert assert_same_identity()["port"] == server.server_port


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.usefixtures("ssl_context")
def test_no_token_is_sent_without_tls(scheme):
    with run_server() as server:
        write_kubeconfig("prod/config", {"server": f"{scheme}127.0.0.1:{server.server_port}"}, {"token": "inline"})
        assert assert_same_identity()["authorization"] is None


@pytest.mark.parametrize(
    ("cluster_overrides", "user", "expected_code", "expected_text"),
    [
        ({"certificate-authority": ""}, {"token": "hunter2"}, "cluster-unreachable", "CERTIFICATE_VERIFY_FAILED"),
        (
            {"tls-server-name": "other.invalid"},
            {"token": "hunter2"},
            "cluster-unreachable",
            "CERTIFICATE_VERIFY_FAILED",
        ),
        (
            {"certificate-authority": "missing"},
            {"token": "hunter2"},
            "kubeconfig-file-unreadable",
            "certificate-authority",
        ),
        (
            {"insecure-skip-tls-verify": True},
            {"token": "hunter2"},
            "kubeconfig-conflicting-fields",
            "insecure-skip-tls-verify",
        ),
        (
            {"proxy-url": "http://user:hunter2@127.0.0.1:port"},
            {"token": "hunter2"},
            "kubeconfig-invalid-url",
            "proxy-url",
        ),
        ({}, {"tokenFile": "missing"}, "kubeconfig-file-unreadable", "tokenFile"),
        ({}, {"token": "hunter2\nhunter2"}, "kubeconfig-invalid-token", "line break"),
        (
            {},
            {"client-certificate-data": "hunter2=", "client-key-data": "hunter2="},
            "kubeconfig-invalid-certificate",
            "client-certificate",
        ),
        (
            {},
            {"exec": PLUGIN | {"command": "./missing", "installHint": "Install it."}},
            "credential-plugin-missing",
            "Fix: Install it.",
        ),
        ({}, {"exec": PLUGIN | {"command": "false"}}, "credential-plugin-failed", "plugin false"),
        ({}, {"exec": PLUGIN | {"command": "echo", "args": ["hunter2"]}}, "credential-plugin-failed", "plugin echo"),
        ({}, {"exec": PLUGIN | {"command": "echo", "args": ["7"]}}, "credential-plugin-invalid-output", "plugin echo"),
    ],
)
def test_both_clients_reject_invalid_settings(cluster_entry, cluster_overrides, user, expected_code, expected_text):
    write_kubeconfig("prod/config", cluster_entry | cluster_overrides, user)
    assert run_kubectl().returncode != 0
    with pytest.raises(ClusterUnreachableError, match=expected_text) as raised:
        ClusterClient("prod").request("GET", "/identity")
    assert raised.value.code == expected_code
    assert "hunter2" not in str(raised.value)
