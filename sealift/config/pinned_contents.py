"""The location of a stack's own copy of a contents directory.

`install` writes `pinned/STACK/stacks/NAME` when replacing `stacks/NAME` would change another stack.
"""

from pathlib import Path

from sealift.config.paths import CONTENTS_FILE_NAME

PINNED_DIRECTORY_NAME = "pinned"


def get_pinned_prefix(stack_name: str) -> str:
    """Return the prefix that turns a project path under `stacks/` into that of the copy of `stack_name`."""
    return f"{PINNED_DIRECTORY_NAME}/{stack_name}/"


def locate_contents_root(root: Path, stack_name: str, contents_name: str) -> Path:
    """Return the directory whose `stacks/<contents_name>` the stack reads: its pinned copy if any, else `root`."""
    pinned_root = root / get_pinned_prefix(stack_name)
    return pinned_root if (pinned_root / "stacks" / contents_name / CONTENTS_FILE_NAME).is_file() else root
