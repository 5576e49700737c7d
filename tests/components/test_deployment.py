"""What sealift's own program registers, and in which order."""

import gc
import importlib.util
import json
import re
import signal
import sys
import unittest.mock

import pulumi
import pytest

from sandbox import REPOSITORY_ROOT
from sealift.components import deploy_plan, deploy_stack, load_plan
from tests.support.manual import list_code_blocks
from tests.support.mocked_program import run_mocked_program

SERVING = "KnativeServing knative-serving/knative-serving"
EVENTING = "KnativeEventing knative-eventing/knative-eventing"
OPERATOR = "Release knative-operator"
RCO = "Deployment runtime-component-operator/rco-controller-manager"


def run_program_file(path):
    # Not `runpy`, whose module has no spec: Pulumi's stack traces would cause a DeprecationWarning.
    spec = importlib.util.spec_from_file_location("program", path)
    with unittest.mock.patch.object(sys, "dont_write_bytecode", True):
        return run_mocked_program(lambda: spec.loader.exec_module(importlib.util.module_from_spec(spec)))


def remove_secrets(value):
    if not isinstance(value, dict):
        return value
    if pulumi.runtime.rpc.is_rpc_secret(value):
        return None
    return {key: remove_secrets(child) for key, child in value.items()}


@pytest.fixture(scope="module")
def engine(project_directory):
    return run_program_file(REPOSITORY_ROOT / "__main__.py")


@pytest.fixture(scope="module")
def two_cluster_engine(project_directory):
    async def deploy_twice():
        first_deployment = deploy_plan(await load_plan())
        deploy_plan(await load_plan(), resource_name_prefix="west", after=[first_deployment.ready])

    return run_mocked_program(deploy_twice)


WORKLOAD_DEPENDENCIES = {RCO, "Images workloads", "Secret team-a/knative-registry-creds", "Accounts pull-secrets"}


@pytest.mark.parametrize(
    ("key", "expected_dependencies"),
    [
        (OPERATOR, {"Images platform", "Secret knative-operator/knative-registry-creds"}),
        (SERVING, {OPERATOR, "Secret knative-serving/knative-registry-creds"}),
        (EVENTING, {OPERATOR, "Secret knative-eventing/knative-registry-creds"}),
        (RCO, {SERVING, EVENTING}),
        ("Service team-a/hello", WORKLOAD_DEPENDENCIES),
        ("RuntimeComponent team-a/web", WORKLOAD_DEPENDENCIES),
    ],
)
def test_resource_depends_on_its_prerequisites(engine, key, expected_dependencies):
    assert engine.find_transitive_dependencies(key) >= expected_dependencies


@pytest.mark.parametrize("concurrent_key", ["Images workloads", EVENTING])
def test_serving_does_not_wait_for_workload_images_or_eventing(engine, concurrent_key):
    assert concurrent_key not in engine.find_transitive_dependencies(SERVING)


def test_claim_and_guard_enclose_every_resource(engine):
    enclosed_keys = engine.registrations.keys() - {"Claim preflight", "Guard destroy-guard", "kubernetes cluster"}
    unclaimed_keys = [key for key in enclosed_keys if "Claim preflight" not in engine.find_transitive_dependencies(key)]
    assert unclaimed_keys == []
    assert engine.find_transitive_dependencies("Guard destroy-guard") >= enclosed_keys


def test_every_image_is_referenced_by_digest_in_the_mirror(engine):
    mirror_json = json.dumps([engine.get_inputs(f"Images {group}")["images"] for group in ("platform", "workloads")])
    objects_json = json.dumps([engine.get_inputs(key) for key in engine.registrations if not key.startswith("Images")])
    assert re.findall(r"(?:up|apps)\.test|icr\.io", objects_json) == []

    mirrored_digests = re.findall(r'"digest": "(sha256:\w{64})"', mirror_json)
    assert len(mirrored_digests) == 10
    assert set(re.findall(r"@(sha256:\w{64})", objects_json)) == set(mirrored_digests)
    repositories = re.findall(r'"([^"]*/[^"]*)@sha256', objects_json)
    assert [repository for repository in repositories if not repository.startswith("mirror.test/k/")] == []


def test_password_appears_only_in_secrets(engine):
    inputs = {key: engine.get_inputs(key) for key in engine.registrations}
    assert "hunter2" in str(inputs)
    assert re.findall("hunter2|dockerconfigjson': 'ey", str(remove_secrets(inputs))) == []
    assert "hunter2" not in str(engine.component_outputs)


def test_only_namespaces_and_crds_are_retained(engine):
    retained_keys = [key for key, registration in engine.registrations.items() if registration.request.retainOnDelete]
    assert {key.split()[0] for key in retained_keys} == {"Namespace", "CustomResourceDefinition"}


@pytest.mark.parametrize(
    ("key", "expected_outputs"),
    [
        ("KnativeOperator knative-operator", {"version": "1.18.0", "namespace": "knative-operator"}),
        ("KnativeServing serving", {"version": "1.18.0", "namespace": "knative-serving"}),
        ("KnativeEventing eventing", {"version": "1.18.0", "namespace": "knative-eventing"}),
        ("RuntimeComponentOperator rco", {"version": "1.6.2", "namespace": "runtime-component-operator"}),
    ],
)
def test_component_registers_version_and_namespace(engine, key, expected_outputs):
    assert engine.component_outputs[key] == expected_outputs


def test_pull_secrets_registers_namespaces_and_secret_name(engine):
    namespaces = ["knative-eventing", "knative-operator", "knative-serving", "runtime-component-operator", "team-a"]
    expected_outputs = {"namespaces": namespaces, "secretName": "knative-registry-creds"}
    assert engine.component_outputs["PullSecrets pull-secrets"] == expected_outputs


def test_mirror_registers_the_addresses_that_workloads_use(engine):
    address = engine.get_inputs("RuntimeComponent team-a/web")["spec"]["applicationImage"]
    assert engine.component_outputs["ImageMirror workloads"] == {"registryUrl": "mirror.test/k", "images": [address]}


def test_urls_are_unknown_in_a_preview_without_a_cluster(project_directory):
    async def check_urls():
        deployment = deploy_plan(await load_plan())
        assert not await deployment.workloads.urls.is_known()

    run_mocked_program(check_urls)


def test_program_of_release_0_1_0_registers_the_same_resources_and_hooks(engine):
    old_engine = run_program_file(REPOSITORY_ROOT / "tests/formats/0.1.0/project/__main__.py")
    assert old_engine.resources.keys() == engine.resources.keys()
    assert sorted(old_engine.hook_names) == sorted(engine.hook_names)


def test_hooks_keep_their_stored_names(engine):
    assert sorted(engine.hook_names) == [
        "sealift-cluster-protect-fields",
        "sealift-cluster-record-creation",
        "sealift-cluster-restore-managers",
        "sealift-cluster-wait-for-deletion",
        "sealift-knative-operator-before-create",
        "sealift-knative-operator-before-update",
        "sealift-mirror-platform",
        "sealift-mirror-workloads",
        "sealift-preflight",
    ]


def test_second_cluster_has_its_own_resources_and_hooks(engine, two_cluster_engine):
    assert len(two_cluster_engine.registrations) == 2 * len(engine.registrations)
    assert len(set(two_cluster_engine.hook_names)) == 2 * len(engine.hook_names)
    assert two_cluster_engine.registrations.keys() >= {"Namespace west//team-a", "Service west/team-a/hello"}


def test_second_cluster_uses_its_own_provider(two_cluster_engine):
    provider_reference = two_cluster_engine.registrations["Service west/team-a/hello"].request.provider
    assert "::west-cluster::" in provider_reference


def test_second_cluster_starts_after_the_first(two_cluster_engine):
    assert "Guard destroy-guard" in two_cluster_engine.find_transitive_dependencies("Claim west-preflight")


def test_each_cluster_exports_its_own_contract(two_cluster_engine):
    assert two_cluster_engine.component_outputs["Stack sealift-dev"].keys() == {"sealift", "sealift-west"}


def test_deploy_stack_leaves_the_process_of_a_test_unchanged(project_directory):
    interrupt_handler = signal.getsignal(signal.SIGINT)
    gc_threshold = gc.get_threshold()
    run_mocked_program(deploy_stack)
    assert signal.getsignal(signal.SIGINT) is interrupt_handler
    assert gc.get_threshold() == gc_threshold


def test_documented_mocks_answer_the_components(project_directory):
    mocks_example = list_code_blocks("python", "docs/components.md")[-1]

    async def check_serving_version():
        exec(mocks_example, {})
        deployment = deploy_plan(await load_plan())
        assert await deployment.serving.version.future() == "1.18.0"

    run_mocked_program(check_serving_version)
