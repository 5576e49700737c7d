"""The program installs the sample of each feature on a real API server, with each operator version's real CRDs."""

import base64
import json
import re
from types import SimpleNamespace

import pytest

from sandbox.objects import is_condition_true
from sandbox.processes import wait_until
from sealift.core.fields import get_field, iter_leaves
from sealift.kubernetes.quantity import parse_quantity
from sealift.workloads.loader import load_workloads
from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    SAMPLE_IMAGES,
    copy_samples,
    format_knative_service,
    list_pull_secret_names,
)

PASSWORD = "correct horse battery"
MIRROR_PULL_SECRET = "knative-registry-creds"
SAMPLE_GROUPS = {LEGACY_RCO: ["components", "inference"], CURRENT_RCO: ["components", "inference", "newer", "eventing"]}


@pytest.fixture(scope="module", params=[LEGACY_RCO, CURRENT_RCO])
def installation(request, upstream_directory, fake_upstream, registry, start_cluster, create_project):
    """The stack `shop` after its first update. Only the stack with the current operator has Eventing."""
    rco_version = fake_upstream.publish_rco(request.param)
    has_eventing = rco_version == CURRENT_RCO
    cluster = start_cluster()
    project = create_project()
    for image in SAMPLE_IMAGES:
        fake_upstream.publish_image(image)
    contents = {
        "knative": {"version": fake_upstream.publish_module_release(), "preset": "runai", "eventing": has_eventing},
        "runtimeComponents": {"version": rco_version, "defaultHostname": "apps.test"},
    }
    contents_directory = project.write_contents("shop", contents)
    copy_samples(contents_directory / "workloads", SAMPLE_GROUPS[rco_version], rco_version)
    project.run_sealift("lock", "-s", "shop")
    ingress = {"domain": "kn.test", "serviceType": "NodePort", "tlsSecret": "wildcard"}
    project.configure_stack("shop", cluster, registry, online=True, ingress=ingress)
    project.run_pulumi("config", "set", "--secret", "--path", "sealift:secrets.database", stdin=PASSWORD)
    update_output = project.run_pulumi("up", "--yes", "--skip-preview", "--diff").stdout
    yield SimpleNamespace(has_eventing=has_eventing, cluster=cluster, project=project, update_output=update_output)
    cluster.stop()


def get_first_container(cluster, kind, name, namespace):
    return cluster.get_object(kind, name, namespace)["spec"]["template"]["spec"]["containers"][0]


def list_shop_names(cluster, kind):
    return {live_object["metadata"]["name"] for live_object in cluster.get_object(kind, namespace="shop")["items"]}


def list_account_pull_secrets(cluster, name, namespace):
    return list_pull_secret_names(cluster.get_object("serviceaccount", name, namespace))


def test_api_server_keeps_every_field_of_every_component(installation):
    project_root = installation.project.path
    documents = load_workloads(project_root / "stacks" / "shop" / "workloads", project_root)
    manifests = [document.data for document in documents if document.data["kind"] == "RuntimeComponent"]
    live_components = installation.cluster.get_object("runtimecomponents")["items"]
    live_components_by_name = {component["metadata"]["name"]: component for component in live_components}
    assert len(manifests) >= 10
    assert len(live_components_by_name) == len(manifests)
    for manifest in manifests:
        name = manifest["metadata"]["name"]
        for path, value in iter_leaves(manifest):
            if value in SAMPLE_IMAGES or path == ("spec", "pullSecret"):  # sealift rewrites these fields.
                continue
            live_value = get_field(live_components_by_name[name], *path)
            if quantity := parse_quantity(value):
                assert parse_quantity(live_value) == quantity, (name, path)
            else:
                assert live_value == value, (name, path)


def test_every_pod_pulls_from_the_mirror_by_digest(installation, registry):
    cluster = installation.cluster
    pulls = [pull for pull in cluster.list_pulls() if pull.pod.startswith(("shop/", "ai/"))]
    assert {pull.outcome for pull in pulls} == {"pulled"}
    repositories = {re.fullmatch(rf"{registry.host}/mirror/(.*)@sha256:\w+", pull.image)[1] for pull in pulls}
    assert repositories == {"shop/app", "shop/tools", "shop/model", "knative-releases/knative.dev/serving/cmd/queue"}
    job_spec = cluster.get_object("cronjob", "evaluate", "ai")["spec"]["jobTemplate"]["spec"]
    assert job_spec["template"]["spec"]["containers"][0]["image"].startswith(f"{registry.host}/mirror/shop/tools@")


def test_operator_creates_the_children_of_each_component(installation):
    cluster = installation.cluster
    assert list_shop_names(cluster, "statefulsets") - {"hardened"} == {"ordered", "ledger", "archive"}
    assert list_shop_names(cluster, "ksvc") == {"search", "reports"}
    assert list_shop_names(cluster, "ingresses.networking.k8s.io") == {"ports", "secure"}
    assert list_shop_names(cluster, "pvc") >= {"uploads", "pvc-ledger-0", "books-archive-0"}
    assert cluster.get_object("deployment", "settings", "shop")["status"]["availableReplicas"] == 2


def test_service_accounts_get_the_mirror_pull_secret_and_keep_the_others(installation):
    cluster = installation.cluster
    assert list_account_pull_secrets(cluster, "reporter", "shop") == [
        "partner-creds",
        "vendor-creds",
        MIRROR_PULL_SECRET,
    ]
    assert list_account_pull_secrets(cluster, "vendor", "shop") == ["vendor-creds", MIRROR_PULL_SECRET]
    assert list_account_pull_secrets(cluster, "default", "ai") == [MIRROR_PULL_SECRET]


def test_knative_service_keeps_its_gpu_limit(installation):
    container = get_first_container(installation.cluster, "deployment", "model-00001-deployment", "ai")
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "1"}


def test_urls_are_exported_and_an_unexposed_knative_component_is_private(installation):
    outputs = json.loads(installation.project.run_pulumi("stack", "output", "--json").stdout)
    expected_urls = {
        "shop/ports": "http://ports-shop.apps.test",
        "shop/secure": "https://pay.shop.test",
        "shop/settings": "http://settings.shop.svc:8080",
        "shop/search": "https://search-shop.kn.test",
        "shop/reports": "http://reports.shop.svc.cluster.local",
        "ai/model": "https://model-ai.kn.test",
    }
    assert {name: outputs["sealift"]["urls"].get(name) for name in expected_urls} == expected_urls


def test_kourier_gets_the_service_type_and_certificate_of_the_site(installation):
    cluster = installation.cluster
    assert cluster.get_object("service", "kourier", "knative-serving")["spec"]["type"] == "NodePort"
    variables = get_first_container(cluster, "deployment", "net-kourier-controller", "knative-serving")["env"]
    assert {"name": "CERTS_SECRET_NAME", "value": "wildcard"} in variables
    assert {"name": "CERTS_SECRET_NAMESPACE", "value": "knative-serving"} in variables


def test_certificate_is_written_before_serving(installation):
    writes = [(write.resource, write.name) for write in installation.cluster.list_writes()]
    assert writes.index(("secrets", "wildcard")) < writes.index(("knativeservings", "knative-serving"))


def test_site_secret_reaches_the_cluster_but_not_the_state_or_output(installation):
    encoded_password = base64.b64encode(PASSWORD.encode()).decode()
    assert installation.cluster.get_object("secret", "database", "shop")["data"]["password"] == encoded_password
    state = installation.project.run_pulumi("stack", "export").stdout
    for secret_text in (PASSWORD, encoded_password):
        assert secret_text not in state
        assert secret_text not in installation.update_output


def test_eventing_resources_are_ready_if_eventing_is_enabled(installation):
    cluster = installation.cluster
    if not installation.has_eventing:
        assert "eventing.knative.dev" not in cluster.run_kubectl("api-versions")
        return
    live_objects = cluster.get_object("brokers,triggers,pingsources,apiserversources", namespace="events")["items"]
    assert len(live_objects) == 4
    for live_object in live_objects:
        assert is_condition_true(live_object, "Ready")
    assert list_account_pull_secrets(cluster, "watcher", "events") == [MIRROR_PULL_SECRET]


def test_second_update_writes_nothing_while_a_service_is_scaled_to_zero(installation):
    cluster = installation.cluster
    cluster.run_kubectl("scale", "deployment", "model-00001-deployment", "--namespace=ai", "--replicas=0")
    wait_until(lambda: not cluster.get_object("pods", namespace="ai")["items"], "the pod to terminate", 60)
    audit_position = cluster.get_audit_position()
    installation.project.run_pulumi("up", "--yes", "--skip-preview", "--refresh")
    assert cluster.list_writes(audit_position) == []


def test_status_prints_dns_instructions(installation):
    assert "wildcard DNS for *.kn.test" in installation.project.run_sealift("status", "-s", "shop").stdout


def test_status_reports_an_unmanaged_namespace_without_a_pull_secret(installation, registry):
    cluster = installation.cluster
    cluster.run_kubectl("create", "namespace", "runai-later")
    image = get_first_container(cluster, "ksvc", "model", "ai")["image"]
    unmanaged_service = format_knative_service(metadata="namespace: runai-later", image=image)
    cluster.run_kubectl("create", "-f", "-", stdin=unmanaged_service)
    result = installation.project.run_sealift("status", "-s", "shop", check=False)
    cluster.run_kubectl("delete", "--wait=false", "-f", "-", stdin=unmanaged_service)
    assert result.returncode == 1
    assert re.search(r"namespace runai-later: .*queue-proxy.*: model\n", result.stdout)
    assert f"the registry {registry.host}, the user {registry.username}" in result.stdout
