"""Detection and streaming decompression of gzip and zstd, for layers and archives."""

import gzip
import io
import zlib
from typing import Any, Literal
lazy from compression import zstd

MAGIC_NUMBER_BYTES = 4
_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# A zstd stream can start with a skippable frame, as the output of pzstd does (RFC 8878, section 3.1.2).
_ZSTD_SKIPPABLE_MAGICS = tuple((0x184D2A50 + variant).to_bytes(4, "little") for variant in range(16))

type Compression = Literal["gzip", "zstd"]


def detect_compression(header: bytes) -> Compression | None:
    """Return the compression of a stream whose first `MAGIC_NUMBER_BYTES` are `header`, or None if it has none."""
    if header.startswith(_GZIP_MAGIC):
        return "gzip"
    if header.startswith((_ZSTD_MAGIC, *_ZSTD_SKIPPABLE_MAGICS)):
        return "zstd"
    return None


def open_decompressed(file: Any, compression: Compression) -> io.BufferedIOBase:
    """Return a reader of the decompressed content of the binary `file`. Closing it leaves `file` open.

    A read allocates only the requested size, plus for zstd a window that libzstd limits to 128 MiB.
    """
    if compression == "gzip":
        return gzip.GzipFile(fileobj=file, mode="rb")
    return zstd.ZstdFile(file)


def get_stream_error_types(compression: Compression | None) -> tuple[type[Exception], ...]:
    """Return the exceptions that the reader from `open_decompressed` raises for a truncated or corrupt stream."""
    if compression == "zstd":
        return (EOFError, zstd.ZstdError)
    return (EOFError, gzip.BadGzipFile, zlib.error)
