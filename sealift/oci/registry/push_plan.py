"""Determines, without a write, which manifests and blobs a push needs and where each blob can be read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sealift.core.errors import Finding
from sealift.core.worker_pool import WorkerPool
from sealift.http.errors import HttpError
from sealift.oci.errors import (
    AccessDeniedError,
    AuthenticationError,
    BlockedManifestError,
    MissingContentError,
    NotFoundError,
)
from sealift.oci.manifest import Descriptor, Manifest
from sealift.oci.reference import Reference
from sealift.oci.registry.image_status import TargetManifest
from sealift.oci.registry.repository import Repository
from sealift.oci.resolver import collect_manifests, get_pinned_manifests
from sealift.oci.store import ImageStore

# A blob is looked up in one more repository for each multiple of this size. Below it, an upload is cheaper.
_BYTES_PER_EXISTENCE_CHECK = 512 << 10


@dataclass(eq=False)
class RequiredBlob:
    """A config or layer of a manifest that the registry does not serve yet.

    Attributes:
        image: The name under which the source store has the blob.
        dependents: The manifests that need the blob, by the URL of their repository.
        source_repository: A repository of the target registry that has the blob, if one is known.
    """

    descriptor: Descriptor
    image: Reference
    dependents: dict[str, list[TargetManifest]] = field(default_factory=lambda: defaultdict(list))
    source_repository: Repository | None = None


@dataclass(frozen=True)
class PushPlan:
    """The work of one push.

    Attributes:
        pending_targets: The manifests that are not served or need a tag, with `manifests` loaded.
        blobs: The blobs that the unserved manifests need.
        repositories: All target repositories by URL.
        served_blob_sizes: The size of each blob of the images that are already served.
    """

    pending_targets: list[TargetManifest]
    blobs: list[RequiredBlob]
    repositories: dict[str, Repository]
    served_blob_sizes: list[int]


def create_push_plan(
    targets: Sequence[TargetManifest], source: ImageStore, mount_candidates: Iterable[Repository], pool: WorkerPool
) -> PushPlan:
    """Plan the push of `targets`, which are either all images or all attachments.

    A blob that `source` does not have is also searched for in `mount_candidates`.

    Raises:
        MissingContentError: If a manifest or blob of an image is in neither `source` nor the target registry.
    """
    repositories = {target.repository.url: target.repository for target in targets}
    pending_targets = [target for target in targets if target.tags or not target.is_served]
    pool.map(partial(_load_manifests, source), pending_targets)
    blobs = _collect_required_blobs(pending_targets)
    served_blobs = _collect_served_blobs(targets)

    served_urls_by_digest = {digest: url for url, sizes in served_blobs.items() for digest in sizes}
    likely_locations = [
        (blob, repositories[url]) for blob in blobs for url in _list_likely_urls(blob, served_urls_by_digest)
    ]
    pool.map(lambda location: _check_blob_location(*location), likely_locations)

    all_repositories = {repository.url: repository for repository in mount_candidates} | repositories
    all_locations = [
        (blob, repository) for blob in find_unavailable_blobs(blobs, source) for repository in all_repositories.values()
    ]
    pool.map(lambda location: _check_blob_location(*location), all_locations)

    if not any(target.is_attachment for target in targets):
        _raise_if_incomplete(pending_targets, find_unavailable_blobs(blobs, source))
    served_blob_sizes = [*sizes.values() for sizes in served_blobs.values()]
    return PushPlan(pending_targets, blobs, repositories, served_blob_sizes)


def find_unavailable_blobs(blobs: Iterable[RequiredBlob], source: ImageStore) -> list[RequiredBlob]:
    """Return those of `blobs` that are in neither `source` nor a known repository of the target registry."""
    return [blob for blob in blobs if not blob.source_repository and source.is_missing(blob.image, blob.descriptor)]


def _load_manifests(source: ImageStore, target: TargetManifest) -> None:
    """Fill `target.manifests` from `source` or the target repository. Leave it empty if neither has them."""
    if target.is_served:  # Only a tag is written, so a request to an upstream source is avoided.
        target.manifests = _read_target_manifests(target) or _read_source_manifests(source, target)
    else:
        target.manifests = _read_source_manifests(source, target) or _read_target_manifests(target)


def _read_source_manifests(source: ImageStore, target: TargetManifest) -> list[Manifest]:
    try:
        return get_pinned_manifests(source, target.pin, target.digest)
    except NotFoundError:
        return []
    except HttpError, AuthenticationError, AccessDeniedError, BlockedManifestError:
        if target.is_attachment:
            return []
        raise


def _read_target_manifests(target: TargetManifest) -> list[Manifest]:
    try:
        root = target.repository.get_manifest(target.digest)
        if target.is_served:
            return [root]
        return collect_manifests(root, target.repository.get_manifest, target.pin.source)
    except NotFoundError, AccessDeniedError, BlockedManifestError:
        return []


def _collect_required_blobs(targets: Iterable[TargetManifest]) -> list[RequiredBlob]:
    blobs: dict[str, RequiredBlob] = {}
    for target in targets:
        if target.is_served:
            continue
        image = target.pin.reference
        descriptors = {descriptor.digest: descriptor for manifest in target.manifests for descriptor in manifest.blobs}
        for digest, descriptor in descriptors.items():
            blob = blobs.setdefault(digest, RequiredBlob(descriptor, image))
            blob.dependents[target.repository.url].append(target)
    return list(blobs.values())


def _collect_served_blobs(targets: Iterable[TargetManifest]) -> dict[str, dict[str, int]]:
    """Return the sizes of the served images' blobs, by repository URL and digest."""
    sizes_by_url: dict[str, dict[str, int]] = defaultdict(dict)
    for target in targets:
        if target.is_served and not target.is_attachment:
            manifest_digests = {*target.pin.root_digests, *target.pin.children}
            sizes = {digest: size for digest, size in target.pin.blobs.items() if digest not in manifest_digests}
            sizes_by_url[target.repository.url] |= sizes
    return sizes_by_url


def _list_likely_urls(blob: RequiredBlob, served_urls_by_digest: dict[str, str]) -> list[str]:
    """Return the repositories in which an existence check is worth its request."""
    check_count = 1 + blob.descriptor.size // _BYTES_PER_EXISTENCE_CHECK
    urls = list(blob.dependents)[:check_count]
    if served_url := served_urls_by_digest.get(blob.descriptor.digest):
        urls.insert(0, served_url)
    return list(dict.fromkeys(urls))


def _check_blob_location(blob: RequiredBlob, repository: Repository) -> None:
    if not blob.source_repository and repository.has_blob(blob.descriptor):
        blob.source_repository = repository


def _raise_if_incomplete(targets: Iterable[TargetManifest], unavailable_blobs: Sequence[RequiredBlob]) -> None:
    missing_content_by_image = {
        target.pin.source: f"manifest {target.digest}" for target in targets if not target.manifests
    }
    for blob in unavailable_blobs:
        for target in [*dependents for dependents in blob.dependents.values()]:
            missing_content_by_image.setdefault(target.pin.source, f"blob {blob.descriptor.digest}")
    if not missing_content_by_image:
        return
    error = MissingContentError.from_findings(
        Finding(
            image,
            f"neither the source nor the registry has its {missing_content}",
            "Use a bundle or archive that contains the whole image.",
            code="image-content-missing",
        )
        for image, missing_content in sorted(missing_content_by_image.items())
    )
    error.missing_digests = frozenset(blob.descriptor.digest for blob in unavailable_blobs)
    raise error
