"""The Pulumi backend in which a workspace stores its state."""

import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically
from sealift.installer.passphrase import list_encryption_salts
from sealift.installer.workspace import Workspace

BACKEND_URL_VARIABLE = "PULUMI_BACKEND_URL"


def format_backend_address(url: str) -> str:
    """Return the backend `url` for display: a file backend's path, else the URL without credentials and options."""
    parts = urlsplit(url)
    if parts.scheme == "file":
        return _parse_file_url(url)
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}{parts.path}"


@dataclass(frozen=True)
class StateBackend:
    """The backend that the files of `workspace` select. Each call reads them again."""

    workspace: Workspace

    def get_url(self) -> str:
        """Return the recorded URL, else that of the default file backend. It can contain credentials."""
        if self.workspace.backend_file.exists():
            return self.workspace.backend_file.read_text()
        return f"file://{quote(os.fsencode(self._find_state_directory()))}"

    def get_address(self) -> str:
        """Return the location of the state in a form that is safe to print."""
        return format_backend_address(self.get_url())

    def select_url(self, requested_url: str | None) -> None:
        """Record `requested_url`, else $PULUMI_BACKEND_URL, else create the default state directory.

        Once the workspace has a stack, a different `requested_url` raises `SealiftError`: the new backend would start
        with no state, and so with no record of what is installed.
        """
        workspace = self.workspace
        has_backend = workspace.backend_file.exists() or workspace.state_directory.exists()
        if has_backend and list_encryption_salts(workspace.root):
            if requested_url and unquote(requested_url) != unquote(self.get_url()):
                message = f"the project already stores its state in {self.get_address()}"
                hint = "Omit --backend, or first move the state with `pulumi stack export` and `pulumi stack import`."
                raise SealiftError("--backend", message, hint, code="backend-changed")
        elif url := requested_url or os.environ.get(BACKEND_URL_VARIABLE):
            _validate_url(url)
            write_file_atomically(workspace.backend_file, url.encode(), 0o600)
        elif not workspace.backend_file.exists():
            workspace.state_directory.mkdir(0o700, exist_ok=True)

    def remove_stale_locks(self) -> None:
        """Delete the locks that killed Pulumi processes of this host left in the default state directory."""
        for lock_file in (self.workspace.state_directory / ".pulumi" / "locks").rglob("*.json"):
            owner = json.loads(lock_file.read_bytes())
            if owner["hostname"] == socket.gethostname() and not _is_process_running(owner["pid"]):
                lock_file.unlink()

    def _find_state_directory(self) -> Path:
        """Return `state/`, unless release 0.1.0 stored the state elsewhere.

        That release did not percent-encode the backend URL, so Pulumi truncated the path at `#` or `?`.
        """
        state_directory = self.workspace.state_directory
        truncated_directory = Path(_parse_file_url(f"file://{state_directory}"))
        is_unused = state_directory.is_dir() and not (state_directory / ".pulumi").exists()
        has_installed_files = (self.workspace.metadata_directory / "installed").exists()
        if is_unused and has_installed_files and (truncated_directory / ".pulumi" / "stacks").is_dir():
            return truncated_directory
        return state_directory


def _parse_file_url(url: str) -> str:
    return unquote(urlsplit(url).path, errors="surrogateescape")


def _validate_url(url: str) -> None:
    """Reject a URL with no scheme or with a relative path. The error omits `url`, which can contain a password."""
    is_absolute = url.startswith(("file:///", "file://~")) if url.startswith("file:") else "://" in url
    if not is_absolute:
        message = "the value is not an absolute backend URL"
        raise SealiftError("--backend", message, "Write it as s3://BUCKET or file:///PATH.", code="invalid-backend-url")


def _is_process_running(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # The process belongs to another user.
        return True
    return True
