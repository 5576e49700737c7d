"""The aliases and options with which objects are registered, given the state that release 0.1.0 stored."""

import json

import pulumi
import pytest

from sandbox import REPOSITORY_ROOT
from sealift import components
from sealift.cluster.jobs import DIGEST_ANNOTATION, get_spec_digest
from sealift.config.site import ClusterConfig
from sealift.kubernetes.objects import create_object
from sealift.mirror.private_registry import PrivateRegistry
from sealift.plan.model import PullSecretPlan
from sealift.workloads.dockerfile import ImageBuild
from sealift.workloads.renderer import RenderedWorkloads
from tests.support.fake_cluster import create_fake_snapshot
from tests.support.mocked_program import BUILT_IMAGE_DIGEST, run_mocked_program

STATE_FILE = REPOSITORY_ROOT / "tests/formats/0.1.0/state.json"
URN_PREFIX = "urn:pulumi:dev::sealift::sealift:index:"
CONFIG_MAP_TYPE = "kubernetes:core/v1:ConfigMap"
BUILD = ImageBuild("stacks/dev/api/Dockerfile", {}, "linux/amd64")
SETTINGS = create_object("v1", "ConfigMap", "settings", "demo")


def create_job(image):
    spec = {"template": {"spec": {"containers": [{"image": image}]}}}
    return create_object("batch/v1", "Job", "migrate", "demo", spec=spec)


def create_stored_resource(type_token, name, metadata, field_manager="sealift", parent_kind="Workloads"):
    outputs = {"__fieldManager": field_manager, "__inputs": {}, "metadata": metadata}
    return {f"{URN_PREFIX}{parent_kind}${type_token}::{name}": {"type": type_token, "outputs": outputs}}


def read_stored_resources():
    """Return the stored state, with one cluster-scoped object and one object of a user's own program added."""
    stored_resources = {}
    for resource in json.loads(STATE_FILE.read_text())["deployment"]["resources"]:
        # Encrypted values and CRD schemas are not needed, and only the engine can decrypt.
        all_outputs = resource.get("outputs", {})
        outputs = {key: all_outputs[key] for key in ("__fieldManager", "metadata") if key in all_outputs}
        stored_resources[resource["urn"]] = {"type": resource["type"], "outputs": outputs | {"__inputs": {}}}
    gadget = create_stored_resource("kubernetes:example.com/v1:ClusterGadget", "default/first", {"uid": "uid"})
    unmanaged = create_stored_resource(CONFIG_MAP_TYPE, "demo/unmanaged", {"uid": "uid"}, "pulumi-kubernetes-1a2b3c4d")
    return stored_resources | gadget | unmanaged


def register_workloads(manifests, name="workloads", prefix="", builds=()):
    cluster = components.Cluster.connect(f"{name}-cluster", ClusterConfig(context="dev"), resource_name_prefix=prefix)
    pull_secrets_args = components.PullSecretsArgs(cluster=cluster, access=PullSecretPlan(namespaces=[]))
    workloads_args = components.WorkloadsArgs(
        cluster=cluster,
        workloads=RenderedWorkloads(
            namespaces=[], waves=[manifests], service_accounts=[], builds=list(builds), required_api_groups=[]
        ),
        pull_secrets=components.PullSecrets(f"{name}-pull-secrets", pull_secrets_args),
        mirrors=[],
        platform=[],
        registry=PrivateRegistry(url="mirror.test/k"),
    )
    components.Workloads(name, workloads_args)


def get_alias_urns(engine, key):
    request = engine.registrations[key].request
    return [*request.aliasURNs, *(alias.urn for alias in request.aliases)]


@pytest.fixture(scope="module", autouse=True)
def _use_fake_cluster(module_monkeypatch):
    """Every cluster has one object, `SETTINGS`, whose UID is "uid-ConfigMap-settings"."""
    module_monkeypatch.setattr(components.Cluster, "create_snapshot", lambda _: create_fake_snapshot(SETTINGS))


@pytest.fixture(scope="module")
def engine():
    manifests = [
        create_object("rc.app.stacks/unversioned", "RuntimeComponent", "web", "demo"),
        create_object("v1", "ConfigMap", "sealift-registry-ca", "knative-serving"),
        create_object("example.com/v1", "ClusterGadget", "first"),
        create_object("example.com/v1", "Secret", "database", "demo"),
        create_object("v1", "ConfigMap", "unmanaged", "demo"),
        create_object("v1", "ServiceAccount", "default", "demo"),
        create_job(BUILD.placeholder),
    ]
    return run_mocked_program(lambda: register_workloads(manifests, builds=[BUILD]), read_stored_resources())


@pytest.mark.parametrize(
    ("key", "stored_urn_suffix"),
    [
        ("RuntimeComponent demo/web", "Workloads$kubernetes:rc.app.stacks/v1:RuntimeComponent::demo/web"),
        (
            "ConfigMap knative-serving/sealift-registry-ca",
            "KnativeServing$kubernetes:core/v1:ConfigMap::knative-serving/sealift-registry-ca",
        ),
        ("ClusterGadget first", "Workloads$kubernetes:example.com/v1:ClusterGadget::default/first"),
    ],
    ids=["api_version", "parent", "scope"],
)
def test_changed_object_is_aliased_to_its_stored_resource(engine, key, stored_urn_suffix):
    assert get_alias_urns(engine, key) == [URN_PREFIX + stored_urn_suffix]


@pytest.mark.parametrize(
    "key", ["Secret demo/database", "ConfigMap demo/unmanaged"], ids=["other_group", "other_field_manager"]
)
def test_different_object_of_same_name_is_not_aliased(engine, key):
    assert get_alias_urns(engine, key) == []


def test_default_service_account_is_retained(engine):
    assert engine.registrations["ServiceAccount demo/default"].request.retainOnDelete


def test_spec_digest_of_job_covers_built_image(engine):
    annotations = engine.get_inputs("Job demo/migrate")["metadata"]["annotations"]
    built_job = create_job(f"mirror.test/k/{BUILD.name}@{BUILT_IMAGE_DIGEST}")
    assert annotations[DIGEST_ANNOTATION] == get_spec_digest(built_job)


def test_object_is_aliased_only_within_its_own_cluster():
    metadata = {"uid": "uid-in-another-cluster", "namespace": "demo"}
    default_resource = create_stored_resource(CONFIG_MAP_TYPE, "demo/settings", metadata, parent_kind="PullSecrets")
    east_resource = create_stored_resource(CONFIG_MAP_TYPE, "east/demo/settings", metadata, parent_kind="PullSecrets")

    def register_three_clusters():
        for prefix in ("", "east", "west"):
            register_workloads([SETTINGS], f"{prefix}workloads", prefix)

    engine = run_mocked_program(register_three_clusters, default_resource | east_resource)
    assert get_alias_urns(engine, "ConfigMap demo/settings") == list(default_resource)
    assert get_alias_urns(engine, "ConfigMap east/demo/settings") == list(east_resource)
    assert get_alias_urns(engine, "ConfigMap west/demo/settings") == []


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_changed_prefix_is_rejected(is_encrypted):
    metadata = {"uid": "uid-ConfigMap-settings", "namespace": "demo"}
    if is_encrypted:
        metadata = {pulumi.runtime.rpc._special_sig_key: pulumi.runtime.rpc._special_secret_sig, "value": metadata}
    stored_resources = create_stored_resource(CONFIG_MAP_TYPE, "demo/settings", metadata)
    with pytest.raises(pulumi.RunError, match='ConfigMap demo/settings: resource_name_prefix is "east"; expected ""'):
        run_mocked_program(lambda: register_workloads([SETTINGS], prefix="east"), stored_resources)


def test_two_clusters_with_one_prefix_are_rejected():
    def register_two_clusters():
        register_workloads([SETTINGS], "first")
        register_workloads([SETTINGS], "second")

    with pytest.raises(pulumi.RunError, match=r'ConfigMap demo/settings: .* resource_name_prefix ""'):
        run_mocked_program(register_two_clusters)
