"""A read cache over a cluster, so that one pass of checks lists each kind only once."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import urlencode

from sealift.cluster.client import FIELD_MANAGER, ClusterClient
from sealift.cluster.object_list import ObjectList
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

type _ListKey = tuple[str, str, str]  # API version, kind and namespace.

_MAX_LOG_BYTES = 1024


class ClusterSnapshot:
    """The objects of a cluster. Each list is requested on first use and never refreshed.

    Attributes:
        client: The client of the cluster.
        hub: The snapshot of the hub, if the cluster is a spoke.
        mirror_url: The private registry's `host/prefix`, or "" if it is unknown.
    """

    def __init__(self, client: ClusterClient, hub_client: ClusterClient | None = None, mirror_url: str = "") -> None:
        self.client = client
        self.hub = ClusterSnapshot(hub_client) if hub_client else None
        self.mirror_url = mirror_url
        self._object_lists: dict[_ListKey, ObjectList] = {}
        self._list_times: dict[_ListKey, datetime] = {}
        self._secrets: dict[tuple[str, str], KubernetesObject | None] = {}  # By namespace and name.
        self._crash_logs: dict[tuple[str, ...], str] = {}

    @cached_property
    def uid(self) -> str:
        """The UID of the namespace `kube-system`, which identifies the cluster."""
        namespace = self.client.request("GET", "/api/v1/namespaces/kube-system")
        return str(namespace["metadata"]["uid"])

    @cached_property
    def preferred_api_versions(self) -> dict[str, str]:
        """The preferred `apiVersion` of each API group."""
        groups = self.client.request("GET", "/apis")["groups"]
        return {group["name"]: group["preferredVersion"]["groupVersion"] for group in groups}

    def list_objects(self, api_version: str, kind: str, namespace: str = "") -> list[KubernetesObject]:
        """Return the objects of `kind` in `namespace`, by default in all. A kind that is not served has none."""
        return list(self.iter_objects(api_version, kind, namespace))

    def iter_objects(self, api_version: str, kind: str, namespace: str = "") -> Iterator[KubernetesObject]:
        """Yield the result of `list_objects`, without holding all of a long list in memory."""
        return iter(self._get_object_list(api_version, kind, namespace))

    def get_object(self, api_version: str, kind: str, namespace: str, name: str) -> KubernetesObject | None:
        """Return the object, or None if it does not exist. Without `namespace`, only a Namespace is cached."""
        if namespace and (api_version, kind) == ("v1", "Secret"):
            # Other Secrets can be large and do not compress, and sealift has no reason to read them.
            if (namespace, name) not in self._secrets:
                self._secrets[namespace, name] = self._request_object(api_version, kind, namespace, name)
            return self._secrets[namespace, name]
        if namespace or kind == "Namespace":
            return self._get_object_list(api_version, kind, namespace).get_object(namespace, name)
        # A list of all CRDs or ClusterRoles would be several megabytes.
        return self._request_object(api_version, kind, namespace, name)

    def get_live_object(self, manifest: KubernetesObject) -> KubernetesObject | None:
        """Return the live object that has the identity of `manifest`, from the cluster that stores it."""
        key = ObjectKey.from_object(manifest)
        hosting_snapshot = self.get_hosting_snapshot(manifest)
        return hosting_snapshot.get_object(manifest["apiVersion"], key.kind, key.namespace, key.name)

    def get_hosting_snapshot(self, manifest: KubernetesObject) -> ClusterSnapshot:
        """Return the hub's snapshot for a spoke's KnativeServing or KnativeEventing, and otherwise this one."""
        if self.hub and get_field(manifest, "spec", "clusterProfileRef"):
            return self.hub
        return self

    def list_owned_objects(self, owner: KubernetesObject, api_version: str, kind: str) -> list[KubernetesObject]:
        """Return the objects of `kind` that have an owner reference to the live, namespaced `owner`."""
        metadata = owner["metadata"]
        return self._get_object_list(api_version, kind, metadata["namespace"]).list_children(metadata["uid"])

    def get_owner(self, live_object: KubernetesObject) -> KubernetesObject | None:
        """Return the object that the first owner reference of `live_object` names, if both exist."""
        reference = get_field(live_object, "metadata", "ownerReferences", 0)
        if not reference:
            return None
        namespace = live_object["metadata"].get("namespace", "")
        return self.get_object(reference["apiVersion"], reference["kind"], namespace, reference["name"])

    def list_events(self, live_object: KubernetesObject) -> list[KubernetesObject]:
        """Return the events about `live_object`, the latest first. Within one second, warnings count as later."""
        events = self.get_hosting_snapshot(live_object).list_owned_objects(live_object, "v1", "Event")
        return sorted(events, key=lambda event: (_get_event_time(event), event.get("type") != "Normal"), reverse=True)

    def list_warning_events(self, live_object: KubernetesObject) -> list[str]:
        """Return the messages of the warning events about `live_object`, the latest first."""
        return [event.get("message", "") for event in self.list_events(live_object) if event.get("type") != "Normal"]

    def get_pod_list_time(self, pod: KubernetesObject) -> datetime:
        """Return the time, by the API server's clock, at which the pods in the namespace of `pod` were listed."""
        namespace = pod["metadata"]["namespace"]
        self._get_object_list("v1", "Pod", namespace)
        return self._list_times["v1", "Pod", namespace]

    def read_crash_log(self, pod: KubernetesObject, container_status: KubernetesObject) -> str:
        """Return the start of the log of a container's latest finished run, or "" if it cannot be read.

        The replicas of a container on one node share one request. A log can contain secrets, so never print it.
        """
        metadata = pod["metadata"]
        container_name = container_status["name"]
        replica_name = metadata.get("generateName") or metadata["name"]
        cache_key = (metadata["namespace"], replica_name, container_name, pod["spec"].get("nodeName", ""))
        if cache_key not in self._crash_logs:
            previous = "false" if "terminated" in container_status["state"] else "true"
            query = {"container": container_name, "previous": previous, "limitBytes": _MAX_LOG_BYTES}
            pod_path = self.client.get_resource_path("v1", "Pod", metadata["namespace"], metadata["name"])
            self._crash_logs[cache_key] = self.client.read_log(f"{pod_path}/log?{urlencode(query)}")
        return self._crash_logs[cache_key]

    def is_created_during_run(self, live_object: KubernetesObject) -> bool:
        """Return whether `live_object` was created after the client's first response, by the API server's clock."""
        run_start_time = self.client.first_response_time
        if run_start_time is None:
            return True
        return datetime.fromisoformat(live_object["metadata"]["creationTimestamp"]) >= run_start_time

    def _request_object(self, api_version: str, kind: str, namespace: str, name: str) -> KubernetesObject | None:
        path = self.client.get_resource_path(api_version, kind, namespace, name)
        return self.client.request("GET", path) if path and name else None

    def _get_object_list(self, api_version: str, kind: str, namespace: str) -> ObjectList:
        list_key = (api_version, kind, namespace)
        if list_key not in self._object_lists:
            path = self.client.get_resource_path(api_version, kind, namespace)
            object_list = ObjectList()
            list_time = None
            for live_object in self.client.iter_list_items(path) if path else ():
                # All pages describe the cluster at the time of the first.
                list_time = list_time or self.client.last_response_time
                # The items in a list of a built-in kind have no `apiVersion` or `kind`.
                object_list.add_object({"apiVersion": api_version, "kind": kind, **live_object})
            self._object_lists[list_key] = object_list
            self._list_times[list_key] = list_time or datetime.now(UTC)
        return self._object_lists[list_key]


def _get_event_time(event: KubernetesObject) -> str:
    """Return the latest occurrence, to the second. The scheduler's events have no `lastTimestamp`."""
    timestamp = event.get("lastTimestamp") or get_field(event, "series", "lastObservedTime") or event.get("eventTime")
    return str(timestamp or "").removesuffix("Z").partition(".")[0]


def is_managed_by_sealift(live_object: KubernetesObject) -> bool:
    """Return whether a stack has applied `live_object`. A patch, such as of `imagePullSecrets`, does not count."""
    entries = get_field(live_object, "metadata", "managedFields", default=[])
    return any(entry.get("manager") == FIELD_MANAGER and entry.get("operation") == "Apply" for entry in entries)
