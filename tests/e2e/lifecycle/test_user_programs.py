"""The programs in docs/components.md, on the real engine and API server."""

import json
import shutil
import subprocess
import sys

import pytest

from sandbox.processes import start_supervised_process
from sandbox.tools import get_tool_path
from sealift.kubernetes.objects import create_object
from tests.support.installation import APP_IMAGE, Installation, build_knative_service
from tests.support.manual import list_code_blocks

EXTENDED_PROGRAM, WIRED_PROGRAM, TWO_CLUSTER_PROGRAM, INLINE_PROGRAM, _ = list_code_blocks(
    "python", "docs/components.md"
)
SETTINGS = create_object("v1", "ConfigMap", "settings", "team", data={"mode": "planned"})
WORKER = create_object(
    "apps/v1",
    "Deployment",
    "worker",
    "team",
    spec={
        "selector": {"matchLabels": {"app": "worker"}},
        "template": {
            "metadata": {"labels": {"app": "worker"}},
            "spec": {"containers": [{"name": "worker", "image": APP_IMAGE}]},
        },
    },
)

# Runs the inline example twice in one process. Between the runs, it runs the command in $REPAIR_COMMAND.
RETRYING_SCRIPT = """
import gc, json, os, runpy, signal, subprocess
from pulumi import automation

def get_process_settings():
    return gc.get_threshold(), signal.getsignal(signal.SIGINT)

initial_settings = get_process_settings()
try:
    runpy.run_path("inline.py")
except automation.CommandError:
    print("RETRYING")
subprocess.run(json.loads(os.environ["REPAIR_COMMAND"]), check=True)
runpy.run_path("inline.py")
assert get_process_settings() == initial_settings
"""


def write_program(project, source):
    (project.path / "__main__.py").write_text(source)


def get_stack_outputs(project):
    return json.loads(project.run_pulumi("stack", "output", "--json").stdout)


def get_component_outputs(project, urn_suffix):
    resources = json.loads(project.run_pulumi("stack", "export").stdout)["deployment"]["resources"]
    (outputs,) = (resource["outputs"] for resource in resources if resource["urn"].endswith(urn_suffix))
    return outputs


@pytest.fixture(scope="module", autouse=True)
def _publish_image(fake_upstream):
    fake_upstream.publish_image(APP_IMAGE)


class TestOneCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def contents(cls, fake_upstream):
        return {"knative": {"version": fake_upstream.publish_module_release()}}

    @pytest.fixture(scope="class")
    @classmethod
    def wired_installation(cls, create_project, start_cluster, registry, contents):
        installation = Installation(create_project(), start_cluster(), registry)
        installation.write_and_lock(contents)
        installation.configure()
        write_program(installation.project, WIRED_PROGRAM)
        installation.run_up()
        yield installation
        installation.cluster.stop()

    @pytest.fixture
    def installation(self, wired_installation):
        write_program(wired_installation.project, WIRED_PROGRAM)
        return wired_installation

    def test_own_resource_receives_the_outputs_of_serving(self, installation):
        config_map = installation.cluster.get_object("configmap", "platform", "knative-serving")
        assert config_map["data"] == {"serving": installation.serving["status"]["version"]}

    def test_status_finds_the_install_healthy(self, installation):
        assert installation.list_findings() == []

    def test_extended_program_registers_the_same_resources(self, installation):
        write_program(installation.project, EXTENDED_PROGRAM)
        installation.run_up()
        history = json.loads(installation.project.run_pulumi("stack", "history", "--json").stdout)
        assert history[0]["resourceChanges"].keys() == {"same"}
        assert get_stack_outputs(installation.project)["servingVersion"] == installation.serving["status"]["version"]

    def test_destroy_is_rejected_while_another_service_exists(self, installation):
        installation.apply_objects(build_knative_service("unmanaged", "default"))
        output = installation.run_expecting_rejection("destroy", "--yes", "--skip-preview")
        installation.cluster.run_kubectl("delete", "ksvc", "unmanaged", "--namespace", "default")
        assert "Service default/unmanaged" in output

    def test_project_in_another_directory_is_deployed_with_its_urls(self, installation, contents):
        project = installation.project
        installation.write_and_lock(contents, build_knative_service("hello", "team"))
        for name in ("stacks", "certs"):
            shutil.move(project.path / name, project.directory / "elsewhere" / name)
        program = EXTENDED_PROGRAM.replace("load_plan()", 'load_plan(directory="../elsewhere")')
        write_program(project, program)
        try:
            installation.run_up()
        finally:
            for name in ("stacks", "certs"):
                shutil.move(project.directory / "elsewhere" / name, project.path / name)
            installation.write_and_lock(contents)
        url = installation.cluster.get_object("ksvc", "hello", "team")["status"]["url"]
        assert get_component_outputs(project, ":Workloads::workloads") == {"urls": {"team/hello": url}}

        write_program(project, WIRED_PROGRAM)
        installation.run_up()  # For the other tests.


class TestTwoClusters:
    @pytest.fixture(scope="class")
    @classmethod
    def installations(cls, create_project, start_cluster, registry):
        """Two sites with the same objects and an encrypted password. The selected stack, `fleet`, has their state."""
        project = create_project()
        installations = [Installation(project, start_cluster(), registry, name) for name in ("east", "west")]
        for installation in installations:
            site_settings = SETTINGS | {"data": {"site": installation.name}}
            installation.write_and_lock({"knative": False}, site_settings, WORKER)
            installation.configure()
        project.run_pulumi("stack", "select", "--create", "fleet")
        write_program(project, TWO_CLUSTER_PROGRAM)
        installations[0].run_up()
        yield installations
        for installation in installations:
            installation.cluster.stop()

    @pytest.mark.parametrize("index", [0, 1], ids=["east", "west"])
    def test_each_cluster_gets_its_own_plan(self, installations, index):
        installation = installations[index]
        assert installation.cluster.get_object("configmap", "settings", "team")["data"] == {"site": installation.name}
        assert installation.list_findings() == []
        contract = get_stack_outputs(installation.project)[f"sealift-{installation.name}"]
        assert contract["cluster"] == installation.get_uid("namespace", "kube-system")

    def test_second_update_changes_nothing(self, installations):
        installations[0].run_up("--expect-no-changes")

    def test_password_of_another_stack_is_encrypted_in_the_state(self, installations, registry):
        state = installations[0].project.run_pulumi("stack", "export").stdout
        assert registry.password not in state

    def test_targeted_update_writes_only_to_its_cluster(self, installations):
        east, west = installations
        west.write_and_lock({"knative": False}, SETTINGS | {"data": {"site": "west"}, "immutable": False}, WORKER)
        east_position = east.cluster.get_audit_position()
        east.run_up("--target", "**::west/team/settings")
        assert west.cluster.get_object("configmap", "settings", "team")["immutable"] is False
        assert east.cluster.list_writes(east_position) == []

    def test_changed_prefix_is_rejected(self, installations):
        east = installations[0]
        write_program(east.project, TWO_CLUSTER_PROGRAM.replace('prefix="east"', 'prefix="renamed"'))
        try:
            output = east.run_expecting_rejection("up", "--yes", "--skip-preview")
        finally:
            write_program(east.project, TWO_CLUSTER_PROGRAM)
        assert 'resource_name_prefix is "renamed"; expected "east"' in output, output
        assert get_stack_outputs(east.project).keys() == {"sealift-east", "sealift-west"}


def test_inline_program_succeeds_after_a_rejected_run_in_the_same_process(
    create_project, start_cluster, start_registry, tmp_path
):
    cluster = start_cluster()
    installation = Installation(create_project(), cluster, start_registry(auth="token"))
    installation.write_and_lock({"knative": False}, SETTINGS, WORKER)
    installation.configure()
    installation.apply_objects(create_object("v1", "Namespace", "team"), SETTINGS | {"data": {"mode": "unmanaged"}})

    (tmp_path / "inline.py").write_text(INLINE_PROGRAM)
    repair_command = [
        str(get_tool_path("kubectl")),
        f"--kubeconfig={cluster.kubeconfig}",
        "delete",
        "namespace",
        "team",
    ]
    environment = installation.project.env | {"REPAIR_COMMAND": json.dumps(repair_command)}
    command = [sys.executable, "-c", RETRYING_SCRIPT, installation.project.path, installation.name]
    with start_supervised_process(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        output = process.communicate()[0]

    assert process.returncode == 0, output
    first_output, _, second_output = output.partition("RETRYING")
    assert "ConfigMap team/settings" in first_output
    assert installation.get_uid("namespace", "kube-system") in second_output
    assert installation.list_findings() == []
