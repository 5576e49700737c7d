"""URL origins, and the redaction of URLs for messages."""

import re
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from sealift.core.formatting import sanitize_text
from sealift.http.errors import HttpError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_USERINFO_OR_QUERY = re.compile(r"(?<=//)[^/\s]*@|\?\S+")
_MAX_REDACTED_LENGTH = 300


class Origin(NamedTuple):
    """The scheme, host and port of a URL. `str()` returns `host[:port]`, without a default port."""

    scheme: str
    host: str
    port: int

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Return the origin of `url`. Raise `HttpError` if `url` has no host or no valid port."""
        with suppress(ValueError, KeyError):
            parts = urlsplit(url)
            if parts.hostname:
                return cls(parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme])
        raise HttpError(redact_urls(url), "invalid URL: expected http://HOST or https://HOST", code="url-invalid")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS.get(self.scheme) else f"{host}:{self.port}"


def redact_urls(text: str) -> str:
    """Return `text` as one line, without the credentials and queries of its URLs. A query can be a signature."""
    return sanitize_text(_USERINFO_OR_QUERY.sub("", text), _MAX_REDACTED_LENGTH)


def append_query(url: str, query: str) -> str:
    """Return `url` with the encoded parameters in `query` appended. An existing query is not re-encoded."""
    separator = "&" if "?" in url else "?"
    return f"{url}{separator}{query}"
