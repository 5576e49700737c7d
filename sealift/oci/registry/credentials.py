"""Registry credentials, and the files and helpers in which `docker login` and `podman login` save them."""

import base64
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
lazy import subprocess

from sealift.core.errors import SealiftError
from sealift.oci.reference import DOCKER_HUB, canonicalize_host

IDENTITY_TOKEN = "<token>"  # The user name with which Docker marks a password as an OAuth refresh token.
_DOCKER_HUB_SERVER = "https://index.docker.io/v1/"
_HELPER_TIMEOUT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Credentials:
    """A user name and a password. `repr` omits the password."""

    username: str
    password: str = field(repr=False)

    def validate_encoding(self, location: object) -> None:
        """Raise `SealiftError` at `location` if a field is not valid UTF-8. The message omits the field's value."""
        for field_name, value in (("user name", self.username), ("password", self.password)):
            try:
                value.encode()
            except UnicodeEncodeError:
                message = f"the registry {field_name} is not valid UTF-8"
                hint = f"Supply the {field_name} in UTF-8. `iconv -f latin1 -t utf-8` converts from Latin-1."
                raise SealiftError(location, message, hint, code="credentials-not-utf-8") from None

    def to_basic_authorization(self) -> str:
        """Return the value of an `Authorization` header for the Basic scheme."""
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def load_saved_credentials(host: str, repository: str = "") -> Credentials | None:
    """Return the first saved credentials for `host`. `repository` selects those that Podman saved for a path.

    Raises:
        SealiftError: If a file is malformed, or a credential helper that is configured for `host` fails.
    """
    for path in _list_auth_files():
        if credentials := _read_auth_file(path, host, repository):
            return credentials
    return None


def load_docker_credentials(host: str) -> Credentials | None:
    """Return the credentials that Docker itself uses for `host`. Docker reads neither Podman's files nor paths."""
    return _read_auth_file(_get_docker_config_path(), host, "")


def list_login_paths(host: str) -> list[str]:
    """Return the repository prefixes on `host` that have their own saved credentials, the longest first."""
    keys: list[str] = []
    for path in _list_auth_files():
        # `load_saved_credentials` reports a malformed file, if the registry asks for credentials.
        with suppress(OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
            keys += map(_normalize_key, json.loads(path.read_bytes())["auths"])
    host_prefix = f"{canonicalize_host(host)}/"
    paths = {key.removeprefix(host_prefix) for key in keys if key.startswith(host_prefix)}
    return sorted(paths, key=len, reverse=True)


def find_credentials(config: Any, host: str, repository: str) -> Credentials | None:
    """Return the credentials in the parsed Docker `config`. This runs any credential helper that `config` names."""
    auth_entries = config.get("auths") or {}
    matching_keys = [key for key in auth_entries if f"{host}/{repository}/".startswith(f"{_normalize_key(key)}/")]
    best_key = max(matching_keys, key=lambda key: len(_normalize_key(key)), default=None)

    configured_helpers = config.get("credHelpers") or {}
    helpers_by_host = {_normalize_key(key): helper for key, helper in configured_helpers.items()}
    if helper := helpers_by_host.get(host, config.get("credsStore")):
        default_server = _DOCKER_HUB_SERVER if host == DOCKER_HUB else host
        is_required = host in helpers_by_host or best_key is not None
        if credentials := _run_credential_helper(helper, best_key or default_server, is_required):
            return credentials
    return _parse_auth_entry(auth_entries.get(best_key) or {})


def _get_docker_config_path() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")


def _list_auth_files() -> list[Path]:
    """Return Docker's and Podman's files in order of precedence."""
    home = Path.home()
    config_directory = os.environ.get("XDG_CONFIG_HOME") or home / ".config"
    if runtime_directory := os.environ.get("XDG_RUNTIME_DIR"):
        podman_directory = f"{runtime_directory}/containers"
    else:
        podman_directory = f"/run/containers/{os.getuid()}"
    paths = [
        _get_docker_config_path(),
        Path(podman_directory, "auth.json"),
        Path(config_directory, "containers", "auth.json"),
    ]
    if explicit_path := os.environ.get("REGISTRY_AUTH_FILE"):
        paths.insert(0, Path(explicit_path))
    return paths


def _read_auth_file(path: Path, host: str, repository: str) -> Credentials | None:
    try:
        content = path.read_bytes()
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return None
    if not content.strip():
        return None
    # The causes are dropped, because a parser's message can quote a password.
    try:
        credentials = find_credentials(json.loads(content), canonicalize_host(host), repository)
        if credentials:
            credentials.validate_encoding(path)
    except UnicodeDecodeError:
        message = "the saved credentials are not valid UTF-8"
        hint = f"Remove the entry, then log in to {host} with a UTF-8 user name and password."
        raise SealiftError(path, message, hint, code="credentials-not-utf-8") from None
    except ValueError, TypeError, AttributeError, RecursionError:
        message = "the file is not a valid Docker or Podman credentials file"
        hint = f"Fix or remove the file, then log in to {host}."
        raise SealiftError(path, message, hint, code="credentials-file-invalid") from None
    return credentials


def _normalize_key(key: str) -> str:
    """Return `host[/path]`. `https://host/v1/` is Docker's legacy key for `host`, and `host/team` is Podman's."""
    _, scheme_separator, address = key.rpartition("://")
    host, _, path = address.partition("/")
    if scheme_separator:
        path = ""
    return f"{canonicalize_host(host)}/{path}".rstrip("/")


def _parse_auth_entry(entry: Any) -> Credentials | None:
    if entry.get("identitytoken"):
        return Credentials(IDENTITY_TOKEN, entry["identitytoken"])
    if entry.get("auth"):
        username, password = base64.b64decode(entry["auth"]).decode().split(":", 1)
        return Credentials(username, password)
    if entry.get("username") and entry.get("password"):
        return Credentials(entry["username"], entry["password"])
    return None


def _run_credential_helper(helper: str, server: str, is_required: bool) -> Credentials | None:
    """Return the helper's credentials for `server`. A failure is an error only if `is_required`."""
    if not re.fullmatch(r"[\w.-]+", helper):
        raise ValueError("the name of a credential helper must not be a path")
    program = f"docker-credential-{helper}"
    try:
        result = subprocess.run(
            [program, "get"], input=server, capture_output=True, text=True, timeout=_HELPER_TIMEOUT_SECONDS, check=False
        )
        if result.returncode == 0:
            output = json.loads(result.stdout)
            return Credentials(output["Username"] or IDENTITY_TOKEN, output["Secret"]) if output["Secret"] else None
        if "not found" in (result.stdout + result.stderr).lower():
            return None
        reason = f"the helper exited with status {result.returncode}"
    except OSError as error:
        reason = f"the helper cannot be run ({error.strerror})"
    except subprocess.TimeoutExpired:
        reason = f"the helper timed out after {_HELPER_TIMEOUT_SECONDS} s"
    except ValueError, KeyError, TypeError:
        reason = "the helper's output is not JSON with Username and Secret"
    if not is_required:
        return None
    raise SealiftError(
        program,
        f"no credentials for {server}: {reason}",
        f"Fix the helper so that `echo {server} | {program} get` succeeds.",
        code="credential-helper-failed",
    )
