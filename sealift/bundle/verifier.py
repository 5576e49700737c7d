"""Verifies every byte of a bundle, and names the parts that must be transferred again."""

import os
import tarfile
from collections.abc import Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

from sealift.bundle.manifest import MANIFEST_MEMBER, SIGNATURE_MEMBER, TRANSFER_AGAIN_HINT
from sealift.bundle.reader import Bundle, find_bundle_parts
from sealift.bundle.sidecar_files import (
    CHECKSUMS_SUFFIX,
    SBOM_SUFFIX,
    SIGNATURE_SUFFIX,
    get_sidecar_path,
    read_sidecar_checksums,
    strip_part_suffix,
)
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.filesystem import compute_file_checksum
from sealift.core.formatting import format_count, sanitize_text
from sealift.oci.archive.layout import parse_blob_path
from sealift.oci.manifest import CHUNK_BYTES
lazy from sealift.bundle.signature import is_signature_valid

_MAX_THREAD_COUNT = 8
_CHECKSUM_TERMINATOR_OFFSET = 155  # In a tar header.


def verify_bundle(path: Path, trusted_key: Path | None = None) -> Bundle:
    """Verify the bundle that `path` names, and return it open. Raise `SealiftError` if it is damaged or altered.

    Each member is checked against its digest and, concurrently, each file against the checksum file, if that exists.
    With `trusted_key`, the bundle must be signed with the matching private key.
    """
    parts = find_bundle_parts(path)
    if trusted_key:
        _verify_checksums_signature(path, trusted_key)
    listed_checksums = read_sidecar_checksums(path)
    sbom_path = get_sidecar_path(path, SBOM_SUFFIX)

    executor = ThreadPoolExecutor(min(_MAX_THREAD_COUNT, os.process_cpu_count() or 1))
    try:
        part_checksums = {}
        if listed_checksums:
            part_checksums = {part: executor.submit(compute_file_checksum, part) for part in parts}
        sbom_checksums = {}
        if sbom_path.name in listed_checksums and sbom_path.exists():
            sbom_checksums = {sbom_path: executor.submit(compute_file_checksum, sbom_path)}
        try:
            bundle = Bundle.open(path, trusted_key)
            _verify_archive(bundle, executor)
        except SealiftError:
            # A checksum mismatch identifies the damaged part more precisely than the archive's error does.
            raise_if_findings(_find_checksum_mismatches(part_checksums, listed_checksums))
            raise
        raise_if_findings(_find_checksum_mismatches(part_checksums | sbom_checksums, listed_checksums))
    finally:
        executor.shutdown(cancel_futures=True)
    return bundle


def format_verification_result(bundle: Bundle, trusted_key: Path | None) -> str:
    """Return the text that reports `bundle` as intact. `trusted_key` is the key that it was verified with, if any."""
    manifest = bundle.manifest
    image_count = format_count(len(manifest.images), "image")
    kit_description = f"a kit for {manifest.kit.platform}" if manifest.kit else "no kit"
    lines = [f"{bundle.path} is intact: {', '.join(manifest.contents)}, {image_count}, {kit_description}."]
    if manifest.elsewhere:
        lines.append(f"The bundle builds on {sanitize_text(' and '.join(manifest.elsewhere))}.")
    if trusted_key:
        lines.append(f"The bundle was signed by the owner of {trusted_key}.")
    elif SIGNATURE_MEMBER in bundle.archive.files:
        lines.append("The bundle's signature was not checked.")
    else:
        lines.append("The bundle is not signed.")
    return "\n".join(lines)


def serialize_verification_result(bundle: Bundle, trusted_key: Path | None) -> dict[str, object]:
    """Return the output of `sealift verify --json` for the intact `bundle`. The keys are a released format."""
    manifest = bundle.manifest
    return {
        "bundle": str(bundle.path),
        "parts": [str(part) for part in bundle.parts],
        "contents": manifest.contents,
        "images": len(manifest.images),
        "kit": manifest.kit.platform if manifest.kit else None,
        "buildsOn": list(manifest.elsewhere),
        "signatureChecked": trusted_key is not None,
    }


def _verify_archive(bundle: Bundle, executor: Executor) -> None:
    bundle.verify_member_list()
    names = [name for name in bundle.archive.files if name in bundle.manifest.files or parse_blob_path(name)]
    results = zip(names, executor.map(bundle.is_member_intact, names), strict=True)
    raise_if_findings(bundle.describe_corrupt_member(name) for name, is_intact in results if not is_intact)
    bundle.verify_image_index()
    _verify_tar_padding(bundle)


def _verify_tar_padding(bundle: Bundle) -> None:
    """Raise `SealiftError` unless the filler bytes of the tar file, which no checksum covers, have their usual values.

    These are the last byte of each header's checksum field, the padding after each entry, and the trailer.
    """

    def create_error(region: str, code: str) -> SealiftError:
        return SealiftError(bundle.path, f"the tar {region} is damaged or altered", TRANSFER_AGAIN_HINT, code=code)

    tar_file = bundle.archive.files[MANIFEST_MEMBER].medium
    size_by_offset = {member.offset: member.size for member in bundle.archive.files.values()}
    offset = 0
    while any(header := tar_file.read(offset, tarfile.BLOCKSIZE)):
        try:
            entry = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        except tarfile.HeaderError:
            raise create_error(f"header at byte {offset}", "bundle-tar-header-corrupt") from None
        data_offset = offset + tarfile.BLOCKSIZE
        data_size = size_by_offset.get(data_offset, max(entry.size, 0))  # A pax header can override a member's size.
        padding_offset = data_offset + data_size
        padding_size = -data_size % tarfile.BLOCKSIZE
        if any(tar_file.read(padding_offset, padding_size)) or header[_CHECKSUM_TERMINATOR_OFFSET] not in b" \0":
            raise create_error(f"padding after byte {offset}", "bundle-tar-padding-corrupt")
        offset = padding_offset + padding_size
    while chunk := tar_file.read(offset, CHUNK_BYTES):
        if any(chunk):
            raise create_error(f"trailer after byte {offset}", "bundle-tar-trailer-corrupt")
        offset += len(chunk)


def _verify_checksums_signature(path: Path, trusted_key: Path) -> None:
    """Verify the detached signature if both it and the checksum file exist. The embedded one is checked on open."""
    checksums_path = get_sidecar_path(path, CHECKSUMS_SUFFIX)
    signature_path = get_sidecar_path(path, SIGNATURE_SUFFIX)
    if not checksums_path.exists() or not signature_path.exists():
        return
    if not is_signature_valid(checksums_path.read_bytes(), signature_path.read_bytes(), trusted_key):
        raise SealiftError(
            checksums_path,
            f"the checksums were altered, or were not signed by the owner of {trusted_key}",
            "Do not use this bundle. Request one that is signed with that key.",
            code="bundle-checksums-signature-invalid",
        )


def _find_checksum_mismatches(
    actual_checksums: Mapping[Path, Future[str]], listed_checksums: Mapping[str, str]
) -> list[Finding]:
    # Files are matched by suffix, so that a bundle and its checksum file can be renamed together.
    digest_by_suffix = {_get_identifying_suffix(name): digest for name, digest in listed_checksums.items()}
    suffix_by_digest = {digest: suffix for suffix, digest in digest_by_suffix.items()}
    findings = []
    for path, future in actual_checksums.items():
        digest = future.result()
        if digest == digest_by_suffix.get(_get_identifying_suffix(path.name)):
            continue
        if digest in suffix_by_digest:
            correct_name = f"{strip_part_suffix(path).name}{suffix_by_digest[digest]}"
            message = f"the file was swapped: its checksum is that of {correct_name}"
            findings.append(Finding(str(path), message, f"Rename it to {correct_name}.", code="bundle-part-swapped"))
        else:
            message = "the file is damaged, altered, or from another bundle: its checksum is not the listed one"
            findings.append(Finding(str(path), message, TRANSFER_AGAIN_HINT, code="bundle-checksum-mismatch"))
    return findings


def _get_identifying_suffix(file_name: str) -> str:
    """Return `.002` for a part, `.json` for the SBOM, and "" for a bundle that is not split."""
    suffix = Path(file_name).suffix
    is_part = suffix.removeprefix(".").isdigit()
    return suffix if is_part or file_name.endswith(SBOM_SUFFIX) else ""
