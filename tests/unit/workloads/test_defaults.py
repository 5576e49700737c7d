"""The values that sealift sets in RuntimeComponents and Knative Services."""

import pytest

from sealift.core.fields import get_field
from sealift.workloads.defaults import ROLLOUT_ANNOTATION
from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    build_environment,
    format_knative_service,
    format_runtime_component,
    render_single_manifest,
)

VISIBILITY_LABEL = "networking.knative.dev/visibility"


def get_rollout_hash(tmp_path, spec, metadata=""):
    component = render_single_manifest(tmp_path, format_runtime_component(spec, metadata=metadata))
    return component["metadata"]["annotations"][ROLLOUT_ANNOTATION]


@pytest.mark.parametrize(
    ("spec", "expected_label"), [("", "cluster-local"), ("expose: false", "cluster-local"), ("expose: true", None)]
)
def test_unexposed_knative_component_is_private_under_the_legacy_operator(tmp_path, spec, expected_label):
    text = format_runtime_component(f"createKnativeService: true, {spec}", LEGACY_RCO)
    component = render_single_manifest(tmp_path, text, build_environment(LEGACY_RCO))
    assert get_field(component, "metadata", "labels", VISIBILITY_LABEL) == expected_label


def test_legacy_visibility_label_makes_a_service_private(tmp_path):
    text = format_knative_service(metadata="labels: {serving.knative.dev/visibility: cluster-local}")
    service = render_single_manifest(tmp_path, text)
    assert service["metadata"]["labels"][VISIBILITY_LABEL] == "cluster-local"


@pytest.mark.parametrize(
    ("rco_version", "route", "expected_route"),
    [
        (LEGACY_RCO, "{}", {"pathType": "ImplementationSpecific", "host": "web-default.apps.test"}),
        (CURRENT_RCO, "{pathType: Prefix, host: a.test}", {"pathType": "Prefix", "path": "/", "host": "a.test"}),
    ],
)
def test_route_gets_the_fields_that_an_ingress_requires(tmp_path, rco_version, route, expected_route):
    text = format_runtime_component(f"expose: true, route: {route}", rco_version)
    component = render_single_manifest(tmp_path, text, build_environment(rco_version, defaultHostname="apps.test"))
    assert component["spec"]["route"] == expected_route


def test_defaults_do_not_disable_tls_or_the_network_policy(tmp_path):
    component = render_single_manifest(tmp_path, format_runtime_component("manageTLS: true"))
    assert component["spec"]["manageTLS"] is True
    assert "networkPolicy" not in component["spec"]


def test_service_account_mapping_gets_the_service_account_name(tmp_path):
    text = format_runtime_component("serviceAccount: {}, serviceAccountName: runner")
    assert render_single_manifest(tmp_path, text)["spec"]["serviceAccount"] == {"name": "runner"}


@pytest.mark.parametrize("spec", ["env: [{name: A}]", "service: {port: 81}"])
def test_rollout_hash_changes_with_pod_fields(tmp_path, spec):
    assert get_rollout_hash(tmp_path, spec) != get_rollout_hash(tmp_path, "")


@pytest.mark.parametrize(
    "spec",
    [
        "replicas: 3, expose: true",
        "service: {type: NodePort, port: 80, targetPort: 8080}",
        "deployment: {updateStrategy: {type: Recreate}}",
    ],
)
def test_rollout_hash_ignores_other_fields(tmp_path, spec):
    assert get_rollout_hash(tmp_path, spec) == get_rollout_hash(tmp_path, "")


def test_rollout_hash_is_stable_across_releases(tmp_path):
    """A different hash for the same manifest would restart every RuntimeComponent on an upgrade of sealift."""
    spec = "pullSecret: a, replicas: 2, env: [{name: A}]"
    assert get_rollout_hash(tmp_path, spec, "labels: {a: b}") == "5d407f7c909e5dcd"
