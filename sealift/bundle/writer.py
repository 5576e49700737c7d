"""Writes a bundle's tar file and its sidecar files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sealift import oci
from sealift.bundle.baseline import BundleBaseline, group_blobs_by_repository
from sealift.bundle.install_script import render_install_script
from sealift.bundle.manifest import (
    INSTALL_SCRIPT_MEMBER,
    KIT_PREFIX,
    MANIFEST_MEMBER,
    PROJECT_PREFIX,
    SIGNATURE_MEMBER,
    BundleManifest,
    KitManifest,
)
from sealift.bundle.sbom import build_sbom
from sealift.bundle.sidecar_files import CHECKSUMS_SUFFIX, SBOM_SUFFIX, SIGNATURE_SUFFIX, get_sidecar_path
from sealift.core.filesystem import compute_checksum, format_checksums, write_file_atomically
from sealift.kit.cache import get_cached_file_path
from sealift.lockfile.model import LockedChart
from sealift.oci.progress import ProgressCallback
lazy from sealift.bundle.signature import Signer


@dataclass(frozen=True, kw_only=True)
class BundleInputs:
    """Everything that determines the bytes of an unsigned bundle.

    Attributes:
        contents_names: The names of the bundled contents directories.
        project_files: The content of each project file, by path from the project root.
        pins: The distinct images.
        kit: The kit, whose files are in the cache unless `baseline` has them, or `None` for `--no-kit`.
        baseline: The blobs and kit files to omit.
        charts: The rendered charts, for the SBOM.
    """

    contents_names: list[str]
    project_files: Mapping[str, bytes]
    pins: Sequence[oci.Pin]
    kit: KitManifest | None
    baseline: BundleBaseline
    charts: Sequence[LockedChart] = ()


def write_bundle(
    path: Path,
    inputs: BundleInputs,
    image_source: oci.ImageStore,
    *,
    signer: Signer | None,
    part_size: int | None,
    progress: ProgressCallback,
) -> list[Path]:
    """Write the bundle and its sidecar files, and return its parts: `path`, or with `part_size` the numbered files."""
    project_members = {PROJECT_PREFIX + name: content for name, content in sorted(inputs.project_files.items())}
    kit_member_digests = _select_kit_members(inputs)
    project_member_digests = {name: compute_checksum(content) for name, content in project_members.items()}
    manifest = _build_manifest(inputs, kit_member_digests | project_member_digests)

    # `install.sh` and the kit come first, so that the script need not read past them.
    members: dict[str, bytes | Path] = {}
    if inputs.kit:
        kit_members = {name: get_cached_file_path(digest) for name, digest in kit_member_digests.items()}
        script = render_install_script(manifest, inputs.kit, kit_members.values())
        manifest = replace(manifest, files=manifest.files | {INSTALL_SCRIPT_MEMBER: compute_checksum(script)})
        members[INSTALL_SCRIPT_MEMBER] = script
        members |= kit_members
    manifest_content = manifest.to_bytes()
    members[MANIFEST_MEMBER] = manifest_content
    if signer:
        members[SIGNATURE_MEMBER] = signer(manifest_content)
    members |= project_members

    digest_by_part = oci.write_archive(
        path, inputs.pins, image_source, members, omit=inputs.baseline.digests, part_size=part_size, progress=progress
    )
    _write_sidecar_files(path, digest_by_part, build_sbom(manifest, inputs.pins, inputs.charts), signer)
    return list(digest_by_part)


def _select_kit_members(inputs: BundleInputs) -> dict[str, str]:
    """Return the digests of the kit files that the baseline does not have, by member name."""
    if not inputs.kit:
        return {}
    omitted_digests = inputs.baseline.digests
    return {KIT_PREFIX + name: digest for name, digest in inputs.kit.files.items() if digest not in omitted_digests}


def _build_manifest(inputs: BundleInputs, member_digests: dict[str, str]) -> BundleManifest:
    required_digests = {*pin.blobs for pin in inputs.pins}
    if inputs.kit:
        required_digests.update(inputs.kit.files.values())
    return BundleManifest(
        contents=inputs.contents_names,
        kit=inputs.kit,
        files=member_digests,
        images=sorted([pin.source, pin.digest] for pin in inputs.pins),
        blobs=group_blobs_by_repository(inputs.pins),
        elsewhere=inputs.baseline.group_by_bundle(required_digests),
    )


def _write_sidecar_files(path: Path, digest_by_part: Mapping[Path, str], sbom: bytes, signer: Signer | None) -> None:
    """Replace the sidecar files. The checksum file is written last, so an interrupted run leaves none."""
    for suffix in (CHECKSUMS_SUFFIX, SIGNATURE_SUFFIX, SBOM_SUFFIX):
        get_sidecar_path(path, suffix).unlink(missing_ok=True)
    sbom_path = get_sidecar_path(path, SBOM_SUFFIX)
    digest_by_name = {part.name: digest for part, digest in digest_by_part.items()}
    digest_by_name[sbom_path.name] = compute_checksum(sbom)
    checksums = format_checksums(digest_by_name)

    write_file_atomically(sbom_path, sbom)
    if signer:
        write_file_atomically(get_sidecar_path(path, SIGNATURE_SUFFIX), signer(checksums))
    write_file_atomically(get_sidecar_path(path, CHECKSUMS_SUFFIX), checksums)
