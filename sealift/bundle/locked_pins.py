"""Reads the image pins of a bundled lock without importing PyYAML or pydantic, which would slow `sealift push` down.

The fast path accepts only the exact layout that `Lock.to_yaml` writes, with unquoted values, and must consume every
line of the `images` section. Any other text goes through the YAML loader and the `Lock` model.
"""

import re

from sealift.oci.resolver import Pin
from sealift.oci.store import Attachment
lazy from sealift.core.yaml_loader import parse_documents
lazy from sealift.lockfile.model import Lock

# At least the YAML loader's limit, so that it rejects a lock that was read only up to one byte past this size.
MAX_LOCK_BYTES = 32 << 20

_FORMAT_1_HEADER = r"#.*\nversion: 1\n"
_VALUE = r"\w[\w./:@+-]*"
_ATTACHMENT = rf"    - digest: ({_VALUE})\n      subject: ({_VALUE})\n(?:      tag: ({_VALUE})\n)?"
_IMAGE_ENTRY = re.compile(
    r"- pin:\n"
    rf"    source: (?P<source>{_VALUE})\n"
    rf"    upstream: (?P<upstream>{_VALUE})\n"
    rf"    digest: (?P<digest>{_VALUE})\n"
    rf"    platforms:(?: \[\])?\n(?P<platforms>(?:    - {_VALUE}\n)*)"
    rf"    blobs:\n(?P<blobs>(?:      {_VALUE}: \d+\n)+)"
    rf"(?:    attachments:\n(?P<attachments>(?:{_ATTACHMENT})+))?"
    rf"(?:    children:\n(?P<children>(?:    - {_VALUE}\n)+))?"
    r"  uses:(?: \[\])?\n(?:  [- ] .*\n)*",
    re.ASCII,
)


def parse_locked_pins(content: bytes, location: str) -> list[Pin]:
    """Return the pins in the lock `content`, whose checksum the caller has verified.

    Raises a `SealiftError` that names `location` if the lock is invalid or has a newer format.
    """
    if len(content) <= MAX_LOCK_BYTES and (pins := _parse_canonical_lock(content.decode(errors="replace"))):
        return pins
    locks = [Lock.from_versioned_document(document) for document in parse_documents(content, location)]
    return [*lock.pins.values() for lock in locks]


def _parse_canonical_lock(text: str) -> list[Pin] | None:
    """Return the pins, or `None` if `text` is not laid out as `Lock.to_yaml` writes a lock with images."""
    sections = text.split("\nimages:\n")
    if len(sections) != 2 or not re.match(_FORMAT_1_HEADER, text):
        return None
    images_text = sections[1]
    pins = []
    offset = 0
    while image_entry := _IMAGE_ENTRY.match(images_text, offset):
        pins.append(_decode_pin(image_entry))
        offset = image_entry.end()
    is_complete = offset == len(images_text) or images_text.startswith("kit:\n", offset)
    return pins if is_complete else None


def _decode_pin(image_entry: re.Match[str]) -> Pin:
    blob_sizes = {digest: int(size) for digest, size in re.findall(r"(\S+): (\d+)\n", image_entry["blobs"])}
    attachments = []
    if image_entry["attachments"]:
        for digest, subject, tag in re.findall(_ATTACHMENT, image_entry["attachments"]):
            attachments.append(Attachment(digest=digest, subject=subject, tag=tag or None))
    return Pin(
        source=image_entry["source"],
        upstream=image_entry["upstream"],
        digest=image_entry["digest"],
        platforms=_decode_list(image_entry["platforms"]),
        blobs=blob_sizes,
        attachments=tuple(attachments),
        children=_decode_list(image_entry["children"] or ""),
    )


def _decode_list(text: str) -> tuple[str, ...]:
    return tuple(line.removeprefix("    - ") for line in text.splitlines())
