"""The baseline of an incremental bundle (`--since`): the content that the air-gapped host already has."""

import tarfile
from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sealift.bundle.reader import Bundle
from sealift.bundle.sidecar_files import is_part_name
from sealift.core.yaml_loader import read_single_document
from sealift.lockfile.model import Lock
from sealift.oci import Pin


@dataclass(frozen=True)
class BundleBaseline:
    """The blobs and kit files that a new bundle omits. The default is empty, for a complete bundle.

    Attributes:
        bundle_by_digest: For each digest, the name of the base bundle that contains it.
    """

    bundle_by_digest: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_path(cls, path: Path, pins: Iterable[Pin]) -> Self:
        """Read the baseline from `path`, an earlier bundle or its lock, for a new bundle of the images `pins`.

        A blob counts only if it was pushed to a repository that `pins` still use, because a push looks for existing
        blobs only in those repositories.
        """
        origin_by_digest: dict[str, str] = {}
        if _is_lock_file(path):
            lock = Lock.from_versioned_document(read_single_document(path))
            base_name = f"the bundle made from the lock {path.name}"
            base_blobs = group_blobs_by_repository(lock.pins.values())
            digests = [*kit_files.values() for kit_files in lock.kit.values()]
        else:
            base = Bundle.open(path)
            base_name = base.path.name
            base_blobs = base.manifest.blobs
            digests = list(base.manifest.kit.files.values()) if base.manifest.kit else []
            for origin_name, omitted_digests in base.manifest.elsewhere.items():  # The base is incremental too.
                origin_by_digest |= dict.fromkeys(omitted_digests, origin_name)

        for repository in group_blobs_by_repository(pins):
            digests += base_blobs.get(repository, ())
        return cls({digest: origin_by_digest.get(digest, base_name) for digest in digests})

    @property
    def digests(self) -> Set[str]:
        """The digests to omit."""
        return self.bundle_by_digest.keys()

    def group_by_bundle(self, digests: Set[str]) -> dict[str, list[str]]:
        """Return those of `digests` that are in the baseline, sorted, by the name of the bundle that contains them."""
        digests_by_bundle = defaultdict(list)
        for digest in sorted(digests & self.digests):
            digests_by_bundle[self.bundle_by_digest[digest]].append(digest)
        return dict(digests_by_bundle)


def group_blobs_by_repository(pins: Iterable[Pin]) -> dict[str, list[str]]:
    """Return the sorted digests of the manifests and blobs of `pins`, by source repository."""
    digests_by_repository: dict[str, set[str]] = defaultdict(set)
    for pin in pins:
        digests_by_repository[pin.reference.name].update(pin.blobs)
    return {repository: sorted(digests) for repository, digests in digests_by_repository.items()}


def _is_lock_file(path: Path) -> bool:
    """Return whether `path` is a lock and not a bundle. A lock may have any name, or be a pipe from `git show`."""
    if path.is_file() and not is_part_name(path.name):
        with path.open("rb") as file:
            return b"ustar" not in file.read(tarfile.BLOCKSIZE)
    return path.is_fifo() or path.suffix.lower() in (".yaml", ".yml")
