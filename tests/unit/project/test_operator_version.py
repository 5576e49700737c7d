"""The operator's version for contents without `knative.version`."""

import pytest

from sealift.config.contents import DEFAULT_OPERATOR_VERSION
from sealift.project import operator_version
from sealift.project.contents_directory import ContentsDirectory


def test_contents_without_lock_use_the_default_version(tmp_path):
    (tmp_path / "stacks/dev").mkdir(parents=True)
    (tmp_path / "stacks/dev/contents.yaml").write_text("knative: {preset: runai}")
    assert ContentsDirectory.load(tmp_path, "dev").contents.knative.version == "1.21.4"


@pytest.mark.parametrize("contents", [{}, {"knative": {"version": None}}, {"knative": {"preset": "runai"}}])
def test_contents_keep_the_locked_version_when_the_default_changes(fake_project, monkeypatch, contents):
    fake_project.write_project(contents).run_lock()
    monkeypatch.setattr(operator_version, "DEFAULT_OPERATOR_VERSION", DEFAULT_OPERATOR_VERSION)
    assert fake_project.build_plan().operator.version == "1.18.0"
    assert fake_project.run_lock(update_all=True).request.operator == "1.18.0"


def test_explicit_version_takes_precedence_over_the_lock(fake_project):
    fake_project.write_project().run_lock()
    fake_project.write_project({"knative": {"version": "1.19.4"}})
    assert ContentsDirectory.load(fake_project.root, "dev").contents.knative.version == "1.19.4"
