"""Kubernetes objects as data: kinds, keys and status conditions. Shares no code with sealift."""

import datetime
from typing import Any, NamedTuple

type KubernetesObject = dict[str, Any]
type ObjectKey = tuple[str, str]  # The namespace ("" if cluster-scoped) and the name.


class Kind(NamedTuple):
    """A kind in one API version."""

    api_version: str
    name: str
    plural: str

    def build_path(self, namespace: str = "", name: str = "") -> str:
        """Return the API path of one object, or of the collection if `name` is empty."""
        segments = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace:
            segments += ["namespaces", namespace]
        segments += [self.plural, name]
        return "/".join(segment for segment in segments if segment)

    @property
    def crd_name(self) -> str | None:
        """The name of the CustomResourceDefinition, or None for a built-in kind."""
        group = self.api_version.rpartition("/")[0]
        is_built_in = "." not in group or (group.endswith(".k8s.io") and group != "gateway.networking.k8s.io")
        return None if is_built_in else f"{self.plural}.{group}"


CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps")
CRDS = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
DEPLOYMENTS = Kind("apps/v1", "Deployment", "deployments")
EVENTS = Kind("v1", "Event", "events")
INGRESSES = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
KNATIVE_SERVICES = Kind("serving.knative.dev/v1", "Service", "services")
LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases")
NAMESPACES = Kind("v1", "Namespace", "namespaces")
NODES = Kind("v1", "Node", "nodes")
PERSISTENT_VOLUMES = Kind("v1", "PersistentVolume", "persistentvolumes")
PERSISTENT_VOLUME_CLAIMS = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
PODS = Kind("v1", "Pod", "pods")
SECRETS = Kind("v1", "Secret", "secrets")
SERVICE_ACCOUNTS = Kind("v1", "ServiceAccount", "serviceaccounts")
SERVICES = Kind("v1", "Service", "services")
STATEFUL_SETS = Kind("apps/v1", "StatefulSet", "statefulsets")


def get_object_key(resource: KubernetesObject) -> ObjectKey:
    """Return the namespace and the name of `resource`."""
    return get_namespace(resource), resource["metadata"]["name"]


def get_namespace(resource: KubernetesObject) -> str:
    """Return the namespace of `resource`, or "" if it has none."""
    namespace: str = resource["metadata"].get("namespace", "")
    return namespace


def is_terminating(resource: KubernetesObject) -> bool:
    """Return whether the deletion of `resource` has started."""
    return "deletionTimestamp" in resource["metadata"]


def select_fields(source: KubernetesObject, *keys: str) -> KubernetesObject:
    """Return the entries of `source` for those `keys` that it contains."""
    return {key: source[key] for key in keys if key in source}


def get_timestamp() -> str:
    """Return the current time in the format of the Kubernetes API."""
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_condition_true(resource: KubernetesObject | None, condition_type: str) -> bool:
    """Return whether `resource` exists and reports `condition_type` as True."""
    return resource is not None and _find_condition(resource, condition_type, "True") is not None


def build_condition(
    resource: KubernetesObject, condition_type: str, value: bool | None, reason: str = "", message: str = ""
) -> KubernetesObject:
    """Return a status condition for `resource`. A `value` of None means Unknown.

    The transition time is kept if `resource` already has the condition with that value.
    A true condition has no `reason` or `message`.
    """
    status = "Unknown" if value is None else str(value)
    existing_condition = _find_condition(resource, condition_type, status) or {}
    transition_time = existing_condition.get("lastTransitionTime") or get_timestamp()
    condition = {"type": condition_type, "status": status, "lastTransitionTime": transition_time}
    if reason and not value:
        condition["reason"] = reason
    if message and not value:
        condition["message"] = message
    return condition


def has_status_fields(resource: KubernetesObject, fields: KubernetesObject) -> bool:
    """Return whether the status of `resource` already has all `fields`. A missing field equals None."""
    status = resource.get("status", {})
    return all(status.get(key) == value for key, value in fields.items())


def _find_condition(resource: KubernetesObject, condition_type: str, status: str) -> KubernetesObject | None:
    conditions: list[KubernetesObject] = resource.get("status", {}).get("conditions", [])
    for condition in conditions:
        if condition["type"] == condition_type and condition["status"] == status:
            return condition
    return None
