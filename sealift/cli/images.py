"""The `images` command."""

import json
from pathlib import Path

import click

from sealift.cli.options import json_option, select_contents_names, stack_option
from sealift.config.paths import list_stack_names
from sealift.core.errors import SealiftError
lazy from sealift.core.formatting import format_size, format_truncated_list
lazy from sealift.lockfile.model import Lock, LockedImage
lazy from sealift.mirror.private_registry import PrivateRegistry
lazy from sealift.plan.contract import resolve_private_registry
lazy from sealift.plan.stack_references import read_contracts_from_files
lazy from sealift.project.stack import Stack

_MAX_PRINTED_USE_COUNT = 3


@click.command(short_help="List the locked images and what uses them.")
@stack_option
@json_option
def images(stack: str | None, as_json: bool) -> None:
    """List each image in lock.yaml with its digest, its size, its name in the mirror and the objects that use it.

    These are the images that `sealift bundle` includes. The command reads only the project's files. The name in the
    mirror is shown if the stack's site is in the project.

    \b
    Example: sealift images -s prod --json
    """
    root = Path.cwd()
    contents_names = select_contents_names(root, [stack] if stack else None)
    locked_images = [*Lock.from_project(root, name).images for name in contents_names]
    registry = _load_private_registry(root, stack)
    if as_json:
        print(json.dumps([_serialize_image(image, registry) for image in locked_images], indent=2))
        return
    for image in locked_images:
        uses = format_truncated_list([str(use) for use in image.uses], _MAX_PRINTED_USE_COUNT, separator="; ")
        print(image.pin.source)
        print(f"  {image.pin.digest}  {format_size(image.pin.size)}")
        if registry:
            print(f"  mirror: {registry.get_image_address(image.pin)}")
        print(f"  {uses}")


def _load_private_registry(root: Path, requested_name: str | None) -> PrivateRegistry | None:
    """Return the registry of the requested or only stack, or None if there is no such stack or its site is invalid."""
    stack_names = [name for name in list_stack_names(root) if requested_name in (None, name)]
    if len(stack_names) != 1:
        return None
    try:
        stack = Stack.load(root, stack_names[0], needs_cluster=False)
        return resolve_private_registry(stack, read_contracts_from_files(stack))
    except SealiftError as error:
        # The connected host may have only an incomplete site, and the rest of the list does not depend on it.
        click.echo(f"The names in the mirror are not shown: {error}", err=True)
        return None


def _serialize_image(image: LockedImage, registry: PrivateRegistry | None) -> dict[str, object]:
    """Return one element of the `--json` output. The keys are a released format."""
    return {
        "source": image.pin.source,
        "digest": image.pin.digest,
        "size": image.pin.size,
        "why": [str(use) for use in image.uses],
        "mirror": registry.get_image_address(image.pin) if registry else None,
    }
