"""The errors of the HTTP client."""

from sealift.core.errors import SealiftError


class HttpError(SealiftError):
    """A request failed before it produced a usable response."""


class ServerUnreachableError(HttpError):
    """The connection failed or the server returned a transient error. A later attempt can succeed."""


class CertificateError(HttpError):
    """The server's TLS certificate failed verification."""
