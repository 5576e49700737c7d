"""The restarts that a review lists for a changed ConfigMap or Secret."""

import pytest

from sealift.kubernetes.config_references import RESTART_ANNOTATION
from tests.support.fake_release import build_knative_service, commit_all_files
from tests.support.reviews import create_manifest, get_stack_review


@pytest.mark.parametrize(
    ("kind", "data_field", "reference_field"),
    [("ConfigMap", "data", "configMapRef"), ("Secret", "stringData", "secretRef")],
)
def test_review_lists_only_readers_that_allow_restarts(fake_project, kind, data_field, reference_field):
    variables = [{reference_field: {"name": "db"}}]
    disabled_service = build_knative_service("disabled", envFrom=variables)
    disabled_service["metadata"]["annotations"] = {RESTART_ANNOTATION: "false"}
    services = [build_knative_service("reader", envFrom=variables), build_knative_service("other"), disabled_service]
    fake_project.write_project(workloads=[*services, create_manifest(kind, **{data_field: {"a": "old"}})]).run_lock()
    commit_all_files(fake_project.root)
    fake_project.write_project(workloads=[*services, create_manifest(kind, **{data_field: {"a": "new"}})])
    assert get_stack_review(fake_project)["restarts"] == [f"Service team-a/reader, because {kind} team-a/db changes."]
