"""The workflow of `sealift lock`: find every image that the contents need, pin it, and write the lock."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

from sealift.charts.resolver import ChartResolver
from sealift.core.errors import SealiftError, raise_if_findings
from sealift.core.filesystem import compute_checksum
from sealift.knative.config_validation import validate_knative_contents
from sealift.lockfile.model import PLATFORM_STEPS, ImageDiscovery, Lock, LockedImage, LockRequest
from sealift.lockfile.vendor import VENDOR_DIRECTORY_NAME, VendorDirectory
from sealift.lockfile.writer import write_lock
from sealift.oci import Pin, Reference
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.image_pinner import ImagePinner
from sealift.project.image_sources import open_image_sources
from sealift.project.lock_request import RequestedImage, build_lock_request, list_requested_images
from sealift.project.shared_pins import find_shared_pins
from sealift.project.validation import validate_contents
from sealift.workloads.image_policy import DISCOVERY_VERSION
lazy from sealift.project.release_resolver import ReleaseResolver


def resolve_and_write_lock(
    directory: ContentsDirectory,
    *,
    update_all: bool = False,
    update_images: Collection[str] = (),
) -> Lock:
    """Write the lock and `vendor/` of `directory`, and return the new lock. `directory` itself is not changed.

    An image that is already locked keeps its digest, unless `update_images` names it (with or without its tag).
    An image that is new to this lock gets the digest that other contents of the project have for its tag.
    With `update_all` the existing lock is not read, so every chart and image, and the kit, are pinned again.

    Raises:
        SealiftError: A file is invalid, or a release, a chart or an image is unavailable. Nothing is written.
    """
    if directory.contents.knative:
        raise_if_findings(validate_knative_contents(directory.document, directory.contents.knative))
    previous_lock = directory.lock if directory.has_lock and not update_all else None
    retained_pins = _select_retained_pins(previous_lock, update_images) if previous_lock else {}
    previous_vendor = directory.vendor if previous_lock else None
    chart_resolver = ChartResolver(directory.contents.sources.registries, previous_lock, previous_vendor)
    charts = chart_resolver.resolve_charts(directory.chart_inputs)
    directory = directory.with_charts(charts)
    requested_images = list_requested_images(directory)
    request = build_lock_request(directory)
    # Opening the store imports the HTTP client, which an unchanged lock does not need.
    get_store = cache(lambda: open_image_sources(directory))
    if any(entry.archive for entry in directory.contents.images):
        get_store()  # Reports an unreadable archive, even if its image keeps its pin.
    shared_pins = {} if update_all else find_shared_pins(directory)
    previous_sources = previous_lock.pins.keys() if previous_lock else set()
    pinner = ImagePinner(
        get_store,
        request.platforms,
        retained_pins=retained_pins,
        previous_platforms=previous_lock.request.platforms if previous_lock else [],
        shared_pins={source: shared for source, shared in shared_pins.items() if source not in previous_sources},
    )

    # Reusing the releases needs no network, so an image can be dropped from the lock without internet access.
    if previous_lock and _can_reuse_releases(directory, request, retained_pins):
        release_lock, vendored_files = _reuse_releases(directory, pinner)
    else:
        release_lock, vendored_files = _resolve_releases(directory, request, pinner)
    vendor = VendorDirectory(directory.path / VENDOR_DIRECTORY_NAME, release_lock.vendor, vendored_files)
    raise_if_findings(validate_contents(directory, release_lock, vendor))

    discovery = pinner.pin_discovered_images(requested_images, previous_lock.discovery if previous_lock else None)
    kit = previous_lock.kit if previous_lock else {}
    vendored_files = vendored_files | {chart.locked.file_name: chart.content for chart in charts.values()}
    lock = Lock(
        request=request,
        serving=release_lock.serving,
        eventing=release_lock.eventing,
        charts=[charts[name].locked for name in sorted(charts)],
        vendor=_compute_checksums(vendored_files),
        discovery=discovery,
        images=_list_required_images(pinner, request),
        kit=kit,
    )
    write_lock(directory.path, lock, vendored_files)
    return lock


def find_locked_sources(lock: Lock, image: str) -> set[str]:
    """Return the sources in `lock` that `image` names, with or without a tag."""
    name = str(Reference.parse(image))
    return {source for source, pin in lock.pins.items() if name in (source, pin.reference.name)}


def _list_required_images(pinner: ImagePinner, request: LockRequest) -> list[LockedImage]:
    """Return the pinned images, without those of an existing operator, which were pinned only to read manifests."""
    images = pinner.list_locked_images()
    if not request.existing_operator:
        return images
    return [image for image in images if any(use.step != "operator" for use in image.uses)]


def _select_retained_pins(lock: Lock, update_images: Collection[str]) -> dict[str, Pin]:
    """Return the pins of `lock` that `update_images` does not name. Raise if it names an image that is not locked."""
    updated_sources = set()
    for image in update_images:
        matching_sources = find_locked_sources(lock, image)
        if not matching_sources:
            hint = "`sealift images` lists the locked images."
            raise SealiftError(image, "the lock has no such image", hint, code="image-not-locked")
        updated_sources |= matching_sources
    return {source: pin for source, pin in lock.pins.items() if source not in updated_sources}


def _can_reuse_releases(directory: ContentsDirectory, request: LockRequest, retained_pins: dict[str, Pin]) -> bool:
    """Return whether the existing lock has the requested releases, with all their pins and vendored files."""
    lock = directory.lock
    release_sources = {pin.source for use, pin in lock.list_uses(*PLATFORM_STEPS) if use.via != "contents"}
    has_releases = lock.request == request and release_sources <= retained_pins.keys()
    return has_releases and _get_release_vendor(directory).is_intact()


def _get_release_vendor(directory: ContentsDirectory) -> VendorDirectory:
    """Return the vendored files of the existing lock, apart from the rendered charts."""
    chart_file_names = {chart.file_name for chart in directory.lock.charts}
    checksums = {name: checksum for name, checksum in directory.lock.vendor.items() if name not in chart_file_names}
    return replace(directory.vendor, checksums=checksums)


def _reuse_releases(directory: ContentsDirectory, pinner: ImagePinner) -> tuple[Lock, dict[str, bytes]]:
    """Return the existing lock without the images that users' files name, and its vendored files."""
    lock = directory.lock
    vendor = _get_release_vendor(directory)
    vendored_files = {name: vendor.read_file(name) for name in vendor.checksums}
    pinner.pin_images(
        RequestedImage(use, image.pin.source) for image in lock.images for use in image.uses if use.via != "contents"
    )
    release_lock = Lock(
        request=lock.request,
        serving=lock.serving,
        eventing=lock.eventing,
        vendor=_compute_checksums(vendored_files),
        discovery=ImageDiscovery(version=DISCOVERY_VERSION),
        images=pinner.list_locked_images(),
    )
    return release_lock, vendored_files


def _resolve_releases(
    directory: ContentsDirectory, request: LockRequest, pinner: ImagePinner
) -> tuple[Lock, dict[str, bytes]]:
    """Download the releases. Return a lock without the images that users' files name, and its vendored files."""
    resolver = ReleaseResolver(directory, request, pinner)
    resolver.resolve_releases()
    release_lock = Lock(
        request=request,
        serving=resolver.components.get("serving"),
        eventing=resolver.components.get("eventing"),
        vendor=_compute_checksums(resolver.vendored_files),
        discovery=ImageDiscovery(version=DISCOVERY_VERSION),
        images=pinner.list_locked_images(),
    )
    return release_lock, resolver.vendored_files


def _compute_checksums(files: dict[str, bytes]) -> dict[str, str]:
    return {name: compute_checksum(files[name]) for name in sorted(files)}
