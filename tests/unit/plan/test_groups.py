"""The plan of charts and `prerequisites/`, and how `review` and `render` show it. Charts are rendered by helm."""

import pytest
import yaml
from click.testing import CliRunner

from sealift.cli.render import render
from sealift.cluster.chart_releases import resolve_chart_events
from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import ObjectKey, create_object
from sealift.plan.groups import create_release_record
from tests.support.charts import SETTINGS_TEMPLATE, add_helm_to_path, write_chart
from tests.support.fake_release import FakeReleaseProject, build_knative_service, commit_all_files
from tests.support.reviews import get_stack_review, list_changes, run_review

POD_SPEC = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "apps.test/hello:1"}]}
WIDGET = create_object("example.com/v1", "Widget", "one", "team-a")
WIDGET_CRD = create_object(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "widgets.example.com",
    spec={
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
)


class FakeSnapshot:
    """A cluster whose only object is `record`."""

    def __init__(self, record):
        self._record = record

    def get_live_object(self, _manifest):
        return self._record


@pytest.fixture
def project(tmp_path, monkeypatch):
    add_helm_to_path(monkeypatch)
    return FakeReleaseProject(tmp_path, monkeypatch)


def annotate(manifest, annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def create_hook(name, events, weight=0, manifest=None):
    manifest = manifest or create_object("batch/v1", "Job", name, spec={"template": {"spec": POD_SPEC}})
    return annotate(manifest, {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)})


def lock_project(project, chart_manifests=None, *, prerequisites=(), workloads=(), version="1.0.0", **chart_settings):
    """Lock contents that have the chart `shop`, unless `chart_manifests` is None, and return the plan."""
    contents_directory = project.root / "stacks/dev"
    contents = {"knative": False}
    if chart_manifests is not None:
        templates = {"templates/all.yaml": yaml.safe_dump_all(chart_manifests), "templates/z.yaml": SETTINGS_TEMPLATE}
        write_chart(contents_directory / "shop", templates, version)
        contents["charts"] = [{"name": "shop", "chart": "./shop", "namespace": "shop", **chart_settings}]
    project.write_project(contents, workloads)
    (contents_directory / "prerequisites").mkdir(exist_ok=True)
    (contents_directory / "prerequisites/all.yaml").write_text(yaml.safe_dump_all(prerequisites))
    project.run_lock()
    return project.build_plan()


def list_phase_names(group):
    return [[manifest["metadata"]["name"] for wave in phase for manifest in wave] for phase in group.phases]


def list_jobs(plan):
    return [manifest for manifest in plan.iter_objects() if manifest["kind"] == "Job"]


@pytest.mark.parametrize(
    ("stage", "expected_titles"),
    [
        ("prerequisites", ["Pull secrets", "Chart shop 1.0.0", "Prerequisites", "Workloads"]),
        ("workloads", ["Pull secrets", "Prerequisites", "Chart shop 1.0.0", "Workloads"]),
    ],
)
def test_steps_follow_the_stage(project, stage, expected_titles):
    config_maps = [create_object("v1", "ConfigMap", name, "team-a") for name in ("early", "late")]
    plan = lock_project(project, [], prerequisites=config_maps[:1], workloads=config_maps[1:], stage=stage)
    assert [step.title for step in plan.steps] == expected_titles
    assert plan.workloads.waves == [config_maps[1:]]


def test_prerequisites_pull_from_the_platform_mirror(project):
    plan = lock_project(project, [WIDGET_CRD, create_hook("check", "post-install")], prerequisites=[WIDGET])
    (job,) = list_jobs(plan)
    assert job["spec"]["template"]["spec"]["containers"][0]["image"].startswith(plan.registry.url)
    assert [pin.source for pin in plan.images["platform"]] == ["apps.test/hello:1"]
    assert ("shop", "default") in plan.access.service_accounts
    assert plan.prerequisite_api_groups == {"example.com"}


def test_role_in_kube_system_does_not_add_the_namespace(project):
    role = create_object("rbac.authorization.k8s.io/v1", "Role", "election", "kube-system")
    plan = lock_project(project, [role])
    assert [namespace["metadata"]["name"] for namespace in plan.access.namespaces] == ["shop"]


def test_hooks_run_by_phase_weight_and_name(project):
    hooks = [
        create_hook("after", "post-install"),
        create_hook("second", "pre-install", weight=1),
        create_hook("third", "pre-install", weight=1),
        create_hook("worker", "pre-install", weight=1, manifest=create_object("v1", "ServiceAccount", "worker")),
        create_hook("twice", "pre-install,post-install", weight=-1),
    ]
    (group,) = lock_project(project, [*hooks, WIDGET_CRD]).prerequisites
    expected_names = ["widgets.example.com", "twice", "worker", "second", "third", "shop-settings", "twice-post"]
    assert list_phase_names(group) == [[name] for name in (*expected_names, "after", "sealift-chart-shop")]


@pytest.mark.parametrize(
    ("recorded_event", "is_same_digest", "expected_names"),
    [
        (None, False, ["password", "shop-settings", "migrate", "seed"]),
        ("install", True, ["password", "shop-settings", "migrate", "seed"]),
        ("install", False, ["password", "migrate", "shop-settings"]),
        ("upgrade", True, ["password", "migrate", "shop-settings"]),
    ],
)
def test_release_record_selects_the_hook_jobs(project, recorded_event, is_same_digest, expected_names):
    hooks = [
        create_hook("migrate", "post-install,pre-upgrade"),
        create_hook("seed", "post-install"),
        create_hook("password", "pre-install", manifest=create_object("v1", "ConfigMap", "password")),
    ]
    plan = lock_project(project, hooks)
    record = create_release_record(plan.prerequisites[0].chart, recorded_event) if recorded_event else None
    if record and not is_same_digest:
        record["data"]["digest"] = "sha256:previous"
    (group,) = resolve_chart_events(plan, FakeSnapshot(record)).prerequisites
    assert list_phase_names(group)[:-1] == [[name] for name in expected_names]


def test_pod_hook_becomes_a_job_without_retries(project):
    pod = create_object("v1", "Pod", "check", spec=POD_SPEC)
    (job,) = list_jobs(lock_project(project, [create_hook("check", "pre-install", manifest=pod)]))
    assert (job["metadata"]["name"], job["spec"]["backoffLimit"]) == ("check", 0)


@pytest.mark.parametrize(
    ("prerequisites", "workloads"),
    [([WIDGET], [WIDGET_CRD]), ([build_knative_service("hello")], [])],
    ids=["later CRD", "Knative Service"],
)
def test_rejects_prerequisite_whose_kind_is_installed_later(project, prerequisites, workloads):
    with pytest.raises(SealiftError) as error:
        lock_project(project, prerequisites=prerequisites, workloads=workloads)
    assert "kind-installed-later" in [finding.code for finding in error.value.findings]


def test_review_shows_an_upgrade_and_its_hooks(project):
    hooks = [create_hook("migrate", "pre-install,pre-upgrade"), create_hook("seed", "post-install")]
    lock_project(project, hooks)
    commit_all_files(project.root)
    lock_project(project, [*hooks, WIDGET_CRD], version="1.1.0")
    assert get_stack_review(project)["versions"] == {"Chart shop": ["1.0.0", "1.1.0"]}
    job_changes = [change for change in list_changes(project) if change[1] == "Job"]
    assert job_changes == [("replace", "Job", "shop/migrate"), ("delete", "Job", "shop/seed")]
    assert "**Added**\n- `CustomResourceDefinition`: `widgets.example.com`\n" in run_review(project).stdout


def test_review_shows_what_a_removed_chart_keeps(project):
    claim_spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = create_object("v1", "PersistentVolumeClaim", "data", spec=claim_spec)
    kept_config_map = annotate(create_object("v1", "ConfigMap", "kept"), {"helm.sh/resource-policy": "keep"})
    lock_project(project, [WIDGET_CRD, claim, kept_config_map])
    commit_all_files(project.root)
    lock_project(project)
    output = run_review(project).stdout
    for name in ("Definition widgets.example.com", "PersistentVolumeClaim shop/data", "ConfigMap shop/kept"):
        assert f"{name}` leaves the stack, and is not deleted." in output
    assert "`ConfigMap shop/shop-settings` is deleted." in output


def test_render_prints_every_object_with_secrets_masked(project, monkeypatch):
    secret = create_object("v1", "Secret", "db", "team-a", stringData={"password": "hunter2"})
    lock_project(project, [WIDGET_CRD])
    project.write_project(yaml.safe_load((project.root / "stacks/dev/contents.yaml").read_text()), [secret])
    monkeypatch.chdir(project.root)
    output = CliRunner().invoke(render, catch_exceptions=False).stdout
    manifests = {str(ObjectKey.from_object(manifest)): manifest for manifest in yaml.safe_load_all(output)}
    assert manifests["CustomResourceDefinition widgets.example.com"]["spec"] == WIDGET_CRD["spec"]
    assert manifests["Secret team-a/db"]["data"] == {"password": "(secret)"}
    assert manifests["Secret shop/knative-registry-creds"]["data"] == {".dockerconfigjson": "(secret)"}


def test_render_rejects_an_unknown_stack(project, monkeypatch):
    lock_project(project)
    monkeypatch.chdir(project.root)
    with pytest.raises(SealiftError) as error:
        CliRunner().invoke(render, ["-s", "deb"], catch_exceptions=False)
    assert [finding.code for finding in error.value.findings] == ["stack-not-found"]
