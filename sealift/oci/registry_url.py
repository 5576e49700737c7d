"""The parser for the URL of a private registry, as `sealift push --to` and the site's config accept it."""

from sealift.core.errors import SealiftError
from sealift.oci.reference import HOST_PATTERN, REPOSITORY_PATTERN


def parse_registry_url(text: str, *, plain_http: bool = False) -> str:
    """Return `text` as `host[:port][/prefix]` in lower case, without a scheme or a trailing slash.

    The scheme `http://` is accepted only if `plain_http` is true.

    Raises:
        SealiftError: If `text` is not a registry address. The error omits any credentials in `text`.
    """
    location = repr(text.rpartition("@")[2])  # The part before an "@" can be a password.
    url = text.strip().lower().removeprefix("https://")
    if url.startswith("http://") and not plain_http:
        raise SealiftError(
            location,
            "http:// would turn TLS off",
            "Remove the scheme. If the registry has no TLS, set `plainHttp: true` or pass --plain-http.",
            code="registry-url-plain-http",
        )
    url = url.removeprefix("http://").rstrip("/")
    host, separator, prefix = url.partition("/")
    if not HOST_PATTERN.fullmatch(host) or (separator and not REPOSITORY_PATTERN.fullmatch(prefix)):
        raise SealiftError(
            location,
            "not a registry address",
            "Write host[:port][/prefix], without credentials, a tag or spaces.",
            code="registry-url-invalid",
        )
    if "." not in host and ":" not in host and host != "localhost":
        raise SealiftError(
            location,
            f"nodes would interpret {host} as a Docker Hub account",
            f"Write the fully qualified host name, or {host}:443.",
            code="registry-url-ambiguous-host",
        )
    return url
