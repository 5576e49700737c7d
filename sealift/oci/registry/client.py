"""The `ImageStore` for any number of registries."""

import threading
import time
import weakref
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from sealift.http.client import HttpClient
from sealift.http.retry import RetryPolicy, with_retries
from sealift.http.url import Origin
from sealift.oci.errors import AccessDeniedError, AuthenticationError, NotFoundError
from sealift.oci.manifest import Chunks, Descriptor, Manifest
from sealift.oci.reference import DOCKER_HUB, Reference, canonicalize_host
from sealift.oci.registry.auth import Authenticator, CredentialsProvider
from sealift.oci.registry.credentials import Credentials, list_login_paths, load_saved_credentials
from sealift.oci.registry.repository import RegistryServer, Repository, get_referrers_tag
from sealift.oci.registry.upload_session import cancel_upload_session, start_upload_session
from sealift.oci.store import Attachment

_DOCKER_HUB_API_HOST = "registry-1.docker.io"
_COSIGN_TAG_SUFFIXES = (".sig", ".att", ".sbom")
_SAVED_CREDENTIALS_TTL_SECONDS = 300  # The passwords from a credential helper expire.


class RegistryClient:
    """A thread-safe `ImageStore` that reads each image from its registry, and the target of a push.

    Args:
        credentials: Credentials by the host that receives the requests, which for a redirected registry is the
            redirect's host. Other hosts get the credentials that Docker or Podman saved.
        ca: CAs to trust in addition to the system's, as PEM text.
        ca_file: CAs to trust in addition to the system's, as a PEM file.
        plain_http: Whether to connect without TLS, unless a redirect has a scheme.
        redirects: By registry host, the `[scheme://]host[/prefix]` to use in its place.
        retry_policy: The retry limits and timeouts.
    """

    def __init__(
        self,
        *,
        credentials: Mapping[str, Credentials] = frozendict(),
        ca: str | None = None,
        ca_file: Path | None = None,
        plain_http: bool = False,
        redirects: Mapping[str, str] = frozendict(),
        retry_policy: RetryPolicy | None = None,
    ) -> None:
        self._credentials = {canonicalize_host(host): value for host, value in credentials.items()}
        self._redirects = {canonicalize_host(host): url for host, url in redirects.items()}
        self._default_scheme = "http" if plain_http else "https"
        self._retry_policy = retry_policy or RetryPolicy()
        self._http_client = HttpClient(self._retry_policy.idle_timeout_seconds, ca, ca_file)
        self._servers: dict[tuple[str, str], RegistryServer] = {}  # By base URL and login path.
        self._list_login_paths = cache(list_login_paths)
        self._lock = threading.Lock()
        weakref.finalize(self, self._http_client.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http_client.close()

    def get_repository(self, image: Reference, push: bool = False) -> Repository:
        """Return the repository of `image`, after redirects. With `push`, its tokens have the push scope."""
        registry_url = self._get_registry_url(image.registry)
        origin = Origin.from_url(registry_url)
        url_parts = urlsplit(registry_url)
        path = f"{url_parts.path.strip('/')}/{image.repository}".lstrip("/")
        base_url = f"{origin.scheme}://{origin}"
        host = canonicalize_host(url_parts.netloc.rpartition("@")[2])
        with self._lock:
            login_path = self._find_login_path(host, path)
            if (base_url, login_path) not in self._servers:
                send = with_retries(self._http_client.send, self._retry_policy)
                authenticator = Authenticator(send, base_url, self._create_credentials_provider(host, login_path))
                self._servers[base_url, login_path] = RegistryServer(base_url, authenticator, self._retry_policy)
            return Repository(self._servers[base_url, login_path], path, push)

    def get_manifest(self, image: Reference, digest: str | None = None) -> Manifest:
        """Return the verified manifest with `digest`, or by default that of `image`. Raise `NotFoundError`."""
        return self.get_repository(image).get_manifest(digest or image.version)

    def read_blob(self, image: Reference, descriptor: Descriptor, start: int = 0) -> Chunks:
        """Return the unverified bytes of a blob from the offset `start`. Raise `NotFoundError`."""
        return self.get_repository(image).read_blob(descriptor, start)

    def list_attachments(self, image: Reference, subject: str) -> list[Attachment]:
        """Return the referrers of `subject`, then the attachments that have a cosign tag."""
        repository = self.get_repository(image)
        attachments = [Attachment(referrer.digest, subject) for referrer in repository.list_referrers(subject)]
        for suffix in _COSIGN_TAG_SUFFIXES:
            tag = get_referrers_tag(subject) + suffix
            if digest := repository.resolve_digest_if_readable(tag):
                attachments.append(Attachment(digest, subject, tag))
        return attachments

    def is_missing(self, image: Reference, descriptor: Descriptor) -> bool:
        """Return False: a registry accepts a manifest only if it has all content that the manifest refers to."""
        return False

    def has_access(self, image: Reference, push: bool = False) -> bool:
        """Return whether `require_access` succeeds. Raise `HttpError` if the registry is unreachable or untrusted."""
        try:
            self.require_access(image, push)
        except AuthenticationError, AccessDeniedError, NotFoundError:
            return False
        return True

    def require_access(self, image: Reference, push: bool = False) -> None:
        """Verify that the credentials can read the repository of `image`, or with `push` write to it.

        The image need not exist, and the check writes no content. With `push`, Quay creates the empty repository.

        Raises:
            AuthenticationError: If the credentials are missing or wrong.
            AccessDeniedError: If the account has no permission.
            NotFoundError: If the repository must be created first.
        """
        repository = self.get_repository(image, push)
        if push:
            session_url = start_upload_session(repository)
            cancel_upload_session(repository, session_url)
        else:
            repository.resolve_digest(image.version)

    def _get_registry_url(self, registry: str) -> str:
        api_host = _DOCKER_HUB_API_HOST if registry == DOCKER_HUB else registry
        address = self._redirects.get(registry, api_host)
        return address if "://" in address else f"{self._default_scheme}://{address}"

    def _find_login_path(self, host: str, repository_path: str) -> str:
        """Return the longest prefix of `repository_path` for which Podman saved credentials, or an empty one."""
        if host in self._credentials:
            return ""
        return next((path for path in self._list_login_paths(host) if f"{repository_path}/".startswith(f"{path}/")), "")

    def _create_credentials_provider(self, host: str, repository_path: str) -> CredentialsProvider:
        if credentials := self._credentials.get(host):
            return lambda: credentials
        return _SavedCredentialsCache(host, repository_path).get_credentials


class _SavedCredentialsCache:
    """Loads saved credentials on first use, and again after `_SAVED_CREDENTIALS_TTL_SECONDS`."""

    def __init__(self, host: str, repository_path: str) -> None:
        self._host = host
        self._repository_path = repository_path
        self._credentials: Credentials | None = None
        self._expiry_time = 0.0
        self._lock = threading.Lock()

    def get_credentials(self) -> Credentials | None:
        with self._lock:
            if time.monotonic() >= self._expiry_time:
                self._credentials = load_saved_credentials(self._host, self._repository_path)
                self._expiry_time = time.monotonic() + _SAVED_CREDENTIALS_TTL_SECONDS
            return self._credentials
