"""The URLs at which workloads are served."""

from sealift.cluster.health.workloads import SERVING_API_VERSION
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import get_field
from sealift.kubernetes.kinds import KNATIVE_SERVICE, get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

_DEFAULT_SERVICE_PORT = 8080  # RCO's default for `spec.service.port`.


def get_workload_urls(manifests: list[KubernetesObject], snapshot: ClusterSnapshot) -> dict[str, str]:
    """Return the URL of each Knative Service and RuntimeComponent in `manifests` that has one, by `namespace/name`."""
    urls = {}
    for manifest in manifests:
        if url := _get_workload_url(manifest, snapshot):
            urls[ObjectKey.from_object(manifest).namespaced_name] = url
    return urls


def _get_workload_url(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> str | None:
    key = ObjectKey.from_object(manifest)
    if get_group_kind(manifest) == KNATIVE_SERVICE or get_field(manifest, "spec", "createKnativeService"):
        service = snapshot.get_object(SERVING_API_VERSION, "Service", key.namespace, key.name)
        return str(get_field(service, "status", "url", default=""))
    if key.kind == "RuntimeComponent":
        return _get_external_url(manifest, snapshot) or _get_cluster_local_url(manifest)
    return None


def _get_external_url(component: KubernetesObject, snapshot: ClusterSnapshot) -> str | None:
    """Return the URL of the component's Ingress or OpenShift Route, or None if it is not exposed at a host."""
    spec = component["spec"]
    if not spec.get("expose"):
        return None
    key = ObjectKey.from_object(component)
    ingress = snapshot.get_object("networking.k8s.io/v1", "Ingress", key.namespace, key.name)
    route = None if ingress else snapshot.get_object("route.openshift.io/v1", "Route", key.namespace, key.name)
    # The manifest takes precedence, because the operator may not have updated the Ingress yet.
    host = (
        get_field(spec, "route", "host")
        or get_field(ingress, "spec", "rules", 0, "host")
        or get_field(route, "spec", "host")
    )
    if not host:
        return None
    uses_tls = get_field(route, "spec", "tls") if route else get_field(spec, "route", "certificateSecretRef")
    scheme = "https" if uses_tls else "http"
    path = get_field(spec, "route", "path", default="").rstrip("/")
    return f"{scheme}://{host}{path}"


def _get_cluster_local_url(component: KubernetesObject) -> str:
    key = ObjectKey.from_object(component)
    spec = component["spec"]
    has_managed_tls = component["apiVersion"].endswith("/v1") and spec.get("manageTLS", True)
    scheme = "https" if has_managed_tls or get_field(spec, "service", "certificateSecretRef") else "http"
    port = get_field(spec, "service", "port", default=_DEFAULT_SERVICE_PORT)
    return f"{scheme}://{key.name}.{key.namespace}.svc:{port}"
