"""A review prints no secret value."""

import base64
import json

import pytest

from tests.support.fake_release import build_config_map, commit_all_files
from tests.support.reviews import (
    CONTENTS_WITHOUT_KNATIVE,
    change_workloads,
    create_manifest,
    get_stack_review,
    run_review,
)

SECRET_VALUE = "correct-horse"


def add_annotation(manifest, value):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {"example.test/copy": value}}}


SECRET = create_manifest("Secret", stringData={"password": SECRET_VALUE})
ENCODED_VALUE = base64.b64encode(SECRET_VALUE.encode()).decode()


@pytest.mark.parametrize(
    "manifests",
    [
        [create_manifest("Secret", stringdata={"password": SECRET_VALUE})],
        [add_annotation(SECRET, json.dumps(SECRET))],
        [add_annotation(create_manifest("Secret"), SECRET_VALUE)],
        [SECRET, add_annotation(build_config_map("a", {}), f"postgres://app:{SECRET_VALUE}@db")],
        [SECRET, add_annotation(build_config_map("a", {}), ENCODED_VALUE)],
        [create_manifest("Secret", stringData={f"password:{SECRET_VALUE}": ""})],
    ],
)
@pytest.mark.parametrize("is_added", [True, False], ids=["added", "removed"])
def test_secret_value_is_not_printed(fake_project, manifests, is_added):
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE).run_lock()
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE, [] if is_added else manifests)
    commit_all_files(fake_project.root)
    fake_project.write_project(CONTENTS_WITHOUT_KNATIVE, manifests if is_added else [])

    output = run_review(fake_project).stdout + run_review(fake_project, "--json").stdout
    assert "### Stack `dev`" in output
    assert SECRET_VALUE not in output
    assert ENCODED_VALUE not in output


def test_copy_of_a_secret_is_masked_and_other_values_are_shown(fake_project):
    change_workloads(
        fake_project, [SECRET], [SECRET, add_annotation(build_config_map("a", {"mode": "fast"}), SECRET_VALUE)]
    )
    (change,) = (change for change in get_stack_review(fake_project)["changes"] if change["kind"] == "ConfigMap")
    new_values = {field["path"]: field["new"] for field in change["fields"]}
    assert new_values["metadata.annotations.example.test/copy"] == "(new secret)"
    assert new_values["data.mode"] == "fast"
