"""Pins an image by digest for the requested platforms, and retrieves the manifests of a pin."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from sealift.core.errors import SealiftError
from sealift.oci.attachments import has_signature_tag, has_signature_type, select_attachments
from sealift.oci.errors import BlockedManifestError, CorruptContentError, NotFoundError
from sealift.oci.manifest import (
    CONFIG_TYPES,
    Descriptor,
    Manifest,
    encode_canonical_json,
    format_platform,
    translate_parse_errors,
    verify_chunks,
)
from sealift.oci.reference import Reference
from sealift.oci.store import UNKNOWN_DIGEST, Attachment, ImageStore

_MAX_INDEX_DEPTH = 8
_MAX_MANIFEST_COUNT = 2000
_MAX_CONFIG_BYTES = 16 << 20
_ATTESTED_DIGEST_ANNOTATION = "vnd.docker.reference.digest"
_UNKNOWN_PLATFORM = "unknown/unknown"
_DEFAULT_VARIANTS = {"arm64": "v8", "amd64": "v1", "arm": "v7"}

type ManifestFetcher = Callable[[str], Manifest]


@dataclass(frozen=True)
class Pin:
    """An image that is fixed by digest.

    Attributes:
        source: The name that was resolved.
        upstream: The digest to which `source` resolved.
        digest: The digest that the mirror serves: `upstream`, one platform's manifest, or a filtered index.
        platforms: The platforms that `digest` contains.
        blobs: The size of each manifest and blob by digest, including those of the attachments.
        attachments: The signatures, attestations and SBOMs.
        children: The digests of the manifests below `digest`, which a registry's garbage collection can remove.
        warnings: The signatures and other attachments that `resolve_image` could not keep. A lock does not store them.
    """

    source: str
    upstream: str
    digest: str
    platforms: tuple[str, ...]
    blobs: dict[str, int]
    attachments: tuple[Attachment, ...] = ()
    children: tuple[str, ...] = ()
    warnings: tuple[str, ...] = field(default=(), compare=False, metadata={"exclude": True})  # For pydantic.

    @property
    def size(self) -> int:
        """The total size of `blobs` in bytes."""
        return sum(self.blobs.values())

    @property
    def reference(self) -> Reference:
        """`source`, parsed."""
        return Reference.parse(self.source)

    @property
    def root_digests(self) -> tuple[str, ...]:
        """`digest`, then the digest of each attachment."""
        return (self.digest, *(attachment.digest for attachment in self.attachments))

    @property
    def mirrored_attachments(self) -> list[Attachment]:
        """The attachments whose subject is mirrored, each after its subject. A 0.1.0 lock also lists others."""
        return select_attachments(self.attachments, (*self.children, self.digest))


def resolve_image(store: ImageStore, reference: Reference, platforms: Sequence[str] | None = None) -> Pin:
    """Pin `reference` with its attachments, for `platforms` or by default for all platforms that `store` has.

    Raises:
        SealiftError: If the image or a platform does not exist, or if a selected layer is foreign.
    """
    resolver = _ImageResolver(store, reference)
    upstream = store.get_manifest(reference)
    root, selected_platforms = resolver.select_platforms(upstream, platforms)
    image_manifests = collect_manifests(root, resolver.fetch_manifest, reference)
    attachments, all_manifests = resolver.collect_attachments(upstream.digest, image_manifests)
    if root.digest != upstream.digest and resolver.is_signed(upstream.digest) and not resolver.is_signed(root.digest):
        resolver.warnings.append(
            f"the signature covers the index {upstream.digest}, but the selected platforms have the unsigned digest"
            f" {root.digest}. To keep the signature, select all platforms."
        )
    attachments.sort(key=lambda attachment: (attachment.subject, attachment.tag or "", attachment.digest))
    return Pin(
        source=str(reference),
        upstream=reference.digest or upstream.digest,
        digest=root.digest,
        platforms=tuple(dict.fromkeys(selected_platforms)),
        blobs=_collect_sizes(all_manifests, reference),
        attachments=tuple(attachments),
        children=tuple(sorted(manifest.digest for manifest in image_manifests[:-1])),
        warnings=tuple(resolver.warnings),
    )


def collect_manifests(root: Manifest, fetch_manifest: ManifestFetcher, location: object) -> list[Manifest]:
    """Return `root` and all manifests below it, each once, with children before their index."""
    manifests_by_digest: dict[str, Manifest] = {}

    def visit_manifest(manifest: Manifest, depth: int) -> None:
        if depth > _MAX_INDEX_DEPTH or len(manifests_by_digest) + len(manifest.children) > _MAX_MANIFEST_COUNT:
            message = f"the index exceeds the limit of {_MAX_INDEX_DEPTH} levels or {_MAX_MANIFEST_COUNT} manifests"
            raise CorruptContentError(location, message, code="index-too-large")
        for child in manifest.children:
            if child.digest not in manifests_by_digest:
                visit_manifest(fetch_manifest(child.digest), depth + 1)
        manifests_by_digest[manifest.digest] = manifest

    visit_manifest(root, 0)
    return list(manifests_by_digest.values())


def get_pinned_manifests(store: ImageStore, pin: Pin, digest: str | None = None) -> list[Manifest]:
    """Return the manifests of `pin`, or of its attachment `digest`, with the root last. Raise `NotFoundError`."""
    fetch_manifest = partial(store.get_manifest, pin.reference)
    digest = digest or pin.digest
    try:
        root = fetch_manifest(digest)
    except NotFoundError:
        if digest != pin.digest or digest == pin.upstream:
            raise
        # No upstream source has a filtered index, so regenerate it.
        root = _filter_index(fetch_manifest(pin.upstream), pin.blobs)
        if root.digest != digest:
            raise
    return collect_manifests(root, fetch_manifest, pin.source)


class _ImageResolver:
    """Reads the manifests and configs of one image, and caches the manifests."""

    def __init__(self, store: ImageStore, image: Reference) -> None:
        self._store = store
        self._image = image
        self.fetch_manifest: ManifestFetcher = cache(partial(store.get_manifest, image))
        self._query_attachments = cache(partial(store.list_attachments, image))
        # A sealift layout lists the attachments of all subjects under the image's root.
        self._root_attachments: dict[str, list[Attachment]] = defaultdict(list)
        self.warnings: list[str] = []

    def select_platforms(self, upstream: Manifest, requested: Sequence[str] | None) -> tuple[Manifest, list[str]]:
        """Return the manifest to mirror for the `requested` platforms, and the platforms that it contains."""
        children = [child for child in upstream.children if not self._store.is_missing(self._image, child)]
        child_platforms = [(child.digest, self._list_child_platforms(child)) for child in children]
        if upstream.is_index:
            available = [*platforms for _, platforms in child_platforms]
        else:
            available = self._list_manifest_platforms(upstream)
        if not available:
            if len(children) < len(upstream.children):
                message = "the archive lists this image but contains none of its platforms"
                raise NotFoundError(self._image, message, "Save the image again.", code="archive-no-platforms")
            return upstream, []  # An artifact has no platform.

        if requested:
            self._require_platforms(requested, available)
            child_platforms = [
                (digest, platforms)
                for digest, platforms in child_platforms
                if any(_is_platform_available(platform, platforms) for platform in requested)
            ]
        image_digests = {digest for digest, _ in child_platforms}
        attestation_digests = {
            child.digest for child in children if child.annotations.get(_ATTESTED_DIGEST_ANNOTATION) in image_digests
        }
        kept_digests = image_digests | attestation_digests
        if all(child.digest in kept_digests for child in upstream.children):
            return upstream, available
        selected = [*platforms for _, platforms in child_platforms]
        if len(kept_digests) == 1:
            return self.fetch_manifest(kept_digests.pop()), selected
        return _filter_index(upstream, kept_digests), selected

    def collect_attachments(
        self, upstream_digest: str, image_manifests: Sequence[Manifest]
    ) -> tuple[list[Attachment], list[Manifest]]:
        """Return the attachments of `image_manifests`, and the manifests of both the image and the attachments."""
        for attachment in self._query_attachments(upstream_digest):
            self._root_attachments[attachment.subject].append(attachment)
        manifests_by_digest = {manifest.digest: manifest for manifest in image_manifests}
        attachments: set[Attachment] = set()
        subjects = list(manifests_by_digest)
        for subject in subjects:  # The loop appends to `subjects`, because an SBOM can have its own signature.
            for attachment in self._list_attachments(subject):
                attached_manifests = self._fetch_attachment_manifests(attachment)
                if not attached_manifests:
                    continue
                attachments.add(attachment)
                manifests_by_digest.update((manifest.digest, manifest) for manifest in attached_manifests)
                if attachment.digest not in subjects:
                    subjects.append(attachment.digest)
                if len(manifests_by_digest) > _MAX_MANIFEST_COUNT:
                    message = f"the image and its attachments exceed the limit of {_MAX_MANIFEST_COUNT} manifests"
                    raise CorruptContentError(self._image, message, code="too-many-manifests")
        return list(attachments), list(manifests_by_digest.values())

    def is_signed(self, subject: str) -> bool:
        """Return whether the manifest `subject` has a signature. Call `collect_attachments` first."""
        for attachment in self._list_attachments(subject):
            if has_signature_tag(attachment):
                return True
            with suppress(NotFoundError, BlockedManifestError):
                if not attachment.tag and has_signature_type(self.fetch_manifest(attachment.digest)):
                    return True
        return False

    def _list_attachments(self, subject: str) -> list[Attachment]:
        attachments = dict.fromkeys([*self._root_attachments[subject], *self._query_attachments(subject)])
        return [attachment for attachment in attachments if attachment.subject == subject]

    def _fetch_attachment_manifests(self, attachment: Attachment) -> list[Manifest]:
        """Return no manifests if the attachment is deleted, or if the registry's policy blocks it."""
        try:
            if attachment.digest != UNKNOWN_DIGEST:
                return collect_manifests(self.fetch_manifest(attachment.digest), self.fetch_manifest, self._image)
        except NotFoundError:  # A referrers index can list a deleted manifest.
            return []
        except BlockedManifestError:
            pass
        self.warnings.append(f"the registry's policy blocks the attachment {attachment.name}, which is left out")
        return []

    def _require_platforms(self, requested: Sequence[str], available: Sequence[str]) -> None:
        missing = [platform for platform in requested if not _is_platform_available(platform, available)]
        if missing:
            raise SealiftError(
                self._image,
                f"the image has no {' or '.join(missing)}, only {', '.join(dict.fromkeys(available))}",
                "Use an image that is built for that platform, or change `platforms`.",
                code="platform-not-found",
            )

    def _list_child_platforms(self, child: Descriptor) -> list[str]:
        if child.platform == _UNKNOWN_PLATFORM or _ATTESTED_DIGEST_ANNOTATION in child.annotations:
            return []
        if child.platform:
            return [child.platform]
        return self._list_manifest_platforms(self.fetch_manifest(child.digest))

    def _list_manifest_platforms(self, root: Manifest) -> list[str]:
        manifests = collect_manifests(root, self.fetch_manifest, self._image)
        configs = [manifest.blobs[0] for manifest in manifests if manifest.blobs]
        return [platform for config in configs if (platform := self._read_config_platform(config))]

    def _read_config_platform(self, config: Descriptor) -> str | None:
        if config.media_type not in CONFIG_TYPES or self._store.is_missing(self._image, config):
            return None
        if config.size > _MAX_CONFIG_BYTES:
            message = f"the image config is larger than the limit of {_MAX_CONFIG_BYTES >> 20} MiB"
            raise CorruptContentError(self._image, message, code="image-config-too-large")
        chunks = verify_chunks(self._store.read_blob(self._image, config), config, self._image)
        raw_config = b"".join(chunks)
        with translate_parse_errors(self._image, "the image config"):
            platform = format_platform(json.loads(raw_config))
        return None if platform == _UNKNOWN_PLATFORM else platform


def _collect_sizes(manifests: Sequence[Manifest], image: Reference) -> dict[str, int]:
    """Return the size of each manifest and blob, sorted by digest. Reject foreign layers."""
    sizes = {manifest.digest: len(manifest.raw) for manifest in manifests}
    for manifest in manifests:
        for blob in manifest.blobs:
            if blob.is_foreign:
                raise SealiftError(
                    image,
                    f"layer {blob.digest} is foreign: nodes would fetch it from the internet, not from the mirror",
                    "List only the platforms that you need, such as linux/amd64.",
                    code="foreign-layer",
                )
            sizes[blob.digest] = blob.size
    return dict(sorted(sizes.items()))


def _filter_index(index: Manifest, kept_digests: Collection[str]) -> Manifest:
    document = json.loads(index.raw)
    entries = document.get("manifests") or ()
    document["manifests"] = [entry for entry in entries if entry["digest"] in kept_digests]
    return Manifest.parse(encode_canonical_json(document), index.digest)


def _is_platform_available(requested: str, available: Sequence[str]) -> bool:
    return any(_matches_platform(requested, platform) for platform in available)


def _matches_platform(requested: str, platform: str) -> bool:
    """A request without a variant matches every variant. A platform without one has its architecture's default."""
    if f"{platform}/".startswith(f"{requested}/"):
        return True
    default_variant = _DEFAULT_VARIANTS.get(platform.rpartition("/")[2])
    return default_variant is not None and requested == f"{platform}/{default_variant}"
