"""The selection of the stores from which an image is read."""

from collections.abc import Iterable, Mapping, Sequence

from sealift.oci.errors import NotFoundError
from sealift.oci.manifest import Chunks, Descriptor, Manifest
from sealift.oci.reference import Reference
from sealift.oci.store import Attachment, ImageStore
lazy from sealift.oci.archive.reader import Archive


class ImageSourceRouter:
    """An `ImageStore` that reads each image from the first of its selected stores that has the content.

    An image in `routes` is read only from the stores that it maps to. An image that one of `archives` lists is read
    only from archives, so the name of an in-house image is never sent to a registry. Any other image is read from
    `archives`, then from `registries`.
    """

    def __init__(
        self,
        archives: Iterable[Archive] = (),
        registries: Iterable[ImageStore] = (),
        *,
        routes: Mapping[Reference, Sequence[ImageStore]] = frozendict(),
    ) -> None:
        self._archives = tuple(archives)
        self._registries = tuple(registries)
        self._routes = routes

    @staticmethod
    def merge(routers: Iterable[ImageSourceRouter]) -> ImageSourceRouter:
        """Return one router with the archives, registries and routes of all `routers`, in their order."""
        routers = list(routers)
        return ImageSourceRouter(
            [*router._archives for router in routers],
            [*router._registries for router in routers],
            routes={**router._routes for router in reversed(routers)},
        )

    def select_stores(self, image: Reference) -> Sequence[ImageStore]:
        """Return the stores from which `image` is read, in order of preference."""
        if image in self._routes:
            return self._routes[image]
        if self._registries and not any(archive.lists_image(image) for archive in self._archives):
            return (*self._archives, *self._registries)
        return self._archives

    def get_manifest(self, image: Reference, digest: str | None = None) -> Manifest:
        """Return the manifest from the first store that has it, or raise the last store's `NotFoundError`."""
        last_error = NotFoundError(image, "no image source is configured", code="no-image-source")
        for store in self.select_stores(image):
            try:
                return store.get_manifest(image, digest)
            except NotFoundError as error:
                last_error = error
        raise last_error

    def read_blob(self, image: Reference, descriptor: Descriptor, start: int = 0) -> Chunks:
        """Return the blob from the first store in which it is not known to be missing."""
        for store in self.select_stores(image):
            if not store.is_missing(image, descriptor):
                return store.read_blob(image, descriptor, start)
        raise NotFoundError(image, f"no image source contains blob {descriptor.digest}", code="blob-not-found")

    def list_attachments(self, image: Reference, subject: str) -> list[Attachment]:
        """Return the attachments of `subject` from all selected stores."""
        return [*store.list_attachments(image, subject) for store in self.select_stores(image)]

    def is_missing(self, image: Reference, descriptor: Descriptor) -> bool:
        """Return whether the content is missing from all selected stores."""
        return all(store.is_missing(image, descriptor) for store in self.select_stores(image))
