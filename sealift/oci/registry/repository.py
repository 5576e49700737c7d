"""The distribution API's manifest, blob and referrers calls on one repository."""

import json
import re
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from sealift.core.worker_pool import sleep_unless_cancelled
from sealift.http.client import Request, Response
from sealift.http.errors import ServerUnreachableError
from sealift.http.redirect import with_redirects
from sealift.http.retry import RetryPolicy
from sealift.oci.errors import AccessDeniedError, BlockedManifestError, NotFoundError, OciError
from sealift.oci.manifest import (
    IMAGE_TYPES,
    INDEX_TYPES,
    OCI_INDEX,
    Chunks,
    Descriptor,
    Manifest,
    encode_canonical_json,
)
from sealift.oci.reference import DIGEST_PATTERN
from sealift.oci.registry.auth import Authenticator
from sealift.oci.store import UNKNOWN_DIGEST

_ACCEPT_MANIFESTS = {"Accept": ", ".join((*INDEX_TYPES, *IMAGE_TYPES))}
_DIGEST_HEADER = "Docker-Content-Digest"
_NEXT_LINK_PATTERN = re.compile(r'<([^>]+)>\s*;\s*rel="?next')
_MAX_REFERRERS_PAGE_COUNT = 100
_BLOCKED_STATUS = 412  # Harbor's response for an existing manifest that is unsigned, unscanned or vulnerable.


@dataclass
class RegistryServer:
    """The state that all repositories of one registry share, including the limits that were detected.

    Attributes:
        max_body_bytes: Set after HTTP 413. Uploads then use PATCH requests of at most this size.
        unmountable_paths: The repositories from which a mount failed, and is not tried again.
        referrers_index_lock: Serializes the read-modify-write of referrers indexes.
    """

    base_url: str
    authenticator: Authenticator
    retry_policy: RetryPolicy
    max_body_bytes: int | None = None
    unmountable_paths: set[str] = field(default_factory=set)
    referrers_index_lock: threading.Lock = field(default_factory=threading.Lock)


def get_referrers_tag(digest: str) -> str:
    """Return the tag of the index that replaces the referrers API for `digest`. cosign's tags add a suffix to it."""
    algorithm, _, hex_digest = digest.partition(":")
    return f"{algorithm}-{hex_digest[:64]}"


def get_next_page_url(response: Response) -> str | None:
    """Return the URL of the page that follows the paginated `response`, or None if it is the last."""
    next_link = _NEXT_LINK_PATTERN.search(response.headers.get("Link", ""))
    return response.resolve_link(next_link[1]) if next_link else None


class Repository:
    """One repository of a registry. A `version` parameter is a tag or a digest.

    Attributes:
        path: The name within the registry.
        url: The API prefix, `scheme://host/v2/<path>`.
        name: `host/<path>`, for messages.
    """

    def __init__(self, server: RegistryServer, path: str, push: bool = False) -> None:
        self.server = server
        self.path = path
        self.url = f"{server.base_url}/v2/{path}"
        self.name = f"{server.base_url.partition('://')[2]}/{path}"
        self._scope = f"repository:{path}:{'pull,push' if push else 'pull'}"
        self._send = with_redirects(server.authenticator)

    def send_request(self, method: str, url: str, *extra_scopes: str, **request_fields: Any) -> Response:
        """Send a `Request` with authorization for this repository and `extra_scopes`, and follow redirects."""
        return self._send(Request(method, url, scopes=(self._scope, *extra_scopes), **request_fields))

    def create_error(self, response: Response, action: str, version: str = "") -> OciError:
        """Return the error for the failed `response`. `action` completes "cannot ...", as in "read the image"."""
        location = self.name
        if version:
            location += f"@{version}" if _is_digest(version) else f":{version}"
        is_name_rejected = response.status == 400 and "NAME_" in response.format_errors()
        if response.status in (401, 403) or is_name_rejected:
            return AccessDeniedError(
                location,
                f"{self.server.authenticator.describe_user()} may not {action}: {response}",
                "Check the repository name and the account's permissions.",
                code="registry-access-denied",
            )
        message = f"cannot {action}: {response}"
        if response.status == 404:
            return NotFoundError(location, message, "Check the name.", code="registry-not-found")
        return OciError(location, message, code="registry-request-failed")

    def get_manifest(self, version: str) -> Manifest:
        """Return the manifest, verified if `version` is a digest. Raise `NotFoundError` if it does not exist."""
        response = self.send_request("GET", f"{self.url}/manifests/{version}", headers=_ACCEPT_MANIFESTS)
        if response.status == _BLOCKED_STATUS:
            raise BlockedManifestError(
                self.name,
                f"the registry's policy blocks the manifest {version}: {response}",
                "Sign or scan the image, or change the project's deployment security settings.",
                code="manifest-blocked",
            )
        if not response.ok:
            raise self.create_error(response, "read the image", version)
        if response.data.lstrip().startswith(b"<"):
            message = "the server returned a web page; expected a registry response"
            raise OciError(self.name, message, "Check the address and the proxy.", code="not-a-registry")
        return Manifest.parse(response.data, self.name, version if _is_digest(version) else None)

    def resolve_digest(self, version: str) -> str | None:
        """Return the digest of the manifest, None if it does not exist, or `UNKNOWN_DIGEST` for a blocked tag."""
        response = self.send_request("HEAD", f"{self.url}/manifests/{version}", headers=_ACCEPT_MANIFESTS)
        if response.status == 404:
            return None
        if response.status == _BLOCKED_STATUS:
            return version if _is_digest(version) else UNKNOWN_DIGEST
        digest = response.headers.get(_DIGEST_HEADER, "")
        if response.ok and DIGEST_PATTERN.fullmatch(digest):
            return digest
        # A GET needs no digest header, and its error response has a body with the reason.
        try:
            return self.get_manifest(version).digest
        except NotFoundError:
            return None

    def resolve_digest_if_readable(self, version: str) -> str | None:
        """As `resolve_digest`, but return None for HTTP 401 and 403, which many registries send in place of 404."""
        try:
            return self.resolve_digest(version)
        except AccessDeniedError:
            return None

    def has_blob(self, descriptor: Descriptor) -> bool:
        """Return whether the blob exists. A denial counts as absent, and the subsequent upload reports it."""
        try:
            return self.send_request("HEAD", f"{self.url}/blobs/{descriptor.digest}").ok
        except AccessDeniedError:
            return False

    def read_blob(self, descriptor: Descriptor, start: int = 0) -> Chunks:
        """Yield the unverified bytes of a blob from the offset `start`. An interrupted download is resumed."""
        retry_policy = self.server.retry_policy
        next_offset = start
        failure_count = 0
        while next_offset < descriptor.size:
            response = self._request_blob(descriptor, next_offset)
            body_offset = next_offset if response.status == 206 else 0  # A server can ignore `Range`.
            try:
                with closing(response.iter_chunks()) as chunks:
                    for chunk in chunks:
                        chunk_end = body_offset + len(chunk)
                        if chunk_end > next_offset:
                            yield chunk[next_offset - body_offset :]
                            next_offset = chunk_end
                            failure_count = 0
                        body_offset = chunk_end
                # Without `Content-Length`, a dropped connection looks like the end of the body.
                if "Content-Length" in response.headers or next_offset >= descriptor.size:
                    return
                message = f"the download of {descriptor.digest} keeps ending early"
                raise ServerUnreachableError(self.name, message, code="blob-download-truncated")
            except ServerUnreachableError:
                failure_count += 1
                if failure_count >= retry_policy.max_attempts:
                    raise
                sleep_unless_cancelled(retry_policy.compute_backoff(failure_count))

    def list_referrers(self, subject: str) -> list[Descriptor]:
        """Return the referrers of the digest `subject`, from the referrers API or else from the referrers index."""
        referrers: list[Descriptor] = []
        page_url = f"{self.url}/referrers/{subject}"
        for _ in range(_MAX_REFERRERS_PAGE_COUNT):
            response = self.send_request("GET", page_url, headers={"Accept": OCI_INDEX})
            # A registry without this API returns 400, 401, 404, 405, or 200 with a web page.
            if not response.ok or not response.headers.get("Content-Type", "").startswith(OCI_INDEX):
                with suppress(BlockedManifestError):
                    if index := self._get_referrers_index(subject):
                        referrers += index.children
                return referrers
            referrers += Manifest.parse(response.data, self.name).children
            next_page_url = get_next_page_url(response)
            if not next_page_url:
                return referrers
            page_url = next_page_url
        message = f"the referrers of {subject} exceed the limit of {_MAX_REFERRERS_PAGE_COUNT} pages"
        raise OciError(self.name, message, code="too-many-referrers")

    def put_manifest(self, manifest: Manifest, version: str) -> None:
        """Store `manifest` unchanged under `version`, and update the referrers index if the registry does not."""
        response = self._send_manifest(manifest, version)
        # An immutable tag rejects even the same manifest, which another run or a retry can have written.
        if not response.ok and self.resolve_digest_if_readable(version) != manifest.digest:
            raise self._create_manifest_error(response, manifest, version)

        stored_digest = response.headers.get(_DIGEST_HEADER, manifest.digest)
        algorithm = manifest.digest.partition(":")[0]
        if stored_digest != manifest.digest and stored_digest.startswith(f"{algorithm}:"):
            raise OciError(
                self.name,
                f"the registry stored manifest {manifest.digest} under another digest",
                "Turn off the registry's conversion of manifests.",
                code="manifest-rewritten",
            )
        if manifest.subject and version == manifest.digest and "OCI-Subject" not in response.headers:
            self._add_to_referrers_index(manifest, manifest.subject)

    def _request_blob(self, descriptor: Descriptor, start: int) -> Response:
        headers = {"Range": f"bytes={start}-"} if start else {}
        response = self.send_request("GET", f"{self.url}/blobs/{descriptor.digest}", headers=headers, stream=True)
        if not response.ok:
            raise self.create_error(response, f"read blob {descriptor.digest}")
        return response

    def _send_manifest(self, manifest: Manifest, version: str) -> Response:
        """Retry on BLOB_UNKNOWN, because replicas and object stores see a new blob only after a delay."""
        retry_policy = self.server.retry_policy
        headers = {"Content-Type": manifest.media_type}
        attempt_count = 0
        while True:
            attempt_count += 1
            response = self.send_request("PUT", f"{self.url}/manifests/{version}", headers=headers, body=manifest.raw)
            if "BLOB_UNKNOWN" not in response.format_errors() or attempt_count >= retry_policy.max_attempts // 2:
                return response
            sleep_unless_cancelled(retry_policy.compute_backoff(attempt_count))

    def _create_manifest_error(self, response: Response, manifest: Manifest, version: str) -> OciError:
        if response.status != 415 and "MANIFEST_INVALID" not in response.format_errors():
            return self.create_error(response, "write the manifest", version)
        return OciError(
            self.name,
            f"the registry rejects the manifest of type {manifest.media_type}: {response}",
            "Configure the registry to accept that media type. A conversion would change the pinned digest.",
            code="manifest-type-rejected",
        )

    def _get_referrers_index(self, subject: str) -> Manifest | None:
        digest = self.resolve_digest_if_readable(get_referrers_tag(subject))
        if not digest or digest == subject:  # GitLab resolves the referrers tag to the subject itself.
            return None
        return self.get_manifest(get_referrers_tag(subject) if digest == UNKNOWN_DIGEST else digest)

    def _add_to_referrers_index(self, referrer: Manifest, subject: str) -> None:
        with self.server.referrers_index_lock:
            index = self._get_referrers_index(subject)
            entries = json.loads(index.raw)["manifests"] if index and index.children else []
            if any(entry["digest"] == referrer.digest for entry in entries):
                return
            entries.append(_build_referrer_entry(referrer))
            raw_index = encode_canonical_json({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries})
            self.put_manifest(Manifest.parse(raw_index, self.name), get_referrers_tag(subject))


def _build_referrer_entry(referrer: Manifest) -> dict[str, Any]:
    document = json.loads(referrer.raw)
    entry = referrer.to_index_entry()
    config_media_type = referrer.blobs[0].media_type if referrer.blobs else None
    if artifact_type := document.get("artifactType") or config_media_type:
        entry["artifactType"] = artifact_type
    if annotations := document.get("annotations"):
        entry["annotations"] = annotations
    return entry


def _is_digest(version: str) -> bool:
    return ":" in version
