"""Rules for Knative's kinds and feature flags."""

import pytest

from tests.support.workload_samples import (
    build_environment,
    format_knative_service,
    format_manifest,
    format_runtime_component,
    list_fields_and_codes,
    validate_manifest_text,
)

MOUNT = "volumeMounts: [{name: a, mountPath: /a, readOnly: true}]"


@pytest.mark.parametrize(
    ("text", "field", "code"),
    [
        (
            format_knative_service(metadata="annotations: {autoscaling.knative.dev/min-scale: '1'}"),
            "metadata.annotations.autoscaling.knative.dev/min-scale",
            "misplaced-autoscaling-annotation",
        ),
        (
            format_knative_service(container="ports: [{name: web}]"),
            "spec.template.spec.containers[0].ports[0].name",
            "invalid-port-name",
        ),
    ],
)
def test_validation_rejects_a_service_that_the_webhook_would_reject(tmp_path, text, field, code):
    assert list_fields_and_codes(validate_manifest_text(tmp_path, text)) == [(field, code)]


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        (format_knative_service("runtimeClassName: nvidia"), "kubernetes.podspec-runtimeclassname"),
        (format_knative_service("schedulerName: runai-scheduler"), "kubernetes.podspec-schedulername"),
        (format_knative_service("volumes: [{name: a, emptyDir: {}}]", MOUNT), "kubernetes.podspec-volumes-emptydir"),
        (
            format_knative_service(
                "volumes: [{name: a, persistentVolumeClaim: {claimName: a, readOnly: true}}]", MOUNT
            ),
            "kubernetes.podspec-persistent-volume-claim",
        ),
        (
            format_knative_service(container="securityContext: {capabilities: {add: [IPC_LOCK]}}"),
            "kubernetes.containerspec-addcapabilities",
        ),
        (format_knative_service(container="ports: [{containerPort: 80}]}, {image: proxy"), "multi-container"),
        (
            format_runtime_component("createKnativeService: true, priorityClassName: high"),
            "kubernetes.podspec-priorityclassname",
        ),
    ],
)
def test_disabled_feature_is_rejected_with_the_setting_that_enables_it(tmp_path, text, flag):
    (finding,) = validate_manifest_text(tmp_path, text, build_environment(features={flag: "disabled"}))
    assert finding.code == "feature-disabled"
    assert f"`{flag}: enabled`" in finding.hint
    assert "knative.serving.spec.config.features" in finding.hint
    assert validate_manifest_text(tmp_path, text, build_environment(features={flag: "Enabled"})) == []


def test_knative_kinds_require_their_component(tmp_path):
    text = (
        format_knative_service()
        + format_runtime_component("createKnativeService: true")
        + format_manifest("eventing.knative.dev/v1", "Broker", "a")
    )
    findings = validate_manifest_text(tmp_path, text, build_environment(features=None, has_eventing=False))
    assert list_fields_and_codes(findings) == [
        ("apiVersion", "serving-disabled"),
        ("spec.createKnativeService", "serving-disabled"),
        ("apiVersion", "eventing-disabled"),
    ]
