"""The output of the archive writer, which several threads fill at once.

The file has its final size from the start, and each large member is a `ReservedRange` that one thread fills. Two more
threads run concurrently: one hashes the prefix of the file that is final, and one syncs to disk. The checksum and the
sync therefore finish just after the last download, without a second pass over the file.

An interrupted run leaves zeros where it wrote nothing, so the next run finds the end of each range's data by scanning,
and needs no journal. The blob's digest then decides whether that data is kept.
"""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO

from sealift.core.errors import SealiftError
from sealift.core.worker_pool import check_cancelled, sleep_unless_cancelled
from sealift.oci.archive.random_access import ArchiveMember, ConcatenatedFiles
from sealift.oci.errors import CorruptContentError
from sealift.oci.manifest import CHUNK_BYTES, Descriptor, verify_chunks
from sealift.oci.progress import ProgressTracker
from sealift.oci.reference import Reference
from sealift.oci.store import ImageStore

_HASH_POLL_INTERVAL_SECONDS = 0.005
_SYNC_INTERVAL_SECONDS = 0.05


class OutputFile(ConcatenatedFiles):
    """The parts of an archive, written by offset.

    Attributes:
        part_digests: The digest of each part, once `hash_completed_ranges` has returned.
    """

    def __init__(self, files: Sequence[IO[bytes]], sizes: Sequence[int]) -> None:
        super().__init__(files, sizes)
        self.part_digests: list[str] = []
        self._reserved_ranges: list[ReservedRange] = []
        self._write_lock = threading.Lock()  # The kernel serializes writes to a file, and its waiters spin.

    def write(self, offset: int, data: bytes) -> None:
        """Write all of `data` at `offset`, across parts if necessary."""
        remaining_data = memoryview(data)
        while remaining_data:
            file_descriptor, file_offset, length = self._locate_range(offset, len(remaining_data))
            with self._write_lock:
                written_bytes = os.pwrite(file_descriptor, remaining_data[:length], file_offset)
            offset += written_bytes
            remaining_data = remaining_data[written_bytes:]

    def reserve_range(self, offset: int, size: int) -> ReservedRange:
        """Reserve a range for a thread to fill. Reserve in ascending order, before hashing and syncing start."""
        reserved_range = ReservedRange(self, offset, size)
        self._reserved_ranges.append(reserved_range)
        return reserved_range

    def hash_completed_ranges(self) -> None:
        """Fill `part_digests`, waiting for each reserved range as the hash reaches it."""
        later_ranges = iter(self._reserved_ranges)
        pending_range = next(later_ranges, None)
        position = 0
        for part_end in self._boundaries[1:]:
            hasher = hashlib.sha256()
            while position < part_end:
                while pending_range and pending_range.is_complete:
                    pending_range = next(later_ranges, None)
                read_end = min(part_end, position + CHUNK_BYTES)
                if pending_range:
                    read_end = min(read_end, pending_range.offset + pending_range.final_bytes)
                if read_end == position:
                    sleep_unless_cancelled(_HASH_POLL_INTERVAL_SECONDS)
                    continue
                check_cancelled()
                hasher.update(self.read(position, read_end - position))
                position = read_end
            self.part_digests.append(f"sha256:{hasher.hexdigest()}")

    def sync_until_complete(self) -> None:
        """Sync repeatedly, so that disk writes overlap the downloads. Return when all ranges are on disk."""
        while not all(reserved_range.is_complete for reserved_range in self._reserved_ranges):
            self._sync_files()
            sleep_unless_cancelled(_SYNC_INTERVAL_SECONDS)
        self._sync_files()

    def _sync_files(self) -> None:
        for file in self._files:
            os.fsync(file.fileno())


class ReservedRange:
    """A range of an `OutputFile` that one thread fills.

    Attributes:
        final_bytes: The length of the prefix that will not be written again.
    """

    def __init__(self, output: OutputFile, offset: int, size: int) -> None:
        self._output = output
        self.offset = offset
        self.size = size
        self.final_bytes = 0

    @property
    def is_complete(self) -> bool:
        """Whether the whole range is final."""
        return self.final_bytes == self.size

    def copy_file(self, path: Path) -> None:
        """Fill the range from `path`. Raise `SealiftError` if the file no longer has the size of the range."""
        with path.open("rb") as file:
            while chunk := file.read(min(CHUNK_BYTES, self.size - self.final_bytes)):
                check_cancelled()
                self._output.write(self.offset + self.final_bytes, chunk)
                self.final_bytes += len(chunk)
            if not self.is_complete or file.read(1):
                message = f"the file changed while the archive was being written: expected {self.size} bytes"
                raise SealiftError(path, message, "Rerun the command.", code="archive-input-changed")

    def download_blob(
        self, source: ImageStore, image: Reference, descriptor: Descriptor, tracker: ProgressTracker, *, resume: bool
    ) -> None:
        """Fill the range with a verified blob. With `resume`, first try to keep the data of an earlier run."""
        resume_offsets = self._list_resume_offsets() if resume else []
        for resume_offset in resume_offsets:
            with suppress(CorruptContentError):
                self._download_from(resume_offset, source, image, descriptor, tracker)
                return
        self._download_from(0, source, image, descriptor, tracker)

    def _download_from(
        self, resume_offset: int, source: ImageStore, image: Reference, descriptor: Descriptor, tracker: ProgressTracker
    ) -> None:
        existing_chunks = ArchiveMember(self._output, self.offset, resume_offset).iter_chunks()
        new_chunks = source.read_blob(image, descriptor, resume_offset) if resume_offset < self.size else ()
        position = 0
        for chunk in verify_chunks(chain(existing_chunks, new_chunks), descriptor, image):
            check_cancelled()
            downloaded_bytes = 0
            if position >= resume_offset:
                self._output.write(self.offset + position, chunk)
                downloaded_bytes = len(chunk)
            position += len(chunk)
            tracker.update_position(self.offset, position, downloaded_bytes)
            # The data of an earlier run is not final until the digest matches.
            if resume_offset == 0 or position == self.size:
                self.final_bytes = position

    def _list_resume_offsets(self) -> list[int]:
        """Return the offsets up to which an earlier run may have written, the most likely first."""
        data_end = self._find_data_end()
        if data_end == 0:
            return []
        if 0 < self.size - data_end < CHUNK_BYTES:
            return [self.size, data_end]  # A complete blob can end in zeros, as every uncompressed layer does.
        return [data_end]

    def _find_data_end(self) -> int:
        """Return the offset after the last non-zero byte of the range."""
        content = ArchiveMember(self._output, self.offset, self.size)
        for start in reversed(range(0, self.size, CHUNK_BYTES)):
            check_cancelled()
            chunk = content.read(start, CHUNK_BYTES)
            if chunk != bytes(len(chunk)):  # Much faster than `rstrip` on a chunk of zeros.
                return start + len(chunk.rstrip(b"\0"))
        return 0
