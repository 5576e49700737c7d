"""Decides whether an overlay's manifest patches an object, adds one, or names a target that does not exist."""

import difflib
from collections.abc import Collection

from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, get_mapping, iter_leaves, select_fields
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.project.overlays.merge import DIRECTIVE_KEY, get_directive

_MIN_MISSPELLING_SIMILARITY = 0.8
_POD_TEMPLATE = ("template", "spec", "containers")
_REQUIRED_SPEC_PATHS: dict[tuple[str, str], list[tuple[str, ...]]] = {
    ("apps", "Deployment"): [("selector",), _POD_TEMPLATE],
    ("apps", "StatefulSet"): [("selector",), _POD_TEMPLATE],
    ("apps", "DaemonSet"): [("selector",), _POD_TEMPLATE],
    ("batch", "Job"): [_POD_TEMPLATE],
    ("batch", "CronJob"): [("schedule",), ("jobTemplate",)],
    ("serving.knative.dev", "Service"): [_POD_TEMPLATE],
}


def find_target(manifest: Document, keys: Collection[ObjectKey]) -> ObjectKey | None:
    """Return the key in `keys` that `manifest` names. Its namespace is optional if only one object has its name."""
    key = _get_key(manifest)
    for exact_key in (key, key._replace(namespace="")):
        if exact_key in keys:
            return exact_key
    if key.namespace:
        return None
    candidates = sorted(other for other in keys if other.name == key.name and other.group_kind == key.group_kind)
    if len(candidates) > 1:
        message = f"{key} exists in several namespaces: {', '.join(other.namespace for other in candidates)}"
        location = manifest.format_location("metadata")
        raise SealiftError(location, message, "Set metadata.namespace.", code="patch-target-ambiguous")
    return candidates[0] if candidates else None


def require_new_object(manifest: Document, keys: Collection[ObjectKey]) -> None:
    """Raise `SealiftError` if `manifest`, which names none of `keys`, is a patch and not a new object.

    A patch can look complete, so a name or a kind that resembles an existing one requires `$patch: replace`.
    """
    if get_directive(manifest.data) == "replace":
        return
    key = _get_key(manifest)
    names = {other.name for other in keys if other.group_kind == key.group_kind}
    similar_names = difflib.get_close_matches(key.name, names, cutoff=_MIN_MISSPELLING_SIMILARITY)
    kinds = {other.kind.casefold() for other in keys if other.name == key.name}
    similar_kinds = difflib.get_close_matches(key.kind.casefold(), kinds, cutoff=_MIN_MISSPELLING_SIMILARITY)
    if not similar_names and not similar_kinds and not is_partial(manifest.data):
        return
    nearest_key = max(sorted(keys), key=lambda other: _rank_candidate(key, other), default=None)
    suggestion = ""
    if nearest_key:
        suggestion = f"Did you mean {nearest_key}"
        suggestion += "? " if nearest_key.group == key.group else f" (API group {nearest_key.group or 'core'})? "
    hint = f"{suggestion}To add a new object, write its complete manifest with `$patch: replace` at the top level."
    location = manifest.format_location("metadata", "name")
    raise SealiftError(location, f"the patch's target {key} does not exist", hint, code="patch-target-missing")


def is_partial(manifest: KubernetesObject) -> bool:
    """Return whether `manifest` deletes something or lacks a field that its kind requires."""
    if any(path[-1] == DIRECTIVE_KEY and value == "delete" for path, value in iter_leaves(manifest)):
        return True
    required_paths = _REQUIRED_SPEC_PATHS.get(ObjectKey.from_object(manifest).group_kind, [])
    if not all(get_field(manifest, "spec", *path) for path in required_paths):
        return True
    containers = select_fields(manifest, "spec.template.spec.containers.*") if required_paths else ()
    return any("image" not in get_mapping(container) for _, container in containers)


def _get_key(manifest: Document) -> ObjectKey:
    key = ObjectKey.from_object(manifest.data)
    return key._replace(namespace=key.namespace or "")


def _rank_candidate(key: ObjectKey, candidate: ObjectKey) -> tuple[bool, float, bool]:
    """Return a sort key: whether `key` is a likely misspelling of `candidate`, their similarity, equal namespaces."""
    similarity = difflib.SequenceMatcher(None, key.name, candidate.name).ratio()
    is_same_kind = key.group_kind == candidate.group_kind
    is_misspelling = is_same_kind and similarity >= _MIN_MISSPELLING_SIMILARITY
    return is_misspelling, similarity + is_same_kind / 2, key.namespace == candidate.namespace
