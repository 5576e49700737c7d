"""`after` on each component, with resources that are not sealift's."""

import asyncio

import pulumi
import pytest

from sealift import components
from sealift.mirror.private_registry import PrivateRegistry
from sealift.supply import Supply
from sealift.workloads.dockerfile import ImageBuild
from tests.support.mocked_program import run_mocked_program

BUILD = ImageBuild("stacks/dev/api/Dockerfile", {}, "linux/amd64")


def create_bucket(name, inputs=None, **options):
    return pulumi.CustomResource("test:index:Bucket", name, inputs or {}, pulumi.ResourceOptions(**options))


async def register_components():
    """Give each component a bucket of the same name as its only prerequisite that is not sealift's."""
    plan = await components.load_plan()
    cluster = components.Cluster.connect("cluster", plan.site.cluster)
    preflight = components.Preflight("preflight", plan, cluster, Supply(plan), after=[create_bucket("preflight")])
    mirror_args = components.ImageMirrorArgs(
        pins=plan.pins, registry=plan.registry, source=lambda: None, after=[create_bucket("mirror"), None]
    )
    components.ImageMirror("mirror", mirror_args)
    secrets_args = components.PullSecretsArgs(cluster=cluster, access=plan.access, after=[create_bucket("secrets")])
    shared_args = {"cluster": cluster, "pull_secrets": components.PullSecrets("secrets", secrets_args)}
    operator_args = components.KnativeOperatorArgs(
        release=plan.operator, mirror=None, after=[create_bucket("operator")], **shared_args
    )
    components.KnativeOperator("operator", operator_args)
    serving_args = components.KnativeArgs(
        install=plan.serving, operator=None, mirror=None, after=[create_bucket("serving")], **shared_args
    )
    components.KnativeServing("serving", serving_args)
    rco_args = components.RuntimeComponentOperatorArgs(
        waves=plan.rco, mirror=None, knative=[], after=[create_bucket("rco")], **shared_args
    )
    components.RuntimeComponentOperator("rco", rco_args)
    workloads_args = components.WorkloadsArgs(
        workloads=plan.workloads, mirrors=[], platform=[], after=[create_bucket("workloads")], **shared_args
    )
    components.Workloads("workloads", workloads_args)
    builds_args = components.ImageBuildsArgs(builds=[BUILD], registry=plan.registry, after=[create_bucket("builds")])
    components.ImageBuilds("builds", builds_args)
    components.DestroyGuard("guard", plan, cluster, preflight, [], after=[create_bucket("guard")])


@pytest.fixture(scope="module")
def engine(project_directory):
    return run_mocked_program(register_components)


@pytest.mark.parametrize(
    "name", ["preflight", "mirror", "secrets", "operator", "serving", "rco", "workloads", "builds", "guard"]
)
def test_every_child_depends_on_the_resource_in_after(engine, name):
    child_keys = [key for key, child in engine.registrations.items() if child.request.parent.endswith(f"::{name}")]
    assert child_keys
    assert [key for key in child_keys if f"Bucket {name}" not in engine.find_transitive_dependencies(key)] == []


def create_mirror(after=(), **options):
    registry = PrivateRegistry(url="mirror.test/k")
    args = components.ImageMirrorArgs(pins=[], registry=registry, source=lambda: None, after=after)
    return components.ImageMirror("mirror", args, pulumi.ResourceOptions(**options))


@pytest.mark.parametrize("parameter", ["after", "depends_on"])
def test_push_waits_for_the_children_of_a_component(parameter, monkeypatch):
    events = []

    async def record_push(_mirror, prerequisites):
        events.append("push")
        return prerequisites

    async def compute_slow_input():
        await asyncio.sleep(0.2)
        events.append("child")

    def register_resources():
        component = pulumi.ComponentResource("test:index:Registry", "registry")
        create_bucket("storage", {"input": compute_slow_input()}, parent=component)
        create_mirror(**{parameter: [component]})

    monkeypatch.setattr(components.ImageMirror, "_push_before_registration", record_push)
    run_mocked_program(register_resources)
    assert events == ["child", "push"]


def test_ancestor_in_after_is_rejected():
    def register_resources():
        parent = pulumi.ComponentResource("test:index:Platform", "platform")
        create_mirror(after=[parent], parent=parent)

    with pytest.raises(ValueError, match='`after` of "mirror"'):
        run_mocked_program(register_resources)
