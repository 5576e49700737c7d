"""Decides which mentions `sealift lock` looks up, so that arbitrary text never selects a host to contact."""

from collections.abc import Iterable, Iterator

from sealift.core.document import Document
from sealift.core.errors import Finding, raise_if_findings
from sealift.kubernetes.image_fields import canonicalize_image
from sealift.kubernetes.images.hosts import is_well_known_registry
from sealift.kubernetes.images.mention import Certainty, ImageMention
from sealift.lockfile.model import RELOCK_HINT
from sealift.oci.reference import Reference, canonicalize_host
from sealift.workloads.image_policy import (
    REQUIRED_CERTAINTIES,
    ImagePolicy,
    ImageRedirector,
    can_match_unlisted_image,
    check_image_names,
    is_secret,
)

SECRET_IMAGE_DESCRIPTION = "an image in this Secret value"


class ImageSelector:
    """Selects the image that a mention requests.

    Args:
        policy: The discovery rules.
        declared_sources: The canonical references that the contents list.
        mentions: All valid, external mentions. Lookups are allowed at the hosts of the certain ones.
    """

    def __init__(self, policy: ImagePolicy, declared_sources: Iterable[str], mentions: Iterable[ImageMention]) -> None:
        certain_images = {mention.image for mention in mentions if mention.certainty is Certainty.CERTAIN}
        self._policy = policy
        self._known_sources = {*declared_sources, *map(canonicalize_image, certain_images)}
        self._used_hosts = {Reference.parse(source).registry for source in self._known_sources}
        self._used_hosts.update(map(canonicalize_host, policy.contents.sources.registries))

    def select_source(self, mention: ImageMention) -> str | None:
        """Return the canonical reference to pin for `mention`, or None if nothing may or need be looked up."""
        if listed_source := self._policy.find_listed_source(mention):
            return listed_source
        if not can_match_unlisted_image(mention):
            return None
        source = canonicalize_image(mention.image)
        if source in self._known_sources:
            return source
        host, _, _ = source.partition("/")
        is_allowed_host = host in self._used_hosts or is_well_known_registry(host)
        return source if is_allowed_host and mention.certainty is not Certainty.UNLIKELY else None


def format_ignore_hint(image: str, *, is_secret: bool) -> str:
    """Return the sentence that tells how to leave the text `image` as it is written."""
    entry = "THE TEXT OR A GLOB" if is_secret else image
    return f'If no pod pulls it, add `ignoreImages: ["{entry}"]` to the contents.'


def create_unconfirmed_image_finding(document: Document, mention: ImageMention) -> Finding:
    """Return the finding for a `mention` that is probably an image, but for which `ImageSelector` has no source."""
    description = SECRET_IMAGE_DESCRIPTION if is_secret(document) else mention.image
    name = "NAME" if is_secret(document) else mention.image
    ignore_hint = format_ignore_hint(mention.image, is_secret=is_secret(document))
    if mention.certainty is Certainty.INCOMPLETE:
        message = f"{description} has no fixed tag, so the image that pods will pull is unknown"
        hint = f'Add `images: ["{name}:TAG"]` to the contents, with an entry for each tag in use. {ignore_hint}'
        return document.create_finding(mention.path, message, hint, code="image-tag-unknown")
    message = f"{description} was not looked up, because the contents use no other image from its host"
    hint = f'To mirror it, add `images: ["{name}"]` to the contents. {ignore_hint}'
    return document.create_finding(mention.path, message, hint, code="image-unconfirmed")


def find_unlocked_images(documents: Iterable[Document], redirector: ImageRedirector, name: str) -> Iterator[Finding]:
    """Yield a finding for each image in a site's `documents` that the lock of the contents `name` does not have.

    Raises:
        SealiftError: With a finding for every invalid image reference.
    """
    policy = redirector.policy
    mentions = [
        (document, mention)
        for document in documents
        for mention in policy.find_mentions(document.data)
        if mention.certainty in REQUIRED_CERTAINTIES and policy.is_external(mention.image)
    ]
    raise_if_findings(check_image_names(mentions))
    for document, mention in mentions:
        if redirector.find_address(mention):
            continue
        description = SECRET_IMAGE_DESCRIPTION if is_secret(document) else mention.image
        ignore_hint = format_ignore_hint(mention.image, is_secret=is_secret(document))
        hint = (
            f"Add the image to `images` in the contents. {RELOCK_HINT.format(name=name)} If the image exists only in"
            f" the air-gapped network, use `internal`. {ignore_hint}"
        )
        yield document.create_finding(mention.path, f"{description} is not in the lock", hint, code="image-not-locked")
