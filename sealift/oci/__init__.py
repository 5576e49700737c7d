"""OCI images, and the stores that contain them: registries, OCI layouts and archives.

This module lists the package's API. Its imports are lazy, so `Pin` and `Reference` load no HTTP client.
To catch every failure of a registry operation, catch both `OciError` and `HttpError`.
"""

lazy from sealift.core.worker_pool import TransferCancelledError
lazy from sealift.http.errors import CertificateError, HttpError, ServerUnreachableError
lazy from sealift.oci.archive.layout import encode_layout_files, get_blob_path, parse_blob_path
lazy from sealift.oci.archive.reader import Archive, open_archive
lazy from sealift.oci.archive.tar_index import find_parts
lazy from sealift.oci.archive.writer import write_archive
lazy from sealift.oci.errors import (
    AccessDeniedError,
    AuthenticationError,
    CorruptContentError,
    MissingContentError,
    NotFoundError,
    OciError,
)
lazy from sealift.oci.layer_reader import read_image_files
lazy from sealift.oci.manifest import Descriptor, verify_chunks
lazy from sealift.oci.progress import Progress, PushSummary
lazy from sealift.oci.reference import Reference
lazy from sealift.oci.registry.client import RegistryClient
lazy from sealift.oci.registry.credentials import Credentials, load_saved_credentials
lazy from sealift.oci.registry.image_status import find_missing_attachments, find_missing_images, get_permanent_tag
lazy from sealift.oci.registry.push import check_content_available, push_images, push_missing_attachments
lazy from sealift.oci.registry_url import parse_registry_url
lazy from sealift.oci.resolver import Pin, get_pinned_manifests, resolve_image
lazy from sealift.oci.router import ImageSourceRouter
lazy from sealift.oci.store import Attachment, ImageStore

__all__ = [
    "AccessDeniedError",
    "Archive",
    "Attachment",
    "AuthenticationError",
    "CertificateError",
    "CorruptContentError",
    "Credentials",
    "Descriptor",
    "HttpError",
    "ImageSourceRouter",
    "ImageStore",
    "MissingContentError",
    "NotFoundError",
    "OciError",
    "Pin",
    "Progress",
    "PushSummary",
    "Reference",
    "RegistryClient",
    "ServerUnreachableError",
    "TransferCancelledError",
    "check_content_available",
    "encode_layout_files",
    "find_missing_attachments",
    "find_missing_images",
    "find_parts",
    "get_blob_path",
    "get_permanent_tag",
    "get_pinned_manifests",
    "load_saved_credentials",
    "open_archive",
    "parse_blob_path",
    "parse_registry_url",
    "push_images",
    "push_missing_attachments",
    "read_image_files",
    "resolve_image",
    "verify_chunks",
    "write_archive",
]
