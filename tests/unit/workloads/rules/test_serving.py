"""The rules that mirror Serving's webhook. tests/e2e/workloads/test_webhook_parity.py checks the shared cases."""

from dataclasses import replace

import pytest

from sealift.workloads.rules.transitions import check_transition
from tests.support.webhook_cases import MANIFEST_CASES, SERVING_CONFIG, TRANSITION_CASES, format_service
from tests.support.workload_samples import (
    build_environment,
    format_manifest,
    format_runtime_component,
    list_fields_and_codes,
    render_single_manifest,
    validate_manifest_text,
)

FEATURES = {"multi-container": "enabled", "kubernetes.podspec-nodeselector": "disabled", **SERVING_CONFIG["features"]}
ENVIRONMENT = replace(build_environment(features=FEATURES), serving_config=SERVING_CONFIG, serving_version=(1, 15, 2))
KSERVE_MODE = "annotations: {serving.kserve.io/deploymentMode: %s}"
KSERVE_CONFIG = format_manifest(
    "v1", "ConfigMap", "inferenceservice-config", """data: {deploy: '{"defaultDeploymentMode": "Serverless"}'}"""
)
KSERVE_FINDINGS = [
    ("spec.predictor.nodeSelector", "feature-disabled"),
    ("spec.predictor.timeout", "timeout-above-maximum"),
]


def list_codes(tmp_path, text, environment=ENVIRONMENT):
    return [finding.code for finding in validate_manifest_text(tmp_path, text, environment)]


@pytest.mark.parametrize(("text", "code"), MANIFEST_CASES)
def test_validation_reports_exactly_the_expected_code(tmp_path, text, code):
    assert list_codes(tmp_path, text) == ([code] if code else [])


@pytest.mark.parametrize(
    ("text", "last_accepting_version", "first_denying_version"),
    [
        (format_service(container="startupProbe: {httpGet: {port: web}}"), (1, 22, 1), (1, 23, 0)),
        (format_service(template="annotations: {networking.knative.dev/visibility: a}"), (1, 18, 0), (1, 21, 0)),
    ],
)
def test_validation_depends_on_the_serving_version(tmp_path, text, last_accepting_version, first_denying_version):
    assert not list_codes(tmp_path, text, replace(ENVIRONMENT, serving_version=last_accepting_version))
    assert list_codes(tmp_path, text, replace(ENVIRONMENT, serving_version=first_denying_version))


def test_limits_of_an_unmanaged_serving_are_not_assumed(tmp_path):
    text = format_service("timeoutSeconds: 5000", template="annotations: {autoscaling.knative.dev/metric: cpu}")
    assert list_codes(tmp_path, text, replace(ENVIRONMENT, serving_config=None)) == []


@pytest.mark.parametrize(
    ("metadata", "other_text", "expected"),
    [
        (KSERVE_MODE % "Serverless", "", KSERVE_FINDINGS),
        (KSERVE_MODE % "Knative", "", KSERVE_FINDINGS),
        ("", KSERVE_CONFIG, KSERVE_FINDINGS),
        (KSERVE_MODE % "RawDeployment", KSERVE_CONFIG, []),
        ("", "", []),
    ],
)
def test_inference_service_is_checked_only_in_knative_mode(tmp_path, metadata, other_text, expected):
    body = "spec: {predictor: {nodeSelector: {a: b}, timeout: 901, model: {modelFormat: {name: onnx}}}}"
    text = format_manifest("serving.kserve.io/v1beta1", "InferenceService", "a", body, metadata) + other_text
    assert list_fields_and_codes(validate_manifest_text(tmp_path, text, ENVIRONMENT)) == expected


def test_component_values_are_checked_only_in_knative_mode(tmp_path):
    spec = "env: [{name: PORT, value: '1'}], service: {port: 9090}"
    assert list_codes(tmp_path, format_runtime_component(spec)) == []
    knative_text = format_runtime_component(f"createKnativeService: true, {spec}")
    assert list_codes(tmp_path, knative_text) == ["reserved-variable", "invalid-port"]


def test_two_services_cannot_share_a_revision_name(tmp_path):
    text = format_service(template="name: model-a-1")
    assert list_codes(tmp_path, text + text.replace("name: model,", "name: model-a,")) == ["reused-revision-name"] * 2


@pytest.mark.parametrize("value", ["a", "7", "[a]", "[[a]]", "{a: b}", "[{a: b}]", "true"])
def test_validation_survives_any_type_in_any_field(tmp_path, value):
    probe = f"{{httpGet: {value}, periodSeconds: {value}}}"
    fields = ("name", "env", "envFrom", "ports", "volumeMounts", "livenessProbe")
    container = ", ".join(f"{field}: {value}" for field in fields) + f", readinessProbe: {probe}"
    pod = f"volumes: {value}, initContainers: {value}, timeoutSeconds: {value}, nodeSelector: {{a: b}}"
    template = f"name: {value}, annotations: {{autoscaling.knative.dev/min-scale: {value}}}"
    traffic = f"traffic: [{value}, {{percent: {value}, tag: {value}}}]"
    assert "feature-disabled" in list_codes(tmp_path, format_service(pod, container, template=template, spec=traffic))


def format_broker(config):
    return format_manifest("eventing.knative.dev/v1", "Broker", "a", f"spec: {{config: {{{config}}}}}")


def format_trigger(spec):
    return format_manifest("eventing.knative.dev/v1", "Trigger", "a", f"spec: {{{spec}}}")


@pytest.mark.parametrize(
    ("old_text", "new_text", "code"),
    [
        *TRANSITION_CASES,
        (format_trigger("broker: a"), format_trigger("broker: b"), "immutable-knative-field"),
        (format_trigger("broker: a"), format_trigger("broker: a, filter: {}"), None),
        (format_broker("name: a"), format_broker("name: b"), "immutable-knative-field"),
        (format_broker("name: a"), format_broker("name: a, namespace: default"), None),
    ],
)
def test_transition_reports_exactly_the_expected_code(tmp_path, old_text, new_text, code):
    old_manifest, new_manifest = (render_single_manifest(tmp_path, text, ENVIRONMENT) for text in (old_text, new_text))
    assert [violation.code for violation in check_transition(old_manifest, new_manifest)] == ([code] if code else [])


def test_named_revision_with_unknown_defaults_cannot_be_updated(tmp_path):
    environment = replace(ENVIRONMENT, features={"secure-pod-defaults": "enabled"})
    texts = (format_service(template="name: model-a", metadata=labels) for labels in ("", "labels: {a: b}"))
    old_manifest, new_manifest = (render_single_manifest(tmp_path, text, environment) for text in texts)
    assert not any(check_transition(old_manifest, old_manifest))
    assert [violation.code for violation in check_transition(old_manifest, new_manifest)] == ["reused-revision-name"]
