"""A copy of the cluster's objects, updated by watches, that all fake controllers share."""

import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from urllib3.exceptions import HTTPError

from sandbox.api_client import ApiClient, ApiError
from sandbox.objects import (
    CRDS,
    PODS,
    Kind,
    KubernetesObject,
    ObjectKey,
    get_object_key,
    has_status_fields,
    is_condition_true,
    is_terminating,
)
from sandbox.settings import ClusterSettings

_MIN_WATCH_BACKOFF_SECONDS = 0.05
_MAX_WATCH_BACKOFF_SECONDS = 10


class ClusterCache:
    """Serves reads of the subscribed kinds from memory, and sends writes to the API server.

    The node maintains these attributes for the other fakes:

    Attributes:
        upstream_image_names: For each pod UID, the upstream `name:version` of the first container's image.
        process_pod_uids: The pods whose image has a real program.
        webhook_ports: For each pod that owns a ready webhook process, the port of that process.
    """

    def __init__(self, cluster_directory: Path) -> None:
        self.cluster_directory = cluster_directory
        self.settings = ClusterSettings.load(cluster_directory)
        self.client = ApiClient(self.settings.server, cluster_directory / "ca.pem", self.settings.token)
        self.upstream_image_names: dict[str, str] = {}
        self.process_pod_uids: set[str] = set()
        self.webhook_ports: dict[ObjectKey, int] = {}
        self._objects: dict[Kind, dict[ObjectKey, KubernetesObject]] = defaultdict(dict)
        self._change_events: dict[Kind, list[threading.Event]] = {}

    def list_objects(self, kind: Kind) -> list[KubernetesObject]:
        """Return the cached objects of `kind` in all namespaces."""
        return list(self._objects[kind].values())

    def get_object(self, kind: Kind, namespace: str, name: str) -> KubernetesObject | None:
        """Return the cached object, or None if it does not exist."""
        return self._objects[kind].get((namespace, name))

    def list_ready_pods(self, *image_substrings: str) -> list[KubernetesObject]:
        """Return the ready pods whose upstream image `name:version` contains one of `image_substrings`."""
        ready_pods = []
        for pod in self.list_objects(PODS):
            image_name = self.upstream_image_names.get(pod["metadata"]["uid"], "")
            has_image = any(substring in image_name for substring in image_substrings)
            if has_image and is_condition_true(pod, "Ready") and not is_terminating(pod):
                ready_pods.append(pod)
        return ready_pods

    def apply_object(self, kind: Kind, manifest: KubernetesObject) -> KubernetesObject:
        """Apply `manifest`, which may omit `apiVersion` and `kind`, and return the live object."""
        typed_manifest = {"apiVersion": kind.api_version, "kind": kind.name, **manifest}
        return self.client.apply_object(kind.build_path(*get_object_key(manifest)), typed_manifest)

    def patch_object(
        self, kind: Kind, resource: KubernetesObject, patch: KubernetesObject, subresource: str = ""
    ) -> KubernetesObject:
        """Merge `patch` into `resource`, and return the live object. Fails if `resource` has been recreated."""
        metadata_patch = patch.get("metadata", {}) | {"uid": resource["metadata"]["uid"]}
        path = kind.build_path(*get_object_key(resource)) + subresource
        return self.client.patch_object(path, patch | {"metadata": metadata_patch})

    def set_status(self, kind: Kind, resource: KubernetesObject, status: KubernetesObject) -> None:
        """Write the fields of `status`, unless `resource` already has them, and update `resource`."""
        if not has_status_fields(resource, status):
            resource["status"] = self.patch_object(kind, resource, {"status": status}, "/status")["status"]

    def delete_object(self, kind: Kind, namespace: str, name: str = "", **options: object) -> None:
        """Delete the object if it exists. Without `name`, delete all objects of `kind` in `namespace`."""
        self.client.delete_object(kind.build_path(namespace, name), {"propagationPolicy": "Background", **options})

    def subscribe(self, kind: Kind, change_event: threading.Event) -> None:
        """Cache the objects of `kind`, and set `change_event` whenever one of them changes."""
        if kind not in self._change_events:
            self._change_events[kind] = []
            threading.Thread(target=self._watch_forever, args=(kind,), daemon=True).start()
        self._change_events[kind].append(change_event)

    def _watch_forever(self, kind: Kind) -> None:
        crds_changed = threading.Event()
        if kind.crd_name:
            self.subscribe(CRDS, crds_changed)
        backoff_seconds = _MIN_WATCH_BACKOFF_SECONDS
        while True:
            crds_changed.clear()
            if not kind.crd_name or self.get_object(CRDS, "", kind.crd_name):
                with suppress(ApiError, HTTPError):
                    self._consume_watch(kind)
                self._objects[kind].clear()
            # The API server serves a CRD shortly after its creation, and may never serve this version.
            if crds_changed.wait(backoff_seconds) or not kind.crd_name:
                backoff_seconds = _MIN_WATCH_BACKOFF_SECONDS
            else:
                backoff_seconds = min(backoff_seconds * 2, _MAX_WATCH_BACKOFF_SECONDS)

    def _consume_watch(self, kind: Kind) -> None:
        for event_type, resource in self.client.watch_objects(kind):
            if event_type == "DELETED":
                self._objects[kind].pop(get_object_key(resource), None)
            else:
                self._objects[kind][get_object_key(resource)] = resource
            for change_event in self._change_events[kind]:
                change_event.set()
