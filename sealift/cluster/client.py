"""A minimal client of the Kubernetes API, for the requests that sealift sends outside Pulumi."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import urllib3

from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.http.transport import create_pool_manager
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
lazy from sealift.cluster.connection import load_connection
lazy from sealift.cluster.kubeconfig import resolve_context

FIELD_MANAGER = "sealift"  # The field manager of every write, which identifies the objects that sealift manages.
LIST_PAGE_SIZE = 250

_MAX_CONNECTION_COUNT = 8
_LOG_TIMEOUT_SECONDS = 3
_TIMEOUT = urllib3.Timeout(connect=5, read=60)
_RETRY_POLICY = urllib3.Retry(3, connect=1, backoff_factor=0.2, status_forcelist=(429, 503), raise_on_status=False)


class ClusterUnreachableError(SealiftError):
    """The kubeconfig is unusable, the connection failed, or the API server returned a 5xx status.

    Attributes:
        reason: The API server's or the network's own error text, without the request. Defaults to `message`.
    """

    def __init__(self, location: object, message: str, hint: str = "", *, code: str, reason: str = "") -> None:
        super().__init__(location, message, hint, code=code)
        self.reason = reason or message


class _Session(NamedTuple):
    server_url: str
    pool_manager: urllib3.PoolManager


class ClusterClient:
    """Sends requests to the cluster of one kubeconfig context. The kubeconfig is read on the first request.

    Attributes:
        context: The name of the context.
        kubeconfig: The path of the kubeconfig, or None for $KUBECONFIG or ~/.kube/config.
        first_response_time: The `Date` of the first response, which is the start of this run by the server's clock.
        last_response_time: The `Date` of the latest response.
    """

    def __init__(self, context: str, kubeconfig: str | None = None) -> None:
        self.context = context
        self.kubeconfig = kubeconfig
        self.first_response_time: datetime | None = None
        self.last_response_time: datetime | None = None
        self._session: _Session | None = None
        self._are_logs_reachable = True
        self._api_resources: dict[tuple[str, str], KubernetesObject] = {}  # By API version and kind.

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        tolerate: tuple[int, ...] = (404,),
        content_type: str | None = None,
    ) -> Any:
        """Return the response's JSON, or None for an HTTP status in `tolerate`.

        Without `content_type`, a PATCH is a JSON patch if `body` is a list, and otherwise a merge patch.

        Raises:
            ClusterUnreachableError: The request cannot be sent, or the status is 5xx.
            SealiftError: The status is 4xx.
        """
        content_type = content_type or _select_content_type(method, body)
        response = self._send_request(method, path, body, content_type)
        if response.status == HTTPStatus.UNAUTHORIZED:  # The token from a credential plugin may have expired.
            self._session = None
            response = self._send_request(method, path, body, content_type)
        self.last_response_time = parsedate_to_datetime(response.headers["Date"]).astimezone(UTC)
        self.first_response_time = self.first_response_time or self.last_response_time
        if response.status in tolerate:
            return None
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise self._create_response_error(method, path, response)
        return response.json()

    def request_object(
        self, method: str, target: KubernetesObject, body: object = None, *, tolerate: tuple[int, ...] = (404, 409)
    ) -> Any:
        """Send `request` to the path of the object `target`, or for a POST to the path of its collection."""
        key = ObjectKey.from_object(target)
        name = "" if method == "POST" else key.name
        path = self.get_resource_path(target["apiVersion"], key.kind, key.namespace, name)
        if not path:
            message = f"the cluster no longer serves the kind {key.kind} in {target['apiVersion']}"
            raise SealiftError(key, message, "Rerun the command.", code="kind-not-served")
        return self.request(method, path, body, tolerate=tolerate)

    def iter_list_items(self, path: str) -> Iterator[KubernetesObject]:
        """Yield the items of the collection at `path`, which is requested in pages of `LIST_PAGE_SIZE`."""
        first_page_path = f"{path}?limit={LIST_PAGE_SIZE}"
        page = self.request("GET", first_page_path)
        yield from get_field(page, "items", default=[])
        while continue_token := get_field(page, "metadata", "continue"):
            page = self.request("GET", f"{first_page_path}&continue={quote(continue_token, safe='')}")
            yield from get_field(page, "items", default=[])

    def read_log(self, path: str) -> str:
        """Return the container log at `path`, or "" if the user may not read it or the kubelet does not serve it.

        After one timeout, no further log is requested.
        """
        if not self._are_logs_reachable:
            return ""
        session = self._session or self._open_session()
        try:
            response = session.pool_manager.request(
                "GET", session.server_url + path, timeout=_LOG_TIMEOUT_SECONDS, retries=False
            )
        except urllib3.exceptions.HTTPError:
            self._are_logs_reachable = False
            return ""
        return response.data.decode(errors="replace") if response.status == HTTPStatus.OK else ""

    def get_resource_path(self, api_version: str, kind: str, namespace: str = "", name: str = "") -> str | None:
        """Return the URL path of an object, or without `name` of its collection; None if `kind` is not served."""
        if (api_version, kind) not in self._api_resources:
            for api_resource in self.list_api_resources(api_version):
                self._api_resources[api_version, api_resource["kind"]] = api_resource
        if (api_version, kind) not in self._api_resources:
            return None
        api_resource = self._api_resources[api_version, kind]
        segments = [_get_api_path(api_version)]
        if namespace and api_resource["namespaced"]:
            segments += ["namespaces", quote(namespace, safe="")]
        segments.append(api_resource["name"])
        if name:
            segments.append(quote(name, safe=""))
        return "/".join(segments)

    def list_api_resources(self, api_version: str) -> list[KubernetesObject]:
        """Return the discovery entries of `api_version`, without subresources. An unserved version has none."""
        resource_list = self.request("GET", _get_api_path(api_version))
        api_resources = get_field(resource_list, "resources", default=[])
        return [api_resource for api_resource in api_resources if "/" not in api_resource["name"]]

    def _send_request(self, method: str, path: str, body: object, content_type: str) -> urllib3.BaseHTTPResponse:
        session = self._session or self._open_session()
        self._session = session
        headers = urllib3.HTTPHeaderDict(session.pool_manager.headers)  # `Impersonate-Group` can repeat.
        headers["User-Agent"] = FIELD_MANAGER  # The API server derives the default field manager from this header.
        headers["Content-Type"] = content_type
        encoded_body = None if body is None else json.dumps(body)
        try:
            return session.pool_manager.request(method, session.server_url + path, body=encoded_body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            reason = str(getattr(error, "reason", error))
            raise ClusterUnreachableError(
                f"context {self.context}",
                f"the cluster at {session.server_url} does not respond: {reason}",
                "Check the network, then rerun the command.",
                code="cluster-unreachable",
                reason=reason,
            ) from None

    def _open_session(self) -> _Session:
        try:
            connection = load_connection(resolve_context(self.context, self.kubeconfig))
        except SealiftError as error:
            raise ClusterUnreachableError.from_findings(error.findings) from None
        pool_manager = create_pool_manager(
            connection.ssl_context,
            connection.proxy_url,
            headers=connection.headers,
            server_hostname=connection.tls_server_name,
            timeout=_TIMEOUT,
            retries=_RETRY_POLICY,
            maxsize=_MAX_CONNECTION_COUNT,
        )
        return _Session(connection.server, pool_manager)

    def _create_response_error(self, method: str, path: str, response: urllib3.BaseHTTPResponse) -> SealiftError:
        is_json = "json" in response.headers.get("Content-Type", "")
        reason = str(response.json().get("message") if is_json else response.reason)
        location = f"context {self.context}"
        message = f"{method} {path} got {response.status}: {reason}"
        hint = "Use a context that is authorized to administer the cluster."
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return ClusterUnreachableError(location, message, hint, code="cluster-server-error", reason=reason)
        return SealiftError(location, message, hint, code="cluster-request-rejected")


def _get_api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _select_content_type(method: str, body: object) -> str:
    if method != "PATCH":
        return "application/json"
    return "application/json-patch+json" if isinstance(body, list) else "application/merge-patch+json"
