"""One mirror stack and two cluster stacks, each with its own passphrase: Serving on one, Eventing on the other."""

import json
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from sandbox import REPOSITORY_ROOT
from sandbox.objects import is_condition_true
from sealift.lockfile.model import Lock
from sealift.prune.records import RECORDS_REPOSITORY
from tests.support.fleets import (
    EXAMPLE_FLEET_DIRECTORY,
    HELLO_IMAGE,
    build_mirrored_registry_config,
    edit_yaml_temporarily,
    find_unmirrored_images,
    read_stack_contract,
    run_expecting_rejection,
    run_up,
)


def use_passphrase_of(project, stack_name):
    """Give later commands in `project` the passphrase of the stack `stack_name`, and no other."""
    project.env.pop("PULUMI_CONFIG_PASSPHRASE_FILE", None)
    project.env["PULUMI_CONFIG_PASSPHRASE"] = f"known only to {stack_name}"


@pytest.fixture(scope="module")
def fleet(fake_upstream, start_registry, start_cluster, create_project):
    """The installed stacks. `mirror_request_count` is the number of registry requests that the mirror stack made."""
    project = create_project()
    registry = start_registry(auth="token")
    version = fake_upstream.publish_module_release()
    fake_upstream.publish_image(HELLO_IMAGE)
    web_directory = project.write_contents("web", {"knative": {"version": version}})
    shutil.copytree(EXAMPLE_FLEET_DIRECTORY / "stacks/web/workloads", web_directory / "workloads")
    events_knative = {"version": version, "serving": False, "eventing": {"sources": "redis"}}
    events_directory = project.write_contents("events", {"knative": events_knative})
    shutil.copytree(REPOSITORY_ROOT / "tests/manifests/eventing", events_directory / "workloads")
    for name in ("web", "events"):
        project.run_sealift("lock", "-s", name)
    bundle_path = project.directory / "fleet.tar"
    project.run_sealift("bundle", "-s", "web", "-s", "events", "--no-kit", "-o", bundle_path)

    use_passphrase_of(project, "mirror")
    project.configure_stack("mirror", None, registry, mirrorOnly=["web", "events"], bundle=bundle_path)
    run_up(project, "mirror")
    bundle_path.unlink()
    mirror_request_count = len(registry.list_requests())

    clusters = {}
    for name in ("web", "events"):
        clusters[name] = start_cluster(name)
        use_passphrase_of(project, name)
        project.configure_stack(name, clusters[name], registry, registry=build_mirrored_registry_config("mirror"))
        run_up(project, name)
    return SimpleNamespace(
        project=project, registry=registry, mirror_request_count=mirror_request_count, version=version, **clusters
    )


def test_each_blob_is_uploaded_once(fleet):
    upload_counts = Counter()
    for request in fleet.registry.list_requests():
        match = re.search(r"digest=sha256(?::|%3A)(\w{64})", request.path)
        if match and f"/{RECORDS_REPOSITORY}/" not in request.path:
            upload_counts[f"sha256:{match[1]}"] += 1
    pins = [*Lock.from_project(fleet.project.path, name).pins.values() for name in ("web", "events")]
    reference_counts = Counter(digest for pin in pins for digest in pin.blobs)
    manifest_digests = {digest for pin in pins for digest in (*pin.root_digests, *pin.children)}
    assert max(reference_counts.values()) > 20  # Many images of both contents share one layer.
    assert upload_counts == dict.fromkeys(reference_counts.keys() - manifest_digests, 1)


def test_only_the_mirror_stack_writes_to_the_registry(fleet):
    later_requests = fleet.registry.list_requests()[fleet.mirror_request_count :]
    write_requests = [request for request in later_requests if request.method not in ("GET", "HEAD")]
    assert [request for request in write_requests if request.status < 400] == []


def test_both_clusters_use_the_address_and_ca_of_the_mirror(fleet):
    assert is_condition_true(fleet.web.get_object("ksvc", "hello", "web"), "Ready")
    ca = fleet.web.get_object("configmap", "sealift-registry-ca", "knative-serving")["data"]["ca.crt"]
    assert ca == fleet.registry.ca_file.read_text()
    for cluster in (fleet.web, fleet.events):
        pulls = cluster.list_pulls()
        assert {pull.image.partition("/")[0] for pull in pulls} == {fleet.registry.host}
        assert {pull.outcome for pull in pulls} == {"pulled"}


def test_eventing_names_only_mirrored_images(fleet):
    assert find_unmirrored_images(fleet.events, "knative-eventing") == set()
    pod_owners = fleet.events.get_object("deployments,statefulsets", namespace="knative-eventing")["items"]
    variables = {
        variable["name"]: variable.get("value", "")
        for pod_owner in pod_owners
        for variable in pod_owner["spec"]["template"]["spec"]["containers"][0].get("env", [])
    }
    use_passphrase_of(fleet.project, "mirror")
    mirrored_images = read_stack_contract(fleet.project, "mirror")["images"]
    for name in ("APISERVER_RA_IMAGE", "DISPATCHER_IMAGE", "STREAMSOURCE_RA_IMAGE"):
        assert variables[name] in mirrored_images


def test_eventing_workloads_are_ready_and_have_the_pull_secret(fleet):
    for kind in ("brokers", "triggers", "pingsources", "apiserversources"):
        (live_object,) = fleet.events.get_object(kind)["items"]
        assert is_condition_true(live_object, "Ready"), kind
    service_account = fleet.events.get_object("serviceaccount", "watcher", "events")
    assert service_account["imagePullSecrets"] == [{"name": "knative-registry-creds"}]


def test_contract_is_complete_and_contains_no_secret(fleet):
    use_passphrase_of(fleet.project, "web")
    contract = read_stack_contract(fleet.project, "web")
    contract_digests = {image.rpartition("@")[2] for image in contract.pop("images")}
    pulled_digests = {pull.image.rpartition("@")[2] for pull in fleet.web.list_pulls()}
    supported_versions = contract["knative"].pop("carries")
    assert pulled_digests <= contract_digests
    assert supported_versions["serving"][-1] == fleet.version
    assert contract == {
        "version": 1,
        "registry": {
            "url": f"{fleet.registry.host}/mirror",
            "ca": fleet.registry.ca_file.read_text(),
            "plainHttp": False,
            "flatten": False,
        },
        "knative": {"operator": fleet.version, "serving": fleet.version, "hub": False},
        "cluster": fleet.web.get_object("namespace", "kube-system")["metadata"]["uid"],
        "urls": {"web/hello": "http://hello.web.svc.cluster.local"},
    }


def test_status_reads_the_registry_from_the_files_of_the_mirror(fleet):
    report = json.loads(fleet.project.run_sealift("status", "-s", "events", "--json").stdout)
    first_part = next(iter(report["parts"]))
    assert report["healthy"]
    assert first_part.startswith(f"Registry {fleet.registry.host}/mirror")


def test_preview_names_an_unmirrored_image_until_the_mirror_pushes_it(fleet, fake_upstream):
    project = fleet.project
    repository = "example.com/tools/late"
    image = f"{repository}:1"
    fake_upstream.publish_image(image)
    project.write_contents("late", {"knative": False, "images": [image]})
    project.run_sealift("lock", "-s", "late")
    use_passphrase_of(project, "late")
    project.configure_stack("late", None, None, registry={"mirroredBy": "mirror"}, cluster={"context": "remote"})
    output = run_expecting_rejection(project, "preview", "-s", "late")
    assert f"sealift:registry.mirroredBy: stack mirror has not mirrored {image}" in output
    assert "Check that late is in that stack's sealift:mirrorOnly" in output
    assert "run `pulumi up -s mirror`" in output

    use_passphrase_of(project, "mirror")
    mirror_site_path = project.path / "Pulumi.mirror.yaml"
    with edit_yaml_temporarily(mirror_site_path, lambda data: data["config"]["sealift:mirrorOnly"].append("late")):
        # Without the bundle the update fails, and the contract must still list exactly the images that were pushed.
        original_contract = read_stack_contract(project, "mirror")
        assert repository in run_expecting_rejection(project, "up", "-yf", "-s", "mirror")
        assert read_stack_contract(project, "mirror") == original_contract
        project.run_sealift("bundle", "-s", "late", "--no-kit", "-o", project.directory / "fleet.tar")
        run_up(project, "mirror")
    use_passphrase_of(project, "late")
    project.run_pulumi("preview", "-s", "late")


def test_hub_with_an_operator_older_than_1_22_is_rejected(fleet):
    hub = {"stack": "events", "context": "events", "clusterProfile": {"name": "remote"}}
    site = {"contents": "web", "registry": {"mirroredBy": "mirror"}, "cluster": {"context": "remote"}, "hub": hub}
    use_passphrase_of(fleet.project, "spoke")
    fleet.project.configure_stack("spoke", None, None, **site)
    output = run_expecting_rejection(fleet.project, "up", "-yf", "-s", "spoke", untouched=[fleet.events])
    assert f"hub events has operator {fleet.version}, which cannot install on another cluster" in output


@pytest.mark.parametrize(("reference", "expected_text"), [("miror", "miror"), ("orphan", "refers to itself")])
def test_reference_to_an_unknown_stack_or_to_itself_is_rejected(fleet, reference, expected_text):
    site = {"contents": "web", "registry": {"mirroredBy": reference}, "cluster": {"context": "remote"}}
    use_passphrase_of(fleet.project, "orphan")
    fleet.project.configure_stack("orphan", None, None, **site)
    assert expected_text in run_expecting_rejection(fleet.project, "preview", "-s", "orphan")
