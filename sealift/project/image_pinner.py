"""Resolves image names to digests concurrently, and records where each image is used."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
lazy from concurrent.futures import ThreadPoolExecutor

from sealift import oci
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.scheduling import select_required_platforms
from sealift.lockfile.model import ImageDiscovery, ImageUse, LockedImage, sort_uses
from sealift.oci import Pin, Reference
from sealift.oci.errors import AccessDeniedError, AuthenticationError, NotFoundError
from sealift.project.image_selector import SECRET_IMAGE_DESCRIPTION, format_ignore_hint
from sealift.project.lock_request import RequestedImage
from sealift.project.shared_pins import SharedPin
from sealift.workloads.image_policy import DISCOVERY_VERSION

_MAX_CONCURRENT_RESOLUTIONS = 16
# Most registries answer 401 or 403 for a repository that does not exist.
_ABSENT_IMAGE_ERRORS = (NotFoundError, AuthenticationError, AccessDeniedError)


class ImagePinner:
    """Collects the images of a new lock.

    Args:
        get_store: Returns the store in which images are resolved. It is not called if every pin is retained.
        platforms: The platforms to pin, or `["all"]`.
        retained_pins: The pins of the previous lock that must keep their upstream digest, by source.
        previous_platforms: The platforms for which `retained_pins` were resolved.
        shared_pins: The pins of other contents, for the sources that `retained_pins` lacks.
    """

    def __init__(
        self,
        get_store: Callable[[], oci.ImageStore],
        platforms: list[str],
        *,
        retained_pins: Mapping[str, Pin],
        previous_platforms: list[str],
        shared_pins: Mapping[str, SharedPin] | None = None,
    ) -> None:
        self.get_store = get_store
        self.pins: dict[str, Pin] = {}
        self._platforms = platforms
        shared_pins = shared_pins or {}
        self._retained_pins = {source: shared.pin for source, shared in shared_pins.items()} | dict(retained_pins)
        self._retained_platforms = {source: shared.platforms for source, shared in shared_pins.items()}
        self._retained_platforms |= dict.fromkeys(retained_pins, previous_platforms)
        self._uses: defaultdict[str, set[ImageUse]] = defaultdict(set)
        self._pod_specs: defaultdict[str, list[KubernetesObject | None]] = defaultdict(list)

    def pin_images(self, images: Iterable[RequestedImage]) -> None:
        """Add `images` to `pins`. Raise one `SealiftError` for all that cannot be resolved."""
        self.pin_discovered_images(images, None)

    def pin_discovered_images(
        self, images: Iterable[RequestedImage], previous: ImageDiscovery | None
    ) -> ImageDiscovery:
        """Add `images` to `pins`, and return the record of the optional ones that do not exist.

        An optional image that `previous` records is not looked up again.

        Raises:
            SealiftError: With a finding for each other image that cannot be resolved.
        """
        images_by_source: defaultdict[str, list[RequestedImage]] = defaultdict(list)
        for image in images:
            self._uses[image.source].add(image.use)
            self._pod_specs[image.source].append(image.pod_spec)
            images_by_source[image.source].append(image)
            if self._retained_platforms.get(image.source) == self._platforms:
                self.pins[image.source] = self._retained_pins[image.source]
        new_sources = images_by_source.keys() - self.pins.keys()
        optional_sources = {
            source for source in new_sources if all(image.is_optional for image in images_by_source[source])
        }
        not_images = optional_sources.intersection(previous.not_images if previous else ())
        findings: list[Finding] = []
        for source, error in self._resolve_pins(sorted(new_sources - not_images)).items():
            if source in optional_sources and isinstance(error, _ABSENT_IMAGE_ERRORS):
                not_images.add(source)
            else:
                findings += _describe_failure(error, images_by_source[source][-1])
        raise_if_findings(findings)
        return ImageDiscovery(version=DISCOVERY_VERSION, not_images=sorted(not_images))

    def list_locked_images(self) -> list[LockedImage]:
        """Return the images that are pinned so far, in the order of the lock file."""
        return [LockedImage(pin=self.pins[source], uses=sort_uses(self._uses[source])) for source in sorted(self.pins)]

    def _resolve_pins(self, sources: list[str]) -> dict[str, SealiftError]:
        """Add `sources` to `pins`, and return the error of each that cannot be resolved."""
        if not sources:
            return {}
        store = self.get_store()
        errors = {}
        with ThreadPoolExecutor(_MAX_CONCURRENT_RESOLUTIONS) as executor:
            futures = {source: executor.submit(self._resolve_pin, store, source) for source in sources}
            for source, future in futures.items():
                try:
                    self.pins[source] = future.result()
                except SealiftError as error:
                    errors[source] = error
        return errors

    def _resolve_pin(self, store: oci.ImageStore, source: str) -> Pin:
        reference = Reference.parse(source)
        if retained_pin := self._retained_pins.get(source):
            # Other platforms of an image that is already locked come from the same upstream index.
            reference = reference.with_digest(retained_pin.upstream)
        platforms = None if self._platforms == ["all"] else self._platforms
        try:
            pin = oci.resolve_image(store, reference, platforms)
        except SealiftError as error:
            required_platforms = select_required_platforms(self._pod_specs[source], platforms or [])
            if error.code != "platform-not-found" or required_platforms in ([], platforms):
                raise
            # The image's pods are confined to some of the platforms.
            pin = oci.resolve_image(store, reference, required_platforms)
        return replace(pin, source=source)


def _describe_failure(error: SealiftError, image: RequestedImage) -> Iterator[Finding]:
    """Yield the findings of `error` at the field that names `image`, without any value of a Secret."""
    ignore_hint = format_ignore_hint(image.mention.image, is_secret=image.is_secret) if image.mention else ""
    if image.is_secret:
        hint = f"Check its name and tag, and the credentials for its registry. {ignore_hint}"
        yield Finding(image.location, f"{SECRET_IMAGE_DESCRIPTION} cannot be resolved", hint, code=error.code)
        return
    for finding in error.findings:
        location = f"{image.location}: {finding.location}" if image.location else finding.location
        yield replace(finding, location=location, hint=f"{finding.hint} {ignore_hint}".strip())
