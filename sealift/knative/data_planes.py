"""The Services and objects through which net-contour and net-istio use a data plane that the cluster has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sealift.core.fields import get_field, get_mapping
from sealift.core.yaml_loader import parse_documents
from sealift.knative.specs import SERVING_NAMESPACE
from sealift.knative.urls import get_config_entries
from sealift.kubernetes.objects import KubernetesObject, create_object
lazy from sealift.config.site import IngressConfig

_CONTOUR_VISIBILITY = {
    "ExternalIP": {"service": "contour-external/envoy"},
    "ClusterLocal": {"service": "contour-internal/envoy"},
}
_ISTIO_GATEWAY_NAME = "knative-ingress-gateway"
_ISTIO_GATEWAY_HOST = "istio-ingressgateway.istio-system.svc.cluster.local"
_ISTIO_GATEWAY_SELECTOR = frozendict({"istio": "ingressgateway"})
_ISTIO_LOCAL_SERVICE_NAME = "knative-local-gateway"  # The operator creates this Service.


@dataclass(frozen=True)
class GatewayService:
    """A Service that the ingress controller probes and routes traffic to.

    Attributes:
        setting: The key below `knative.serving.spec.config` that names the Service.
        pod_selector: The labels by which Knative's Istio Gateway selects the pods of the Service, if it does.
    """

    namespace: str
    name: str
    is_external: bool
    setting: str
    pod_selector: Mapping[str, str] = field(default_factory=dict)


def list_gateway_services(ingress_name: str | None, spec: KubernetesObject) -> list[GatewayService]:
    """Return the existing Services that a KnativeServing with `spec` needs for Contour or Istio, else none."""
    if ingress_name == "contour":
        return _list_contour_services(spec)
    if ingress_name == "istio":
        return [*_list_istio_services(spec, is_external=True), *_list_istio_services(spec, is_external=False)]
    return []


def build_certificate_delegations(ingress_name: str | None, ingress_config: IngressConfig) -> list[KubernetesObject]:
    """Return the object without which Contour rejects `tlsSecret` in the HTTPProxies of other namespaces."""
    if ingress_name != "contour" or not ingress_config.tls_secret:
        return []
    spec = {"delegations": [{"secretName": ingress_config.tls_secret, "targetNamespaces": ["*"]}]}
    return [create_object("projectcontour.io/v1", "TLSCertificateDelegation", "sealift", SERVING_NAMESPACE, spec=spec)]


def _list_contour_services(spec: KubernetesObject) -> list[GatewayService]:
    setting = "contour.visibility"
    visibility = _parse_entry(get_config_entries(spec, "contour").get("visibility"), setting) or _CONTOUR_VISIBILITY
    services = []
    for scope in _CONTOUR_VISIBILITY:
        namespace, _, name = str(get_field(visibility, scope, "service", default="")).partition("/")
        services.append(GatewayService(namespace, name, scope == "ExternalIP", setting))
    return services


def _list_istio_services(spec: KubernetesObject, *, is_external: bool) -> list[GatewayService]:
    config = get_config_entries(spec, "istio")
    key, legacy_prefix = ("external-gateways", "gateway.") if is_external else ("local-gateways", "local-gateway.")
    setting = f"istio.{key}"
    gateways = [
        {"name": legacy_key.rpartition(".")[2], "service": host}
        for legacy_key, host in config.items()
        if legacy_key.startswith(legacy_prefix)
    ]
    gateways += _parse_entry(config.get(key), setting) or []
    if is_external and not gateways:
        gateways = [{"name": _ISTIO_GATEWAY_NAME, "service": _ISTIO_GATEWAY_HOST}]

    selector = get_mapping(spec, "ingress", "istio", _ISTIO_GATEWAY_NAME, "selector") or _ISTIO_GATEWAY_SELECTOR
    services = []
    for gateway in gateways:
        name, _, host_suffix = str(get_field(gateway, "service", default="")).partition(".")
        if name not in (_ISTIO_LOCAL_SERVICE_NAME, "mesh"):
            pod_selector = selector if get_field(gateway, "name") == _ISTIO_GATEWAY_NAME else {}
            services.append(GatewayService(host_suffix.partition(".")[0], name, is_external, setting, pod_selector))
    return services


def _parse_entry(text: str | None, setting: str) -> Any:
    documents = parse_documents((text or "").encode(), f"knative.serving.spec.config.{setting}")
    return documents[0].data if documents else None
