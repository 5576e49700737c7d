"""Validation of built-in kinds, and of custom resources whose CRD is among the workloads."""

import subprocess
import sys

import pytest
from kubernetes import client

from sealift.kubernetes.built_in_types import get_field_types, get_model_names
from tests.support.webhook_cases import SIZE_CASES, format_deployment
from tests.support.workload_samples import (
    format_manifest,
    format_runtime_component,
    list_fields_and_codes,
    validate_manifest_text,
)


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("v1", "Service"),
        ("apps/v1", "Deployment"),
        ("rbac.authorization.k8s.io/v1", "Role"),
        ("events.k8s.io/v1", "Event"),
    ],
)
def test_parsed_types_equal_those_of_the_imported_model(api_version, kind):
    group, _, version = api_version.rpartition("/")
    model_name = get_model_names(group, version)[kind]
    model = getattr(client, model_name)
    assert get_field_types(model_name) == {
        model.attribute_map[name]: type_name for name, type_name in model.openapi_types.items()
    }


def test_reading_types_does_not_import_the_kubernetes_package():
    program = (
        "import sys; from sealift.kubernetes.built_in_types import get_field_types;"
        "assert get_field_types('V1Pod') and 'kubernetes' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (format_deployment("replica: 2"), "replicas?"),
        (format_deployment(container="ImagePullPolicy: Always"), "imagePullPolicy?"),
        (format_deployment("tolerations: []"), "template.spec"),
        (format_deployment(api_version="apps/v1beta2"), "apps/v1`"),
    ],
)
def test_hint_names_the_correction(tmp_path, text, hint):
    (finding,) = validate_manifest_text(tmp_path, text)
    assert hint in finding.hint


@pytest.mark.parametrize(
    "text",
    [
        format_deployment(pod="quantumScheduling: {mode: a}", container="restartPolicyOverrides: []"),
        format_manifest("networking.k8s.io/v1alpha9", "ClusterRoute", "a", "spec: {a: b}"),
        format_manifest("networking.k8s.io/v1", "NetworkPolicySet", "a", "spec: {a: b}"),
        format_manifest("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "a"),
        format_manifest("gateway.networking.k8s.io/v1", "Gateway", "a", "spec: {a: b}"),
    ],
)
def test_validation_accepts_what_another_kubernetes_version_may_serve(tmp_path, text):
    assert validate_manifest_text(tmp_path, text) == []


@pytest.mark.parametrize(("text", "code"), SIZE_CASES, ids=range(len(SIZE_CASES)))
def test_size_limits_are_exact(tmp_path, text, code):
    assert [finding.code for finding in validate_manifest_text(tmp_path, text)] == ([code] if code else [])


def format_crd(spec_schema):
    schema = f"{{type: object, required: [metadata, spec], properties: {{spec: {spec_schema}}}}}"
    version = f"{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}"
    body = (
        f"spec: {{group: example.com, scope: Namespaced, names: {{kind: Zone, plural: zones}}, versions: [{version}]}}"
    )
    return format_manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "zones.example.com", body)


SIZE_SCHEMA = "{type: object, properties: {size: {type: integer}}}"
DEFAULTED_ONE_OF_SCHEMA = (
    "{type: object, properties: {type: {type: string, default: IP}},"
    " oneOf: [{properties: {type: {enum: [IP]}}}, {properties: {type: {not: {enum: [IP]}}}}]}"
)


@pytest.mark.parametrize(
    ("spec_schema", "version", "spec", "expected"),
    [
        (SIZE_SCHEMA, "v1", "{size: 1}", []),
        (SIZE_SCHEMA, "v1", "{size: a, sise: 1}", [("spec.sise", "unknown-field"), ("spec.size", "wrong-type")]),
        (SIZE_SCHEMA, "v2", "{}", [("apiVersion", "unserved-api-version")]),
        ("{type: object, properties: {metadata: {type: object}}}", "v1", "{metadata: {name: a}}", []),
        (DEFAULTED_ONE_OF_SCHEMA, "v1", "{}", []),
        ("{type: string, pattern: '^a(?i)b$'}", "v1", "aB", []),
        ("{type: text}", "v1", "a", [("kind", "invalid-crd-schema")]),
    ],
)
def test_custom_resource_is_validated_against_a_crd_among_the_workloads(tmp_path, spec_schema, version, spec, expected):
    text = format_manifest(f"example.com/{version}", "Zone", "a", f"spec: {spec}") + format_crd(spec_schema)
    assert list_fields_and_codes(validate_manifest_text(tmp_path, text)) == expected


def test_default_managed_tls_is_accepted_if_the_stack_installs_cert_manager(tmp_path):
    component = format_runtime_component().replace("manageTLS: false, ", "")
    crd = format_crd(SIZE_SCHEMA).replace("example.com", "cert-manager.io").replace("Zone", "Certificate")
    assert [finding.code for finding in validate_manifest_text(tmp_path, component)] == ["managed-tls"]
    assert validate_manifest_text(tmp_path, component + crd) == []
