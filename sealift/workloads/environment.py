"""The operators and APIs that a stack provides to its workloads, and the APIs that the workloads require."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sealift.config.contents import Contents, RuntimeComponents
from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import get_field, get_mapping
from sealift.core.versions import parse_version
from sealift.kubernetes.kinds import (
    CUSTOM_RESOURCE_DEFINITION,
    RCO_GROUP,
    RUNTIME_COMPONENT,
    SERVING_GROUP,
    get_defined_kind,
    get_group_kind,
    is_eventing_group,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.reservation import Reservation
from sealift.lockfile.model import Lock

CERT_MANAGER_GROUP = "cert-manager.io"
_OPENSHIFT_ROUTE_GROUP = "route.openshift.io"


@dataclass(frozen=True)
class WorkloadEnvironment:
    """What the validation and rendering of workloads know about the target cluster.

    Attributes:
        contents: The parsed contents.yaml.
        rco: The settings of the Runtime Component Operator, or None if the stack does not use it.
        crds: The CRDs of the locked Knative and operator versions.
        features: Serving's `config-features`, including defaults, or None if Serving is disabled.
        has_eventing: Whether the stack installs Knative Eventing.
        reservations: The objects of the locked releases, which no workload may define.
        serving_config: The entries that the stack sets in Serving's ConfigMaps, by name without `config-`, or None if
            the stack does not configure Serving.
        serving_version: The locked version of Serving, or an empty tuple.
        lock: The lock, whose discovery record and pins decide which strings are images.
    """

    contents: Contents
    rco: RuntimeComponents | None
    crds: list[KubernetesObject]
    features: dict[str, str] | None
    has_eventing: bool
    reservations: Mapping[ObjectKey, Reservation] = field(default_factory=dict)
    serving_config: Mapping[str, Mapping[str, str]] | None = None
    serving_version: tuple[int, ...] = ()
    lock: Lock | None = None

    @property
    def has_legacy_lock(self) -> bool:
        """Whether sealift 0.1.0 wrote the lock. Such contents must plan as they did, also in a rollback."""
        return self.lock is not None and self.lock.discovery is None

    @property
    def has_legacy_rco(self) -> bool:
        """Whether the operator is older than 1.0, and so serves only `v1beta2`."""
        return self.rco is not None and parse_version(self.rco.version) < (1,)

    @property
    def default_hostname(self) -> str | None:
        """The value of `runtimeComponents.defaultHostname`."""
        return self.rco.default_hostname if self.rco else None


def requires_rco(workloads: Iterable[Document]) -> bool:
    """Return whether any of `workloads` is a resource of the Runtime Component Operator."""
    return any(get_group_kind(document.data)[0] == RCO_GROUP for document in workloads)


def requires_managed_certificate(manifest: KubernetesObject, environment: WorkloadEnvironment) -> bool:
    """Return whether `manifest` is a RuntimeComponent that cannot start until an issuer creates its certificate."""
    spec = get_mapping(manifest, "spec")
    return (
        get_group_kind(manifest) == RUNTIME_COMPONENT
        and not environment.has_legacy_rco
        and spec.get("manageTLS") is not False
        and not spec.get("createKnativeService")
        and not get_field(spec, "service", "certificateSecretRef")
    )


def has_route(component_spec: KubernetesObject) -> bool:
    """Return whether the operator creates an Ingress or an OpenShift Route for a RuntimeComponent's spec."""
    return bool(component_spec.get("expose")) and not component_spec.get("createKnativeService")


def _requires_generated_host(manifest: KubernetesObject, environment: WorkloadEnvironment) -> bool:
    """Return whether `manifest` is a RuntimeComponent whose route has a certificate, but no host."""
    spec = get_mapping(manifest, "spec")
    route = get_mapping(spec, "route")
    has_host = route.get("host") or environment.default_hostname
    is_routed_component = get_group_kind(manifest) == RUNTIME_COMPONENT and has_route(spec)
    return is_routed_component and bool(route.get("certificateSecretRef")) and not has_host


def find_required_api_groups(
    workloads: Sequence[Document], environment: WorkloadEnvironment
) -> Iterator[tuple[Document, str]]:
    """Yield each workload that requires an API group with a domain name that the stack does not provide."""
    manifests = (document.data for document in workloads)
    workload_crds = [manifest for manifest in manifests if get_group_kind(manifest) == CUSTOM_RESOURCE_DEFINITION]
    provided_groups = {get_defined_kind(crd)[0] for crd in (*workload_crds, *environment.crds)}
    provided_groups |= {RCO_GROUP, SERVING_GROUP}
    for document in workloads:
        if _requires_generated_host(document.data, environment):
            yield document, _OPENSHIFT_ROUTE_GROUP
        if requires_managed_certificate(document.data, environment):
            group = CERT_MANAGER_GROUP
        else:
            group, _ = get_group_kind(document.data)
        if "." in group and group not in provided_groups and not is_eventing_group(group):
            yield document, group


def check_required_api_groups(
    required_groups: Iterable[tuple[Document, str]], served_groups: Collection[str]
) -> Iterator[Finding]:
    """Yield a finding for each result of `find_required_api_groups` that the cluster does not satisfy."""
    for document, group in required_groups:
        if group in served_groups:
            continue
        if get_group_kind(document.data) != RUNTIME_COMPONENT:
            message = f"the cluster has no API group {group}"
            hint = f"Install what defines {document.data['kind']} first, or add its CRD to the workloads."
            yield document.create_finding(("apiVersion",), message, hint, code="missing-api-group")
        elif group == _OPENSHIFT_ROUTE_GROUP:
            message = "with no host, the Ingress would serve plain HTTP; only OpenShift generates a host"
            hint = "Set `route.host`, or `runtimeComponents.defaultHostname` in contents.yaml."
            yield document.create_finding(
                ("spec", "route", "certificateSecretRef"), message, hint, code="tls-without-host"
            )
        elif _OPENSHIFT_ROUTE_GROUP not in served_groups:  # OpenShift issues service certificates itself.
            message = "the cluster has no cert-manager to issue the certificate, so the component would never start"
            hint = "Install cert-manager, set `service.certificateSecretRef`, or set `manageTLS: false`."
            yield document.create_finding(("spec", "manageTLS"), message, hint, code="missing-certificate-issuer")
