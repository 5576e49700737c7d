"""Rules for values that the Runtime Component Operator's CRDs accept, but that the operator drops or fails on."""

from collections.abc import Iterator

from sealift.core.fields import get_field, get_mapping, select_fields
from sealift.core.formatting import suggest_closest_match
from sealift.kubernetes.kinds import KNATIVE_SERVICE, SECRET, SERVICE, SERVICE_ACCOUNT
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.pod_specs import get_service_account_name
from sealift.kubernetes.quantity import parse_quantity
from sealift.kubernetes.violation import Violation
from sealift.rco.manifests import get_watched_namespace
from sealift.workloads.defaults import PART_OF_LABEL
from sealift.workloads.environment import CERT_MANAGER_GROUP, has_route, requires_managed_certificate
from sealift.workloads.pull_secrets import list_component_pull_secrets
from sealift.workloads.rules.context import RuleContext
from sealift.workloads.rules.feature_flags import check_feature_flags
from sealift.workloads.rules.knative import check_port_name, list_autoscaling_annotations
from sealift.workloads.rules.metadata import LABEL_VALUE_HINT, LABEL_VALUE_PATTERN, OBJECT_NAME_PATTERN

_FIELDS_DROPPED_IN_KNATIVE_MODE = (
    "resources",
    "affinity",
    "tolerations",
    "initContainers",
    "sidecarContainers",
    "replicas",
    "autoscaling",
    "statefulSet",
    "deployment",
    "route",
    "monitoring",
    "dns",
    "topologySpreadConstraints",
    "disableServiceLinks",
    "networkPolicy.fromLabels",
    "networkPolicy.namespaceLabels",
    "service.ports",
    "service.certificateSecretRef",
)
_GATED_POD_FIELDS = ("volumes", "hostAliases", "priorityClassName")
_ENUM_VALUES_BY_FIELD = {
    "pullPolicy": ("Always", "IfNotPresent", "Never"),
    "service.type": ("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"),
    "route.pathType": ("Exact", "Prefix", "ImplementationSpecific"),
    "route.termination": ("edge", "reencrypt", "passthrough"),
    "route.insecureEdgeTerminationPolicy": ("Allow", "Redirect", "None"),
    "deployment.updateStrategy.type": ("RollingUpdate", "Recreate"),
    "statefulSet.updateStrategy.type": ("RollingUpdate", "OnDelete"),
}
# The operator creates or deletes an object of each of these kinds under the component's name.
_CHILD_KINDS = (
    KNATIVE_SERVICE,
    SERVICE,
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("monitoring.coreos.com", "ServiceMonitor"),
    ("networking.k8s.io", "Ingress"),
    ("route.openshift.io", "Route"),
)


def check_watched_namespace(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a component or operation in a namespace that the operator does not watch."""
    rco = context.environment.rco
    watched_namespace = get_watched_namespace(rco) if rco else ""
    if watched_namespace and watched_namespace != manifest["metadata"]["namespace"]:
        message = f"the operator watches only the namespace {watched_namespace}"
        hint = f"Move the object to {watched_namespace}, or set `runtimeComponents.watch: all` in contents.yaml."
        yield Violation(("metadata", "namespace"), message, hint, "unwatched-namespace")


def check_api_version(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject `v1beta2` under operator 1.x, which converts it to `v1` and applies the defaults of `v1`."""
    environment = context.environment
    if component["apiVersion"].endswith("/v1beta2") and environment.rco and not environment.has_legacy_rco:
        message = (
            f"operator {environment.rco.version} would read the component as v1, and add managed TLS, a NetworkPolicy"
            " and runAsNonRoot, which v1beta2 has no fields to control"
        )
        hint = 'Write rc.app.stacks/v1 and choose `manageTLS`, or set `runtimeComponents.version: "0.8.2"`.'
        yield Violation(("apiVersion",), message, hint, "legacy-api-version")


def check_managed_tls(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Require an explicit `manageTLS` if its default would make the component wait for an unknown issuer."""
    uses_default = component["apiVersion"].endswith("/v1") and "manageTLS" not in get_mapping(component, "spec")
    has_cert_manager = (CERT_MANAGER_GROUP, "Certificate") in context.workload_crds
    if uses_default and not has_cert_manager and requires_managed_certificate(component, context.environment):
        message = "manageTLS is true by default, and without cert-manager or OpenShift the component then never starts"
        hint = "Write `manageTLS: true` if you have one; else set `service.certificateSecretRef` or `manageTLS: false`."
        yield Violation(("spec", "manageTLS"), message, hint, "managed-tls")


def check_knative_mode_fields(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject the fields that the operator does not copy into a Knative Service."""
    if not get_field(component, "spec", "createKnativeService"):
        return
    hint = "Write a Knative Service instead, or remove this field or `createKnativeService`."
    for field in _FIELDS_DROPPED_IN_KNATIVE_MODE:
        for path, value in select_fields(component, f"spec.{field}"):
            if value in ({}, []) and field != "statefulSet":  # An empty `statefulSet` still requests a StatefulSet.
                continue
            message = f"the operator drops {field} in Knative mode"
            if field == "resources":
                message += ", so the pods would get no GPU, CPU or memory settings"
            yield Violation(path, message, hint, "dropped-in-knative-mode")


def check_knative_mode_limits(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a component from which the operator would generate a Knative Service that Serving does not accept."""
    environment = context.environment
    spec = get_mapping(component, "spec")
    if not spec.get("createKnativeService"):
        return
    yield from check_port_name(("spec", "service", "portName"), get_field(spec, "service", "portName", default=""))
    if environment.has_legacy_rco:
        for key in list_autoscaling_annotations(component):
            message = f"operator 0.8 also puts {key} on the Knative Service itself, where Serving rejects it"
            hint = "Write a Knative Service instead, or upgrade to operator 1.x."
            yield Violation(("metadata", "annotations", key), message, hint, "misplaced-autoscaling-annotation")
    if environment.features is not None:
        yield from _check_component_features(spec, environment.features)
    elif environment.contents.knative:  # If the contents have no Knative, the cluster may have its own.
        hint = "Enable `knative.serving` in contents.yaml, or remove this field."
        yield Violation(("spec", "createKnativeService"), "Knative Serving is disabled", hint, "serving-disabled")


def _check_component_features(spec: KubernetesObject, features: dict[str, str]) -> Iterator[Violation]:
    """Check `spec` as a pod spec with one container: it has the pod's and the container's fields on one level."""
    pod_spec = {field: value for field, value in spec.items() if field in _GATED_POD_FIELDS}
    pod_spec["containers"] = [spec]
    for violation in check_feature_flags(pod_spec, features):
        path = violation.path[2:] if violation.path[0] == "containers" else violation.path
        yield violation._replace(path=("spec", *path))


def check_service_account(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject settings that conflict with a user-supplied service account."""
    spec = get_mapping(component, "spec")
    key = ObjectKey.from_object(component)
    account_name = get_service_account_name(spec)
    if account_name and list_component_pull_secrets(spec):
        # sealift adds `pullSecret` to a ServiceAccount that is among the workloads.
        account_key = ObjectKey(*SERVICE_ACCOUNT, key.namespace, account_name)
        if account_key not in context.manifests:
            message = f"the operator ignores pullSecret, because the component names the service account {account_name}"
            hint = "Add the ServiceAccount to the workloads, or attach the secret to it yourself and remove this field."
            yield Violation(("spec", "pullSecret"), message, hint, "ignored-pull-secret")
    name_path = ("spec", "serviceAccountName")
    if account_name == key.name and context.environment.has_legacy_rco:
        message = f"operator 0.8 deletes the service account {account_name}, because it has the component's name"
        hint = "Rename the service account, or remove this field."
        yield Violation(name_path, message, hint, "service-account-deleted")
    if spec.get("serviceAccountName", "") not in (account_name, ""):
        message = f"`serviceAccount.name` names another service account, {account_name}"
        yield Violation(name_path, message, "Remove one of the two fields.", "service-account-mismatch")


def check_pull_secret_count(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a list in `pullSecret` under operator 0.8, which reads it as one name."""
    spec = get_mapping(component, "spec")
    secret_count = len(list_component_pull_secrets(spec))
    if context.environment.has_legacy_rco and secret_count > 1 and not get_service_account_name(spec):
        message = f"pullSecret lists {secret_count} names, but operator 0.8 takes one name"
        hint = "List the secrets in a ServiceAccount of your own."
        yield Violation(("spec", "pullSecret"), message, hint, "pull-secret-list")


def check_child_names(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a component if another workload has the key of an object that the operator manages for it."""
    _, _, namespace, name = ObjectKey.from_object(component)
    child_keys = [ObjectKey(*group_kind, namespace, name) for group_kind in _CHILD_KINDS]
    if not context.environment.has_legacy_rco:
        child_keys.append(ObjectKey("networking.k8s.io", "NetworkPolicy", namespace, name))
    child_keys.append(ObjectKey(*SERVICE, namespace, f"{name}-headless"))
    child_keys.append(ObjectKey(*SECRET, namespace, f"{name}-expose-binding"))
    for key in child_keys:
        if key in context.manifests:
            message = f"the operator would overwrite or delete your {key}"
            yield Violation(("metadata", "name"), message, "Rename one of the two.", "child-name-conflict")


def check_storage_size(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject storage that has neither a claim template nor a valid size."""
    for path, storage in select_fields(component, "spec.statefulSet.storage"):
        if not get_field(storage, "volumeClaimTemplate") and not parse_quantity(get_field(storage, "size")):
            hint = "Set `size` to a quantity such as 2Gi, or set `volumeClaimTemplate`."
            yield Violation((*path, "size"), "storage needs a size", hint, "storage-size")


def check_autoscaling(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject invalid replica bounds, and scaling on CPU utilization without a CPU request."""
    resources = get_mapping(component, "spec", "resources")
    has_cpu_request = get_field(resources, "requests", "cpu") or get_field(resources, "limits", "cpu")
    for path, autoscaling in select_fields(component, "spec.autoscaling"):
        min_replicas = get_field(autoscaling, "minReplicas", default=1)
        max_replicas = get_field(autoscaling, "maxReplicas")
        if max_replicas is None:
            message = "autoscaling requires maxReplicas"
            yield Violation((*path, "maxReplicas"), message, "Add the field.", "missing-max-replicas")
        elif isinstance(min_replicas, int) and isinstance(max_replicas, int) and not 1 <= min_replicas <= max_replicas:
            message = f"minReplicas is {min_replicas}; expected a value from 1 to maxReplicas ({max_replicas})"
            yield Violation((*path, "minReplicas"), message, "Correct one of the two.", "invalid-replica-bounds")

        has_other_metric = any(
            get_field(autoscaling, field) for field in ("metrics", "targetMemoryUtilizationPercentage")
        )
        scales_on_cpu = get_field(autoscaling, "targetCPUUtilizationPercentage") or not has_other_metric
        if scales_on_cpu and not has_cpu_request:
            message = "without a CPU request, the autoscaler cannot measure the load"
            yield Violation(path, message, "Set `resources.requests.cpu`.", "missing-cpu-request")


def check_enum_values(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Check the fields that the CRD declares as any string, but that have a fixed set of values."""
    for field, allowed_values in _ENUM_VALUES_BY_FIELD.items():
        for path, value in select_fields(component, f"spec.{field}"):
            if isinstance(value, str) and value not in allowed_values:
                hint = suggest_closest_match(value, allowed_values)
                yield Violation(path, f"{value!r} is not an allowed value", hint, "invalid-enum-value")


def check_ingress_fields(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a route whose Ingress would have an invalid path."""
    spec = get_mapping(component, "spec")
    if not has_route(spec):
        return
    route = get_mapping(spec, "route")
    route_path = route.get("path", "")
    requires_path = route_path or route.get("pathType") == "Exact"
    if requires_path and not str(route_path).startswith("/"):
        message = f"the path is {route_path!r}; expected a path that starts with /"
        yield Violation(("spec", "route", "path"), message, "Write a path such as /api.", "invalid-ingress-path")


def check_part_of_label(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a `part-of` label that differs from `applicationName`."""
    label_path = ("metadata", "labels", PART_OF_LABEL)
    label_value = get_field(component, *label_path)
    application_name = get_field(component, "spec", "applicationName")
    if label_value and application_name and label_value != application_name:
        message = f"the operator would overwrite {label_value!r} with applicationName, {application_name!r}"
        yield Violation(label_path, message, "Make the two equal, or remove one.", "part-of-label")


def check_container_names(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a sidecar or init container that has the name of the main container."""
    for field in ("sidecarContainers", "initContainers"):
        for path, name in select_fields(component, f"spec.{field}.*.name"):
            if name == "app":
                message = "the operator uses the name 'app' for the main container"
                yield Violation(path, message, "Rename the container.", "container-named-app")


def check_application_labels(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Check the fields that the operator copies into labels."""
    for field in ("applicationName", "applicationVersion"):
        value = get_field(component, "spec", field)
        if isinstance(value, str) and not LABEL_VALUE_PATTERN.fullmatch(value):
            message = f"{field} becomes a label, and {value!r} is not a valid label value"
            yield Violation(("spec", field), message, LABEL_VALUE_HINT, "invalid-label-value")


def check_operation_target(operation: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a RuntimeOperation whose `podName` cannot exist, which the operator would retry for hours."""
    for path, pod_name in select_fields(operation, "spec.podName"):
        if not OBJECT_NAME_PATTERN.fullmatch(str(pod_name)):
            message = f"{pod_name!r} is not a valid pod name, so the operation would never start"
            yield Violation(path, message, "Name a pod, such as my-app-0.", "invalid-pod-name")
