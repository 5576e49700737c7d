"""Overlays patch and add objects for one stack, share one lock, and keep a digest during promotion."""

import shutil

import pytest
import yaml
from click.testing import CliRunner

from sandbox import REPOSITORY_ROOT
from sealift.bundle.project_files import _collect_workload_files
from sealift.cli import sealift
from sealift.core.errors import SealiftError
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.overlays.merge import merge_patch
from tests.support.charts import add_helm_to_path, write_chart
from tests.support.fake_release import build_config_map, build_knative_service, commit_all_files
from tests.support.images import create_random_index
from tests.support.reviews import list_changes, run_review

NEW_IMAGE = "apps.test/hello:2"
SERVICE_HEADER = "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: hello}\n"
CONTAINER_HEADER = f"{SERVICE_HEADER}spec:\n  template:\n    spec:\n      containers:\n"
SERVING_HEADER = "apiVersion: operator.knative.dev/v1beta1\nkind: KnativeServing\nmetadata: {name: knative-serving}\n"
BASE_ENVIRONMENT = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
PATCH_FILE = "stacks/dev/overlays/prod/patch.yaml"


def write_patch(project, patch, path=PATCH_FILE):
    file_path = project.root / path
    file_path.parent.mkdir(parents=True, exist_ok=True)
    file_path.write_text(patch if isinstance(patch, str) else yaml.safe_dump(patch))


def write_base(project, overlays=(), contents=None):
    workloads = [build_knative_service("hello", env=BASE_ENVIRONMENT), build_config_map("settings", {"a": "1"})]
    return project.write_project(contents, workloads, site={"overlays": list(overlays)})


def get_planned_objects(project, stack_name="dev"):
    return {
        manifest["metadata"]["name"]: manifest
        for manifest in (*wave for wave in project.build_plan(stack_name).workloads.waves)
    }


def get_planned_container(project, stack_name="dev"):
    return get_planned_objects(project, stack_name)["hello"]["spec"]["template"]["spec"]["containers"][0]


def get_first_finding(action):
    with pytest.raises(SealiftError) as caught:
        action()
    return caught.value.findings[0]


@pytest.fixture
def project(fake_project):
    """A project whose stack selects the overlay `prod`. `NEW_IMAGE` is published."""
    fake_project.images[NEW_IMAGE] = create_random_index("tested")
    return write_base(fake_project, ["prod"])


@pytest.mark.parametrize(
    ("base", "patch", "expected"),
    [
        ("{a: {b: 1, c: 2}}", "{a: {b: null, d: 0}}", "{a: {c: 2, d: 0}}"),
        ("{a: {b: 1}}", "{a: {$patch: replace, c: 2}}", "{a: {c: 2}}"),
        ("{a: {b: 1}}", "{a: {$patch: delete}}", "{}"),
        ("[1, 2]", "[3]", "[3]"),
        ("[{name: a}]", "[]", "[]"),
        (
            "[{name: a, v: 1}, {name: b}]",
            "[{name: c}, {name: a, w: 2}]",
            "[{name: a, v: 1, w: 2}, {name: b}, {name: c}]",
        ),
        ("[{name: a}, {name: b}]", "[{name: a, $patch: delete}]", "[{name: b}]"),
        ("[{name: a}]", "[{$patch: replace}, {name: b}]", "[{name: b}]"),
        ("{containers: [{name: a, v: 1}]}", "{containers: [{v: 2}]}", "{containers: [{name: a, v: 2}]}"),
        ("{containers: [{name: a}]}", "{containers: [{name: b}]}", "{containers: [{name: a}, {name: b}]}"),
        (
            "{volumeMounts: [{name: a, mountPath: /a}]}",
            "{volumeMounts: [{name: a, mountPath: /b}]}",
            "{volumeMounts: [{name: a, mountPath: /a}, {name: a, mountPath: /b}]}",
        ),
    ],
)
def test_merge_rules(base, patch, expected):
    base_data = yaml.safe_load(base)
    assert merge_patch(base_data, yaml.safe_load(patch)) == yaml.safe_load(expected)
    assert base_data == yaml.safe_load(base)


def test_only_the_selected_overlay_changes_the_plan(project):
    write_patch(project, f"{CONTAINER_HEADER}      - {{image: '{NEW_IMAGE}', env: [{{name: B, value: x}}]}}")
    pins = project.run_lock().pins
    container = get_planned_container(project)
    assert container["image"].endswith(pins[NEW_IMAGE].digest)
    assert container["env"] == [{"name": "A", "value": "1"}, {"name": "B", "value": "x"}]
    base_container = get_planned_container(write_base(project))
    assert base_container["image"].endswith(pins["apps.test/hello:1"].digest)
    assert base_container["env"] == BASE_ENVIRONMENT


def test_overlay_adds_and_deletes_objects_and_patches_those_of_another_overlay(project):
    write_patch(project, build_knative_service("worker"), "stacks/dev/overlays/shared/worker.yaml")
    write_patch(project, SERVICE_HEADER.replace("name: hello", "name: worker, labels: {tier: prod}"))
    write_patch(project, build_config_map("settings", {}) | {"$patch": "delete"}, "stacks/dev/overlays/prod/b.yaml")
    project.run_lock()
    assert get_first_finding(project.build_plan).code == "patch-target-missing"
    objects = get_planned_objects(write_base(project, ["shared", "prod"]))
    assert objects["worker"]["metadata"]["labels"]["tier"] == "prod"
    assert "settings" not in objects


@pytest.mark.parametrize(
    "patch",
    [
        SERVICE_HEADER.replace("hello", "hi"),
        build_knative_service("helo"),
        build_knative_service("hello") | {"kind": "Sevice"},
        build_knative_service("hello") | {"apiVersion": "v1"},
        build_knative_service("hello", namespace="b"),
    ],
)
def test_missing_target_suggests_the_nearest_object(project, patch):
    write_patch(project, patch)
    finding = get_first_finding(project.run_lock)
    assert finding.code == "patch-target-missing"
    assert finding.location.startswith(f"{PATCH_FILE}:")
    assert "Did you mean Service team-a/hello" in finding.hint


def test_replace_directive_adds_an_object_with_a_similar_name(project):
    write_patch(project, build_knative_service("hello2") | {"$patch": "replace"})
    project.run_lock()
    assert "$patch" not in get_planned_objects(project)["hello2"]


@pytest.mark.parametrize(
    ("patch", "expected_line"),
    [
        (f"{CONTAINER_HEADER}      - env:\n        - name: C\n          value: 3\n", 10),
        (f"{CONTAINER_HEADER}      - env:\n        - {{name: Z, $patch: delete}}\n", 9),
        (f"{CONTAINER_HEADER}      - image: apps.test/hello:absent\n", 8),
        (f"{CONTAINER_HEADER}      - image: ./Dockerfile\n", 8),
        (f"{SERVICE_HEADER}$patch: remove\n", 4),
        (f"{SERVING_HEADER}spec:\n  config: {{}}\n  version: '1.17'\n", 6),
        (f"{SERVING_HEADER}$patch: delete\n", 4),
        (SERVING_HEADER.replace("Serving", "Eventing"), 2),
    ],
)
def test_lock_locates_an_error_in_an_overlay_that_no_stack_selects(project, patch, expected_line):
    write_patch(project, patch)
    assert get_first_finding(write_base(project).run_lock).location.startswith(f"{PATCH_FILE}:{expected_line}:")


def test_serving_patch_merges_with_the_spec_of_the_contents(project):
    spec = {"config": {"autoscaler": {"min-scale": "1", "max-scale": "2"}}}
    write_base(project, ["prod"], {"knative": {"serving": {"spec": spec}}})
    write_patch(project, f"{SERVING_HEADER}spec: {{config: {{config-autoscaler: {{max-scale: '9'}}}}}}")
    project.run_lock()
    config = project.build_plan().serving.resource["spec"]["config"]
    assert config["config-autoscaler"] == {"min-scale": "1", "max-scale": "9"}


def test_site_patch_needs_no_new_lock_unless_it_names_a_new_image(project):
    write_base(project, ["./local"]).run_lock()
    project.online = False
    write_patch(project, f"{CONTAINER_HEADER}      - env: [{{name: A, $patch: delete}}]", "local/a.yaml")
    assert get_planned_container(project)["env"] == BASE_ENVIRONMENT[1:]
    write_patch(project, f"{CONTAINER_HEADER}      - image: {NEW_IMAGE}", "local/a.yaml")
    finding = get_first_finding(project.build_plan)
    assert finding.code == "image-not-locked"
    assert finding.location.startswith("local/a.yaml:8:")


def test_unknown_overlay_suggests_the_nearest_name(project):
    write_patch(project, "# No differences.\n")
    write_base(project, ["prd"]).run_lock()
    finding = get_first_finding(project.build_plan)
    assert finding.code == "overlay-missing"
    assert "Did you mean prod?" in finding.hint


def test_bundle_includes_an_overlay_without_manifests(project):
    write_patch(project, "# No differences.\n")
    project.run_lock()
    assert PATCH_FILE in _collect_workload_files(project.root, ContentsDirectory.load(project.root, "dev"))


def test_promotion_between_overlays_keeps_the_digest_after_the_tag_moves(project):
    patch = f"{CONTAINER_HEADER}      - image: {NEW_IMAGE}"
    write_patch(project, patch, "stacks/dev/overlays/staging/patch.yaml")
    tested_digest = project.run_lock().pins[NEW_IMAGE].digest
    project.images[NEW_IMAGE] = create_random_index("moved")
    write_patch(project, "", "stacks/dev/overlays/staging/patch.yaml")
    write_patch(project, patch)
    project.run_lock()
    assert get_planned_container(project)["image"].endswith(tested_digest)


def test_separate_contents_share_a_pin_until_one_is_updated(project, monkeypatch):
    tested_pin = project.run_lock().pins["apps.test/hello:1"]
    project.images["apps.test/hello:1"] = create_random_index("moved")
    project.write_project(workloads=[build_knative_service("hello")], name="prod")
    project.write_project(name="empty")
    assert project.run_lock("prod").pins["apps.test/hello:1"] == tested_pin

    monkeypatch.chdir(project.root)
    arguments = ["lock", "--update", "apps.test/hello"]
    single_output = CliRunner().invoke(sealift, [*arguments, "-s", "prod"], catch_exceptions=False).output
    assert f"but {tested_pin.upstream} in dev" in single_output
    all_output = CliRunner().invoke(sealift, [*arguments, "--all"], catch_exceptions=False).output
    assert "moved apps.test/hello:1" in all_output
    assert "empty: " in all_output
    assert "warning" not in all_output


def test_overlay_patches_an_object_of_a_chart(project, monkeypatch):
    add_helm_to_path(monkeypatch)
    write_chart(
        project.root / "stacks/dev/db", {"templates/a.yaml": yaml.safe_dump(build_config_map("db", {"a": "1"}))}
    )
    write_base(project, ["prod"], {"charts": [{"name": "db", "chart": "./db", "namespace": "storage"}]})
    write_patch(project, build_config_map("db", {"b": "2"}))
    project.run_lock()
    (config_map,) = (
        manifest for manifest in project.build_plan().prerequisite_objects if manifest["metadata"]["name"] == "db"
    )
    assert config_map["metadata"]["namespace"] == "storage"
    assert config_map["data"] == {"a": "1", "b": "2"}


def test_serving_patch_obeys_the_limits_of_an_existing_operator(project):
    operator = {"install": False, "distribution": "openshift-serverless"}
    write_base(project, contents={"knative": {"version": "1.18.0", "operator": operator}})
    write_patch(project, f"{SERVING_HEADER}spec: {{controller-custom-certs: {{name: a, type: Secret}}}}")
    directory = ContentsDirectory.load(project.root, "dev")
    assert get_first_finding(lambda: directory.overlay_variants).code == "invalid-knative-patch"


def test_review_shows_the_change_of_an_overlay(project):
    write_patch(project, build_config_map("settings", {"a": "2"}))
    project.run_lock()
    commit_all_files(project.root)
    write_patch(project, build_config_map("settings", {"a": "3"}))
    assert list_changes(project) == [("update", "ConfigMap", "default/settings")]


def test_example_gives_each_environment_its_values(fake_project):
    shutil.copytree(REPOSITORY_ROOT / "stacks/environments", fake_project.root)
    (fake_project.root / "stacks/app/contents.yaml").write_text("")  # Selects the fake release.
    old_image, new_image = (f"docker.io/nginxinc/nginx-unprivileged:{tag}" for tag in ("1.27", "1.28"))
    fake_project.images |= {image: create_random_index(image) for image in (old_image, new_image)}
    pins = fake_project.run_lock("app").pins
    for name, image in {"dev": new_image, "staging": new_image, "prod": old_image}.items():
        container = get_planned_container(fake_project, name)
        assert container["image"].endswith(pins[image].digest)
        assert container["env"] == [{"name": "ENVIRONMENT", "value": name}]
    assert fake_project.build_plan("prod").serving.resource["spec"]["high-availability"] == {"replicas": 2}


def test_review_reports_two_digests_behind_one_tag(project):
    write_base(project).run_lock()
    project.write_project(workloads=[build_knative_service("hello")], name="prod").run_lock("prod")
    commit_all_files(project.root)
    project.images["apps.test/hello:1"] = create_random_index("moved")
    project.run_lock(update_images=["apps.test/hello"])
    assert "`apps.test/hello:1` has two digests" in run_review(project).stdout
