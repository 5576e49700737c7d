"""An install from a bundle, with the real Pulumi engine, API server, registry and Knative Operator."""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from sandbox.objects import is_condition_true, is_terminating
from sandbox.ports import reserve_closed_address
from sealift.kubernetes.objects import create_object
from tests.support.connected_host import bundle_dev_contents
from tests.support.installation import PULL_SECRET_NAME

WEBHOOK_OUTAGE_SECONDS = 3


@dataclass(frozen=True)
class FirstUpdate:
    """The inputs and the observed effects of the stack's first `pulumi up`."""

    bundle_path: Path
    output: str
    command_lines: set[str]
    rejected_webhook_call_count: int
    serving_at_exit: dict
    service_at_exit: dict


@contextmanager
def record_command_lines():
    """Yield a set that collects the command lines of this machine's processes until the block ends."""
    command_lines = set()
    stop_event = threading.Event()

    def poll_processes():
        while not stop_event.wait(0.2):
            for cmdline_file in Path("/proc").glob("[0-9]*/cmdline"):
                with suppress(OSError):
                    command_lines.add(cmdline_file.read_bytes().decode(errors="replace"))

    thread = threading.Thread(target=poll_processes)
    thread.start()
    try:
        yield command_lines
    finally:
        stop_event.set()
        thread.join()


def get_serving(cluster):
    return cluster.get_object("knativeserving", "knative-serving", "knative-serving")


@pytest.fixture(scope="module")
def first_update(fake_upstream, project, cluster, registry):
    """Install the stack `dev` with the upstream servers stopped, and with webhooks that are unreachable at first."""
    bundle_path = bundle_dev_contents(project, fake_upstream, fake_upstream.publish_module_release())
    project.configure_stack("dev", cluster, registry, bundle=bundle_path, ingress={"domain": "apps.test"})
    cluster.block_webhooks(WEBHOOK_OUTAGE_SECONDS)
    fake_upstream.stop()
    try:
        with record_command_lines() as command_lines:
            output = project.run_pulumi("up", "--yes", "--diff").stdout
    finally:
        fake_upstream.start()
    return FirstUpdate(
        bundle_path=bundle_path,
        output=output,
        command_lines=command_lines,
        rejected_webhook_call_count=cluster.count_rejected_webhook_calls(),
        serving_at_exit=get_serving(cluster),
        service_at_exit=cluster.get_object("ksvc", "hello", "demo"),
    )


def assert_running_from_mirror(cluster, registry):
    assert is_condition_true(get_serving(cluster), "Ready")
    assert is_condition_true(cluster.get_object("ksvc", "hello", "demo"), "Ready")
    assert is_condition_true(cluster.get_object("runtimecomponent", "web", "demo"), "Ready")
    pulls = cluster.list_pulls()
    assert {pull.outcome for pull in pulls} == {"pulled"}  # So every pod had its pull secret at its creation.
    for pull in pulls:
        assert pull.image.startswith(f"{registry.host}/mirror/")
        assert "@sha256:" in pull.image
    service_images = [pull.image for pull in pulls if pull.pod.startswith("demo/hello")]
    assert any("/cmd/queue@" in image for image in service_images)


def list_controller_pod_uids(cluster):
    """Return the UIDs of all pods except for those of Jobs, which expire."""
    pods = cluster.get_object("pods")["items"]
    return {pod["metadata"]["uid"] for pod in pods if pod["metadata"]["ownerReferences"][0]["kind"] != "Job"}


def preview_with_config(project, stack_settings, output_directory, *flags):
    """Preview with `stack_settings` instead of the stack's own file, and return the planned operation types."""
    settings_file = output_directory / "Pulumi.changed.yaml"
    settings_file.write_text(yaml.safe_dump(stack_settings))
    output = project.run_pulumi("preview", "--json", "--config-file", settings_file, *flags).stdout
    return set(json.loads(output)["changeSummary"])


def read_stack_settings(project):
    return yaml.safe_load((project.path / "Pulumi.dev.yaml").read_text())


@pytest.mark.usefixtures("first_update")
def test_knative_and_workloads_run_from_mirror(project, cluster, registry):
    assert_running_from_mirror(cluster, registry)
    report = json.loads(project.run_sealift("status", "--json").stdout)
    assert report["healthy"] is True
    assert report["outside"] == []
    assert report["urls"]["demo/hello"] == "http://hello.demo.apps.test"


def test_first_update_succeeds_despite_temporary_webhook_outage(first_update):
    assert first_update.rejected_webhook_call_count > 0
    assert is_condition_true(first_update.serving_at_exit, "Ready")
    assert is_condition_true(first_update.service_at_exit, "Ready")


@pytest.mark.usefixtures("first_update")
def test_serving_controller_mounts_registry_ca(cluster, registry):
    pod_spec = cluster.get_object("deployment", "controller", "knative-serving")["spec"]["template"]["spec"]
    (config_map_name,) = [volume["configMap"]["name"] for volume in pod_spec["volumes"] if "configMap" in volume]
    config_map = cluster.get_object("configmap", config_map_name, "knative-serving")
    assert config_map["data"] == {"ca.crt": registry.ca_file.read_text()}


@pytest.mark.usefixtures("first_update")
def test_integer_field_of_custom_resource_is_not_converted_to_float(cluster):
    port = cluster.get_object("runtimecomponent", "web", "demo")["spec"]["service"]["port"]
    assert port == 8080
    assert type(port) is int


def test_passwords_are_absent_from_output_process_list_and_state(first_update, project, registry):
    state_files = [path for path in (project.directory / "state").rglob("*") if path.is_file()]
    texts = [
        first_update.output,
        *first_update.command_lines,
        *(state_file.read_text(errors="replace") for state_file in state_files),
        (project.path / "Pulumi.dev.yaml").read_text(),
        project.run_pulumi("stack", "output", "--show-secrets").stdout,
    ]
    combined_text = "\n".join(texts)
    # These two show that the search covers the install.
    assert PULL_SECRET_NAME in combined_text
    assert any("pulumi-language-python" in command_line for command_line in first_update.command_lines)
    for password in (registry.password, registry.push_password):
        assert password not in combined_text
        for offset in range(3):  # Inside a longer base64 text, the password has one of three alignments.
            encoded_password = base64.b64encode(b"x" * offset + password.encode()).decode()
            assert encoded_password[4:-4] not in combined_text


@pytest.mark.usefixtures("first_update")
@pytest.mark.parametrize("flags", [[], ["--refresh"]], ids=["plain", "refresh"])
def test_unchanged_update_writes_nothing(project, cluster, registry, flags):
    original_pod_uids = list_controller_pod_uids(cluster)
    audit_position = cluster.get_audit_position()
    request_count = len(registry.list_requests())
    project.run_pulumi("up", "--yes", "--skip-preview", "--expect-no-changes", *flags)
    assert cluster.list_writes(audit_position) == []
    assert {request.method for request in registry.list_requests()[request_count:]} <= {"GET", "HEAD"}
    assert list_controller_pod_uids(cluster) == original_pod_uids


def test_moving_bundle_to_another_directory_changes_nothing(first_update, project, tmp_path):
    stack_settings = read_stack_settings(project)
    stack_settings["config"]["sealift:bundle"] = str(first_update.bundle_path.copy_into(tmp_path))
    assert preview_with_config(project, stack_settings, tmp_path, "--expect-no-changes") == {"same"}


@pytest.mark.usefixtures("first_update")
def test_adding_proxy_to_kubeconfig_replaces_nothing(project, tmp_path):
    kubeconfig = yaml.safe_load(project.kubeconfig.read_text())
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = f"http://{reserve_closed_address()}"
    kubeconfig_file = tmp_path / "kubeconfig"
    kubeconfig_file.write_text(yaml.safe_dump(kubeconfig))
    stack_settings = read_stack_settings(project)
    stack_settings["config"]["sealift:cluster"]["kubeconfig"] = str(kubeconfig_file)
    assert preview_with_config(project, stack_settings, tmp_path) == {"same", "update"}


def test_destroy_leaves_no_finalizer_and_reinstall_needs_no_bundle(first_update, project, cluster):
    project.run_pulumi("destroy", "--yes", "--skip-preview")
    assert cluster.get_object("ksvc,routes.serving.knative.dev,kingress,runtimecomponents")["items"] == []
    deployments = cluster.get_object("deployments")["items"]
    assert [deployment["metadata"]["name"] for deployment in deployments if not is_terminating(deployment)] == []
    assert "knativeservings" not in cluster.run_kubectl("get", "crds")
    assert cluster.get_object("serviceaccount", "default", "demo").get("imagePullSecrets", []) == []

    # In a race with the role aggregation controller, a destroy can leave these ClusterRoles, with no rules.
    for role_name in ("knative-serving-admin", "knative-serving-operator-aggregated"):
        role = create_object("rbac.authorization.k8s.io/v1", "ClusterRole", role_name)
        cluster.run_kubectl("apply", "-f", "-", stdin=json.dumps(role))
    hidden_bundle_path = first_update.bundle_path.rename(first_update.bundle_path.with_suffix(".hidden"))
    try:
        project.run_pulumi("up", "--yes", "--skip-preview")
    finally:
        hidden_bundle_path.rename(first_update.bundle_path)
    assert is_condition_true(cluster.get_object("ksvc", "hello", "demo"), "Ready")


@pytest.mark.usefixtures("upstream_directory")
def test_real_release_1_18_installs(fake_upstream, create_project, start_cluster, registry):
    project = create_project()
    cluster = start_cluster()
    bundle_path = bundle_dev_contents(project, fake_upstream, fake_upstream.publish_real_release("1.18.0"))
    project.configure_stack("dev", cluster, registry, bundle=bundle_path)
    project.run_pulumi("up", "--yes", "--skip-preview")
    assert_running_from_mirror(cluster, registry)
    assert get_serving(cluster)["status"]["version"] == "1.18.0"
    cluster.stop()
