"""Runs `sealift review` on a `FakeReleaseProject`, against the last commit of its repository."""

import json

import pytest
from click.testing import CliRunner

from sealift.cli.review import review
from sealift.review.report import review_project
from tests.support.fake_release import commit_all_files

CONTENTS_WITHOUT_KNATIVE = {"knative": False}


def create_manifest(kind, api_version="v1", **fields):
    """Return an object named `team-a/db`, with `fields` at its top level."""
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "db", "namespace": "team-a"}, **fields}


def change_workloads(project, old_manifests, new_manifests):
    """Commit a locked project with `old_manifests`, then put `new_manifests` in its working tree."""
    project.write_project(CONTENTS_WITHOUT_KNATIVE, old_manifests).run_lock()
    commit_all_files(project.root)
    project.write_project(CONTENTS_WITHOUT_KNATIVE, new_manifests).run_lock()


def run_review(project, *arguments):
    """Run the command, and return click's result."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(project.root)
        return CliRunner().invoke(review, ["--base", "HEAD", *arguments], catch_exceptions=False)


def get_stack_review(project):
    """Return the `--json` review of the only changed stack."""
    (stack_review,) = json.loads(run_review(project, "--json").stdout)["stacks"]
    return stack_review


def list_changes(project):
    """Return the action, kind and name of each change in the only changed stack."""
    return [(change["action"], change["kind"], change["name"]) for change in get_stack_review(project)["changes"]]


def list_failures(project):
    """Return the findings that reject the only changed stack."""
    (stack_review,) = review_project(project.root, "HEAD").stacks
    return stack_review.failures


def list_failure_codes(project):
    """Return the code of each finding in `list_failures`."""
    return [finding.code for finding in list_failures(project)]
