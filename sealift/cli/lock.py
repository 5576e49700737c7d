"""The `lock` command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from sealift.cli.options import all_contents_option, contents_option, select_contents_names
from sealift.config.paths import LOCK_FILE_NAME
from sealift.core.errors import SealiftError, bind_errors_to_stack
lazy from sealift.core.formatting import format_count, format_size
lazy from sealift.knative.runai import check_runai_version
lazy from sealift.kubernetes.objects import ObjectKey
lazy from sealift.lockfile.model import Lock, find_lock_conflict
lazy from sealift.oci import Pin
lazy from sealift.project.contents_directory import ContentsDirectory
lazy from sealift.project.lock_resolver import find_locked_sources, resolve_and_write_lock
lazy from sealift.project.shared_pins import find_pin_conflicts
lazy from sealift.workloads.groups import ManifestGroup


@click.command(short_help="Pin every required image to a digest.")
@click.argument("images", metavar="[IMAGE]...", nargs=-1)
@contents_option
@all_contents_option
@click.option(
    "--update",
    is_flag=True,
    help="Resolve the tag of each IMAGE again, or without IMAGE all images and charts.",
)
@click.option("--check", is_flag=True, help="Fail if the lock is out of date. Writes nothing and needs no network.")
def lock(images: Sequence[str], stack: Sequence[str], selects_all: bool, update: bool, check: bool) -> None:
    """Find every image that the contents need, and pin each to a digest. Run it on the connected host.

    The command renders any charts with helm, and validates contents.yaml and all manifests. It then writes lock.yaml
    and vendor/ (the rendered charts, and the operators' files) next to contents.yaml; commit both. An image or chart
    that is already pinned keeps its digest unless you pass --update.

    \b
    Example: sealift lock -s prod --update docker.io/envoyproxy/envoy
    """
    if images and not update:
        raise _create_usage_error(f"the IMAGE argument {images[0]} requires --update")
    if update and check:
        raise _create_usage_error("--update and --check cannot be combined")
    names = select_contents_names(Path.cwd(), stack, selects_all=selects_all)
    images_by_name = _assign_images(names, images) if selects_all and images else dict.fromkeys(names, images)
    for name in names:
        with bind_errors_to_stack(name):
            contents_directory = ContentsDirectory.load(Path.cwd(), name)
            if check:
                _check_lock(contents_directory)
            else:
                selected_images = images_by_name[name]
                _write_lock(contents_directory, selected_images, updates_all_images=update and not images)
    if not check:
        _print_pin_conflicts(names)


def _assign_images(names: Sequence[str], images: Sequence[str]) -> dict[str, Sequence[str]]:
    """Return, for each contents name, those of `images` that its lock has. Raise for an image that no lock has."""
    images_by_name: dict[str, Sequence[str]] = {}
    for name in names:
        directory = ContentsDirectory.load(Path.cwd(), name)
        images_by_name[name] = [
            image for image in images if directory.has_lock and find_locked_sources(directory.lock, image)
        ]
    for image in images:
        if not any(image in assigned_images for assigned_images in images_by_name.values()):
            hint = "`sealift images` lists the locked images."
            raise SealiftError(image, "no lock has such an image", hint, code="image-not-locked")
    return images_by_name


def _print_pin_conflicts(names: Sequence[str]) -> None:
    for name in names:
        pins = Lock.from_project(Path.cwd(), name).pins.values()
        for pin, other in find_pin_conflicts(Path.cwd(), name, pins):
            print(
                f"warning: {pin.source} is {pin.upstream} in {name}, but {other.pin.upstream} in {other.contents_name}"
            )


def _create_usage_error(message: str) -> SealiftError:
    return SealiftError("sealift lock", message, "See `sealift lock --help`.", code="invalid-usage")


def _check_lock(contents_directory: ContentsDirectory) -> None:
    name = contents_directory.name
    validated_lock = contents_directory.load_validated_lock()
    print(f"{name}: the lock is fresh.")
    if not validated_lock.discovery:
        print(
            f"{name}: sealift 0.1.0 made the lock, which covers only container images."
            f" Run `sealift lock -s {name}` to find all others."
        )


def _write_lock(contents_directory: ContentsDirectory, images: Sequence[str], *, updates_all_images: bool) -> None:
    name = contents_directory.name
    # Only an update of every image can replace a lock with a merge conflict. Otherwise the resolver reports it.
    is_lock_readable = contents_directory.has_lock and not find_lock_conflict(contents_directory.project_root, name)
    old_pins = contents_directory.lock.pins if is_lock_readable else {}
    new_lock = resolve_and_write_lock(contents_directory, update_all=updates_all_images, update_images=images)
    new_pins = new_lock.pins

    for group in contents_directory.with_lock(new_lock).groups:
        _print_group(group)
    if old_pins:
        _print_pin_changes(old_pins, new_pins)
    for pin in new_pins.values():
        for warning in pin.warnings:
            print(f"warning: {pin.source}: {warning}")
    sizes_by_digest = {**pin.blobs for pin in new_pins.values()}  # Images can share blobs.
    total_size = format_size(sum(sizes_by_digest.values()))
    print(f"{name}: {len(new_pins)} images, {total_size}, in stacks/{name}/{LOCK_FILE_NAME}")
    if knative := contents_directory.contents.knative:
        for finding in check_runai_version(contents_directory.document, knative.preset, new_lock):
            print(f"warning: {finding}")


def _print_group(group: ManifestGroup) -> None:
    """Print the summary of a chart, and each manifest of `group` that is not applied."""
    if group.chart:
        object_count = format_count(len(group.objects), "object")
        hook_count = format_count(len(group.hook_documents), "hook")
        print(f"chart {group.chart.name} {group.chart.version}: {object_count}, {hook_count}")
    for hook in group.skipped_hooks:
        key = ObjectKey.from_object(hook.data)
        print(f"skipped {key} ({hook.format_location()}): a Helm delete, rollback or test hook")
    for owned_object in group.owned_objects:
        document = owned_object.document
        print(
            f"skipped {ObjectKey.from_object(document.data)} ({document.format_location()}): managed by its controller,"
            f" {owned_object.owner}. To apply it, remove metadata.ownerReferences."
        )


def _print_pin_changes(old_pins: Mapping[str, Pin], new_pins: Mapping[str, Pin]) -> None:
    for source in sorted(old_pins.keys() | new_pins.keys()):
        if source not in old_pins:
            print(f"added {source}")
        elif source not in new_pins:
            print(f"dropped {source}")
        elif old_pins[source] != new_pins[source]:
            print(f"moved {source}")
