"""The example fleet: a mirror, a hub and two spokes, on three API servers with the real 1.23.0 chart and CRDs.

The hub runs the fake operator in `sandbox.fakes.hub_operator`. To run the real one, set
SANDBOX_PROGRAMS=knative.dev/operator/cmd/operator=/path/to/operator.
"""

import hashlib
import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from sandbox.objects import is_condition_true
from sandbox.processes import wait_until
from sealift.kubernetes.objects import create_object
from tests.support.fleets import (
    GATEWAYS,
    HELLO_IMAGE,
    OCM_PROVIDER,
    SECRETREADER_PROVIDER,
    apply_objects,
    build_mirrored_registry_config,
    copy_example,
    create_fake_crd,
    edit_yaml_temporarily,
    find_unmirrored_images,
    list_object_names,
    read_example_contents,
    read_example_site,
    read_stack_contract,
    register_spoke,
    run_expecting_rejection,
    run_up,
    use_fake_hub_operator,
)


@pytest.fixture(scope="module")
def fleet(upstream_directory, fake_upstream, start_registry, start_cluster, create_project):
    """The installed fleet. The hub and `web` use the mirror's registry, and `events` has its own."""
    project = create_project()
    shared_registry = start_registry(auth="token")
    events_registry = start_registry(auth=None)
    copy_example(project, fake_upstream)
    for name in ("hub", "web", "events"):
        project.run_sealift("lock", "-s", name)
    project.configure_stack("mirror", None, shared_registry, mirrorOnly=["hub", "web"], online=True)
    run_up(project, "mirror")

    hub = start_cluster("hub")
    use_fake_hub_operator(hub)
    project.configure_stack("hub", hub, shared_registry, registry=build_mirrored_registry_config("mirror"))
    run_up(project, "hub")

    web = start_cluster("web-1")
    events = start_cluster("events-1")
    register_spoke(hub, web, "web-1", OCM_PROVIDER)
    register_spoke(hub, events, "events-1", SECRETREADER_PROVIDER)
    web_site = read_example_site("web-1") | {"registry": build_mirrored_registry_config("mirror")}
    events_site = read_example_site("events-1") | {"registry": {}, "online": True}
    project.configure_stack("web-1", web, shared_registry, **web_site)
    project.configure_stack("events-1", events, events_registry, **events_site)
    run_up(project, "web-1")
    run_up(project, "events-1")
    return SimpleNamespace(
        project=project,
        shared_registry=shared_registry,
        events_registry=events_registry,
        hub=hub,
        web=web,
        events=events,
    )


@pytest.fixture(scope="module")
def new_spoke(fleet, start_cluster):
    """The stack `web-2`, which has never been updated, and its empty cluster."""
    cluster = start_cluster("web-2", api_server_only=True)
    site = read_example_site("web-1")
    site["hub"]["clusterProfile"]["name"] = "web-2"
    site |= {"cluster": {"context": "web-2"}, "registry": build_mirrored_registry_config("mirror")}
    site_path = fleet.project.configure_stack("web-2", cluster, fleet.shared_registry, **site)
    return SimpleNamespace(cluster=cluster, site_path=site_path)


def list_deployment_namespaces(cluster):
    return {name.partition("/")[0] for name in list_object_names(cluster, "deployments")}


def wait_for_no_deployments(cluster):
    wait_until(lambda: not list_deployment_namespaces(cluster), "the deletion of the Deployments", interval_seconds=0.5)


def list_state_urns(fleet, stack_name):
    state = json.loads(fleet.project.run_pulumi("stack", "export", "-s", stack_name).stdout)
    return {resource["urn"] for resource in state["deployment"]["resources"]}


def run_rejected_update(fleet, new_spoke):
    """Return the output of `pulumi up` for `new_spoke`, which must fail before it writes to either cluster."""
    arguments = ("up", "--yes", "--skip-preview", "--stack", "web-2")
    return run_expecting_rejection(fleet.project, *arguments, untouched=[fleet.hub, new_spoke.cluster])


def override_setting(site_path, key, value):
    return edit_yaml_temporarily(site_path, lambda data: data["config"].update({f"sealift:{key}": value}))


def override_hub_settings(site_path, **settings):
    return edit_yaml_temporarily(site_path, lambda data: data["config"]["sealift:hub"].update(settings))


def test_each_component_is_installed_only_on_its_spoke(fleet):
    assert list_object_names(fleet.hub, "knativeservings") == {"knative-serving/web-1"}
    assert list_object_names(fleet.hub, "knativeeventings") == {"knative-eventing/events-1"}
    assert list_deployment_namespaces(fleet.hub) == {"knative-operator"}
    assert list_deployment_namespaces(fleet.web) == {"knative-serving", "web"}
    assert list_deployment_namespaces(fleet.events) == {"knative-eventing"}
    assert "knative-eventing/redis-controller-manager" in list_object_names(fleet.events, "statefulsets")
    assert is_condition_true(fleet.web.get_object("ksvc", "hello", "web"), "Ready")
    assert is_condition_true(fleet.events.get_object("trigger", "to-web", "events"), "Ready")


def test_each_cluster_pulls_only_from_its_registry(fleet):
    for cluster, registry in (
        (fleet.hub, fleet.shared_registry),
        (fleet.web, fleet.shared_registry),
        (fleet.events, fleet.events_registry),
    ):
        pulls = cluster.list_pulls()
        assert {pull.image.partition("/")[0] for pull in pulls} == {registry.host}
        assert {pull.outcome for pull in pulls} == {"pulled"}
    assert find_unmirrored_images(fleet.web, "knative-serving") == set()
    assert find_unmirrored_images(fleet.events, "knative-eventing") == set()
    ca = fleet.web.get_object("configmap", "sealift-registry-ca", "knative-serving")["data"]["ca.crt"]
    assert ca == fleet.shared_registry.ca_file.read_text()


def test_spoke_does_not_mirror_the_operator_images(fleet):
    images = read_stack_contract(fleet.project, "events-1")["images"]
    assert [image for image in images if "/operator/" in image] == []


def test_hub_operator_mounts_both_plugins_from_the_mirror(fleet):
    pod_spec = fleet.hub.get_object("deployment", "knative-operator", "knative-operator")["spec"]["template"]["spec"]
    image_volumes = [volume for volume in pod_spec["volumes"] if "image" in volume]
    repositories = {volume["name"]: volume["image"]["reference"].partition("@sha256:")[0] for volume in image_volumes}
    assert repositories == {
        OCM_PROVIDER: f"{fleet.shared_registry.host}/mirror/open-cluster-management/cp-creds",
        SECRETREADER_PROVIDER: f"{fleet.shared_registry.host}/mirror/cluster-inventory-api/secretreader",
    }


def test_cluster_profile_crd_is_written_before_the_operator(fleet):
    writes = [(write.resource, write.name) for write in fleet.hub.list_writes()]
    crd_index = writes.index(("customresourcedefinitions", "clusterprofiles.multicluster.x-k8s.io"))
    assert crd_index < writes.index(("deployments", "knative-operator"))


def test_contracts_and_status_describe_the_hub_and_the_spoke(fleet):
    assert read_stack_contract(fleet.project, "hub")["knative"] == {
        "operator": "1.23.0",
        "hub": True,
        "carries": {"serving": ["1.23.0"], "eventing": ["1.23.0"]},
    }
    spoke_contract = read_stack_contract(fleet.project, "web-1")
    spoke_status = json.loads(fleet.project.run_sealift("status", "-s", "web-1", "--json").stdout)
    expected_urls = {"web/hello": "http://hello.web.web-1.example.com"}
    assert spoke_contract["knative"] == {"serving": "1.23.0", "hub": False, "carries": {}}
    assert spoke_contract["urls"] == expected_urls
    assert spoke_status["urls"] == expected_urls


def test_missing_or_unhealthy_cluster_profile_is_rejected_with_its_reason(fleet, new_spoke):
    fleet.hub.run_kubectl("delete", "clusterprofile", "web-2", "-nknative-operator", "--ignore-not-found")
    assert "ClusterProfile knative-operator/web-2: ClusterProfileNotFound" in run_rejected_update(fleet, new_spoke)
    register_spoke(fleet.hub, new_spoke.cluster, "web-2", is_healthy=False)
    output = run_rejected_update(fleet, new_spoke)
    assert "ClusterProfileNotReady: ControlPlaneHealthy is not True. the agent has stopped" in output


@pytest.mark.stress
def test_unknown_access_provider_and_wrong_hub_context_are_rejected(fleet, new_spoke):
    register_spoke(fleet.hub, new_spoke.cluster, "web-2", provider="google")
    assert "AccessProviderFailed: the profile's access providers are google" in run_rejected_update(fleet, new_spoke)
    with override_hub_settings(new_spoke.site_path, context="events-1"):
        assert "context events-1 is not the cluster of stack hub" in run_rejected_update(fleet, new_spoke)


def test_second_stack_for_one_spoke_is_rejected(fleet, new_spoke):
    with override_hub_settings(new_spoke.site_path, clusterProfile={"name": "web-1"}):
        assert "stack web-1 already installs it on that spoke" in run_rejected_update(fleet, new_spoke)


def test_local_serving_on_a_spoke_is_rejected(fleet):
    # Without its hub, the spoke's stack would install a second Serving next to the one that the hub manages.
    site_path = fleet.project.path / "Pulumi.web-1.yaml"
    with edit_yaml_temporarily(site_path, lambda data: data["config"].pop("sealift:hub")):
        output = run_expecting_rejection(fleet.project, "up", "-yf", "-s", "web-1", untouched=[fleet.hub, fleet.web])
    assert "KnativeServing knative-serving/web-1: a cluster can have only one KnativeServing" in output


def test_hub_with_spokes_cannot_be_destroyed(fleet):
    output = run_expecting_rejection(fleet.project, "destroy", "-yf", "-s", "hub", untouched=[fleet.hub])
    assert "the operator still manages spokes: KnativeEventing knative-eventing/events-1, KnativeServing" in output


def test_version_that_the_hub_does_not_support_is_rejected(fleet, new_spoke, fake_upstream):
    fleet.project.write_contents("old", {"knative": {"version": fake_upstream.publish_module_release()}})
    fleet.project.run_sealift("lock", "-s", "old")
    with override_setting(new_spoke.site_path, "contents", "old"):
        assert "the hub's operator 1.23.0 does not support serving 1.15.2" in run_rejected_update(fleet, new_spoke)


def test_hub_without_image_volumes_is_rejected(fleet, start_cluster):
    cluster = start_cluster(api_server_only=True, api_server_flags=())
    fleet.project.configure_stack("old-hub", cluster, None, contents="hub", registry={"mirroredBy": "mirror"})
    output = run_expecting_rejection(fleet.project, "up", "-yf", "-s", "old-hub", untouched=[cluster])
    assert "the API server drops image volumes" in output
    cluster.stop()


def publish_fake_chart_1_24(fake_upstream, upstream_directory):
    """Publish the 1.23.0 chart as 1.24.0, and return the URL of its repository."""
    chart = (upstream_directory / "knative-operator/1.23.0/knative-operator-v1.23.0.tgz").read_bytes()
    entry = {
        "version": "v1.24.0",
        "urls": [fake_upstream.publish_file("next/chart.tgz", chart)],
        "digest": hashlib.sha256(chart).hexdigest(),
    }
    index = {"entries": {"knative-operator": [entry]}}
    index_url = fake_upstream.publish_file("next/index.yaml", json.dumps(index).encode())
    return index_url.removesuffix("/index.yaml")


@contextmanager
def create_unmanaged_serving(hub, namespace, version):
    """Create the KnativeServing `remote` for a spoke that does not exist, and delete it after the block."""
    spec = {"version": version, "clusterProfileRef": {"name": "remote", "namespace": namespace}}
    apply_objects(hub, create_object("operator.knative.dev/v1beta1", "KnativeServing", "remote", namespace, spec=spec))
    try:
        yield
    finally:
        resource = ("knativeserving", "remote", "-n", namespace)
        hub.run_kubectl("delete", *resource, "--wait=false")
        # The operator does not remove the finalizer of a resource whose profile never resolved.
        if f"{namespace}/remote" in list_object_names(hub, "knativeservings"):
            hub.run_kubectl("patch", *resource, "--type=merge", '--patch={"metadata": {"finalizers": []}}')


def test_upgrade_that_would_orphan_an_install_is_rejected_with_instructions(fleet, fake_upstream, upstream_directory):
    repository_url = publish_fake_chart_1_24(fake_upstream, upstream_directory)
    knative = read_example_contents("hub")["knative"] | {"version": "1.24.0"}
    fleet.project.write_contents("next", {"knative": knative, "sources": {"chartRepository": repository_url}})
    fleet.project.run_sealift("lock", "-s", "next")
    apply_objects(fleet.hub, create_object("v1", "Namespace", "management"))
    with (
        create_unmanaged_serving(fleet.hub, "management", "1.23.0"),
        create_unmanaged_serving(fleet.hub, "knative-serving", "1.20.0"),
        override_setting(fleet.project.path / "Pulumi.hub.yaml", "contents", "next"),
    ):
        output = run_expecting_rejection(fleet.project, "up", "-yf", "-s", "hub", untouched=[fleet.hub])
    assert "management/remote: operator 1.24.0 may install into knative-serving, and would orphan" in output
    assert "1. Delete this resource" in output
    assert "2. Upgrade the operator" in output
    assert "3. Create the resource again" in output
    assert "knative-serving/remote: operator 1.24.0 does not support this spoke's version 1.20.0" in output
    assert "web-1" not in output


def test_unreachable_spoke_keeps_its_state_and_does_not_affect_other_stacks(fleet):
    original_urns = list_state_urns(fleet, "events-1")
    fleet.events.stop()
    try:
        for command in (["up", "--refresh"], ["destroy"]):
            run_expecting_rejection(fleet.project, *command, "-yf", "-s", "events-1", untouched=[fleet.hub])
        assert list_state_urns(fleet, "events-1") == original_urns
        audit_position = fleet.web.get_audit_position()
        run_up(fleet.project, "web-1")
        assert fleet.web.list_writes(audit_position) == []
    finally:
        fleet.events.start()


def test_spoke_can_be_destroyed_and_reinstalled(fleet):
    fleet.project.run_pulumi("destroy", "-yf", "-s", "web-1")
    assert list_object_names(fleet.hub, "knativeservings") == set()
    wait_for_no_deployments(fleet.web)
    assert list_deployment_namespaces(fleet.events) == {"knative-eventing"}
    run_up(fleet.project, "web-1")
    assert is_condition_true(fleet.web.get_object("ksvc", "hello", "web"), "Ready")


@pytest.mark.stress
def test_eventing_can_be_reinstalled_immediately_after_destroy(fleet):
    fleet.project.run_pulumi("destroy", "-yf", "-s", "events-1")
    assert list_object_names(fleet.hub, "knativeeventings") == set()
    run_up(fleet.project, "events-1")
    assert is_condition_true(fleet.events.get_object("trigger", "to-web", "events"), "Ready")


@pytest.mark.stress
def test_update_triggers_the_hub_to_restore_a_deleted_install(fleet):
    fleet.events.run_kubectl("delete", "configmap", "knativeeventing-events-1-root-owner", "-nknative-eventing")
    wait_for_no_deployments(fleet.events)
    run_up(fleet.project, "events-1")
    assert "knative-eventing/eventing-controller" in list_object_names(fleet.events, "deployments")


@pytest.mark.stress
def test_failed_authentication_to_a_spoke_reports_the_operator_message(fleet, new_spoke):
    def has_operator_connected():
        return any("root-owner" in name for name in list_object_names(new_spoke.cluster, "configmaps"))

    register_spoke(fleet.hub, new_spoke.cluster, "web-2")
    fleet.hub.run_kubectl("delete", "secret", "web-2", "-nknative-operator")
    try:
        with override_setting(new_spoke.site_path, "timeouts", {"serving": "10s"}):
            assert "getting credentials" in run_expecting_rejection(fleet.project, "up", "-yf", "-s", "web-2")
    finally:
        register_spoke(fleet.hub, new_spoke.cluster, "web-2")
        wait_until(has_operator_connected, "the operator to connect to the spoke", interval_seconds=0.5)
        fleet.hub.run_kubectl("delete", "knativeserving", "web-2", "-nknative-serving")


@pytest.mark.stress
def test_spoke_serves_through_gateway_api(fleet, start_cluster):
    """The fake data plane consists of its CRD and two Gateways."""
    project = fleet.project
    cluster = start_cluster("web-3")
    create_fake_crd(cluster, "gateway.networking.k8s.io/v1", "Gateway")
    for gateway_config in GATEWAYS.values():
        namespace, name = gateway_config["gateway"].split("/")
        apply_objects(
            cluster,
            create_object("v1", "Namespace", namespace),
            create_object("gateway.networking.k8s.io/v1", "Gateway", name, namespace),
        )
    register_spoke(fleet.hub, cluster, "web-3", OCM_PROVIDER)
    knative = {"version": "1.23.0", "serving": {"ingress": "gateway-api"}}
    project.write_contents("gateway", {"knative": knative, "images": [HELLO_IMAGE]})
    project.run_sealift("lock", "-s", "gateway")
    hub = {"stack": "hub", "context": "hub", "clusterProfile": {"name": "web-3"}}
    site = {"contents": "gateway", "workloads": ["stacks/web/workloads"], "ingress": {"gateways": GATEWAYS}}
    project.configure_stack("web-3", cluster, fleet.events_registry, hub=hub, online=True, **site)
    run_up(project, "web-3")

    annotations = cluster.get_object("kingress", "hello", "web")["metadata"]["annotations"]
    gateway_data = cluster.get_object("configmap", "config-gateway", "knative-serving")["data"]
    assert annotations["networking.knative.dev/ingress.class"].startswith("gateway-api.")
    assert "eg-internal/knative-internal" in gateway_data["local-gateways"]
    project.run_pulumi("destroy", "-yf", "-s", "web-3")
    cluster.stop()
