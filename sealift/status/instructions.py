"""The manual steps that remain after Serving is installed."""

from collections.abc import Iterator

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import get_field, get_mapping
from sealift.knative.data_planes import list_gateway_services
from sealift.knative.specs import SERVING_NAMESPACE
from sealift.knative.urls import CLUSTER_LOCAL_DOMAIN, get_config_entries
from sealift.kubernetes.objects import KubernetesObject
from sealift.plan.model import Plan


def get_dns_instructions(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[str]:
    """Yield the instruction that makes the domains of Knative Services resolve to the ingress gateway."""
    spec = get_mapping(plan.serving.resource if plan.serving else None, "spec")
    if plan.lock.request.existing_operator == "openshift-serverless":
        return  # OpenShift publishes each Knative Service through a Route.
    domains = get_config_entries(spec, "domain")
    wildcards = " and ".join(f"*.{domain}" for domain in domains if domain != CLUSTER_LOCAL_DOMAIN)
    if not wildcards:
        yield "Routes are cluster-local. To reach them from outside, set sealift:ingress.domain."
        return

    service_name = _get_gateway_service_name(plan, spec)
    service = snapshot.get_object("v1", "Service", *service_name.split("/")) if service_name else None
    service_type = get_field(service, "spec", "type")
    load_balancer = get_field(service, "status", "loadBalancer", "ingress", 0, default={})
    if address := load_balancer.get("ip") or load_balancer.get("hostname"):
        yield f"Point wildcard DNS for {wildcards} at {address}."
    elif service_type == "NodePort":
        ports = get_field(service, "spec", "ports")
        port_list = ", ".join(f"{port.get('nodePort')} for port {port['port']}" for port in ports)
        yield f"Point wildcard DNS for {wildcards} at a load balancer in front of the nodes: node port {port_list}."
    elif service_type == "LoadBalancer":
        yield (
            f"Service {service_name} has no address yet. If the cluster has no load balancer, set"
            " sealift:ingress.serviceType to NodePort."
        )
    else:
        gateway = f"Service {service_name}" if service else "the gateway"
        yield f"Point wildcard DNS for {wildcards} at the proxy or load balancer in front of {gateway}."


def get_runai_instructions(plan: Plan) -> Iterator[str]:
    """Yield the instruction for the preset `runai`. Run:ai creates its projects' namespaces and their pull secrets."""
    if plan.preset != "runai" or not plan.access.secret_name:
        return
    credentials = plan.registry.pull_credentials
    user = f"the user {credentials.username}" if credentials else "a user with pull access"
    yield (
        "So that every Run:ai project can pull queue-proxy, give Run:ai the registry's credentials:\n"
        "  1. Under Workload Manager, Credentials, add a credential of the type Docker registry.\n"
        "  2. Choose the whole cluster as its scope.\n"
        f"  3. Enter the registry {plan.registry.mirror.host}, {user}, and that user's password."
    )


def _get_gateway_service_name(plan: Plan, spec: KubernetesObject) -> str | None:
    """Return `namespace/name` of the Service that receives external traffic, if it is known."""
    if gateways := plan.site.ingress.gateways:
        return gateways.external.service
    if plan.ingress == "kourier":
        return f"{SERVING_NAMESPACE}/kourier"
    services = list_gateway_services(plan.ingress, spec)
    return next((f"{service.namespace}/{service.name}" for service in services if service.is_external), None)
