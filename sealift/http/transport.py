"""The one policy for TLS contexts, proxies and connection pools."""

import os
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import urllib3
lazy from urllib3.contrib.socks import SOCKSProxyManager

from sealift.core.errors import SealiftError

# In order of precedence, as in requests. OpenSSL itself reads SSL_CERT_FILE and SSL_CERT_DIR.
_CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def create_ssl_context(exclusive_ca_file: str | Path | None = None) -> ssl.SSLContext:
    """Return a client context that accepts the certificates that Go programs, such as kubectl and containerd, accept.

    The context trusts only `exclusive_ca_file`, or by default the system's CAs.
    """
    ssl_context = ssl.create_default_context(cafile=exclusive_ca_file)
    ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts certificates without key identifiers.
    ssl_context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate CA without its root.
    return ssl_context


def create_extended_ssl_context(ca_pem: str | None = None, ca_file: Path | None = None) -> ssl.SSLContext:
    """Return a context that trusts the system's CAs, `REQUESTS_CA_BUNDLE`, `ca_pem` and `ca_file`.

    Raises:
        SealiftError: If a CA file is unreadable or contains no certificate.
    """
    ssl_context = create_ssl_context()
    variable = next((name for name in _CA_BUNDLE_VARIABLES if os.environ.get(name)), None)
    if variable:
        bundle_path = Path(os.environ[variable])
        _load_ca(ssl_context, bundle_path, f"{variable}={bundle_path}")
    if ca_pem:
        _load_ca(ssl_context, ca_pem, "caFile")
    if ca_file:
        _load_ca(ssl_context, ca_file, ca_file)
    return ssl_context


def create_pool_manager(
    ssl_context: ssl.SSLContext | None,
    proxy_url: str | None,
    *,
    proxy_ssl_context: ssl.SSLContext | None = None,
    **pool_options: Any,
) -> urllib3.PoolManager:
    """Return a pool manager that connects directly, or through the HTTP, HTTPS or SOCKS proxy `proxy_url`.

    Args:
        ssl_context: Verifies the server. None is for `http://` servers.
        proxy_url: The proxy, with optional percent-encoded credentials.
        proxy_ssl_context: Verifies an HTTPS proxy. The default trusts the system's CAs.
        pool_options: More arguments for urllib3's connection pools, such as `maxsize` and `server_hostname`.
    """
    pool_options["ssl_context"] = ssl_context
    if ssl_context:
        pool_options["cert_reqs"] = ssl_context.verify_mode  # urllib3 otherwise resets it to CERT_REQUIRED.
    if not proxy_url:
        return urllib3.PoolManager(**pool_options)

    parsed_url = urllib3.util.parse_url(proxy_url)
    credentials = parsed_url.auth or ""
    parsed_url = parsed_url._replace(auth=None)
    if proxy_url.startswith("socks"):
        if parsed_url.scheme == "socks5":
            parsed_url = parsed_url._replace(scheme="socks5h")  # As in Go, the proxy resolves host names.
        username, _, password = credentials.partition(":")
        return SOCKSProxyManager(parsed_url.url, unquote(username) or None, unquote(password) or None, **pool_options)

    proxy_headers = urllib3.make_headers(
        proxy_basic_auth=unquote(credentials) or None, proxy_basic_auth_encoding="utf-8"
    )
    return urllib3.ProxyManager(
        parsed_url.url, proxy_headers=proxy_headers, proxy_ssl_context=proxy_ssl_context, **pool_options
    )


def _load_ca(ssl_context: ssl.SSLContext, source: str | Path, location: object) -> None:
    """Add the CAs in `source`, which is PEM text, a PEM file or an OpenSSL hashed directory."""
    hint = "Specify a file that contains the CA certificate in PEM format."
    try:
        if isinstance(source, Path) and source.is_dir():
            ssl_context.load_verify_locations(capath=source)
            return
        pem = source.read_bytes() if isinstance(source, Path) else source.encode()
        ssl_context.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError) as error:
        message = "the CA cannot be used: the file contains no PEM certificate"
        raise SealiftError(location, message, hint, code="ca-file-invalid") from error
    except OSError as error:
        message = f"the CA cannot be used: {error.strerror}"
        raise SealiftError(location, message, hint, code="ca-file-unreadable") from error
