"""The digests and tags that locks, records and live objects refer to."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sealift.cluster.client import ClusterClient
from sealift.core.errors import SealiftError
from sealift.oci.reference import DIGEST_PATTERN, Reference
from sealift.prune.records import RecordedImage

# A controller can have no pod now and start one later. ReplicaSets are omitted: a Deployment retains ten old ones.
_SCANNED_KINDS = (
    ("v1", "Pod"),
    ("serving.knative.dev/v1", "Revision"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
)


@dataclass
class ImageReferences:
    """What must remain in the mirror. Hosts and prefixes are ignored, because one registry can have several addresses.

    Attributes:
        digests: The referenced manifests, in any repository.
        tags: The last path segment and the tag of each reference by tag.
    """

    digests: set[str] = field(default_factory=set)
    tags: set[tuple[str, str]] = field(default_factory=set)

    def add_image(self, image: RecordedImage) -> None:
        """Add the manifests of `image`, and its tag, which `status` requires even if it has moved to another digest."""
        self.digests |= image.digests
        if image.tag:
            self.tags.add(_get_tag_key(image.path, image.tag))

    def add_cluster(self, client: ClusterClient) -> None:
        """Add each image that a string in a scanned object names, in any namespace. Raise if a list request fails."""
        for api_version, kind in _SCANNED_KINDS:
            if path := client.get_resource_path(api_version, kind):
                for live_object in client.iter_list_items(path):
                    self.add_object(live_object)

    def add_object(self, live_object: dict[str, object]) -> None:
        """Add the images in the spec and the status of `live_object`, including those in variables and arguments."""
        for text in _iter_strings([live_object.get("spec"), live_object.get("status")]):
            if digests := DIGEST_PATTERN.findall(text):
                self.digests.update(digests)
            elif "/" in text:
                with suppress(SealiftError):
                    reference = Reference.parse(text.rpartition("=")[2])
                    self.tags.add(_get_tag_key(reference.repository, reference.version))

    def has_tag(self, repository_path: str, tag: str) -> bool:
        """Return whether a reference can mean `tag` in the repository at `repository_path`."""
        return _get_tag_key(repository_path, tag) in self.tags


def _get_tag_key(repository_path: str, tag: str) -> tuple[str, str]:
    return repository_path.rpartition("/")[2], tag


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(child)
