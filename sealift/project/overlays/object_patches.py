"""Applies overlays to the manifests of a contents directory."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.fields import iter_leaves
from sealift.kubernetes.objects import ObjectKey
from sealift.project.overlays.knative_patches import is_knative_patch
from sealift.project.overlays.loader import Overlay
from sealift.project.overlays.merge import DIRECTIVE_KEY, get_directive, match_items, merge_patch
from sealift.project.overlays.patched_document import PatchedDocument
from sealift.project.overlays.targets import find_target, is_partial, require_new_object
from sealift.workloads.dockerfile import get_dockerfiles
from sealift.workloads.groups import ManifestGroup, apply_defined_scopes, list_documents
from sealift.workloads.normalization import normalize_manifest
from sealift.workloads.scopes import assign_namespaces


def patch_groups(groups: list[ManifestGroup], overlays: Iterable[Overlay]) -> list[ManifestGroup]:
    """Return `groups` with `overlays` applied in order. New objects are appended to the last group.

    Raises:
        SealiftError: With a finding for each patch whose target does not exist.
    """
    base_documents = _index_documents(list_documents(groups))
    documents = dict(base_documents)
    findings: list[Finding] = []
    for overlay in overlays:
        # The objects that one overlay adds can have similar names.
        earlier_keys = set(documents)
        for manifest in _list_object_manifests(overlay):
            try:
                _apply_manifest(manifest, documents, earlier_keys)
            except SealiftError as error:
                findings += error.findings
    raise_if_findings(findings)

    def select_results(originals: list[Document]) -> list[Document]:
        results = []
        for original in originals:
            key = ObjectKey.from_object(original.data)
            if original is not base_documents[key]:
                results.append(original)  # A duplicate definition, which validation reports.
            elif key in documents:
                results.append(documents[key])
        return results

    *earlier_groups, last_group = (
        replace(group, objects=select_results(group.objects), hook_documents=select_results(group.hook_documents))
        for group in groups
    )
    added_documents = [document for key, document in documents.items() if key not in base_documents]
    return apply_defined_scopes([*earlier_groups, replace(last_group, objects=[*last_group.objects, *added_documents])])


def find_dependencies(overlay: Overlay, overlays: Mapping[str, Overlay], groups: list[ManifestGroup]) -> list[Overlay]:
    """Return, for each object that `overlay` patches and `groups` lack, the first of `overlays` that adds it."""
    known_keys = set(_index_documents(list_documents(groups))) | _list_complete_keys(overlay)
    patches = [manifest for manifest in _list_object_manifests(overlay) if not find_target(manifest, known_keys)]
    dependencies = []
    for candidate in overlays.values():
        added_keys = _list_complete_keys(candidate) - known_keys if patches else set()
        remaining_patches = [patch for patch in patches if not find_target(patch, added_keys)]
        if len(remaining_patches) < len(patches):
            dependencies.append(candidate)
        patches = remaining_patches
    return dependencies


def _list_complete_keys(overlay: Overlay) -> set[ObjectKey]:
    manifests = _list_object_manifests(overlay)
    return {ObjectKey.from_object(manifest.data) for manifest in manifests if not is_partial(manifest.data)}


def _list_object_manifests(overlay: Overlay) -> list[Document]:
    return [manifest for manifest in overlay.manifests if not is_knative_patch(manifest)]


def _index_documents(documents: Iterable[Document]) -> dict[ObjectKey, Document]:
    return {ObjectKey.from_object(document.data): document for document in documents}


def _apply_manifest(
    manifest: Document, documents: dict[ObjectKey, Document], earlier_keys: Collection[ObjectKey]
) -> None:
    """Patch, delete or add the object that `manifest` names in `documents`, in place."""
    key = find_target(manifest, documents)
    if key is None:
        require_new_object(manifest, earlier_keys)
        data = normalize_manifest(merge_patch(None, manifest.data))
        assign_namespaces([data])
        documents[ObjectKey.from_object(data)] = PatchedDocument(manifest.name, data, manifest.node, patch=manifest)
    elif get_directive(manifest.data) == "delete":
        del documents[key]
    else:
        base = documents[key]
        raise_if_findings(_check_deleted_items(manifest, base))
        data = normalize_manifest(merge_patch(base.data, manifest.data))
        data["metadata"].pop("namespace", None)
        if key.namespace:
            data["metadata"]["namespace"] = key.namespace
        dockerfiles = dict(get_dockerfiles(base))
        documents[key] = PatchedDocument(base.name, data, base.node, dockerfiles, patch=manifest, base=base)


def _check_deleted_items(patch: Document, base: Document) -> Iterator[Finding]:
    """Yield a finding for each list item with `$patch: delete` that matches no item of `base`."""
    for path, value in iter_leaves(patch.data):
        if path[-1] != DIRECTIVE_KEY or value != "delete" or not isinstance(path[-2], int):
            continue
        base_value, patch_value = base.data, patch.data
        for depth, segment in enumerate(path[:-1]):
            if isinstance(segment, str):
                base_value = base_value.get(segment) if isinstance(base_value, dict) else None
            else:
                base_items = base_value if isinstance(base_value, list) else []
                indexes = match_items(base_items, patch_value, str(path[depth - 1]))
                index = indexes[segment] if indexes else None
                base_value = None if index is None else base_items[index]
            patch_value = patch_value[segment]
        if base_value is None:
            message = f"{ObjectKey.from_object(base.data)} has no such list item to delete"
            hint = "Check the item's `name`. If the items have no names, write the complete list."
            yield patch.create_finding(path[:-1], message, hint, code="patch-target-missing")
