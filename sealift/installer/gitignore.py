"""Keeps the passphrase, the state and the kit out of a git repository that contains the project."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sealift.core.filesystem import write_file_atomically
from sealift.installer.backend import StateBackend
from sealift.installer.workspace import Workspace


def list_private_paths(workspace: Workspace) -> list[str]:
    """Return the paths, relative to `workspace`, that must not be committed."""
    paths = [".sealift/", ".venv", "activate", "passphrase", "state/"]
    backend = StateBackend(workspace)
    if not backend.get_url().startswith("file:///"):
        return paths
    state_directory = Path(backend.get_address()).resolve()
    if state_directory.is_relative_to(workspace.root) and state_directory != workspace.state_directory:
        paths.append(f"{state_directory.relative_to(workspace.root) / '.pulumi'}/")
    return paths


def add_ignore_rules(directory: Path, relative_paths: Sequence[str]) -> None:
    """Append a rule to `directory`/.gitignore for each path that has none. Existing lines are preserved."""
    ignore_file = directory / ".gitignore"
    content = ignore_file.read_bytes() if ignore_file.exists() else b""
    effective_rules: set[bytes] = set()
    for line in content.splitlines():
        if line.startswith(b"!"):  # The last matching rule wins, so a negation can cancel any earlier rule.
            effective_rules.clear()
        effective_rules.add(line)

    required_rules = [_format_ignore_rule(path) for path in relative_paths]
    missing_rules = [rule for rule in required_rules if rule not in effective_rules]
    if not missing_rules:
        return
    if content and not content.endswith(b"\n"):
        content += b"\n"
    write_file_atomically(ignore_file, content + b"\n".join(missing_rules) + b"\n")


def find_tracked_paths(directory: Path, relative_paths: Sequence[str]) -> list[str]:
    """Return the `relative_paths` that are in git's index, where ignore rules have no effect.

    Returns an empty list if git is not installed or `directory` is not in a repository.
    """
    if not shutil.which("git"):
        return []
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "--", *relative_paths]
    output = subprocess.run(command, cwd=directory, capture_output=True).stdout
    tracked_files = [Path(name) for name in os.fsdecode(output).split("\0") if name]
    return [path for path in relative_paths if any(file.is_relative_to(path) for file in tracked_files)]


def _format_ignore_rule(relative_path: str) -> bytes:
    """Return a rule that matches only `relative_path`: anchored, with wildcards and spaces escaped."""
    return b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(relative_path))
