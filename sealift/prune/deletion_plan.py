"""The manifests that a prune deletes: their selection, presentation and deletion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sealift.core.formatting import format_count, format_size
from sealift.core.worker_pool import WorkerPool
from sealift.mirror.naming import Mirror
from sealift.oci import RegistryClient
from sealift.prune.records import RecordedImage, get_mirror_repository
from sealift.prune.references import ImageReferences
from sealift.prune.registry_api import delete_manifest
from sealift.prune.selection import RepositoryContent, select_unused_manifests


@dataclass(frozen=True)
class UnusedImage:
    """A mirrored image of which at least one manifest is deleted.

    Attributes:
        repository: The repository's name, with the host.
        digest: The digest of the root manifest.
        tags: The upstream tags with which the image was mirrored. They may have moved since.
        byte_count: The size of the content that no remaining image has.
    """

    repository: str
    digest: str
    tags: list[str]
    byte_count: int


@dataclass(frozen=True)
class DeletionPlan:
    """What a prune of `mirror` deletes.

    Attributes:
        mirror: The mirror, as this host addresses it.
        images: The unused images, sorted.
        digests_by_path: The manifests in the order of deletion, by repository relative to the mirror's URL.
        byte_count: The size of the content that no remaining image has. A shared layer counts once.
    """

    mirror: Mirror
    images: list[UnusedImage]
    digests_by_path: dict[str, list[str]]
    byte_count: int

    def list_manifests(self) -> list[str]:
        """Return the address of each manifest, in the order of deletion."""
        return [
            *(f"{self.mirror.url}/{path}@{digest}" for digest in digests)
            for path, digests in self.digests_by_path.items()
        ]

    def format_text(self) -> str:
        """Return one line for each image, and the total."""
        if not self.images:
            return f"{self.mirror.url} has no unused image that this project has recorded as mirrored."
        lines = [
            f"{format_size(image.byte_count):>9}  {image.repository}@{image.digest}  {', '.join(image.tags)}".rstrip()
            for image in self.images
        ]
        total = f"{format_count(len(self.images), 'unused image')}, {format_size(self.byte_count)} in total."
        return "\n".join([*lines, total])

    def to_json(self) -> dict[str, Any]:
        """Return the plan as `--json` prints it. The keys are a released format."""
        images = [
            {"repository": image.repository, "digest": image.digest, "tags": image.tags, "bytes": image.byte_count}
            for image in self.images
        ]
        manifests = self.list_manifests()
        return {"mirror": self.mirror.url, "images": images, "manifests": manifests, "bytes": self.byte_count}


def create_deletion_plan(
    client: RegistryClient, mirror: Mirror, recorded_images: Iterable[RecordedImage], references: ImageReferences
) -> DeletionPlan:
    """Return the plan that deletes those of `recorded_images` that `references` do not need. Nothing is written."""
    images_by_path: dict[str, set[RecordedImage]] = defaultdict(set)
    for image in recorded_images:
        images_by_path[image.path].add(image)
    paths = sorted(images_by_path)

    def read_content(path: str) -> RepositoryContent:
        return RepositoryContent.read(get_mirror_repository(client, mirror, path), images_by_path[path])

    with WorkerPool() as pool:
        contents = dict(zip(paths, pool.map(read_content, paths), strict=True))

    digests_by_path = {}
    kept_blobs: set[str] = set()
    for path, content in contents.items():
        unused_digests = select_unused_manifests(content, images_by_path[path], references)
        kept_blobs.update(content.get_blob_sizes(content.manifests.keys() - unused_digests))
        if unused_digests:
            digests_by_path[path] = unused_digests

    unused_images = []
    freed_sizes: dict[str, int] = {}
    for path, unused_digests in digests_by_path.items():
        content = contents[path]
        for digest, images in _group_by_digest(images_by_path[path]).items():
            image_digests = content.list_descendants({*image.digests for image in images})
            if deleted_digests := image_digests.intersection(unused_digests):
                blob_sizes = content.get_blob_sizes(deleted_digests)
                sizes = {blob: size for blob, size in blob_sizes.items() if blob not in kept_blobs}
                tags = sorted({image.tag for image in images if image.tag})
                unused_images.append(UnusedImage(f"{mirror.url}/{path}", digest, tags, sum(sizes.values())))
                freed_sizes |= sizes
    return DeletionPlan(mirror, unused_images, digests_by_path, sum(freed_sizes.values()))


def delete_manifests(client: RegistryClient, plan: DeletionPlan) -> Iterator[str]:
    """Delete the manifests of `plan`, and yield the address of each. Stop at the first error."""
    for path, digests in plan.digests_by_path.items():
        repository = get_mirror_repository(client, plan.mirror, path, push=True)
        for digest in digests:
            delete_manifest(repository, digest)
            yield f"{plan.mirror.url}/{path}@{digest}"


def _group_by_digest(images: Iterable[RecordedImage]) -> dict[str, list[RecordedImage]]:
    images_by_digest = defaultdict(list)
    for image in sorted(images, key=lambda image: image.digest):
        images_by_digest[image.digest].append(image)
    return images_by_digest
