"""`sealift lock` finds and pins every image, and keeps existing pins until they are updated."""

import tarfile

import pytest
from click.testing import CliRunner

from sealift.cli import sealift
from sealift.core.errors import SealiftError
from sealift.project import lock_resolver
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.image_sources import open_image_sources
from tests.support.fake_release import (
    CHART_REPOSITORY_URL,
    FakeReleaseProject,
    build_config_map,
    build_knative_service,
    build_pod_owner,
)
from tests.support.images import create_random_index

CONTENTS_WITH_EVENTING = {"knative": {"eventing": {}}}
LOCK_PATH = "stacks/dev/lock.yaml"


def index_sources_by_use(lock, step):
    return {(use.via, use.key): pin.source for use, pin in lock.list_uses(step)}


def run_lock_command(project, monkeypatch, *arguments):
    monkeypatch.chdir(project.root)
    return CliRunner().invoke(sealift, ["lock", *arguments], catch_exceptions=False)


@pytest.fixture
def locked_project(fake_project):
    """A locked project with one Knative Service, whose image is `apps.test/hello:1`."""
    fake_project.write_project(workloads=[build_knative_service("a")]).run_lock()
    return fake_project


@pytest.fixture
def offline_project(locked_project):
    locked_project.online = False
    return locked_project


def test_lock_records_each_use_of_a_release_image(fake_project):
    lock = fake_project.write_project(CONTENTS_WITH_EVENTING).run_lock()
    assert index_sources_by_use(lock, "serving") == {
        ("override", "controller/controller"): "up.test/serving/controller:v1.18",
        ("override", "kourier/controller"): "up.test/kourier/controller:v1.18",
        ("override", "migrate-serving-/migrate"): "up.test/migrate:v1.18",
        ("override", "queue-proxy"): "up.test/serving/queue:v1.18",
        ("config", "config-deployment/queue-sidecar-image"): "up.test/serving/queue:v1.18",
    }
    assert index_sources_by_use(lock, "eventing") == {
        ("override", "eventing-controller/controller"): "up.test/eventing/controller:v1.18",
        ("override", "RA_IMAGE"): "up.test/eventing/adapter:v1.18",
        ("override", "TIMER_IMAGE"): "up.test/eventing/timer:v1.18",
        ("config", "integrations/timer"): "up.test/eventing/timer:v1.18",
    }


@pytest.mark.parametrize(
    "release_object",
    [
        build_pod_owner(
            "Deployment", "a", [{"name": "a", "image": "up.test/migrate:v1.18", "args": ["--sidecar=up.test/hidden:1"]}]
        ),
        build_config_map("templates", {"pod": "spec:\n  image: up.test/hidden:1\n"}),
        build_pod_owner("CronJob", "a", [{"name": "a", "image": "up.test/hidden:1"}]),
    ],
    ids=["argument", "embedded-template", "cron-job"],
)
def test_lock_rejects_a_release_image_that_no_override_replaces(tmp_path, monkeypatch, release_object):
    project = FakeReleaseProject(tmp_path, monkeypatch, [release_object]).write_project()
    with pytest.raises(SealiftError) as caught:
        project.run_lock()
    assert caught.value.code == "missing-image-override"
    assert "up.test/hidden:1" in caught.value.message
    assert not (project.root / LOCK_PATH).exists()


def test_lock_rejects_two_images_with_one_override_key(tmp_path, monkeypatch):
    deployments = []
    for name, image in {"a": "up.test/migrate:v1.16", "b": "up.test/migrate:v1.17"}.items():
        container = {"name": "a", "image": "up.test/migrate:v1.18", "env": [{"name": "IMG", "value": image}]}
        deployments.append(build_pod_owner("Deployment", name, [container]))
    with pytest.raises(SealiftError) as caught:
        FakeReleaseProject(tmp_path, monkeypatch, deployments).write_project().run_lock()
    assert caught.value.code == "missing-image-override"
    assert "up.test/migrate:v1.16" in caught.value.message


def test_minor_version_resolves_to_its_newest_patch(fake_project):
    lock = fake_project.write_project({"knative": {"serving": {"version": "1.17"}}}).run_lock()
    assert lock.serving.version == "1.17.0"


def test_unsupported_version_error_lists_the_supported_versions(fake_project):
    with pytest.raises(SealiftError) as caught:
        fake_project.write_project({"knative": {"serving": {"version": "1.12"}}}).run_lock()
    (finding,) = caught.value.findings
    assert finding.code == "knative-version-unsupported"
    assert "serving 1.12" in finding.message
    assert "1.16.0, 1.17.0, 1.18.0" in finding.hint


def test_pin_stays_when_its_tag_moves(locked_project):
    original_text = (locked_project.root / LOCK_PATH).read_text()
    locked_project.images["apps.test/hello:1"] = create_random_index("moved")
    locked_project.run_lock()
    assert (locked_project.root / LOCK_PATH).read_text() == original_text


@pytest.mark.parametrize(
    ("options", "expected_sources"),
    [
        ({"update_images": ["apps.test/hello"]}, {"apps.test/hello:1"}),
        ({"update_all": True}, {"apps.test/hello:1", "up.test/migrate:v1.18"}),
    ],
)
def test_update_moves_only_the_selected_pins(locked_project, options, expected_sources):
    old_pins = locked_project.run_lock().pins
    for source in ("apps.test/hello:1", "up.test/migrate:v1.18"):
        locked_project.images[source] = create_random_index(f"moved {source}")
    new_pins = locked_project.run_lock(**options).pins
    assert {source for source in old_pins if old_pins[source] != new_pins[source]} == expected_sources


def test_update_rejects_an_image_that_is_not_locked(locked_project):
    with pytest.raises(SealiftError) as caught:
        locked_project.run_lock(update_images=["apps.test/other"])
    assert caught.value.code == "image-not-locked"


def test_locking_does_not_modify_the_loaded_directory(locked_project):
    directory = ContentsDirectory.load(locked_project.write_project().root, "dev")
    old_lock = directory.lock
    new_lock = lock_resolver.resolve_and_write_lock(directory)
    assert new_lock != old_lock
    assert directory.lock is old_lock
    assert directory.with_lock(new_lock).load_validated_lock() is new_lock


def test_edit_that_changes_no_image_or_version_keeps_the_lock_fresh(offline_project):
    contents = {"knative": {"preset": "runai", "serving": {"spec": {"high-availability": {"replicas": 3}}}}}
    service = build_knative_service("b", env=[{"name": "A", "value": "1"}])
    plan = offline_project.write_project(contents, [service]).build_plan()
    assert plan.serving.resource["spec"]["high-availability"] == {"replicas": 3}


def test_new_image_makes_the_lock_stale(offline_project):
    with pytest.raises(SealiftError) as caught:
        offline_project.write_project(workloads=[build_knative_service("a", "apps.test/hello:2")]).build_plan()
    missing_image, unused_image = caught.value.findings
    assert missing_image.code == "image-not-locked"
    assert missing_image.location.startswith("stacks/dev/workloads/all.yaml:")
    assert "apps.test/hello:2" in missing_image.message
    assert "sealift lock -s dev" in missing_image.hint
    assert unused_image.code == "locked-image-unused"


def test_new_component_makes_the_lock_stale(offline_project):
    with pytest.raises(SealiftError) as caught:
        offline_project.write_project(CONTENTS_WITH_EVENTING, [build_knative_service("a")]).build_plan()
    assert caught.value.code == "lock-settings-changed"
    assert "eventing was off, and is now newest" in caught.value.message


def test_dropping_an_image_needs_no_network(offline_project):
    assert "apps.test/hello:1" not in offline_project.write_project().run_lock().pins


def test_unchanged_lock_opens_no_image_source(locked_project, monkeypatch):
    monkeypatch.setattr(lock_resolver, "open_image_sources", lambda _: pytest.fail("an image source was opened"))
    assert "apps.test/hello:1" in locked_project.run_lock().pins


def test_missing_archive_is_reported_although_its_image_is_pinned(locked_project, monkeypatch):
    monkeypatch.setattr(lock_resolver, "open_image_sources", open_image_sources)
    contents = {"images": [{"image": "apps.test/hello:1", "archive": "missing.tar"}]}
    with pytest.raises(SealiftError, match=r"missing\.tar"):
        locked_project.write_project(contents).run_lock()


def test_new_platform_is_resolved_from_the_pinned_index(locked_project):
    old_pin = locked_project.run_lock().pins["apps.test/hello:1"]
    locked_project.write_project({"knative": False, "platforms": ["all"], "images": ["apps.test/hello:1"]})
    new_pin = locked_project.run_lock().pins["apps.test/hello:1"]
    assert new_pin.upstream == old_pin.upstream
    assert set(new_pin.platforms) > set(old_pin.platforms)


def test_each_unresolvable_image_is_reported_with_its_file(fake_project):
    services = [build_knative_service("a", "apps.test/no:1"), build_knative_service("b", "apps.test/no:2")]
    with pytest.raises(SealiftError) as caught:
        fake_project.write_project(workloads=services).run_lock()
    file_names = [finding.location.partition(":")[0] for finding in caught.value.findings]
    assert file_names == ["stacks/dev/workloads/all.yaml", "stacks/dev/workloads/all.yaml"]


@pytest.fixture
def chart_path(locked_project):
    vendor = ContentsDirectory.load(locked_project.root, "dev").vendor
    return vendor.directory / vendor.chart_file_name


def test_vendored_chart_supports_a_pull_secret(chart_path):
    with tarfile.open(chart_path) as chart:
        assert b"      imagePullSecrets:" in chart.extractfile("knative-operator/templates/operator.yaml").read()


def test_plan_rejects_an_edited_chart(locked_project, chart_path):
    chart_path.write_bytes(b"edited")
    with pytest.raises(SealiftError) as caught:
        locked_project.build_plan()
    assert caught.value.code == "vendored-file-mismatch"


def test_lock_downloads_an_edited_chart_again_and_verifies_it(locked_project, chart_path):
    chart_path.write_bytes(b"edited")
    locked_project.files[f"{CHART_REPOSITORY_URL}/chart.tgz"] += b"\0"
    with pytest.raises(SealiftError) as caught:
        locked_project.run_lock()
    assert caught.value.code == "chart-checksum-mismatch"


def add_merge_conflict(lock_path):
    conflict = "<<<<<<< HEAD\nversion: 1\n=======\nversion: 1\n>>>>>>> topic\n"
    lock_path.write_text(lock_path.read_text().replace("version: 1\n", conflict, 1))


def test_full_update_replaces_a_lock_with_a_merge_conflict(locked_project, monkeypatch):
    lock_path = locked_project.root / LOCK_PATH
    original_text = lock_path.read_text()
    add_merge_conflict(lock_path)
    run_lock_command(locked_project, monkeypatch, "--update")
    assert lock_path.read_text() == original_text


@pytest.mark.parametrize("arguments", [[], ["--check"], ["--update", "apps.test/hello"]], ids=str)
def test_lock_reports_a_merge_conflict_that_it_cannot_replace(locked_project, monkeypatch, arguments):
    add_merge_conflict(locked_project.root / LOCK_PATH)
    with pytest.raises(SealiftError) as caught:
        run_lock_command(locked_project, monkeypatch, *arguments)
    (finding,) = caught.value.findings
    assert finding.code == "merge-conflict"
    assert finding.location == f"{LOCK_PATH}:2"
    assert "sealift lock -s dev --update" in finding.hint
