"""Converts the legacy `docker save` format, which has no image manifests, into OCI manifests."""

import hashlib
import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sealift.core.formatting import sanitize_text
from sealift.oci.archive.random_access import ArchiveMember
from sealift.oci.decompression import MAGIC_NUMBER_BYTES, detect_compression
from sealift.oci.errors import CorruptContentError
from sealift.oci.manifest import OCI_CONFIG, OCI_LAYER, OCI_MANIFEST, Manifest, compute_digest, encode_canonical_json

DOCKER_MANIFEST_FILE_NAME = "manifest.json"
_MAX_METADATA_BYTES = 32 << 20
_SAVE_AGAIN_HINT = "Save the image again."
_DIGEST_FILE_NAME_PATTERN = re.compile(r"(?:blobs/sha256/)?([0-9a-f]{64})(?:\.tar\.gz)?")


@dataclass(frozen=True)
class SavedImage:
    """One entry of `manifest.json`.

    Attributes:
        tags: The image's `RepoTags`, which can be empty.
        manifest: A generated manifest that describes the layers exactly as the archive stores them.
        blobs: The config and the layers by digest.
    """

    tags: list[str]
    manifest: Manifest
    blobs: dict[str, ArchiveMember]


def read_saved_images(files: Mapping[str, ArchiveMember], archive_path: Path) -> list[SavedImage]:
    """Return the images that `manifest.json` lists. Call this inside `translate_parse_errors`."""
    entries = json.loads(read_metadata_file(files, DOCKER_MANIFEST_FILE_NAME, archive_path))
    layer_digests: dict[ArchiveMember, str] = {}  # Images share layers, and each is hashed only once.
    return [_convert_entry(entry, files, archive_path, layer_digests) for entry in entries]


def read_metadata_file(files: Mapping[str, ArchiveMember], name: str, archive_path: Path) -> bytes:
    """Return the content of an image list or a config. Raise `CorruptContentError` if it is missing or too large."""
    member = _get_member(files, name, archive_path)
    if member.size > _MAX_METADATA_BYTES:
        message = f"{sanitize_text(name)} is larger than the limit of {_MAX_METADATA_BYTES >> 20} MiB"
        raise CorruptContentError(archive_path, message, code="archive-metadata-too-large")
    return member.read()


def _convert_entry(
    entry: Any, files: Mapping[str, ArchiveMember], archive_path: Path, layer_digests: dict[ArchiveMember, str]
) -> SavedImage:
    config_name = entry["Config"]
    raw_config = read_metadata_file(files, config_name, archive_path)
    config_digest = compute_digest(raw_config)
    digest_in_name = re.search(r"[0-9a-f]{64}", config_name)
    if digest_in_name and config_digest != f"sha256:{digest_in_name[0]}":
        message = f"{sanitize_text(config_name)} is damaged: the content has the digest {config_digest}"
        raise CorruptContentError(archive_path, message, _SAVE_AGAIN_HINT, code="blob-digest-mismatch")

    blobs = {config_digest: _get_member(files, config_name, archive_path)}
    layers = []
    diff_ids = json.loads(raw_config)["rootfs"]["diff_ids"] or ()
    for layer_name, diff_id in zip(entry["Layers"] or (), diff_ids, strict=True):
        member = _get_member(files, layer_name, archive_path)
        if compression := detect_compression(member.read(0, MAGIC_NUMBER_BYTES)):
            # A diff ID is the digest of the uncompressed layer.
            if member not in layer_digests:
                layer_digests[member] = _get_compressed_layer_digest(layer_name, member)
            digest = layer_digests[member]
            media_type = f"{OCI_LAYER}+{compression}"
        else:
            digest = diff_id
            media_type = OCI_LAYER
        blobs[digest] = member
        layers.append({"mediaType": media_type, "digest": digest, "size": member.size})

    config = {"mediaType": OCI_CONFIG, "digest": config_digest, "size": len(raw_config)}
    document = {"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": layers}
    manifest = Manifest.parse(encode_canonical_json(document), archive_path)
    return SavedImage(list(entry.get("RepoTags") or ()), manifest, blobs)


def _get_member(files: Mapping[str, ArchiveMember], name: str, archive_path: Path) -> ArchiveMember:
    member = files.get(posixpath.normpath(name))
    if not member:
        message = f"the archive lists {sanitize_text(name)} but does not contain it"
        raise CorruptContentError(archive_path, message, _SAVE_AGAIN_HINT, code="archive-member-missing")
    return member


def _get_compressed_layer_digest(name: str, member: ArchiveMember) -> str:
    """crane and Docker name a compressed layer by its digest, which is verified later, as the layer streams."""
    if match := _DIGEST_FILE_NAME_PATTERN.fullmatch(name):
        return f"sha256:{match[1]}"
    hasher = hashlib.sha256()
    for chunk in member.iter_chunks():
        hasher.update(chunk)
    return f"sha256:{hasher.hexdigest()}"
