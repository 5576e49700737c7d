"""Configures and parses the API server's audit log, which records the writes of the kubeconfig's user."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from sandbox.objects import KubernetesObject

AUDITED_USER = "user"
_DELETE_VERBS = ["delete", "deletecollection"]
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        # The options of a delete, including dryRun, are in the request body.
        {"level": "Request", "users": [AUDITED_USER], "verbs": _DELETE_VERBS},
        {"level": "Metadata", "users": [AUDITED_USER], "verbs": ["create", "update", "patch", *_DELETE_VERBS]},
    ],
}


class WriteRequest(NamedTuple):
    """A request to change an object, with the HTTP status of its response."""

    verb: str
    resource: str
    namespace: str
    name: str
    status: int


def parse_write_requests(audit_lines: Iterable[str]) -> list[WriteRequest]:
    """Return the successful and failed writes in `audit_lines`, except for dry runs and access reviews."""
    write_requests = []
    for line in audit_lines:
        event = json.loads(line)
        object_reference = event.get("objectRef")
        if not object_reference or object_reference["resource"].endswith("reviews") or _is_dry_run(event):
            continue
        write_requests.append(
            WriteRequest(
                verb=event["verb"],
                resource=object_reference["resource"],
                namespace=object_reference.get("namespace", ""),
                name=object_reference.get("name", ""),
                status=event["responseStatus"]["code"],
            )
        )
    return write_requests


def _is_dry_run(event: KubernetesObject) -> bool:
    return "dryRun=All" in event["requestURI"] or bool(event.get("requestObject", {}).get("dryRun"))
