"""Failed, declined and rolled-back installs, in a git project whose path needs quoting.

Stack `staging` has the cluster. Stack `mirror` shares its contents and only pushes the images.
"""

import base64
import shutil
import subprocess

import pytest

from sandbox.ports import reserve_closed_address
from sealift.core.filesystem import write_file_atomically
from tests.support.bundle_projects import create_key_pair, run_openssl
from tests.support.terminal import run_sealift_on_terminal

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: team}\ndata: {version: '%s'}\n"
CONFIG_READER = """
{apiVersion: v1, kind: Secret, metadata: {name: fixed, namespace: team}, stringData: {a: '${sealift:secrets.db.key}'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: versioned, namespace: team}, stringData: {version: '%s'}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reader, namespace: team}
spec:
  replicas: 0
  selector: {matchLabels: {app: reader}}
  template:
    metadata: {labels: {app: reader}}
    spec:
      containers:
      - name: app
        image: ghcr.io/example/recovery:1
        envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: fixed}}, {secretRef: {name: versioned}}]
"""
SECRET_VALUE = "0123 secret value"
DIRECTORY_NAME = """site #1 100%41 $x 'a' "b\""""
RELEASE_0_1_0_GITIGNORE = "__pycache__/\n/.venv\n/*.tar\n/*.tar.*\n"


@pytest.fixture(scope="module")
def bundles(project, fake_upstream):
    """Signed bundles by version. The public key is `signing.pub` in their directory."""
    private_key, _ = create_key_pair(project.directory / "signing")
    fake_upstream.publish_image("ghcr.io/example/recovery:1")
    contents_directory = project.write_contents("app", {"knative": False, "images": ["ghcr.io/example/recovery:1"]})
    (contents_directory / "workloads").mkdir()
    paths = {version: project.directory / f"app-{version}.tar" for version in (1, 2)}
    for version, path in paths.items():
        (contents_directory / "workloads/settings.yaml").write_text(CONFIG_MAP % version)
        (contents_directory / "workloads/reader.yaml").write_text(CONFIG_READER % version)
        project.run_sealift("bundle", "-s", "app", "--no-kit", "-o", path, "--sign", private_key)
    return paths


@pytest.fixture
def host(create_project, cluster, registry):
    """A host with no backend or passphrase, on which `install` writes to the working directory."""
    host = create_project()
    host.add_context(cluster)
    host.path = host.directory / DIRECTORY_NAME
    host.path.mkdir()
    (host.path / ".gitignore").write_text(RELEASE_0_1_0_GITIGNORE)
    for name in ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE_FILE"):
        del host.env[name]
    host.env |= {
        "SEALIFT_DIR": str(host.path),
        "SEALIFT_SECRET_DB_KEY": SECRET_VALUE,
        "PRIVATE_REGISTRY_URL": f"{registry.host}/recovery",
        "PRIVATE_REGISTRY_USERNAME": registry.username,
        "PRIVATE_REGISTRY_PASSWORD": registry.password,
        "PRIVATE_REGISTRY_PUSH_USERNAME": registry.push_username,
        "PRIVATE_REGISTRY_PUSH_PASSWORD": registry.push_password,
    }
    return host


def read_project_files(host):
    """Return the content of each file, except for bytecode, the lock and the ignore rule that every run writes."""
    paths = (path for path in host.path.rglob("*") if path.is_file() and path.suffix != ".pyc")
    files = {str(path.relative_to(host.path)): path.read_bytes() for path in paths}
    return {name: content for name, content in files.items() if name not in (".sealift/lock", ".sealift/.gitignore")}


def run_activated(host, script):
    command = ["sh", "-c", f". ./activate && {script}"]
    return subprocess.run(command, cwd=host.path, env=host.env, check=True, capture_output=True, text=True).stdout


def run_declined_install(host, *arguments):
    return run_sealift_on_terminal(host, ["install", *arguments], [("[y/N]:", "n")])


def get_cluster_version(cluster):
    return cluster.get_object("configmap", "settings", "team")["data"]["version"]


def get_config_revisions(cluster):
    pod_metadata = cluster.get_object("deployment", "reader", "team")["spec"]["template"]["metadata"]
    return pod_metadata.get("annotations", {}).get("sealift/config-revisions")


def convert_history_to_release_0_1_0(host):
    """Replace the per-stack records with the files that 0.1.0 leaves after an upgrade from version 1."""
    metadata_directory = host.path / ".sealift"
    for name in ("history", "revisions"):
        shutil.rmtree(metadata_directory / name)
    shutil.copytree(metadata_directory / "installed", metadata_directory / "previous")
    (metadata_directory / "previous/stacks/app/workloads/settings.yaml").write_text(CONFIG_MAP % 1)


def test_unreachable_backend_leaves_no_passphrase(host, bundles, cluster, registry):
    files_before = read_project_files(host)
    options = ("--context", cluster.context, "--ca-file", registry.ca_file)
    backend = f"postgres://pulumi@{reserve_closed_address()}/state?sslmode=disable"
    result = host.run_sealift("install", bundles[1], "--yes", *options, "--backend", backend, check=False)
    assert result.returncode == 1
    assert "connection refused" in result.stdout
    assert read_project_files(host) == files_before


def test_declined_first_install_leaves_no_stack(host, bundles, cluster, registry):
    files_before = read_project_files(host)
    backend_directory = host.directory / "state"
    options = ("--context", cluster.context, "--ca-file", registry.ca_file, "--domain", "apps.test")
    exit_code, output = run_declined_install(host, bundles[1], *options, "--backend", backend_directory.as_uri())
    assert exit_code == 1
    assert "nothing was changed" in output
    assert read_project_files(host) == files_before
    assert list(backend_directory.glob(".pulumi/stacks/*/*.json")) == []


def test_failed_preview_restores_existing_files_and_keeps_new_stack(host, bundles, cluster, registry):
    existing_files = {"Pulumi.app.yaml": b"config:\n  sealift:unknownKey: 1\n", "certs/app.pem": b"the user's CA"}
    for name, content in existing_files.items():
        write_file_atomically(host.path / name, content)
    options = ("--context", cluster.context, "--ca-file", registry.ca_file)
    result = host.run_sealift("install", bundles[1], "--yes", *options, check=False)
    assert "its new files remain" in result.stdout
    assert existing_files.items() <= read_project_files(host).items()
    script = "pulumi config set --secret example value && pulumi config get example"
    assert run_activated(host, script) == "value\n"

    files_before = read_project_files(host)
    result = host.run_sealift("install", bundles[2], "--yes", *options, check=False)
    assert "the preview of stack app failed, and nothing was changed" in result.stdout
    assert read_project_files(host) == files_before


def test_install_restores_files_and_rolls_back_each_stack(host, bundles, cluster, registry, tmp_path):
    trusted_key = bundles[1].with_name("signing.pub")
    trust_options = ("--ca-file", registry.ca_file, "--trusted-key", trusted_key)
    host.run_sealift("install", bundles[1], "--yes", "-s", "staging", "--context", cluster.context, *trust_options)
    assert base64.b64decode(cluster.get_object("secret", "fixed", "team")["data"]["a"]).decode() == SECRET_VALUE
    assert SECRET_VALUE not in (host.path / "Pulumi.staging.yaml").read_text()
    assert get_config_revisions(cluster) is None
    staged_files = run_activated(host, "git init -q && git add -A && git ls-files").splitlines()
    assert "Pulumi.staging.yaml" in staged_files
    assert [name for name in staged_files if name.startswith(("passphrase", "state", ".sealift"))] == []
    shutil.rmtree(host.path / ".git")

    # Both files differ from the installed copies.
    new_ca_file, new_key_file = tmp_path / "ca.pem", tmp_path / "key.pub"
    new_ca_file.write_bytes(registry.ca_file.read_bytes() + b"\n")
    new_key_file.write_bytes(trusted_key.read_bytes() + b"\n")
    new_trust_options = ("--ca-file", new_ca_file, "--trusted-key", new_key_file)
    files_before = read_project_files(host)
    _, output = run_declined_install(host, bundles[2], *new_trust_options)
    assert "nothing was changed" in output
    assert read_project_files(host) == files_before

    # The preview tolerates a registry that it cannot connect to, so the unrelated CA fails in `pulumi up`.
    subject = ("-subj", "/CN=unrelated", "-keyout", tmp_path / "ca.key")
    run_openssl("req", "-x509", "-newkey", "ed25519", "-nodes", *subject, "-out", new_ca_file)
    result = host.run_sealift("install", bundles[2], "--yes", *new_trust_options, check=False)
    assert "no resource was changed" in result.stdout
    for name in ("Pulumi.staging.yaml", "certs/staging.pem", "keys/staging.pub"):
        assert (host.path / name).read_bytes() == files_before[name]

    # A wrong `passphrase` file, as 0.1.0 left after an unreachable backend, must not override the environment.
    host.env["PULUMI_CONFIG_PASSPHRASE"] = (host.path / "passphrase").read_text()
    (host.path / "passphrase").write_text("generated by a failed install")
    host.run_sealift("install", bundles[2], "--yes", "-s", "staging")
    assert get_cluster_version(cluster) == "2"
    assert get_config_revisions(cluster) == "ConfigMap/settings=1,Secret/versioned=1"

    mirror_site = f"config:\n  sealift:mirrorOnly: [app]\n  sealift:registry: {{url: '{registry.host}/recovery'}}\n"
    (host.path / "Pulumi.mirror.yaml").write_text(mirror_site)
    host.run_sealift("install", bundles[2], "--yes", "-s", "mirror", *trust_options)

    convert_history_to_release_0_1_0(host)
    result = host.run_sealift("install", "--rollback", "--yes", "-s", "mirror", check=False)
    assert "stack mirror has no earlier contents" in result.stdout
    result = host.run_sealift("install", "--rollback", "--yes", "-s", "staging")
    assert get_cluster_version(cluster) == "1"
    assert get_config_revisions(cluster) == "ConfigMap/settings=2,Secret/versioned=1"
    assert "Stack staging reads its own copy of stacks/app" in result.stdout
    assert (host.path / "stacks/app/workloads/settings.yaml").read_text() == CONFIG_MAP % 2
    run_activated(host, "pulumi preview --expect-no-changes -s staging")
