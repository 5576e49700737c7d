"""`sealift lock` renders local charts with the real helm, and notices each change of their inputs."""

import json
import shutil

import pytest
import yaml
from click.testing import CliRunner

from sealift.bundle.project_files import collect_locked_files, collect_source_files
from sealift.cli import sealift
from sealift.core.errors import SealiftError
from sealift.installer.file_history import FileHistory, read_files
from sealift.project.contents_directory import ContentsDirectory
from tests.support.charts import SETTINGS_TEMPLATE, add_helm_to_path, write_chart
from tests.support.fake_release import build_config_map

WIDGET_CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
"""
SECRET_TEMPLATE = """\
apiVersion: v1
kind: Secret
metadata: {name: database}
data:
  password: {{ .Values.password | default (randAlphaNum 24) | b64enc }}
"""


class ChartProject:
    """The contents `dev` without Knative, with the local chart `shop`."""

    def __init__(self, fake_project):
        self.fake_project = fake_project
        self.path = fake_project.root / "stacks/dev"
        write_chart(self.path / "shop", {"templates/settings.yaml": SETTINGS_TEMPLATE})
        self.write_contents()

    def write_contents(self, *other_charts, **fields):
        chart = {"name": "shop", "chart": "./shop", "namespace": "team-a", **fields}
        self.fake_project.write_project({"knative": False, "charts": [chart, *other_charts]})

    def write_file(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def load_directory(self):
        return ContentsDirectory.load(self.fake_project.root, "dev")

    def lock_groups(self):
        self.fake_project.run_lock()
        directory = self.load_directory()
        directory.load_validated_lock()
        return directory.groups

    def capture_lock_error(self):
        with pytest.raises(SealiftError) as error_info:
            self.fake_project.run_lock()
        return error_info.value


@pytest.fixture
def project(fake_project, monkeypatch):
    add_helm_to_path(monkeypatch)
    return ChartProject(fake_project)


def build_hook(name, events, weight=None):
    hook = build_config_map(name, {})
    hook["metadata"]["annotations"] = {"helm.sh/hook": events} | ({"helm.sh/hook-weight": weight} if weight else {})
    return hook


def list_names(documents):
    return [document.data["metadata"]["name"] for document in documents]


def test_groups_are_in_install_order_with_default_namespaces_and_crd_scopes(project):
    project.write_contents({"name": "base", "chart": "./base", "namespace": "base"}, stage="workloads")
    write_chart(project.path / "base", {"crds/widget.yaml": WIDGET_CRD})
    widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}}"
    project.write_file("prerequisites/widget.yaml", widget % "first")
    condition = '{{ if .Capabilities.APIVersions.Has "example.com/v1/Widget" }}\n%s\n{{ end }}'
    project.write_file("shop/templates/widget.yaml", condition % (widget % "second"))

    groups = project.lock_groups()

    assert [(group.stage, group.chart and group.chart.name) for group in groups] == [
        ("prerequisites", "base"),
        ("prerequisites", None),
        ("workloads", "shop"),
        ("workloads", None),
    ]
    assert [[document.data["metadata"] for document in group.objects] for group in groups] == [
        [{"name": "widgets.example.com"}],
        [{"name": "first"}],
        [{"name": "shop-settings", "namespace": "team-a"}, {"name": "second"}],
        [],
    ]


def test_values_merge_as_in_helm_and_keep_their_types(project):
    project.write_file("shop/values.yaml", "a: 0\nb: 0\nc: 0\nremoved: 0\n")
    project.write_file("one.yaml", "a: 1\nb: 1\nc: 1\n")
    project.write_file("two.yaml", "b: 2\nc: 2\n")
    texts = ["1e3", "yes", "010", "a,b=c", "{{ x }}", "é😀"]
    project.write_contents(valuesFiles=["one.yaml", "two.yaml"], values={"c": 3, "removed": None, "texts": texts[1:]})
    project.write_file("two.yaml", f"b: 2\nc: 2\nquoted: '{texts[0]}'\n")

    (settings,) = project.lock_groups()[0].objects

    assert json.loads(settings.data["data"]["values"]) == {"a": 1, "b": 2, "c": 3, "quoted": "1e3", "texts": texts[1:]}


def test_hooks_are_ordered_and_lock_reports_the_skipped_ones(project, monkeypatch):
    hooks = [
        build_hook("ten", "pre-install", "10"),
        build_hook("nine", "pre-upgrade, post-install", "9"),
        build_hook("negative", "pre-install,pre-delete", "-1"),
        build_hook("cleanup", "post-delete"),
    ]
    project.write_file("shop/templates/hooks.yaml", yaml.safe_dump_all(hooks))
    monkeypatch.chdir(project.fake_project.root)

    output = CliRunner().invoke(sealift, ["lock"], catch_exceptions=False).output

    group = project.load_directory().groups[0]
    assert list_names(hook.document for hook in group.list_hooks("pre")) == ["negative", "nine", "ten"]
    assert list_names(hook.document for hook in group.list_hooks("post")) == ["nine"]
    assert "chart shop 1.0.0: 1 object, 3 hooks" in output
    assert "shop/templates/hooks.yaml (ConfigMap cleanup)): a Helm delete, rollback or test hook" in output


def test_lock_pins_the_images_of_a_chart(project):
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: apps.test/hello:1}]}}"
    project.write_file("shop/templates/pod.yaml", pod)
    assert list(project.fake_project.run_lock().pins) == ["apps.test/hello:1"]


@pytest.mark.parametrize(
    "apply_change",
    [
        lambda project: project.write_contents(valuesFiles="values.yaml", values={"a": 2}),
        lambda project: project.write_contents(valuesFiles="values.yaml", namespace="team-b"),
        lambda project: project.write_file("values.yaml", "a: 2"),
        lambda project: project.write_file("shop/values.yaml", "b: 2"),
    ],
    ids=["values", "namespace", "values-file", "chart-file"],
)
def test_changed_input_makes_the_lock_stale_and_changes_the_digest(project, apply_change):
    project.write_file("values.yaml", "a: 1")
    project.write_contents(valuesFiles="values.yaml")
    old_digest = project.lock_groups()[0].chart.digest
    apply_change(project)

    with pytest.raises(SealiftError) as error_info:
        project.load_directory().load_validated_lock()

    assert error_info.value.code == "chart-changed"
    assert project.lock_groups()[0].chart.digest != old_digest


def test_unchanged_chart_needs_no_helm(project, monkeypatch):
    project.write_file("values.yaml", "a: 1\nb: 2")
    project.write_file("shop/.helmignore", "*.bak\nnotes/\n")
    project.write_contents(valuesFiles="values.yaml")
    old_lock = project.fake_project.run_lock()
    project.write_file("values.yaml", "# A comment.\nb: 2\na: 1")
    project.write_file("shop/templates/settings.yaml", SETTINGS_TEMPLATE.replace("\n", "\r\n"))
    project.write_file("shop/templates/old.bak", "ignored")
    project.write_file("shop/notes/a.txt", "ignored")
    monkeypatch.setenv("PATH", "")

    assert project.fake_project.run_lock() == old_lock
    project.write_file("values.yaml", "a: 2")
    assert project.capture_lock_error().code == "helm-missing"


def test_lock_restores_an_edited_vendored_file_and_deletes_that_of_a_removed_chart(project):
    project.lock_groups()
    project.write_file("vendor/chart-shop.json", "[]")
    assert list_names(project.lock_groups()[0].objects) == ["shop-settings"]

    project.fake_project.write_project({"knative": False})
    with pytest.raises(SealiftError) as error_info:
        project.load_directory().load_validated_lock()
    assert error_info.value.code == "locked-chart-unused"
    project.lock_groups()
    assert read_files(project.path / "vendor") == {}


def test_generated_secret_is_rejected_before_any_write(project):
    project.write_file("shop/templates/secret.yaml", SECRET_TEMPLATE)
    (finding,) = project.capture_lock_error().findings
    assert finding.code == "chart-generates-secret"
    assert finding.location == "chart shop, shop/templates/secret.yaml (Secret database): data.password"
    assert not (project.path / "vendor").exists()


def test_skipped_hook_may_generate_a_secret_which_is_not_vendored(project):
    hook = SECRET_TEMPLATE.replace("{name: database}", "{name: database, annotations: {helm.sh/hook: test}}")
    project.write_file("shop/templates/secret.yaml", hook)
    assert list_names(project.lock_groups()[0].skipped_hooks) == ["database"]
    assert "password" not in (project.path / "vendor/chart-shop.json").read_text()


def test_secret_reference_survives_base64_encoding(project):
    project.write_file("shop/templates/settings.yaml", SECRET_TEMPLATE)
    project.write_contents(values={"password": "${sealift:secrets.database}"})
    secret = project.lock_groups()[0].objects[0].data
    assert (secret["data"], secret["stringData"]) == ({}, {"password": "${sealift:secrets.database}"})


@pytest.mark.parametrize(
    ("template", "code", "expected_text"),
    [
        ('{{ required "set a host" .Values.host }}', "helm-failed", "shop/templates/bad.yaml:1:3): set a host"),
        ("apiVersion: v1\nkind: ConfigMap", "missing-field", "chart shop, shop/templates/bad.yaml: metadata.name"),
        (
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: 80}}",
            None,
            "chart shop, shop/templates/bad.yaml (ConfigMap a): data.port",
        ),
    ],
    ids=["template", "identity", "field"],
)
def test_error_names_the_template(project, template, code, expected_text):
    project.write_file("shop/templates/bad.yaml", template)
    error = project.capture_lock_error()
    assert code in (None, error.code)
    assert expected_text in str(error.findings[0])
    assert not (project.path / "vendor").exists()


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"chart": "shop"}, "invalid-chart-source"),
        ({"repository": "https://charts.test"}, "invalid-chart-source"),
        ({"chart": "oci://charts.test/shop:1.0.0", "version": "1.0.0"}, "invalid-chart-source"),
        ({"chart": "oci://user:password@charts.test/shop", "version": "1.0.0"}, "url-contains-credentials"),
        ({"chart": "oci://charts.test/shop"}, "missing-key"),
        ({"version": 1.2}, "unquoted-version"),
        ({"version": "^1.0.0"}, "invalid-version"),
        ({"version": "2.0.0"}, "chart-version-mismatch"),
        ({"chart": "./absent"}, "chart-file-missing"),
        ({"valuesFiles": ["absent.yaml"]}, "chart-file-missing"),
    ],
)
def test_invalid_chart_entry_is_rejected(project, fields, code):
    project.write_contents(**fields)
    error = project.capture_lock_error()
    assert error.code == code
    assert "charts[0]" in error.findings[0].location


def test_bundled_files_are_enough_to_check_freshness_and_to_roll_back(project, tmp_path, monkeypatch):
    root = project.fake_project.root
    (root / "Pulumi.yaml").write_text("name: test")
    (root / "__main__.py").touch()
    shutil.move(project.path / "shop", tmp_path / "shop")  # Outside the project, as in a monorepo.
    project.write_file("../shared.yaml", "a: 1")
    project.write_file("prerequisites/a.yaml", yaml.safe_dump(build_config_map("prerequisite", {})))
    versions = []
    for values_files in (["../shared.yaml"], []):
        project.write_contents(chart="../../../shop", valuesFiles=values_files)
        project.lock_groups()
        directories = [project.load_directory()]
        versions.append(collect_source_files(root, directories) | collect_locked_files(directories))
    shutil.rmtree(tmp_path / "shop")
    monkeypatch.setenv("PATH", "")

    history = FileHistory(tmp_path / "air-gapped")
    for files, expected_values in [(versions[0], '{"a":1}'), (versions[1], "{}"), (versions[0], '{"a":1}')]:
        history.replace_files(history.read_unmodified_files(files), files)
        history.record_installed_files(files)
        directory = ContentsDirectory.load(history.root, "dev")
        directory.load_validated_lock()
        assert list_names(directory.documents) == ["shop-settings", "prerequisite"]
        assert directory.documents[0].data["data"] == {"values": expected_values}
