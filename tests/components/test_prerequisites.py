"""What the program registers for charts, `prerequisites/` and large CRDs."""

import json

import pulumi
import pytest
import yaml

from sealift.cluster.crds import MAX_STORED_CRD_BYTES
from sealift.components import Cluster, Preflight, deploy_stack, load_plan
from sealift.kubernetes.objects import create_object
from sealift.supply import Supply
from tests.support.charts import SETTINGS_TEMPLATE, add_helm_to_path, write_chart
from tests.support.fake_release import SITE, FakeReleaseProject, build_knative_service
from tests.support.mocked_program import run_mocked_program

SCHEMA = {"openAPIV3Schema": {"type": "object", "description": "x" * MAX_STORED_CRD_BYTES}}
LARGE_CRD = create_object(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "widgets.example.com",
    spec={
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": SCHEMA}],
    },
)


@pytest.fixture(scope="module")
def engine(tmp_path_factory, module_monkeypatch):
    """The result of sealift's program for two prerequisite charts, `prerequisites/` and one workload chart."""
    add_helm_to_path(module_monkeypatch)
    project = FakeReleaseProject(tmp_path_factory.mktemp("project"), module_monkeypatch)
    charts = [{"name": name, "chart": "./settings", "namespace": "ops"} for name in ("first", "second", "shop")]
    charts[-1]["stage"] = "workloads"
    project.write_project({"knative": {}, "charts": charts}, [build_knative_service("hello")])
    contents_directory = project.root / "stacks/dev"
    write_chart(contents_directory / "settings", {"templates/settings.yaml": SETTINGS_TEMPLATE})
    (contents_directory / "prerequisites").mkdir()
    manifests = [LARGE_CRD, create_object("example.com/v1", "Widget", "one")]
    (contents_directory / "prerequisites/all.yaml").write_text(yaml.safe_dump_all(manifests))
    project.run_lock()
    site = SITE | {"registry": SITE["registry"] | {"password": "hunter2"}}
    config = {f"sealift:{key}": json.dumps(value) for key, value in site.items()}
    module_monkeypatch.setenv("PULUMI_CONFIG", json.dumps(config))
    module_monkeypatch.chdir(project.root)
    return run_mocked_program(deploy_stack)


@pytest.mark.parametrize(
    ("earlier_key", "later_key"),
    [
        ("ConfigMap ops/first-settings", "ConfigMap ops/second-settings"),
        ("ConfigMap ops/second-settings", "CustomResourceDefinition widgets.example.com"),
        ("CustomResourceDefinition widgets.example.com", "Widget one"),
        ("Widget one", "Release knative-operator"),
        ("KnativeServing knative-serving/knative-serving", "ConfigMap ops/shop-settings"),
        ("ConfigMap ops/shop-settings", "Service team-a/hello"),
        ("Widget one", "Guard destroy-guard/prerequisites"),
    ],
)
def test_resource_depends_on_the_earlier_group(engine, earlier_key, later_key):
    assert earlier_key in engine.find_transitive_dependencies(later_key)


def test_large_crd_is_retained_and_stored_as_a_digest(engine):
    registration = engine.registrations["CustomResourceDefinition widgets.example.com"]
    assert registration.request.retainOnDelete
    assert registration.inputs["digest"].startswith("sha256:")
    assert "spec" not in registration.inputs


@pytest.mark.usefixtures("engine")
def test_preflight_rejects_a_program_without_prerequisites():
    async def run_preflight_only():
        plan = await load_plan()
        preflight = Preflight("preflight", plan, Cluster.connect("cluster", plan.site.cluster), Supply(plan))
        await preflight.ready.future()

    with pytest.raises(pulumi.RunError, match=r"does not deploy .* Chart first 1\.0\.0"):
        run_mocked_program(run_preflight_only)
