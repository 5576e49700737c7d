"""The pins of a project's other contents, so that one tag has one digest in every environment."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sealift.config.paths import list_contents_names
from sealift.core.errors import SealiftError
from sealift.oci import Pin
from sealift.project.contents_files import ContentsFiles


class SharedPin(NamedTuple):
    """A pin in the lock of the contents `contents_name`, which was resolved for `platforms`."""

    pin: Pin
    platforms: list[str]
    contents_name: str


def find_shared_pins(files: ContentsFiles) -> dict[str, SharedPin]:
    """Return the other contents' pins by source. If they differ, the contents whose name sorts first win.

    An image that either side reads from an archive is omitted, because the other may have no access to its digest.
    """
    shared_pins: dict[str, SharedPin] = {}
    for other in _load_other_contents(files.project_root, files.name):
        archive_sources = {entry.image for entry in (*files.contents.images, *other.contents.images) if entry.archive}
        for source, pin in other.lock.pins.items():
            if source not in archive_sources:
                shared_pins.setdefault(source, SharedPin(pin, other.lock.request.platforms, other.name))
    return shared_pins


def find_pin_conflicts(root: Path, contents_name: str, pins: Iterable[Pin]) -> Iterator[tuple[Pin, SharedPin]]:
    """Yield each of `pins` whose tag has another upstream digest in other contents, with that pin."""
    pins_by_source = {pin.source: pin for pin in pins}
    for other in _load_other_contents(root, contents_name):
        for source, other_pin in other.lock.pins.items():
            if (pin := pins_by_source.get(source)) and pin.upstream != other_pin.upstream:
                yield pin, SharedPin(other_pin, other.lock.request.platforms, other.name)


def _load_other_contents(root: Path, excluded_name: str) -> list[ContentsFiles]:
    """Return the other contents that have a readable lock. The commands that select the rest report their errors."""
    locked_contents = []
    for name in list_contents_names(root):
        if name != excluded_name:
            with suppress(SealiftError):
                files = ContentsFiles.load(root, name)
                locked_contents.append(files.with_lock(files.lock))
    return locked_contents
