"""The base revision's files are found wherever the site points, or the review fails."""

import shutil
import subprocess

import pytest
import yaml

from sandbox.certificates import issue_certificate
from tests.support.fake_release import SITE, build_config_map, commit_all_files
from tests.support.reviews import (
    CONTENTS_WITHOUT_KNATIVE,
    change_workloads,
    list_changes,
    list_failure_codes,
    run_review,
)


def write_config_maps(directory):
    directory.mkdir(parents=True, exist_ok=True)
    for name in ("kept", "removed"):
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(build_config_map(name, {"a": "b"})))


@pytest.mark.parametrize("location", ["relative", "absolute", "repository", "ignored", "symlink"])
def test_upgrade_is_checked_when_the_ca_file_is_not_among_the_project_files(fake_project, location):
    fake_project.write_project()
    issue_certificate(fake_project.directory / "ca")
    ca_files = {"absolute": str(fake_project.directory / "ca.pem"), "ignored": "ignored.pem", "symlink": "link.pem"}
    site = {"registry": SITE["registry"] | {"caFile": ca_files.get(location, "../ca.pem")}}
    shutil.copy(fake_project.directory / "ca.pem", fake_project.root / "ignored.pem")
    (fake_project.root / ".gitignore").write_text("ignored.pem\n")
    (fake_project.root / "link.pem").symlink_to("../ca.pem")
    fake_project.write_project(
        {"knative": {"serving": {"version": "1.16"}}}, [build_config_map("old", {})], site
    ).run_lock()
    commit_all_files(fake_project.directory if location == "repository" else fake_project.root)
    fake_project.write_project({"knative": {"serving": {"version": "1.18"}}}, [], site).run_lock()

    result = run_review(fake_project)
    assert result.exit_code == 1
    assert "1.16.0 to 1.18.0" in result.stdout
    assert list_failure_codes(fake_project) == ["skipped-minor-version"]
    assert "`ConfigMap default/old` is deleted." in result.stdout


def test_changed_ca_file_in_the_repository_is_compared(fake_project):
    issue_certificate(fake_project.directory / "ca")
    issue_certificate(fake_project.directory / "other")
    fake_project.write_project(
        site={"registry": SITE["registry"] | {"caFile": str(fake_project.directory / "ca.pem")}}
    ).run_lock()
    commit_all_files(fake_project.directory)
    shutil.copy(fake_project.directory / "other.pem", fake_project.directory / "ca.pem")
    assert ("update", "ConfigMap", "knative-serving/sealift-registry-ca") in list_changes(fake_project)


@pytest.mark.parametrize("link", ["relative", "absolute", "chained", "site"])
def test_deletion_in_a_directory_outside_the_project_is_listed(fake_project, link):
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE, site={"workloads": ["../shared"]} if link == "site" else None)
    write_config_maps(fake_project.directory / "shared")
    (fake_project.directory / "alias").symlink_to(fake_project.directory)
    targets = {"relative": "../../../../shared", "absolute": fake_project.directory / "shared"}
    if link != "site":
        (fake_project.root / "stacks/dev/workloads/shared").symlink_to(targets.get(link, "../../../../alias/shared"))
    fake_project.run_lock()
    commit_all_files(fake_project.directory)
    (fake_project.directory / "shared/removed.yaml").unlink()
    assert list_changes(fake_project) == [("delete", "ConfigMap", "default/removed")]
    assert run_review(fake_project).exit_code == 0


def test_deletion_in_a_submodule_is_listed(fake_project):
    submodule = fake_project.root / "stacks/dev/workloads/shared"
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE)
    write_config_maps(submodule)
    commit_all_files(submodule)
    fake_project.run_lock()
    commit_all_files(fake_project.root)
    (submodule / "removed.yaml").unlink()
    commit_all_files(submodule)
    assert list_changes(fake_project) == [("delete", "ConfigMap", "default/removed")]


def test_symlink_to_a_directory_outside_the_repository_fails(fake_project):
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE)
    write_config_maps(fake_project.directory / "shared")
    (fake_project.root / "stacks/dev/workloads/shared").symlink_to("../../../../shared")
    fake_project.run_lock()
    commit_all_files(fake_project.root)
    (fake_project.directory / "shared/removed.yaml").unlink()

    result = run_review(fake_project)
    assert result.exit_code == 1
    assert list_failure_codes(fake_project) == ["unversioned-path"]
    assert "`stacks/dev/workloads/shared: " in result.stdout


def test_review_leaves_the_index_unchanged(fake_project):
    change_workloads(fake_project, [], [build_config_map("new", {})])
    subprocess.run(["git", "add", "-A"], cwd=fake_project.root, check=True)
    index = (fake_project.root / ".git/index").read_bytes()
    run_review(fake_project)
    assert (fake_project.root / ".git/index").read_bytes() == index
