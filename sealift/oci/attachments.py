"""Decides which signatures, attestations and SBOMs belong in a mirror, and in which order."""

import json
from collections import defaultdict
from collections.abc import Iterable

from sealift.oci.manifest import Manifest
from sealift.oci.store import Attachment

_SIGNATURE_TAG_SUFFIX = ".sig"
_SIGNATURE_TYPE_PREFIXES = (
    "application/vnd.cncf.notary.signature",
    "application/vnd.dev.cosign.artifact.sig",
    "application/vnd.dev.sigstore.bundle",
)


def select_attachments(attachments: Iterable[Attachment], subjects: Iterable[str]) -> list[Attachment]:
    """Return the attachments of `subjects`, and recursively their attachments, each after its own subject."""
    attachments_by_subject: dict[str, list[Attachment]] = defaultdict(list)
    for attachment in attachments:
        attachments_by_subject[attachment.subject].append(attachment)
    selected = [*attachments_by_subject.pop(subject, ()) for subject in subjects]
    for attachment in selected:  # The loop extends `selected`, because an SBOM can have its own signature.
        selected.extend(attachments_by_subject.pop(attachment.digest, ()))
    return selected


def has_signature_tag(attachment: Attachment) -> bool:
    """Return whether `attachment` has cosign's tag for a signature."""
    return (attachment.tag or "").endswith(_SIGNATURE_TAG_SUFFIX)


def has_signature_type(referrer: Manifest) -> bool:
    """Return whether the artifact type of `referrer` is that of a cosign or Notation signature."""
    config_media_type = referrer.blobs[0].media_type if referrer.blobs else ""
    artifact_type = json.loads(referrer.raw).get("artifactType") or config_media_type
    return str(artifact_type).startswith(_SIGNATURE_TYPE_PREFIXES)
