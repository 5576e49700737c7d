"""Changes that are rejected before the first write. The unit tests of `sealift.preflight` cover the variations."""

import functools
import json

import pytest

from sandbox.objects import is_terminating
from sealift.kubernetes.objects import create_object
from tests.support.installation import APP_IMAGE, Installation, build_knative_service

VERSION = "1.15.2"
UP_ARGUMENTS = ("up", "--yes", "--skip-preview")
DESTROY_ARGUMENTS = ("destroy", "--yes", "--skip-preview")
VOLUME_CLAIM = create_object(
    "v1",
    "PersistentVolumeClaim",
    "models",
    "team",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)
ARM_NODE = create_object(
    "v1",
    "Node",
    "graviton",
    spec={"unschedulable": True},
    status={"nodeInfo": {"operatingSystem": "linux", "architecture": "arm64"}},
)


@pytest.fixture(scope="module")
def create_installation(create_project, start_cluster, registry, fake_upstream):
    """A function that returns a locked stack with Serving and two workloads, on a new cluster."""
    fake_upstream.publish_image(APP_IMAGE)
    fake_upstream.publish_module_release(VERSION)

    def create_installation():
        installation = Installation(create_project(), start_cluster(), registry)
        workloads = (build_knative_service("hello", "team"), VOLUME_CLAIM)
        installation.write_and_lock({"knative": {"version": VERSION}}, *workloads)
        return installation

    return create_installation


@pytest.fixture(scope="module")
def get_shared_installation(create_installation):
    """A cached function that installs the stack, so that tests that do not change it share one cluster."""

    @functools.cache
    def get_shared_installation():
        installation = create_installation()
        installation.configure()
        installation.run_up()
        return installation

    return get_shared_installation


@pytest.fixture
def installation(get_shared_installation):
    """The shared installation. Its kubeconfig and the selected stack are restored after the test."""
    installation = get_shared_installation()
    yield installation
    installation.project.add_context(installation.cluster)
    installation.project.run_pulumi("stack", "select", installation.name)


@pytest.fixture
def disposable_installation(get_shared_installation):
    """An installation that the test may destroy. A later test gets a new one."""
    installation = get_shared_installation()
    get_shared_installation.cache_clear()
    yield installation
    installation.cluster.stop()


def list_resource_urns(project):
    deployment = json.loads(project.run_pulumi("stack", "export").stdout)["deployment"]
    return {resource["urn"] for resource in deployment["resources"]}


def create_unmanaged_service(installation):
    app_image = next(image for image in installation.list_running_images() if "lifecycle/app" in image)
    installation.apply_objects(build_knative_service("unmanaged", "team", app_image))


def test_update_reports_skipped_minor_version_and_unsupported_node_together(installation):
    installation.project.write_contents("older", {"knative": {"version": VERSION, "serving": {"version": "1.13"}}})
    installation.project.run_sealift("lock", "-s", "older")
    installation.cluster.run_kubectl("create", "-f", "-", stdin=json.dumps(ARM_NODE))
    installation.set_config("contents", "older")
    try:
        output = installation.run_expecting_rejection(*UP_ARGUMENTS)
    finally:
        installation.set_config("contents", installation.name)
        installation.cluster.run_kubectl("delete", "node", "graviton")
    assert "Follow the path 1.15.2 -> 1.14 -> 1.13.2" in output
    assert "Node graviton: wrong platform: the node is linux/arm64" in output


def test_lock_rejects_serving_version_that_operator_does_not_support(project, fake_upstream):
    fake_upstream.publish_module_release(VERSION)
    project.write_contents("unsupported", {"knative": {"version": VERSION, "serving": {"version": "1.11"}}})
    result = project.run_sealift("lock", "-s", "unsupported", check=False)
    assert result.returncode == 1
    assert "operator 1.15.2 does not support serving 1.11" in result.stdout


def test_commands_reject_other_cluster_with_same_context_name(installation, start_cluster):
    original_urns = list_resource_urns(installation.project)
    other_cluster = start_cluster(installation.cluster.context, api_server_only=True)
    installation.project.add_context(other_cluster)
    for arguments in (UP_ARGUMENTS, ("refresh", "--yes"), DESTROY_ARGUMENTS):
        assert "the context selects another cluster" in installation.run_expecting_rejection(*arguments)
    assert other_cluster.list_writes() == []
    assert list_resource_urns(installation.project) == original_urns
    other_cluster.stop()


def test_update_rejects_second_stack_on_same_cluster(installation):
    second_installation = Installation(installation.project, installation.cluster, installation.registry, "second")
    second_installation.configure(contents=installation.name)
    output = second_installation.run_expecting_rejection(*UP_ARGUMENTS)
    assert "the cluster already belongs to stack sealift/prod" in output


def test_removing_serving_with_unmanaged_services_requires_force(disposable_installation):
    installation = disposable_installation
    project = installation.project
    cluster = installation.cluster
    create_unmanaged_service(installation)
    installation.apply_objects(create_object("v1", "ConfigMap", "notes", "team"))
    config_map_uid = installation.get_uid("configmap", "notes", "team")
    claim_uid = installation.get_uid("pvc", "models", "team")
    project.write_contents("no-serving", {"knative": {"version": VERSION, "serving": False}})
    project.run_sealift("lock", "-s", "no-serving")
    installation.set_config("contents", "no-serving")
    for arguments in (("preview",), DESTROY_ARGUMENTS):
        output = installation.run_expecting_rejection(*arguments)
        assert "objects that are not this stack's depend on it: Service team/unmanaged\n" in output

    project.env["SEALIFT_FORCE_REMOVE"] = "1"
    project.run_pulumi(*DESTROY_ARGUMENTS)
    assert cluster.get_object("deployments", namespace="knative-operator")["items"] == []
    assert [service["metadata"]["name"] for service in cluster.get_object("ksvc")["items"]] == ["unmanaged"]
    assert installation.get_uid("pvc", "models", "team") == claim_uid
    assert installation.get_uid("configmap", "notes", "team") == config_map_uid


def test_destroy_is_guarded_after_failed_first_update(create_installation):
    installation = create_installation()
    installation.configure(timeouts={"workloads": "3s"})
    installation.cluster.crash_images("lifecycle/app")
    update_result = installation.project.run_pulumi(*UP_ARGUMENTS, check=False)
    assert update_result.returncode != 0
    assert "not ready after 3 s" in update_result.stdout

    create_unmanaged_service(installation)
    destroy_result = installation.project.run_pulumi(*DESTROY_ARGUMENTS, check=False)
    assert destroy_result.returncode != 0
    assert "depend on it: Service team/unmanaged" in destroy_result.stdout
    assert not is_terminating(installation.serving)
    installation.cluster.stop()
