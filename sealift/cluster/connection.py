"""The URL, credentials and TLS settings of a kubeconfig context, loaded through the `kubernetes` package."""

import base64
import ssl
import threading
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import urllib3
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_kube_config_from_dict
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from sealift.cluster.kubeconfig import ExecConfig, ResolvedContext, UserConfig
from sealift.core.errors import SealiftError
from sealift.core.fields import get_mapping
from sealift.http.proxy import get_proxy_url
from sealift.http.transport import create_ssl_context

# The loader caches its temporary files in a global, so one thread could delete the files that another is reading.
_LOADER_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Connection:
    """The URL, headers, TLS settings and proxy for requests to one API server."""

    server: str
    headers: urllib3.HTTPHeaderDict = field(repr=False)
    ssl_context: ssl.SSLContext | None  # None for an `http://` server.
    tls_server_name: str | None
    proxy_url: str | None = field(repr=False)


def load_connection(context: ResolvedContext) -> Connection:
    """Read the files that `context` names, and run its credential plugin. No temporary key file outlives the call.

    Raise `SealiftError` if a setting is invalid or the plugin fails. The message contains no credential.
    """
    cluster = _build_cluster_section(context)
    server = _parse_url(context, "server", cluster["server"], ("http", "https"))
    uses_tls = server.scheme == "https"
    user = _build_user_section(context, cluster) if uses_tls else {}  # kubectl sends no credentials in plain text.
    kubeconfig = {
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "context", "context": {"cluster": "cluster", "user": "user"}}],
    }
    configuration = Configuration()
    try:
        with _LOADER_LOCK, TemporaryDirectory(prefix="sealift-") as key_directory:
            load_kube_config_from_dict(  # type: ignore[no-untyped-call]
                kubeconfig, "context", configuration, persist_config=False, temp_file_path=key_directory
            )
            ssl_context = _load_ssl_context(configuration) if uses_tls else None
    except (ConfigException, ValueError, OSError) as error:
        message = f"invalid certificate-authority, client-certificate or client-key: {error}"
        raise _create_context_error(context, message, code="kubeconfig-invalid-certificate") from None

    headers = _build_impersonation_headers(context.user)
    if authorization := configuration.api_key.get("BearerToken"):
        if not (authorization.isascii() and authorization.isprintable()):  # http.client's error would quote it.
            message = "the token contains a line break or a non-ASCII character"
            raise _create_context_error(context, message, code="kubeconfig-invalid-token")
        headers["Authorization"] = authorization
    return Connection(
        server=configuration.host,
        headers=headers,
        ssl_context=ssl_context,
        tls_server_name=configuration.tls_server_name,
        proxy_url=_select_proxy(context, server),
    )


def _create_context_error(context: ResolvedContext, message: str, hint: str = "", *, code: str) -> SealiftError:
    default_hint = f"Correct the kubeconfig until `kubectl --context {context.name} version` succeeds."
    return SealiftError(f"context {context.name}", message, hint or default_hint, code=code)


def _build_cluster_section(context: ResolvedContext) -> dict[str, Any]:
    """Return the cluster with its CA inline, which is also the form that a credential plugin receives."""
    cluster = context.cluster
    ca_data = _get_inline_data(
        context, "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
    )
    if ca_data and cluster.insecure_skip_tls_verify:
        message = "certificate-authority and insecure-skip-tls-verify are both set"
        raise _create_context_error(context, message, code="kubeconfig-conflicting-fields")
    section = cluster.model_dump(by_alias=True, exclude_defaults=True, exclude={"certificate_authority"})
    if ca_data:
        section["certificate-authority-data"] = ca_data
    if "://" not in cluster.server:  # As in kubectl, the default scheme is http.
        section["server"] = f"http://{cluster.server}"
    return section


def _build_user_section(context: ResolvedContext, cluster: dict[str, Any]) -> dict[str, str]:
    """Return the user's credentials inline. As in client-go, the plugin runs only if there are no static ones."""
    user = context.user
    section = {
        "token": _read_token(context),
        "client-certificate-data": _get_inline_data(
            context, "client-certificate", user.client_certificate, user.client_certificate_data
        ),
        "client-key-data": _get_inline_data(context, "client-key", user.client_key, user.client_key_data),
        "username": user.username,
        "password": user.password,
    }
    if user.exec and not any(section.values()):
        section = _run_credential_plugin(context, user.exec, cluster)
    return {key: value for key, value in section.items() if value}


def _read_token(context: ResolvedContext) -> str:
    """As in client-go, `tokenFile` takes precedence over `token`, unless the file is empty or cannot be read."""
    user = context.user
    if user.token_file:
        try:
            file_token = Path(user.token_file).read_text(errors="replace").strip()
        except OSError as error:
            if not user.token:
                message = f"cannot read tokenFile {user.token_file}: {error.strerror}"
                raise _create_context_error(context, message, code="kubeconfig-file-unreadable") from None
        else:
            return file_token or user.token
    if user.auth_provider and not user.token:
        # The loader's OIDC refresh is avoided: it skips TLS verification, and would discard a rotated refresh token.
        return user.auth_provider.config.get("id-token", "")
    return user.token


def _get_inline_data(context: ResolvedContext, field_name: str, path: str, data: str) -> str:
    """Return `data`, or the content of the file at `path` in base64."""
    if path and data:
        message = f"{field_name} and {field_name}-data are both set"
        raise _create_context_error(context, message, code="kubeconfig-conflicting-fields")
    if not path:
        return data
    try:
        return base64.b64encode(Path(path).read_bytes()).decode()
    except OSError as error:
        message = f"cannot read {field_name} {path}: {error.strerror}"
        raise _create_context_error(context, message, code="kubeconfig-file-unreadable") from None


def _run_credential_plugin(context: ResolvedContext, plugin: ExecConfig, cluster: dict[str, Any]) -> dict[str, str]:
    """Return the plugin's credentials as a user section. The loader would log a failure and continue anonymously."""
    plugin_node = ConfigNode("exec", plugin.model_dump(by_alias=True))  # type: ignore[no-untyped-call]
    cluster_node = ConfigNode("cluster", dict(cluster))  # type: ignore[no-untyped-call]
    try:
        status = ExecProvider(plugin_node, None, cluster_node).run()  # type: ignore[no-untyped-call]
    except OSError as error:
        message = f"cannot run credential plugin {plugin.command}: {error.strerror}"
        raise _create_context_error(context, message, plugin.install_hint, code="credential-plugin-missing") from None
    except ConfigException as error:
        message = f"credential plugin {plugin.command} failed: {error}"
        raise _create_context_error(context, message, code="credential-plugin-failed") from None
    except TypeError, UnicodeError:  # The output is not a JSON object.
        status = None

    fields = {key: value for key, value in get_mapping(status).items() if isinstance(value, str)}
    section = {
        "token": fields.get("token", ""),
        "client-certificate-data": base64.b64encode(fields.get("clientCertificateData", "").encode()).decode(),
        "client-key-data": base64.b64encode(fields.get("clientKeyData", "").encode()).decode(),
    }
    if not any(section.values()):
        message = f"credential plugin {plugin.command} returned no token or certificate"
        raise _create_context_error(context, message, code="credential-plugin-invalid-output")
    return section


def _load_ssl_context(configuration: Configuration) -> ssl.SSLContext:
    ssl_context = create_ssl_context(configuration.ssl_ca_cert)
    if not configuration.verify_ssl:
        ssl_context.check_hostname = False
        ssl_context.verify_mode = ssl.CERT_NONE
    if configuration.cert_file:
        # The empty password makes an encrypted key fail, as it does in kubectl, where OpenSSL would prompt.
        ssl_context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    return ssl_context


def _build_impersonation_headers(user: UserConfig) -> urllib3.HTTPHeaderDict:
    headers = urllib3.HTTPHeaderDict()
    if user.as_user:
        headers["Impersonate-User"] = user.as_user
    if user.as_uid:
        headers["Impersonate-Uid"] = user.as_uid
    for group in user.as_groups:
        headers.add("Impersonate-Group", group)
    for key, values in user.as_user_extra.items():
        for value in values:
            headers.add(f"Impersonate-Extra-{quote(key, safe='')}", value)
    return headers


def _select_proxy(context: ResolvedContext, server: urllib3.util.Url) -> str | None:
    """`proxy-url` takes precedence over the proxy variables, `NO_PROXY` included."""
    if proxy_url := context.cluster.proxy_url:
        _parse_url(context, "proxy-url", proxy_url, ("http", "https", "socks5"))
        return proxy_url
    default_port = 443 if server.scheme == "https" else 80
    return get_proxy_url(server.scheme or "", server.host or "", server.port or default_port)


def _parse_url(context: ResolvedContext, field_name: str, url: str, schemes: tuple[str, ...]) -> urllib3.util.Url:
    """The error omits `url`, which can contain a password."""
    try:
        parsed_url = urllib3.util.parse_url(url)
    except urllib3.exceptions.LocationParseError:
        parsed_url = urllib3.util.Url()
    if parsed_url.scheme not in schemes or not parsed_url.host:
        message = f"{field_name} is not a valid URL with the scheme {' or '.join(schemes)}"
        raise _create_context_error(context, message, code="kubeconfig-invalid-url")
    return parsed_url
