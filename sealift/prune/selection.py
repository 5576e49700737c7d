"""Decides which manifests of one repository can be deleted, by marking all that a reference can reach."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Self

from sealift.oci import NotFoundError, get_permanent_tag
from sealift.oci.manifest import Manifest
from sealift.oci.registry.repository import Repository, get_referrers_tag
from sealift.prune.records import RecordedImage
from sealift.prune.references import ImageReferences
from sealift.prune.registry_api import list_tags


@dataclass(frozen=True)
class RepositoryContent:
    """The tagged and the recorded manifests of a repository, with all manifests below them."""

    digests_by_tag: dict[str, str]
    manifests: dict[str, Manifest]

    @classmethod
    def read(cls, repository: Repository, images: Iterable[RecordedImage]) -> Self:
        """Read `repository`, in which `images` were mirrored. Any failure other than a missing manifest is raised."""
        digests_by_tag = {tag: digest for tag in list_tags(repository) if (digest := repository.resolve_digest(tag))}
        manifests: dict[str, Manifest] = {}
        pending_digests = {*digests_by_tag.values(), *(digest for image in images for digest in image.digests)}
        while pending_digests:
            digest = pending_digests.pop()
            try:
                manifests[digest] = repository.get_manifest(digest)
            except NotFoundError:
                continue
            pending_digests.update(child.digest for child in manifests[digest].children)
            pending_digests -= manifests.keys()
        return cls(digests_by_tag, manifests)

    def get_blob_sizes(self, digests: Iterable[str]) -> dict[str, int]:
        """Return the size of each of the manifests `digests`, and of their configs and layers, by digest."""
        manifests = [self.manifests[digest] for digest in digests]
        manifest_sizes = {manifest.digest: len(manifest.raw) for manifest in manifests}
        return manifest_sizes | {blob.digest: blob.size for manifest in manifests for blob in manifest.blobs}

    def list_descendants(self, digests: Iterable[str]) -> set[str]:
        """Return those of `digests` that exist, and all manifests below them."""
        return _find_reachable(digests, self.map_children()) & self.manifests.keys()

    def map_children(self) -> dict[str, set[str]]:
        """Return the digests that each manifest lists."""
        return {digest: {child.digest for child in manifest.children} for digest, manifest in self.manifests.items()}


def select_unused_manifests(
    content: RepositoryContent, images: Collection[RecordedImage], references: ImageReferences
) -> list[str]:
    """Return the digests to delete, each index before its children. `images` are all records of one repository.

    A manifest is kept if it is not part of `images`, has a tag that sealift did not write, is in `references`, or is a
    child or an attachment of a manifest that is kept.
    """
    recorded_digests = content.list_descendants(digest for image in images for digest in image.digests)
    dependencies: dict[str, set[str]] = defaultdict(set, content.map_children())
    written_tags: set[tuple[str | None, str]] = set()
    for image in images:
        written_tags |= {(image.tag, image.digest), (get_permanent_tag(image.digest), image.digest)}
        for attachment in image.attachments:
            digest = attachment.digest
            written_tags |= {(attachment.tag, digest), (get_permanent_tag(digest), digest)}
            # The subject of an attachment can be the upstream index, of which the mirror has a filtered copy.
            dependencies[image.digest].add(digest)
            dependencies[attachment.subject].add(digest)
            index_tag = get_referrers_tag(attachment.subject)
            index_digest = content.digests_by_tag.get(index_tag, "")
            index = content.manifests.get(index_digest)
            if index and index.children and all(child.digest in recorded_digests for child in index.children):
                recorded_digests.add(index_digest)
                written_tags.add((index_tag, index_digest))
                dependencies[digest].add(index_digest)

    kept_roots = (content.manifests.keys() - recorded_digests) | (references.digests & content.manifests.keys())
    repository_path = next(iter(images)).path
    for tag, digest in content.digests_by_tag.items():
        if (tag, digest) not in written_tags or references.has_tag(repository_path, tag):
            kept_roots.add(digest)
    for image in images:
        # Without its permanent tag, an image was pruned and then pushed again by another tool.
        if image.digest in content.manifests and get_permanent_tag(image.digest) not in content.digests_by_tag:
            kept_roots.add(image.digest)
    unused_digests = recorded_digests - _find_reachable(kept_roots, dependencies)
    children_first = list(TopologicalSorter(dict(sorted(content.map_children().items()))).static_order())
    return [digest for digest in reversed(children_first) if digest in unused_digests]


def _find_reachable(roots: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    reached_digests = set(roots)
    pending_digests = list(reached_digests)
    while pending_digests:
        new_digests = edges.get(pending_digests.pop(), set()) - reached_digests
        reached_digests |= new_digests
        pending_digests += new_digests
    return reached_digests
