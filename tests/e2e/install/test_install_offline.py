"""docs/install.md, from `sealift init` to Serving Ready, on a host that has only a shell and no network route.

pytest creates the bundles. Each scenario then runs in a new network namespace, through this module's `main`.
"""

import fcntl
import filecmp
import json
import os
import shlex
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sandbox import REPOSITORY_ROOT, tools
from sandbox.cluster import CLUSTER_TOOLS, Cluster
from sandbox.objects import is_condition_true
from sandbox.registry import Registry
from sandbox.upstream.kit import publish_kit
from sealift.kit.versions import PYTHON_VERSION
from tests.support.bundle_projects import flip_byte, read_members
from tests.support.manual import get_shell_example, run_manual_example, run_shell_script

MODULE_NAME = "tests.e2e.install.test_install_offline"
BASE_SYSTEM_PROGRAMS = "sh cat dirname grep gzip head mkdir mv rm sha256sum tar touch tr uname"
NETWORK_NAMESPACE_COMMAND = ("unshare", "--map-root-user", "--net")
UNPRIVILEGED_USER_COMMAND = ("unshare", "--map-user=65534", "--map-group=65534")
LAYER_SIZE = 5_000_000
# The project directory is below the home directory, so every step must quote its path.
HOME_DIRECTORY_NAME = """home #1 100%41 $x 'a' "b\""""
ACTIVATE_COMMAND = ". sealift-project/activate"
KUBERNETES_PROVIDER_TYPE = "pulumi:providers:kubernetes"
OLDER_PROVIDER_VERSION = "4.24.0"
NEWER_PROVIDER_VERSION = "4.34.0"  # A kit of release 0.1.0 had the version that pip resolved on the connected host.


@pytest.fixture(scope="module")
def bundle_directory(project, fake_upstream):
    """The connected host's project directory.

    It has `dev.tar`, `again.tar` from the same lock, and the incremental `dev-2.tar`, which changes one layer.
    """
    del project.env["HTTPS_PROXY"]  # The wheels come from the real package index.
    project.env["PIP_CACHE_DIR"] = str(tools.CACHE_DIRECTORY / "pip")
    run_manual_example(project, "install", "sealift init", KNATIVE_VERSION=fake_upstream.publish_module_release())
    project.path /= "knative"
    initial_contents = yaml.safe_load((project.path / "stacks/dev/contents.yaml").read_text())
    kit_sources = publish_kit(fake_upstream)
    base_layer = os.urandom(3 * LAYER_SIZE)

    def set_image(image):
        fake_upstream.publish_image(image, [base_layer, LAYER_SIZE])
        project.write_contents("dev", initial_contents | {"images": [image], "sources": kit_sources})

    set_image("ghcr.io/example/model:1")
    run_manual_example(project, "install", "sealift bundle")
    project.run_sealift("bundle", "-o", "again.tar")
    set_image("ghcr.io/example/model:2")
    project.run_sealift("lock")
    run_manual_example(project, "bundles", "--since")
    yield project.path
    shutil.rmtree(project.directory)  # pytest would keep a gigabyte.


@pytest.fixture(scope="module")
def signed_parts(bundle_directory, project):
    """Add a signed, split bundle under `parts/`, and its public key `bundles.pub`, to `bundle_directory`."""
    run_manual_example(project, "bundles", "openssl genpkey")
    private_key = project.directory / "home/bundles.key"
    project.run_sealift("bundle", "-s", "dev", "-o", "parts/dev.tar", "--split", "60M", "--sign", private_key)


@pytest.fixture
def work_directory(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep the unpacked kits.


def run_without_network(scenario, bundle_directory, work_directory, *arguments):
    """Run the function `scenario` of this module in a network namespace that has a registry and a cluster."""
    probe_command = [*NETWORK_NAMESPACE_COMMAND, *UNPRIVILEGED_USER_COMMAND, "true"]
    if not shutil.which("unshare") or subprocess.run(probe_command, capture_output=True).returncode:
        pytest.skip("the kernel does not allow unprivileged network namespaces")
    tools.install_tools("registry", *CLUSTER_TOOLS)
    main_arguments = [scenario.__name__, bundle_directory, work_directory, *arguments]
    command = [*NETWORK_NAMESPACE_COMMAND, sys.executable, "-m", MODULE_NAME, *main_arguments]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True)


def test_bundles_of_one_lock_are_identical(bundle_directory):
    assert filecmp.cmp(bundle_directory / "dev.tar", bundle_directory / "again.tar", shallow=False)


def test_incremental_bundle_is_within_2_mb_of_changed_layer(bundle_directory):
    assert LAYER_SIZE < (bundle_directory / "dev-2.tar").stat().st_size < LAYER_SIZE + 2_000_000


def test_host_without_network_installs_and_upgrades(bundle_directory, work_directory):
    run_without_network(install_and_upgrade, bundle_directory, work_directory)


def test_kit_takes_over_from_older_kit_with_newer_provider(bundle_directory, project, fake_upstream, work_directory):
    fake_upstream.publish_image("ghcr.io/example/minimal:1")
    contents = {"knative": False, "images": ["ghcr.io/example/minimal:1"], "sources": publish_kit(fake_upstream)}
    contents_directory = project.write_contents("minimal", contents)
    try:
        project.run_sealift("bundle", "-s", "minimal", "-o", work_directory / "minimal.tar")
    finally:
        shutil.rmtree(contents_directory)
    run_without_network(upgrade_from_older_kit, work_directory, work_directory)


@pytest.mark.stress
def test_lock_reproduces_kit_without_cache(bundle_directory, project, work_directory):
    project.run_sealift("bundle", "-o", work_directory / "cached.tar")
    shutil.rmtree(project.directory / "home/.cache/sealift")
    project.run_sealift("bundle", "-o", work_directory / "downloaded.tar")
    assert filecmp.cmp(work_directory / "cached.tar", work_directory / "downloaded.tar", shallow=False)


@pytest.mark.stress
@pytest.mark.parametrize("provider_version", [OLDER_PROVIDER_VERSION, NEWER_PROVIDER_VERSION])
def test_second_host_takes_over_state_that_names_another_provider_version(
    bundle_directory, signed_parts, work_directory, provider_version
):
    run_without_network(take_over_from_first_host, bundle_directory, work_directory, provider_version)


def test_install_script_rejects_incremental_bundle_without_its_base(bundle_directory, work_directory):
    host = AirGappedHost(work_directory)
    host.copy_in(bundle_directory / "dev-2.tar")
    host.run_shell("tar -xf dev-2.tar install.sh")
    assert "omits kit files" in host.run_shell("sh install.sh", expects_failure=True)
    assert not host.kits_directory.exists()


def test_install_script_rejects_corrupt_kit_file(bundle_directory, work_directory):
    host = AirGappedHost(work_directory)
    host.copy_in(bundle_directory / "dev.tar", bundle_directory / "dev.tar.sha256")
    host.run_shell("tar -xf dev.tar install.sh")
    flip_byte(host.home / "dev.tar", b"Tag: py3-none-any")
    assert "FAILED" in host.run_shell("sh install.sh", expects_failure=True)
    assert not host.kits_directory.exists()


def test_install_script_rejects_another_bundle(bundle_directory, work_directory):
    host = AirGappedHost(work_directory)
    host.run_shell(f"tar -xf {bundle_directory}/dev-2.tar install.sh")
    assert "was not extracted from" in host.run_shell(f"sh install.sh {bundle_directory}/dev.tar", expects_failure=True)
    assert not host.kits_directory.exists()


def test_install_script_fails_without_bundle_in_its_directory(bundle_directory, work_directory):
    host = AirGappedHost(work_directory)
    host.run_shell(f"tar -xf {bundle_directory}/dev-2.tar install.sh")
    assert "found no matching bundle" in host.run_shell("sh install.sh", expects_failure=True)
    assert not host.kits_directory.exists()


class AirGappedHost:
    """An empty home directory, and a PATH that has only a few programs of the base system."""

    def __init__(self, directory, command_prefix=()):
        self.home = directory / HOME_DIRECTORY_NAME
        self.project_directory = self.home / "sealift-project"
        self.kits_directory = self.project_directory / ".sealift/kits"
        self._command_prefix = command_prefix
        self.home.mkdir(parents=True)
        bin_directory = directory / "bin"
        bin_directory.mkdir()
        for name in BASE_SYSTEM_PROGRAMS.split():
            (bin_directory / name).symlink_to(shutil.which(name))
        self.env = {"HOME": str(self.home), "PATH": str(bin_directory)}

    def copy_in(self, *paths):
        for path in paths:
            path.copy_into(self.home)

    def run_shell(self, script, *, expects_failure=False, **variables):
        return run_shell_script(
            script, self.home, self.env | variables, expects_failure=expects_failure, prefix=self._command_prefix
        )

    def export_state(self):
        """Return the selected stack's state, and its Kubernetes provider resource."""
        state = json.loads(self.run_shell(f"{ACTIVATE_COMMAND} && pulumi stack export"))
        resources = state["deployment"]["resources"]
        (provider,) = (resource for resource in resources if resource["type"] == KUBERNETES_PROVIDER_TYPE)
        return state, provider

    def set_provider_version_in_state(self, version):
        state, provider = self.export_state()
        provider["inputs"]["version"] = version
        provider["outputs"]["version"] = version
        (self.project_directory / "edited.json").write_text(json.dumps(state))
        self.run_shell(f"{ACTIVATE_COMMAND} && pulumi stack import --file edited.json")


def create_bastion_host(directory, cluster, registry):
    """Return a host whose unprivileged user has the cluster's kubeconfig and the registry's CA as `ca.pem`."""
    program, *options = UNPRIVILEGED_USER_COMMAND
    host = AirGappedHost(directory, (shutil.which(program), *options))
    host.env["KUBECONFIG"] = str(cluster.kubeconfig)
    registry.ca_file.copy(host.home / "ca.pem")
    return host


def get_registry_variables(registry):
    return {
        "PRIVATE_REGISTRY_URL": f"{registry.host}/knative",
        "PRIVATE_REGISTRY_USERNAME": registry.username,
        "PRIVATE_REGISTRY_PASSWORD": registry.password,
    }


def install_and_upgrade(bundle_directory, work_directory, cluster, registry):
    host = create_bastion_host(work_directory, cluster, registry)
    host.copy_in(bundle_directory / "dev.tar")
    output = host.run_shell(
        get_shell_example("install", "--yes"),
        registry=f"{registry.host}/knative",
        user=registry.username,
        password=registry.password,
        SERVING_TIMEOUT="10m",
    )
    print(output)
    assert is_condition_true(cluster.get_object("knativeserving", "knative-serving", "knative-serving"), "Ready")
    assert "ready  KnativeServing 1.15.2" in output
    assert "Point wildcard DNS for *.apps.example.com at 127." in output
    assert f"{host.project_directory}/state" in output
    assert f"{host.project_directory}/passphrase" in output
    assert shlex.quote(f"{host.project_directory}/activate") in output
    assert registry.password not in output
    site_path = host.project_directory / "Pulumi.dev.yaml"
    original_site = site_path.read_text()
    assert "serving: 600" in original_site

    request_count = len(registry.list_requests())
    (host.home / "dev.tar").unlink()
    host.copy_in(bundle_directory / "dev-2.tar")
    host.run_shell("tar -xf dev-2.tar install.sh && sh install.sh --yes")
    put_paths = [request.path for request in registry.list_requests()[request_count:] if request.method == "PUT"]
    assert "/v2/knative/example/model/manifests/2" in put_paths
    image_blob_paths = [path for path in put_paths if "/blobs/" in path and "/sealift-records/" not in path]
    assert len(image_blob_paths) == 2  # The layer and the config.
    assert site_path.read_text() == original_site
    stored_contents_paths = host.project_directory.glob(".sealift/revisions/*/stacks/dev/contents.yaml")
    assert any("model:1" in path.read_text() for path in stored_contents_paths)
    status_script = get_shell_example("install", "sealift status")
    assert "unchanged" in host.run_shell(status_script, PULUMI_OPTION_EXPECT_NO_CHANGES="true")


def upgrade_from_older_kit(bundle_directory, work_directory, cluster, registry):
    """Start the new kit as `sealift install` of release 0.1.0 does, over a state that names a newer provider.

    The current kit performs the first install. Its kit directory and plugin are then renamed to simulate the old kit.
    """
    host = create_bastion_host(work_directory, cluster, registry)
    host.copy_in(bundle_directory / "minimal.tar")
    install_command = "tar -xf minimal.tar install.sh && sh install.sh --yes --context prod --ca-file ca.pem"
    host.run_shell(install_command, **get_registry_variables(registry))
    host.set_provider_version_in_state(NEWER_PROVIDER_VERSION)
    (plugin_directory,) = host.project_directory.glob(".sealift/pulumi/plugins/resource-kubernetes-v*[0-9]")
    plugin_directory.rename(plugin_directory.with_name(f"resource-kubernetes-v{NEWER_PROVIDER_VERSION}"))
    (kit_directory,) = host.kits_directory.iterdir()
    kit_directory.rename(kit_directory.with_name("0" * 16))

    script_path = host.project_directory / ".sealift/install.sh"
    script_path.write_bytes(read_members(host.home / "minimal.tar")["install.sh"])
    host.run_shell(shlex.join(["sh", str(script_path), "minimal.tar", "--yes", "--dir", str(host.project_directory)]))

    assert list(host.kits_directory.iterdir()) == [kit_directory]
    _, provider = host.export_state()
    assert provider["inputs"]["version"] == tools.PROVIDER_VERSION
    minor_python_version = PYTHON_VERSION.rpartition(".")[0]
    assert host.run_shell(f"{ACTIVATE_COMMAND} && python --version").startswith(f"Python {minor_python_version}.")
    host.run_shell(f"{ACTIVATE_COMMAND} && pulumi preview --expect-no-changes")


def take_over_from_first_host(bundle_directory, work_directory, cluster, registry, provider_version):
    """Both hosts install from signed parts. The first starts with its own sealift, which delegates to the kit."""
    backend_directory = work_directory / "shared"
    backend_directory.mkdir()
    first_host = create_bastion_host(work_directory / "first", cluster, registry)
    second_host = create_bastion_host(work_directory / "second", cluster, registry)
    options = f"--yes --backend file://{backend_directory} --trusted-key {bundle_directory}/bundles.pub"
    second_part = bundle_directory / "parts/dev.tar.002"
    first_host.run_shell(
        f"{sys.executable} -m sealift install {second_part} {options} --context prod --ca-file ca.pem",
        **get_registry_variables(registry),
    )
    first_host.set_provider_version_in_state(provider_version)
    assert provider_version in first_host.run_shell(f"{ACTIVATE_COMMAND} && pulumi refresh -y", expects_failure=True)

    second_host.copy_in(*bundle_directory.glob("parts/*"))
    install_script = get_shell_example("bundles", "cat dev.tar").replace("dev.tar.001", f"dev.tar.001 {options}")
    assert "passphrase is not available" in second_host.run_shell(install_script, expects_failure=True)
    shutil.copy(first_host.project_directory / "passphrase", second_host.project_directory)
    (first_host.project_directory / "certs").copy_into(second_host.project_directory)
    second_host.run_shell(install_script)
    second_host.run_shell(f"{ACTIVATE_COMMAND} && pulumi refresh --yes && pulumi destroy --yes")
    assert cluster.get_object("deployments")["items"] == []


def enable_loopback_interface():
    siocsifflags = 0x8914
    iff_up = 1
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, siocsifflags, struct.pack("16sH22x", b"lo", iff_up))


def main(scenario_name, bundle_directory, work_directory, *arguments):
    enable_loopback_interface()
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert routes == [], "the network namespace has a route"
    with Registry(work_directory / "registry") as registry, Cluster(work_directory / "cluster", "prod") as cluster:
        cluster.trust_registry(registry)
        scenario = globals()[scenario_name]
        scenario(bundle_directory, work_directory, cluster, registry, *arguments)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), *sys.argv[4:])
