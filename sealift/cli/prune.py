"""The `sealift prune` command."""

import json
import sys
from pathlib import Path

import click

from sealift.cli.options import json_option
from sealift.core.errors import SealiftError, format_findings
lazy from sealift.core.formatting import format_count
lazy from sealift.prune.deletion_plan import DeletionPlan
lazy from sealift.prune.workflow import PruneResult, prune_mirror


@click.command(short_help="Delete the mirrored images that nothing needs.")
@click.option("--stack", "-s", metavar="NAME", help="A stack of the mirror. Optional if the project has one mirror.")
@click.option("--dry-run", is_flag=True, help="List the images, and delete nothing.")
@click.option("--yes", "-y", "assume_yes", is_flag=True, help="Delete without confirmation.")
@json_option
def prune(stack: str | None, dry_run: bool, assume_yes: bool, as_json: bool) -> None:
    """Delete the images that this project mirrored and no longer needs.

    An image stays if any stack's current or rollback lock, or any pod or Knative revision, refers to it. The command
    lists the images and their size, and asks before it deletes them. If it cannot check a stack that shares the
    mirror, it deletes nothing.

    \b
    Example: sealift prune --dry-run
    """
    needs_confirmation = not (dry_run or assume_yes)

    def confirm_plan(plan: DeletionPlan) -> bool:
        if needs_confirmation or not as_json:
            click.echo(plan.format_text(), err=as_json)
        if dry_run or not plan.images:
            return False
        if needs_confirmation:
            _prompt_for_confirmation()
        return True

    result = prune_mirror(Path.cwd(), stack, confirm_plan, may_have_waited=needs_confirmation)
    if as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        _print_outcome(result)
    if result.findings:
        sys.exit(1)


def _prompt_for_confirmation() -> None:
    if not sys.stdin.isatty():
        message = "standard input is not a terminal, so the deletion cannot be confirmed"
        raise SealiftError("sealift prune", message, "Pass --yes or --dry-run.", code="confirmation-unavailable")
    if not click.confirm("Delete these images?", err=True):
        raise SealiftError("sealift prune", "cancelled at the confirmation prompt", code="prune-cancelled")


def _print_outcome(result: PruneResult) -> None:
    if result.findings:
        click.echo(format_findings(result.findings), err=True)
    if not result.deleted_manifests:
        click.echo("Nothing was deleted.")
    elif result.findings:
        click.echo(f"Stopped after {format_count(len(result.deleted_manifests), 'manifest')}. A rerun lists the rest.")
    else:
        click.echo("Deleted. The registry frees the space at its next garbage collection.")
