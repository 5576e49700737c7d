"""Opens a bundle in place, and checks its members against `sealift.json`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sealift import oci
from sealift.bundle.manifest import (
    MANIFEST_MEMBER,
    PROJECT_PREFIX,
    SIGNATURE_MEMBER,
    TRANSFER_AGAIN_HINT,
    BundleManifest,
)
from sealift.bundle.sidecar_files import is_part_name, read_sidecar_checksums, strip_part_suffix
from sealift.config.paths import LOCK_FILE_NAME
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.formatting import sanitize_text
from sealift.oci.archive.layout import (
    INDEX_FILE_NAME,
    LAYOUT_FILE_NAME,
    encode_layout_files,
    get_blob_path,
    parse_blob_path,
)
lazy from sealift.bundle.locked_pins import MAX_LOCK_BYTES, parse_locked_pins
lazy from sealift.bundle.signature import is_signature_valid

_MAX_MANIFEST_BYTES = 64 << 20
_MAX_SIGNATURE_BYTES = 64 << 10


def find_bundle_parts(path: Path) -> list[Path]:
    """Return the files of the bundle that `path` names: one file, or all parts in order. `path` may be any part.

    Raises `SealiftError` if the bundle does not exist, with one finding for each missing part.
    """
    if path.is_dir():
        hint = f"Name the bundle, as in {path / 'prod.tar'}."
        raise SealiftError(path, "expected a bundle file, found a directory", hint, code="bundle-is-directory")
    parts = oci.find_parts(path)
    if not parts[0].is_file():
        raise SealiftError(path, "there is no such bundle", "Check the path.", code="bundle-not-found")

    bundle_path = strip_part_suffix(path)
    if parts != [bundle_path]:
        # Only the checksum file shows that trailing parts are missing.
        listed_part_names = [name for name in read_sidecar_checksums(path) if is_part_name(name)]
        missing_parts = [f"{bundle_path}{Path(name).suffix}" for name in listed_part_names[len(parts) :]]
        raise_if_findings(
            Finding(part, "the bundle part is missing", TRANSFER_AGAIN_HINT, code="bundle-part-missing")
            for part in missing_parts
        )
    return parts


@dataclass(frozen=True)
class Bundle:
    """An open bundle.

    Attributes:
        path: The bundle's name without a part number. For a split bundle, no file has this path.
        parts: The files that make up the tar archive, in order.
        archive: The members, and the images among them.
        manifest: The parsed `sealift.json`.
    """

    path: Path
    parts: list[Path]
    archive: oci.Archive
    manifest: BundleManifest

    @classmethod
    def open(cls, path: Path, trusted_key: Path | None = None) -> Self:
        """Open the bundle that `path`, or the part at `path`, belongs to.

        With `trusted_key`, also verify the signature and every member but the blobs, which are verified by digest
        when they are read. Raises `SealiftError` if a check fails.
        """
        parts = find_bundle_parts(path)
        return cls.from_archive(parts, oci.open_archive(parts), trusted_key)

    @classmethod
    def from_archive(cls, parts: list[Path], archive: oci.Archive, trusted_key: Path | None = None) -> Self:
        """Read the bundle in `archive`, which was opened from `parts`, with the same checks as `open`."""
        path = strip_part_suffix(parts[0])
        if MANIFEST_MEMBER not in archive.files:
            message = f"the archive is not a sealift bundle: {MANIFEST_MEMBER} is missing"
            raise SealiftError(path, message, "Create a bundle with `sealift bundle`.", code="bundle-manifest-missing")
        manifest_content = archive.files[MANIFEST_MEMBER].read(0, _MAX_MANIFEST_BYTES)
        if trusted_key:
            _verify_manifest_signature(path, archive, manifest_content, trusted_key)

        bundle = cls(path, parts, archive, BundleManifest.parse(manifest_content, path))
        if trusted_key:
            bundle.verify_member_list()
            corrupt_names = [name for name in bundle.manifest.files if not bundle.is_member_intact(name)]
            raise_if_findings(bundle.describe_corrupt_member(name) for name in corrupt_names)
            bundle.verify_image_index()
        return bundle

    def verify_member_list(self) -> None:
        """Raise `SealiftError` with a finding for each member that was removed or added since the bundle was made."""
        blob_digests = self.manifest.blob_digests
        included_digests = blob_digests - self.manifest.omitted_digests
        required_names = {
            *self.manifest.files,
            INDEX_FILE_NAME,
            LAYOUT_FILE_NAME,
            *map(get_blob_path, included_digests),
        }
        # An incremental bundle still contains the image manifests that its base has.
        allowed_names = {*required_names, *map(get_blob_path, blob_digests), MANIFEST_MEMBER, SIGNATURE_MEMBER}
        actual_names = set(self.archive.files)

        findings = [self._describe_removed_member(name) for name in sorted(required_names - actual_names)]
        for name in sorted(actual_names - allowed_names):
            findings.append(self._describe_alteration(f"{name} was added", code="bundle-member-added"))
        raise_if_findings(findings)

    def verify_image_index(self) -> None:
        """Raise `SealiftError` unless `index.json` and `oci-layout` are byte for byte what the bundled locks define.

        `sealift.json` has no checksum of either file, but it has those of the locks, which determine both. So its
        signature covers every name, tag and attachment, also in a bundle from release 0.1.0.
        """
        pins = self._read_locked_pins()
        expected_files = encode_layout_files(pins, lambda pin, digest: self.archive.get_manifest(pin.reference, digest))
        for name, expected_content in expected_files.items():
            member = self.archive.files.get(name)
            if member is None or member.read(0, len(expected_content) + 1) != expected_content:
                description = f"{name} does not match the bundled {LOCK_FILE_NAME}"
                raise SealiftError.from_findings([self._describe_alteration(description, code="bundle-index-altered")])

    def is_member_intact(self, name: str) -> bool:
        """Return whether the member `name` matches its digest in `sealift.json` or, for a blob, in its name."""
        expected_digest = self.manifest.files.get(name) or parse_blob_path(name)
        if expected_digest is None:
            return False
        algorithm, _, expected_hex = expected_digest.partition(":")
        hasher = hashlib.new(algorithm)
        for chunk in self.archive.files[name].iter_chunks():
            hasher.update(chunk)
        return hasher.hexdigest() == expected_hex

    def describe_corrupt_member(self, name: str) -> Finding:
        """Return the finding for the corrupt member `name`, located at the parts that contain it."""
        member = self.archive.files[name]
        member_end = member.offset + member.size
        containing_parts = []
        part_start = 0
        for part in self.parts:
            part_end = part_start + part.stat().st_size
            if part_start < member_end and member.offset < part_end:
                containing_parts.append(str(part))
            part_start = part_end
        location = " or ".join(containing_parts) or str(self.path)
        message = f"{sanitize_text(name)} is damaged or altered: the content does not match its checksum"
        return Finding(location, message, TRANSFER_AGAIN_HINT, code="bundle-member-corrupt")

    def _read_locked_pins(self) -> list[oci.Pin]:
        """Return the distinct pins of the bundled locks, after checking each lock against `sealift.json`."""
        pins_by_image: dict[tuple[str, str], oci.Pin] = {}
        for contents_name in self.manifest.contents:
            name = f"{PROJECT_PREFIX}stacks/{contents_name}/{LOCK_FILE_NAME}"
            if name not in self.manifest.files or name not in self.archive.files:
                raise SealiftError.from_findings([self._describe_removed_member(name)])
            if not self.is_member_intact(name):
                raise SealiftError.from_findings([self.describe_corrupt_member(name)])
            lock_content = self.archive.files[name].read(0, MAX_LOCK_BYTES + 1)
            for pin in parse_locked_pins(lock_content, f"{self.path}: {name}"):
                pins_by_image[pin.source, pin.digest] = pin

        locked_images = sorted([source, digest] for source, digest in pins_by_image)
        if locked_images != self.manifest.images:
            description = f"the images in {MANIFEST_MEMBER} do not match the bundled {LOCK_FILE_NAME}"
            raise SealiftError.from_findings([self._describe_alteration(description, code="bundle-images-altered")])
        return list(pins_by_image.values())

    def _describe_removed_member(self, name: str) -> Finding:
        return self._describe_alteration(f"{name} was removed", code="bundle-member-removed")

    def _describe_alteration(self, description: str, *, code: str) -> Finding:
        message = f"the bundle is altered: {sanitize_text(description)}"
        return Finding(str(self.path), message, TRANSFER_AGAIN_HINT, code=code)


def _verify_manifest_signature(path: Path, archive: oci.Archive, manifest_content: bytes, trusted_key: Path) -> None:
    if SIGNATURE_MEMBER not in archive.files:
        raise SealiftError(
            path,
            f"the bundle is not signed, and only {trusted_key} is trusted",
            "On the connected host, create the bundle with `--sign KEY`.",
            code="bundle-unsigned",
        )
    signature = archive.files[SIGNATURE_MEMBER].read(0, _MAX_SIGNATURE_BYTES)
    if not is_signature_valid(manifest_content, signature, trusted_key):
        raise SealiftError(
            path,
            f"the bundle was altered, or was not signed by the owner of {trusted_key}",
            "Do not use this bundle. Request one that is signed with that key.",
            code="bundle-signature-invalid",
        )
