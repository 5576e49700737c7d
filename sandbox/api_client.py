"""A minimal Kubernetes API client for the fake controllers."""

import base64
import json
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

import urllib3

from sandbox.objects import CRDS, Kind, KubernetesObject

_FIELD_MANAGER = "sandbox-fake"
_WATCH_TIMEOUT_SECONDS = 365 * 86400


class ApiError(Exception):
    """The API server responded with the HTTP error `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ApiClient:
    """A client that authenticates with a bearer token. It is thread-safe, and does not retry."""

    def __init__(self, server: str, ca_file: Path, token: str) -> None:
        self.server = server
        self.ca_file = ca_file
        self._authorization_header = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(maxsize=32, ca_certs=str(ca_file), retries=False)

    def request(
        self, method: str, path: str, body: KubernetesObject | None = None, content_type: str = "application/json"
    ) -> KubernetesObject:
        """Send a request and return the decoded response. Raise `ApiError` unless the status is 2xx."""
        encoded_body = None if body is None else json.dumps(body)
        response = self._send_request(method, path, encoded_body, {"Content-Type": content_type})
        decoded_response: KubernetesObject = response.json()
        return decoded_response

    def apply_object(self, path: str, manifest: KubernetesObject) -> KubernetesObject:
        """Apply `manifest` on the server side, overriding conflicts, and return the live object."""
        query = f"fieldManager={_FIELD_MANAGER}&force=true"
        return self.request("PATCH", f"{path}?{query}", manifest, "application/apply-patch+yaml")

    def patch_object(self, path: str, patch: KubernetesObject) -> KubernetesObject:
        """Send `patch` as a JSON merge patch, and return the live object."""
        return self.request("PATCH", f"{path}?fieldManager={_FIELD_MANAGER}", patch, "application/merge-patch+json")

    def delete_object(self, path: str, options: KubernetesObject | None = None) -> None:
        """Delete the object or collection at `path`. Does nothing if it does not exist."""
        try:
            self.request("DELETE", path, options)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    def watch_objects(self, kind: Kind) -> Iterator[tuple[str, KubernetesObject]]:
        """Yield an ADDED event for each existing object, then each change, until the server ends the watch."""
        accepted_type = "application/json"
        if kind == CRDS:  # CRDs are large, and only their names are needed.
            accepted_type += ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
        path = f"{kind.build_path()}?watch=1&resourceVersion=0&timeoutSeconds={_WATCH_TIMEOUT_SECONDS}"
        with self._send_request("GET", path, None, {"Accept": accepted_type}) as response:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["type"], event["object"]

    def close(self) -> None:
        """Close the pooled connections."""
        self._pool.connection_from_url(self.server).close()

    def _send_request(
        self, method: str, path: str, body: str | None, headers: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        response = self._pool.request(
            method, self.server + path, body=body, headers=self._authorization_header | headers, preload_content=False
        )
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            message = response.data.decode()
            if message.startswith("{"):
                message = json.loads(message).get("message", message)
            raise ApiError(response.status, message)
        return response


def build_kubeconfig(name: str, server: str, ca_file: Path, token: str, namespace: str = "default") -> str:
    """Return a kubeconfig, as JSON, whose cluster, user and current context are all called `name`."""
    ca_data = base64.b64encode(ca_file.read_bytes()).decode()
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority-data": ca_data}}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        "current-context": name,
    }
    return json.dumps(kubeconfig, indent=2)
