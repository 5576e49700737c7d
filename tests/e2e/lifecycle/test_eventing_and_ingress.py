"""Eventing's sources and each ingress, with the real 1.23.0 manifests and CRDs on a real API server."""

import re
import shutil
import tarfile

import pytest
import yaml

from sandbox.objects import is_condition_true
from sealift.plan.builder import build_plan_from_files
from sealift.project.stack import Stack
from tests.support.fleets import (
    EXAMPLE_FLEET_DIRECTORY,
    GATEWAYS,
    HELLO_IMAGE,
    apply_objects,
    create_fake_crd,
    run_expecting_rejection,
    run_up,
    wait_for_crds,
)
from tests.support.tls_secrets import build_tls_secret

RELEASE_VERSION = "1.23.0"
UNREACHABLE_REGISTRY = {"url": "registry.test/knative"}
GATEWAY_SERVICES = {
    "istio": [("istio-system", "istio-ingressgateway")],
    "contour": [("contour-external", "envoy"), ("contour-internal", "envoy")],
}
SOURCES_BY_INGRESS = {
    "gateway-api": ["ceph", "github", "gitlab", "kafka", "rabbitmq", "redis"],
    "istio": ["redis"],
    "contour": [],
}


@pytest.fixture(scope="module")
def empty_cluster(start_cluster):
    return start_cluster(api_server_only=True)


@pytest.fixture(scope="module")
def cluster_with_operator_crds(start_cluster, upstream_directory):
    cluster = start_cluster(api_server_only=True)
    chart_path = upstream_directory / f"knative-operator/{RELEASE_VERSION}/knative-operator-v{RELEASE_VERSION}.tgz"
    with tarfile.open(chart_path) as chart:
        for member in chart:
            if "/templates/crds/" in member.name:
                template = chart.extractfile(member).read().decode()
                cluster.run_kubectl("create", "-f-", stdin=re.sub(r"\{\{.*?\}\}", "x", template))
    wait_for_crds(cluster)
    for namespace in ("knative-serving", "knative-eventing"):
        cluster.run_kubectl("create", "namespace", namespace)
    return cluster


def create_stack(project, name, cluster, knative_settings, **site):
    project.write_contents(name, {"knative": knative_settings})
    project.run_sealift("lock", "-s", name)
    project.configure_stack(name, cluster, None, registry=UNREACHABLE_REGISTRY, **site)


@pytest.fixture(scope="module")
def ingress_stacks(upstream_directory, fake_upstream, project, empty_cluster):
    """Create a stack for each key of `SOURCES_BY_INGRESS`, named after that ingress."""
    version = fake_upstream.publish_real_release(RELEASE_VERSION)
    for ingress, sources in SOURCES_BY_INGRESS.items():
        knative_settings = {"version": version, "serving": {"ingress": ingress}, "eventing": {"sources": sources}}
        gateways = GATEWAYS if ingress == "gateway-api" else None
        create_stack(project, ingress, empty_cluster, knative_settings, ingress={"gateways": gateways})


def apply_knative_resources(project, stack_name, cluster):
    """Apply the stack's KnativeServing and KnativeEventing, and return the specs that the API server stored."""
    plan = build_plan_from_files(Stack.load(project.path, stack_name))
    apply_objects(cluster, *(installation.resource for installation in plan.knative_installations))
    serving, eventing = cluster.get_object("knativeservings,knativeeventings")["items"]
    return serving["spec"], eventing["spec"]


@pytest.mark.usefixtures("ingress_stacks")
@pytest.mark.parametrize("ingress", SOURCES_BY_INGRESS)
def test_update_rejects_cluster_without_data_plane(project, empty_cluster, ingress):
    output = run_expecting_rejection(project, "up", "-yf", "-s", ingress, untouched=[empty_cluster])
    assert f"knative.serving.ingress: the cluster has no data plane for {ingress}" in output


@pytest.mark.usefixtures("ingress_stacks")
@pytest.mark.parametrize(("ingress", "expected_sources"), SOURCES_BY_INGRESS.items())
def test_real_crds_accept_ingress_and_sources(project, cluster_with_operator_crds, ingress, expected_sources):
    serving_spec, eventing_spec = apply_knative_resources(project, ingress, cluster_with_operator_crds)
    assert serving_spec["ingress"] == {ingress: {"enabled": True}}
    assert serving_spec["config"]["config-network"]["ingress-class"] == f"{ingress}.ingress.networking.knative.dev"
    enabled_sources = [name for name, settings in eventing_spec.get("source", {}).items() if settings["enabled"]]
    assert enabled_sources == expected_sources
    # Without a label of its own, the Redis source's Namespace deletes those of the live namespace.
    assert bool(eventing_spec.get("namespace", {}).get("labels")) == ("redis" in expected_sources)


@pytest.mark.usefixtures("ingress_stacks")
def test_real_crds_keep_gateways_and_adapter_image_overrides(project, cluster_with_operator_crds):
    serving_spec, eventing_spec = apply_knative_resources(project, "gateway-api", cluster_with_operator_crds)
    gateways = {key: yaml.safe_load(text) for key, text in serving_spec["config"]["config-gateway"].items()}
    features = {"supported-features": ["HTTPRouteRequestTimeout"]}
    assert gateways == {f"{visibility}-gateways": [gateway | features] for visibility, gateway in GATEWAYS.items()}
    adapter_variables = {"CEPH_SOURCE_RA_IMAGE", "GH_RA_IMAGE", "GL_RA_IMAGE", "RABBITMQ_RA_IMAGE"}
    assert adapter_variables < eventing_spec["registry"]["override"].keys()


@pytest.mark.usefixtures("ingress_stacks")
def test_preview_rejects_cluster_without_configured_gateway(project, cluster_with_operator_crds):
    create_fake_crd(cluster_with_operator_crds, "gateway.networking.k8s.io/v1", "Gateway")
    site = {"contents": "gateway-api", "registry": UNREACHABLE_REGISTRY, "ingress": {"gateways": GATEWAYS}}
    project.configure_stack("no-gateway", cluster_with_operator_crds, None, **site)
    output = run_expecting_rejection(project, "preview", "-s", "no-gateway")
    assert "the cluster has no Gateway eg-internal/eg-internal" in output


def test_update_rejects_kafka_source_that_is_invalid_for_cluster_version(fake_upstream, project, empty_cluster):
    version = fake_upstream.publish_module_release()
    knative_settings = {"version": version, "serving": False, "eventing": {"sources": "kafka"}}
    create_stack(project, "kafka", empty_cluster, knative_settings)
    output = run_expecting_rejection(project, "up", "-yf", "-s", "kafka", untouched=[empty_cluster])
    assert "rejects the Kafka source of Eventing 1.15" in output


@pytest.mark.stress
@pytest.mark.parametrize(
    ("ingress", "data_plane_kinds"),
    [
        ("istio", [("networking.istio.io/v1beta1", "Gateway"), ("security.istio.io/v1beta1", "PeerAuthentication")]),
        ("contour", [("projectcontour.io/v1", "TLSCertificateDelegation")]),
    ],
)
def test_serving_installs_on_existing_data_plane(
    fake_upstream, registry, start_cluster, create_project, ingress, data_plane_kinds
):
    """The operator is the sandbox's real one. The data plane consists only of its CRDs and Services."""
    cluster = start_cluster()
    project = create_project()
    for api_version, kind in data_plane_kinds:
        create_fake_crd(cluster, api_version, kind)
    fake_upstream.publish_image(HELLO_IMAGE)
    knative_settings = {"version": fake_upstream.publish_module_release(), "serving": {"ingress": ingress}}
    contents_directory = project.write_contents(ingress, {"knative": knative_settings})
    shutil.copytree(EXAMPLE_FLEET_DIRECTORY / "stacks/web/workloads", contents_directory / "workloads")
    (contents_directory / "workloads/certificate.yaml").write_text(yaml.safe_dump(build_tls_secret("*.apps.test")))
    project.run_sealift("lock", "-s", ingress)
    tls_settings = {"tlsSecret": "wildcard"} if ingress == "contour" else {}
    project.configure_stack(ingress, cluster, registry, online=True, ingress=tls_settings)
    assert "Knative would route" in run_expecting_rejection(project, "preview", "-s", ingress)
    for namespace, name in GATEWAY_SERVICES[ingress]:
        cluster.run_kubectl("create", "namespace", namespace)
        cluster.run_kubectl("create", "service", "clusterip", name, "-n", namespace, "--tcp=80")

    run_up(project, ingress)

    knative_ingress = cluster.get_object("kingress", "hello", "web")
    assert knative_ingress["metadata"]["annotations"]["networking.knative.dev/ingress.class"].startswith(f"{ingress}.")
    assert is_condition_true(knative_ingress, "Ready")
    if ingress == "contour":
        delegation = cluster.get_object("tlscertificatedelegation", "sealift", "knative-serving")
        assert delegation["spec"]["delegations"] == [{"secretName": "wildcard", "targetNamespaces": ["*"]}]
    cluster.stop()
