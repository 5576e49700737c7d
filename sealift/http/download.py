"""File downloads on the connected host: charts, manifests and the kit."""

import io
import netrc
import os
from contextlib import closing
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import urllib3

from sealift.core.filesystem import open_atomic_writer
from sealift.http.client import HttpClient, Request, Response
from sealift.http.errors import HttpError
from sealift.http.redirect import with_redirects
from sealift.http.retry import RetryPolicy, with_retries
from sealift.http.url import Origin

MAX_IN_MEMORY_BYTES = 64 << 20
_RETRY_POLICY = RetryPolicy(max_attempts=4, initial_backoff_seconds=0.3)
_HINT = "Check the version, this host's proxy (HTTPS_PROXY) and CAs (SSL_CERT_FILE), and `sources` in the contents."


def download_bytes(url: str) -> bytes:
    """Return the body of `url`. Raise `HttpError` if the download fails or exceeds `MAX_IN_MEMORY_BYTES`."""
    buffer = io.BytesIO()
    _download(url, buffer, MAX_IN_MEMORY_BYTES)
    return buffer.getvalue()


def download_file(url: str, path: Path) -> None:
    """Write the body of `url` to `path`, which appears only when it is complete. Raise `HttpError` on failure."""
    with open_atomic_writer(path) as file:
        _download(url, file, max_bytes=None)


def _download(url: str, output: IO[bytes], max_bytes: int | None) -> None:
    Origin.from_url(url)  # Rejects a URL that `urlsplit` cannot parse.
    parts = urlsplit(url)
    userinfo, _, host = parts.netloc.rpartition("@")
    public_url = parts._replace(netloc=host).geturl()
    request = Request("GET", public_url, stream=True, decode_content=True)
    if userinfo:
        request = request.with_authorization(_encode_basic_authorization(unquote(userinfo)))

    with closing(HttpClient(_RETRY_POLICY.idle_timeout_seconds)) as client:
        send_with_retries = with_retries(client.send, _RETRY_POLICY)
        send = with_redirects(lambda next_request: send_with_retries(_add_netrc_credentials(next_request)))
        try:
            _write_body(send(request), output, max_bytes)
        except HttpError as error:
            # The client's location can be the target of a redirect, and its hints are about registries.
            raise type(error)(public_url, f"the download failed: {error.message}", _HINT, code=error.code) from None


def _write_body(response: Response, output: IO[bytes], max_bytes: int | None) -> None:
    origin = Origin.from_url(response.url)
    if not response.ok:
        raise HttpError(origin, f"{origin} returned {response}", code="download-rejected")
    with closing(response.iter_chunks()) as chunks:
        for chunk in chunks:
            output.write(chunk)
            if max_bytes and output.tell() > max_bytes:
                raise HttpError(origin, f"the file is larger than {max_bytes >> 20} MiB", code="download-too-large")


def _add_netrc_credentials(request: Request) -> Request:
    """Authorize `request` with the entry for its host in `$NETRC` or `~/.netrc`. An invalid file is ignored."""
    if "Authorization" in request.headers:
        return request
    try:
        netrc_path = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
        entry = netrc.netrc(netrc_path).authenticators(Origin.from_url(request.url).host)
    except netrc.NetrcParseError, OSError, RuntimeError:
        return request
    if not entry or not any(entry):
        return request
    username, account, password = entry
    return request.with_authorization(_encode_basic_authorization(f"{username or account}:{password}"))


def _encode_basic_authorization(userinfo: str) -> str:
    return urllib3.make_headers(basic_auth=userinfo, basic_auth_encoding="utf-8")["authorization"]
