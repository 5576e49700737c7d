"""`refresh --run-program`, `destroy --run-program` and partial updates act only on what they include.

Before each test, the Deployment `worker` is unhealthy, an image is missing from the mirror, and the plan has a new
image and a changed ConfigMap. tests/unit/components/test_operation.py covers the command-line variations.
"""

import json
import os
import secrets
from dataclasses import dataclass

import pytest

from sandbox.ports import reserve_closed_address
from sandbox.processes import wait_until
from tests.support.installation import Installation

WORKER_IMAGE = "example.com/operations/worker:1"
DELETED_IMAGE = "example.com/operations/deleted:1"
UP_ARGUMENTS = ("up", "--yes", "--skip-preview")
SETTINGS_URN = "**:ConfigMap::team/settings"
WORKER_URN = "**:Deployment::team/worker"
WORKER = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "worker", "namespace": "team"},
    "spec": {
        "selector": {"matchLabels": {"app": "worker"}},
        "template": {
            "metadata": {"labels": {"app": "worker"}},
            "spec": {"containers": [{"name": "worker", "image": WORKER_IMAGE}]},
        },
    },
}
# Precedes the program, and logs the manifests that `Workloads` selects for its action before the writes.
LOG_SELECTED_MANIFESTS = """
from sealift.components import workloads

migrate_field_managers = workloads.migrate_field_managers

def log_and_migrate(manifests, snapshot):
    with open("selected.log", "a") as log_file:
        log_file.writelines(manifest["metadata"]["name"] + "\\n" for manifest in manifests)
    migrate_field_managers(manifests, snapshot)

workloads.migrate_field_managers = log_and_migrate
"""


@dataclass
class CommandEffects:
    """The effects of one Pulumi command."""

    exit_code: int
    output: str
    cluster_writes: list
    pushed_repositories: set
    selected_names: list


def lock_contents(installation, revision, images, *extra_manifests):
    metadata = {"name": "settings", "namespace": "team"}
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"revision": revision}}
    installation.write_and_lock({"knative": False, "images": images}, WORKER, settings, *extra_manifests)


def use_two_kubeconfigs(installation):
    """Both files use kubeadm's cluster and user names. The second file's server accepts no connections."""
    directory = installation.project.directory
    (directory / "token").write_text(installation.cluster.token + "\n")
    servers = {
        installation.cluster.context: installation.cluster.server,
        "staging": f"https://{reserve_closed_address()}",
    }
    for context, server in servers.items():
        cluster = {"server": server, "certificate-authority": str(installation.cluster.ca_file)}
        kubeconfig = {
            "clusters": [{"name": "kubernetes", "cluster": cluster}],
            "users": [{"name": "kubernetes-admin", "user": {"tokenFile": "token"}}],
            "contexts": [{"name": context, "context": {"cluster": "kubernetes", "user": "kubernetes-admin"}}],
        }
        (directory / f"{context}.conf").write_text(json.dumps(kubeconfig))
    installation.project.env["KUBECONFIG"] = os.pathsep.join(str(directory / f"{context}.conf") for context in servers)


def get_contract(installation):
    return json.loads(installation.project.run_pulumi("stack", "output", "sealift", "--json").stdout)


def run_pulumi(installation, *arguments):
    selection_log = installation.project.path / "selected.log"
    selection_log.write_text("")
    audit_position = installation.cluster.get_audit_position()
    request_count = len(installation.registry.list_requests())
    process = installation.project.run_pulumi(*arguments, check=False)
    manifest_paths = [
        request.path
        for request in installation.registry.list_requests()[request_count:]
        if request.method == "PUT" and "/manifests/" in request.path
    ]
    return CommandEffects(
        exit_code=process.returncode,
        output=process.stdout,
        cluster_writes=installation.cluster.list_writes(audit_position),
        pushed_repositories={path.partition("/manifests/")[0].rpartition("/")[2] for path in manifest_paths},
        selected_names=selection_log.read_text().split(),
    )


@pytest.fixture(scope="module")
def base_installation(project, start_cluster, start_registry, fake_upstream):
    fake_upstream.publish_image(WORKER_IMAGE)
    fake_upstream.publish_image(DELETED_IMAGE)
    program_file = project.path / "__main__.py"
    program_file.write_text(LOG_SELECTED_MANIFESTS + program_file.read_text())
    installation = Installation(project, start_cluster(), start_registry(auth="token"))
    lock_contents(installation, "initial", [DELETED_IMAGE])
    installation.configure()
    use_two_kubeconfigs(installation)
    installation.run_up()

    installation.set_config("timeouts.workloads", "1s")
    installation.cluster.crash_images("operations/worker")
    installation.cluster.run_kubectl("delete", "pods", "--all", "-n", "team", "--wait=false")

    def is_worker_unready():
        return not installation.cluster.get_object("deployment", "worker", "team")["status"].get("readyReplicas")

    wait_until(is_worker_unready, "the worker to crash")
    return installation


@pytest.fixture
def contract(base_installation):
    """The contract before the test."""
    return get_contract(base_installation)


@pytest.fixture
def installation(base_installation, contract, fake_upstream):
    """The installation, with a changed plan and one image deleted from the mirror."""
    revision = secrets.token_hex(4)
    new_image = f"example.com/operations/new:{revision}"
    fake_upstream.publish_image(new_image, layers=[revision.encode()])
    lock_contents(base_installation, revision, [DELETED_IMAGE, new_image])
    delete_mirrored_image(base_installation, contract)
    return base_installation


def delete_mirrored_image(installation, contract):
    (address,) = (address for address in contract["images"] if "/deleted@" in address)
    repository, _, digest = address.partition("/")[2].partition("@")
    try:
        installation.registry.delete_manifest(repository, digest)
    except RuntimeError:  # An earlier test has left it missing.
        with pytest.raises(RuntimeError):
            installation.registry.run_crane("manifest", address)


def test_checks_and_provider_use_the_first_kubeconfig(base_installation, contract):
    assert contract["cluster"] == base_installation.get_uid("namespace", "kube-system")
    assert base_installation.cluster.get_object("configmap", "settings", "team")["data"]["revision"]


def test_refresh_writes_nothing_and_keeps_the_contract(installation, contract):
    effects = run_pulumi(installation, "refresh", "--yes", "--skip-preview", "--run-program")
    assert effects.exit_code == 0, effects.output
    assert effects.cluster_writes == []
    assert effects.pushed_repositories == set()
    assert effects.selected_names == []
    assert get_contract(installation) == contract


def test_targeted_update_writes_only_the_target_and_keeps_the_contract(installation, contract):
    effects = run_pulumi(installation, *UP_ARGUMENTS, "--target", SETTINGS_URN)
    assert effects.exit_code == 0, effects.output
    assert {write.name for write in effects.cluster_writes} == {"settings"}
    assert effects.pushed_repositories == set()
    assert effects.selected_names == ["settings"]
    assert get_contract(installation) == contract


def test_targeted_update_checks_the_health_of_an_unchanged_dependent(installation):
    effects = run_pulumi(installation, *UP_ARGUMENTS, "--target", "**:Namespace::team", "--target-dependents")
    assert effects.exit_code != 0
    assert "workloads: not ready after 1 s" in effects.output
    assert effects.pushed_repositories == set()


def test_excluded_object_is_not_awaited_and_included_images_are_mirrored(installation, contract):
    effects = run_pulumi(installation, *UP_ARGUMENTS, "--exclude", WORKER_URN)
    assert effects.exit_code == 0, effects.output
    assert {"deleted", "new"} <= effects.pushed_repositories
    assert len(set(get_contract(installation)["images"]) - set(contract["images"])) == 1


def test_unchanged_updates_restore_missing_images(installation, contract):
    installation.run_up("--exclude", WORKER_URN)

    delete_mirrored_image(installation, contract)
    effects = run_pulumi(installation, *UP_ARGUMENTS, "--target", "**:Images::workloads", "--expect-no-changes")
    assert effects.exit_code == 0, effects.output
    assert "deleted" in effects.pushed_repositories

    delete_mirrored_image(installation, contract)
    effects = run_pulumi(installation, *UP_ARGUMENTS)
    assert "deleted" in effects.pushed_repositories
    assert sorted(effects.selected_names) == ["settings", "worker"]
    assert "workloads: not ready after 1 s" in effects.output


def test_object_that_failed_under_continue_on_error_is_not_awaited(installation):
    spec = {"clusterIP": "192.0.2.1", "ports": [{"port": 80}]}  # The API server rejects an IP outside its range.
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "invalid", "namespace": "team"},
        "spec": spec,
    }
    lock_contents(installation, "with-service", [DELETED_IMAGE], service)
    effects = run_pulumi(installation, *UP_ARGUMENTS, "--continue-on-error", "--exclude", WORKER_URN)
    assert "failed to allocate IP" in effects.output
    assert "not ready after" not in effects.output


def test_destroy_only_deletes_and_needs_no_image_source(installation):
    installation.set_config("online", "false")
    effects = run_pulumi(installation, "destroy", "--yes", "--skip-preview", "--run-program")
    assert effects.exit_code == 0, effects.output
    assert effects.pushed_repositories == set()
    assert effects.selected_names == []
    assert {write.verb for write in effects.cluster_writes if write.resource != "serviceaccounts"} == {"delete"}
    assert installation.cluster.get_object("deployments", namespace="team")["items"] == []
