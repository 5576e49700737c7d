"""Rules that mirror Serving's webhook, for its own kinds and for the kinds from which operators generate a Service."""

import json
from collections.abc import Iterator
from typing import Any

from sealift.core.fields import FieldPath, get_field, get_mapping, select_fields
from sealift.kubernetes.kinds import KNATIVE_CONFIGURATION, KNATIVE_SERVICE, get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.violation import Violation
from sealift.workloads.environment import WorkloadEnvironment
from sealift.workloads.rules.context import RuleContext
from sealift.workloads.rules.feature_flags import check_feature_flags
from sealift.workloads.rules.metadata import SERVICE_NAME_PATTERN
from sealift.workloads.rules.serving_annotations import check_rollout_duration, check_template_annotations
from sealift.workloads.rules.serving_pods import check_pod_spec, check_port_number, check_variables
from sealift.workloads.rules.serving_values import get_config_value

_REVISION_NAME_PATH = ("spec", "template", "metadata", "name")
_KSERVE_KNATIVE_MODES = ("Serverless", "Knative")  # KServe 0.16 renamed the first to the second.
_KSERVE_COMPONENTS = ("predictor", "transformer", "explainer")


def check_revision_template(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a template of a Service or Configuration that Serving's webhook denies."""
    environment = context.environment
    spec_path = ("spec", "template", "spec")
    revision_spec = get_mapping(manifest, *spec_path)
    for violation in check_pod_spec(revision_spec, environment.serving_version):
        yield violation.with_prefix(*spec_path)
    for violation in _check_request_limits(revision_spec, "timeoutSeconds", environment):
        yield violation.with_prefix(*spec_path)
    yield from _check_annotations(manifest, ("spec", "template", "metadata", "annotations"), environment)
    yield from _check_revision_name(manifest, context)


def check_routing(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject the traffic targets or rollout duration of a Service or Route that Serving's webhook denies."""
    for violation in check_rollout_duration(get_mapping(manifest, "metadata", "annotations")):
        yield violation.with_prefix("metadata", "annotations")
    is_service = get_group_kind(manifest) == KNATIVE_SERVICE
    targets = list(select_fields(manifest, "spec.traffic.*"))
    percents = [get_field(target, "percent", default=0) for _, target in targets]
    has_default_traffic = is_service and not targets
    is_numeric = all(isinstance(percent, int) for percent in percents)
    if not has_default_traffic and is_numeric and (sum(percents) != 100 or min(percents) < 0):
        message = f"the traffic percentages are {percents}; expected values from 0 to 100 with a sum of 100"
        yield Violation(("spec", "traffic"), message, "Correct `percent` of the targets.", "invalid-traffic")

    used_tags = set()
    for path, target in targets:
        if not isinstance(target, dict):
            continue
        yield from _check_traffic_target(path, target, is_service)
        tag = str(target.get("tag", ""))
        if tag and (tag in used_tags or not SERVICE_NAME_PATTERN.fullmatch(tag)):
            hint = "Use a unique tag of lower-case letters, digits and dashes that starts with a letter."
            yield Violation((*path, "tag"), f"the tag {tag!r} is in use or invalid", hint, "invalid-traffic")
        used_tags.add(tag)


def check_domain_mapping(domain_mapping: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a DomainMapping whose name is not a domain, or whose target is in another namespace."""
    metadata = domain_mapping["metadata"]
    if "." not in metadata["name"]:
        message = f"{metadata['name']!r} is not a fully qualified domain name"
        yield Violation(("metadata", "name"), message, "Write a name such as shop.example.com.", "invalid-name")
    target_namespace = get_field(domain_mapping, "spec", "ref", "namespace")
    if target_namespace and target_namespace != metadata.get("namespace"):
        message = f"the target's namespace {target_namespace} differs from the DomainMapping's"
        hint = f"Move the DomainMapping to {target_namespace}."
        yield Violation(("spec", "ref", "namespace"), message, hint, "cross-namespace-reference")


def check_component_service(component: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject the values of a RuntimeComponent that Serving denies in the Knative Service that the operator creates."""
    spec = get_mapping(component, "spec")
    if not spec.get("createKnativeService"):
        return
    yield from check_variables(spec, ("spec",), is_serving_container=True)
    service = get_mapping(spec, "service")
    port_field = "targetPort" if "targetPort" in service else "port"
    yield from check_port_number(("spec", "service", port_field), service.get(port_field))
    yield from _check_annotations(component, ("metadata", "annotations"), context.environment)


def check_inference_service(inference_service: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject the values of a KServe InferenceService that Serving denies in the Services that KServe creates."""
    environment = context.environment
    if environment.features is None or _get_kserve_mode(inference_service, context) not in _KSERVE_KNATIVE_MODES:
        return
    for name in _KSERVE_COMPONENTS:
        component = get_mapping(inference_service, "spec", name)
        violations = [
            *check_feature_flags(component, environment.features, has_final_ports=False),
            *_check_request_limits(component, "timeout", environment),
        ]
        # `model` has the fields of a container.
        for violation in check_feature_flags({"containers": [get_mapping(component, "model")]}, environment.features):
            violations.append(violation._replace(path=("model", *violation.path[2:])))
        for violation in violations:
            yield violation.with_prefix("spec", name)


def _get_kserve_mode(inference_service: KubernetesObject, context: RuleContext) -> Any:
    """Return the deployment mode from the annotation or from KServe's ConfigMap, or None if the files have neither."""
    if mode := get_field(inference_service, "metadata", "annotations", "serving.kserve.io/deploymentMode"):
        return mode
    for key, manifest in context.manifests.items():
        if key.kind == "ConfigMap" and key.name == "inferenceservice-config":
            try:
                return get_field(json.loads(str(get_field(manifest, "data", "deploy"))), "defaultDeploymentMode")
            except ValueError:
                return None
    return None


def _check_annotations(
    manifest: KubernetesObject, path: FieldPath, environment: WorkloadEnvironment
) -> Iterator[Violation]:
    for violation in check_template_annotations(get_mapping(manifest, *path), environment):
        yield violation.with_prefix(*path)


def _check_request_limits(
    spec: KubernetesObject, timeout_field: str, environment: WorkloadEnvironment
) -> Iterator[Violation]:
    config = environment.serving_config
    if config is None:  # The limits of the cluster's own installation are unknown.
        return
    min_concurrency = 1 if get_config_value(config, "defaults", "allow-container-concurrency-zero") == 0 else 0
    for field, minimum, limit_key, code in (
        (timeout_field, 0, "max-revision-timeout-seconds", "timeout-above-maximum"),
        ("containerConcurrency", min_concurrency, "container-concurrency-max-limit", "invalid-concurrency"),
    ):
        value = spec.get(field)
        limit = get_config_value(config, "defaults", limit_key)
        if isinstance(value, int) and limit is not None and not minimum <= value <= limit:
            message = f"{field} is {value}, but Serving allows {minimum} to {limit_key} ({limit})"
            hint = f"Correct the value, or set `{limit_key}` under knative.serving.spec.config.defaults."
            yield Violation((field,), message, hint, code)


def _check_revision_name(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    name = get_field(manifest, *_REVISION_NAME_PATH)
    if not name or not isinstance(name, str):
        return
    metadata = manifest["metadata"]
    prefix = f"{metadata['name']}-"
    if not name.startswith(prefix) or not SERVICE_NAME_PATTERN.fullmatch(name):
        hint = f"Start it with `{prefix}`, and use up to 63 lower-case letters, digits and dashes."
        yield Violation(_REVISION_NAME_PATH, f"{name!r} is not a valid revision name", hint, "invalid-revision-name")
        return
    # Only an object whose name is a prefix of the revision name can have the same revision name.
    other_names = [name[:index] for index, character in enumerate(name) if character == "-"]
    other_names.remove(metadata["name"])
    for other_name in other_names:
        for group_kind in (KNATIVE_SERVICE, KNATIVE_CONFIGURATION):
            other_key = ObjectKey(*group_kind, metadata.get("namespace", ""), other_name)
            if get_field(context.manifests.get(other_key), *_REVISION_NAME_PATH) == name:
                message = f"{other_key} also names its revision {name}"
                yield Violation(_REVISION_NAME_PATH, message, "Rename one of the two.", "reused-revision-name")


def _check_traffic_target(path: FieldPath, target: KubernetesObject, is_service: bool) -> Iterator[Violation]:
    has_revision = bool(target.get("revisionName"))
    has_configuration = bool(target.get("configurationName"))
    if is_service and has_configuration:
        message = "a Service's traffic cannot name a configuration"
        yield Violation((*path, "configurationName"), message, "Remove the field.", "invalid-traffic")
    elif not is_service and has_revision == has_configuration:
        message = "expected exactly one of revisionName and configurationName"
        yield Violation(path, message, "Set one of the two fields.", "invalid-traffic")
    if target.get("latestRevision") is has_revision:
        message = "latestRevision must be false with a revisionName, and true without one"
        yield Violation((*path, "latestRevision"), message, "Remove the field.", "invalid-traffic")
    if target.get("url"):
        yield Violation((*path, "url"), "only the status may contain a url", "Remove the field.", "invalid-traffic")
