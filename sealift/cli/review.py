"""The `sealift review` command."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from sealift.cli.options import json_option
lazy from sealift.review.markdown import render_markdown
lazy from sealift.review.report import review_project


@click.command()
@click.option(
    "--base",
    "base_revision",
    metavar="REF",
    required=True,
    help="The git revision to compare with: a branch, a commit, or the tag that a site last installed.",
)
@click.option("--stack", "-s", "stack_names", metavar="NAME", multiple=True, help="Review only this stack. Repeatable.")
@json_option
def review(base_revision: str, stack_names: Sequence[str], as_json: bool) -> None:
    """Print the changes since a git revision as Markdown for a pull request.

    The command compares the revision with the working tree, and needs no state, passphrase, bundle, registry or
    cluster. It exits with status 1 if a change is rejected, for example because a lock is stale.

    \b
    Example: sealift review --base origin/main > review.md
    """
    project_review = review_project(Path.cwd(), base_revision, stack_names)
    if as_json:
        print(json.dumps(project_review.to_json(), indent=2))
    else:
        print(render_markdown(project_review), end="")
    if project_review.has_failures:
        sys.exit(1)
