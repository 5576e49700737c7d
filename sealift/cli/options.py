"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click

from sealift.config.paths import CONTENTS_FILE_NAME, list_contents_names, list_stack_names, select_names
from sealift.core.errors import SealiftError
lazy from sealift.core.formatting import suggest_closest_match
lazy from sealift.project.stack import Stack

stack_option = click.option(
    "--stack", "-s", metavar="NAME", help="Pulumi stack to use. Optional if the project has only one."
)
contents_option = click.option(
    "--stack",
    "-s",
    metavar="NAME",
    multiple=True,
    help="Directory under stacks/, or a stack that uses one. Repeatable. Optional if the project has only one.",
)
all_contents_option = click.option("--all", "selects_all", is_flag=True, help="Select every directory under stacks/.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def select_contents_names(root: Path, requested_names: Sequence[str] | None, *, selects_all: bool = False) -> list[str]:
    """Return the directories under `stacks/` that `requested_names` select, without duplicates.

    The name of a stack that has no directory of its own selects that stack's contents. With no names, the project at
    `root` must have exactly one directory, unless `selects_all`. An unknown name raises `SealiftError`.
    """
    known_names = list_contents_names(root)
    if selects_all:
        if requested_names:
            message = f"the option cannot be combined with -s {requested_names[0]}"
            raise SealiftError("--all", message, "Remove one of the two.", code="invalid-usage")
        requested_names = known_names
    selected_names = []
    for name in select_names(requested_names, known_names):
        if name in known_names:
            selected_names.append(name)
        elif name in list_stack_names(root):
            stack = Stack.load(root, name, needs_cluster=False)
            selected_names += [directory.name for directory in stack.contents_directories]
        else:
            hint = suggest_closest_match(name, known_names)
            location = f"stacks/{name}/{CONTENTS_FILE_NAME}"
            raise SealiftError(location, "the file is missing", hint, code="unknown-contents")
    return list(dict.fromkeys(selected_names))
