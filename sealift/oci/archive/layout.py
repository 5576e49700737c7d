"""The file names and annotations of an OCI image layout, and the index that sealift writes in one."""

from collections.abc import Callable, Iterable
from typing import Any

from sealift.oci.manifest import OCI_INDEX, Manifest, encode_canonical_json
from sealift.oci.resolver import Pin

INDEX_FILE_NAME = "index.json"
LAYOUT_FILE_NAME = "oci-layout"
_BLOBS_PREFIX = "blobs/"

REF_NAME_ANNOTATION = "org.opencontainers.image.ref.name"
IMAGE_NAME_ANNOTATION = "io.containerd.image.name"

# Only an index that sealift wrote has these annotations.
FORMAT_ANNOTATION = "dev.sealift.format"
ATTACHED_TO_ANNOTATION = "dev.sealift.attached.to"
SUBJECT_ANNOTATION = "dev.sealift.subject"
ATTACHMENT_TAG_ANNOTATION = "dev.sealift.tag"
LAYOUT_FORMAT_VERSION = "1"


def get_blob_path(digest: str) -> str:
    """Return the path of a blob in a layout: `blobs/sha256/<hex>` for `sha256:<hex>`."""
    return _BLOBS_PREFIX + digest.replace(":", "/")


def parse_blob_path(path: str) -> str | None:
    """Return the digest that `path` names, or None if `path` is outside `blobs/`. The digest is not validated."""
    if not path.startswith(_BLOBS_PREFIX):
        return None
    return path.removeprefix(_BLOBS_PREFIX).replace("/", ":")


def encode_layout_files(pins: Iterable[Pin], get_manifest: Callable[[Pin, str], Manifest]) -> dict[str, bytes]:
    """Return `oci-layout` and `index.json` for `pins`. `get_manifest` returns a pin's manifest by digest.

    Bundles are verified against these bytes, so the encoding must not change within one bundle format.
    """
    unique_entries: dict[bytes, dict[str, Any]] = {}
    for pin in sorted(pins, key=lambda pin: (pin.source, pin.digest)):
        for digest, annotations in _list_annotated_digests(pin):
            entry = get_manifest(pin, digest).to_index_entry() | {"annotations": annotations}
            unique_entries[encode_canonical_json(entry)] = entry
    index = {
        "schemaVersion": 2,
        "mediaType": OCI_INDEX,
        "manifests": list(unique_entries.values()),
        "annotations": {FORMAT_ANNOTATION: LAYOUT_FORMAT_VERSION},
    }
    return {
        LAYOUT_FILE_NAME: encode_canonical_json({"imageLayoutVersion": "1.0.0"}),
        INDEX_FILE_NAME: encode_canonical_json(index),
    }


def _list_annotated_digests(pin: Pin) -> list[tuple[str, dict[str, str]]]:
    """Return the digest and annotations of the index entry for the image, then of one for each attachment."""
    entries = [(pin.digest, {REF_NAME_ANNOTATION: pin.source, IMAGE_NAME_ANNOTATION: pin.source})]
    for attachment in pin.attachments:
        annotations = {ATTACHED_TO_ANNOTATION: pin.source, SUBJECT_ANNOTATION: attachment.subject}
        if attachment.tag:
            annotations[ATTACHMENT_TAG_ANNOTATION] = attachment.tag
        entries.append((attachment.digest, annotations))
    return entries
