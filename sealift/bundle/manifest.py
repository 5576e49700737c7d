"""`sealift.json`, which lists a bundle's members by checksum. Its signature covers `index.json` through the locks.

`sealift push` reads this file on start-up, so it is validated without pydantic, which is slow to import.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sealift.config.paths import CONTENTS_NAME_PATTERN
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.formatting import sanitize_text

BUNDLE_FORMAT_VERSION = 1
MANIFEST_MEMBER = "sealift.json"
SIGNATURE_MEMBER = "sealift.json.sig"
INSTALL_SCRIPT_MEMBER = "install.sh"
PROJECT_PREFIX = "project/"
KIT_PREFIX = "kit/"

TRANSFER_AGAIN_HINT = "Transfer the file from the connected host again."

_SHA256_DIGEST_PATTERN = r"sha256:[0-9a-f]{64}"


@dataclass(frozen=True, kw_only=True)
class KitManifest:
    """The kit that a bundle installs.

    Attributes:
        platform: The air-gapped host's platform, such as `linux/amd64`.
        files: The digest of every kit file by name, including those that an incremental bundle omits.
    """

    platform: str
    files: dict[str, str]

    @property
    def id(self) -> str:
        """The name of the kit's directory under `.sealift/kits`. Kits with equal files have equal IDs."""
        encoded_files = json.dumps(self.files, sort_keys=True).encode()
        return hashlib.sha256(encoded_files).hexdigest()[:16]


@dataclass(frozen=True, kw_only=True)
class BundleManifest:
    """The parsed `sealift.json`.

    Attributes:
        contents: The names of the bundled contents directories.
        kit: The kit, or `None` for `--no-kit`.
        files: The digest of each member outside the OCI layout, by member name.
        images: The sorted `[source, digest]` pairs of the images.
        blobs: The digests that the images require, by repository, including those that the bundle omits.
        elsewhere: The omitted digests, by the name of the base bundle that contains them.
    """

    contents: list[str]
    kit: KitManifest | None = None
    files: dict[str, str]
    images: list[list[str]]
    blobs: dict[str, list[str]]
    elsewhere: dict[str, list[str]] = field(default_factory=dict)

    @property
    def blob_digests(self) -> set[str]:
        """The digests that the images require."""
        return {*digests for digests in self.blobs.values()}

    @property
    def omitted_digests(self) -> set[str]:
        """The digests of the blobs and kit files that are in base bundles."""
        return {*digests for digests in self.elsewhere.values()}

    @classmethod
    def parse(cls, content: bytes, bundle_path: Path) -> Self:
        """Parse `content`. Raise `SealiftError`, located at `bundle_path`, if it is invalid or has a newer format."""
        try:
            document = json.loads(content)
        except ValueError, RecursionError:
            document = None
        if not isinstance(document, dict):
            message = f"{MANIFEST_MEMBER} is damaged: expected a JSON object"
            raise SealiftError(bundle_path, message, TRANSFER_AGAIN_HINT, code="bundle-manifest-invalid")

        version = document.get("version")
        if isinstance(version, int) and version > BUNDLE_FORMAT_VERSION:
            raise SealiftError(
                bundle_path,
                f"a newer sealift wrote this bundle (format {version}); expected format {BUNDLE_FORMAT_VERSION}",
                f"Extract {INSTALL_SCRIPT_MEMBER} from the bundle and run it, or upgrade sealift.",
                code="bundle-format-unsupported",
            )
        raise_if_findings(
            Finding(f"{bundle_path}: {MANIFEST_MEMBER}", message, TRANSFER_AGAIN_HINT, code="bundle-manifest-invalid")
            for message in _list_schema_violations(document)
        )
        kit = document.get("kit")
        return cls(
            contents=document["contents"],
            kit=KitManifest(platform=kit["platform"], files=kit["files"]) if kit else None,
            files=document["files"],
            images=document["images"],
            blobs=document["blobs"],
            elsewhere=document.get("elsewhere") or {},
        )

    def to_bytes(self) -> bytes:
        """Return the content of `sealift.json`. The keys are a released format, and the bytes are reproducible."""
        document = {
            "version": BUNDLE_FORMAT_VERSION,
            "contents": self.contents,
            "kit": {"platform": self.kit.platform, "files": self.kit.files} if self.kit else None,
            "files": self.files,
            "images": self.images,
            "blobs": self.blobs,
            "elsewhere": self.elsewhere,
        }
        return json.dumps(document, indent=1, sort_keys=True).encode() + b"\n"


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(element, str) for element in value)


def _is_contents_list(value: Any) -> bool:
    return _is_string_list(value) and all(re.fullmatch(CONTENTS_NAME_PATTERN, name) for name in value)


def _is_image_list(value: object) -> bool:
    return isinstance(value, list) and all(_is_string_list(image) and len(image) == 2 for image in value)


def _is_digest_mapping(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return all(isinstance(digest, str) and re.fullmatch(_SHA256_DIGEST_PATTERN, digest) for digest in value.values())


def _is_string_list_mapping(value: object) -> bool:
    return isinstance(value, dict) and all(_is_string_list(digests) for digests in value.values())


def _is_kit(value: object) -> bool:
    if not isinstance(value, dict) or value.keys() != {"platform", "files"}:
        return False
    return isinstance(value["platform"], str) and _is_digest_mapping(value["files"])


# For each key: the predicate of its value, and the description of a valid one.
_SCHEMA: dict[str, tuple[Callable[[Any], bool], str]] = {
    "version": (lambda value: isinstance(value, int), "an integer"),
    "contents": (_is_contents_list, "a list of contents names"),
    "kit": (_is_kit, "an object with a platform and SHA-256 digests by file name"),
    "files": (_is_digest_mapping, "SHA-256 digests by member name"),
    "images": (_is_image_list, "a list of [source, digest] pairs"),
    "blobs": (_is_string_list_mapping, "lists of digests by repository"),
    "elsewhere": (_is_string_list_mapping, "lists of digests by bundle name"),
}
_OPTIONAL_KEYS = frozenset({"version", "kit", "elsewhere"})


def _list_schema_violations(document: dict[str, Any]) -> list[str]:
    messages = [f'unknown key "{sanitize_text(key)}"' for key in document if key not in _SCHEMA]
    for key, (is_valid, description) in _SCHEMA.items():
        value = document.get(key)
        if value is None and key in _OPTIONAL_KEYS:
            continue
        if not is_valid(value):
            messages.append(f'key "{key}" is missing or invalid: expected {description}')
    return messages
