"""The review of a Knative Service that names its revision."""

import pytest

from tests.support.fake_release import build_knative_service, commit_all_files
from tests.support.reviews import list_failure_codes, run_review


def build_named_service(revision_name, traffic=(), **container_fields):
    service = build_knative_service("model", **container_fields)
    service["spec"]["template"]["metadata"] = {"name": revision_name}
    service["spec"]["traffic"] = list(traffic)
    return service


@pytest.mark.parametrize(
    ("new_service", "expected_codes"),
    [
        (build_named_service("model-a", args=["new"]), ["reused-revision-name"]),
        (build_named_service("model-b", args=["new"]), []),
        (build_named_service("model-a", [{"percent": 100, "tag": "blue"}]), []),
    ],
    ids=["same-name", "new-name", "traffic-only"],
)
def test_review_fails_only_if_a_changed_template_keeps_its_name(fake_project, new_service, expected_codes):
    fake_project.write_project(workloads=[build_named_service("model-a")]).run_lock()
    commit_all_files(fake_project.root)
    fake_project.write_project(workloads=[new_service]).run_lock()
    assert list_failure_codes(fake_project) == expected_codes
    assert (run_review(fake_project).exit_code != 0) == bool(expected_codes)
