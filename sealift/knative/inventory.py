"""The keys of the objects that the Knative Operator creates for Serving and Eventing."""

from collections.abc import Iterator

from sealift.core.fields import get_field
from sealift.knative.specs import EVENTING_NAMESPACE, SERVING_NAMESPACE
from sealift.kubernetes.kinds import (
    CONFIG_MAP,
    CUSTOM_RESOURCE_DEFINITION,
    SERVICE,
    get_group_kind,
    is_cluster_scoped,
    is_eventing_group,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.pod_security import extract_security_fields
from sealift.lockfile.model import Lock, LockStep
from sealift.lockfile.vendor import KNATIVE_CRDS_FILE, KNATIVE_OBJECTS_FILE, VendorDirectory

_NAMESPACES_BY_STEP: dict[LockStep, str] = {"serving": SERVING_NAMESPACE, "eventing": EVENTING_NAMESPACE}
_ISTIO_NAMESPACE = "istio-system"  # The operator moves all other objects into the component's namespace.

# The objects that every supported release has, for locks without `KNATIVE_OBJECTS_FILE`.
_COMMON_CONFIG_MAP_SUFFIXES = {
    "serving": "autoscaler defaults deployment domain features gc leader-election logging network observability",
    "eventing": "br-default-channel br-defaults features leader-election logging observability ping-defaults",
}
_COMMON_SERVICES = {
    "serving": ("activator-service", "autoscaler", "controller", "webhook"),
    "eventing": ("broker-filter", "broker-ingress", "eventing-webhook", "imc-dispatcher"),
}
_KOURIER_OBJECTS = ((CONFIG_MAP, "config-kourier"), (SERVICE, "kourier"), (SERVICE, "kourier-internal"))


def create_inventory(step: LockStep, version: str, manifests: list[KubernetesObject]) -> list[KubernetesObject]:
    """Return one entry of `KNATIVE_OBJECTS_FILE` for each object that the operator creates from `manifests`."""
    entries = []
    for manifest in manifests:
        group, kind = get_group_kind(manifest)
        if kind == "Namespace":  # Workloads may set a namespace's labels.
            continue
        metadata = manifest["metadata"]
        name = metadata.get("name")
        if kind == "Job":
            prefix = f"{name}-" if name else metadata["generateName"]
            name = f"{prefix}{step}-{version}"
        if is_cluster_scoped((group, kind)):
            namespace = ""
        elif metadata.get("namespace") == _ISTIO_NAMESPACE:
            namespace = _ISTIO_NAMESPACE
        else:
            namespace = _NAMESPACES_BY_STEP[step]
        entry: KubernetesObject = {"step": step, "key": ObjectKey(group, kind, namespace, name)}
        if pod_spec := get_field(manifest, "spec", "template", "spec"):
            entry["pod"] = extract_security_fields(pod_spec)
        entries.append(entry)
    return entries


def load_pod_security_fields(vendor: VendorDirectory) -> dict[ObjectKey, KubernetesObject]:
    """Return `extract_security_fields` of each workload that the operator creates. A 0.1.0 lock records none."""
    entries = vendor.read_objects(KNATIVE_OBJECTS_FILE)
    return {ObjectKey(*entry["key"]): entry["pod"] for entry in entries if "pod" in entry}


def load_inventory(lock: Lock, vendor: VendorDirectory) -> dict[ObjectKey, LockStep]:
    """Return the component, "serving" or "eventing", of each object that the operator creates."""
    if KNATIVE_OBJECTS_FILE in vendor.checksums:
        return {ObjectKey(*entry["key"]): entry["step"] for entry in vendor.read_objects(KNATIVE_OBJECTS_FILE)}
    return dict(_infer_inventory(lock, vendor))


def _infer_inventory(lock: Lock, vendor: VendorDirectory) -> Iterator[tuple[ObjectKey, LockStep]]:
    """Yield the CRDs, Deployments, Services and ConfigMaps of a 0.1.0 lock. Preflight detects the other objects."""
    for crd in vendor.read_objects(KNATIVE_CRDS_FILE):
        name = crd["metadata"]["name"]
        _, _, group = name.partition(".")
        is_eventing_crd = is_eventing_group(group) or not lock.request.serving
        yield ObjectKey(*CUSTOM_RESOURCE_DEFINITION, "", name), "eventing" if is_eventing_crd else "serving"
    if lock.request.ingress == "kourier":
        for group_kind, name in _KOURIER_OBJECTS:
            yield ObjectKey(*group_kind, SERVING_NAMESPACE, name), "serving"
    if lock.request.serving:
        yield from _infer_component_inventory(lock, "serving")
    if lock.request.eventing:
        yield from _infer_component_inventory(lock, "eventing")


def _infer_component_inventory(lock: Lock, step: LockStep) -> Iterator[tuple[ObjectKey, LockStep]]:
    namespace = _NAMESPACES_BY_STEP[step]
    for suffix in _COMMON_CONFIG_MAP_SUFFIXES[step].split():
        yield ObjectKey(*CONFIG_MAP, namespace, f"config-{suffix}"), step
    for name in _COMMON_SERVICES[step]:
        yield ObjectKey(*SERVICE, namespace, name), step
    for use, _ in lock.list_uses(step):
        name, separator, _ = use.key.partition("/")
        if use.via == "config":
            yield ObjectKey(*CONFIG_MAP, namespace, name), step
        elif separator:
            yield ObjectKey("apps", "Deployment", namespace, name), step
