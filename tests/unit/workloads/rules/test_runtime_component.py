"""Rules for RuntimeComponents and RuntimeOperations."""

import pytest

from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    build_environment,
    format_manifest,
    format_runtime_component,
    list_fields_and_codes,
    validate_manifest_text,
)

KNATIVE_MODE = "createKnativeService: true, "
AUTOSCALING_ANNOTATION = "annotations: {autoscaling.knative.dev/min-scale: '1'}"


@pytest.mark.parametrize("rco_version", [LEGACY_RCO, CURRENT_RCO])
@pytest.mark.parametrize(
    ("spec", "field", "code"),
    [
        (KNATIVE_MODE + "resources: {limits: {nvidia.com/gpu: 1}}", "resources", "dropped-in-knative-mode"),
        (KNATIVE_MODE + "replicas: 0", "replicas", "dropped-in-knative-mode"),
        (KNATIVE_MODE + "statefulSet: {}", "statefulSet", "dropped-in-knative-mode"),
        (KNATIVE_MODE + "sidecarContainers: [{name: a, image: b}]", "sidecarContainers", "dropped-in-knative-mode"),
        (KNATIVE_MODE + "service: {portName: web}", "service.portName", "invalid-port-name"),
        (KNATIVE_MODE + "volumes: [{name: a, hostPath: {path: /}}]", "volumes[0].hostPath", "feature-unavailable"),
        (
            KNATIVE_MODE + "env: [{name: A, valueFrom: {fieldRef: {fieldPath: a}}}]",
            "env[0].valueFrom.fieldRef",
            "feature-unavailable",
        ),
        ("serviceAccountName: unmanaged, pullSecret: vendor", "pullSecret", "ignored-pull-secret"),
        ("statefulSet: {storage: {mountPath: /data}}", "statefulSet.storage.size", "storage-size"),
        ("statefulSet: {storage: {size: 2GB}}", "statefulSet.storage.size", "storage-size"),
        ("autoscaling: {}, resources: {requests: {cpu: 1}}", "autoscaling.maxReplicas", "missing-max-replicas"),
        (
            "autoscaling: {minReplicas: 3, maxReplicas: 2}, resources: {limits: {cpu: 1}}",
            "autoscaling.minReplicas",
            "invalid-replica-bounds",
        ),
        ("autoscaling: {maxReplicas: 2}", "autoscaling", "missing-cpu-request"),
        ("applicationVersion: 1.0+build", "applicationVersion", "invalid-label-value"),
        ("pullPolicy: always", "pullPolicy", "invalid-enum-value"),
        ("service: {type: Nodeport}", "service.type", "invalid-enum-value"),
        ("route: {termination: Edge}", "route.termination", "invalid-enum-value"),
        ("expose: true, route: {pathType: Exact}", "route.path", "invalid-ingress-path"),
        ("expose: true, route: {path: api}", "route.path", "invalid-ingress-path"),
        ("sidecarContainers: [{name: app, image: b}]", "sidecarContainers[0].name", "container-named-app"),
        ("resources: {requests: {nvidia.com/gpu: 1}}", "resources.requests.nvidia.com/gpu", "gpu-without-limit"),
        ("env: [{name: A, value: '${sealift:secrets.a}'}]", "env[0].value", "misplaced-secret-reference"),
    ],
)
def test_validation_rejects_a_spec_that_fails_under_both_operators(tmp_path, rco_version, spec, field, code):
    text = format_runtime_component(spec, rco_version)
    findings = validate_manifest_text(tmp_path, text, build_environment(rco_version))
    assert list_fields_and_codes(findings) == [(f"spec.{field}", code)]


@pytest.mark.parametrize(
    ("text", "field", "code"),
    [
        (format_runtime_component(rco_version=LEGACY_RCO), "apiVersion", "legacy-api-version"),
        (format_runtime_component("manageTLS: null"), "spec.manageTLS", "managed-tls"),
        (
            format_runtime_component("serviceAccount: {name: a}, serviceAccountName: b"),
            "spec.serviceAccountName",
            "service-account-mismatch",
        ),
        (format_runtime_component() + format_manifest("v1", "Service", "web"), "metadata.name", "child-name-conflict"),
        (
            format_runtime_component("applicationName: a", metadata="labels: {app.kubernetes.io/part-of: b}"),
            "metadata.labels.app.kubernetes.io/part-of",
            "part-of-label",
        ),
        (
            format_manifest("rc.app.stacks/v1", "RuntimeOperation", "a", "spec: {podName: Pod_Name}"),
            "spec.podName",
            "invalid-pod-name",
        ),
    ],
)
def test_validation_rejects_a_manifest_that_fails_under_the_current_operator(tmp_path, text, field, code):
    assert list_fields_and_codes(validate_manifest_text(tmp_path, text)) == [(field, code)]


@pytest.mark.parametrize(
    ("spec", "metadata", "field", "code"),
    [
        ("serviceAccountName: web", "", "spec.serviceAccountName", "service-account-deleted"),
        ("pullSecret: 'a,b'", "", "spec.pullSecret", "pull-secret-list"),
        (
            KNATIVE_MODE,
            AUTOSCALING_ANNOTATION,
            "metadata.annotations.autoscaling.knative.dev/min-scale",
            "misplaced-autoscaling-annotation",
        ),
    ],
)
def test_validation_rejects_a_manifest_that_fails_under_the_legacy_operator(tmp_path, spec, metadata, field, code):
    text = format_runtime_component(spec, LEGACY_RCO, metadata=metadata)
    findings = validate_manifest_text(tmp_path, text, build_environment(LEGACY_RCO))
    assert list_fields_and_codes(findings) == [(field, code)]


@pytest.mark.parametrize(
    "text",
    [
        format_runtime_component("manageTLS: true"),
        format_runtime_component("manageTLS: null, service: {certificateSecretRef: tls}"),
        format_runtime_component(KNATIVE_MODE + "manageTLS: null, resources: {}", metadata=AUTOSCALING_ANNOTATION),
        format_runtime_component("serviceAccountName: web"),
        format_runtime_component("autoscaling: {maxReplicas: 2, targetMemoryUtilizationPercentage: 70}"),
        format_runtime_component("serviceAccountName: managed, pullSecret: vendor")
        + format_manifest("v1", "ServiceAccount", "managed"),
    ],
)
def test_validation_accepts_valid_boundary_cases(tmp_path, text):
    assert validate_manifest_text(tmp_path, text) == []


@pytest.mark.parametrize("namespace", ["ops", "shop", "other"])
@pytest.mark.parametrize(
    ("watch", "watched_namespaces"), [("all", {"ops", "shop", "other"}), ("own", {"ops"}), ("shop", {"shop"})]
)
def test_validation_accepts_only_watched_namespaces(tmp_path, watch, watched_namespaces, namespace):
    text = format_runtime_component(metadata=f"namespace: {namespace}")
    findings = validate_manifest_text(tmp_path, text, build_environment(watch=watch, namespace="ops"))
    expected_codes = [] if namespace in watched_namespaces else ["unwatched-namespace"]
    assert [finding.code for finding in findings] == expected_codes
