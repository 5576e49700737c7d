"""Deterministic test images, and the archives that other tools write for them. Independent of `sealift.oci`."""

import gzip
import hashlib
import io
import json
import random
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

OCI_MEDIA_TYPES = {
    "index": "application/vnd.oci.image.index.v1+json",
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "config": "application/vnd.oci.image.config.v1+json",
    "layer": "application/vnd.oci.image.layer.v1.tar+gzip",
}
DOCKER_MEDIA_TYPES = {
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}


@dataclass
class Image:
    """A manifest or an index. `blobs` has all its content by digest, including the manifests."""

    raw: bytes
    blobs: dict = field(default_factory=dict)
    platform: str | None = None
    layers: list = field(default_factory=list)
    children: list = field(default_factory=list)
    annotations: dict = field(default_factory=dict)

    def __post_init__(self):
        self.digest = compute_sha256(self.raw)
        self.blobs[self.digest] = self.raw
        self.media_type = json.loads(self.raw)["mediaType"]

    def to_index_entry(self):
        """Return the descriptor with which an index lists this image."""
        entry = _build_descriptor(self.media_type, self.raw)
        if self.platform:
            entry["platform"] = _parse_platform(self.platform)
        if self.annotations:
            entry["annotations"] = self.annotations
        return entry


def compute_sha256(data):
    """Return the digest of `data` as `sha256:<hex>`."""
    return "sha256:" + hashlib.sha256(data).hexdigest()


def get_hex_digest(digest):
    """Return `digest` without its algorithm."""
    return digest.removeprefix("sha256:")


def build_tar(files):
    """Return a tar archive. `files` maps each name to bytes, or to a string for the target of a symbolic link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type = tarfile.SYMTYPE
                entry.linkname = content
                tar.addfile(entry)
            else:
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def build_layer(files):
    """Return a reproducible gzip layer with `files`, as for `build_tar`."""
    return gzip.compress(build_tar(files), compresslevel=0, mtime=0)


def create_random_layer(seed, size=2000):
    """Return a layer with the one file `data-<seed>`, of `size` random bytes."""
    return build_layer({f"data-{seed}": random.Random(seed).randbytes(size)})


def build_image(layers, platform="linux/amd64", media_types=OCI_MEDIA_TYPES, layer_fields=None, **manifest_fields):
    """Return an image with `layers`. `layer_fields` are added to the descriptor of each layer."""
    diff_ids = [compute_sha256(gzip.decompress(layer) if layer[:2] == b"\x1f\x8b" else layer) for layer in layers]
    config = json.dumps(_parse_platform(platform) | {"rootfs": {"type": "layers", "diff_ids": diff_ids}}).encode()
    document = {
        "schemaVersion": 2,
        "mediaType": media_types["manifest"],
        "config": _build_descriptor(media_types["config"], config),
        "layers": [_build_descriptor(media_types["layer"], layer) | (layer_fields or {}) for layer in layers],
    }
    # With indentation, a client that re-encodes the manifest changes the digest.
    raw = json.dumps(document | manifest_fields, indent=1).encode()
    return Image(raw, {compute_sha256(blob): blob for blob in (config, *layers)}, platform, list(layers))


def create_random_image(seed, layer_count=2, base_layers=(), **image_options):
    """Return an image with `base_layers`, then `layer_count` random layers."""
    random_layers = [create_random_layer(f"{seed}-{index}") for index in range(layer_count)]
    return build_image([*base_layers, *random_layers], **image_options)


def build_index(children):
    """Return an OCI index of the images `children`."""
    entries = [child.to_index_entry() for child in children]
    document = {"schemaVersion": 2, "mediaType": OCI_MEDIA_TYPES["index"], "manifests": entries}
    blobs = {**child.blobs for child in children}
    return Image(json.dumps(document, indent=1).encode(), blobs, children=list(children))


def create_random_index(seed, platforms=("linux/amd64", "linux/arm64"), attested=False):
    """Return an index with one random image for each platform, and if `attested` an attestation for each."""
    images = [create_random_image(f"{seed}-{platform}", platform=platform) for platform in platforms]
    attestations = [build_attestation(image) for image in images] if attested else []
    return build_index([*images, *attestations])


def build_attestation(image):
    """Return an attestation of `image`, as BuildKit lists one in an index."""
    statement = json.dumps({"subject": image.digest}).encode()
    media_types = OCI_MEDIA_TYPES | {"layer": "application/vnd.in-toto+json"}
    attestation = build_image([statement], "unknown/unknown", media_types)
    attestation.annotations = {
        "vnd.docker.reference.type": "attestation-manifest",
        "vnd.docker.reference.digest": image.digest,
    }
    return attestation


def build_referrer(image, artifact_type="application/spdx+json"):
    """Return an OCI artifact whose `subject` is `image`."""
    subject = _build_descriptor(image.media_type, image.raw)
    layers = [f"{artifact_type} of {image.digest}".encode()]
    media_types = OCI_MEDIA_TYPES | {"layer": artifact_type}
    return build_image(layers, "unknown/unknown", media_types, artifactType=artifact_type, subject=subject)


def build_layout_files(images, omitted_digests=()):
    """Return the files of an OCI layout. `images` maps names to images, and None to an image without a name."""
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}
    entries = []
    for name, image in images.items():
        entry = _build_descriptor(image.media_type, image.raw)
        if name:
            entry["annotations"] = {"org.opencontainers.image.ref.name": name}
        entries.append(entry)
        for digest, content in image.blobs.items():
            if digest not in omitted_digests:
                files[f"blobs/sha256/{get_hex_digest(digest)}"] = content
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": entries}).encode()
    return files


def write_layout(path: Path, images, omitted_digests=()):
    """Write an OCI layout as a tar file if `path` ends in `.tar`, and otherwise as a directory. Return `path`."""
    files = build_layout_files(images, omitted_digests)
    if path.suffix == ".tar":
        path.write_bytes(build_tar(files))
        return path
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def build_docker_save_files(images):
    """Return what Docker before 25 saves: uncompressed layers, with a repeated layer as a link to its first copy."""
    files = {}
    entries = []
    first_paths_by_layer = {}
    for image_index, (name, image) in enumerate(images.items()):
        config_digest = json.loads(image.raw)["config"]["digest"]
        config_path = f"{get_hex_digest(config_digest)}.json"
        files[config_path] = image.blobs[config_digest]
        layer_paths = [f"{image_index}-{layer_index}/layer.tar" for layer_index in range(len(image.layers))]
        for path, layer in zip(layer_paths, image.layers, strict=True):
            if layer in first_paths_by_layer:
                files[path] = f"../{first_paths_by_layer[layer]}"
            else:
                files[path] = gzip.decompress(layer)
                first_paths_by_layer[layer] = path
        entries.append({"Config": config_path, "RepoTags": [name] if name else None, "Layers": layer_paths})
    files["manifest.json"] = json.dumps(entries).encode()
    return files


def _build_descriptor(media_type, content):
    return {"mediaType": media_type, "digest": compute_sha256(content), "size": len(content)}


def _parse_platform(platform):
    return dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
