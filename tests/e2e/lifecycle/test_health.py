"""An update and `status` against the real controllers, with pods that crash, wait or are rejected."""

import base64
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.api_client import ApiClient
from sandbox.processes import wait_until
from sealift.cluster.client import LIST_PAGE_SIZE
from sealift.cluster.health.readiness import TERMINAL_GRACE_SECONDS
from sealift.kubernetes.objects import create_object
from tests.support.installation import APP_IMAGE, Installation

CRASHING_IMAGE = "example.com/lifecycle/crashing:1"
# `ru_maxrss` would include the peak of the parent process.
RECORD_PEAK_MEMORY = """
import atexit, pathlib
def record_peak_megabytes():
    kilobytes = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    pathlib.Path({path!r}).write_text(str(int(kilobytes) * 1024 / 1e6))
atexit.register(record_peak_megabytes)
"""


def build_workload(name, kind="Deployment", image=APP_IMAGE, container_fields=(), **pod_fields):
    pod_spec = {"containers": [{"name": "main", "image": image, **dict(container_fields)}], **pod_fields}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return create_object("apps/v1", kind, name, "team", spec=spec)


@pytest.fixture(scope="module")
def prod(project, cluster, registry, fake_upstream):
    fake_upstream.publish_image(APP_IMAGE)
    fake_upstream.publish_image(CRASHING_IMAGE)
    cluster.crash_images("crashing")
    return Installation(project, cluster, registry)


def create_unmanaged_objects(cluster, count):
    """Create `count` Secrets of 8 kB, and `count` pods with 30 variables each that no scheduler assigns."""
    client = ApiClient(cluster.server, cluster.ca_file, cluster.token)
    variables = [{"name": f"VARIABLE_{index}", "value": f"value-{index}"} for index in range(30)]
    pod_spec = {"schedulerName": "none", "containers": [{"name": "main", "image": APP_IMAGE, "env": variables}]}

    def create_pod_and_secret(index):
        metadata = {"name": f"other-{index}"}
        data = {"key": base64.b64encode(os.urandom(8000)).decode()}
        client.request("POST", "/api/v1/namespaces/team/secrets", {"metadata": metadata, "data": data})
        client.request("POST", "/api/v1/namespaces/team/pods", {"metadata": metadata, "spec": pod_spec})

    with ThreadPoolExecutor(16) as executor:
        list(executor.map(create_pod_and_secret, range(count)))
    client.close()


def list_codes(installation):
    return sorted(finding["code"] for findings in installation.get_status()["parts"].values() for finding in findings)


def test_program_that_exits_at_once_fails_the_update_and_every_status(prod):
    prod.write_and_lock({"knative": False}, build_workload("app", image=CRASHING_IMAGE))
    prod.configure(timeouts={"workloads": "3s"})
    result = prod.project.run_pulumi("up", "--yes", "--skip-preview", check=False)
    assert result.returncode != 0, result.stdout
    wait_until(lambda: list_codes(prod) == ["container-crash-loop"], "the crash loop to be reported")
    assert [list_codes(prod) for _ in range(3)] == [["container-crash-loop"]] * 3


def test_update_waits_for_recoverable_failures_and_status_names_them(prod):
    prod.write_and_lock(
        {"knative": False},
        build_workload("app", container_fields={"envFrom": [{"secretRef": {"name": "late"}}]}),
        build_workload("volume", volumes=[{"name": "data", "secret": {"secretName": "late"}}]),
        build_workload("rejected", "StatefulSet", priorityClassName="late"),
    )
    prod.configure()
    expected_codes = ["container-create-failed", "pods-rejected", "volume-mount-failed"]
    with ThreadPoolExecutor() as executor:
        update = executor.submit(prod.run_up)
        try:
            wait_until(lambda: set(expected_codes) <= set(list_codes(prod)), "the causes to be reported", 90, 1)
            time.sleep(TERMINAL_GRACE_SECONDS + 1)
            assert not update.done()
        finally:
            priority_class = create_object("scheduling.k8s.io/v1", "PriorityClass", "late", value=1)
            prod.apply_objects(create_object("v1", "Secret", "late", "team"), priority_class)
            # An edit ends the controller's backoff.
            prod.cluster.run_kubectl("annotate", "statefulset/rejected", "-n", "team", "retry=1")
        update.result()
    assert list_codes(prod) == []


def test_status_finds_objects_beyond_the_first_page_of_a_list(prod):
    config_map = create_object("v1", "ConfigMap", "zzz", "team", data={"key": "value"})
    prod.write_and_lock({"knative": False}, config_map)
    prod.configure()
    prod.run_up()
    prod.apply_objects(*(create_object("v1", "ConfigMap", f"other-{index}", "team") for index in range(LIST_PAGE_SIZE)))
    assert list_codes(prod) == []


@pytest.mark.stress
def test_memory_is_bounded_with_thousands_of_unmanaged_pods_and_secrets(prod, tmp_path):
    prod.write_and_lock({"knative": False}, build_workload("app"))
    prod.configure()
    prod.run_up()
    create_unmanaged_objects(prod.cluster, 5000)
    peak_file = tmp_path / "peak"
    record_peak = RECORD_PEAK_MEMORY.format(path=str(peak_file))
    program_file = prod.project.path / "__main__.py"
    program_file.write_text(record_peak + program_file.read_text())

    prod.run_up()
    update_megabytes = float(peak_file.read_text())
    status_program = f"{record_peak}from sealift.cli import sealift; sealift(['status', '-s', 'prod'])"
    subprocess.run([sys.executable, "-c", status_program], cwd=prod.project.path, env=prod.project.env, check=True)
    status_megabytes = float(peak_file.read_text())
    print(f"up: {update_megabytes:.0f} MB, status: {status_megabytes:.0f} MB")
    assert max(update_megabytes, status_megabytes) < 150
