"""An in-memory fake of the Kubernetes API server, and builders of the live objects that it serves."""

import base64
import gzip
import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

import yaml

from sealift.cluster.client import ClusterClient
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import ObjectKey, create_object

CLUSTER_UID = "uid-kube-system"
DEFAULT_KUBERNETES_VERSION = "v1.34.1"
SEALIFT_MANAGED_FIELDS = {"metadata": {"managedFields": [{"manager": "sealift", "operation": "Apply"}]}}

BEFORE_RUN = "2026-01-01T00:00:00Z"
RUN_START_TIME = datetime(2026, 1, 2, tzinfo=UTC)
DURING_RUN = "2026-01-03T00:00:00Z"  # The default creation time of a live object.
AFTER_CREATION = "2026-01-04T00:00:00Z"

_PATH_SEPARATOR = "|"  # An API version can contain a slash.


class RecordedWrite(NamedTuple):
    method: str
    name: str
    body: Any


class FakeClusterClient(ClusterClient):
    """Serves `live_objects`, and appends each write to `writes` without applying it."""

    def __init__(self, live_objects, kubernetes_version=DEFAULT_KUBERNETES_VERSION):
        super().__init__("dev")
        self.live_objects = live_objects
        self.kubernetes_version = kubernetes_version
        self.writes = []
        self.first_response_time = RUN_START_TIME
        self.last_response_time = datetime.fromisoformat(AFTER_CREATION)
        self.container_log = ""

    def admit_dry_run(self, body):
        """Return the response to a dry run, with the default that Serving's webhook sets. Tests may replace it."""
        return merge_mappings(body, {"spec": {"traffic": [{"percent": 100}]}})

    def get_resource_path(self, api_version, kind, namespace="", name=""):
        return _PATH_SEPARATOR.join((api_version, kind, namespace, name))

    def iter_list_items(self, path):
        return iter(self.request("GET", path)["items"])

    def read_log(self, path):
        return self.container_log

    def request(self, method, path, body=None, *, tolerate=()):
        if _PATH_SEPARATOR not in path:
            return self._get_fixed_path(path)
        if path.endswith("?dryRun=All"):
            return self.admit_dry_run(body)
        api_version, kind, namespace, name = path.split(_PATH_SEPARATOR)
        if method != "GET":
            self.writes.append(RecordedWrite(method, name, body))
            return None
        matching_objects = [
            live_object
            for live_object in self._list_in_api_version(api_version)
            if live_object["kind"] == kind and namespace in ("", ObjectKey.from_object(live_object).namespace)
        ]
        if not name:
            return {"items": matching_objects}
        return next((live_object for live_object in matching_objects if live_object["metadata"]["name"] == name), None)

    def _get_fixed_path(self, path):
        if path == "/version":
            return {"gitVersion": self.kubernetes_version}
        if path == "/api/v1/namespaces/kube-system":
            return {"metadata": {"uid": CLUSTER_UID}}
        if path == "/apis":
            return self._list_api_groups()
        if path.startswith("/apis/"):
            return self._list_kinds(path.removeprefix("/apis/"))
        if "labelSelector" in path:
            return {"items": []}
        raise NotImplementedError(f"the fake API server does not serve {path}")

    def _list_api_groups(self):
        api_versions = {live_object["apiVersion"] for live_object in self.live_objects}
        groups = [
            {"name": api_version.partition("/")[0], "preferredVersion": {"groupVersion": api_version}}
            for api_version in api_versions
            if "/" in api_version
        ]
        return {"groups": groups}

    def _list_kinds(self, api_version):
        keys = [ObjectKey.from_object(live_object) for live_object in self._list_in_api_version(api_version)]
        resources_by_kind = {
            key.kind: {"name": key.kind.lower(), "kind": key.kind, "namespaced": bool(key.namespace)} for key in keys
        }
        return {"resources": list(resources_by_kind.values())}

    def _list_in_api_version(self, api_version):
        return [live_object for live_object in self.live_objects if live_object["apiVersion"] == api_version]


def create_fake_snapshot(*manifests, kubernetes_version=DEFAULT_KUBERNETES_VERSION):
    """Return the snapshot of a fake cluster that contains `manifests`."""
    client = FakeClusterClient([build_live_object(manifest) for manifest in manifests], kubernetes_version)
    return ClusterSnapshot(client, mirror_url="mirror.test/k")


def build_live_object(manifest, *patches):
    """Return `manifest` with a UID and a creation time, merged with `patches`."""
    metadata = {"uid": f"uid-{manifest['kind']}-{manifest['metadata']['name']}", "creationTimestamp": DURING_RUN}
    return merge_mappings({"metadata": metadata}, manifest, *patches)


def build_owner_patch(owner):
    """Return a patch that sets an owner reference to `owner`."""
    metadata = build_live_object(owner)["metadata"]
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
    }
    return {"metadata": {"ownerReferences": [reference]}}


def build_managed_fields_entry(manager, field_set=None, operation="Update", time=DURING_RUN):
    """Return an entry of `metadata.managedFields`, by default from the time at which the object was created."""
    return {"manager": manager, "operation": operation, "time": time, "fieldsV1": field_set or {}}


def build_object_with_managers(manifest, *entries, **metadata):
    """Return the live object of `manifest`, with `entries` as its `managedFields` and with more `metadata`."""
    return build_live_object(manifest, {"metadata": {"managedFields": list(entries), **metadata}})


def build_helm_secret(version="1.18.0", values=None, status="deployed", manifests=(), revision=1):
    """Return the Secret `v<revision>`, in which Helm stores a revision of the operator's release."""
    release = {
        "name": "knative-operator",
        "config": {"sealift": {}} if values is None else values,
        "chart": {"metadata": {"version": f"v{version}"}},
        "info": {"status": status},
        "manifest": "".join(f"---\n# Source: a.yaml\n{yaml.safe_dump(manifest)}" for manifest in manifests),
    }
    encoded_release = base64.b64encode(gzip.compress(json.dumps(release).encode()))
    data = {"release": base64.b64encode(encoded_release).decode()}
    secret = create_object("v1", "Secret", f"v{revision}", "knative-operator", type="helm.sh/release.v1", data=data)
    secret["metadata"]["labels"] = {"name": "knative-operator", "version": str(revision), "status": status}
    return secret


def list_locations_and_codes(findings):
    """Return the parts of `findings` that do not depend on wording."""
    return [(finding.location, finding.code) for finding in findings]
