"""Values that sealift sets in a manifest where the author's intent is unambiguous.

docs/workloads.md has a row for the ID of each default.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from sealift.core.fields import get_field, get_mapping, iter_leaves
from sealift.kubernetes.kinds import (
    KNATIVE_CONFIGURATION,
    KNATIVE_SERVICE,
    RUNTIME_COMPONENT,
    RUNTIME_COMPONENT_NON_POD_FIELDS,
    GroupKind,
    get_group_kind,
)
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.quantity import canonicalize_quantity
from sealift.workloads.environment import WorkloadEnvironment, has_route
from sealift.workloads.revision_defaults import has_standard_container_defaults, set_container_defaults

PART_OF_LABEL = "app.kubernetes.io/part-of"
ROLLOUT_ANNOTATION = "sealift/rollout"

_UNHASHED_FIELDS = (*RUNTIME_COMPONENT_NON_POD_FIELDS, "pullSecret")  # `pullSecret` configures the service account.
_VISIBILITY_LABEL = "networking.knative.dev/visibility"
_LEGACY_VISIBILITY_LABEL = "serving.knative.dev/visibility"


@dataclass(frozen=True)
class Default:
    """A documented `id`, and the function that changes a valid manifest in place."""

    id: str
    apply: Callable[[KubernetesObject, WorkloadEnvironment], None]


def apply_defaults(manifest: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Apply the defaults for the kind of `manifest` in place. The manifest must have passed validation."""
    for default in DEFAULTS_BY_KIND.get(get_group_kind(manifest), ()):
        default.apply(manifest, environment)


def _set_visibility_label(manifest: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Keep a service private that would have only the legacy label, which Serving ignores."""
    spec = manifest["spec"]
    if get_group_kind(manifest) == RUNTIME_COMPONENT:
        is_private = environment.has_legacy_rco and spec.get("createKnativeService") and not spec.get("expose")
    else:
        is_private = get_field(manifest, "metadata", "labels", _LEGACY_VISIBILITY_LABEL) == "cluster-local"
    if is_private:
        labels = manifest["metadata"].setdefault("labels", {})
        labels[_VISIBILITY_LABEL] = "cluster-local"


def _set_ingress_path(component: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Set `pathType` and `path` where the operator would send an empty value, which Kubernetes rejects."""
    spec = component["spec"]
    if not has_route(spec):
        return
    if environment.has_legacy_rco:
        spec.setdefault("route", {}).setdefault("pathType", "ImplementationSpecific")
    if get_field(spec, "route", "pathType") == "Prefix":
        spec["route"].setdefault("path", "/")


def _set_default_host(component: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Set `route.host`: the operator does not always read its ConfigMap, and a preinstalled one has its own."""
    spec = component["spec"]
    if not has_route(spec) or not environment.default_hostname:
        return
    route = spec.setdefault("route", {})
    if not route.get("host"):
        metadata = component["metadata"]
        route["host"] = f"{metadata['name']}-{metadata['namespace']}.{environment.default_hostname}"


def _set_service_account_name(component: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Copy `serviceAccountName`, which the operator ignores if there is a `serviceAccount` mapping."""
    spec = component["spec"]
    if "serviceAccount" in spec and spec.get("serviceAccountName"):
        spec["serviceAccount"]["name"] = spec["serviceAccountName"]


def _set_operator_defaults(component: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Set the values that the operator would write into the resource, so that they never show as a change."""
    spec = component["spec"]
    labels = get_mapping(component, "metadata", "labels")
    spec.setdefault("pullPolicy", "IfNotPresent")
    spec["applicationName"] = spec.get("applicationName") or labels.get(PART_OF_LABEL) or component["metadata"]["name"]
    if labels:
        labels[PART_OF_LABEL] = spec["applicationName"]
    spec["service"] = {"type": "ClusterIP", "port": 8080} | spec.get("service", {})
    for port in spec["service"].get("ports", []):
        port["targetPort"] = port.get("targetPort") or port["port"]
    spec.setdefault("resources", {})
    for container in (*spec.get("initContainers", []), *spec.get("sidecarContainers", [])):
        container.setdefault("resources", {})


def _canonicalize_quantities(manifest: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Write quantities as the operator and Serving rewrite them, or every refresh would report a change."""
    for path, value in list(iter_leaves(manifest)):
        is_resource_quantity = path[-3:-1] in (("resources", "requests"), ("resources", "limits"))
        if is_resource_quantity or path[-1] == "sizeLimit":
            parent = get_field(manifest, *path[:-1])
            parent[path[-1]] = canonicalize_quantity(value)


def _set_named_revision_defaults(manifest: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Make an update that keeps the revision name possible. A lock from 0.1.0 plans the containers as written."""
    template = get_field(manifest, "spec", "template")
    if (
        get_field(template, "metadata", "name")
        and not environment.has_legacy_lock
        and has_standard_container_defaults(environment)
    ):
        set_container_defaults(template)


def _set_rollout_annotation(component: KubernetesObject, environment: WorkloadEnvironment) -> None:
    """Annotate `component` with a hash, which shows whether its child has this spec or an earlier one.

    The operator copies annotations to the child and to the pods, so the hash covers only fields that restart the pods
    anyway. The hash is stored in clusters: a change to its input restarts every RuntimeComponent.
    """
    spec = component["spec"]
    metadata = component["metadata"]
    annotations = metadata.setdefault("annotations", {})
    annotations.pop(ROLLOUT_ANNOTATION, None)

    pod_fields = {name: value for name, value in spec.items() if name not in _UNHASHED_FIELDS}
    service = spec["service"]
    container_port = service.get("targetPort", service["port"])
    pod_fields["service"] = [container_port, service.get("portName"), service.get("certificateSecretRef")]
    for name in ("deployment", "statefulSet"):
        pod_fields[name] = get_field(spec, name, "annotations")

    hash_input = json.dumps([pod_fields, metadata.get("labels"), annotations], sort_keys=True)
    annotations[ROLLOUT_ANNOTATION] = hashlib.sha256(hash_input.encode()).hexdigest()[:16]


_VISIBILITY_DEFAULT = Default("visibility-label", _set_visibility_label)
_QUANTITY_DEFAULT = Default("canonical-quantities", _canonicalize_quantities)
_NAMED_REVISION_DEFAULT = Default("named-revision", _set_named_revision_defaults)

DEFAULTS_BY_KIND: dict[GroupKind, tuple[Default, ...]] = {
    RUNTIME_COMPONENT: (
        _VISIBILITY_DEFAULT,
        Default("ingress-path", _set_ingress_path),
        Default("default-host", _set_default_host),
        Default("service-account-name", _set_service_account_name),
        Default("operator-defaults", _set_operator_defaults),
        _QUANTITY_DEFAULT,
        Default("rollout-annotation", _set_rollout_annotation),  # Last, because it hashes the other defaults.
    ),
    KNATIVE_SERVICE: (_VISIBILITY_DEFAULT, _QUANTITY_DEFAULT, _NAMED_REVISION_DEFAULT),
    KNATIVE_CONFIGURATION: (_NAMED_REVISION_DEFAULT,),
}
