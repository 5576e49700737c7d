"""The interface through which images are read from registries, layouts and archives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

from sealift.oci.manifest import Chunks, Descriptor, Manifest
from sealift.oci.reference import Reference

# The digest of a tag that exists, but whose manifest a registry's policy blocks.
UNKNOWN_DIGEST = "unknown"


@dataclass(frozen=True)
class Attachment:
    """A signature, attestation or SBOM.

    Attributes:
        digest: The digest of the attachment's manifest. `list_attachments` can return `UNKNOWN_DIGEST`.
        subject: The digest of the manifest that the attachment describes.
        tag: The cosign tag, or None for an OCI referrer.
    """

    digest: str
    subject: str
    tag: str | None = None

    @property
    def name(self) -> str:
        """The tag, or the digest of a referrer, for messages."""
        return self.tag or self.digest

    def to_state(self) -> dict[str, str | None]:
        """Return the attachment as Pulumi state stores it. The keys are a released format."""
        return {"digest": self.digest, "subject": self.subject, "tag": self.tag}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Return the attachment that `to_state` serialized. Pulumi omits a null `tag`."""
        return cls(state["digest"], state["subject"], state.get("tag"))


class ImageStore(Protocol):
    """A read-only source of images. `image` is always the name that the user wrote. Methods are thread-safe."""

    def get_manifest(self, image: Reference, digest: str | None = None) -> Manifest:
        """Return the verified manifest with `digest`, or by default that of `image`. Raise `NotFoundError`."""

    def read_blob(self, image: Reference, descriptor: Descriptor, start: int = 0) -> Chunks:
        """Return the unverified bytes of a blob from the offset `start`. Raise `NotFoundError`."""

    def list_attachments(self, image: Reference, subject: str) -> list[Attachment]:
        """Return the attachments of the manifest with the digest `subject`."""

    def is_missing(self, image: Reference, descriptor: Descriptor) -> bool:
        """Return whether the content is known to be absent without a request. An archive can hold a partial image."""
