"""Copies pinned images into a registry.

The unit of work is the blob: each is uploaded once, the largest first, and then mounted into the other repositories
that need it. A manifest is written as soon as its last blob is present.

Signatures, attestations and SBOMs follow once all images are served, because some registries require the subject. No
pod needs them, so one that cannot be pushed is a note in the summary and not an error.
"""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sealift.core.errors import Finding, raise_if_findings
from sealift.core.formatting import format_count, format_size
from sealift.core.worker_pool import WorkerPool
from sealift.http.errors import HttpError, ServerUnreachableError
from sealift.oci.errors import AccessDeniedError, CorruptContentError, NotFoundError, OciError
from sealift.oci.manifest import Chunks, verify_chunks
from sealift.oci.progress import BlobTotals, ProgressCallback, ProgressTracker, PushSummary, ignore_progress
from sealift.oci.reference import Reference
from sealift.oci.registry.blob_upload import upload_blob
from sealift.oci.registry.client import RegistryClient
from sealift.oci.registry.image_status import (
    DestinationMapper,
    TargetManifest,
    assign_contested_tags,
    query_attachments,
    query_images,
    select_writable_tags,
)
from sealift.oci.registry.push_plan import PushPlan, RequiredBlob, create_push_plan, find_unavailable_blobs
from sealift.oci.registry.repository import Repository
from sealift.oci.registry.upload_session import cancel_upload_session, mount_blob, start_upload_session
from sealift.oci.resolver import Pin, get_pinned_manifests
from sealift.oci.router import ImageSourceRouter
from sealift.oci.store import UNKNOWN_DIGEST, ImageStore

_HIGHEST_PRIORITY = math.inf  # Mounts and manifests are small requests that complete images.
_MISSING_CONTENT_REASON = "neither the source nor the registry has its content"


def push_images(
    pins: Iterable[Pin],
    source: ImageStore | None,
    registry: RegistryClient,
    get_destination: DestinationMapper,
    *,
    progress: ProgressCallback = ignore_progress,
    stop: threading.Event | None = None,
    nearby: Iterable[Reference] = (),
) -> PushSummary:
    """Make `registry` serve every pin. All predictable failures are raised before the first blob is uploaded.

    Args:
        pins: The images to push.
        source: The store to read from. With None, all content must already be in `registry`.
        registry: The target.
        get_destination: Maps the name of a source image to its name in `registry`.
        progress: Receives the progress of the uploads.
        stop: An event that cancels the call with `TransferCancelledError`.
        nearby: More source images, whose repositories in `registry` can have blobs that `source` does not have.

    Raises:
        SealiftError: If a tag points to an image that sealift did not push.
        MissingContentError: If content of an image is in neither `source` nor `registry`.
        AccessDeniedError: With one finding for each repository that rejects uploads.
    """
    start_time = time.monotonic()
    pins = list(pins)
    source = source or ImageSourceRouter()
    tracker = ProgressTracker(progress)
    with WorkerPool(stop, tracker.report) as pool:
        targets = query_images(pins, registry, get_destination, pool, push=True)
        assign_contested_tags(targets)
        raise_if_findings([*conflicts for conflicts in pool.map(select_writable_tags, targets)])
        candidate_repositories = [registry.get_repository(get_destination(image)) for image in nearby]
        plan = create_push_plan(targets, source, candidate_repositories, pool)
        executor = _PushExecutor(plan, source, pool, tracker)
        executor.open_sessions()
        executor.transfer_content()
        executor.report_blocked_tags(targets)
        attachments = query_attachments(pins, registry, get_destination, pool, push=True)
        executor.push_attachments(attachments, [*candidate_repositories, *plan.repositories.values()])
    tracker.report()
    return executor.create_summary(len(pins), time.monotonic() - start_time)


def push_missing_attachments(
    pins: Sequence[Pin],
    source: ImageStore | None,
    registry: RegistryClient,
    get_destination: DestinationMapper,
    *,
    stop: threading.Event | None = None,
) -> PushSummary:
    """As `push_images`, but only for the attachments of images that `registry` serves. No image's tag is moved."""
    start_time = time.monotonic()
    with WorkerPool(stop) as pool:
        empty_plan = PushPlan(pending_targets=[], blobs=[], repositories={}, served_blob_sizes=[])
        executor = _PushExecutor(empty_plan, source or ImageSourceRouter(), pool, ProgressTracker(ignore_progress))
        executor.push_attachments(query_attachments(pins, registry, get_destination, pool, push=True), ())
    return replace(executor.create_summary(len(pins), time.monotonic() - start_time), includes_images=False)


def check_content_available(
    pins: Iterable[Pin], source: ImageStore | None, registry: RegistryClient, get_destination: DestinationMapper
) -> None:
    """Raise `MissingContentError` if `push_images` would, without writing anything.

    No request is sent if `source` has all content.
    """
    pins = list(pins)
    source = source or ImageSourceRouter()
    incomplete_pins = [pin for pin in pins if not _has_complete_image(source, pin)]
    if not incomplete_pins:
        return
    with WorkerPool() as pool:
        targets = query_images(incomplete_pins, registry, get_destination, pool, push=False)
        candidate_repositories = [registry.get_repository(get_destination(pin.reference)) for pin in pins]
        create_push_plan(targets, source, candidate_repositories, pool)


def _has_complete_image(source: ImageStore, pin: Pin) -> bool:
    image = pin.reference
    if _reads_from_registry(source, image):
        return True  # A check would cost requests, and count toward the upstream's rate limit.
    try:
        manifests = get_pinned_manifests(source, pin)
    except NotFoundError:
        return False
    return not any(source.is_missing(image, blob) for manifest in manifests for blob in manifest.blobs)


def _reads_from_registry(source: ImageStore, image: Reference) -> bool:
    if isinstance(source, ImageSourceRouter):
        return any(_reads_from_registry(store, image) for store in source.select_stores(image))
    return isinstance(source, RegistryClient)


class _PushExecutor:
    """Performs the writes of a `PushPlan` on a worker pool, and records what was done."""

    def __init__(self, plan: PushPlan, source: ImageStore, pool: WorkerPool, tracker: ProgressTracker) -> None:
        self._plan = plan
        self._source = source
        self._pool = pool
        self._tracker = tracker
        self._unused_session_urls: dict[str, str] = {}  # By repository URL.
        self._pending_blob_counts = Counter(
            target for blob in plan.blobs for targets in blob.dependents.values() for target in targets
        )
        self._pending_blob_counts_lock = threading.Lock()
        self._changed_targets: list[TargetManifest] = []
        self._sent_sizes: list[int] = []
        self._mounted_sizes: list[int] = []
        self._present_sizes = list(plan.served_blob_sizes)
        self._notes: list[str] = []
        self._failed_attachments: list[tuple[TargetManifest, str]] = []  # With the reason.

    def open_sessions(self) -> None:
        """Open an upload session in each repository that needs a blob, so that all denials are reported together."""
        repository_urls: set[str] = set()
        for blob in self._plan.blobs:
            source_url = blob.source_repository.url if blob.source_repository else None
            repository_urls.update(url for url in blob.dependents if url != source_url)
        results = self._pool.map(self._try_open_session, sorted(repository_urls))
        if denials := [finding for finding in results if finding]:
            self._cancel_unused_sessions()
            raise AccessDeniedError.from_findings(denials)

    def transfer_content(self) -> None:
        """Upload or mount every blob, and write every manifest and tag."""
        # The list is complete before the first task starts, because tasks decrement the counts.
        ready_targets = [target for target in self._plan.pending_targets if not self._pending_blob_counts[target]]
        for target in ready_targets:
            self._pool.submit(partial(self._publish_manifest, target))
        for blob in sorted(self._plan.blobs, key=lambda blob: -blob.descriptor.size):
            if not blob.source_repository:
                progress_key = (self._get_first_repository(blob).url, blob.descriptor.digest)
                self._tracker.add_transfer(progress_key, blob.descriptor.size)
            priority = blob.descriptor.size * len(blob.dependents)  # Many images can wait for one small blob.
            self._pool.submit(partial(self._upload_and_mount_blob, blob), priority)
        self._pool.wait_until_idle()
        self._cancel_unused_sessions()

    def report_blocked_tags(self, targets: Iterable[TargetManifest]) -> None:
        """Add a note for each upstream tag that a new image did not get, because the tag's manifest is unreadable."""
        self._notes += [
            f"{target.repository.name}:{tag} is not moved, as the registry's policy hides its digest; "
            f"{target.digest} has the tag {target.permanent_tag}"
            for target in targets
            for tag, existing_digest in target.existing_digests.items()
            if existing_digest == UNKNOWN_DIGEST and not target.is_served
        ]

    def push_attachments(self, targets: Sequence[TargetManifest], mount_candidates: Iterable[Repository]) -> None:
        """Push the attachments `targets`, in their order within each repository, and record those that fail."""
        assign_contested_tags(targets)
        raise_if_findings([*conflicts for conflicts in self._pool.map(select_writable_tags, targets)])
        plan = create_push_plan(targets, self._source, mount_candidates, self._pool)
        targets_by_url: dict[str, list[TargetManifest]] = defaultdict(list)
        for target in plan.pending_targets:
            targets_by_url[target.repository.url].append(target)
        blobs_by_digest = {blob.descriptor.digest: blob for blob in plan.blobs}
        self._pool.map(partial(self._push_repository_attachments, blobs_by_digest), targets_by_url.values())

    def create_summary(self, image_count: int, elapsed_seconds: float) -> PushSummary:
        changed_sources = [pin.source for target in self._changed_targets for pin in target.pins]
        return PushSummary(
            image_count=image_count,
            changed=tuple(dict.fromkeys(changed_sources)),
            sent=BlobTotals.from_sizes(self._sent_sizes),
            mounted=BlobTotals.from_sizes(self._mounted_sizes),
            present=BlobTotals.from_sizes(self._present_sizes),
            elapsed_seconds=elapsed_seconds,
            notes=(*sorted(self._notes), *_describe_failed_attachments(self._failed_attachments)),
        )

    def _push_repository_attachments(
        self, blobs_by_digest: Mapping[str, RequiredBlob], targets: Iterable[TargetManifest]
    ) -> None:
        failed_digests: set[str] = set()
        for target in targets:
            if target.subject in failed_digests:
                reason = f"its subject {target.subject} was not pushed"
            else:
                reason = self._try_push_attachment(target, blobs_by_digest)
            if reason:
                failed_digests.add(target.digest)
                self._failed_attachments.append((target, reason))

    def _try_push_attachment(self, target: TargetManifest, blobs_by_digest: Mapping[str, RequiredBlob]) -> str:
        """Return the reason of a failure, or "". Raise if the source is corrupt or the registry is unreachable."""
        if not target.manifests:
            return _MISSING_CONTENT_REASON
        digests = [] if target.is_served else [blob.digest for manifest in target.manifests for blob in manifest.blobs]
        blobs = [blobs_by_digest[digest] for digest in dict.fromkeys(digests)]
        if find_unavailable_blobs(blobs, self._source):
            return _MISSING_CONTENT_REASON
        try:
            for blob in blobs:
                self._transfer_blob(blob, target.repository)
            self._publish_manifest(target)
        except CorruptContentError:
            raise
        except (OciError, HttpError) as error:
            if isinstance(error, ServerUnreachableError):  # HTTP 500 is a rejection if the registry still responds.
                target.repository.resolve_digest(target.pin.digest)
            return error.message
        return ""

    def _transfer_blob(self, blob: RequiredBlob, repository: Repository) -> None:
        if not blob.source_repository:
            self._upload_blob(blob, repository)
            blob.source_repository = repository
        elif blob.source_repository.url == repository.url:
            self._present_sizes.append(blob.descriptor.size)
        else:
            self._mount_or_upload_blob(blob, blob.source_repository, repository)

    def _try_open_session(self, repository_url: str) -> Finding | None:
        repository = self._plan.repositories[repository_url]
        try:
            self._unused_session_urls[repository_url] = start_upload_session(repository)
        except ServerUnreachableError:
            raise
        except (OciError, HttpError) as error:
            hint = (
                "Create the repository, and give this account push access. "
                "If the registry limits the depth of paths, set flatten."
            )
            return replace(error.findings[0], location=repository.name, hint=hint)
        return None

    def _cancel_unused_sessions(self) -> None:
        sessions = [(self._plan.repositories[url], session) for url, session in self._unused_session_urls.items()]
        self._pool.map(lambda session: cancel_upload_session(*session), sessions)

    def _get_first_repository(self, blob: RequiredBlob) -> Repository:
        return self._plan.repositories[next(iter(blob.dependents))]

    def _upload_and_mount_blob(self, blob: RequiredBlob) -> None:
        if not blob.source_repository:
            first_repository = self._get_first_repository(blob)
            self._upload_blob(blob, first_repository)
            blob.source_repository = first_repository
        elif blob.source_repository.url in blob.dependents:
            self._present_sizes.append(blob.descriptor.size)
        for repository_url in blob.dependents:
            repository = self._plan.repositories[repository_url]
            if repository_url == blob.source_repository.url:
                self._mark_blob_present(blob, repository)
            else:
                self._pool.submit(partial(self._transfer_and_mark_blob, blob, repository), _HIGHEST_PRIORITY)

    def _transfer_and_mark_blob(self, blob: RequiredBlob, repository: Repository) -> None:
        self._transfer_blob(blob, repository)
        self._mark_blob_present(blob, repository)

    def _mount_or_upload_blob(self, blob: RequiredBlob, source_repository: Repository, repository: Repository) -> None:
        result = mount_blob(repository, blob.descriptor, source_repository)
        if result.is_mounted:
            self._mounted_sizes.append(blob.descriptor.size)
        elif repository.has_blob(blob.descriptor):
            self._present_sizes.append(blob.descriptor.size)
            if result.session_url:
                cancel_upload_session(repository, result.session_url)
        else:
            self._upload_blob(blob, repository, result.session_url)

    def _upload_blob(self, blob: RequiredBlob, repository: Repository, session_url: str | None = None) -> None:
        descriptor = blob.descriptor
        progress_key = (repository.url, descriptor.digest)
        self._tracker.add_transfer(progress_key, descriptor.size)
        resumed_bytes = upload_blob(
            repository,
            descriptor,
            blob.image,
            open_blob=partial(self._open_verified_blob, blob),
            on_position=partial(self._tracker.update_position, progress_key),
            session_url=session_url or self._unused_session_urls.pop(repository.url, None),
        )
        self._tracker.update_position(progress_key, descriptor.size)
        self._sent_sizes.append(descriptor.size - resumed_bytes)
        if resumed_bytes:
            self._notes.append(f"{repository.name}: resumed an upload after {format_size(resumed_bytes)}")

    def _open_verified_blob(self, blob: RequiredBlob) -> Chunks:
        if blob.source_repository and self._source.is_missing(blob.image, blob.descriptor):
            chunks = blob.source_repository.read_blob(blob.descriptor)
        else:
            chunks = self._source.read_blob(blob.image, blob.descriptor)
        return verify_chunks(chunks, blob.descriptor, blob.image)

    def _mark_blob_present(self, blob: RequiredBlob, repository: Repository) -> None:
        """Schedule each manifest in `repository` for which `blob` was the last missing one."""
        for target in blob.dependents[repository.url]:
            with self._pending_blob_counts_lock:
                self._pending_blob_counts[target] -= 1
                is_ready = self._pending_blob_counts[target] == 0
            if is_ready:
                self._pool.submit(partial(self._publish_manifest, target), _HIGHEST_PRIORITY)

    def _publish_manifest(self, target: TargetManifest) -> None:
        is_new = not target.is_served
        if target.is_unreadable:  # The repository exists now, and can reveal tags that the first query could not read.
            for tag in (target.permanent_tag, *target.tags):
                target.query_version(tag)
            raise_if_findings(select_writable_tags(target))
        try:
            _put_manifests(target, is_new)
            written_tags = [tag for tag in target.tags if self._try_put_tag(target, tag)]
        except (OciError, HttpError) as error:
            findings = [
                replace(finding, location=target.pin.source, message=f"{finding.location}: {finding.message}")
                for finding in error.findings
            ]
            raise type(error).from_findings(findings) from error
        if is_new or written_tags:
            self._changed_targets.append(target)

    def _try_put_tag(self, target: TargetManifest, tag: str) -> bool:
        """Write `tag`. Return False, and add a note, if the tag exists and the registry does not let it move."""
        try:
            target.repository.put_manifest(target.manifests[-1], tag)
        except ServerUnreachableError:
            raise
        except OciError, HttpError:
            existing_digest = target.existing_digests.get(tag)
            if not existing_digest:
                raise
            self._notes.append(
                f"{target.repository.name}:{tag} stays at {existing_digest}, as the registry forbids moving it; "
                f"{target.digest} has the tag {target.permanent_tag}"
            )
            return False
        return True


def _describe_failed_attachments(failures: Iterable[tuple[TargetManifest, str]]) -> list[str]:
    """Return one line for each image, with the first reason."""
    reasons_by_source: dict[str, list[str]] = defaultdict(list)
    for target, reason in failures:
        reasons_by_source[target.pin.source].append(reason)
    return [
        f"{source}: {format_count(len(reasons), 'attachment')} not mirrored (signature, attestation or SBOM): "
        f"{reasons[0]}"
        for source, reasons in sorted(reasons_by_source.items())
    ]


def _put_manifests(target: TargetManifest, is_new: bool) -> None:
    """Write the missing children by digest, then the root under its permanent tag."""
    *manifests_to_put_by_digest, root = target.manifests
    if root.subject and is_new:
        manifests_to_put_by_digest.append(root)  # Only a write by digest updates the referrers index.
    for manifest in manifests_to_put_by_digest:
        if not target.has_version(manifest.digest):
            target.repository.put_manifest(manifest, manifest.digest)
    if not target.has_version(target.permanent_tag):
        target.repository.put_manifest(root, target.permanent_tag)
