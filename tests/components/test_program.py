"""`load_plan` with a project outside the program's directory, and with invalid config."""

import json
import os
from pathlib import Path

import pulumi
import pytest

from sealift.components import load_plan
from tests.support.mocked_program import run_mocked_program


def load_mocked_plan(**arguments):
    plans = []

    async def store_plan():
        plans.append(await load_plan(**arguments))

    run_mocked_program(store_plan)
    return plans[0]


def test_chart_path_is_relative_to_the_project_by_default(project_directory):
    assert load_mocked_plan().operator.chart.startswith("./stacks/dev/vendor/")


def test_chart_of_another_directory_is_relative_to_the_program(project_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chart_path = Path(load_mocked_plan(directory=project_directory).operator.chart)
    assert not chart_path.is_absolute()
    assert chart_path.is_file()


def test_kubeconfig_of_another_directory_is_resolved_against_it(project_directory, tmp_path, monkeypatch):
    cluster_config = json.dumps({"context": "dev", "kubeconfig": "absent.conf"})
    config = json.loads(os.environ["PULUMI_CONFIG"]) | {"sealift:cluster": cluster_config}
    monkeypatch.setenv("PULUMI_CONFIG", json.dumps(config))
    monkeypatch.chdir(tmp_path)
    plan = load_mocked_plan(directory=project_directory)
    assert plan.site.cluster.kubeconfig == str(project_directory / "absent.conf")


def test_unknown_key_of_an_inline_program_is_rejected(project_directory):
    async def load_with_unknown_key():
        pulumi.runtime.set_all_config({"sealift:timeout": "5"})  # As the Automation API passes config.
        await load_plan()

    with pytest.raises(pulumi.RunError, match="sealift:timeout"):
        run_mocked_program(load_with_unknown_key)


def test_other_stack_without_the_pulumi_cli_is_an_error(project_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pulumi.RunError, match="stack east: cannot run pulumi"):
        load_mocked_plan(stack="east")
