"""Writes images as one reproducible tar archive that is also an OCI layout.

Every offset is known before the first blob arrives, so blobs are downloaded concurrently to their final positions.
"""

import errno
import fcntl
import glob
import os
import re
import tarfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from sealift.core.errors import SealiftError
from sealift.core.formatting import format_size
from sealift.core.worker_pool import MAX_WORKER_COUNT, WorkerPool
from sealift.oci.archive.layout import encode_layout_files, get_blob_path
from sealift.oci.archive.output_file import OutputFile
from sealift.oci.manifest import Descriptor, Manifest
from sealift.oci.progress import ProgressCallback, ProgressTracker, ignore_progress
from sealift.oci.reference import Reference
from sealift.oci.resolver import Pin, get_pinned_manifests
from sealift.oci.store import ImageStore

_MAX_PART_COUNT = 999
_CONCURRENT_DOWNLOAD_COUNT = MAX_WORKER_COUNT - 2  # One worker hashes, and one syncs.
_TAR_TRAILER = bytes(2 * tarfile.BLOCKSIZE)


@dataclass(frozen=True, slots=True)
class _SourceBlob:
    image: Reference
    descriptor: Descriptor


type _Content = bytes | Path | _SourceBlob


@dataclass(frozen=True, slots=True)
class _TarEntry:
    header: bytes
    content: _Content
    offset: int  # Of the content, which follows the header.
    size: int

    @property
    def padding_bytes(self) -> int:
        return -self.size % tarfile.BLOCKSIZE

    @property
    def end_offset(self) -> int:
        return self.offset + self.size + self.padding_bytes


def write_archive(
    path: Path,
    pins: Iterable[Pin],
    source: ImageStore,
    files: Mapping[str, bytes | Path] = frozendict(),
    *,
    omit: Set[str] = frozenset(),
    part_size: int | None = None,
    progress: ProgressCallback = ignore_progress,
    stop: threading.Event | None = None,
) -> dict[Path, str]:
    """Write `files` in their order, then the layout of `pins`. Return the digest of each written file, in order.

    The output is named `*.partial` until it is complete and on disk. The next call keeps the blobs that verify in it.

    Args:
        path: The tar file. With `part_size`, the parts are `path` plus `.001`, `.002` and so on.
        pins: The images, in any order.
        source: The store from which manifests and blobs are read.
        files: More members by name, as bytes or as files to copy.
        omit: The digests of configs and layers to leave out. Manifests are always written.
        part_size: The maximum size of a part in bytes, or None for one file.
        progress: Receives the progress of the downloads.
        stop: An event that cancels the call with `TransferCancelledError`.
    """
    tracker = ProgressTracker(progress)
    with ExitStack() as exit_stack, WorkerPool(stop, tracker.report) as pool:
        layout_files = _collect_layout_files(pins, source, omit, pool)
        entries = _lay_out_entries(_add_parent_directories({**files, **layout_files}))
        total_bytes = entries[-1].end_offset + len(_TAR_TRAILER)
        part_sizes = _compute_part_sizes(path, total_bytes, part_size)
        part_paths = list(part_sizes)
        resume = _get_partial_path(part_paths[0]).exists()
        with _translate_disk_errors(path, total_bytes):
            part_files = [
                exit_stack.enter_context(_open_locked_file(_get_partial_path(part_path), size))
                for part_path, size in part_sizes.items()
            ]
            output = OutputFile(part_files, list(part_sizes.values()))
            fill_tasks = _write_fixed_content(output, entries, source, tracker, resume)
            for task in (output.hash_completed_ranges, output.sync_until_complete, *fill_tasks):
                pool.submit(task)
            pool.wait_until_idle()
            _rename_partial_files(path, part_paths)
    tracker.report()
    return dict(zip(part_paths, output.part_digests, strict=True))


def _collect_layout_files(
    pins: Iterable[Pin], source: ImageStore, omitted_digests: Set[str], pool: WorkerPool
) -> dict[str, _Content]:
    """Return the members of the OCI layout, in the order in which they are written."""
    sorted_pins = sorted(pins, key=lambda pin: (pin.source, pin.digest))
    roots = [(pin, digest) for pin in sorted_pins for digest in pin.root_digests]
    manifest_trees = pool.map(lambda root: get_pinned_manifests(source, *root), roots)

    manifests: dict[str, Manifest] = {}
    blobs: dict[str, _SourceBlob] = {}
    for (pin, _), manifest_tree in zip(roots, manifest_trees, strict=True):
        image = pin.reference
        for manifest in manifest_tree:
            manifests[manifest.digest] = manifest
            for descriptor in manifest.blobs:
                if descriptor.digest not in omitted_digests:
                    blobs.setdefault(descriptor.digest, _SourceBlob(image, descriptor))

    # The largest blobs start first. They are stored in their expected order of completion, so the hash keeps up.
    largest_first = sorted(blobs, key=lambda digest: (-blobs[digest].descriptor.size, digest))
    blob_order = [*reversed(largest_first[:_CONCURRENT_DOWNLOAD_COUNT]), *largest_first[_CONCURRENT_DOWNLOAD_COUNT:]]
    return {
        **encode_layout_files(sorted_pins, lambda _, digest: manifests[digest]),
        **{get_blob_path(digest): manifests[digest].raw for digest in sorted(manifests)},
        **{get_blob_path(digest): blobs[digest] for digest in blob_order},
    }


def _add_parent_directories(contents: Mapping[str, _Content]) -> dict[str, _Content]:
    """List each directory before its files. skopeo chowns an unlisted directory to root, which fails for others."""
    all_contents: dict[str, _Content] = {}
    for name, content in contents.items():
        for separator in re.finditer("/", name):
            all_contents[name[: separator.end()]] = b""
        all_contents[name] = content
    return all_contents


def _lay_out_entries(contents: Mapping[str, _Content]) -> list[_TarEntry]:
    entries = []
    header_offset = 0
    for name, content in contents.items():
        tar_info = tarfile.TarInfo(name)
        tar_info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
        tar_info.mode = 0o755 if name.endswith((".sh", "/")) else 0o644
        tar_info.size = _get_content_size(content)
        # The GNU format has no 8 GB limit. tarfile's default encoding is that of the file system.
        header = tar_info.tobuf(tarfile.GNU_FORMAT, "utf-8")
        entry = _TarEntry(header, content, header_offset + len(header), tar_info.size)
        entries.append(entry)
        header_offset = entry.end_offset
    return entries


def _get_content_size(content: _Content) -> int:
    if isinstance(content, _SourceBlob):
        return content.descriptor.size
    if isinstance(content, Path):
        return content.stat().st_size
    return len(content)


def _compute_part_sizes(path: Path, total_bytes: int, part_size: int | None) -> dict[Path, int]:
    if not part_size:
        return {path: total_bytes}
    if total_bytes > part_size * _MAX_PART_COUNT:
        message = (
            f"{format_size(total_bytes)} in parts of {format_size(part_size)} is more than {_MAX_PART_COUNT} parts"
        )
        raise SealiftError(path, message, "Choose a larger part size.", code="archive-too-many-parts")
    return {
        Path(f"{path}.{part_number:03}"): min(part_size, total_bytes - start)
        for part_number, start in enumerate(range(0, total_bytes, part_size), 1)
    }


def _write_fixed_content(
    output: OutputFile, entries: Sequence[_TarEntry], source: ImageStore, tracker: ProgressTracker, resume: bool
) -> list[Callable[[], None]]:
    """Write the headers, padding, in-memory members and trailer. Return the tasks that write everything else."""
    tasks: list[Callable[[], None]] = []
    for entry in entries:
        output.write(entry.offset - len(entry.header), entry.header)
        output.write(entry.offset + entry.size, bytes(entry.padding_bytes))
        match entry.content:
            case _SourceBlob(image, descriptor):
                tracker.add_transfer(entry.offset, entry.size)
                reserved_range = output.reserve_range(entry.offset, entry.size)
                tasks.append(partial(reserved_range.download_blob, source, image, descriptor, tracker, resume=resume))
            case Path() as file_path:
                reserved_range = output.reserve_range(entry.offset, entry.size)
                tasks.append(partial(reserved_range.copy_file, file_path))
            case data:
                output.write(entry.offset, data)
    output.write(entries[-1].end_offset, _TAR_TRAILER)
    return tasks


def _get_partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


@contextmanager
def _open_locked_file(path: Path, size: int) -> Iterator[IO[bytes]]:
    """Open or create `path` with an exclusive lock, and resize it to `size`. Existing data is kept."""
    file_descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    with os.fdopen(file_descriptor, "r+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            hint = "Wait until that process ends, or choose another file name."
            raise SealiftError(path, "another sealift is writing this file", hint, code="archive-locked") from None
        file.truncate(size)
        yield file


@contextmanager
def _translate_disk_errors(path: Path, total_bytes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = ""
        if error.errno == errno.ENOSPC:
            hint = f"Free space for {format_size(total_bytes)}, then rerun the command. Downloaded data is kept."
        elif error.errno == errno.EFBIG:
            hint = "Split the archive into parts that are within this file system's size limit."
        message = f"cannot write the archive: {error.strerror}"
        raise SealiftError(error.filename or path, message, hint, code="archive-write-failed") from error


def _rename_partial_files(path: Path, part_paths: Sequence[Path]) -> None:
    """Delete the old parts first and rename the new first part last, so that a mix of both never looks complete."""
    for old_part in sorted(path.parent.glob(f"{glob.escape(path.name)}.[0-9][0-9][0-9]")):
        old_part.unlink()
    if part_paths != [path]:
        path.unlink(missing_ok=True)
    for part_path in reversed(part_paths):
        _get_partial_path(part_path).replace(part_path)
