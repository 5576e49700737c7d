"""Objects with a controller owner, as in the output of `kubectl get all -o yaml`."""

import shutil

import pytest
import yaml
from click.testing import CliRunner

from sandbox import REPOSITORY_ROOT
from sealift.cli import sealift
from sealift.kubernetes.objects import create_object
from sealift.plan.builder import build_plan_from_files
from sealift.project.stack import Stack


def create_owned_config_map(*, is_controller):
    config_map = create_object("v1", "ConfigMap", "generated", "team-a")
    config_map["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "shop", "controller": is_controller}]
    return config_map


def list_workload_names(plan):
    return [manifest["metadata"]["name"] for manifest in plan.workload_objects]


@pytest.mark.parametrize("is_controller", [True, False])
def test_lock_skips_and_reports_only_an_object_with_a_controller(fake_project, monkeypatch, is_controller):
    fake_project.write_project(workloads=[create_owned_config_map(is_controller=is_controller)])
    monkeypatch.chdir(fake_project.root)
    result = CliRunner().invoke(sealift, ["lock"], catch_exceptions=False)
    assert ("skipped ConfigMap team-a/generated" in result.output) == is_controller
    assert list_workload_names(fake_project.build_plan()) == ([] if is_controller else ["generated"])


def test_lock_from_0_1_0_still_plans_an_owned_object(tmp_path):
    project_root = shutil.copytree(REPOSITORY_ROOT / "tests/formats/0.1.0/project", tmp_path / "stored")
    manifest = create_owned_config_map(is_controller=True)
    (project_root / "stacks/dev/workloads/exported.yaml").write_text(yaml.safe_dump(manifest))
    assert "generated" in list_workload_names(build_plan_from_files(Stack.load(project_root, "dev")))
