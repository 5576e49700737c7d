"""Thread-safe reads by offset from files, sets of split files, and ranges within them."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Protocol

from sealift.oci.manifest import CHUNK_BYTES, Chunks


class RandomAccessReader(Protocol):
    """A source of bytes without a file position."""

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes at `offset`, or fewer at the end of the data."""


class ConcatenatedFiles:
    """Open files that are addressed as one. `sizes` defaults to their current sizes."""

    def __init__(self, files: Sequence[IO[bytes]], sizes: Sequence[int] | None = None) -> None:
        sizes = sizes or [os.fstat(file.fileno()).st_size for file in files]
        self._files = files
        self._boundaries = [0, *accumulate(sizes)]  # The offset of each file, then the total size.
        self.size = self._boundaries[-1]

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes at `offset`, or fewer at the end of the last file."""
        data = b""
        while len(data) < size and offset + len(data) < self.size:
            file_descriptor, file_offset, length = self._locate_range(offset + len(data), size - len(data))
            chunk = os.pread(file_descriptor, length, file_offset)
            if not chunk:
                break
            data += chunk
        return data

    def _locate_range(self, offset: int, size: int) -> tuple[int, int, int]:
        """Return the file descriptor, file offset and length of the first part of a range that is in one file."""
        index = bisect_right(self._boundaries, offset) - 1
        file_offset = offset - self._boundaries[index]
        length = min(size, self._boundaries[index + 1] - offset)
        return self._files[index].fileno(), file_offset, length


@dataclass(frozen=True, slots=True)
class FileReader:
    """A file that is opened for each read, because a layout can have more files than a process can keep open."""

    path: Path

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes at `offset`, or fewer at the end of the file."""
        with self.path.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)


@dataclass(frozen=True, slots=True)
class ArchiveMember:
    """The `size` bytes at `offset` in `medium`: one file of an archive, read without extracting it."""

    medium: RandomAccessReader
    offset: int
    size: int

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """Return up to `size` bytes, or by default all bytes, from `offset` within the member."""
        remaining_bytes = max(0, self.size - offset)
        length = remaining_bytes if size is None else min(size, remaining_bytes)
        return self.medium.read(self.offset + offset, length)

    def iter_chunks(self, start: int = 0) -> Chunks:
        """Yield the content from the offset `start` within the member."""
        while chunk := self.read(start, CHUNK_BYTES):
            start += len(chunk)
            yield chunk
