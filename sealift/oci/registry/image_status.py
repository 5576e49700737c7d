"""Queries which pinned manifests a registry already serves, and decides which tags can be written."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from sealift.core.errors import Finding
from sealift.core.worker_pool import WorkerPool
from sealift.oci.errors import AccessDeniedError
from sealift.oci.manifest import Manifest
from sealift.oci.reference import Reference
from sealift.oci.registry.client import RegistryClient
from sealift.oci.registry.repository import Repository
from sealift.oci.resolver import Pin
from sealift.oci.store import UNKNOWN_DIGEST

type _TargetsByLocation = dict[tuple[str, str], TargetManifest]  # By repository URL and digest.
type DestinationMapper = Callable[[Reference], Reference]


def get_permanent_tag(digest: str) -> str:
    """Return the tag that protects a manifest from garbage collection, and marks it as pushed by sealift."""
    return f"sealift-{digest.partition(':')[2][:16]}"


@dataclass(eq=False)
class TargetManifest:
    """An image or an attachment in one target repository, where it has a permanent tag.

    Attributes:
        pins: The pins that need this manifest.
        tags: The upstream tags. `select_writable_tags` reduces them to those that must be written.
        existing_digests: The digest to which each queried tag and child currently resolves, or None.
        is_unreadable: Whether a query was denied, as many registries do for a repository that does not exist yet.
        subject: For an attachment, the digest of the manifest that it describes.
        manifests: The manifests to write, with this one last. The push loads them.
    """

    repository: Repository
    digest: str
    pins: list[Pin] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    existing_digests: dict[str, str | None] = field(default_factory=dict)
    is_unreadable: bool = False
    subject: str | None = None
    manifests: list[Manifest] = field(default_factory=list)

    @property
    def pin(self) -> Pin:
        """The pin through which the content is read, and by which messages name it."""
        return self.pins[0]

    @property
    def permanent_tag(self) -> str:
        """The result of `get_permanent_tag` for this manifest."""
        return get_permanent_tag(self.digest)

    @property
    def is_attachment(self) -> bool:
        """Whether this is a signature, attestation or SBOM."""
        return self.subject is not None

    @property
    def children(self) -> tuple[str, ...]:
        """The digests of the manifests below an image's index."""
        return () if self.is_attachment else self.pin.children

    @property
    def is_served(self) -> bool:
        """Whether the repository has the manifest under its permanent tag, and has all its children."""
        return self.existing_digests.get(self.permanent_tag) == self.digest and all(
            map(self.has_version, self.children)
        )

    @property
    def is_complete(self) -> bool:
        """Whether the manifest is served, and each upstream tag exists, with any digest."""
        return self.is_served and all(map(self.has_version, self.tags))

    def has_version(self, version: str) -> bool:
        """Return whether `query_version` found the tag or digest `version`."""
        return self.existing_digests.get(version) is not None

    def query_version(self, version: str) -> None:
        """Record the digest to which the tag or digest `version` resolves in the repository."""
        digest = self.repository.resolve_digest(version)
        if digest == UNKNOWN_DIGEST and version == self.permanent_tag:
            digest = self.digest  # The tag's name identifies the manifest.
        self.existing_digests[version] = digest


def query_images(
    pins: Iterable[Pin], registry: RegistryClient, get_destination: DestinationMapper, pool: WorkerPool, *, push: bool
) -> list[TargetManifest]:
    """Return the distinct images that `pins` need in `registry`, with the current state of their tags."""
    targets: _TargetsByLocation = {}
    for pin in pins:
        source = pin.reference
        tag = source.tag if source.tag or source.digest else "latest"
        _add_target(targets, registry.get_repository(get_destination(source), push), pin, pin.digest, tag)
    return _query_targets(list(targets.values()), pool)


def query_attachments(
    pins: Iterable[Pin], registry: RegistryClient, get_destination: DestinationMapper, pool: WorkerPool, *, push: bool
) -> list[TargetManifest]:
    """As `query_images`, for the attachments whose subject is mirrored. Each comes after its subject."""
    targets: _TargetsByLocation = {}
    for pin in pins:
        for attachment in pin.mirrored_attachments:
            repository = registry.get_repository(get_destination(pin.reference), push)
            _add_target(targets, repository, pin, attachment.digest, attachment.tag).subject = attachment.subject
    return _query_targets(list(targets.values()), pool)


def find_missing_images(pins: Iterable[Pin], registry: RegistryClient, get_destination: DestinationMapper) -> list[Pin]:
    """Return the pins whose image `registry` does not serve completely. Attachments are not checked."""
    pins = list(pins)
    with WorkerPool() as pool:
        targets = query_images(pins, registry, get_destination, pool, push=False)
    return _select_incomplete_pins(pins, targets)


def find_missing_attachments(
    pins: Iterable[Pin], registry: RegistryClient, get_destination: DestinationMapper
) -> list[Pin]:
    """Return the pins with a signature, attestation or SBOM that `registry` does not serve."""
    pins = list(pins)
    with WorkerPool() as pool:
        targets = query_attachments(pins, registry, get_destination, pool, push=False)
    return _select_incomplete_pins(pins, targets)


def assign_contested_tags(targets: Iterable[TargetManifest]) -> None:
    """Leave a tag that several manifests request on the one that already has it, or else on the last."""
    candidates_by_tag: dict[tuple[str, str], list[TargetManifest]] = defaultdict(list)
    for target in targets:
        for tag in target.tags:
            candidates_by_tag[target.repository.url, tag].append(target)
    for (_, tag), candidates in candidates_by_tag.items():
        current_owners = (target for target in candidates if target.existing_digests.get(tag) == target.digest)
        owner = next(current_owners, candidates[-1])
        for target in candidates:
            if target is not owner:
                target.tags.remove(tag)


def select_writable_tags(target: TargetManifest) -> list[Finding]:
    """Reduce `target.tags` to those to write. Return a conflict for each tag on an image that sealift did not push."""
    conflicts = []
    if target.existing_digests.get(target.permanent_tag) not in (None, target.digest):
        conflicts.append(_create_tag_conflict(target, target.permanent_tag))
    writable_tags = []
    for tag in target.tags:
        existing_digest = target.existing_digests.get(tag)
        if existing_digest in (target.digest, UNKNOWN_DIGEST):  # A blocked tag can belong to any image.
            continue
        if not existing_digest or _was_pushed_by_sealift(target.repository, existing_digest):
            writable_tags.append(tag)
        # The unfiltered upstream index is the same image, and a cosign tag changes when the mirror's copy is signed.
        elif existing_digest != target.pin.upstream and not target.is_attachment:
            conflicts.append(_create_tag_conflict(target, tag))
    target.tags = writable_tags
    return conflicts


def _add_target(
    targets: _TargetsByLocation, repository: Repository, pin: Pin, digest: str, tag: str | None
) -> TargetManifest:
    target = targets.setdefault((repository.url, digest), TargetManifest(repository, digest))
    target.pins.append(pin)
    if tag and tag != target.permanent_tag and tag not in target.tags:
        target.tags.append(tag)
    return target


def _select_incomplete_pins(pins: Iterable[Pin], targets: Iterable[TargetManifest]) -> list[Pin]:
    incomplete_pin_ids = {*map(id, target.pins) for target in targets if not target.is_complete}  # Not hashable.
    return [pin for pin in pins if id(pin) in incomplete_pin_ids]


def _query_targets(targets: list[TargetManifest], pool: WorkerPool) -> list[TargetManifest]:
    tag_queries = [(target, tag) for target in targets for tag in (target.permanent_tag, *target.tags)]
    pool.map(lambda query: _query_version_if_readable(*query), tag_queries)
    tagged_targets = [target for target in targets if target.has_version(target.permanent_tag)]
    child_queries = [(target, child) for target in tagged_targets for child in target.children]
    pool.map(lambda query: _query_version_if_readable(*query), child_queries)
    return targets


def _query_version_if_readable(target: TargetManifest, version: str) -> None:
    try:
        target.query_version(version)
    except AccessDeniedError:
        target.is_unreadable = True


def _was_pushed_by_sealift(repository: Repository, digest: str) -> bool:
    return repository.resolve_digest(get_permanent_tag(digest)) in (digest, UNKNOWN_DIGEST)


def _create_tag_conflict(target: TargetManifest, tag: str) -> Finding:
    existing_digest = target.existing_digests[tag]
    return Finding(
        f"{target.repository.name}:{tag}",
        f"the tag points to {existing_digest}, which sealift did not push; {target.pin.source} is {target.digest}",
        "Use another prefix, or give the existing image another tag before you remove this one.",
        code="tag-conflict",
    )
