"""The only mapping from the name of a source image to its name in the private registry."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sealift.core.errors import Finding
from sealift.oci.reference import Reference

_MAX_FLATTENED_PATH_LENGTH = 100
_NAME_HASH_LENGTH = 8


@dataclass(frozen=True, slots=True)
class Mirror:
    """A registry address with its naming scheme.

    Attributes:
        url: `host[:port][/prefix]`, as `oci.parse_registry_url` returns it.
        flatten: Whether each image has one path segment below the prefix.
    """

    url: str
    flatten: bool = False

    @property
    def host(self) -> str:
        """`host[:port]`, without the prefix."""
        return self.url.partition("/")[0]

    def get_destination(self, source: Reference) -> Reference:
        """Map `gcr.io/a/b` to `<url>/a/b`, or if flattened to `<url>/a-b-<8 hex>`. The tag and digest are kept."""
        path = _flatten_path(source) if self.flatten else source.repository
        host, _, prefix = self.url.partition("/")
        return replace(source, registry=host, repository=f"{prefix}/{path}" if prefix else path)

    def find_collisions(self, sources: Iterable[Reference]) -> list[Finding]:
        """Return a finding for each destination repository to which several source repositories map."""
        source_names_by_destination: dict[str, set[str]] = defaultdict(set)
        for source in sources:
            source_names_by_destination[self.get_destination(source).name].add(source.name)
        return [
            Finding(
                destination,
                f"{' and '.join(sorted(source_names))} would share this repository",
                "Use one registry for both images, or set `flatten`, which gives each source a distinct name.",
                code="mirror-name-collision",
            )
            for destination, source_names in sorted(source_names_by_destination.items())
            if len(source_names) > 1
        ]


def _flatten_path(source: Reference) -> str:
    """The hash distinguishes `a/b-c`, `a-b/c`, and the same path in another registry."""
    joined_path = source.repository.replace("/", "-")
    readable_path = joined_path[-_MAX_FLATTENED_PATH_LENGTH:].lstrip("._-")
    name_hash = hashlib.sha256(source.name.encode()).hexdigest()[:_NAME_HASH_LENGTH]
    return f"{readable_path}-{name_hash}"
