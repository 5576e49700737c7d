"""One contents directory through three stacks: overlays, a promotion, a rollback and `prune`."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
import yaml

from sandbox import tools
from sandbox.project import Project
from sandbox.registry import Registry
from sealift import oci
from sealift.installer.stack_locks import list_stack_locks
from sealift.mirror.naming import Mirror
from sealift.prune.records import RECORDS_REPOSITORY, RecordOwner, write_record
from tests.support.terminal import run_sealift_on_terminal

REPLICAS_BY_STACK = {"dev": 1, "staging": 2, "prod": 3}
APP = "ghcr.io/shop/app"
# Only the first bundle has these images.
OLD_MODEL = "ghcr.io/shop/model:old"
DEBUG_TOOL = "ghcr.io/shop/debug:1"
MODEL_LAYER = b"the weights that a later model has again"


def build_deployment(tag, **spec):
    template = {"spec": {"containers": [{"name": "app", "image": f"{APP}:{tag}"}]}}
    metadata = {"name": "app", "namespace": "shop"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": template, **spec}}


@dataclass
class Environments:
    """The connected host, the air-gapped host, and the three clusters with their shared registry."""

    connected_host: Project
    host: Project
    registry: Registry
    clusters: dict
    digests: dict = field(default_factory=dict)
    states: dict = field(default_factory=dict)

    def create_bundle(self, name, tags_by_stack, images, *options):
        directory = self.connected_host.write_contents(
            "app", {"knative": False, "platforms": ["all"], "images": images}
        )
        base = build_deployment("1", selector={"matchLabels": {"app": "app"}})
        base["spec"]["template"]["metadata"] = {"labels": {"app": "app"}}
        manifests = {"workloads/app.yaml": base}
        for stack, tag in tags_by_stack.items():
            manifests[f"overlays/{stack}/app.yaml"] = build_deployment(tag, replicas=REPLICAS_BY_STACK[stack])
        for path, manifest in manifests.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(yaml.safe_dump(manifest))
        bundle_path = self.connected_host.directory / name / f"{name}.tar"
        self.connected_host.run_sealift("lock", "-s", "app")
        self.connected_host.run_sealift("bundle", "-s", "app", "--no-kit", "-o", bundle_path, *options)
        return bundle_path

    def install_bundle(self, bundle_path, *stacks):
        for stack in stacks:
            self.host.run_sealift("install", bundle_path, "-s", stack, "--yes")

    def get_deployments(self):
        """Return the replica count, the image's digest and the generation of each stack's live Deployment."""
        deployments = {}
        for stack, cluster in self.clusters.items():
            deployment = cluster.get_object("deployment", "app", "shop")
            digest = deployment["spec"]["template"]["spec"]["containers"][0]["image"].partition("@")[2]
            deployments[stack] = (deployment["spec"]["replicas"], digest, deployment["metadata"]["generation"])
        return deployments

    def run_prune(self, *options):
        """Return the report of `prune --json`, and assert that the exit code agrees with it."""
        result = self.host.run_sealift("prune", "--json", *options, check=False)
        report = json.loads(result.stdout)
        assert result.returncode == bool(report["errors"])
        return report

    def count_deletions(self):
        requests = self.registry.list_requests()
        return sum(request.method == "DELETE" and "/manifests/" in request.path for request in requests)

    def create_registry_client(self):
        credentials = oci.Credentials(self.registry.push_username, self.registry.push_password)
        return oci.RegistryClient(credentials={self.registry.host: credentials}, ca_file=self.registry.ca_file)

    @property
    def mirror(self):
        return Mirror(f"{self.registry.host}/mirror")

    def get_address(self, image):
        return str(self.mirror.get_destination(oci.Reference.parse(image)).with_digest(self.digests[image]))

    def assert_can_pull(self, client, pin):
        """Download and verify every manifest and blob of `pin`."""
        image = self.mirror.get_destination(pin.reference).with_digest(pin.digest)
        for digest in (pin.digest, *pin.children):
            for blob in client.get_manifest(image, digest).blobs:
                assert len(b"".join(oci.verify_chunks(client.read_blob(image, blob), blob, image))) == blob.size


@pytest.fixture(scope="module")
def environments(create_project, start_cluster, start_registry, fake_upstream):
    """After a release to dev and staging, its promotion to prod, a rollback of staging, and its later upgrades."""
    registry = start_registry(auth="token")
    clusters = {stack: start_cluster(stack) for stack in REPLICAS_BY_STACK}
    connected_host, host = create_project(), create_project()
    for project in (connected_host, host):
        for example_directory in project.path.glob("stacks/*/"):
            shutil.rmtree(example_directory)
    environments = Environments(connected_host, host, registry, clusters)
    digests, states = environments.digests, environments.states
    for stack, cluster in clusters.items():
        host.configure_stack(stack, cluster, registry, contents="app", overlays=[stack])
    host.env["SEALIFT_DIR"] = str(host.path)

    for image, layers in {f"{APP}:1": [100], f"{APP}:2": [100], DEBUG_TOOL: [100], OLD_MODEL: [MODEL_LAYER]}.items():
        digests[image] = fake_upstream.publish_image(image, layers)
    first_bundle = environments.create_bundle("first", dict.fromkeys(clusters, "1"), [OLD_MODEL, DEBUG_TOOL])
    environments.install_bundle(first_bundle, "staging")

    release_bundle = environments.create_bundle("release", {"dev": "2", "staging": "2", "prod": "1"}, [])
    environments.install_bundle(release_bundle, *clusters)
    states["released"] = environments.get_deployments()

    digests["moved"] = fake_upstream.publish_image(f"{APP}:2", [200])
    promotion_bundle = environments.create_bundle("promotion", dict.fromkeys(clusters, "2"), [])
    environments.install_bundle(promotion_bundle, "prod")
    states["promoted"] = environments.get_deployments()

    host.run_sealift("install", "--rollback", "-s", "staging", "--yes")
    states["rolled back"] = environments.get_deployments()
    states["report after rollback"] = environments.run_prune("--dry-run")

    # Two more versions take the first bundle out of staging's rollback history.
    for bundle_path in (release_bundle, promotion_bundle):
        environments.install_bundle(bundle_path, "staging")
    container = {"name": "debug", "image": environments.get_address(DEBUG_TOOL)}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "debug"}, "spec": {"containers": [container]}}
    clusters["dev"].run_kubectl("apply", "-n", "shop", "-f", "-", stdin=json.dumps(pod))
    return environments


def list_digests(deployments):
    return [digest for _, digest, _ in deployments.values()]


def list_error_codes(report):
    return [error["code"] for error in report["errors"]]


def collect_garbage(registry):
    """Run the registry's garbage collection, and return the total size of the blobs that remain."""
    command = [tools.get_tool_path("registry"), "garbage-collect", registry.directory / "config.yaml"]
    subprocess.run(command, check=True, capture_output=True, env={"OTEL_TRACES_EXPORTER": "none"})
    return sum(path.stat().st_size for path in registry.storage.glob("docker/registry/v2/blobs/*/*/*/data"))


@contextmanager
def hide_file(path):
    hidden_path = path.rename(path.with_name("hidden"))
    try:
        yield
    finally:
        hidden_path.rename(path)


def test_each_stack_has_the_values_of_its_overlay(environments):
    first_digest, second_digest = environments.digests[f"{APP}:1"], environments.digests[f"{APP}:2"]
    replica_counts = {stack: count for stack, (count, _, _) in environments.states["released"].items()}
    assert replica_counts == REPLICAS_BY_STACK
    assert list_digests(environments.states["released"]) == [second_digest, second_digest, first_digest]


def test_promotion_keeps_the_tested_digest_after_the_upstream_tag_moved(environments):
    tested_digest = environments.digests[f"{APP}:2"]
    assert environments.digests["moved"] != tested_digest
    assert list_digests(environments.states["promoted"]) == [tested_digest] * 3


def test_rollback_changes_only_its_stack(environments):
    before, after = environments.states["promoted"], environments.states["rolled back"]
    assert after["staging"][:2] == (REPLICAS_BY_STACK["staging"], environments.digests[f"{APP}:1"])
    assert (after["dev"], after["prod"]) == (before["dev"], before["prod"])


def test_prune_keeps_the_images_of_one_rolled_back_stack(environments):
    report = environments.states["report after rollback"]
    assert (report["images"], report["errors"]) == ([], [])


def test_prune_deletes_nothing_without_a_site_file_or_a_cluster(environments):
    deletion_count = environments.count_deletions()
    with hide_file(environments.host.path / "Pulumi.prod.yaml"):
        assert set(list_error_codes(environments.run_prune("--yes"))) == {"stack-not-visible"}
    with hide_file(environments.host.kubeconfig):
        assert list_error_codes(environments.run_prune("--yes")) == ["cluster-not-visible"] * 3
    assert environments.count_deletions() == deletion_count


def test_prune_deletes_nothing_if_another_project_uses_the_mirror(environments):
    deletion_count = environments.count_deletions()
    owner = RecordOwner(project="sealift", stack="prod", cluster="a-cluster-of-another-team")
    with environments.create_registry_client() as client:
        write_record(client, environments.mirror, owner, [])
        record_image = oci.Reference.parse(f"{environments.mirror.url}/{RECORDS_REPOSITORY}:{owner.tag_prefix}-1")
        record_digest = client.get_manifest(record_image).digest
    try:
        assert list_error_codes(environments.run_prune("--yes")) == ["stack-not-visible"]
        assert environments.count_deletions() == deletion_count
    finally:
        environments.registry.delete_manifest(record_image.repository, record_digest)


def test_prune_deletes_the_unused_image_and_everything_else_can_be_pulled(environments, fake_upstream):
    host, registry = environments.host, environments.registry
    stored_byte_count = collect_garbage(registry)
    deletion_count = environments.count_deletions()
    report = environments.run_prune("--dry-run")
    assert [image["digest"] for image in report["images"]] == [environments.digests[OLD_MODEL]]
    exit_code, output = run_sealift_on_terminal(host, ["prune"], [("Delete these images?", "n")])
    assert exit_code == 1
    assert f"{environments.digests[OLD_MODEL]}  old" in output
    assert environments.count_deletions() == deletion_count

    exit_code, output = run_sealift_on_terminal(host, ["prune"], [("Delete these images?", "y")])
    assert exit_code == 0, output
    assert environments.count_deletions() == deletion_count + len(report["manifests"])
    assert environments.run_prune("--dry-run")["images"] == []

    assert stored_byte_count - collect_garbage(registry) == report["bytes"]
    with environments.create_registry_client() as client:
        assert client.get_manifest(oci.Reference.parse(environments.get_address(DEBUG_TOOL))).is_index
        for stack in environments.clusters:
            stack_locks = list_stack_locks(host.path, stack)
            assert {stack_lock.role for stack_lock in stack_locks} == {"current", "rollback"}
            for pin in [*stack_lock.lock.pins.values() for stack_lock in stack_locks]:
                environments.assert_can_pull(client, pin)
    host.run_sealift("install", "--rollback", "-s", "prod", "--yes")
    assert environments.get_deployments()["prod"][1] == environments.digests[f"{APP}:1"]

    new_model = "ghcr.io/shop/model:new"
    fake_upstream.publish_image(new_model, [MODEL_LAYER, 100])
    since_options = ("--since", environments.connected_host.directory / "first/first.tar")
    tags_by_stack = dict.fromkeys(environments.clusters, "2")
    bundle_path = environments.create_bundle("model", tags_by_stack, [new_model], *since_options)
    result = host.run_sealift("install", bundle_path, "-s", "dev", "--yes", check=False)
    assert result.returncode == 1
    assert "Copy first.tar" in result.stdout
