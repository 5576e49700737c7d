"""Seeded image sets, stored as OCI layouts in the sandbox's cache. Layers are random bytes, which do not compress."""

import hashlib
import json
import random
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sandbox import tools

MEGABYTE = 1_000_000
SOURCE_REGISTRY = "images.example.com"
_MEDIA_TYPE_PREFIX = "application/vnd.oci.image"
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)

type LayerSpec = tuple[str, int]  # A seed and a size in bytes.
type ImageSpec = tuple[str, dict[str, list[LayerSpec]]]  # A repository, and its layers by architecture.
type _Descriptor = dict[str, Any]


def _generate_knative_specs() -> Iterator[ImageSpec]:
    base_layers = [("base", 18 * MEGABYTE), ("certificates", 2 * MEGABYTE)]
    for index in range(12):
        unique_layers = [(f"data-{index}", 10_000), (f"program-{index}", (9 + 2 * index) * MEGABYTE)]
        yield f"knative/part-{index}", {"amd64": base_layers + unique_layers}


def _generate_inference_specs() -> Iterator[ImageSpec]:
    base_layers = [("system", 50 * MEGABYTE), ("cuda", 600 * MEGABYTE), ("libraries", 250 * MEGABYTE)]
    for index in range(3):
        unique_layers = [(f"server-{index}", 67 * MEGABYTE), (f"weights-{index}", 300 * MEGABYTE)]
        yield f"inference/model-{index}", {"amd64": base_layers + unique_layers}


def _generate_application_specs(image_count: int) -> Iterator[ImageSpec]:
    for index in range(image_count):
        layers_by_architecture = {
            architecture: [(f"base-{index % 3}-{architecture}", 3 * MEGABYTE), (f"app-{index}-{architecture}", 100_000)]
            for architecture in ("amd64", "arm64")
        }
        yield f"many/app-{index}", layers_by_architecture


IMAGE_SPEC_FACTORIES: dict[str, Callable[[], Iterable[ImageSpec]]] = {
    "knative": _generate_knative_specs,
    "inference": _generate_inference_specs,
    "many": lambda: _generate_application_specs(150),
    "1500-images": lambda: _generate_application_specs(1500),
    "large-layer": lambda: [("large/model", {"amd64": [("weights", 5000 * MEGABYTE)]})],
}


@dataclass(frozen=True)
class ImageSet:
    """The images in the OCI layout at `layout_path`. `digests` has the digest of each by `repository:tag`."""

    layout_path: Path
    digests: dict[str, str]

    def get_single_image_layout(self, image: str) -> Path:
        """Return the path of a layout that lists only `image`, as `crane push` requires."""
        return _get_single_image_layout(self.layout_path.parent, self.digests[image])


def load_image_set(name: str) -> ImageSet:
    """Return the set `name` of `IMAGE_SPEC_FACTORIES`, generating it on first use."""
    specs = list(IMAGE_SPEC_FACTORIES[name]())
    spec_hash = hashlib.sha256(repr(specs).encode()).hexdigest()[:8]
    directory = tools.CACHE_DIRECTORY / "image-sets" / f"{name}-{spec_hash}"
    digests_path = directory / "digests.json"  # Written last, so it marks a complete set.
    if not digests_path.exists():
        shutil.rmtree(directory, ignore_errors=True)
        digests_path.write_text(json.dumps(_LayoutWriter(directory).write_images(specs)))
    return ImageSet(directory / "layout", json.loads(digests_path.read_text()))


def _get_single_image_layout(set_directory: Path, digest: str) -> Path:
    return set_directory / "single-image" / digest.removeprefix("sha256:")


class _LayoutWriter:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._blob_directory = directory / "layout" / "blobs" / "sha256"
        self._blob_directory.mkdir(parents=True)
        self._layer_by_seed: dict[str, _Descriptor] = {}

    def write_images(self, specs: Iterable[ImageSpec]) -> dict[str, str]:
        """Write the layouts, and return each image's digest by `repository:tag`."""
        index_entries = []
        digests = {}
        for repository, layers_by_architecture in specs:
            image = f"{repository}:1"
            descriptor = self._write_image(layers_by_architecture)
            annotations = {"org.opencontainers.image.ref.name": f"{SOURCE_REGISTRY}/{image}"}
            index_entries.append(descriptor | {"annotations": annotations})
            digests[image] = descriptor["digest"]
            single_image_layout = _get_single_image_layout(self._directory, descriptor["digest"])
            _write_index(single_image_layout, [descriptor])
            (single_image_layout / "blobs").symlink_to(self._blob_directory.parent)
        _write_index(self._directory / "layout", index_entries)
        return digests

    def _write_image(self, layers_by_architecture: dict[str, list[LayerSpec]]) -> _Descriptor:
        if len(layers_by_architecture) == 1:
            return self._write_platform_image("amd64", layers_by_architecture["amd64"])
        manifests = []
        for architecture, layer_specs in layers_by_architecture.items():
            descriptor = self._write_platform_image(architecture, layer_specs)
            manifests.append(descriptor | {"platform": {"os": "linux", "architecture": architecture}})
        return self._write_manifest("index", manifests=manifests)

    def _write_platform_image(self, architecture: str, layer_specs: list[LayerSpec]) -> _Descriptor:
        layers = [self._write_layer(seed, size) for seed, size in layer_specs]
        rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
        config = self._write_json("config", {"os": "linux", "architecture": architecture, "rootfs": rootfs})
        return self._write_manifest("manifest", config=config, layers=layers)

    def _write_manifest(self, kind: str, **fields: object) -> _Descriptor:
        media_type = f"{_MEDIA_TYPE_PREFIX}.{kind}.v1+json"
        return self._write_json(kind, {"schemaVersion": 2, "mediaType": media_type, **fields})

    def _write_json(self, kind: str, document: object) -> _Descriptor:
        return self._write_blob(f"{_MEDIA_TYPE_PREFIX}.{kind}.v1+json", [json.dumps(document).encode()])

    def _write_layer(self, seed: str, size: int) -> _Descriptor:
        if seed not in self._layer_by_seed:
            media_type = f"{_MEDIA_TYPE_PREFIX}.layer.v1.tar+gzip"
            self._layer_by_seed[seed] = self._write_blob(media_type, _generate_layer_chunks(seed, size))
        return self._layer_by_seed[seed]

    def _write_blob(self, media_type: str, chunks: Iterable[bytes]) -> _Descriptor:
        hasher = hashlib.sha256()
        temporary_path = self._directory / "blob.partial"
        with temporary_path.open("wb") as file:
            for chunk in chunks:
                hasher.update(chunk)
                file.write(chunk)
        blob_path = temporary_path.rename(self._blob_directory / hasher.hexdigest())
        return {"mediaType": media_type, "digest": f"sha256:{hasher.hexdigest()}", "size": blob_path.stat().st_size}


def _generate_layer_chunks(seed: str, size: int) -> Iterator[bytes]:
    generator = random.Random(seed)
    yield _GZIP_HEADER  # Without it, the other tools would spend time compressing the layer.
    for offset in range(len(_GZIP_HEADER), size, MEGABYTE):
        yield generator.randbytes(min(MEGABYTE, size - offset))


def _write_index(layout_path: Path, entries: list[_Descriptor]) -> None:
    layout_path.mkdir(parents=True, exist_ok=True)
    (layout_path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (layout_path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": entries}))
