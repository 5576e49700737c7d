"""Upload sessions, cross-repository mounts, and the files through which a later process resumes a session."""

import fcntl
import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sealift.core.filesystem import get_cache_directory
from sealift.core.worker_pool import TransferCancelledError
from sealift.http.errors import HttpError, ServerUnreachableError
from sealift.oci.errors import AccessDeniedError, OciError
from sealift.oci.manifest import Descriptor
from sealift.oci.registry.repository import Repository

_MIN_RESUMABLE_BYTES = 4 << 20
_RECEIVED_RANGE_PATTERN = re.compile(r"(?P<unit>bytes=)?0-(?P<end>\d{1,18})")


class UploadPosition(NamedTuple):
    """The current URL of an upload session, and the number of bytes that the registry has received."""

    session_url: str
    offset: int


@dataclass(frozen=True, slots=True)
class MountResult:
    """The result of a mount request.

    Attributes:
        is_mounted: Whether the target repository now has the blob.
        session_url: The upload session that the registry opened in place of the mount. Use it or cancel it.
    """

    is_mounted: bool
    session_url: str | None = None


def start_upload_session(repository: Repository) -> str:
    """Open an upload session, and return its URL. Raise `OciError` if the registry rejects the request."""
    response = repository.send_request("POST", f"{repository.url}/blobs/uploads/", body=b"")
    if not response.ok or "Location" not in response.headers:
        raise repository.create_error(response, "push")
    return response.resolve_link(response.headers["Location"])


def cancel_upload_session(repository: Repository, session_url: str) -> None:
    """Try to delete an upload session. Errors are ignored, because registries expire abandoned sessions."""
    with suppress(OciError, HttpError, TransferCancelledError):
        repository.send_request("DELETE", session_url, repeatable=False)


def query_upload_position(repository: Repository, session_url: str, blob_size: int) -> UploadPosition | None:
    """Return the position at which a session can be resumed, or None if the registry reports no usable position."""
    try:
        response = repository.send_request("GET", session_url)
    except ServerUnreachableError, AccessDeniedError:
        return None
    received_range = _RECEIVED_RANGE_PATTERN.fullmatch(response.headers.get("Range", ""))
    if not response.ok or not received_range:
        return None
    # The specification's range is inclusive and has no unit. Quay's has a unit and is exclusive.
    received_bytes = int(received_range["end"]) + (0 if received_range["unit"] else 1)
    if not 1 < received_bytes <= blob_size:  # `0-0` is ambiguous: it can mean zero bytes or one.
        return None
    return UploadPosition(response.resolve_link(response.headers.get("Location", session_url)), received_bytes)


def mount_blob(repository: Repository, descriptor: Descriptor, source_repository: Repository) -> MountResult:
    """Try to mount a blob from `source_repository`. After a failure, no more mounts are requested from it."""
    server = repository.server
    if source_repository.server is not server or source_repository.path in server.unmountable_paths:
        return MountResult(is_mounted=False)
    url = f"{repository.url}/blobs/uploads/?mount={descriptor.digest}&from={source_repository.path}"
    with suppress(AccessDeniedError, ServerUnreachableError):
        response = repository.send_request("POST", url, f"repository:{source_repository.path}:pull", body=b"")
        if response.status == 201:
            return MountResult(is_mounted=True)
        if response.ok and "Location" in response.headers:
            return MountResult(is_mounted=False, session_url=response.resolve_link(response.headers["Location"]))
    server.unmountable_paths.add(source_repository.path)
    return MountResult(is_mounted=False)


class SessionFile:
    """The cache file that stores the session URL of one blob's upload for the next process.

    The file is locked, so that two processes never write to one session. All methods do nothing if the blob is small,
    the cache is not writable, or another process has the lock.
    """

    def __init__(self, repository: Repository, descriptor: Descriptor) -> None:
        self._file: BinaryIO | None = None
        if descriptor.size >= _MIN_RESUMABLE_BYTES:
            with suppress(OSError, RuntimeError):  # `RuntimeError`: there is no home directory.
                self._file = _open_locked_file(f"{repository.url}@{descriptor.digest}")

    def read_url(self) -> str:
        """Return the stored session URL, or "" if there is none."""
        if not self._file:
            return ""
        self._file.seek(0)
        return self._file.read().decode(errors="replace")

    def write_url(self, session_url: str) -> None:
        """Replace the stored session URL. Write errors are ignored."""
        if self._file:
            with suppress(OSError):
                self._file.truncate(0)
                self._file.write(session_url.encode())

    def delete(self) -> None:
        """Delete the file, after the upload is complete."""
        if self._file:
            Path(self._file.name).unlink(missing_ok=True)

    def close(self) -> None:
        """Release the lock."""
        if self._file:
            self._file.close()


def _open_locked_file(upload_key: str) -> BinaryIO:
    directory = get_cache_directory() / "uploads"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = directory / hashlib.sha256(upload_key.encode()).hexdigest()
    file = path.open("a+b", buffering=0)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file
