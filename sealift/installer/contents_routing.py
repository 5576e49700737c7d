"""Chooses where an install writes each contents directory, so that it changes no other stack."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sealift.config.paths import CONTENTS_FILE_NAME
from sealift.config.pinned_contents import PINNED_DIRECTORY_NAME, get_pinned_prefix, locate_contents_root
from sealift.core.filesystem import write_file_atomically
from sealift.installer.backup import FileBackup
from sealift.installer.file_history import FileContents, FileHistory, select_files


def route_incoming_files(
    file_history: FileHistory,
    stack_name: str,
    contents_by_stack: Mapping[str, Sequence[str]],
    incoming_files: FileContents,
) -> FileContents:
    """Return `incoming_files` by the paths at which an install of `stack_name` writes them.

    A directory under `stacks/` that another stack reads is never changed. If `stack_name` needs another version of it,
    that version goes to its pinned copy, which it then keeps so that the paths in its state are stable.

    Args:
        file_history: The installed files.
        stack_name: The stack to install or roll back.
        contents_by_stack: The contents names of each stack, including `stack_name`.
        incoming_files: The files of a bundle or a revision.

    Raises:
        SealiftError: `stack_name` would stop reading a directory that has local edits.
    """
    root = file_history.root
    routed_files = {name: content for name, content in incoming_files.items() if not name.startswith("stacks/")}
    for contents_name in {name.split("/")[1] for name in incoming_files.keys() - routed_files.keys()}:
        files = select_files(incoming_files, f"stacks/{contents_name}/")
        reader_names = _list_readers(root, contents_name, contents_by_stack)
        is_shared = any(name != stack_name for name in reader_names)
        if contents_name not in contents_by_stack[stack_name]:
            routed_files |= {} if is_shared else files
            continue
        is_pinned = any(
            locate_contents_root(directory, stack_name, contents_name) != directory
            for directory in (root, file_history.installed_directory)
        )
        if is_pinned or (is_shared and file_history.read_unmodified_files(files) != files):
            files = {get_pinned_prefix(stack_name) + name: content for name, content in files.items()}
        routed_files |= files
    return routed_files


def copy_pinned_charts(root: Path, backup: FileBackup) -> None:
    """Copy each chart archive of the pinned contents to `stacks/`, unless a file of that versioned name is there.

    The state stores the path of the Knative Operator's chart, and another path would cause a Helm upgrade.
    """
    for archive in root.glob(f"{PINNED_DIRECTORY_NAME}/*/stacks/*/vendor/*.tgz"):
        shared_path = root.joinpath(*archive.relative_to(root).parts[2:])
        if not shared_path.exists():
            backup.add_paths(shared_path)
            write_file_atomically(shared_path, archive.read_bytes())


def _list_readers(root: Path, contents_name: str, contents_by_stack: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the stacks that read `stacks/<contents_name>`. A directory that does not exist has none."""
    if not (root / "stacks" / contents_name / CONTENTS_FILE_NAME).is_file():
        return []
    return [
        stack_name
        for stack_name, contents_names in contents_by_stack.items()
        if contents_name in contents_names and locate_contents_root(root, stack_name, contents_name) == root
    ]
