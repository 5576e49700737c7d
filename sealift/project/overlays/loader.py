"""Reading of overlay directories."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.fields import iter_leaves
from sealift.project.overlays.merge import DIRECTIVE_KEY, DIRECTIVES
from sealift.workloads.dockerfile import find_dockerfile_references
from sealift.workloads.loader import MANIFEST_SUFFIXES, check_identity, read_manifest_files

OVERLAYS_DIRECTORY_NAME = "overlays"

_UNSUPPORTED_DIRECTIVES = ("$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/")


@dataclass(frozen=True)
class Overlay:
    """The partial manifests of one directory, in the order of application, and all its YAML and JSON files."""

    manifests: list[Document]
    file_names: list[str]


def is_overlay_path(entry: str) -> bool:
    """Return whether `entry` of `sealift:overlays` is a path, and not a name under `overlays/`."""
    return "/" in entry


def load_overlays(contents_path: Path, project_root: Path) -> dict[str, Overlay]:
    """Return each overlay under `contents_path`, by name in sorted order."""
    directory = contents_path / OVERLAYS_DIRECTORY_NAME
    overlays = {}
    for path in sorted(directory.glob("[!.]*")):
        if path.suffix.lower() in MANIFEST_SUFFIXES and path.is_file():
            hint = f"Move the file into {OVERLAYS_DIRECTORY_NAME}/{path.stem}/."
            raise SealiftError(path, "the file is in no overlay directory", hint, code="file-outside-overlay")
        if not path.is_file():
            overlays[path.name] = load_overlay(path, project_root)
    return overlays


def load_overlay(directory: Path, project_root: Path) -> Overlay:
    """Return the overlay in `directory`. Raise `SealiftError` if it has no file or an invalid manifest."""
    manifests_by_file = read_manifest_files(directory, project_root)
    if not manifests_by_file:
        hint = "Add a YAML file, which may be empty, or remove the directory: git and bundles omit empty directories."
        raise SealiftError(directory, "the overlay has no YAML or JSON file", hint, code="overlay-empty")
    manifests = [*documents for documents in manifests_by_file.values()]
    raise_if_findings(*check_identity(manifest) for manifest in manifests)
    raise_if_findings(*_check_manifest(manifest) for manifest in manifests)
    return Overlay(manifests, list(manifests_by_file))


def _check_manifest(manifest: Document) -> Iterator[Finding]:
    for path, value in iter_leaves(manifest.data):
        is_invalid_value = DIRECTIVE_KEY in path[:-1] or (path[-1] == DIRECTIVE_KEY and value not in DIRECTIVES)
        if is_invalid_value or any(str(segment).startswith(_UNSUPPORTED_DIRECTIVES) for segment in path):
            hint = "Use `$patch: delete` or `$patch: replace`."
            yield manifest.create_finding(path, "unsupported patch directive", hint, code="invalid-patch-directive")
    for reference in find_dockerfile_references(manifest):
        message = f"an overlay cannot reference the Dockerfile {reference.image}"
        hint = "Reference the Dockerfile in a manifest under workloads/, or name an image."
        yield manifest.create_finding(reference.path, message, hint, code="dockerfile-in-overlay")
