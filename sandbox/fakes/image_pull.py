"""Pulls an image as containerd does, with its error messages. Shares no code with sealift's registry client."""

import base64
import functools
import hashlib
import json
import re
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import HTTPError, SSLError

from sandbox.objects import KubernetesObject
from sandbox.settings import NO_CA, PLAIN_HTTP
from sandbox.upstream.images import MANIFEST_MEDIA_TYPES, UPSTREAM_NAME_LABEL, compute_digest, parse_reference

_ACCESS_DENIED_MESSAGE = "pull access denied, repository does not exist or may require authorization"
_PLATFORM_MISMATCH_MESSAGE = "no match for platform in manifest: not found"
_CHUNK_BYTES = 1 << 20

# The repository URL and the digest of each layer that was downloaded. Like a node, this module fetches a layer once.
_verified_layers: set[tuple[str, str]] = set()


class PullError(Exception):
    """A pull failed. The text is the message of the container's ErrImagePull state."""


class RegistrySession:
    """Sends the requests for one repository.

    Args:
        ca_file: A path, `NO_CA`, `PLAIN_HTTP`, or None if the node cannot reach `host`.
        credentials: `username:password` in base64, or "" for anonymous access.
    """

    def __init__(self, host: str, repository: str, ca_file: str | None, credentials: str) -> None:
        scheme = "http" if ca_file == PLAIN_HTTP else "https"
        self.repository_url = f"{scheme}://{host}/v2/{repository}"
        self._host = host
        self._repository = repository
        self._ca_file = ca_file
        self._basic_auth_header = {"Authorization": f"Basic {credentials}"} if credentials else {}
        self._authorization_header: dict[str, str] = {}

    def fetch_manifest(self, tag_or_digest: str) -> bytes:
        """Return a manifest or an index. If it is requested by digest, the digest is verified."""
        manifest = self._get_resource("manifests", tag_or_digest).data
        actual_digest = compute_digest(manifest)
        if tag_or_digest.startswith("sha256:") and tag_or_digest != actual_digest:
            raise PullError(f"unexpected commit digest {actual_digest}, expected {tag_or_digest}: failed precondition")
        return manifest

    def stream_blob(self, digest: str) -> Iterator[bytes]:
        """Yield the chunks of a blob, and verify `digest` after the last one."""
        hasher = hashlib.sha256()
        for chunk in self._get_resource("blobs", digest).stream(_CHUNK_BYTES):
            hasher.update(chunk)
            yield chunk
        actual_digest = f"sha256:{hasher.hexdigest()}"
        if actual_digest != digest:
            raise PullError(f"unexpected commit digest {actual_digest}, expected {digest}")

    def fetch_blob(self, digest: str) -> bytes:
        """Return the verified content of a blob."""
        return b"".join(self.stream_blob(digest))

    def _get_resource(self, collection: str, tag_or_digest: str) -> urllib3.BaseHTTPResponse:
        url = f"{self.repository_url}/{collection}/{tag_or_digest}"
        accept_header = {"Accept": ", ".join(MANIFEST_MEDIA_TYPES)}
        response = self._send_request(url, accept_header | self._authorization_header)
        if response.status == HTTPStatus.UNAUTHORIZED:
            response.drain_conn()
            self._authorization_header = self._authenticate(response.headers.get("WWW-Authenticate", ""))
            response = self._send_request(url, accept_header | self._authorization_header)
        if response.status == HTTPStatus.OK:
            return response
        response.drain_conn()
        if response.status == HTTPStatus.NOT_FOUND and collection == "blobs":
            detail = f"could not fetch content descriptor {tag_or_digest} from remote: not found"
            raise PullError(f"failed to copy: httpReadSeeker: failed open: {detail}")
        if response.status == HTTPStatus.NOT_FOUND:
            reference = _format_reference(f"{self._host}/{self._repository}", tag_or_digest)
            raise PullError(f"{reference}: not found")
        if "insufficient_scope" in response.headers.get("WWW-Authenticate", ""):
            raise PullError(f"{_ACCESS_DENIED_MESSAGE}: server message: insufficient_scope: authorization failed")
        raise PullError(f"unexpected status from HEAD request to {url}: {_format_status(response)}")

    def _authenticate(self, challenge: str) -> dict[str, str]:
        """Return the Authorization header that satisfies the WWW-Authenticate header `challenge`."""
        if not challenge.startswith("Bearer"):
            if not self._basic_auth_header:
                raise PullError(f"{_ACCESS_DENIED_MESSAGE}: authorization failed: no basic auth credentials")
            return self._basic_auth_header
        parameters = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        query = f"scope=repository%3A{self._repository}%3Apull&service={parameters.get('service', '')}"
        token_url = f"{parameters['realm']}?{query}"
        if urlsplit(token_url).hostname != urlsplit(self.repository_url).hostname:
            raise PullError(f'failed to authorize: Get "{token_url}": dial tcp: connect: network is unreachable')
        response = self._send_request(token_url, self._basic_auth_header)
        if response.status != HTTPStatus.OK:
            response.drain_conn()
            token_type = "oauth" if self._basic_auth_header else "anonymous"
            detail = f"unexpected status from GET request to {token_url}: {_format_status(response)}"
            raise PullError(f"failed to authorize: failed to fetch {token_type} token: {detail}")
        return {"Authorization": f"Bearer {response.json()['token']}"}

    def _send_request(self, url: str, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        error_prefix = f'failed to do request: Head "{url}"'
        if self._ca_file is None:
            address = self._host if ":" in self._host else f"{self._host}:443"
            raise PullError(f"{error_prefix}: dial tcp {address}: connect: network is unreachable")
        try:
            return _get_connection_pool(self._ca_file).request("GET", url, headers=headers, preload_content=False)
        except SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                detail = "tls: failed to verify certificate: x509: certificate signed by unknown authority"
            else:
                detail = "http: server gave HTTP response to HTTPS client"
            raise PullError(f"{error_prefix}: {detail}") from error
        except HTTPError as error:
            raise PullError(f"{error_prefix}: dial tcp {self._host}: connect: connection refused") from error


@dataclass(frozen=True)
class PulledImage:
    """An image whose layers were verified. They are not stored, so a reader fetches them through `session`."""

    image_id: str
    upstream_name: str  # As `name:version`, or "" if `FakeUpstream` did not build the image.
    env: dict[str, str]
    layer_digests: list[str]
    session: RegistrySession
    is_executable: bool  # A single manifest of another platform is pulled, and its container exits with 1.


def pull_image(
    reference: str, pull_secrets: list[KubernetesObject], registry_ca_files: Mapping[str, str], architecture: str
) -> PulledImage:
    """Pull `reference` with each matching entry of `pull_secrets` in turn, or anonymously if none matches.

    Raises:
        PullError: Every attempt failed.
    """
    host, repository, tag, digest = parse_reference(reference)
    name = f"{host}/{repository}"
    tag_or_digest = digest or tag or "latest"
    full_reference = _format_reference(name, tag_or_digest)
    error_messages = []
    for credentials in _find_credentials(name, pull_secrets) or [""]:
        session = RegistrySession(host, repository, registry_ca_files.get(host), credentials)
        root_manifest = None
        try:
            root_manifest = session.fetch_manifest(tag_or_digest)
            return _fetch_platform_image(session, name, root_manifest, architecture)
        except PullError as error:
            rpc_prefix = "rpc error: code = NotFound desc = " if str(error).endswith("not found") else ""
            step_prefix = "failed to resolve image: " if root_manifest is None else ""
            error_messages.append(
                f'{rpc_prefix}failed to pull and unpack image "{full_reference}": {step_prefix}{error}'
            )
    if len(error_messages) == 1:
        raise PullError(error_messages[0])
    raise PullError(f"[{', '.join(error_messages)}]")


def _find_credentials(image_name: str, pull_secrets: list[KubernetesObject]) -> list[str]:
    """Return the credentials that a kubelet tries for `image_name`. An entry names a host and an optional path."""
    matching_credentials = []
    for secret in pull_secrets:
        if secret["type"] != "kubernetes.io/dockerconfigjson":
            continue
        docker_config = json.loads(base64.b64decode(secret["data"][".dockerconfigjson"]))
        for registry_url, entry in docker_config.get("auths", {}).items():
            name_prefix = re.sub(r"^https?://|/(v[12]/?)?$", "", registry_url)
            if f"{image_name}/".startswith(f"{name_prefix}/"):
                plain_credentials = f"{entry.get('username')}:{entry.get('password')}"
                matching_credentials.append(entry.get("auth") or base64.b64encode(plain_credentials.encode()).decode())
    return matching_credentials


def _fetch_platform_image(session: RegistrySession, name: str, root_manifest: bytes, architecture: str) -> PulledImage:
    node_platform = {"os": "linux", "architecture": architecture}
    manifest = json.loads(root_manifest)
    while "manifests" in manifest:
        matching_descriptors = [
            descriptor
            for descriptor in manifest["manifests"]
            if node_platform.items() <= descriptor.get("platform", node_platform).items()
        ]
        if not matching_descriptors:
            raise PullError(_PLATFORM_MISMATCH_MESSAGE)
        manifest = json.loads(session.fetch_manifest(matching_descriptors[0]["digest"]))
    config = json.loads(session.fetch_blob(manifest["config"]["digest"]))
    layer_digests = [layer["digest"] for layer in manifest["layers"]]
    for layer_digest in layer_digests:
        _verify_layer(session, layer_digest)
    runtime_config = config.get("config") or {}
    labels = runtime_config.get("Labels") or {}
    return PulledImage(
        image_id=f"{name}@{compute_digest(root_manifest)}",
        upstream_name=labels.get(UPSTREAM_NAME_LABEL, ""),
        env=dict(assignment.split("=", 1) for assignment in runtime_config.get("Env") or []),
        layer_digests=layer_digests,
        session=session,
        is_executable=(config.get("architecture") or architecture) == architecture,
    )


def _verify_layer(session: RegistrySession, digest: str) -> None:
    layer_key = (session.repository_url, digest)
    if layer_key not in _verified_layers:
        for _ in session.stream_blob(digest):
            pass
        _verified_layers.add(layer_key)


@functools.cache
def _get_connection_pool(ca_file: str) -> urllib3.PoolManager:
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file not in (NO_CA, PLAIN_HTTP):
        ssl_context.load_verify_locations(ca_file)
    return urllib3.PoolManager(maxsize=8, ssl_context=ssl_context, retries=False, timeout=60)


def _format_status(response: urllib3.BaseHTTPResponse) -> str:
    return f"{response.status} {HTTPStatus(response.status).phrase}"


def _format_reference(name: str, tag_or_digest: str) -> str:
    separator = "@" if tag_or_digest.startswith("sha256:") else ":"
    return f"{name}{separator}{tag_or_digest}"
