"""The cautions about a tag that has different digests in the project's locks."""

from collections.abc import Iterator

from sealift.project.shared_pins import find_pin_conflicts
from sealift.project.stack import Stack
from sealift.review.model import Impact


def describe_pin_conflicts(stack: Stack) -> Iterator[Impact]:
    """Yield a caution for each tag in the locks of `stack` that other contents pin to another digest."""
    for directory in stack.contents_directories:
        for pin, other in find_pin_conflicts(stack.project_root, directory.name, directory.lock.pins.values()):
            yield Impact(
                t"The tag {pin.source} has two digests: {pin.upstream} in the contents {directory.name},"
                t" and {other.pin.upstream} in {other.contents_name}."
            )
