"""Uploads one blob, and adapts to the limits of the registry and of the proxies in front of it.

The first attempt is one PUT with the whole blob. After a failure, the next attempt changes as follows:

    Failure                      Next attempt                                      Session
    no response, or HTTP 5xx     smaller chunks, from the third failure on         resumed
    HTTP 413                     smaller chunks, for all uploads to this registry  resumed
    HTTP 401 or 403              none
    HTTP 404                     unchanged                                         restarted
    HTTP 416                     as for any other rejection                        resumed, for two failures
    any other rejection          PATCH, then an empty PUT, as Docker does          restarted

A session that cannot be resumed is restarted. Progress beyond all earlier attempts resets the failure count.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from sealift.core.formatting import format_size
from sealift.core.worker_pool import check_cancelled, sleep_unless_cancelled
from sealift.http.client import Response
from sealift.http.errors import ServerUnreachableError
from sealift.http.url import append_query
from sealift.oci.errors import OciError
from sealift.oci.manifest import Chunks, Descriptor
from sealift.oci.reference import Reference
from sealift.oci.registry.repository import Repository
from sealift.oci.registry.upload_session import (
    SessionFile,
    UploadPosition,
    cancel_upload_session,
    query_upload_position,
    start_upload_session,
)

# The sizes include 1 MiB, which is nginx's default limit for a request body.
_CHUNK_SIZES = (64 << 20, 16 << 20, 4 << 20, 1 << 20, 256 << 10, 64 << 10)
_MAX_REJECTION_COUNT = 4
_MAX_RANGE_MISMATCH_COUNT = 2
_MAX_FAILURES_BEFORE_SMALLER_CHUNKS = 2
_MIN_COMMIT_BYTES_PER_SECOND = 10e6  # A registry can copy or hash the whole blob before it responds.

type BlobOpener = Callable[[], Chunks]
type PositionCallback = Callable[[int, int], None]


def upload_blob(
    repository: Repository,
    descriptor: Descriptor,
    image: Reference,
    open_blob: BlobOpener,
    on_position: PositionCallback,
    session_url: str | None = None,
) -> int:
    """Upload a blob to `repository`, and return the number of bytes that an earlier process had already uploaded.

    Args:
        repository: The target.
        descriptor: The blob.
        image: The location for errors.
        open_blob: Returns the verified blob from its first byte. It is called again if an attempt must rewind.
        on_position: Receives each new offset, and the number of bytes that were just sent.
        session_url: An open session. It is cancelled if the session of an earlier process can be resumed.
    """
    with (
        closing(_RewindableBlobReader(open_blob, on_position)) as reader,
        closing(SessionFile(repository, descriptor)) as session_file,
    ):
        start_position = None
        if saved_url := session_file.read_url():
            start_position = query_upload_position(repository, saved_url, descriptor.size)
        if not start_position:
            start_position = UploadPosition(session_url or start_upload_session(repository), 0)
        elif session_url:
            cancel_upload_session(repository, session_url)
        _BlobUpload(repository, descriptor, image, reader, session_file, start_position).upload_with_retries()
        session_file.delete()
    return start_position.offset


class _RequestRejectedError(Exception):
    """The registry returned an error status that the HTTP layer does not retry."""

    def __init__(self, response: Response) -> None:
        self.response = response


class _BlobUpload:
    """The state of one upload across attempts. The module's docstring lists the transitions."""

    def __init__(
        self,
        repository: Repository,
        descriptor: Descriptor,
        image: Reference,
        reader: _RewindableBlobReader,
        session_file: SessionFile,
        start_position: UploadPosition,
    ) -> None:
        self._repository = repository
        self._server = repository.server
        self._descriptor = descriptor
        self._image = image
        self._reader = reader
        self._session_file = session_file
        self._chunk_bytes: int | None = None  # None sends the blob in one request.
        self._failure_count = 0
        self._furthest_offset = start_position.offset
        self._set_position(start_position)

    def upload_with_retries(self) -> None:
        while True:
            self._apply_server_body_limit()
            is_resumed_attempt = self._position.offset > 0
            try:
                self._send_remaining_bytes()
                return
            except ServerUnreachableError as error:
                self._handle_transient_failure(error)
                if self._repository.has_blob(self._descriptor):  # Only the response was lost.
                    return
                self._resume_or_restart_session()
            except _RequestRejectedError as error:
                self._handle_rejection(error.response, is_resumed_attempt)
                if self._is_resumable_after(error.response):
                    self._resume_or_restart_session()
                else:
                    self._restart_session()

    def _apply_server_body_limit(self) -> None:
        """Adopt a limit that this or a concurrent upload has detected."""
        if server_limit := self._server.max_body_bytes:
            self._chunk_bytes = min(self._chunk_bytes or server_limit, server_limit)

    def _send_remaining_bytes(self) -> None:
        blob_size = self._descriptor.size
        is_chunked = self._chunk_bytes is not None and self._chunk_bytes <= blob_size
        if is_chunked or self._position.offset > 0:
            while self._position.offset < blob_size:
                self._patch_next_chunk()
        commit_url = append_query(self._position.session_url, f"digest={self._descriptor.digest}")
        self._send_range("PUT", commit_url, blob_size, {})

    def _patch_next_chunk(self) -> None:
        session_url, start = self._position
        blob_size = self._descriptor.size
        end = min(blob_size, start + (self._chunk_bytes or blob_size))
        response = self._send_range("PATCH", session_url, end, {"Content-Range": f"{start}-{end - 1}"})
        next_url = response.resolve_link(response.headers.get("Location", session_url))
        self._set_position(UploadPosition(next_url, end))

    def _send_range(self, method: str, url: str, end: int, extra_headers: dict[str, str]) -> Response:
        """Send the bytes from the current offset to `end`."""
        start = self._position.offset
        response = self._repository.send_request(
            method,
            url,
            headers={"Content-Type": "application/octet-stream", "Content-Length": str(end - start), **extra_headers},
            body=partial(self._reader.read_range, start, end),
            repeatable=False,
            extra_timeout_seconds=self._descriptor.size / _MIN_COMMIT_BYTES_PER_SECOND,
        )
        if not response.ok:
            raise _RequestRejectedError(response)
        return response

    def _handle_transient_failure(self, error: ServerUnreachableError) -> None:
        """Back off and adjust the chunk size, or raise if no attempt remains."""
        self._failure_count += 1
        if self._failure_count >= self._server.retry_policy.max_attempts:
            message = self._format_failure(error.message)
            raise ServerUnreachableError(self._image, message, "Rerun the command.", code=error.code) from error
        sleep_unless_cancelled(self._server.retry_policy.compute_backoff(self._failure_count))
        # Some proxies drop the connection of a large or slow body without a response.
        if self._failure_count > _MAX_FAILURES_BEFORE_SMALLER_CHUNKS:
            smaller_size = _find_smaller_chunk_size(self._chunk_bytes or self._descriptor.size)
            self._chunk_bytes = smaller_size or self._chunk_bytes

    def _handle_rejection(self, response: Response, is_resumed_attempt: bool) -> None:
        """Adjust the next attempt to the status of `response`, or raise if no attempt can succeed."""
        if response.status == 413:
            self._lower_server_body_limit(response)  # Not counted: the list of chunk sizes bounds these attempts.
            return
        self._failure_count += 1
        if response.status in (401, 403):
            raise self._create_rejection_error(response) from None
        if is_resumed_attempt:
            return  # The registry can have rejected only the resumption.
        if self._failure_count >= _MAX_REJECTION_COUNT:
            raise self._create_rejection_error(response) from None
        if response.status != 404 and not self._chunk_bytes:
            self._chunk_bytes = max(self._descriptor.size, 1)  # One PATCH with the whole blob, then an empty PUT.

    def _lower_server_body_limit(self, response: Response) -> None:
        blob_size = self._descriptor.size
        rejected_bytes = min(self._chunk_bytes or blob_size, blob_size)
        smaller_size = _find_smaller_chunk_size(rejected_bytes)
        if not smaller_size:
            raise self._create_rejection_error(response) from None
        self._chunk_bytes = min(smaller_size, self._server.max_body_bytes or smaller_size)
        self._server.max_body_bytes = self._chunk_bytes

    def _is_resumable_after(self, response: Response) -> bool:
        if response.status == 416:
            return self._failure_count <= _MAX_RANGE_MISMATCH_COUNT
        return response.status == 413

    def _resume_or_restart_session(self) -> None:
        position = query_upload_position(self._repository, self._position.session_url, self._descriptor.size)
        if not position:
            self._restart_session()
            return
        self._set_position(position)
        if position.offset > self._furthest_offset:
            self._furthest_offset = position.offset
            self._failure_count = 0

    def _restart_session(self) -> None:
        cancel_upload_session(self._repository, self._position.session_url)
        self._set_position(UploadPosition(start_upload_session(self._repository), 0))

    def _set_position(self, position: UploadPosition) -> None:
        self._position = position
        self._session_file.write_url(position.session_url)

    def _create_rejection_error(self, response: Response) -> OciError:
        message = self._format_failure(str(response))
        if self._server.max_body_bytes:
            message += ", after HTTP 413 for a larger request"
        hint = "Check the registry's quota, and the request size limit of any proxy in front of the registry."
        return OciError(self._image, message, hint, code="blob-upload-rejected")

    def _format_failure(self, reason: str) -> str:
        short_digest = self._descriptor.digest[:19]
        size = format_size(self._descriptor.size)
        return f"{self._repository.name} did not accept layer {short_digest} of {size}: {reason}"


def _find_smaller_chunk_size(size: int) -> int | None:
    return next((chunk_size for chunk_size in _CHUNK_SIZES if chunk_size < size), None)


class _RewindableBlobReader:
    """Reads ranges of a blob from one sequential stream, and reopens the stream only to read backward."""

    def __init__(self, open_blob: BlobOpener, on_position: PositionCallback) -> None:
        self._open_blob = open_blob
        self._on_position = on_position
        self._open_stream()

    def read_range(self, start: int, end: int) -> Iterator[bytes]:
        """Seek to `start` now, so that the registry does not wait on an idle request, and return the range."""
        if start < self._position:
            self.close()
            self._open_stream()
        while self._position < start:
            self._read_until(start)
        if start < end:
            self._fill_buffer()
        self._on_position(start, 0)
        return self._iter_chunks_until(end)

    def close(self) -> None:
        self._chunks.close()

    def _open_stream(self) -> None:
        self._chunks = self._open_blob()
        self._position = 0
        self._buffer = b""

    def _iter_chunks_until(self, end: int) -> Iterator[bytes]:
        while self._position < end:
            chunk = self._read_until(end)
            yield chunk
            self._on_position(self._position, len(chunk))

    def _read_until(self, end: int) -> bytes:
        """Consume and return at most one chunk, which does not extend past the offset `end`."""
        self._fill_buffer()
        max_length = end - self._position
        chunk = self._buffer[:max_length]
        self._buffer = self._buffer[max_length:]
        self._position += len(chunk)
        return chunk

    def _fill_buffer(self) -> None:
        check_cancelled()
        if self._buffer:
            return
        try:
            self._buffer = next(self._chunks)
        except ServerUnreachableError as error:
            # The source has used its own retries. Another type keeps the upload from retrying the target.
            raise OciError.from_findings(error.findings) from error
