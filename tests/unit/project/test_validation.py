"""What `lock` and the plan reject or skip: reserved objects, unsafe values and Helm hooks."""

import shutil
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from sandbox import REPOSITORY_ROOT
from sealift.cli import sealift
from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import ObjectKey, create_object
from sealift.plan.builder import build_plan_from_files
from sealift.project.stack import Stack
from tests.support.fake_release import FakeReleaseProject, build_knative_service

STORED_PROJECT = REPOSITORY_ROOT / "tests/formats/0.1.0/project"
OPERATOR_API = "operator.knative.dev/v1beta1"
RBAC_API = "rbac.authorization.k8s.io/v1"
CRD_API = "apiextensions.k8s.io/v1"
CONTENTS_WITH_EVENTING = {"knative": {"eventing": {}}}


def format_test_id(value):
    return str(ObjectKey.from_object(value)) if isinstance(value, dict) else ""


@pytest.fixture
def stored_project(tmp_path):
    return Path(shutil.copytree(STORED_PROJECT, tmp_path / "stored"))


@pytest.mark.parametrize(
    ("manifest", "expected_hint"),
    [
        (create_object(OPERATOR_API, "KnativeServing", "knative-serving", "knative-serving"), "`knative.serving.spec`"),
        (create_object(OPERATOR_API, "KnativeServing", "second", "elsewhere"), "`knative.serving.spec`"),
        (
            create_object(OPERATOR_API, "KnativeEventing", "knative-eventing", "knative-eventing"),
            "`knative.eventing.spec`",
        ),
        (
            create_object("v1", "ConfigMap", "config-features", "knative-serving"),
            "knative.serving.spec.config.config-features",
        ),
        (
            create_object("v1", "ConfigMap", "integrations", "knative-eventing"),
            "knative.eventing.spec.config.integrations",
        ),
        (create_object("apps/v1", "Deployment", "kourier", "knative-serving"), "knative.serving.spec.workloads"),
        (create_object("v1", "Service", "gateway", "knative-serving"), "knative.serving.spec.services"),
        (create_object(RBAC_API, "ClusterRole", "knative-serving-core"), "`knative.serving.spec`"),
        (create_object("v1", "Secret", "knative-registry-creds", "team-a"), "sealift:pullSecrets.existing"),
        (create_object("v1", "ConfigMap", "sealift-registry-ca", "knative-serving"), "sealift:registry.caFile"),
        (
            create_object("v1", "Secret", "sh.helm.release.v1.knative-operator.v1", "knative-operator"),
            "knative.operator.values",
        ),
        (create_object("v1", "ConfigMap", "sealift", "kube-system"), "Rename the ConfigMap"),
        (create_object("v1", "Service", "hello", "team-a"), "or the Knative Service team-a/hello"),
    ],
    ids=format_test_id,
)
def test_lock_rejects_a_reserved_object(tmp_path, monkeypatch, manifest, expected_hint):
    release_objects = [
        create_object("v1", "Service", "gateway", "kourier-system"),
        create_object(RBAC_API, "ClusterRole", "knative-serving-core"),
    ]
    project = FakeReleaseProject(tmp_path, monkeypatch, release_objects)
    project.write_project(CONTENTS_WITH_EVENTING, [manifest, build_knative_service("hello")])
    with pytest.raises(SealiftError) as caught:
        project.run_lock()
    assert caught.value.code == "reserved-object"
    assert expected_hint in str(caught.value)
    assert not (project.root / "stacks/dev/lock.yaml").exists()


@pytest.mark.parametrize(
    "manifest",
    [
        create_object("v1", "Namespace", "knative-serving"),
        create_object("v1", "Secret", "wildcard-certificate", "knative-serving"),
        create_object("v1", "ConfigMap", "config-features", "team-a"),
        create_object("v1", "ConfigMap", "integrations", "knative-eventing"),  # Eventing is off.
        create_object(
            OPERATOR_API, "KnativeServing", "edge", "knative-serving", spec={"clusterProfileRef": {"name": "edge"}}
        ),
    ],
    ids=format_test_id,
)
def test_plan_accepts_an_object_that_is_not_reserved(fake_project, manifest):
    fake_project.write_project(workloads=[manifest]).run_lock()
    planned_keys = [
        ObjectKey.from_object(planned_object) for planned_object in fake_project.build_plan().iter_objects()
    ]
    assert ObjectKey.from_object(manifest) in planned_keys


def test_plan_rejects_a_reserved_object_written_on_the_air_gapped_host(fake_project):
    fake_project.write_project(site={"workloads": ["local"]}).run_lock()
    (fake_project.root / "local").mkdir()
    manifest = create_object("v1", "ConfigMap", "config-features", "knative-serving")
    (fake_project.root / "local/a.yaml").write_text(yaml.safe_dump(manifest))
    with pytest.raises(SealiftError) as caught:
        fake_project.build_plan()
    (finding,) = caught.value.findings
    assert finding.code == "reserved-object"
    assert finding.location.startswith("local/a.yaml:4: ")
    assert "Knative Operator" in finding.message


@pytest.mark.parametrize(
    ("manifest", "expected_hint"),
    [
        (create_object("v1", "ConfigMap", "config-autoscaler", "knative-serving"), "knative.serving.spec.config"),
        (create_object("apps/v1", "Deployment", "kourier", "knative-serving"), "knative.serving.spec.workloads"),
        (create_object("v1", "Service", "kourier", "knative-serving"), "knative.serving.spec.services"),
        (create_object("apps/v1", "Deployment", "operator-webhook", "knative-operator"), "knative.operator.values"),
        (
            create_object(CRD_API, "CustomResourceDefinition", "knativeservings.operator.knative.dev"),
            "knative.operator.values",
        ),
        (
            create_object(CRD_API, "CustomResourceDefinition", "runtimecomponents.rc.app.stacks"),
            "runtimeComponents.install",
        ),
        (
            create_object("v1", "ConfigMap", "runtime-component-operator", "runtime-component-operator"),
            "runtimeComponents.defaultHostname",
        ),
    ],
    ids=format_test_id,
)
def test_stored_lock_rejects_a_reserved_object(stored_project, manifest, expected_hint):
    (stored_project / "stacks/dev/workloads/extra.yaml").write_text(yaml.safe_dump(manifest))
    with pytest.raises(SealiftError) as caught:
        build_plan_from_files(Stack.load(stored_project, "dev"))
    assert "reserved-object" in [finding.code for finding in caught.value.findings]
    assert expected_hint in str(caught.value)


def test_stored_lock_plans_with_entries_that_had_no_effect_under_0_1_0(stored_project):
    manifest = create_object("v1", "Service", "extra", "demo", spec={"port": [{"port": 80}], "clusterIP": "None"})
    (stored_project / "stacks/dev/workloads/extra.yaml").write_text(yaml.safe_dump(manifest))
    contents_path = stored_project / "stacks/dev/contents.yaml"
    contents = yaml.safe_load(contents_path.read_text())
    contents["knative"]["serving"] = {"spec": {"config": {"autoscaler": {"max-scal": "3"}}}}
    contents_path.write_text(yaml.safe_dump(contents))

    plan = build_plan_from_files(Stack.load(stored_project, "dev"))

    assert manifest in plan.workload_objects
    assert plan.serving.resource["spec"]["config"]["autoscaler"] == {"max-scal": "3"}


def test_stored_lock_without_an_inventory_still_plans(stored_project):
    assert build_plan_from_files(Stack.load(stored_project, "dev")).serving


@pytest.mark.parametrize(
    ("knative", "code", "field"),
    [
        ({"serving": {"spec": {"workloads": [None]}}}, "null-list-item", "knative.serving.spec.workloads[0]"),
        ({"operator": {"values": {"id": 1234567890123456789}}}, "inexact-integer", "knative.operator.values.id"),
    ],
    ids=["spec", "values"],
)
def test_lock_rejects_contents_that_pulumi_would_change(fake_project, knative, code, field):
    with pytest.raises(SealiftError) as caught:
        fake_project.write_project({"knative": knative}).run_lock()
    (finding,) = caught.value.findings
    assert finding.code == code
    assert finding.location.startswith("stacks/dev/contents.yaml:")
    assert finding.location.endswith(field)


def create_helm_test_hook(image):
    hook = create_object(
        "v1", "Pod", "test-connection", "team-a", spec={"containers": [{"name": "test", "image": image}]}
    )
    hook["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    return hook


def test_lock_reports_a_skipped_hook_and_does_not_pin_its_image(fake_project, monkeypatch):
    fake_project.write_project(workloads=[create_helm_test_hook("apps.test/unpublished:1")])
    monkeypatch.chdir(fake_project.root)
    result = CliRunner().invoke(sealift, ["lock"], catch_exceptions=False)
    assert "skipped Pod team-a/test-connection" in result.output
    assert fake_project.build_plan().workload_objects == []


def test_lock_that_pinned_the_image_of_a_hook_still_plans(fake_project):
    fake_project.write_project(workloads=[build_knative_service("hello")]).run_lock()
    fake_project.write_project(workloads=[create_helm_test_hook("apps.test/hello:1")])
    assert fake_project.build_plan().workload_objects == []
