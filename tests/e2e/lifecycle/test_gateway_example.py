"""The example in stacks/gateway, with the real charts and fakes of their controllers. The tests share one install."""

import json
import os
import shutil

import pytest
import yaml

from sandbox import REPOSITORY_ROOT, tools
from sandbox.fakes import hub_operator, local_operator
from sealift.cluster.crds import MAX_STORED_CRD_BYTES
from sealift.kubernetes.objects import create_object
from tests.support.charts import SETTINGS_TEMPLATE, write_chart

EXAMPLE_DIRECTORY = REPOSITORY_ROOT / "stacks" / "gateway"
FAKE_CONTROLLERS = (
    "sandbox.fakes.cert_manager:FakeCertManager",
    "sandbox.fakes.cert_manager:FakeCertManagerWebhook",
    "sandbox.fakes.envoy_gateway:FakeEnvoyCertgen",
    "sandbox.fakes.envoy_gateway:FakeEnvoyGateway",
)
CERT_MANAGER_PROGRAMS = ("acmesolver", "cainjector", "controller", "startupapicheck", "webhook")
IMAGES = (
    *(f"quay.io/jetstack/cert-manager-{program}:v1.21.1" for program in CERT_MANAGER_PROGRAMS),
    "docker.io/envoyproxy/gateway:v1.7.1",
    "docker.io/envoyproxy/ratelimit:c8765e89",
    "docker.io/envoyproxy/envoy:distroless-v1.37.1",
    "docker.io/nginxinc/nginx-unprivileged:1.27",
    "ghcr.io/knative/helloworld-go:latest",
)
CERTGEN_JOB = "envoy-gateway-gateway-helm-certgen"
STARTUP_CHECK_JOB = "cert-manager-startupapicheck"
TIMEOUTS = {"operator": 120, "serving": 120, "workloads": 120}
UP = ("up", "--yes", "--skip-preview")


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(extra_controllers=FAKE_CONTROLLERS)
    cluster.override_program(hub_operator.IMAGE, *local_operator.COMMAND, cluster.directory / "system.kubeconfig")
    return cluster


@pytest.fixture(scope="module")
def project(create_project, fake_upstream, upstream_directory, cluster, registry):
    """The example, locked, bundled and installed by one `pulumi up`."""
    project = create_project()
    project.env["PATH"] += os.pathsep + str(tools.get_tool_path("helm").parent)
    shutil.copytree(EXAMPLE_DIRECTORY / "stacks", project.path / "stacks", dirs_exist_ok=True)
    contents = yaml.safe_load((project.path / "stacks/edge/contents.yaml").read_text())
    for chart in contents["charts"]:
        archive_name = f"{chart['chart'].rpartition('/')[2]}-{chart['version']}.tgz"
        fake_upstream.publish_oci_chart(chart["chart"], (upstream_directory / "charts" / archive_name).read_bytes())
    for image in IMAGES:
        fake_upstream.publish_image(image)
    fake_upstream.publish_rco(contents["runtimeComponents"]["version"])
    fake_upstream.publish_real_release(contents["knative"]["version"])
    project.write_contents("edge", contents)
    write_widget_crd(project, description="small")
    bundle_path = project.directory / "edge.tar"
    project.run_sealift("lock", "-s", "edge")
    project.run_sealift("bundle", "-s", "edge", "--no-kit", "-o", bundle_path)

    ingress = yaml.safe_load((EXAMPLE_DIRECTORY / "Pulumi.edge.yaml").read_text())["config"]["sealift:ingress"]
    project.configure_stack("edge", cluster, registry, ingress=ingress, bundle=bundle_path, timeouts=TIMEOUTS)
    project.run_pulumi(*UP)
    yield project
    project.run_pulumi("destroy", "--yes", "--skip-preview")
    assert cluster.get_object("gateways")["items"] == []  # The CRD is retained.


def write_widget_crd(project, description):
    """Write a prerequisite CRD of a size that `description` determines, and one cluster-scoped object of its kind."""
    schema = {"openAPIV3Schema": {"type": "object", "description": description}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": versions}
    crd = create_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", spec=spec)
    manifests = [crd, create_object("example.com/v1", "Widget", "one")]
    (project.path / "stacks/edge/prerequisites/widgets.yaml").write_text(yaml.safe_dump_all(manifests))


def list_written_names(cluster, audit_position=0):
    return [(write.resource, write.name) for write in cluster.list_writes(audit_position)]


def test_one_update_installs_everything_from_the_mirror(project, cluster, registry):
    report = project.run_sealift("status", "-s", "edge").stdout
    assert "Chart cert-manager v1.21.1" in report
    assert "http://hello.demo.apps.example.com" in report
    assert "tls.key" in cluster.get_object("secret", "web-svc-tls-cm", "demo")["data"]
    pulls = cluster.list_pulls()
    assert {pull.outcome for pull in pulls} == {"pulled"}
    assert [pull for pull in pulls if not pull.image.startswith(f"{registry.host}/mirror/")] == []
    assert {"eg-external", "eg-internal"} <= {pull.pod.partition("/")[0] for pull in pulls}


@pytest.mark.usefixtures("project")
def test_charts_hooks_and_manifests_precede_knative_in_order(cluster):
    expected_order = [
        ("customresourcedefinitions", "issuers.cert-manager.io"),
        ("deployments", "cert-manager"),
        ("serviceaccounts", STARTUP_CHECK_JOB),
        ("jobs", STARTUP_CHECK_JOB),
        ("customresourcedefinitions", "gateways.gateway.networking.k8s.io"),
        ("jobs", CERTGEN_JOB),
        ("deployments", "envoy-gateway"),
        ("gateways", "eg-external"),
        ("deployments", "knative-operator"),
    ]
    assert sorted(expected_order, key=list_written_names(cluster).index) == expected_order


def test_exported_state_is_under_2_mb(project):
    assert len(project.run_pulumi("stack", "export").stdout) < 2_000_000


def test_program_of_release_0_1_0_fails_before_any_write(project, cluster):
    program_file = project.path / "__main__.py"
    audit_position = cluster.get_audit_position()
    (REPOSITORY_ROOT / "tests/formats/0.1.0/project/__main__.py").copy(program_file)
    process = project.run_pulumi(*UP, check=False)
    (REPOSITORY_ROOT / "__main__.py").copy(program_file)
    assert process.returncode != 0
    assert "the program does not deploy" in process.stdout
    assert list_written_names(cluster, audit_position) == []


def test_refresh_restores_a_drifted_and_a_deleted_crd(project, cluster):
    project.run_pulumi("preview", "--diff", "--expect-no-changes")
    drifted_name, deleted_name = "issuers.cert-manager.io", "udproutes.gateway.networking.k8s.io"
    patch = json.dumps({"spec": {"names": {"categories": ["edited"]}}})
    cluster.run_kubectl("patch", "crd", drifted_name, "--type=merge", "-p", patch)
    cluster.run_kubectl("delete", "crd", deleted_name)
    report = project.run_sealift("status", "-s", "edge", check=False).stdout
    assert drifted_name in report
    assert deleted_name in report

    audit_position = cluster.get_audit_position()
    project.run_pulumi(*UP, "--refresh")
    writes = set(list_written_names(cluster, audit_position))
    assert {name for resource, name in writes if resource == "customresourcedefinitions"} == {
        drifted_name,
        deleted_name,
    }
    assert [name for resource, name in writes if resource == "jobs"] == []
    assert cluster.get_object("crd", drifted_name)["spec"]["names"]["categories"] == ["cert-manager"]


def test_upgrade_runs_only_upgrade_hooks_and_deletes_no_crd(project, cluster):
    """One update changes both charts' values, adds a chart, and moves a CRD from the state to a digest."""
    contents_file = project.path / "stacks/edge/contents.yaml"
    contents = yaml.safe_load(contents_file.read_text())
    cert_manager, envoy_gateway = contents["charts"]
    cert_manager["values"]["global"] = {"commonLabels": {"team": "platform"}}
    envoy_gateway["values"]["deployment"] = {"replicas": 2}
    write_chart(contents_file.parent / "shop", {"templates/settings.yaml": SETTINGS_TEMPLATE})
    contents["charts"].append({"name": "shop", "chart": "./shop", "namespace": "demo", "stage": "workloads"})
    write_widget_crd(project, description="x" * MAX_STORED_CRD_BYTES)
    widget_uid = cluster.get_object("widget", "one")["metadata"]["uid"]
    contents_file.write_text(yaml.safe_dump(contents))
    project.run_sealift("lock", "-s", "edge")

    audit_position = cluster.get_audit_position()
    output = project.run_pulumi(*UP).stdout
    job_writes = [write for write in cluster.list_writes(audit_position) if write.resource == "jobs"]
    assert {write.name for write in job_writes if write.verb != "delete"} == {CERTGEN_JOB}
    assert "CustomResourceDefinition issuers.cert-manager.io updated" in output
    assert cluster.get_object("crd", "issuers.cert-manager.io")["metadata"]["labels"]["team"] == "platform"
    assert cluster.get_object("widget", "one")["metadata"]["uid"] == widget_uid
    assert "x" * MAX_STORED_CRD_BYTES not in project.run_pulumi("stack", "export").stdout
    assert cluster.get_object("configmap", "sealift-chart-shop", "demo")["data"]["event"] == "install"
    project.run_sealift("status", "-s", "edge")
