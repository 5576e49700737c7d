"""Removal of null values and of the fields that a cluster wrote."""

import pytest

from tests.support.workload_samples import (
    format_manifest,
    format_runtime_component,
    load_manifest_text,
    render_single_manifest,
)

EXPORTED_COMPONENT = """
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"applicationImage":"quay.io/shop/app:1"}}'
  creationTimestamp: "2026-03-01T10:00:00Z"
  generation: 2
  managedFields: [{manager: kubectl}]
  name: web
  namespace: default
  resourceVersion: "81"
  uid: 0b0e
spec:
  applicationImage: quay.io/shop/app:1
  applicationName: web
  manageTLS: false
  pullPolicy: IfNotPresent
  resources: {}
  service: {port: 8080, type: ClusterIP}
status: {imageReference: "quay.io/shop/app:1"}
"""


def test_exported_component_renders_like_its_source(tmp_path):
    expected_manifest = render_single_manifest(tmp_path, format_runtime_component())
    assert render_single_manifest(tmp_path, EXPORTED_COMPONENT) == expected_manifest


@pytest.mark.parametrize(
    ("api_version", "kind", "metadata", "spec", "expected_spec"),
    [
        ("v1", "Service", "uid: u", "{clusterIP: 10.0.0.9, clusterIPs: [10.0.0.9]}", {}),
        ("v1", "Service", "uid: u", "{clusterIP: None}", {"clusterIP": "None"}),
        ("v1", "Service", "", "{clusterIP: 10.0.0.9}", {"clusterIP": "10.0.0.9"}),
        ("batch/v1", "Job", "uid: u, ownerReferences: [{uid: o}]", "{selector: {matchLabels: {a: b}}}", {}),
        (
            "v1",
            "PersistentVolumeClaim",
            "uid: u, finalizers: [f], annotations: {pv.kubernetes.io/bound-by-controller: 'yes'}",
            "{volumeName: pvc-1}",
            {},
        ),
        ("serving.knative.dev/v1", "Service", "annotations: {serving.knative.dev/creator: me}", "{}", {}),
    ],
)
def test_cluster_assigned_fields_are_removed(tmp_path, api_version, kind, metadata, spec, expected_spec):
    (document,) = load_manifest_text(tmp_path, format_manifest(api_version, kind, "a", f"spec: {spec}", metadata))
    assert document.data["metadata"] == {"name": "a", "namespace": "default"}
    assert document.data["spec"] == expected_spec


def test_null_field_is_removed(tmp_path):
    component = render_single_manifest(tmp_path, format_runtime_component("env: null"))
    assert "env" not in component["spec"]


def test_null_is_an_empty_string_in_config_map_data(tmp_path):
    config_map = render_single_manifest(tmp_path, format_manifest("v1", "ConfigMap", "c", "data: {a: }"))
    assert config_map["data"] == {"a": ""}


def test_null_is_an_empty_string_in_a_built_in_node_selector(tmp_path):
    text = format_manifest("v1", "Pod", "a", "spec: {nodeSelector: {example.com/gpu: }}")
    (document,) = load_manifest_text(tmp_path, text)
    assert document.data["spec"] == {"nodeSelector": {"example.com/gpu": ""}}


def test_null_is_removed_from_the_data_field_of_a_custom_resource(tmp_path):
    text = format_manifest("example.com/v1", "Sample", "a", "spec: {data: {count: }}")
    (document,) = load_manifest_text(tmp_path, text)
    assert document.data["spec"] == {"data": {}}
