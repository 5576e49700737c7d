"""The `render` command."""

from pathlib import Path

import click

from sealift.cli.options import stack_option
from sealift.config.paths import select_names
from sealift.core.errors import bind_errors_to_stack
lazy from sealift.review.rendering import render_stack
lazy from sealift.review.stack_loader import list_reviewable_names


@click.command(short_help="Print the objects that a stack applies.")
@stack_option
def render(stack: str | None) -> None:
    """Print the objects that `pulumi up` applies, as YAML, in order, with secrets masked.

    The command reads only the project's files: it needs no state, passphrase or cluster. Contents that have no stack
    are rendered for a placeholder site.

    \b
    Example: sealift render -s prod
    """
    project_directory = Path.cwd()
    (stack_name,) = [stack] if stack else select_names(None, list_reviewable_names(project_directory))
    with bind_errors_to_stack(stack_name):
        print(render_stack(project_directory, stack_name), end="")
