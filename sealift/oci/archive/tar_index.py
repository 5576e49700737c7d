"""Locates the files of a directory, or of a tar archive that can be split or compressed, without extracting them."""

import io
import os
import posixpath
import re
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

from sealift.core.errors import SealiftError
from sealift.core.formatting import sanitize_text
from sealift.oci.archive.random_access import ArchiveMember, ConcatenatedFiles, FileReader
from sealift.oci.decompression import MAGIC_NUMBER_BYTES, detect_compression, get_stream_error_types, open_decompressed
from sealift.oci.errors import CorruptContentError
from sealift.oci.manifest import CHUNK_BYTES

_MAX_FILE_COUNT = 200_000
_MAX_HEADER_BYTES = 1 << 20
_MAX_LINK_DEPTH = 8
_MAX_COMPRESSION_RATIO = 100
_RATIO_EXEMPT_BYTES = 128 << 20  # A small archive can decompress to this size at any ratio.
_COPY_AGAIN_HINT = "Copy the file again, and compare its checksum."


def find_parts(source: Path) -> list[Path]:
    """Return `[source]`, or for a split archive all of NAME.001, NAME.002 and so on.

    `source` can be NAME or any part. Raise `SealiftError` if the numbering has a gap.
    """
    base_name = re.sub(r"\.\d{3}$", "", source.name)
    is_single_file = base_name == source.name and source.exists()
    if source.is_dir() or is_single_file or not source.parent.is_dir():
        return [source]
    part_pattern = re.compile(rf"{re.escape(base_name)}\.\d{{3}}")
    parts = sorted(path for path in source.parent.iterdir() if part_pattern.fullmatch(path.name))
    for part_number, part in enumerate(parts, 1):
        expected_name = f"{base_name}.{part_number:03}"
        if part.name != expected_name:
            raise SealiftError(
                source.with_name(expected_name),
                f"part {part_number} is missing",
                "Copy the part into the directory that contains the other parts.",
                code="archive-part-missing",
            )
    return parts or [source]


def index_directory(directory: Path) -> dict[str, ArchiveMember]:
    """Return the regular files below `directory` by relative path. Reject links to files outside it."""
    resolved_directory = directory.resolve()
    members = {}
    for parent, _, file_names in directory.walk():
        prefix = parent.relative_to(directory).as_posix()
        for file_name in file_names:
            path = parent / file_name
            if path.is_dir():  # `walk` lists a link to a directory as a file, and does not follow it.
                continue
            if path.is_symlink() and not path.resolve().is_relative_to(resolved_directory):
                raise CorruptContentError(
                    path,
                    f"the symbolic link points outside {directory}",
                    "Replace the link with the file.",
                    code="archive-path-traversal",
                )
            if path.is_file():
                name = posixpath.normpath(f"{prefix}/{file_name}")
                members[name] = ArchiveMember(FileReader(path), 0, path.stat().st_size)
        _check_file_count(len(members), directory)
    return members


def index_tar(tar_file: ArchiveMember, location: object) -> dict[str, ArchiveMember]:
    """Return the regular files in the uncompressed `tar_file` by normalized name, with links resolved.

    Raises:
        CorruptContentError: At `location`, if the archive is truncated, malformed, ambiguous or unsafe to extract.
    """
    members: dict[str, ArchiveMember] = {}
    link_targets: dict[str, str] = {}
    try:
        with tarfile.open(fileobj=_MemberStream(tar_file), mode="r:") as tar:
            for entry_count, entry in enumerate(tar, 1):
                name = _normalize_member_name(entry.name, location)
                _check_file_count(entry_count, location)
                if entry.size < 0 or entry.offset_data + entry.size > tar_file.size:
                    message = f"the archive is truncated inside {sanitize_text(name)}"
                    raise CorruptContentError(location, message, _COPY_AGAIN_HINT, code="archive-truncated")
                if name in members or name in link_targets:
                    message = f"the archive contains {sanitize_text(name)} twice"
                    hint = "Create the archive again."
                    raise CorruptContentError(location, message, hint, code="archive-duplicate-member")
                if entry.issym() or entry.islnk():
                    link_base = posixpath.dirname(name) if entry.issym() else ""
                    link_targets[name] = _normalize_member_name(posixpath.join(link_base, entry.linkname), location)
                elif entry.isreg() and not entry.issparse():
                    members[name] = ArchiveMember(tar_file.medium, tar_file.offset + entry.offset_data, entry.size)
                elif not entry.isdir():
                    message = f"{sanitize_text(name)} is a device, a pipe or a sparse file"
                    raise CorruptContentError(location, message, code="archive-special-file")
            # tarfile treats a truncated or corrupt header as the end of the archive.
            if tar_file.read(tar.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                message = f"the archive is truncated or damaged at byte {tar.offset}"
                raise CorruptContentError(location, message, _COPY_AGAIN_HINT, code="archive-truncated")
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
        message = f"the file is not a valid tar archive: {sanitize_text(error)}"
        raise CorruptContentError(location, message, _COPY_AGAIN_HINT, code="archive-not-tar") from error
    return members | _resolve_links(link_targets, members, location)


def decompress_archive(archive_file: ArchiveMember, location: object, exit_stack: ExitStack) -> ArchiveMember:
    """Return the content of `archive_file`, decompressed if it is a gzip or zstd stream.

    The content is written to an unnamed temporary file, which `exit_stack` closes and which a crash cannot leak.
    """
    compression = detect_compression(archive_file.read(0, MAGIC_NUMBER_BYTES))
    if not compression:
        return archive_file
    compressed_stream = _MemberStream(archive_file)
    temporary_file = exit_stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        with open_decompressed(compressed_stream, compression) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                temporary_file.write(chunk)
                if temporary_file.tell() > _RATIO_EXEMPT_BYTES + _MAX_COMPRESSION_RATIO * compressed_stream.tell():
                    raise CorruptContentError(
                        location,
                        f"the archive decompresses to more than the limit of {_MAX_COMPRESSION_RATIO} times its size",
                        f"If you trust the archive, decompress it first with `{compression} -d`.",
                        code="archive-compression-ratio",
                    )
        temporary_file.flush()
    except get_stream_error_types(compression) as error:
        message = f"the {compression} stream is truncated or damaged: {error}"
        raise CorruptContentError(location, message, _COPY_AGAIN_HINT, code="archive-stream-corrupt") from error
    except OSError as error:
        message = f"cannot decompress the archive: {error.strerror}"
        hint = "Set TMPDIR to a directory with enough free space."
        raise SealiftError(location, message, hint, code="archive-decompression-failed") from error
    return ArchiveMember(ConcatenatedFiles([temporary_file]), 0, temporary_file.tell())


class _MemberStream(io.RawIOBase):
    """A member as a file object for tarfile and the decompressors. Only a hostile header causes a large read."""

    def __init__(self, member: ArchiveMember) -> None:
        self._member = member
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._member.size}
        self._position = origins[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        # The limit is exclusive, because tarfile reads a larger header in chunks of exactly this size.
        if not 0 <= size < _MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header reaches the limit of {_MAX_HEADER_BYTES >> 20} MiB")
        data = self._member.read(self._position, size)
        self._position += len(data)
        return data


def _check_file_count(file_count: int, location: object) -> None:
    if file_count > _MAX_FILE_COUNT:
        message = f"the archive contains more than the limit of {_MAX_FILE_COUNT} files"
        raise CorruptContentError(location, message, code="archive-too-many-files")


def _normalize_member_name(name: str, location: object) -> str:
    """Reject a name outside the archive. sealift extracts nothing, but a user can pass the same file to `tar`."""
    path = posixpath.normpath(name)
    if path.partition("/")[0] in ("", ".."):
        message = f"the path {sanitize_text(name)} points outside the archive"
        raise CorruptContentError(location, message, "Do not extract this file.", code="archive-path-traversal")
    return path


def _resolve_links(
    link_targets: dict[str, str], members: dict[str, ArchiveMember], location: object
) -> dict[str, ArchiveMember]:
    """Return the member to which each link resolves. Dangling links and links to directories are omitted."""
    linked_members = {}
    for name, target in link_targets.items():
        for _ in range(_MAX_LINK_DEPTH):
            target = link_targets.get(target, target)
        if target in link_targets:
            message = f"the link {sanitize_text(name)} is part of a cycle"
            raise CorruptContentError(location, message, code="archive-link-cycle")
        if target in members:
            linked_members[name] = members[target]
    return linked_members
