import subprocess
from pathlib import Path

import pytest

from sealift.core.filesystem import write_file_atomically
from sealift.installer.backend import StateBackend
from sealift.installer.gitignore import add_ignore_rules, find_tracked_paths, list_private_paths
from sealift.installer.workspace import Workspace
from sealift.project.scaffold import create_project

RELEASE_0_1_0_GITIGNORE = "__pycache__/\n/.venv\n/*.tar\n/*.tar.*\n"
PRIVATE_FILES = ("passphrase", "state/.pulumi/stacks/dev.json", ".sealift/backend", "activate")


def run_git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def stage_all_files():
    run_git("init")
    run_git("add", "-A")
    return run_git("ls-files").splitlines()


def ignore_private_paths(workspace):
    add_ignore_rules(workspace.root, list_private_paths(workspace))


@pytest.mark.parametrize(
    "original_rules", [None, RELEASE_0_1_0_GITIGNORE, "no-final-newline", "/passphrase\n/state/\n!pass*\n"]
)
def test_git_add_skips_passphrase_and_state(workspace, original_rules):
    if original_rules:
        Path(".gitignore").write_text(original_rules)
    for name in PRIVATE_FILES:
        write_file_atomically(Path(name), b"private")
    ignore_private_paths(workspace)
    assert stage_all_files() == [".gitignore", "Pulumi.yaml"]
    assert Path(".gitignore").read_text().startswith(original_rules or "")


def test_git_add_skips_backend_inside_project(workspace):
    StateBackend(workspace).select_url(f"file://{workspace.root}/my [state]")
    write_file_atomically(Path("my [state]/.pulumi/meta.yaml"), b"private")
    ignore_private_paths(workspace)
    assert stage_all_files() == [".gitignore", "Pulumi.yaml"]


def test_init_project_already_has_ignore_rules():
    create_project(Path.cwd(), "1.18.0")
    original_rules = Path(".gitignore").read_text()
    ignore_private_paths(Workspace(Path.cwd()))
    assert Path(".gitignore").read_text() == original_rules


def test_find_tracked_paths_lists_files_staged_before_ignore_rules():
    for name in ("passphrase", "state/.pulumi/stacks/dev.json"):
        write_file_atomically(Path(name), b"private")
    stage_all_files()
    assert find_tracked_paths(Path.cwd(), ["activate", "passphrase", "state/"]) == ["passphrase", "state/"]
