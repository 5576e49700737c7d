"""Validation against the real CRDs of the Runtime Component Operator and Knative."""

import pytest

from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    build_environment,
    format_knative_service,
    format_manifest,
    format_runtime_component,
    list_fields_and_codes,
    read_upstream_crds,
    validate_manifest_text,
)


def assert_single_finding(tmp_path, rco_version, text, field, code, named_value):
    environment = build_environment(rco_version, crds=read_upstream_crds(rco_version))
    findings = validate_manifest_text(tmp_path, text, environment)
    assert list_fields_and_codes(findings) == [(field, code)]
    assert named_value in f"{findings[0].message} {findings[0].hint}"


@pytest.mark.parametrize(
    ("rco_version", "spec", "field", "code", "named_value"),
    [
        (CURRENT_RCO, "replica: 2", "replica", "unknown-field", "replicas?"),
        (CURRENT_RCO, "probes: {readiness: {httpget: {}}}", "probes.readiness.httpget", "unknown-field", "httpGet?"),
        (CURRENT_RCO, "replicas: '2'", "replicas", "wrong-type", "integer"),
        (CURRENT_RCO, "replicas: 4294967296", "replicas", "integer-out-of-range", "int32"),
        (CURRENT_RCO, "service: {nodePort: 80}", "service.nodePort", "schema-violation", "30000"),
        (CURRENT_RCO, "resources: {limits: {cpu: 0.5}}", "resources.limits.cpu", "wrong-type", "500m"),
        (CURRENT_RCO, "resources: {limits: {memory: 1GB}}", "resources.limits.memory", "invalid-quantity", "512Mi"),
        (CURRENT_RCO, "env: [{name: A}, {name: A}]", "env[1]", "duplicate-list-entry", "name"),
        (LEGACY_RCO, "route: {annotations: {redirect: true}}", "route.annotations.redirect", "wrong-type", "in quotes"),
        (LEGACY_RCO, "manageTLS: false", "manageTLS", "unknown-field", "applicationImage"),
    ],
)
def test_validation_rejects_a_spec_that_the_crd_rejects_or_prunes(
    tmp_path, rco_version, spec, field, code, named_value
):
    text = format_runtime_component(spec, rco_version)
    assert_single_finding(tmp_path, rco_version, text, f"spec.{field}", code, named_value)


@pytest.mark.parametrize(
    ("rco_version", "text", "field", "code", "named_value"),
    [
        (LEGACY_RCO, format_runtime_component(), "apiVersion", "unserved-api-version", "rc.app.stacks/v1beta2"),
        (
            LEGACY_RCO,
            format_manifest("rc.app.stacks/v1beta2", "RuntimeComponent", "a"),
            "spec.applicationImage",
            "missing-field",
            "missing",
        ),
        (
            CURRENT_RCO,
            format_manifest("rc.app.stacks/v1", "RuntimeComponents", "a"),
            "kind",
            "unknown-kind",
            "RuntimeComponent?",
        ),
        (
            CURRENT_RCO,
            format_knative_service("terminationGracePeriodSeconds: 1"),
            "spec.template.spec.terminationGracePeriodSeconds",
            "unknown-field",
            "drop",
        ),
        (
            CURRENT_RCO,
            format_manifest("sources.knative.dev/v1", "KafkaSource", "a"),
            "kind",
            "unknown-kind",
            "knative.eventing.sources",
        ),
    ],
)
def test_validation_rejects_a_manifest_that_matches_no_crd(tmp_path, rco_version, text, field, code, named_value):
    assert_single_finding(tmp_path, rco_version, text, field, code, named_value)


def test_validation_rejects_the_api_group_of_operators_before_0_8(tmp_path):
    findings = validate_manifest_text(tmp_path, format_manifest("app.stacks/v1beta1", "RuntimeComponent", "a"))
    assert list_fields_and_codes(findings) == [("apiVersion", "removed-api-group")]
