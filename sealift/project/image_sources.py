"""The archives and registries from which the images of a contents directory are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sealift import oci
from sealift.project.contents_directory import ContentsDirectory


@dataclass(frozen=True)
class ImageSources:
    """Where the images of one contents directory come from.

    Attributes:
        archives: The path of each image archive, and the name of the image in it.
        registry_redirects: For a registry's name, the URL that serves it.
    """

    archives: list[tuple[Path, str]]
    registry_redirects: dict[str, str]

    @classmethod
    def from_directory(cls, directory: ContentsDirectory) -> Self:
        """Return the sources that the contents of `directory` declare. No file is opened."""
        contents = directory.contents
        archives = [(directory.path / entry.archive, entry.image) for entry in contents.images if entry.archive]
        return cls(archives, contents.sources.registries)

    def open_store(self) -> oci.ImageSourceRouter:
        """Return a store that reads an image from its archive if it has one, and otherwise from its registry."""
        archive_stores = [oci.open_archive(path, oci.Reference.parse(image)) for path, image in self.archives]
        return oci.ImageSourceRouter(archive_stores, [oci.RegistryClient(redirects=self.registry_redirects)])


def open_image_sources(directory: ContentsDirectory) -> oci.ImageSourceRouter:
    """Return a store for the archives and registries that the contents of `directory` declare."""
    return ImageSources.from_directory(directory).open_store()
