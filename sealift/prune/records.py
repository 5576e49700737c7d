"""The records in which each stack lists the images that it has mirrored. They are a stored format.

They are in the registry, because that is the only storage that all stacks of a mirror share. Each is a small image in
the repository `sealift-records`, and is never overwritten, so that a registry with immutable tags accepts it.
"""

import gzip
import hashlib
import re
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from sealift.core.errors import SealiftError
from sealift.mirror.naming import Mirror
from sealift.oci import Attachment, Pin, Reference, RegistryClient
from sealift.oci.manifest import (
    OCI_CONFIG,
    OCI_LAYER,
    OCI_MANIFEST,
    Descriptor,
    Manifest,
    compute_digest,
    encode_canonical_json,
    verify_chunks,
)
from sealift.oci.registry.blob_upload import upload_blob
from sealift.oci.registry.repository import Repository
from sealift.prune.registry_api import list_tags

RECORDS_REPOSITORY = "sealift-records"

_RECORD_LABEL = "sealift.record"
_TAG_PATTERN = re.compile(r"(?P<prefix>.+-[0-9a-f]{12})-(?P<sequence>[0-9]+)")
_EMPTY_TAR = bytes(1024)  # Some registries reject an image that has no layer.
_MAX_RECORD_BYTES = 16 << 20


class RecordedImage(BaseModel, frozen=True, defer_build=True):
    """A mirrored image.

    Attributes:
        path: The repository, relative to the mirror's URL.
        tag: The upstream tag that was written with the image, if any.
        digest: The digest of the image's root manifest.
        children: The digests of the manifests below `digest`.
        attachments: The signatures, attestations and SBOMs.
    """

    path: str
    tag: str | None
    digest: str
    children: tuple[str, ...]
    attachments: tuple[Attachment, ...]

    @classmethod
    def from_pin(cls, pin: Pin, mirror: Mirror) -> Self:
        """Return the image that a push of `pin` writes to `mirror`."""
        destination = mirror.get_destination(pin.reference)
        return cls(
            path=destination.name.removeprefix(f"{mirror.url}/"),
            tag=destination.tag if destination.tag or destination.digest else "latest",
            digest=pin.digest,
            children=pin.children,
            attachments=pin.attachments,
        )

    @property
    def digests(self) -> set[str]:
        """The digests of the root manifest, its children and its attachments."""
        return {self.digest, *self.children, *(attachment.digest for attachment in self.attachments)}


class RecordOwner(BaseModel, frozen=True, defer_build=True):
    """A stack. Names repeat across backends, so `cluster` has the UID of its namespace `kube-system`, if it has one."""

    project: str
    stack: str
    cluster: str | None

    @property
    def tag_prefix(self) -> str:
        """The tag of each of the stack's records is this text, a hyphen and a sequence number."""
        identity_hash = hashlib.sha256(encode_canonical_json([self.project, self.stack, self.cluster])).hexdigest()
        readable_name = re.sub(r"[^a-zA-Z0-9_]", "_", self.stack)[:100]
        return f"{readable_name}-{identity_hash[:12]}"


class MirrorRecord(BaseModel, frozen=True, defer_build=True):
    """All images that one update of `owner` mirrored."""

    version: Literal[1] = 1
    owner: RecordOwner
    images: tuple[RecordedImage, ...]


class _ImageLabels(BaseModel, defer_build=True):
    Labels: dict[str, str]


class _ImageConfig(BaseModel, defer_build=True):
    config: _ImageLabels


def get_mirror_repository(client: RegistryClient, mirror: Mirror, path: str, *, push: bool = False) -> Repository:
    """Return the repository at `path` below the URL of `mirror`."""
    host, _, repository_path = f"{mirror.url}/{path}".partition("/")
    return client.get_repository(Reference(host, repository_path), push)


def write_record(client: RegistryClient, mirror: Mirror, owner: RecordOwner, pins: Iterable[Pin]) -> None:
    """Append a record of `pins` to those of `owner`, unless its newest record has the same images."""
    images = {RecordedImage.from_pin(pin, mirror) for pin in pins}
    record = MirrorRecord(owner=owner, images=tuple(sorted(images, key=RecordedImage.model_dump_json)))
    repository = get_mirror_repository(client, mirror, RECORDS_REPOSITORY, push=True)
    sequences = [sequence for prefix, sequence in _list_record_tags(repository) if prefix == owner.tag_prefix]
    last_sequence = max(sequences, default=0)
    if last_sequence and _read_record(repository, f"{owner.tag_prefix}-{last_sequence}") == record:
        return

    config = {
        "architecture": "amd64",
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [compute_digest(_EMPTY_TAR)]},
        "config": {"Labels": {_RECORD_LABEL: record.model_dump_json()}},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": _upload_content(repository, OCI_CONFIG, encode_canonical_json(config)),
        "layers": [_upload_content(repository, f"{OCI_LAYER}+gzip", gzip.compress(_EMPTY_TAR, mtime=0))],
    }
    tag = f"{owner.tag_prefix}-{last_sequence + 1}"
    repository.put_manifest(Manifest.parse(encode_canonical_json(manifest), repository.name), tag)


def read_records(client: RegistryClient, mirror: Mirror) -> dict[RecordOwner, list[MirrorRecord]]:
    """Return each stack's records, oldest first. Raise `SealiftError` if any is unreadable."""
    repository = get_mirror_repository(client, mirror, RECORDS_REPOSITORY)
    records_by_owner: dict[RecordOwner, list[MirrorRecord]] = {}
    for prefix, sequence in _list_record_tags(repository):
        record = _read_record(repository, f"{prefix}-{sequence}")
        records_by_owner.setdefault(record.owner, []).append(record)
    return records_by_owner


def _list_record_tags(repository: Repository) -> list[tuple[str, int]]:
    """Return the prefix and the sequence number of each record, sorted."""
    matches = filter(None, map(_TAG_PATTERN.fullmatch, list_tags(repository)))
    return sorted((match["prefix"], int(match["sequence"])) for match in matches)


def _read_record(repository: Repository, tag: str) -> MirrorRecord:
    location = f"{repository.name}:{tag}"
    message = "the image is not a record that this release of sealift can read"
    error = SealiftError(location, message, "Upgrade sealift.", code="mirror-record-invalid")
    blobs = repository.get_manifest(tag).blobs
    if not blobs or blobs[0].size > _MAX_RECORD_BYTES:
        raise error
    raw_config = b"".join(verify_chunks(repository.read_blob(blobs[0]), blobs[0], location))
    try:
        labels = _ImageConfig.model_validate_json(raw_config).config.Labels
        return MirrorRecord.model_validate_json(labels.get(_RECORD_LABEL, ""))
    except ValidationError:
        raise error from None


def _upload_content(repository: Repository, media_type: str, content: bytes) -> dict[str, object]:
    """Upload `content` unless `repository` has it, and return its JSON descriptor."""
    descriptor = Descriptor(media_type, compute_digest(content), len(content))
    if not repository.has_blob(descriptor):
        image = Reference.parse(repository.name)
        upload_blob(repository, descriptor, image, lambda: verify_chunks([content], descriptor, image), lambda *_: None)
    return {"mediaType": media_type, "digest": descriptor.digest, "size": descriptor.size}
