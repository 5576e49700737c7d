"""The review of a project as a whole, and its rendering as a pull request comment."""

import json
import re

import pytest

from sealift.core.errors import SealiftError
from sealift.lockfile.model import Lock
from sealift.review.model import ProjectReview
from sealift.review.report import review_project
from tests.support.fake_release import SITE, build_knative_service, commit_all_files
from tests.support.reviews import create_manifest, list_changes, list_failure_codes, list_failures, run_review


def build_contents(serving_version):
    return {"knative": {"serving": {"version": serving_version}}}


def build_secret(value):
    return create_manifest("Secret", stringData={"key": value})


@pytest.fixture
def project(fake_project):
    """A committed project with Serving 1.16, a Knative Service and a Secret."""
    workloads = [build_knative_service("a"), build_secret("first-secret")]
    fake_project.write_project(build_contents("1.16"), workloads).run_lock()
    (fake_project.root / "__main__.py").write_text("pass\n")
    commit_all_files(fake_project.root)
    return fake_project


def test_unchanged_project_has_no_stack_section(project):
    assert run_review(project).stdout == "## sealift review\n\nNo stack changes.\n"


def test_upgrade_summary_precedes_the_collapsed_diffs(project):
    project.write_project(build_contents("1.17"), [build_knative_service("a")]).run_lock()
    (project.root / "__main__.py").write_text("print()\n")
    result = run_review(project)
    summary = result.stdout.partition("<details>")[0]
    assert result.exit_code == 0
    assert "The program itself changes" in summary
    assert "Serving: `1.16.0` → `1.17.0`" in summary
    assert "`Secret team-a/db` is deleted." in summary
    assert "**Every Knative Service in the cluster**" in summary
    assert "must now run Kubernetes `1.30`" in summary
    assert "**To transfer:**" in summary


def test_transfer_size_counts_only_the_blobs_of_changed_images(project):
    old_pins = Lock.from_project(project.root, "dev").pins
    new_pins = project.write_project(build_contents("1.17"), [build_knative_service("a")]).run_lock().pins
    added_pins = [pin for source, pin in new_pins.items() if source not in old_pins]
    (review,) = review_project(project.root, "HEAD").stacks
    assert len(added_pins) == 4
    assert review.new_bytes == sum(sum(pin.blobs.values()) for pin in added_pins)
    assert review.all_bytes == sum(sum(pin.blobs.values()) for pin in new_pins.values())


def test_removed_component_is_a_caution(project):
    project.write_project({"knative": {"serving": False}}).run_lock()
    assert "\n- Serving is removed. " in run_review(project).stdout


def test_stale_lock_is_rejected(project):
    project.write_project(build_contents("1.18"), [build_knative_service("a")])
    assert list_failure_codes(project) == ["lock-settings-changed"]
    assert "**Rejected**" in run_review(project).stdout


def test_upgrade_that_skips_a_minor_version_is_rejected_with_its_path(project):
    project.write_project(build_contents("1.18"), [build_knative_service("a")]).run_lock()
    (failure,) = list_failures(project)
    assert failure.code == "skipped-minor-version"
    assert "1.16.0 -> 1.17 -> 1.18.0" in str(failure)


def test_changed_secret_is_listed_without_its_value(project):
    site = {"registry": SITE["registry"] | {"password": {"secure": "v1:other"}}}
    project.write_project(build_contents("1.16"), [build_knative_service("a"), build_secret("second-secret")], site)
    output = run_review(project).stdout + repr(review_project(project.root, "HEAD"))
    assert '+   data.key: "(new secret)"' in output
    assert "Secret knative-serving/knative-registry-creds" in output
    assert not re.search("second-secret|c2Vjb25k|v1:other", output)
    assert "Restarts" not in output


def test_manifest_text_cannot_escape_its_code_block(project):
    value = "```\n</details> @everyone [a](https://evil.test) ````"
    service = build_knative_service("a", env=[{"name": "A", "value": value}])
    project.write_project(build_contents("1.16"), [service, build_secret("first-secret")])
    comment = run_review(project).stdout
    text_outside_code = re.sub(r"(?ms)^(`{3,})diff\n.*?^\1$", "", comment)
    assert "@everyone" in comment
    assert "@everyone" not in text_outside_code
    assert text_outside_code.count("<details>") == 1
    assert text_outside_code.count("</details>") == 1


def test_site_text_in_a_caution_is_code_in_markdown_and_plain_in_json(project):
    workloads = [build_knative_service("a"), build_secret("first-secret")]
    project.write_project(build_contents("1.16"), workloads, {"adopt": "@everyone {0}"})
    (stack_review,) = json.loads(run_review(project, "--json").stdout)["stacks"]
    (caution,) = stack_review["cautions"]
    assert caution.endswith(" cluster @everyone {0}.")
    assert " cluster `@everyone {0}`." in run_review(project).stdout


def test_large_change_is_truncated_to_a_comment_and_keeps_its_summary(project):
    variables = [{"name": f"NAME_{index}", "value": "é" * 300} for index in range(10)]
    services = [build_knative_service(f"s{index}", env=variables) for index in range(100)]
    project.write_project(build_contents("1.17"), services).run_lock()
    comment = run_review(project).stdout
    assert len(comment.encode()) < 65_536
    assert "`Service team-a/a` is deleted." in comment
    assert "more\n" in comment


def test_contents_without_a_site_are_reviewed(project):
    site_path = project.root / "Pulumi.dev.yaml"
    site_path.unlink()
    commit_all_files(project.root)
    project.write_project(build_contents("1.16"), [build_knative_service("a"), build_secret("${sealift:secrets.db}")])
    site_path.unlink()
    assert list_changes(project) == [("update", "Secret", "team-a/db")]


def test_project_in_a_new_subdirectory_has_only_creations_until_it_is_committed(fake_project):
    commit_all_files(fake_project.directory)
    fake_project.write_project().run_lock()
    assert {action for action, _, _ in list_changes(fake_project)} == {"create"}
    commit_all_files(fake_project.directory)
    assert review_project(fake_project.root, "HEAD") == ProjectReview(changed_program_files=[], stacks=[])


@pytest.mark.parametrize("revision", ["no-such-tag", "--output=x"])
def test_unknown_revision_is_named_in_the_error(project, revision):
    with pytest.raises(SealiftError) as caught:
        review_project(project.root, revision)
    assert caught.value.code == "git-command-failed"
    assert caught.value.findings[0].location == f"--base {revision}"
