"""Images that are built from a Dockerfile. A workload names one by a path that starts with `./` or `../`."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError
from sealift.kubernetes.image_fields import ImageField, canonicalize_image, find_image_fields, is_dockerfile_reference
from sealift.workloads.dockerfile_parser import find_base_images
from sealift.workloads.image_policy import ImagePolicy


@dataclass(frozen=True)
class ImageBuild:
    """One image to build and push to the mirror.

    Attributes:
        dockerfile: The path relative to the project root. Its directory is the build context.
        args: The mirrored reference for each `ARG` that names a base image.
        platform: The target platform, or None for the builder's default.
        path_prefix: Precedes `dockerfile` on the disk, if the stack's contents are pinned.
    """

    dockerfile: str
    args: dict[str, str]
    platform: str | None
    path_prefix: str = ""

    @property
    def placeholder(self) -> str:
        """The value of the image field in rendered manifests until the digest is known."""
        return f"build:{self.dockerfile}"

    @property
    def name(self) -> str:
        """The repository name, which is unique to the Dockerfile. Registries and Pulumi states store it."""
        directory_name = posixpath.basename(posixpath.dirname(self.dockerfile))
        name_segments = re.findall("[a-z0-9]+", directory_name.lower())
        path_hash = hashlib.sha256(self.dockerfile.encode()).hexdigest()[:8]
        return "-".join(["build", *name_segments, path_hash])


@dataclass(frozen=True, slots=True)
class BuildableDocument(Document):
    """A manifest that references Dockerfiles. Other modules use `get_dockerfiles`."""

    dockerfiles: dict[str, str] = field(default_factory=dict)


def is_dockerfile(file_name: str) -> bool:
    """Return whether `file_name` is like `Dockerfile`, `app.Dockerfile` or `Containerfile.gpu`."""
    if file_name.endswith((".yaml", ".yml")):
        return False
    return any(segment in ("dockerfile", "containerfile") for segment in file_name.lower().split("."))


def attach_dockerfiles(document: Document, project_root: Path) -> Document:
    """Return `document` with the text of each existing Dockerfile that it references, for `get_dockerfiles`."""
    paths = [_resolve_path(document, reference.image) for reference in find_dockerfile_references(document)]
    if not paths:
        return document
    dockerfiles = {}
    for path in paths:
        if (project_root / path).is_file():
            dockerfiles[path] = (project_root / path).read_text("utf-8-sig", "replace")
    return BuildableDocument(document.name, document.data, document.node, dockerfiles)


def get_dockerfiles(document: Document) -> Mapping[str, str]:
    """Return the text of each Dockerfile that is attached to `document`, by path relative to the project root."""
    return document.dockerfiles if isinstance(document, BuildableDocument) else {}


def plan_image_build(
    document: Document, reference: str, policy: ImagePolicy, get_image_address: Callable[[str], str]
) -> ImageBuild:
    """Return the build for the Dockerfile `reference` in `document`, which must have passed validation."""
    path = _resolve_path(document, reference)
    build_arguments = {}
    for base in find_base_images(get_dockerfiles(document)[path]):
        if base.argument_name and not policy.is_internal(base.image):
            build_arguments[base.argument_name] = get_image_address(base.image)
    platform = policy.contents.platforms[0]
    return ImageBuild(path, build_arguments, None if platform == "all" else platform)


def validate_dockerfiles(document: Document, policy: ImagePolicy) -> Iterator[Finding]:
    """Yield a finding for each Dockerfile of `document` that is missing or would pull an image from the internet."""
    if not isinstance(document, BuildableDocument):
        return
    for reference in find_dockerfile_references(document):
        path = _resolve_path(document, reference.image)
        if path in document.dockerfiles:
            yield from _check_base_images(path, document.dockerfiles[path], policy)
        else:
            hint = "Name the Dockerfile itself, relative to the manifest's directory, as in ./app/Dockerfile."
            yield document.create_finding(reference.path, f"there is no file {path}", hint, code="missing-dockerfile")


def _check_base_images(path: str, dockerfile_text: str, policy: ImagePolicy) -> Iterator[Finding]:
    for base in find_base_images(dockerfile_text):
        if policy.is_internal(base.image):
            continue
        location = f"{path}:{base.line_number}"
        if not base.argument_name:
            message = f"the build would pull {base.image} from the internet"
            hint = f"Put `ARG BASE={base.image}` first and write `FROM $BASE`: sealift sets it to the mirrored image."
            yield Finding(location, message, hint, code="hard-coded-base-image")
        if not _is_listed_image(base.image, policy):
            message = f"the base image {base.image} is not mirrored"
            hint = "List it under `images` in contents.yaml, and run `sealift lock`."
            yield Finding(location, message, hint, code="unmirrored-base-image")


def _is_listed_image(image: str, policy: ImagePolicy) -> bool:
    try:
        canonical_image = canonicalize_image(image)
    except SealiftError:
        return False
    return canonical_image in policy.listed_sources


def find_dockerfile_references(document: Document) -> list[ImageField]:
    """Return the image fields of `document` whose value is the path of a Dockerfile."""
    image_fields = find_image_fields(document.data)
    return [image_field for image_field in image_fields if is_dockerfile_reference(image_field.image)]


def _resolve_path(document: Document, reference: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(document.name), reference))
