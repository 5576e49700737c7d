"""Validation of the Knative settings in the contents and the site."""

from collections.abc import Iterator

from sealift.config.contents import Knative, Multicluster
from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.core.versions import parse_version
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.serialization import check_values
from sealift.kubernetes.violation import Violation
lazy from sealift.config.site import IngressConfig

# These fields of a spec select the manifests to install, and so the images that the lock must pin.
_HINTS_BY_UNSUPPORTED_FIELD = {
    "version": "Set `version` beside `spec`.",
    "manifests": "Choose a version that the operator supports.",
    "additionalManifests": "Put those manifests under workloads/.",
    "security": "Put Security Guard's manifests under workloads/.",
    "clusterProfileRef": "Set `sealift:hub` in the spoke's site.",
}
_CHART_VOLUME_NAME = "access-config"
_MAX_VOLUME_NAME_LENGTH = 63


def validate_knative_contents(document: Document, knative: Knative) -> Iterator[Finding]:
    """Yield a finding, located in the contents `document`, for each unsupported setting in `knative`."""
    for violation in _check_knative(knative):
        yield violation.with_prefix("knative").to_finding(document)


def validate_ingress_config(document: Document, ingress_name: str, config: IngressConfig) -> Iterator[Finding]:
    """Yield a finding, located in the site `document`, for each setting that does not fit `ingress_name`."""
    for violation in _check_ingress_config(ingress_name, config):
        yield violation.with_prefix("config", "sealift:ingress").to_finding(document)


def _check_knative(knative: Knative) -> Iterator[Violation]:
    if knative.serving:
        for violation in _check_component_spec(knative.serving.spec, "ingress", "knative.serving.ingress"):
            yield violation.with_prefix("serving", "spec")
    if knative.eventing:
        for violation in _check_component_spec(knative.eventing.spec, "source", "knative.eventing.sources"):
            yield violation.with_prefix("eventing", "spec")
    yield from check_values(knative.operator.values, ("operator", "values"))

    if knative.serving and knative.serving.ingress == "gateway-api" and parse_version(knative.version) < (1, 22):
        message = f"operator {knative.version} has no gateway-api ingress"
        yield Violation(("serving", "ingress"), message, "Use operator 1.22 or later.", "unsupported-ingress")
    if knative.operator.multicluster:
        for violation in _check_multicluster(knative.operator.multicluster, knative.version):
            yield violation.with_prefix("operator", "multicluster")


def _check_component_spec(spec: KubernetesObject, extension_field: str, extension_setting: str) -> Iterator[Violation]:
    """Check a user's `spec`. Its `extension_field` may not enable anything: `extension_setting` does that."""
    yield from check_values(spec)
    for field in sorted(spec.keys() & _HINTS_BY_UNSUPPORTED_FIELD):
        message = f"spec.{field} is not supported: it can select images that are not in lock.yaml"
        yield Violation((field,), message, _HINTS_BY_UNSUPPORTED_FIELD[field], "unsupported-spec-field")
    for field in ("config", extension_field):
        sections = spec.get(field) or {}
        if not isinstance(sections, dict) or not all(isinstance(value, dict | None) for value in sections.values()):
            hint = "Indent the keys and values below each name."
            yield Violation((field,), "expected a mapping from names to mappings", hint, "wrong-type")
        elif field == extension_field and any(get_field(value, "enabled") is not None for value in sections.values()):
            message = f"`enabled` is not supported in spec.{field}: it can select images that are not in lock.yaml"
            hint = f"Remove `enabled`, and use {extension_setting}."
            yield Violation((field,), message, hint, "unsupported-enabled-flag")


def _check_multicluster(multicluster: Multicluster, operator_version: str) -> Iterator[Violation]:
    has_nested_command = any("/" in provider.command.strip("/") for provider in multicluster.providers)
    if parse_version(operator_version) < (1, 22):
        message = f"operator {operator_version} cannot manage spokes"
        yield Violation((), message, "Use operator 1.22 or later.", "unsupported-multicluster")
    elif parse_version(operator_version) < (1, 23) and has_nested_command:
        message = "the 1.22 chart supports only a plugin command in the root directory of its image"
        yield Violation((), message, "Use operator 1.23 or later.", "unsupported-plugin-path")

    volume_names = {_CHART_VOLUME_NAME}
    for index, provider in enumerate(multicluster.providers):
        name = provider.name
        if name in volume_names or "." in name or len(name) > _MAX_VOLUME_NAME_LENGTH:
            message = f"the chart names a volume after each provider, and {name!r} is in use, too long or has a dot"
            hint = f"Give each provider a unique name of up to {_MAX_VOLUME_NAME_LENGTH} characters without dots."
            yield Violation(("providers", index, "name"), message, hint, "invalid-provider-name")
        volume_names.add(name)


def _check_ingress_config(ingress_name: str, config: IngressConfig) -> Iterator[Violation]:
    hint = f"Remove the setting, and configure the gateway of {ingress_name} itself."
    if config.service_type and ingress_name != "kourier":
        message = f"serviceType applies only to the ingress kourier, not to {ingress_name}"
        yield Violation(("serviceType",), message, hint, "unsupported-ingress-setting")
    if config.tls_secret and ingress_name not in ("kourier", "contour"):
        message = f"tlsSecret applies only to the ingresses kourier and contour, not to {ingress_name}"
        yield Violation(("tlsSecret",), message, hint, "unsupported-ingress-setting")
    if config.gateways and ingress_name != "gateway-api":
        message = f"gateways applies only to the ingress gateway-api, not to {ingress_name}"
        yield Violation(("gateways",), message, "Remove the setting.", "unsupported-ingress-setting")
    if not config.gateways and ingress_name == "gateway-api":
        hint = "Set `external` and `local`, each with `class` and `gateway`."
        yield Violation(("gateways",), "the ingress gateway-api requires gateways", hint, "missing-gateways")
