"""Chooses the stack that an install or a rollback updates."""

import re
from pathlib import Path

from sealift.config.paths import CONTENTS_NAME_PATTERN, list_stack_names, select_names
from sealift.core.errors import SealiftError
from sealift.installer.site_settings import SavedSettings


def select_install_stack(root: Path, requested_name: str | None, contents_names: list[str], bundle_path: Path) -> str:
    """Return `requested_name`, else the stack at `root` that uses `contents_names`, else a new one named after them.

    Raise `SealiftError` if the choice is ambiguous, or if the stack needs none of `contents_names`, which are the
    contents in the bundle at `bundle_path`.
    """
    settings_by_stack = {name: SavedSettings.load(root, name) for name in list_stack_names(root)}
    matching_names = [
        name
        for name, settings in settings_by_stack.items()
        if (settings.get_value("contents") or name) in contents_names
    ]
    candidates = matching_names or list(settings_by_stack) or contents_names
    stack_name = _select_name(requested_name, candidates)
    if not re.fullmatch(CONTENTS_NAME_PATTERN, stack_name):  # A stack's name is also its default contents name.
        message = f"{stack_name!r} is not a valid stack name"
        raise SealiftError("--stack", message, "Use letters, digits, dashes and dots.", code="invalid-stack-name")

    if stack_name in settings_by_stack:
        required_names = settings_by_stack[stack_name].list_contents_names()
    elif len(contents_names) == 1:  # A new stack of any name can use the bundle's only contents.
        required_names = contents_names
    else:
        required_names = [stack_name]
    if set(required_names).isdisjoint(contents_names):
        message = (
            f"stack {stack_name} installs the contents {', '.join(required_names)}, "
            f"but the bundle contains {', '.join(contents_names)}"
        )
        hint = f"To create a second stack, pass `-s {contents_names[0]}`."
        raise SealiftError(bundle_path, message, hint, code="bundle-contents-mismatch")
    return stack_name


def select_rollback_stack(root: Path, requested_name: str | None) -> str:
    """Return `requested_name`, else the only stack at `root`. Raise `SealiftError` if it is not installed."""
    stack_names = list_stack_names(root)
    if not stack_names:
        message = "no stack is installed in the directory"
        raise SealiftError(root, message, "Pass the project's directory as --dir.", code="no-installed-stack")
    stack_name = _select_name(requested_name, stack_names)
    if stack_name not in stack_names:
        message = f"stack {stack_name} is not installed in {root}"
        raise SealiftError("--stack", message, f"Use one of: {', '.join(stack_names)}.", code="stack-not-installed")
    return stack_name


def _select_name(requested_name: str | None, candidates: list[str]) -> str:
    return select_names([requested_name] if requested_name else None, candidates)[0]
