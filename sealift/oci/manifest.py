"""Descriptors, manifests and digests. A manifest keeps its raw bytes, because re-encoding would change its digest."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from sealift.core.formatting import sanitize_text
from sealift.oci.errors import CorruptContentError
from sealift.oci.reference import DIGEST_PATTERN

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
OCI_CONFIG = "application/vnd.oci.image.config.v1+json"
OCI_LAYER = "application/vnd.oci.image.layer.v1.tar"
INDEX_TYPES = (OCI_INDEX, "application/vnd.docker.distribution.manifest.list.v2+json")
IMAGE_TYPES = (OCI_MANIFEST, "application/vnd.docker.distribution.manifest.v2+json")
CONFIG_TYPES = (OCI_CONFIG, "application/vnd.docker.container.image.v1+json")

MAX_MANIFEST_BYTES = 4 << 20  # Must not exceed the HTTP client's MAX_BUFFERED_BODY_BYTES.
CHUNK_BYTES = 512 << 10
_REFETCH_HINT = "Download or copy the source again."

type Chunks = Generator[bytes]


@dataclass(frozen=True, slots=True)
class Descriptor:
    """An OCI descriptor: a reference to a manifest or a blob.

    Attributes:
        platform: `os/architecture[/variant]`, if the descriptor has one.
        is_foreign: Whether the descriptor has `urls`, from which clients download the blob.
    """

    media_type: str
    digest: str
    size: int
    platform: str | None = None
    annotations: Mapping[str, str] = field(default_factory=dict, compare=False)
    is_foreign: bool = False

    @classmethod
    def parse(cls, entry: Any) -> Self:
        """Return the descriptor in the JSON value `entry`. Call this inside `translate_parse_errors`."""
        digest = entry["digest"]
        size = entry["size"]
        if not DIGEST_PATTERN.fullmatch(digest) or type(size) is not int or size < 0:
            raise ValueError(f"a descriptor has digest {digest!r} and size {size!r}")
        annotations = entry.get("annotations") or {}
        return cls(
            media_type=str(entry.get("mediaType", "")),
            digest=digest,
            size=size,
            platform=format_platform(entry["platform"]) if entry.get("platform") else None,
            annotations={key: str(value) for key, value in annotations.items()},
            is_foreign=bool(entry.get("urls")),
        )


@dataclass(frozen=True, slots=True)
class Manifest:
    """An index, or the manifest of an image or artifact.

    Attributes:
        children: The manifests that an index lists.
        blobs: The config of an image or artifact, then its layers.
        subject: The digest of the manifest to which a referrer is attached.
    """

    raw: bytes = field(repr=False)
    digest: str
    media_type: str
    children: tuple[Descriptor, ...]
    blobs: tuple[Descriptor, ...]
    subject: str | None

    @classmethod
    def parse(cls, raw: bytes, location: object, expected_digest: str | None = None) -> Self:
        """Parse `raw`. Raise `CorruptContentError` at `location` if it is invalid or has another digest."""
        if len(raw) > MAX_MANIFEST_BYTES:
            message = f"the manifest is larger than the limit of {MAX_MANIFEST_BYTES >> 20} MiB"
            raise CorruptContentError(location, message, code="manifest-too-large")
        algorithm = expected_digest.partition(":")[0] if expected_digest else "sha256"
        digest = compute_digest(raw, algorithm)
        if expected_digest and digest != expected_digest:
            message = f"manifest {expected_digest} is damaged: the content has the digest {digest}"
            raise CorruptContentError(location, message, _REFETCH_HINT, code="manifest-digest-mismatch")

        with translate_parse_errors(location, "the manifest"):
            document = json.loads(raw)
            if document["schemaVersion"] != 2:
                raise CorruptContentError(
                    location,
                    f"the manifest has schemaVersion {sanitize_text(repr(document['schemaVersion']))}; expected 2",
                    "Push the image again with a current tool.",
                    code="manifest-schema-unsupported",
                )
            media_type = document.get("mediaType") or (OCI_INDEX if "manifests" in document else OCI_MANIFEST)
            subject = Descriptor.parse(document["subject"]).digest if document.get("subject") else None
            if media_type in INDEX_TYPES:
                children = tuple(map(Descriptor.parse, document["manifests"] or ()))
                return cls(raw, digest, media_type, children, (), subject)
            if media_type not in IMAGE_TYPES:
                raise ValueError(f"unknown media type {media_type!r}")
            layers = document.get("layers") or ()
            blobs = tuple(map(Descriptor.parse, [document["config"], *layers]))
            return cls(raw, digest, media_type, (), blobs, subject)

    @property
    def is_index(self) -> bool:
        """Whether this is an OCI index or a Docker manifest list."""
        return self.media_type in INDEX_TYPES

    @property
    def layers(self) -> tuple[Descriptor, ...]:
        """The blobs without the config."""
        return self.blobs[1:]

    def to_index_entry(self) -> dict[str, Any]:
        """Return the JSON descriptor with which an index lists this manifest."""
        return {"mediaType": self.media_type, "digest": self.digest, "size": len(self.raw)}


def compute_digest(data: bytes, algorithm: str = "sha256") -> str:
    """Return `<algorithm>:<hex>` for `data`."""
    return f"{algorithm}:{hashlib.new(algorithm, data).hexdigest()}"


def encode_canonical_json(document: object) -> bytes:
    """Encode a manifest that sealift generates. Locks contain digests of these bytes, so this must never change."""
    return json.dumps(document, separators=(",", ":"), sort_keys=True).encode()


def format_platform(platform: Any) -> str:
    """Return `os/architecture[/variant]` for a JSON platform object or an image config."""
    parts = [platform.get("os") or "unknown", platform.get("architecture") or "unknown"]
    if variant := platform.get("variant"):
        parts.append(variant)
    return sanitize_text("/".join(parts))


@contextmanager
def translate_parse_errors(location: object, document_name: str) -> Iterator[None]:
    """Convert the exceptions that untrusted JSON of an unexpected shape causes into `CorruptContentError`."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        reason = f"the key {error} is missing" if isinstance(error, KeyError) else error
        message = f"{document_name} is malformed: {sanitize_text(reason)}"
        raise CorruptContentError(location, message, _REFETCH_HINT, code="json-malformed") from error


def verify_chunks(chunks: Iterable[bytes], descriptor: Descriptor, location: object) -> Chunks:
    """Yield `chunks`, and raise `CorruptContentError` at `location` unless they match the size and digest.

    The final chunk is withheld until the digest matches, so no consumer ever receives a complete corrupt blob.
    """
    algorithm, _, expected_hex_digest = descriptor.digest.partition(":")
    hasher = hashlib.new(algorithm)
    byte_count = 0
    final_chunk = b""
    for chunk in chunks:
        hasher.update(chunk)
        byte_count += len(chunk)
        if byte_count < descriptor.size:
            yield chunk
        elif byte_count == descriptor.size:
            final_chunk += chunk
        else:
            break
    if byte_count != descriptor.size:
        message = f"blob {descriptor.digest} is damaged: the size is not {descriptor.size} bytes"
        raise CorruptContentError(location, message, _REFETCH_HINT, code="blob-size-mismatch")
    if hasher.hexdigest() != expected_hex_digest:
        message = f"blob {descriptor.digest} is damaged: the content does not match the digest"
        raise CorruptContentError(location, message, _REFETCH_HINT, code="blob-digest-mismatch")
    if final_chunk:
        yield final_chunk
