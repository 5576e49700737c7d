"""The `ImageStore` for OCI layouts, bundles, and the output of `docker save` and `podman save`."""

import json
import posixpath
import re
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from sealift.core.errors import SealiftError
from sealift.core.formatting import format_truncated_list, sanitize_text
from sealift.oci.archive.docker_save import DOCKER_MANIFEST_FILE_NAME, read_metadata_file, read_saved_images
from sealift.oci.archive.layout import (
    ATTACHED_TO_ANNOTATION,
    ATTACHMENT_TAG_ANNOTATION,
    FORMAT_ANNOTATION,
    IMAGE_NAME_ANNOTATION,
    INDEX_FILE_NAME,
    LAYOUT_FORMAT_VERSION,
    REF_NAME_ANNOTATION,
    SUBJECT_ANNOTATION,
    parse_blob_path,
)
from sealift.oci.archive.random_access import ArchiveMember, ConcatenatedFiles
from sealift.oci.archive.tar_index import decompress_archive, index_directory, index_tar
from sealift.oci.errors import CorruptContentError, NotFoundError
from sealift.oci.manifest import IMAGE_TYPES, MAX_MANIFEST_BYTES, Chunks, Descriptor, Manifest, translate_parse_errors
from sealift.oci.reference import DIGEST_PATTERN, TAG_PATTERN, Reference
from sealift.oci.store import Attachment

# With a suffix this is a cosign tag. Without one, it is the tag of a referrers index.
_ATTACHMENT_TAG_PATTERN = re.compile(r"sha256-(?P<hex_digest>[0-9a-f]{64})(?P<cosign_suffix>\.sig|\.att|\.sbom)?")
_ARCHIVE_SUFFIX_PATTERN = re.compile(r"(\.tar|\.tgz|\.gz|\.tzst|\.zst|\.\d{3})+$")
_NESTED_ARCHIVE_NAME = "knative-images.tar"  # The shell installer's package contains its images in this file.
_MAX_LISTED_IMAGE_COUNT = 5


def open_archive(path: Path | Sequence[Path], *names: Reference) -> Archive:
    """Open a directory, a tar file (plain, gzip or zstd), or the ordered parts of a tar file.

    `names` are images that must be read from this archive. If the archive has only one image, each name refers to it.
    An image without a name gets the repository of the first of `names`, or one that is derived from the file name.

    Raises:
        SealiftError: If the archive is unreadable, corrupt or not an image archive.
    """
    paths = [path] if isinstance(path, Path) else list(path)
    with ExitStack() as exit_stack:
        files = _index_files(paths, exit_stack)
        if INDEX_FILE_NAME not in files and DOCKER_MANIFEST_FILE_NAME not in files:
            files = _index_nested_archive(files, paths[0])
        return Archive(paths[0], files, names, exit_stack)


def _index_files(paths: Sequence[Path], exit_stack: ExitStack) -> dict[str, ArchiveMember]:
    first_path = paths[0]
    try:
        if first_path.is_dir():
            return index_directory(first_path)
        parts = ConcatenatedFiles([exit_stack.enter_context(path.open("rb", buffering=0)) for path in paths])
        tar_file = decompress_archive(ArchiveMember(parts, 0, parts.size), first_path, exit_stack)
        return index_tar(tar_file, first_path)
    except OSError as error:
        message = f"cannot read the archive: {error.strerror}"
        raise SealiftError(
            error.filename or first_path, message, "Check the path.", code="archive-unreadable"
        ) from error


def _index_nested_archive(files: Mapping[str, ArchiveMember], path: Path) -> dict[str, ArchiveMember]:
    nested_archives = [member for name, member in files.items() if posixpath.basename(name) == _NESTED_ARCHIVE_NAME]
    if len(nested_archives) != 1:
        raise CorruptContentError(
            path,
            f"the archive contains no images: there is no {INDEX_FILE_NAME} or {DOCKER_MANIFEST_FILE_NAME}",
            "Specify a bundle, an OCI layout, or the output of `docker save` or `podman save`.",
            code="archive-no-images",
        )
    return index_tar(nested_archives[0], path)


class Archive:
    """An `ImageStore` that reads from the files of an archive in place. Use `open_archive` to create one.

    Attributes:
        path: The directory, the file, or the first part.
        files: Every file by its path in the archive.
    """

    def __init__(
        self, path: Path, files: Mapping[str, ArchiveMember], names: Sequence[Reference], open_files: ExitStack
    ) -> None:
        """Read the image list in `files`. On success, take over the callbacks of `open_files`."""
        self.path = path
        self.files = files
        self._required_names = set(names)
        self._default_name = Reference(names[0].registry, names[0].repository) if names else _derive_image_name(path)
        self._blobs = {digest: member for name, member in files.items() if (digest := parse_blob_path(name))}
        self._generated_manifests: dict[str, Manifest] = {}
        self._digests_by_image: dict[Reference, str] = {}
        self._attachments_by_image: dict[str, list[Attachment]] = defaultdict(list)  # In sealift's own layouts.
        self._attachments_by_subject: dict[tuple[str, str], list[Attachment]] = defaultdict(list)  # In all others.
        self._is_sealift_layout = False

        with translate_parse_errors(path, "the image list"):
            if INDEX_FILE_NAME in files:
                self._load_layout_index()
            if DOCKER_MANIFEST_FILE_NAME in files and not self._digests_by_image:
                self._load_saved_images()
        self._listed_images = list(self._digests_by_image)
        self._add_aliases(names)
        self._repository_names = {image.name for image in self._digests_by_image}
        self._finalizer = weakref.finalize(self, open_files.pop_all().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the archive's files. Garbage collection does the same."""
        self._finalizer()

    def list_images(self) -> list[Reference]:
        """Return the images in the archive's own order, without attachments and aliases."""
        return list(self._listed_images)

    def lists_image(self, image: Reference) -> bool:
        """Return whether `image` is in this archive, or was named as an image that must be."""
        if image in self._required_names:
            return True
        return image.name in self._repository_names and self._resolve_digest(image) is not None

    def get_manifest(self, image: Reference, digest: str | None = None) -> Manifest:
        """Return the verified manifest with `digest`, or by default that of `image`. Raise `NotFoundError`."""
        digest = digest or self._resolve_digest(image)
        if digest in self._generated_manifests:
            return self._generated_manifests[digest]
        if digest is None or digest not in self._blobs:
            raise self._create_manifest_not_found_error(image, digest)
        raw = self._blobs[digest].read(0, MAX_MANIFEST_BYTES + 1)
        return Manifest.parse(raw, f"{self.path}: {image}", digest)

    def read_blob(self, image: Reference, descriptor: Descriptor, start: int = 0) -> Chunks:
        """Return the unverified bytes of a blob from the offset `start`. Raise `NotFoundError`."""
        if descriptor.digest not in self._blobs:
            message = f"the archive does not contain blob {descriptor.digest} of {image}"
            raise NotFoundError(self.path, message, code="blob-not-found")
        return self._blobs[descriptor.digest].iter_chunks(start)

    def list_attachments(self, image: Reference, subject: str) -> list[Attachment]:
        """Return the attachments of `subject`. A sealift layout returns all of an image's attachments for its root."""
        attachments = [
            *self._attachments_by_subject.get((image.name, subject), ()),
            *self._attachments_by_subject.get((self._default_name.name, subject), ()),
        ]
        if subject == self._resolve_digest(image):
            attachments += self._attachments_by_image.get(str(image), ())
        return attachments

    def is_missing(self, image: Reference, descriptor: Descriptor) -> bool:
        """Return whether the archive does not contain the content, or contains a manifest without any of its layers."""
        if descriptor.digest not in self._blobs:
            return True
        if self._is_sealift_layout or descriptor.media_type not in IMAGE_TYPES:
            return False
        # Docker saves the manifests of platforms whose layers it never pulled.
        layers = self.get_manifest(image, descriptor.digest).layers
        return bool(layers) and not any(layer.digest in self._blobs for layer in layers)

    def _resolve_digest(self, image: Reference) -> str | None:
        if image in self._digests_by_image:
            return self._digests_by_image[image]
        if not image.digest:
            return self._digests_by_image.get(image.with_tag(image.version))
        if image.digest in self._blobs or image.digest in self._generated_manifests:
            return image.digest
        return None

    def _create_manifest_not_found_error(self, image: Reference, digest: str | None) -> NotFoundError:
        if digest:
            message = f"the archive does not contain manifest {digest} of {image}"
        else:
            listed_names = [str(listed_image) for listed_image in self._listed_images]
            alternatives = format_truncated_list(listed_names, _MAX_LISTED_IMAGE_COUNT) or "other files"
            message = f"the archive does not contain {image}, only {alternatives}"
        return NotFoundError(self.path, message, "Check the name, or save the image again.", code="image-not-found")

    def _load_layout_index(self) -> None:
        index = json.loads(read_metadata_file(self.files, INDEX_FILE_NAME, self.path))
        index_annotations = index.get("annotations") or {}
        format_version = index_annotations.get(FORMAT_ANNOTATION)
        if format_version not in (None, LAYOUT_FORMAT_VERSION):
            message = (
                f"the archive has format {sanitize_text(format_version)}, from a later sealift; "
                f"expected {LAYOUT_FORMAT_VERSION}"
            )
            raise SealiftError(self.path, message, "Upgrade sealift.", code="archive-format-unsupported")
        self._is_sealift_layout = format_version is not None
        for entry in index["manifests"] or ():
            self._add_index_entry(Descriptor.parse(entry))

    def _add_index_entry(self, entry: Descriptor) -> None:
        annotations = entry.annotations
        if ATTACHED_TO_ANNOTATION in annotations:
            self._attachments_by_image[annotations[ATTACHED_TO_ANNOTATION]].append(_parse_attachment_entry(entry))
            return
        name = annotations.get(IMAGE_NAME_ANNOTATION) or annotations.get(REF_NAME_ANNOTATION)
        if not self._is_sealift_layout:
            image = self._parse_image_name(name)
            if attachments := self._detect_attachments(image, entry.digest):
                for attachment in attachments:
                    self._attachments_by_subject[image.name, attachment.subject].append(attachment)
                return
        self._add_image(name, entry.digest)

    def _detect_attachments(self, image: Reference, digest: str) -> list[Attachment]:
        """Other tools list attachments as images: with a cosign tag, a referrers tag, or a subject and no tag."""
        if not image.tag:
            subject = self.get_manifest(image, digest).subject
            return [Attachment(digest, subject)] if subject else []
        match = _ATTACHMENT_TAG_PATTERN.fullmatch(image.tag)
        if not match:
            return []
        subject = f"sha256:{match['hex_digest']}"
        if match["cosign_suffix"]:
            return [Attachment(digest, subject, image.tag)]
        return [Attachment(referrer.digest, subject) for referrer in self.get_manifest(image, digest).children]

    def _load_saved_images(self) -> None:
        for saved_image in read_saved_images(self.files, self.path):
            digest = saved_image.manifest.digest
            self._blobs |= saved_image.blobs
            self._generated_manifests[digest] = saved_image.manifest
            for name in saved_image.tags or [""]:
                self._add_image(name, digest)

    def _add_image(self, name: str | None, digest: str) -> None:
        image = self._parse_image_name(name)
        # In a sealift layout the name has the upstream digest, and the entry can be a subset of the platforms.
        if image.digest not in (None, digest) and not self._is_sealift_layout:
            message = f"{image} is listed with another digest, {digest}"
            raise CorruptContentError(self.path, message, code="archive-digest-conflict")
        is_name_taken = self._digests_by_image.get(image, digest) != digest
        if not name or is_name_taken:
            image = image.with_digest(digest)
        self._digests_by_image[image] = digest

    def _add_aliases(self, names: Sequence[Reference]) -> None:
        """If the archive has only one image, map to it each of `names` that does not pin another digest."""
        digests = set(self._digests_by_image.values())
        if len(digests) == 1:
            (digest,) = digests
            self._digests_by_image |= {name: digest for name in names if name.digest in (None, digest)}

    def _parse_image_name(self, name: str | None) -> Reference:
        """An index entry can have a full name, only a tag, or no name."""
        if not name:
            return self._default_name
        if TAG_PATTERN.fullmatch(name):
            return self._default_name.with_tag(name)
        try:
            return Reference.parse(name)
        except SealiftError as error:
            message = sanitize_text(f"{error.findings[0].location} is {error.message}")
            raise CorruptContentError(self.path, message, code=error.code) from error


def _parse_attachment_entry(entry: Descriptor) -> Attachment:
    tag = entry.annotations.get(ATTACHMENT_TAG_ANNOTATION)
    subject = entry.annotations[SUBJECT_ANNOTATION]
    if not DIGEST_PATTERN.fullmatch(subject) or (tag and not _ATTACHMENT_TAG_PATTERN.fullmatch(tag)):
        raise ValueError(f"an attachment has tag {tag!r} and subject {subject!r}")
    return Attachment(entry.digest, subject, tag)


def _derive_image_name(path: Path) -> Reference:
    """Return `localhost/my-app` for `My App.tar.gz`."""
    stem = _ARCHIVE_SUFFIX_PATTERN.sub("", path.resolve().name)
    words = re.findall(r"[a-z0-9]+", stem.lower())
    return Reference("localhost", "-".join(words) or "image")
