"""Reads files from the file system that the layers of an image produce."""

import io
import os
import posixpath
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Any

from sealift.core.formatting import sanitize_text
from sealift.oci.decompression import MAGIC_NUMBER_BYTES, detect_compression, get_stream_error_types, open_decompressed
from sealift.oci.errors import CorruptContentError
from sealift.oci.manifest import Descriptor, verify_chunks
from sealift.oci.reference import Reference
from sealift.oci.resolver import Pin, get_pinned_manifests
from sealift.oci.store import ImageStore

_MAX_RESULT_BYTES = 256 << 20
_MAX_LAYER_BYTES = 4 << 30
_MAX_READ_BYTES = 64 << 20
_MAX_ENTRY_COUNT = 500_000
_WHITEOUT_PREFIX = ".wh."
_OPAQUE_WHITEOUT = ".wh..wh..opq"


def read_image_files(store: ImageStore, pin: Pin, directory: str = "/var/run/ko") -> dict[str, bytes]:
    """Return the regular files below `directory` in the image's first platform, by their relative path.

    Layers can be uncompressed, or compressed with gzip or zstd.

    Raises:
        CorruptContentError: If a layer is corrupt or exceeds a size limit.
    """
    image = pin.reference
    prefix = _normalize_path(directory).rstrip("/") + "/"
    files: dict[str, bytes] = {}
    for layer in _find_file_system_layers(store, pin):
        if layer.size > _MAX_LAYER_BYTES:
            message = f"layer {layer.digest} is larger than the limit of {_MAX_LAYER_BYTES >> 30} GiB for reading files"
            raise CorruptContentError(image, message, code="layer-too-large")
        with tempfile.TemporaryFile() as layer_file:
            layer_file.writelines(verify_chunks(store.read_blob(image, layer), layer, image))
            files = _apply_layer_file(layer_file, files, prefix, image, layer)
    return {path.removeprefix(prefix): content for path, content in sorted(files.items())}


def _find_file_system_layers(store: ImageStore, pin: Pin) -> Sequence[Descriptor]:
    """Return the layers of the first manifest that has only tar layers. Attestations have other media types."""
    for manifest in get_pinned_manifests(store, pin):
        if manifest.layers and all(".tar" in layer.media_type for layer in manifest.layers):
            return manifest.layers
    return ()


class _BoundedReader:
    """Rejects large reads from a decompressed stream, where a small layer can declare a huge file or header."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        if not 0 <= size <= _MAX_READ_BYTES:
            raise ValueError(f"a file or header is larger than the limit of {_MAX_READ_BYTES >> 20} MiB")
        return self._stream.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()


def _apply_layer_file(
    layer_file: IO[bytes], lower_files: dict[str, bytes], prefix: str, image: Reference, layer: Descriptor
) -> dict[str, bytes]:
    layer_file.seek(0)
    compression = detect_compression(layer_file.read(MAGIC_NUMBER_BYTES))
    layer_file.seek(0)
    read_error_types: tuple[type[Exception], ...] = (tarfile.TarError, ValueError, RecursionError)
    read_error_types += get_stream_error_types(compression)
    try:
        with ExitStack() as exit_stack:
            tar_stream: Any = layer_file
            if compression:
                tar_stream = _BoundedReader(exit_stack.enter_context(open_decompressed(layer_file, compression)))
            tar = exit_stack.enter_context(tarfile.open(fileobj=tar_stream, mode="r:"))
            return _apply_layer(tar, lower_files, prefix)
    except read_error_types as error:
        message = f"layer {layer.digest} cannot be read: {sanitize_text(error)}"
        raise CorruptContentError(image, message, code="layer-unreadable") from error


def _apply_layer(tar: tarfile.TarFile, lower_files: dict[str, bytes], prefix: str) -> dict[str, bytes]:
    """Return the files below `prefix` after `tar` is applied over `lower_files`. Raise `ValueError` at a limit."""
    added_files: dict[str, bytes] = {}
    removed_paths: set[str] = set()  # In the lower layers, these paths and everything below them are gone.
    total_bytes = sum(map(len, lower_files.values()))
    for index, entry in enumerate(tar):
        if index > _MAX_ENTRY_COUNT or entry.size < 0 or entry.offset_data + entry.size > _MAX_LAYER_BYTES:
            raise ValueError(
                f"the content exceeds the limit of {_MAX_LAYER_BYTES >> 30} GiB or {_MAX_ENTRY_COUNT} files"
            )
        path = _normalize_path(entry.name)
        if whiteout_target := _get_whiteout_target(path):
            removed_paths.add(whiteout_target)
            continue
        if entry.isdir():
            continue
        removed_paths.add(path)
        if not path.startswith(prefix):
            continue
        if entry.islnk() and (link_target := _normalize_path(entry.linkname)) in added_files:
            added_files[path] = added_files[link_target]
        elif entry.isreg():
            total_bytes += entry.size
            if total_bytes > _MAX_RESULT_BYTES:
                raise ValueError(f"the files under {prefix} are larger than the limit of {_MAX_RESULT_BYTES >> 20} MiB")
            entry_file = tar.extractfile(entry)
            added_files[path] = entry_file.read() if entry_file else b""
    kept_files = {path: content for path, content in lower_files.items() if not _is_removed(path, removed_paths)}
    return kept_files | added_files


def _get_whiteout_target(path: str) -> str | None:
    """Return the path that the whiteout file `path` removes, or None for any other file."""
    directory, name = posixpath.split(path)
    if name == _OPAQUE_WHITEOUT:
        return directory
    if name.startswith(_WHITEOUT_PREFIX):
        return posixpath.join(directory, name.removeprefix(_WHITEOUT_PREFIX))
    return None


def _normalize_path(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


def _is_removed(path: str, removed_paths: set[str]) -> bool:
    if path in removed_paths:
        return True
    return path != "/" and _is_removed(posixpath.dirname(path), removed_paths)
