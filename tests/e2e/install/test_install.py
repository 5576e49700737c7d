"""`sealift install` with bundles that have no kit and no Knative, which would only add time."""

import shutil
import subprocess

import pytest

from tests.support.bundle_projects import create_key_pair, flip_byte
from tests.support.terminal import run_sealift_on_terminal

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: team}\ndata: {version: '%s'}\n"
SHARED_LAYER = b"a layer that both versions have"


@pytest.fixture(scope="module")
def bundles_directory(project, fake_upstream):
    """Contains the signed `1/app.tar`, its key `bundles.pub`, and the unsigned, incremental `2/app.tar`."""
    directory = project.directory
    private_key, _ = create_key_pair(directory / "bundles")
    options_by_version = {1: ("--sign", private_key), 2: ("--since", directory / "1/app.tar")}
    for version, options in options_by_version.items():
        image = f"ghcr.io/example/installed:{version}"
        fake_upstream.publish_image(image, [SHARED_LAYER, 1000])
        workloads_directory = project.write_contents("app", {"knative": False, "images": [image]}) / "workloads"
        workloads_directory.mkdir(exist_ok=True)
        (workloads_directory / "settings.yaml").write_text(CONFIG_MAP % version)
        project.run_sealift("lock", "-s", "app")
        project.run_sealift("bundle", "-s", "app", "--no-kit", "-o", directory / f"{version}/app.tar", *options)
    return directory


@pytest.fixture
def host(create_project):
    """A host with Pulumi and sealift on its PATH, but no backend, passphrase or installed project."""
    host = create_project()
    for name in ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE_FILE"):
        del host.env[name]
    return host


@pytest.fixture
def install_directory(host):
    """The default project directory on `host`."""
    return host.directory / "home/sealift-project"


@pytest.fixture
def prod_cluster(host, start_cluster):
    cluster = start_cluster("prod")
    host.add_context(cluster)
    yield cluster
    cluster.stop()


def configure_unattended_install(host, registry, prefix):
    """Set the registry's variables on `host`, and return the options that complete the site."""
    host.env |= {
        "PRIVATE_REGISTRY_URL": f"{registry.host}/{prefix}",
        "PRIVATE_REGISTRY_USERNAME": registry.username,
        "PRIVATE_REGISTRY_PASSWORD": registry.password,
        "PRIVATE_REGISTRY_PUSH_PASSWORD": registry.push_password,
    }
    return "--yes", "--context", "prod", "--ca-file", registry.ca_file, "--push-username", registry.push_username


def run_failing_install(host, *arguments):
    result = host.run_sealift("install", *arguments, check=False)
    assert result.returncode == 1, result.stdout
    assert "Traceback" not in result.stdout
    return result.stdout


def get_cluster_version(cluster):
    return cluster.get_object("configmap", "settings", "team")["data"]["version"]


def test_install_prompts_for_site_on_terminal(host, install_directory, prod_cluster, start_registry, bundles_directory):
    registry = start_registry(auth="basic")
    prod_cluster.trust_registry(registry)
    answers_by_prompt = [
        ("context of the cluster [prod]:", "prdo"),
        ("Did you mean prod?\r\nKubeconfig", ""),
        ("Registry, as host[:port][/prefix]:", f"https://{registry.host}/typed/"),
        ("CA file", registry.ca_file),
        ("User name for pulling", registry.username),
        ("Password for pulling:", "a wrong password"),
        ("User name for pushing", ""),
        ("Domain", "Apps.Example.com"),
        # The wrong password repeats the registry's prompts.
        ("Registry, as host", ""),
        ("CA file", ""),
        ("User name for pulling", ""),
        ("Password for pulling:", registry.password),
        ("User name for pushing", ""),
        ("Allow that? [y/N]:", "y"),
        ("Apply this to prod? [y/N]:", "y"),
    ]
    exit_code, output = run_sealift_on_terminal(host, ["install", bundles_directory / "1/app.tar"], answers_by_prompt)
    assert exit_code == 0, output
    assert get_cluster_version(prod_cluster) == "1"
    site_text = (install_directory / "Pulumi.app.yaml").read_text()
    assert f"url: {registry.host}/typed\n" in site_text
    assert "apps.example.com" in site_text
    assert "allowPushLogin: true" in site_text
    assert registry.password not in site_text
    assert registry.password not in output
    assert "a wrong password" not in output
    assert (install_directory / "passphrase").stat().st_mode & 0o077 == 0

    audit_position = prod_cluster.get_audit_position()
    arguments = ["install", bundles_directory / "2/app.tar"]
    exit_code, output = run_sealift_on_terminal(host, arguments, [("Apply this to prod? [y/N]:", "n")])
    assert exit_code == 1, output
    assert prod_cluster.list_writes(audit_position) == []
    assert (install_directory / "stacks/app/workloads/settings.yaml").read_text() == CONFIG_MAP % 1


def test_install_without_terminal_names_each_missing_value(host, install_directory, bundles_directory):
    bundle_path = bundles_directory / "1/app.tar"
    assert "Pass --yes" in run_failing_install(host, bundle_path)
    host.env["PRIVATE_REGISTRY_USERNAME"] = "someone"
    output = run_failing_install(host, bundle_path, "--yes")
    assert "--context" in output
    assert "PRIVATE_REGISTRY_URL" in output
    assert "PRIVATE_REGISTRY_PASSWORD" in output
    assert not (install_directory / "Pulumi.app.yaml").exists()


def test_install_rejects_unsigned_or_altered_bundle_before_writing(host, install_directory, bundles_directory):
    options = ("--yes", "--trusted-key", bundles_directory / "bundles.pub")
    assert "the bundle is not signed" in run_failing_install(host, bundles_directory / "2/app.tar", *options)
    flip_byte(shutil.copy(bundles_directory / "1/app.tar", host.path), b"version: '1'}")
    assert "settings.yaml is damaged or altered" in run_failing_install(host, "app.tar", *options)
    assert not install_directory.exists()


def test_incremental_bundle_on_empty_registry_names_its_baseline(host, prod_cluster, registry, bundles_directory):
    options = configure_unattended_install(host, registry, "empty")
    assert "Copy app.tar" in run_failing_install(host, bundles_directory / "2/app.tar", *options)
    assert prod_cluster.list_writes() == []


def test_upgrade_edit_rollback_and_trust(host, install_directory, prod_cluster, registry, bundles_directory):
    prod_cluster.trust_registry(registry)
    upgrade_bundle = bundles_directory / "2/app.tar"
    site_file = install_directory / "Pulumi.app.yaml"
    manifest_file = install_directory / "stacks/app/workloads/settings.yaml"
    options = configure_unattended_install(host, registry, "life")
    output = host.run_sealift("install", bundles_directory / "1/app.tar", *options).stdout
    assert "ready  Workloads" in output
    original_site = site_file.read_bytes()

    manifest_file.write_text(CONFIG_MAP % "edited")
    assert "+data: {version: 'edited'}" in run_failing_install(host, upgrade_bundle, "--yes")
    manifest_file.write_text(CONFIG_MAP % 1)

    output = run_failing_install(host, upgrade_bundle, "--yes", "--backend", host.directory.as_uri())
    assert "already stores its state in" in output

    host.run_sealift("install", upgrade_bundle, "--yes")
    assert get_cluster_version(prod_cluster) == "2"
    assert site_file.read_bytes() == original_site

    host.run_sealift("install", "--rollback", "--yes", "--trusted-key", bundles_directory / "bundles.pub")
    assert get_cluster_version(prod_cluster) == "1"

    # The saved key now applies to both `install` and a plain `pulumi up`.
    assert "the bundle is not signed" in run_failing_install(host, upgrade_bundle, "--yes")
    script = f". {install_directory}/activate && SEALIFT_BUNDLE={upgrade_bundle} pulumi up --yes 2>&1"
    result = subprocess.run(["sh", "-c", script], env=host.env, capture_output=True, text=True)
    assert result.returncode != 0
    assert "the bundle is not signed" in result.stdout
