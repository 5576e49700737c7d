"""Three projects, each with its own passphrase, share Pulumi's PostgreSQL backend on a real server."""

import json
import os
import subprocess

import pytest

from sandbox import tools
from sandbox.ports import reserve_free_port
from sandbox.processes import BackgroundProcess
from tests.support.fleets import build_mirrored_registry_config, edit_yaml_temporarily, run_up
from tests.support.manual import list_code_blocks

IMAGE = "example.com/tools/shared:1"
MIRROR_REFERENCE = "organization/sealift/mirror"


def get_unprivileged_prefix():
    """Return the command prefix that runs PostgreSQL, which does not start as root, as another user."""
    if os.geteuid() != 0:
        return []
    prefix = ["unshare", "--map-user=1", "--map-group=1"]
    if subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("PostgreSQL does not run as root, and this host has no user namespaces")
    return prefix


@pytest.fixture(scope="module")
def backend_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("postgres")
    data_directory = directory / "data"
    port = reserve_free_port()
    prefix = get_unprivileged_prefix()
    initdb_options = ["--username=pulumi", "--auth=trust", "--no-sync", "--no-locale"]
    initdb_command = [*prefix, tools.get_tool_path("initdb"), *initdb_options, data_directory]
    subprocess.run(initdb_command, check=True, capture_output=True)
    server_options = ["-D", data_directory, "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    server = BackgroundProcess([*prefix, tools.get_tool_path("postgres"), *server_options], directory / "log")
    server.wait_until(lambda: "ready to accept connections" in server.log_file.read_text())
    yield f"postgres://pulumi@127.0.0.1:{port}/postgres?sslmode=disable"
    server.stop()


@pytest.fixture(scope="module")
def create_backend_project(backend_url, create_project, fake_upstream):
    """Returns a function that creates a project with a given name, which stores its state in PostgreSQL."""
    fake_upstream.publish_image(IMAGE)

    def create_named_project(name):
        project = create_project()
        project.env["PULUMI_BACKEND_URL"] = backend_url
        project_file = project.path / "Pulumi.yaml"
        project_file.write_text(project_file.read_text().replace("name: sealift", f"name: {name}"))
        project.write_contents("tools", {"knative": False, "images": [IMAGE]})
        return project

    return create_named_project


@pytest.fixture(scope="module", autouse=True)
def mirror_project(create_backend_project, registry):
    project = create_backend_project("sealift")
    project.run_sealift("lock", "-s", "tools")
    project.configure_stack("mirror", None, registry, mirrorOnly=["tools"], online=True)
    run_up(project, "mirror")
    assert list((project.directory / "state").iterdir()) == []
    return project


def test_documented_program_reads_the_contract_of_another_project(create_backend_project, registry):
    project = create_backend_project("dashboard")
    (program,) = list_code_blocks("python", "docs/fleets.md")
    (project.path / "__main__.py").write_text(program)
    project.run_pulumi("stack", "init", "prod")
    run_up(project, "prod")
    outputs = json.loads(project.run_pulumi("stack", "output", "--json").stdout)
    assert outputs["url"] == f"{registry.host}/mirror"
    assert [image.partition("@sha256:")[0] for image in outputs["images"]] == [f"{registry.host}/mirror/tools/shared"]


def test_stack_uses_the_mirror_of_another_project_and_status_requires_its_url(
    create_backend_project, registry, start_cluster
):
    project = create_backend_project("edge")
    cluster = start_cluster(api_server_only=True)
    project.run_sealift("lock", "-s", "tools")
    site = {"registry": build_mirrored_registry_config(MIRROR_REFERENCE), "pullSecrets": {"namespaces": ["team"]}}
    site_path = project.configure_stack("tools", cluster, registry, **site)
    run_up(project, "tools")
    assert cluster.get_object("secret", "knative-registry-creds", "team")["type"] == "kubernetes.io/dockerconfigjson"

    output = project.run_sealift("status", "-s", "tools", check=False).stdout
    assert f"stack {MIRROR_REFERENCE} is in another project" in output
    mirror_settings = {"url": f"{registry.host}/mirror", "caFile": str(registry.ca_file)}
    with edit_yaml_temporarily(site_path, lambda data: data["config"]["sealift:registry"].update(mirror_settings)):
        assert f"ready  Registry {registry.host}/mirror, 1 image" in project.run_sealift("status", "-s", "tools").stdout
