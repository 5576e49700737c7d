"""Adoption of the objects that the shell installer created, and of those of a stack whose state is lost."""

from dataclasses import dataclass

import pytest
import yaml

from sandbox.objects import is_condition_true
from sandbox.processes import wait_until
from sandbox.shell_installer import ShellInstaller
from tests.support.installation import APP_IMAGE, PULL_SECRET_NAME, Installation, build_knative_service

OLD_VERSION = "1.14.1"
NEW_VERSION = "1.15.2"
SITE = {"pullSecrets": {"namespaces": ["team"], "allowPushLogin": True}}


@dataclass(frozen=True)
class Adoption:
    """A stack that has adopted the shell installer's objects, with the observations from before the adoption."""

    installation: Installation
    cluster_uid: str
    original_uids: dict[str, str]
    rejection_output: str
    unmanaged_image: str


def run_shell_installer(installation, fake_upstream, work_directory):
    """Install `OLD_VERSION` from the upstream chart. The lock is used only to list the images of the release."""
    images = [locked_image["source"] for locked_image in installation.list_locked_images()]
    sources_by_image = {image: f"docker://{fake_upstream.registry.host}/{image}" for image in images}
    chart_path = fake_upstream.get_chart_path(OLD_VERSION)
    installer = ShellInstaller(installation.cluster, installation.registry, OLD_VERSION, chart_path, work_directory)
    installer.push_images(sources_by_image, installation.registry.host)
    installer.install_operator()
    installer.install_serving()


def create_unmanaged_service(installation):
    """Create a Knative Service with an image that the shell installer pushed, wait for it, and return the image."""
    repository = f"{installation.registry.host}/knative/app"
    digest = installation.registry.run_crane("digest", f"{repository}:v{OLD_VERSION}")
    image = f"{repository}@{digest}"
    service = build_knative_service("unmanaged", "knative-serving", image)
    pod_spec = service["spec"]["template"]["spec"]
    pod_spec["imagePullSecrets"] = [{"name": PULL_SECRET_NAME}]
    pod_spec["schedulerName"] = "default-scheduler"  # Needs a feature flag that the shell installer enables.

    def try_to_apply_service():
        try:
            installation.apply_objects(service)
        except RuntimeError:
            return False
        return True

    def is_service_ready():
        return is_condition_true(installation.cluster.get_object("ksvc", "unmanaged", "knative-serving"), "Ready")

    wait_until(try_to_apply_service, "Serving's webhook")
    wait_until(is_service_ready, "the unmanaged Service")
    return image


def get_object_uids(installation):
    """Return the UIDs of objects that an adoption must not recreate."""
    return {
        "service": installation.get_uid("ksvc", "unmanaged", "knative-serving"),
        "serving": installation.get_uid("knativeserving", "knative-serving", "knative-serving"),
        "pull secret": installation.get_uid("secret", PULL_SECRET_NAME, "knative-serving"),
        "operator": installation.get_uid("deployment", "knative-operator", "knative-operator"),
    }


def get_pod_uids(installation):
    return {pod["metadata"]["uid"] for pod in installation.list_active_pods()}


@pytest.fixture(scope="module")
def adoption(project, start_cluster, start_registry, fake_upstream, tmp_path_factory):
    """Run the shell installer, then `pulumi up` without and with `sealift:adopt`. The adoption is also an upgrade."""
    installation = Installation(project, start_cluster(), start_registry(auth="basic"), site=SITE)
    for version in (OLD_VERSION, NEW_VERSION):
        fake_upstream.publish_module_release(version)
    fake_upstream.publish_image(APP_IMAGE)
    installation.write_and_lock({"knative": {"version": OLD_VERSION}, "images": [APP_IMAGE]})
    installation.configure()
    run_shell_installer(installation, fake_upstream, tmp_path_factory.mktemp("shell-installer"))
    unmanaged_image = create_unmanaged_service(installation)
    original_uids = get_object_uids(installation)
    cluster_uid = installation.get_uid("namespace", "kube-system")

    installation.write_and_lock({"knative": {"version": NEW_VERSION, "preset": "runai"}})
    rejection_output = installation.run_expecting_rejection("up", "--yes", "--skip-preview")
    installation.set_config("adopt", cluster_uid)
    installation.run_up()
    # Serving replaces the queue-proxy of the unmanaged Service after the update has finished.
    expected_images = [f"{unmanaged_image} in knative-serving"]
    wait_until(lambda: installation.get_status()["outside"] == expected_images, "the new queue-proxy")
    return Adoption(installation, cluster_uid, original_uids, rejection_output, unmanaged_image)


def test_update_without_adopt_rejects_objects_of_shell_installer(adoption):
    locations = ("Helm release knative-operator/knative-operator", "KnativeServing knative-serving/knative-serving")
    for location in locations:
        assert f"{location}: the object exists, and sealift did not create it" in adoption.rejection_output
    assert f"pulumi config set sealift:adopt {adoption.cluster_uid}" in adoption.rejection_output


def test_adoption_upgrades_objects_in_place(adoption):
    installation = adoption.installation
    assert get_object_uids(installation) == adoption.original_uids
    serving = installation.serving
    assert f"{installation.registry.host}/knative/" not in yaml.safe_dump(serving["spec"])
    assert serving["status"]["version"] == NEW_VERSION
    assert [pull for pull in installation.cluster.list_pulls() if pull.outcome.endswith("not found")] == []
    assert installation.get_status()["outside"] == [f"{adoption.unmanaged_image} in knative-serving"]
    assert installation.list_findings() == []


def test_adoption_after_state_loss_restarts_no_pod(adoption):
    installation = adoption.installation
    installation.project.run_pulumi("stack", "rm", "--yes", "--force", installation.name)
    installation.configure()
    assert "If its state is lost, run" in installation.run_expecting_rejection("preview")

    original_pod_uids = get_pod_uids(installation)
    installation.set_config("adopt", adoption.cluster_uid)
    installation.run_up()
    assert get_pod_uids(installation) == original_pod_uids
    assert get_object_uids(installation) == adoption.original_uids

    installation.project.run_pulumi("config", "rm", "sealift:adopt")
    installation.project.run_pulumi("preview", "--expect-no-changes")
