"""After SIGKILL, `pulumi cancel` and the same command complete the operation, without Helm or kubectl."""

import random
import signal
import time

import pytest

from sandbox import tools
from sandbox.processes import start_supervised_process, wait_until
from tests.support.installation import APP_IMAGE, PULL_SECRET_NAME, Installation, build_knative_service

VERSION = "1.15.2"
# The number of writes to the cluster over which the kills are distributed, for `workload_installation`.
UPDATE_WRITE_COUNT = 40
DESTROY_WRITE_COUNT = 36
UPDATE_SEED_COUNT = 10
DESTROY_SEED_COUNT = 3
MAX_KILL_DELAY_SECONDS = 0.03


@pytest.fixture
def installation(create_project, start_cluster, registry, fake_upstream):
    fake_upstream.publish_image(APP_IMAGE)
    fake_upstream.publish_module_release(VERSION)
    installation = Installation(create_project(), start_cluster(), registry)
    yield installation
    installation.cluster.stop()


@pytest.fixture
def workload_installation(installation):
    """A configured stack with four Services in two namespaces, and with its own prefix in the registry."""
    services = [build_knative_service(f"hello-{index}", f"team-{index % 2}") for index in range(4)]
    installation.write_and_lock({"knative": {"version": VERSION}}, *services)
    installation.configure(registry={"url": f"{installation.registry.host}/{installation.cluster.context}"})
    return installation


def kill_and_cancel(installation, subcommand, should_kill):
    """Run a pulumi subcommand, kill it with its plugins once `should_kill(writes)` is true, and run `pulumi cancel`."""
    project = installation.project
    audit_position = installation.cluster.get_audit_position()
    command = [tools.get_tool_path("pulumi"), subcommand, "--non-interactive", "--yes", "--skip-preview"]
    log_file = project.directory / "killed.log"
    with (
        log_file.open("w") as log_stream,
        start_supervised_process(command, cwd=project.path, env=project.env, stdout=log_stream) as process,
    ):

        def is_due_or_exited():
            return should_kill(installation.cluster.list_writes(audit_position)) or process.poll() is not None

        wait_until(is_due_or_exited, "the write that triggers the kill", timeout_seconds=300, interval_seconds=0.01)
        process.kill()  # Before the plugins, or the CLI would detect their exit and clean up.
    assert process.returncode == -signal.SIGKILL, log_file.read_text()
    # The file backend does not write these atomically. docs/upgrades.md has the same recovery step.
    for attributes_file in (project.directory / "state").rglob("*.attrs"):
        if attributes_file.stat().st_size == 0:
            attributes_file.unlink()
    project.run_pulumi("cancel", "--yes")


def has_helm_started(writes):
    return any(write.name.startswith("sh.helm.release") for write in writes)


def create_random_kill_condition(seed, seed_count, write_count):
    """Return a `should_kill` function that triggers in the range of the writes that belongs to `seed`.

    The ranges partition `write_count`, so the kills cover the whole operation at any machine speed.
    """
    generator = random.Random(seed)
    write_threshold = int((seed + generator.random()) * write_count / seed_count)
    delay_seconds = generator.random() * MAX_KILL_DELAY_SECONDS

    def should_kill(writes):
        if len(writes) <= write_threshold:
            return False
        time.sleep(delay_seconds)
        return True

    return should_kill


def list_helm_release_statuses(cluster):
    secrets = cluster.get_object("secrets", namespace="knative-operator")["items"]
    return [secret["metadata"]["labels"]["status"] for secret in secrets if secret["type"] == "helm.sh/release.v1"]


def is_stack_object_name(name):
    return name in (PULL_SECRET_NAME, "sealift") or "operator" in name or "hello" in name


def test_update_completes_killed_helm_install(installation):
    installation.write_and_lock({"knative": {"version": VERSION, "serving": False}})
    installation.configure()
    kill_and_cancel(installation, "up", has_helm_started)
    assert list_helm_release_statuses(installation.cluster) == ["pending-install"]
    installation.run_up()
    assert list_helm_release_statuses(installation.cluster) == ["deployed"]
    assert installation.list_findings() == []


@pytest.mark.stress
def test_update_completes_killed_helm_upgrade(installation, fake_upstream):
    installation.write_and_lock({"knative": {"version": fake_upstream.publish_module_release("1.14.1")}})
    installation.configure()
    installation.run_up()
    installation.write_and_lock({"knative": {"version": VERSION}})
    kill_and_cancel(installation, "up", has_helm_started)
    assert list_helm_release_statuses(installation.cluster) == ["deployed", "pending-upgrade"]
    installation.run_up()
    assert installation.list_findings() == []


@pytest.mark.stress
@pytest.mark.parametrize("seed", range(UPDATE_SEED_COUNT))
def test_update_completes_after_kill_at_random_write(workload_installation, seed):
    should_kill = create_random_kill_condition(seed, UPDATE_SEED_COUNT, UPDATE_WRITE_COUNT)
    kill_and_cancel(workload_installation, "up", should_kill)
    workload_installation.run_up("--refresh")
    assert workload_installation.list_findings() == []
    workload_installation.project.run_pulumi("preview", "--expect-no-changes")


@pytest.mark.stress
@pytest.mark.parametrize("seed", range(DESTROY_SEED_COUNT))
def test_destroy_completes_after_kill_at_random_write(workload_installation, seed):
    workload_installation.run_up()
    should_kill = create_random_kill_condition(seed, DESTROY_SEED_COUNT, DESTROY_WRITE_COUNT)
    kill_and_cancel(workload_installation, "destroy", should_kill)
    workload_installation.project.run_pulumi("destroy", "--yes", "--skip-preview", "--refresh")
    remaining_objects = workload_installation.cluster.get_object("deployments,ksvc,secrets,configmaps,clusterroles")
    remaining_names = [live_object["metadata"]["name"] for live_object in remaining_objects["items"]]
    assert [name for name in remaining_names if is_stack_object_name(name)] == []
