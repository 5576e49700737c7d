"""Loading of a directory of YAML and JSON files as one document for each Kubernetes object."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from sealift.config.contents import Stage
from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.fields import get_field
from sealift.core.yaml_loader import MAX_BYTES, parse_documents
from sealift.workloads.dockerfile import attach_dockerfiles, is_dockerfile
from sealift.workloads.groups import ManifestGroup, OwnedObject
from sealift.workloads.helm_hooks import is_skipped_hook
from sealift.workloads.normalization import get_controller_owner, normalize_manifest
from sealift.workloads.scopes import assign_namespaces

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_REQUIRED_PATHS = (("apiVersion",), ("kind",), ("metadata", "name"))
_STRING_PATHS = (*_REQUIRED_PATHS, ("metadata", "namespace"))


class _CandidateFile(NamedTuple):
    path: Path
    is_in_build_context: bool  # Beside or below a Dockerfile, a YAML or JSON file need not be a manifest.


def load_workloads(directory: Path, project_root: Path) -> list[Document]:
    """Return the normalized manifests below `directory`, with file names relative to `project_root`.

    Raises:
        SealiftError: With a finding for every file or document that is not a readable manifest.
    """
    return load_directory(directory, project_root, "workloads").objects


def load_directory(directory: Path, project_root: Path, stage: Stage) -> ManifestGroup:
    """Return the manifests to apply, as `load_workloads` does, and those that are skipped."""
    owned_objects: list[OwnedObject] = []
    workloads: list[Document] = []
    skipped_hooks: list[Document] = []
    findings: list[Finding] = []
    for candidate in _find_candidate_files(directory, visited_directories=set()):
        file_name = _get_file_name(candidate, project_root)
        try:
            for document in _read_manifests(candidate, file_name):
                identity_findings = list(check_identity(document))
                if is_skipped_hook(document.data):
                    if not identity_findings:  # A hook may have only `generateName`.
                        skipped_hooks.append(document)
                elif identity_findings:
                    findings += identity_findings
                else:
                    normalized_document = Document(file_name, normalize_manifest(document.data), document.node)
                    if owner := get_controller_owner(document.data):
                        owned_objects.append(OwnedObject(normalized_document, owner))
                    else:
                        workloads.append(attach_dockerfiles(normalized_document, project_root))
        except SealiftError as error:
            findings += error.findings
        except OSError as error:  # From a Dockerfile.
            findings.append(_describe_read_error(file_name, error))
    raise_if_findings(findings)
    documents = [*workloads, *(owned_object.document for owned_object in owned_objects)]
    assign_namespaces([document.data for document in documents])
    return ManifestGroup(stage, workloads, skipped_hooks=skipped_hooks, owned_objects=owned_objects)


def read_manifest_files(directory: Path, project_root: Path) -> dict[str, list[Document]]:
    """Return the unvalidated documents of each YAML and JSON file below `directory`, by path from `project_root`."""
    candidates = _find_candidate_files(directory, visited_directories=set())
    candidates_by_name = {_get_file_name(candidate, project_root): candidate for candidate in candidates}
    return {name: list(_read_manifests(candidate, name)) for name, candidate in candidates_by_name.items()}


def _get_file_name(candidate: _CandidateFile, project_root: Path) -> str:
    # Unlike `Path.relative_to`, `relpath` accepts one absolute and one relative path.
    return Path(os.path.relpath(candidate.path, project_root)).as_posix()


def _describe_read_error(file_name: str, error: OSError) -> Finding:
    message = f"the file cannot be read: {error.strerror}"
    return Finding(file_name, message, "Restore the file, or remove it.", code="unreadable-file")


def _find_candidate_files(
    directory: Path, visited_directories: set[Path], is_in_build_context: bool = False
) -> Iterator[_CandidateFile]:
    """Yield the YAML and JSON files below `directory` in sorted order. Follows links, and skips hidden entries."""
    _raise_if_dangling_link(directory)
    if not directory.exists() or directory.resolve() in visited_directories:
        return
    visited_directories.add(directory.resolve())
    try:
        entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        message = f"the directory cannot be listed: {error.strerror}"
        raise SealiftError(directory, message, "Name a directory of manifests.", code="unreadable-directory") from None
    is_in_build_context = is_in_build_context or any(is_dockerfile(entry.name) for entry in entries)
    for entry in entries:
        if entry.is_dir():
            yield from _find_candidate_files(entry, visited_directories, is_in_build_context)
        elif entry.suffix.lower() in MANIFEST_SUFFIXES:
            yield _CandidateFile(entry, is_in_build_context)
        elif not is_in_build_context:
            _raise_if_dangling_link(entry)


def _raise_if_dangling_link(path: Path) -> None:
    """Reject a symbolic link without a target: an update would delete the objects that the target defined."""
    if path.is_symlink() and not path.exists():
        message = f"the symbolic link's target {path.readlink()} does not exist"
        raise SealiftError(path, message, "Restore the target, or remove the link.", code="dangling-link")


def _read_manifests(candidate: _CandidateFile, file_name: str) -> Iterator[Document]:
    try:
        with candidate.path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SealiftError.from_findings([_describe_read_error(file_name, error)]) from None
    # Removing NUL bytes makes the search work in UTF-16 and UTF-32.
    if candidate.is_in_build_context and b"apiVersion" not in content.replace(b"\0", b""):
        return
    for document in parse_documents(content, file_name):
        yield from flatten_lists(document)


def flatten_lists(document: Document) -> Iterator[Document]:
    """Yield the elements of a `List` kind or an array, or `document` itself if it is neither."""
    data = document.data
    node = document.node
    is_list_kind = isinstance(data, dict) and str(data.get("kind")).endswith("List") and "items" in data
    if is_list_kind and node:
        nodes_by_key = {key_node.value: value_node for key_node, value_node in node.value}
        data = data["items"] or []
        node = nodes_by_key["items"]
    if not isinstance(data, list):
        yield document
    elif isinstance(node, yaml.SequenceNode):
        for element, element_node in zip(data, node.value, strict=True):
            yield from flatten_lists(Document(document.name, element, element_node))


def check_identity(document: Document) -> Iterator[Finding]:
    """Yield a finding for each reason why `document` has no object key."""
    data = document.data
    if get_field(data, "kind") == "Kustomization" or Path(document.name).stem.lower() == "kustomization":
        hint = "Replace the file with the output of `kubectl kustomize`."
        yield document.create_finding((), "sealift does not run Kustomize", hint, code="kustomization")
        return
    if not isinstance(data, dict) or not data.keys() & {"apiVersion", "kind"}:
        hint = "Add apiVersion, kind and metadata, or move the file out of this directory."
        yield document.create_finding((), "the document is not a Kubernetes manifest", hint, code="not-a-manifest")
        return
    for path in _REQUIRED_PATHS:
        if not get_field(data, *path):
            hint = "Add the field: it is part of the object's identity."
            yield document.create_finding(path, "required field is missing", hint, code="missing-field")
    for path in _STRING_PATHS:
        value = get_field(data, *path)
        if value and not isinstance(value, str):
            yield document.create_finding(path, "expected a string", "Write the value in quotes.", code="wrong-type")
