"""The checks of the ingress: its data plane's Services, the URLs of running services, and the certificate's names."""

from collections.abc import Iterator

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_mapping
from sealift.knative.compatibility import INGRESS_API_GROUPS
from sealift.knative.data_planes import GatewayService, list_gateway_services
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.plan.model import Plan
from sealift.preflight.certificates import check_planned_certificate
from sealift.preflight.urls import check_host_names, check_url_changes


def check_ingress_routing(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why a Knative Service would be unreachable at its URL after `plan` is applied."""
    if not plan.serving:
        return
    yield from _check_gateway_services(plan, plan.serving.resource["spec"], snapshot)
    yield from check_url_changes(plan, snapshot)
    yield from check_host_names(plan, snapshot)
    yield from check_planned_certificate(plan, snapshot)


def _check_gateway_services(plan: Plan, spec: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    services = list_gateway_services(plan.ingress, spec)
    if not services:
        return
    if INGRESS_API_GROUPS[plan.ingress or ""] not in {*snapshot.preferred_api_versions, *plan.prerequisite_api_groups}:
        return  # `ingress-not-installed` reports this.
    location = plan.contents_document.format_location("knative", "serving", "ingress")
    planned_objects = {ObjectKey.from_object(manifest): manifest for manifest in plan.prerequisite_objects}
    for service in services:
        hint = f"Name the data plane's Service in knative.serving.spec.config.{service.setting}."
        if not (service.namespace and service.name):
            message = f"{service.setting} has an entry without the name and namespace of a Service"
            yield Finding(location, message, hint, code="ingress-service-missing")
            continue
        reference = create_object("v1", "Service", service.name, service.namespace)
        key = ObjectKey.from_object(reference)
        if manifest := planned_objects.get(key) or snapshot.get_live_object(reference):
            yield from _check_pod_selector(service, manifest, location)
        else:
            message = f"Knative would route {plan.ingress} traffic to {key}, which does not exist"
            yield Finding(location, message, hint, code="ingress-service-missing")


def _check_pod_selector(service: GatewayService, manifest: KubernetesObject, location: str) -> Iterator[Finding]:
    service_selector = get_mapping(manifest, "spec", "selector")
    for label, value in service.pod_selector.items():
        if service_selector.get(label, value) != value:
            yield Finding(
                location,
                f"Knative's Gateway selects pods with {label}={value}, and those of Service"
                f" {service.namespace}/{service.name} have {label}={service_selector[label]}",
                "Set `selector` of knative-ingress-gateway and knative-local-gateway in"
                " knative.serving.spec.ingress.istio.",
                code="ingress-selector-mismatch",
            )
