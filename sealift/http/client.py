"""Sends one HTTP request. This is the only module that translates urllib3's errors."""

import json
import re
import ssl
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3.connection import HTTPConnection

from sealift.core.formatting import sanitize_text
from sealift.core.worker_pool import MAX_WORKER_COUNT, check_cancelled
from sealift.http.errors import CertificateError, HttpError, ServerUnreachableError
from sealift.http.proxy import get_proxy_url
from sealift.http.transport import create_extended_ssl_context, create_pool_manager
from sealift.http.url import Origin, redact_urls

MAX_BUFFERED_BODY_BYTES = 4 << 20
_READ_CHUNK_BYTES = 512 << 10
_CONNECT_TIMEOUT_SECONDS = 10
_RAW_QUERY_HEADER = "verbatim-query"  # Internal: `_RawQueryConnection` removes it before sending.
_RAW_QUERY_PATTERN = re.compile(r'[!"$-~]+')  # Printable ASCII without spaces or "#".

type Send = Callable[[Request], Response]


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request. Its `repr` omits the fields that can contain secrets.

    Attributes:
        body: Bytes, or a function that returns a new stream for each attempt.
        scopes: The OAuth scopes that a bearer token for this request needs.
        stream: Whether the body of a successful response is left for `Response.iter_chunks`.
        decode_content: Whether the response's `Content-Encoding` is decoded.
        repeatable: Whether the request can be resent when it is unknown how much of it arrived.
        extra_timeout_seconds: Added to the read timeout, for a server that works before it responds.
    """

    method: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | Callable[[], Iterable[bytes]] | None = field(default=None, repr=False)
    scopes: tuple[str, ...] = ()
    stream: bool = False
    decode_content: bool = False
    repeatable: bool = True
    extra_timeout_seconds: float = 0

    def with_authorization(self, authorization: str | None) -> Self:
        """Return a copy with this `Authorization` header, or the request itself for None."""
        if not authorization:
            return self
        return replace(self, headers={**self.headers, "Authorization": authorization})


class Response:
    """An HTTP response.

    Unless the body is streamed, `data` contains it. Reading stops once `data` exceeds `MAX_BUFFERED_BODY_BYTES`.
    """

    def __init__(self, request: Request, raw_response: urllib3.BaseHTTPResponse) -> None:
        self.url = request.url
        self.status = raw_response.status
        self.headers = raw_response.headers
        self.ok = 200 <= raw_response.status < 300
        self._raw_response = raw_response
        self.data = b"" if request.stream and self.ok else self._read_bounded_body()

    def iter_chunks(self) -> Generator[bytes]:
        """Yield the rest of the body, then release the connection."""
        try:
            with _translate_errors(self.url):
                while chunk := self._raw_response.read(_READ_CHUNK_BYTES):
                    yield chunk
                    check_cancelled()
        finally:
            self._raw_response.close()  # Closes the connection only if the body was not read completely.
            self._raw_response.release_conn()

    def resolve_link(self, target: str) -> str:
        """Return the absolute URL of a `Location` or `Link` target. It never downgrades HTTPS to HTTP."""
        try:
            url = urljoin(self.url, target)
        except ValueError:
            url = target
        origin = Origin.from_url(self.url)
        target_origin = Origin.from_url(url)
        if origin.scheme == "http" or target_origin.scheme == "https":
            return url
        if target_origin.host != origin.host:
            raise HttpError(
                origin,
                f"the server redirects to {target_origin} without TLS",
                "Configure the server's external URL with https://.",
                code="insecure-redirect",
            )
        # A load balancer terminated TLS, and the server behind it generates http:// URLs.
        return urlsplit(url)._replace(scheme="https", netloc=str(origin)).geturl()

    def format_errors(self) -> str:
        """Return the distinct codes and messages of a JSON `errors` body, or "" for any other body."""
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            errors = json.loads(self.data)["errors"]
            descriptions = [f"{error['code']}: {error.get('message', '')}" for error in errors]
            return redact_urls("; ".join(dict.fromkeys(descriptions)))
        return ""

    def __str__(self) -> str:
        return f"HTTP {self.status} ({self.format_errors() or sanitize_text(self._raw_response.reason)})"

    def _read_bounded_body(self) -> bytes:
        body = b""
        for chunk in self.iter_chunks():
            body += chunk
            if len(body) > MAX_BUFFERED_BODY_BYTES:
                break
        return body


class HttpClient:
    """A thread-safe client with pooled connections. It neither retries nor follows redirects.

    Args:
        idle_timeout_seconds: The limit for each socket read or write.
        ca_pem: More CAs to trust, as PEM text.
        ca_file: More CAs to trust, as a PEM file.
    """

    def __init__(self, idle_timeout_seconds: float, ca_pem: str | None = None, ca_file: Path | None = None) -> None:
        self._idle_timeout_seconds = idle_timeout_seconds
        self._ca_pem = ca_pem
        self._ca_file = ca_file
        self._ssl_context: ssl.SSLContext | None = None  # Created on first use, because loading CAs is slow.
        self._pool_managers: dict[Origin, urllib3.PoolManager] = {}
        self._lock = threading.Lock()

    def send(self, request: Request) -> Response:
        """Send `request` once, and return the response for any status. Raise `HttpError` if there is no response."""
        check_cancelled()
        body = request.body() if callable(request.body) else request.body
        read_timeout = self._idle_timeout_seconds + request.extra_timeout_seconds
        # urllib3 also applies the connect timeout while it sends the body.
        connect_timeout = self._idle_timeout_seconds if body else min(read_timeout, _CONNECT_TIMEOUT_SECONDS)
        headers = {"User-Agent": "sealift", _RAW_QUERY_HEADER: request.url.partition("?")[2], **request.headers}
        with _translate_errors(request.url):
            pool_manager = self._get_pool_manager(Origin.from_url(request.url))
            raw_response = pool_manager.urlopen(
                request.method,
                request.url,
                body=body,
                headers=headers,
                timeout=urllib3.Timeout(connect=connect_timeout, read=read_timeout),
                retries=False,
                redirect=False,
                preload_content=False,
                decode_content=request.decode_content,
            )
        return Response(request, raw_response)

    def close(self) -> None:
        """Close all idle connections. The client stays usable."""
        for pool_manager in list(self._pool_managers.values()):
            for pool_key in pool_manager.pools.keys():  # noqa: SIM118 (the container does not support iteration)
                pool_manager.pools[pool_key].close()
            pool_manager.clear()

    def _get_pool_manager(self, origin: Origin) -> urllib3.PoolManager:
        with self._lock:
            if origin not in self._pool_managers:
                self._pool_managers[origin] = self._create_pool_manager(origin)
            return self._pool_managers[origin]

    def _create_pool_manager(self, origin: Origin) -> urllib3.PoolManager:
        proxy_url = get_proxy_url(origin.scheme, origin.host, origin.port)
        needs_tls = origin.scheme == "https"
        if proxy_url and not proxy_url.startswith("socks"):
            needs_tls |= Origin.from_url(proxy_url).scheme == "https"
        if needs_tls and not self._ssl_context:
            self._ssl_context = create_extended_ssl_context(self._ca_pem, self._ca_file)
        pool_manager = create_pool_manager(
            self._ssl_context, proxy_url, proxy_ssl_context=self._ssl_context, maxsize=MAX_WORKER_COUNT
        )
        pool_manager.pool_classes_by_scheme = {
            scheme: _derive_raw_query_pool(pool_class)
            for scheme, pool_class in pool_manager.pool_classes_by_scheme.items()
        }
        return pool_manager


class _RawQueryConnection(HTTPConnection):
    """Restores the query from `_RAW_QUERY_HEADER`. urllib3 normalizes percent-escapes, which breaks signed URLs."""

    def request(self, method: str, url: str, body: Any = None, headers: Any = None, **options: Any) -> None:
        headers = dict(headers)
        raw_query = headers.pop(_RAW_QUERY_HEADER)
        if _RAW_QUERY_PATTERN.fullmatch(raw_query):
            url = f"{url.partition('?')[0]}?{raw_query}"
        super().request(method, url, body, headers, **options)


@cache
def _derive_raw_query_pool(pool_class: Any) -> Any:
    """Return a subclass of an HTTP, HTTPS or SOCKS `pool_class` whose connections are `_RawQueryConnection`s."""
    base_class = pool_class.ConnectionCls
    connection_class = type(base_class.__name__, (_RawQueryConnection, base_class), {})
    return type(pool_class.__name__, (pool_class,), {"ConnectionCls": connection_class})


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.HTTPError as error:
        # The cause is dropped, because urllib3's message can contain a signed URL.
        raise _convert_error(Origin.from_url(url), error) from None


def _convert_error(origin: Origin, error: urllib3.exceptions.HTTPError) -> HttpError:
    root_cause = _find_root_cause(error)
    if isinstance(root_cause, ssl.SSLCertVerificationError):
        return CertificateError(
            origin,
            f"the TLS certificate is not trusted: {getattr(root_cause, 'verify_message', root_cause)}",
            "Specify the server's CA as caFile or --ca-file, and use a host name that is in the certificate.",
            code="certificate-untrusted",
        )
    if isinstance(root_cause, ssl.SSLError) and root_cause.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return ServerUnreachableError(
            origin,
            "the server does not support TLS",
            "If that is intended, set plainHttp or pass --plain-http.",
            code="tls-unsupported",
        )
    route = " through the proxy" if isinstance(error, urllib3.exceptions.ProxyError) else ""
    reason = redact_urls(getattr(root_cause, "strerror", None) or str(root_cause))
    return ServerUnreachableError(
        origin,
        f"no response{route}: {reason}",
        "Check the address, HTTPS_PROXY and NO_PROXY.",
        code="server-unreachable",
    )


def _find_root_cause(error: BaseException) -> BaseException:
    """urllib3 nests exceptions both in `__cause__` and in `args`."""
    while True:
        nested_errors = (
            candidate for candidate in (error.__cause__, *error.args) if isinstance(candidate, BaseException)
        )
        nested_error = next(nested_errors, None)
        if nested_error is None:
            return error
        error = nested_error
