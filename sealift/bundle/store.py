"""Reads images from one or more bundles."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sealift import oci
from sealift.bundle.reader import Bundle
from sealift.bundle.sidecar_files import strip_part_suffix
from sealift.core.errors import Finding, SealiftError
from sealift.core.formatting import sanitize_text


class BundleStore(oci.ImageSourceRouter):
    """An image store over `bundles`, which must not be empty."""

    def __init__(self, bundles: list[Bundle]) -> None:
        super().__init__(bundle.archive for bundle in bundles)
        self._bundles = bundles

    def find_unlisted_pins(self, pins: Iterable[oci.Pin]) -> list[Finding]:
        """Return a finding for each of `pins` that no bundle lists, and that no signature therefore covers."""
        listed_images = [*bundle.manifest.images for bundle in self._bundles]
        listed_keys = {(source, digest) for source, digest in listed_images}
        findings = []
        for pin in pins:
            if (pin.source, pin.digest) not in listed_keys:
                message = f"the lock pins {pin.digest}, which no signed bundle here lists"
                hint = "Set SEALIFT_BUNDLE or sealift:bundle to the signed bundle that contains this lock."
                findings.append(Finding(pin.source, message, hint, code="pin-not-in-signed-bundle"))
        return findings

    def get_missing_content_hint(self, digests: Iterable[str]) -> str:
        """Return a hint that names the base bundles that contain `digests`, or "" if no bundle omits any of them."""
        missing_digests = set(digests)
        base_names = set()
        for bundle in self._bundles:
            for base_name, omitted_digests in bundle.manifest.elsewhere.items():
                if not missing_digests.isdisjoint(omitted_digests):
                    base_names.add(sanitize_text(base_name))
        if not base_names:
            return ""
        directory = self._bundles[0].path.parent
        return f"Copy {' and '.join(sorted(base_names))}, which this bundle builds on, into {directory}."


def open_bundles(path: Path, trusted_key: Path | None = None) -> BundleStore:
    """Open `path`, which is a bundle, any part of one, or a directory of bundles.

    An incremental bundle is opened together with the valid bundles in its directory, which may include its bases.
    With `trusted_key`, raises `SealiftError` if a bundle that `path` names is unsigned or altered.
    """
    if path.is_dir():
        bundle_paths = _list_bundle_paths(path)
        if not bundle_paths:
            hint = "Copy a bundle into the directory, or name the bundle file."
            raise SealiftError(path, "the directory contains no bundle (*.tar)", hint, code="bundle-directory-empty")
        return BundleStore([Bundle.open(bundle_path, trusted_key) for bundle_path in bundle_paths])

    bundle = Bundle.open(path, trusted_key)
    bundles = [bundle]
    if bundle.manifest.elsewhere:
        for sibling_path in _list_bundle_paths(path.parent):
            if sibling_path != bundle.path:
                with suppress(SealiftError):  # The directory may also contain unrelated tar files.
                    bundles.append(Bundle.open(sibling_path, trusted_key))
    return BundleStore(bundles)


def _list_bundle_paths(directory: Path) -> list[Path]:
    """Return the `*.tar` names in `directory`, with the parts of a split bundle as one name."""
    visible_files = [path for path in directory.iterdir() if path.is_file() and not path.name.startswith(".")]
    bundle_paths = {strip_part_suffix(path) for path in visible_files}
    return sorted(path for path in bundle_paths if path.suffix == ".tar")
