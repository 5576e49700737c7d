"""Changes of the Knative version and of the registry, with the real operator."""

import pytest

from sandbox.objects import is_condition_true
from tests.support.installation import APP_IMAGE, Installation, build_knative_service

OLD_VERSION = "1.14.1"
NEW_VERSION = "1.15.2"


@pytest.fixture(scope="module")
def installation(project, cluster, registry, fake_upstream):
    """A stack at `OLD_VERSION`. A test that changes the version must restore it."""
    for version in (OLD_VERSION, NEW_VERSION):
        fake_upstream.publish_module_release(version)
    fake_upstream.publish_image(APP_IMAGE)
    installation = Installation(project, cluster, registry)
    installation.configure(registry={"url": f"{registry.host}/upgrades"})
    install_version(installation, OLD_VERSION)
    return installation


def install_version(installation, version):
    """Install `version`, assert that only its locked images run, and return the running images."""
    installation.write_and_lock({"knative": {"version": version}}, build_knative_service("hello", "team"))
    installation.run_up()
    running_images = installation.list_running_images()
    serving = installation.serving
    assert serving["status"]["version"] == version
    assert is_condition_true(serving, "Ready")
    operator_image = next(image for image in running_images if "/cmd/operator:" in image)
    assert f":v{version}@" in operator_image
    running_digests = {image.partition("@")[2] for image in running_images}
    assert running_digests <= {locked_image["digest"] for locked_image in installation.list_locked_images()}
    return running_images


def get_registry_hosts_by_job(cluster):
    """Return the registry host of the image of each Serving Job of `OLD_VERSION`."""
    hosts_by_job = {}
    for job in cluster.get_object("jobs", namespace="knative-serving")["items"]:
        job_name = job["metadata"]["name"]
        if job_name.endswith(OLD_VERSION):
            image = job["spec"]["template"]["spec"]["containers"][0]["image"]
            hosts_by_job[job_name] = image.partition("/")[0]
    return hosts_by_job


def test_upgrade_by_one_minor_version_and_rollback(installation):
    old_images = installation.list_running_images()
    new_images = install_version(installation, NEW_VERSION)
    assert [image for image in old_images & new_images if "knative" in image] == []
    assert install_version(installation, OLD_VERSION) == old_images
    # The node can reach only the mirror, and logs every attempt.
    assert [pull for pull in installation.cluster.list_pulls() if pull.outcome != "pulled"] == []


def test_registry_change_replaces_immutable_jobs(installation, start_registry):
    original_hosts_by_job = get_registry_hosts_by_job(installation.cluster)
    assert set(original_hosts_by_job.values()) == {installation.registry.host}

    installation.registry = start_registry(auth="token")
    installation.configure()
    installation.run_up()

    new_host = installation.registry.host
    assert get_registry_hosts_by_job(installation.cluster) == dict.fromkeys(original_hosts_by_job, new_host)
    assert {image.partition("/")[0] for image in installation.list_running_images()} == {new_host}
    assert installation.list_findings() == []
