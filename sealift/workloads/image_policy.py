"""Decides which image mentions the contents and a lock cover, and what replaces them in the mirror."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sealift.config.contents import Contents
from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError
from sealift.kubernetes.image_fields import canonicalize_image, is_dockerfile_reference
from sealift.kubernetes.images.mention import Certainty, ImageMention
from sealift.kubernetes.images.scanner import find_container_mentions, find_manifest_mentions
from sealift.kubernetes.kinds import SECRET, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import Lock
from sealift.oci.reference import Reference

DISCOVERY_VERSION = 1
REQUIRED_CERTAINTIES = (Certainty.CERTAIN, Certainty.LIKELY, Certainty.INCOMPLETE)


@dataclass(frozen=True)
class ImagePolicy:
    """The discovery rules for `contents`: those under which `lock` was made, or without `lock` the current ones."""

    contents: Contents
    lock: Lock | None = None

    @property
    def uses_discovery(self) -> bool:
        """False for a lock of sealift 0.1.0, which covers only container images and must keep its plan."""
        return self.lock is None or self.lock.discovery is not None

    @cached_property
    def listed_sources(self) -> set[str]:
        """The canonical reference of each entry of `images`."""
        return {entry.image for entry in self.contents.images}

    def is_internal(self, image: str) -> bool:
        """Return whether an entry of `internal` matches the leading path segments of `image`, as it is written."""
        if not self.uses_discovery:
            return image.startswith(tuple(self.contents.internal))
        return any(_starts_with_segments(image, prefix) for prefix in self.contents.internal)

    def is_external(self, image: str) -> bool:
        """Return whether `image` is neither internal, ignored nor built from a Dockerfile."""
        return not (self.is_internal(image) or self.contents.is_ignored_image(image) or is_dockerfile_reference(image))

    def find_mentions(self, manifest: KubernetesObject) -> list[ImageMention]:
        """Return the mentions in `manifest` that these rules consider, apart from those in `ignoreImages`."""
        mentions = find_manifest_mentions(manifest) if self.uses_discovery else find_container_mentions(manifest)
        return [mention for mention in mentions if not self.contents.is_ignored_image(mention.image)]

    def find_listed_source(self, mention: ImageMention) -> str | None:
        """Return the entry of `images` that `mention` names. Any tag satisfies a mention that has none of its own."""
        if mention.certainty is Certainty.INCOMPLETE:
            return self._listed_sources_by_name.get(Reference.parse(mention.image).name)
        source = canonicalize_image(mention.image)
        return source if source in self.listed_sources else None

    @cached_property
    def _listed_sources_by_name(self) -> dict[str, str]:
        return {Reference.parse(source).name: source for source in sorted(self.listed_sources)}


@dataclass(frozen=True)
class ImageRedirector:
    """Maps mentions to the mirror, without the network.

    Attributes:
        policy: The rules and the lock.
        get_address: Returns `name@digest` in the mirror for a locked image.
        mirror_url: The mirror's `host[:port][/prefix]`, or None if no manifest can name it.
    """

    policy: ImagePolicy
    get_address: Callable[[str], str]
    mirror_url: str | None = None

    def names_mirror(self, image: str) -> bool:
        """Return whether `image`, as it is written, is pulled from the mirror's host."""
        return self.mirror_url is not None and image.startswith(f"{self.mirror_url.partition('/')[0]}/")

    def find_address(self, mention: ImageMention) -> str | None:
        """Return the address that replaces `mention`, or None if it is not external or the lock has no such image."""
        if not self.policy.is_external(mention.image):
            return None
        if self.policy.lock is None:
            return self.get_address(mention.image) if mention.certainty is Certainty.CERTAIN else None
        source = self.policy.find_listed_source(mention)
        if source is None and can_match_unlisted_image(mention):
            source = canonicalize_image(mention.image)
        if source is not None and source in self.policy.lock.pins:
            return self.get_address(source)
        if self.names_mirror(mention.image):
            reference = Reference.parse(mention.image)
            return self._addresses_by_mirror_name.get((reference.name, reference.version))
        return None

    @cached_property
    def _addresses_by_mirror_name(self) -> dict[tuple[str, str], str]:
        """The address of each locked image, by its repository in the mirror and either its digest or its tag."""
        addresses = {}
        for source, pin in self.policy.lock.pins.items() if self.policy.lock else ():
            address = self.get_address(source)
            name, _, _ = address.partition("@")
            addresses[name, pin.digest] = addresses[name, pin.reference.version] = address
        return addresses


def can_match_unlisted_image(mention: ImageMention) -> bool:
    """Return whether `mention` is specific enough to name a locked image that `images` does not list."""
    if mention.certainty is Certainty.UNLIKELY:
        return ":" in mention.image
    return mention.certainty is not Certainty.INCOMPLETE


def is_secret(document: Document) -> bool:
    """Return whether no message may contain a value of `document`."""
    return "kind" in document.data and get_group_kind(document.data) == SECRET


def check_image_names(mentions: Iterable[tuple[Document, ImageMention]]) -> Iterator[Finding]:
    """Yield a finding for each mention that is not a valid reference. Only a certain mention can be invalid."""
    for document, mention in mentions:
        try:
            canonicalize_image(mention.image)
        except SealiftError as error:
            for finding in error.findings:
                # The location of the parser's finding is the rejected reference.
                message = f"{finding.location}: {finding.message}"
                yield replace(finding, location=document.format_location(*mention.path), message=message)


def _starts_with_segments(image: str, prefix: str) -> bool:
    if not image.startswith(prefix):
        return False
    remainder = image.removeprefix(prefix)
    is_tag_or_digest = remainder.startswith((":", "@")) and "/" not in remainder
    return not remainder or prefix.endswith("/") or remainder.startswith("/") or is_tag_or_digest
