"""The real distribution registry, on loopback."""

import base64
import json
import os
import re
import secrets
import ssl
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import bcrypt

from sandbox import tools
from sandbox.certificates import issue_certificate
from sandbox.ports import is_listening, reserve_free_port
from sandbox.processes import BackgroundProcess, wait_until
from sandbox.token_service import SERVICE_NAME, FakeTokenServer

_ACCESS_LOG_PATTERN = re.compile(r'^\S+ - \S+ \[.*?\] "(\w+) (/v2/\S*) HTTP/[\d.]+" (\d+)', re.MULTILINE)
_BCRYPT_ROUNDS = 4  # The minimum, because the registry checks the hash on every request.


class RegistryRequest(NamedTuple):
    """One line of the access log."""

    method: str
    path: str  # Includes the query.
    status: int


class Registry:
    """A registry with the users `username` and `push_username`.

    With `auth="token"`, only the second user can push. With `auth="basic"`, both can. None disables authentication.
    """

    username = "puller"
    push_username = "pusher"

    def __init__(self, directory: Path, auth: Literal["basic", "token"] | None = "basic", tls: bool = True) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.storage = directory / "storage"
        self.auth = auth
        self.tls = tls
        self.port = reserve_free_port()
        self.host = f"127.0.0.1:{self.port}"
        self._scheme = "https" if tls else "http"
        self.url = f"{self._scheme}://{self.host}"
        authority = issue_certificate(directory / "ca")
        self.ca_file = authority.certificate_file
        self._server_identity = issue_certificate(directory / "server", authority)
        self._log_file = directory / "registry.log"
        self._htpasswd_file = directory / "htpasswd"
        self._process: BackgroundProcess | None = None
        self._token_port = reserve_free_port()
        self._token_server: FakeTokenServer | None = None
        self._passwords: dict[str, str] = {}
        for username in (self.username, self.push_username):
            self.set_password(username, f"{username}-{secrets.token_hex(8)}")

    @property
    def password(self) -> str:
        """The current password of `username`."""
        return self._passwords[self.username]

    @property
    def push_password(self) -> str:
        """The current password of `push_username`."""
        return self._passwords[self.push_username]

    def set_password(self, username: str, password: str) -> None:
        """Add a user or change a password, with immediate effect. Tokens that were already issued stay valid."""
        self._passwords[username] = password
        salt = bcrypt.gensalt(_BCRYPT_ROUNDS)
        htpasswd_lines = [
            f"{entry_username}:{bcrypt.hashpw(entry_password.encode(), salt).decode()}\n"
            for entry_username, entry_password in self._passwords.items()
        ]
        temporary_file = self._htpasswd_file.with_suffix(".tmp")
        temporary_file.write_text("".join(htpasswd_lines))
        # The registry reloads the file when its modification time changes, and the file system's clock is coarse.
        now_ns = time.time_ns()
        os.utime(temporary_file, ns=(now_ns, now_ns))
        temporary_file.replace(self._htpasswd_file)

    def build_docker_config(self, push: bool = False) -> str:
        """Return a Docker `config.json`, also valid in a pull secret, with the pull or the `push` credentials."""
        username = self.push_username if push else self.username
        return json.dumps({"auths": {self.host: {"auth": self._encode_credentials(username)}}})

    def run_crane(self, *arguments: str | Path) -> str:
        """Run crane with the CA and the push credentials, and return its output. Raise `RuntimeError` if it fails.

        Does not work with `auth="token"`, because crane rejects a token service on loopback.
        """
        (self.directory / "config.json").write_text(self.build_docker_config(push=True))
        env = {"DOCKER_CONFIG": str(self.directory), "SSL_CERT_FILE": str(self.ca_file), "HOME": str(self.directory)}
        result = subprocess.run([tools.get_tool_path("crane"), *arguments], env=env, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"crane {arguments[0]} failed: {result.stderr}")
        return result.stdout.strip()

    def delete_manifest(self, repository: str, digest: str) -> None:
        """Delete a manifest and its tags, as a retention policy would. Raise `RuntimeError` if the request fails."""
        if self._token_server:
            token = self._token_server.issue_token(self.push_username, [f"repository:{repository}:delete"], {"delete"})
            authorization = f"Bearer {token}"
        else:
            authorization = f"Basic {self._encode_credentials(self.push_username)}"
        with closing(self._open_connection()) as connection:
            path = f"/v2/{repository}/manifests/{digest}"
            connection.request("DELETE", path, headers={"Authorization": authorization})
            response = connection.getresponse()
            if error_body := response.read():
                raise RuntimeError(f"deleting {repository}@{digest} failed: {response.status} {error_body.decode()}")

    def list_requests(self) -> list[RegistryRequest]:
        """Return every request to the `/v2/` API so far, oldest first."""
        if self._process:
            self._wait_for_access_log()
        log_entries = _ACCESS_LOG_PATTERN.findall(self._log_file.read_text())
        return [RegistryRequest(method, path, int(status)) for method, path, status in log_entries]

    def start(self) -> None:
        """Start the registry and wait until it accepts connections. Does nothing if it already runs."""
        if self._process:
            return
        self._process = self._start_process()
        self._process.wait_until(lambda: is_listening(self.port))

    def stop(self) -> None:
        """Stop the registry. It can be restarted with the same address and content."""
        if self._process:
            self._process.stop()
            self._process = None
        if self._token_server:
            self._token_server.stop()
            self._token_server = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start_process(self) -> BackgroundProcess:
        config_file = self.directory / "config.yaml"
        config_file.write_text(json.dumps(self._build_config()))
        command: list[str | Path] = [tools.get_tool_path("registry"), "serve", config_file]
        process = BackgroundProcess(command, self._log_file, {"OTEL_TRACES_EXPORTER": "none"})
        if self.auth == "token":
            self._token_server = FakeTokenServer(
                self._token_port, self._server_identity, self.tls, self._get_allowed_actions
            )
            self._token_server.start()
        return process

    def _encode_credentials(self, username: str) -> str:
        return base64.b64encode(f"{username}:{self._passwords[username]}".encode()).decode()

    def _open_connection(self) -> HTTPConnection:
        if self.tls:
            return HTTPSConnection(self.host, context=ssl.create_default_context(cafile=self.ca_file))
        return HTTPConnection(self.host)

    def _wait_for_access_log(self) -> None:
        """Wait until the log contains all completed requests. The registry logs a request after it responds."""
        marker_path = f"/{secrets.token_hex(8)}"
        with closing(self._open_connection()) as connection:
            connection.request("GET", marker_path)
            connection.getresponse().read()
        wait_until(
            lambda: marker_path in self._log_file.read_text(), "the registry's access log", interval_seconds=0.005
        )

    def _get_allowed_actions(self, username: str, password: str) -> set[str] | None:
        if self._passwords.get(username) != password:
            return None
        return {"pull", "push", "delete", "*"} if username == self.push_username else {"pull"}

    def _build_config(self) -> dict[str, Any]:
        http_config: dict[str, Any] = {"addr": self.host, "secret": "sandbox"}
        if self.tls:
            identity = self._server_identity
            http_config["tls"] = {"certificate": str(identity.certificate_file), "key": str(identity.key_file)}
        auth_config = {}
        if self.auth == "basic":
            auth_config["htpasswd"] = {"realm": "sandbox", "path": str(self._htpasswd_file)}
        elif self.auth == "token":
            auth_config["token"] = {
                "realm": f"{self._scheme}://127.0.0.1:{self._token_port}/token",
                "service": SERVICE_NAME,
                "issuer": SERVICE_NAME,
                "rootcertbundle": str(self.ca_file),
            }
        return {
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {
                "filesystem": {"rootdirectory": str(self.storage)},
                "delete": {"enabled": True},
                "maintenance": {"uploadpurging": {"enabled": False}},
            },
            "http": http_config,
            "auth": auth_config,
        }
