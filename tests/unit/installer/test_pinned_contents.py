"""The plan and the locks of a stack whose contents are pinned."""

import shutil
from dataclasses import replace

import pytest

from sealift.components.pinned_paths import resolve_pinned_paths
from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically
from sealift.installer.backup import FileBackup
from sealift.installer.contents_routing import copy_pinned_charts
from sealift.installer.stack_locks import list_stack_locks
from tests.support.fake_release import build_knative_service


def lock_version(project, version):
    return project.write_project({"knative": {"serving": {"version": version}}}).run_lock()


def pin_contents(project):
    shutil.copytree(project.root / "stacks", project.root / "pinned/dev/stacks")


def build_resolved_plan(project):
    plan = project.build_plan()
    return resolve_pinned_paths(plan, plan.stack)


def test_pinned_stack_ignores_shared_contents(fake_project):
    lock_version(fake_project, "1.16")
    expected_plan = build_resolved_plan(fake_project)
    pin_contents(fake_project)
    lock_version(fake_project, "1.17")
    copy_pinned_charts(fake_project.root, FileBackup())
    plan = build_resolved_plan(fake_project)
    assert plan.operator == expected_plan.operator
    assert list(plan.iter_objects()) == list(expected_plan.iter_objects())


def test_chart_is_read_from_pinned_copy_until_shared_path_is_restored(fake_project):
    lock_version(fake_project, "1.16")
    shared_path = build_resolved_plan(fake_project).operator.chart
    pin_contents(fake_project)
    (fake_project.root / shared_path).unlink()
    assert build_resolved_plan(fake_project).operator.chart == shared_path.replace("./", "./pinned/dev/")
    copy_pinned_charts(fake_project.root, FileBackup())
    assert build_resolved_plan(fake_project).operator.chart == shared_path


def test_pinned_build_keeps_its_name_and_uses_pinned_context(fake_project):
    fake_project.write_project(workloads=[build_knative_service("a", image="./app/Dockerfile")])
    write_file_atomically(fake_project.root / "stacks/dev/workloads/app/Dockerfile", b"FROM scratch\n")
    fake_project.run_lock()
    (shared_build,) = build_resolved_plan(fake_project).workloads.builds
    pin_contents(fake_project)
    (pinned_build,) = build_resolved_plan(fake_project).workloads.builds
    assert pinned_build == replace(shared_build, path_prefix="pinned/dev/")
    assert pinned_build.name == shared_build.name


def test_stack_locks_include_pinned_and_rollback_locks(fake_project):
    root = fake_project.root
    rollback_lock = lock_version(fake_project, "1.16")
    shutil.copytree(root / "stacks", root / ".sealift/revisions/old/stacks")
    current_lock = lock_version(fake_project, "1.17")
    assert [(entry.role, entry.lock.pins) for entry in list_stack_locks(root, "dev")] == [
        ("current", current_lock.pins)
    ]

    pin_contents(fake_project)
    shutil.rmtree(root / "stacks")
    write_file_atomically(root / ".sealift/history/dev.json", b'{"previous": "old"}')
    stack_locks = [(entry.role, entry.lock.pins) for entry in list_stack_locks(root, "dev")]
    assert stack_locks == [("current", current_lock.pins), ("rollback", rollback_lock.pins)]

    shutil.rmtree(root / ".sealift/revisions")
    with pytest.raises(SealiftError) as error:
        list_stack_locks(root, "dev")
    assert error.value.code == "revision-missing"
