"""The inputs of pulumi-docker's resource, through its real SDK. No image is built."""

import subprocess
import sys

import pulumi
import pytest

from sealift import components
from sealift.config.site import ClusterConfig, RegistryCredentials
from sealift.kubernetes.objects import create_object
from sealift.mirror.private_registry import PrivateRegistry
from sealift.plan.model import PullSecretPlan
from sealift.workloads.dockerfile import ImageBuild
from sealift.workloads.renderer import RenderedWorkloads
from tests.support.mocked_program import BUILT_IMAGE_DIGEST, run_mocked_program

BASE_DIGEST = "sha256:" + "cd" * 32
BUILD = ImageBuild("stacks/dev/api/Dockerfile", {"BASE": f"nodes.test/k/library/python@{BASE_DIGEST}"}, "linux/arm64")
IMAGE_KEY = f"Image workloads-builds-{BUILD.name}"
REGISTRY = PrivateRegistry(
    url="nodes.test/k",
    push_url="localhost:5000/k",
    pull_credentials=RegistryCredentials(username="puller", password="pull"),
    push_credentials=RegistryCredentials(username="pusher", password="push"),
)


def register_workloads(registry=REGISTRY):
    spec = {"applicationImage": BUILD.placeholder}
    manifest = create_object("rc.app.stacks/v1", "RuntimeComponent", "api", "shop", spec=spec)
    workloads = RenderedWorkloads(
        namespaces=[], waves=[[manifest]], service_accounts=[], builds=[BUILD], required_api_groups=[]
    )
    cluster = components.Cluster.connect("cluster", ClusterConfig(context="dev"))
    pull_secrets_args = components.PullSecretsArgs(cluster=cluster, access=PullSecretPlan(namespaces=[]))
    pull_secrets = components.PullSecrets("pull-secrets", pull_secrets_args)
    workloads_args = components.WorkloadsArgs(
        cluster=cluster, workloads=workloads, pull_secrets=pull_secrets, mirrors=[], platform=[], registry=registry
    )
    components.Workloads("workloads", workloads_args)


@pytest.fixture(scope="module")
def engine():
    return run_mocked_program(register_workloads)


def test_build_pulls_and_pushes_through_the_push_url(engine):
    inputs = engine.get_inputs(IMAGE_KEY)
    assert inputs["imageName"] == f"localhost:5000/k/{BUILD.name}:latest"
    assert inputs["build"] == {
        "context": "./stacks/dev/api",
        "dockerfile": "./stacks/dev/api/Dockerfile",
        "platform": "linux/arm64",
        "args": {"BASE": f"localhost:5000/k/library/python@{BASE_DIGEST}"},
    }


def test_push_credentials_are_secret(engine):
    registry_input = engine.get_inputs(IMAGE_KEY)["registry"]
    assert pulumi.runtime.rpc.is_rpc_secret(registry_input)
    assert registry_input["value"] == {"server": "localhost:5000", "username": "pusher", "password": "push"}


def test_manifest_names_the_built_digest_at_the_nodes_url(engine):
    spec = engine.get_inputs("RuntimeComponent shop/api")["spec"]
    assert spec == {"applicationImage": f"nodes.test/k/{BUILD.name}@{BUILT_IMAGE_DIGEST}"}


def test_build_without_a_registry_is_rejected():
    with pytest.raises(ValueError, match=r"WorkloadsArgs\.registry"):
        run_mocked_program(lambda: register_workloads(registry=None))


def test_importing_the_components_does_not_load_pulumi_docker():
    script = "import sys, sealift.components.image_builds; print('pulumi_docker' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
