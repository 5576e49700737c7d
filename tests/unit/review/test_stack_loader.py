"""A review loads the config of both revisions, and tolerates what only Pulumi can supply."""

import json

import pytest
import yaml

from sealift.project.scaffold import create_project
from tests.support.fake_release import commit_all_files
from tests.support.reviews import (
    CONTENTS_WITHOUT_KNATIVE,
    change_workloads,
    create_manifest,
    list_changes,
    list_failure_codes,
    list_failures,
    run_review,
)

SECRET_VALUE = "correct-horse"


def test_base_that_cannot_be_planned_fails_and_the_upgrade_is_still_checked(fake_project):
    fake_project.write_project({"knative": {"serving": {"version": "1.16"}}}).run_lock()
    fake_project.write_project({"knative": {"serving": {"version": "1.17"}}})
    commit_all_files(fake_project.root)
    fake_project.write_project({"knative": {"serving": {"version": "1.18"}}}).run_lock()

    result = run_review(fake_project)
    assert result.exit_code == 1
    assert list_failure_codes(fake_project) == ["skipped-minor-version", "invalid-base-revision"]
    assert "1.16.0 to 1.18.0" in result.stdout
    assert "to create" not in result.stdout


def test_encrypting_a_plaintext_secret_passes(fake_project):
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE, site={"secrets": {"db": SECRET_VALUE}}).run_lock()
    commit_all_files(fake_project.root)
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE, site={"secrets": {"db": {"secure": "v1:abc"}}})
    assert run_review(fake_project).exit_code == 0


def test_new_project_may_refer_to_a_secret(fake_project):
    create_project(fake_project.root, "1.18.0")
    (fake_project.root / "stacks/dev/contents.yaml").write_text(yaml.safe_dump(CONTENTS_WITHOUT_KNATIVE))
    fake_project.run_lock()
    commit_all_files(fake_project.root)
    secret = create_manifest("Secret", stringData={"password": "${sealift:secrets.db}"})
    (fake_project.root / "stacks/dev/workloads/db.yaml").write_text(yaml.safe_dump(secret))

    result = run_review(fake_project)
    assert result.exit_code == 0
    assert "+ Secret team-a/db" in result.stdout
    assert "until the site has the secret `db`" in result.stdout


def test_initialized_stack_must_have_each_secret(fake_project):
    change_workloads(fake_project, [], [create_manifest("Secret", stringData={"password": "${sealift:secrets.db}"})])
    result = run_review(fake_project)
    assert result.exit_code == 1
    (failure,) = list_failures(fake_project)
    assert failure.code == "undefined-secret"
    assert "db" in failure.message


@pytest.mark.parametrize("has_site", [True, False])
def test_change_of_the_project_config_is_listed(fake_project, has_site):
    fake_project.write_project().run_lock()
    if not has_site:
        (fake_project.root / "Pulumi.dev.yaml").unlink()
    commit_all_files(fake_project.root)
    (fake_project.root / "Pulumi.yaml").write_text("name: shop\nconfig:\n  sealift:ingress.domain: apps.test\n")
    assert list_changes(fake_project) == [("update", "KnativeServing", "knative-serving/knative-serving")]


def test_moving_the_stack_file_to_the_config_directory_changes_nothing(fake_project):
    fake_project.write_project().run_lock()
    commit_all_files(fake_project.root)
    (fake_project.root / "Pulumi.yaml").write_text("name: shop\nstackConfigDir: sites\n")
    (fake_project.root / "sites").mkdir()
    (fake_project.root / "Pulumi.dev.yaml").rename(fake_project.root / "sites/Pulumi.dev.yaml")
    assert json.loads(run_review(fake_project, "--json").stdout)["stacks"] == []


def test_esc_environment_fails(fake_project):
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE).run_lock()
    with (fake_project.root / "Pulumi.dev.yaml").open("a") as stack_file:
        stack_file.write("environment: [shop/dev]\n")
    commit_all_files(fake_project.root)
    result = run_review(fake_project)
    assert result.exit_code == 1
    assert list_failure_codes(fake_project) == ["esc-environment-unreadable"]
