"""Builds small, reproducible images, and writes them directly into a registry's storage directory."""

import gzip
import hashlib
import io
import json
import random
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# The node identifies an image by this label, because a mirror changes the image's name.
UPSTREAM_NAME_LABEL = "sandbox.upstream-name"
_RANDOM_CHUNK_BYTES = 1 << 24
_KNATIVE_IMAGE_PREFIX = "gcr.io/knative-releases/"
_ATTACHMENT_LAYER_TYPES = {
    "sig": "application/vnd.dev.cosign.simplesigning.v1+json",
    "att": "application/vnd.dsse.envelope.v1+json",
    "sbom": "text/spdx+json",
}

type Descriptor = dict[str, Any]


class _MediaTypes(NamedTuple):
    image_index: str
    manifest: str
    config: str
    layer: str


_OCI_MEDIA_TYPES = _MediaTypes(
    image_index="application/vnd.oci.image.index.v1+json",
    manifest="application/vnd.oci.image.manifest.v1+json",
    config="application/vnd.oci.image.config.v1+json",
    layer="application/vnd.oci.image.layer.v1.tar+gzip",
)
_DOCKER_MEDIA_TYPES = _MediaTypes(
    image_index="application/vnd.docker.distribution.manifest.list.v2+json",
    manifest="application/vnd.docker.distribution.manifest.v2+json",
    config="application/vnd.docker.container.image.v1+json",
    layer="application/vnd.docker.image.rootfs.diff.tar.gzip",
)
MANIFEST_MEDIA_TYPES = (
    _OCI_MEDIA_TYPES.image_index,
    _OCI_MEDIA_TYPES.manifest,
    _DOCKER_MEDIA_TYPES.image_index,
    _DOCKER_MEDIA_TYPES.manifest,
)


class ImageReference(NamedTuple):
    """A parsed image reference. `tag` and `digest` may be empty."""

    host: str
    repository: str
    tag: str
    digest: str


def parse_reference(reference: str) -> ImageReference:
    """Split `reference`, with Docker's defaults for the host and the `library/` prefix."""
    name, _, digest = reference.partition("@")
    host, separator, tagged_repository = name.partition("/")
    has_host = separator and ("." in host or ":" in host or host == "localhost")
    if not has_host:
        host = "docker.io"
        tagged_repository = name
    repository, _, tag = tagged_repository.partition(":")
    if host == "docker.io" and "/" not in repository:
        repository = f"library/{repository}"
    return ImageReference(host, repository, tag, digest)


def compute_digest(data: bytes) -> str:
    """Return the digest of `data` as `sha256:<hex>`."""
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def build_tar_archive(files: Mapping[str, bytes]) -> bytes:
    """Return a reproducible, uncompressed archive that has each of `files` as an executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            member.mode = 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class Layer:
    """An image layer. `data` is the gzip-compressed archive, and `diff_id` the digest of the uncompressed one."""

    def __init__(self, files: Mapping[str, bytes], compression_level: int = 1) -> None:
        archive = build_tar_archive(files)
        self.diff_id = compute_digest(archive)
        self.data = gzip.compress(archive, compression_level, mtime=0)

    @classmethod
    def from_seed(cls, size: int, seed: str) -> Layer:
        """Return a layer with one file of `size` pseudorandom bytes."""
        generator = random.Random(seed)
        chunk_sizes = [min(_RANDOM_CHUNK_BYTES, size - offset) for offset in range(0, size, _RANDOM_CHUNK_BYTES)]
        content = b"".join(generator.randbytes(chunk_size) for chunk_size in chunk_sizes)
        return cls({"data": content}, compression_level=0)


class RepositoryWriter:
    """Writes a repository in the layout of distribution's filesystem driver, which is much faster than a push."""

    def __init__(self, storage_directory: Path, repository: str, use_docker_media_types: bool) -> None:
        self._blob_directory = storage_directory / "docker/registry/v2/blobs/sha256"
        self._repository_directory = storage_directory / "docker/registry/v2/repositories" / repository
        self._media_types = _DOCKER_MEDIA_TYPES if use_docker_media_types else _OCI_MEDIA_TYPES

    def write_index(
        self, upstream_name: str, tag: str, layers_by_platform: Mapping[str, Sequence[Layer]], env: Sequence[str] = ()
    ) -> str:
        """Write an index with one image for each platform, and return its digest. An empty `tag` leaves it untagged.

        An image of the Knative project gets the attachments of a real release, for the index and for each platform.
        """
        descriptors = [
            self._write_image(upstream_name, platform_name, layers, env)
            for platform_name, layers in layers_by_platform.items()
        ]
        digest: str = self._write_manifest(self._media_types.image_index, manifests=descriptors)["digest"]
        if tag:
            self._write_tag(tag, digest)
        if upstream_name.startswith(_KNATIVE_IMAGE_PREFIX):
            for subject in (digest, *(descriptor["digest"] for descriptor in descriptors)):
                self._write_attachments(upstream_name, subject)
        return digest

    def _write_attachments(self, upstream_name: str, subject: str) -> None:
        """Write the tags of ko's SBOM, and of cosign's signature and attestation. Their payloads are fake."""
        for suffix, media_type in _ATTACHMENT_LAYER_TYPES.items():
            payload = json.dumps({"fake": suffix, "image": upstream_name, "subject": subject}).encode()
            layer = self._write_blob("_layers", media_type, payload)
            config = {"architecture": "", "os": "", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}
            manifest = self._write_manifest(
                _OCI_MEDIA_TYPES.manifest,
                config=self._write_blob("_layers", _OCI_MEDIA_TYPES.config, json.dumps(config).encode()),
                layers=[layer],
            )
            self._write_tag(f"{subject.replace(':', '-')}.{suffix}", manifest["digest"])

    def _write_tag(self, tag: str, digest: str) -> None:
        self._write_link(f"_manifests/tags/{tag}/index/{digest.replace(':', '/')}", digest)
        self._write_link(f"_manifests/tags/{tag}/current", digest)

    def _write_image(
        self, upstream_name: str, platform_name: str, layers: Sequence[Layer], env: Sequence[str]
    ) -> Descriptor:
        platform = dict(zip(("os", "architecture", "variant"), platform_name.split("/"), strict=False))
        config = platform | {
            "config": {"Env": list(env), "Labels": {UPSTREAM_NAME_LABEL: upstream_name}},
            "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
        }
        descriptor = self._write_manifest(
            self._media_types.manifest,
            config=self._write_blob("_layers", self._media_types.config, json.dumps(config).encode()),
            layers=[self._write_blob("_layers", self._media_types.layer, layer.data) for layer in layers],
        )
        return descriptor | {"platform": platform}

    def _write_manifest(self, media_type: str, **fields: object) -> Descriptor:
        manifest = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields})
        return self._write_blob("_manifests/revisions", media_type, manifest.encode())

    def _write_blob(self, link_prefix: str, media_type: str, data: bytes) -> Descriptor:
        digest = compute_digest(data)
        hex_digest = digest.removeprefix("sha256:")
        blob_file = self._blob_directory / hex_digest[:2] / hex_digest / "data"
        if not blob_file.exists():
            blob_file.parent.mkdir(parents=True, exist_ok=True)
            blob_file.write_bytes(data)
        self._write_link(f"{link_prefix}/sha256/{hex_digest}", digest)
        return {"mediaType": media_type, "digest": digest, "size": len(data)}

    def _write_link(self, relative_directory: str, digest: str) -> None:
        link_directory = self._repository_directory / relative_directory
        link_directory.mkdir(parents=True, exist_ok=True)
        (link_directory / "link").write_text(digest)
