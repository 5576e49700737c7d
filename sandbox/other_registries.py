"""The real zot and Gitea registries, on loopback. Only `make stress` installs and runs them."""

import configparser
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any, override

from sandbox import tools
from sandbox.processes import BackgroundProcess
from sandbox.registry import Registry

_NOBODY_ID = 65534


class ZotRegistry(Registry):
    """zot without extensions. `auth` is "basic" or None, and only `push_username` can push. It has no access log."""

    @override
    def _start_process(self) -> BackgroundProcess:
        # By default, zot rejects Docker's media types.
        http_config: dict[str, Any] = {"address": "127.0.0.1", "port": str(self.port), "compat": ["docker2s2"]}
        if self.tls:
            identity = self._server_identity
            http_config["tls"] = {"cert": str(identity.certificate_file), "key": str(identity.key_file)}
        if self.auth:
            push_policy = {"users": [self.push_username], "actions": ["read", "create", "update", "delete"]}
            permissions = {"policies": [push_policy], "defaultPolicy": ["read"]}
            http_config["auth"] = {"htpasswd": {"path": str(self._htpasswd_file)}}
            http_config["accessControl"] = {"repositories": {"**": permissions}}
        config = {"storage": {"rootDirectory": str(self.storage)}, "http": http_config, "log": {"level": "error"}}
        config_file = self.directory / "config.json"
        config_file.write_text(json.dumps(config))
        return BackgroundProcess([tools.get_tool_path("zot"), "serve", config_file], self._log_file, {})


class GiteaRegistry(Registry):
    """Gitea's package registry, with its own token service. It has no access log, and `stop` deletes its content.

    The first path segment of a repository must be an organization from `create_organization`.
    """

    def __init__(self, directory: Path, tls: bool = True) -> None:
        super().__init__(directory, auth="token", tls=tls)
        # Gitea does not run as root. It then runs as `nobody`, which can read neither `directory` nor the tool cache.
        self._work_directory = tempfile.TemporaryDirectory(prefix="sealift-gitea-")
        self._work_path = Path(self._work_directory.name)

    @override
    def start(self) -> None:
        if self._process:
            return
        super().start()
        user = {"username": self.username, "password": self.password, "email": f"{self.username}@example.invalid"}
        self._call_api("POST", "/api/v1/admin/users", user | {"must_change_password": False})

    @override
    def stop(self) -> None:
        super().stop()
        self._work_directory.cleanup()

    def create_organization(self, name: str) -> None:
        """Create a private organization, to which `push_username` can push and from which `username` can pull."""
        self._call_api("POST", "/api/v1/orgs", {"username": name, "visibility": "private"})
        team_settings = {"name": "pullers", "permission": "read", "units_map": {"repo.packages": "read"}}
        team = self._call_api("POST", f"/api/v1/orgs/{name}/teams", team_settings)
        self._call_api("PUT", f"/api/v1/teams/{team['id']}/members/{self.username}")

    def request_push_token(self) -> str:
        """Return a bearer token of `push_username`, which is valid for all repositories."""
        return str(self._call_api("GET", "/v2/token")["token"])

    @override
    def _start_process(self) -> BackgroundProcess:
        program = tools.get_tool_path("gitea").copy_into(self._work_path, preserve_metadata=True)
        config_file = self._write_config()
        command: list[str | Path] = [program, "--work-path", self._work_path, "--config", config_file]
        if os.geteuid() == 0:
            for path in (self._work_path, *self._work_path.iterdir()):
                shutil.chown(path, _NOBODY_ID, _NOBODY_ID)
            command = ["setpriv", f"--reuid={_NOBODY_ID}", f"--regid={_NOBODY_ID}", "--clear-groups", *command]
        command = ["env", f"--chdir={self._work_path}", *command]
        search_path = os.pathsep.join([os.environ["PATH"], str(tools.get_tool_path("gitea").parent)])  # For git.
        env = {"PATH": search_path, "HOME": str(self._work_path)}
        account = [f"--username={self.push_username}", f"--password={self.push_password}", "--email=a@example.invalid"]
        for arguments in (["migrate"], ["admin", "user", "create", "--admin", *account]):
            result = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
            if result.returncode:
                raise RuntimeError(f"gitea {arguments[0]} failed:\n{result.stdout}{result.stderr}")
        return BackgroundProcess([*command, "web"], self._log_file, env)

    def _write_config(self) -> Path:
        """By default, Gitea listens on all addresses, manages SSH keys, and checks the internet for updates."""
        config = configparser.ConfigParser(interpolation=None)
        config.optionxform = str  # type: ignore[assignment]  # Preserves the case of the keys.
        config["server"] = {
            "PROTOCOL": self._scheme,
            "HTTP_ADDR": "127.0.0.1",
            "HTTP_PORT": str(self.port),
            "ROOT_URL": self.url,
            "CERT_FILE": str(self._server_identity.certificate_file.copy_into(self._work_path)),
            "KEY_FILE": str(self._server_identity.key_file.copy_into(self._work_path)),
            "DISABLE_SSH": "true",
            "OFFLINE_MODE": "true",
        }
        config["database"] = {"DB_TYPE": "sqlite3", "SQLITE_TIMEOUT": "60000", "SQLITE_JOURNAL_MODE": "WAL"}
        config["security"] = {"INSTALL_LOCK": "true", "PASSWORD_HASH_ALGO": "pbkdf2_v1"}
        config["service"] = {"DISABLE_REGISTRATION": "true"}
        config["cron.update_checker"] = {"ENABLED": "false"}
        config["log"] = {"LEVEL": "Error"}
        config_file = self._work_path / "app.ini"
        with config_file.open("w") as config_stream:
            config.write(config_stream)
        return config_file

    def _call_api(self, method: str, path: str, body: object = None) -> Any:
        authorization = f"Basic {self._encode_credentials(self.push_username)}"
        headers = {"Authorization": authorization, "Content-Type": "application/json"}
        with closing(self._open_connection()) as connection:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            response_body = response.read()
        if response.status >= 300:
            raise RuntimeError(f"Gitea returned HTTP {response.status} for {method} {path}: {response_body.decode()}")
        return json.loads(response_body or "null")
