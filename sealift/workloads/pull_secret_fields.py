"""The field through which a custom resource passes a pull secret to the pods that its operator creates."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sealift.core.fields import FieldPath, get_field, get_mapping
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, get_defined_kind, get_group_kind
from sealift.kubernetes.objects import KubernetesObject

_PULL_SECRET_KEY = re.compile(r"(?:image)?pullSecrets?", re.IGNORECASE)


class _PullSecretField(NamedTuple):
    """A field and its type: "string", "strings", or "references" for a list of `{name: ...}`."""

    path: FieldPath
    type: str


# For resources whose CRD is not among the manifests: by API group and the key of the image, the number of levels from
# the image up to a common parent, and the field below that parent.
_KNOWN_FIELDS = {
    ("apps.nvidia.com", "repository"): (1, _PullSecretField(("pullSecrets",), "strings")),
    ("apps.nvidia.com", "modelPuller"): (1, _PullSecretField(("pullSecret",), "string")),
    ("nvidia.com", "image"): (1, _PullSecretField(("imagePullSecrets",), "strings")),
    ("gateway.envoyproxy.io", "image"): (2, _PullSecretField(("pod", "imagePullSecrets"), "references")),
    ("gateway.envoyproxy.io", "imageRepository"): (2, _PullSecretField(("pod", "imagePullSecrets"), "references")),
}


def index_schemas(manifests: Iterable[KubernetesObject]) -> dict[tuple[str, str], KubernetesObject]:
    """Return the schemas of the CRDs among `manifests`, by the `apiVersion` and `kind` that they define."""
    schemas = {}
    for crd in manifests:
        if get_group_kind(crd) == CUSTOM_RESOURCE_DEFINITION:
            group, kind = get_defined_kind(crd)
            for version in get_field(crd, "spec", "versions", default=[]):
                schemas[f"{group}/{version.get('name')}", kind] = get_mapping(version, "schema", "openAPIV3Schema")
    return schemas


def append_pull_secret(entries: list[Any], name: str, *, as_string: bool = False) -> None:
    """Append `name` to `entries` unless it is there, in the form of the first entry or else as `as_string` says."""
    is_string_list = isinstance(entries[0], str) if entries else as_string
    entry = name if is_string_list else {"name": name}
    if entry not in entries:
        entries.append(entry)


def set_pull_secret_field(
    manifest: KubernetesObject, image_path: FieldPath, schema: KubernetesObject, secret_name: str
) -> None:
    """Add `secret_name` to the pull secret field that is nearest to `image_path`, if `manifest` can have one.

    A field that takes one name is replaced only beside the image, whose original registry the old secret was for.
    """
    field = next(_find_fields(manifest, image_path, schema), None)
    if field is None:
        return
    *parent_path, key = field.path
    parent: Any = manifest
    for segment in parent_path:
        if get_field(parent, segment) is None:
            parent[segment] = {}
        parent = parent[segment]
    if not isinstance(parent, dict):
        return
    if field.type != "string":
        parent[key] = parent.get(key) or []
        append_pull_secret(parent[key], secret_name, as_string=field.type == "strings")
    elif not parent.get(key) or field.path[:-1] == image_path[:-1]:
        parent[key] = secret_name


def _find_fields(
    manifest: KubernetesObject, image_path: FieldPath, schema: KubernetesObject
) -> Iterator[_PullSecretField]:
    """Yield the candidates, best first: by distance from the image, and a field that is set before one that is not."""
    group, _ = get_group_kind(manifest)
    known_level, known_field = _KNOWN_FIELDS.get((group, str(image_path[-1])), (0, None))
    for level in range(1, len(image_path) if image_path[0] == "spec" else 0):
        path = image_path[:-level]
        ancestor = get_mapping(manifest, *path)
        yield from _find_set_fields(ancestor, path)
        if "containers" in ancestor:
            return  # A new list in a pod spec would override the pull secrets of its ServiceAccount.
        if ancestor:
            yield from _find_schema_fields(schema, path)
            yield from _find_schema_fields(schema, (*path, "pod"))
        if known_field and level == known_level and not schema:
            yield known_field._replace(path=(*path, *known_field.path))


def _find_set_fields(mapping: KubernetesObject, path: FieldPath) -> Iterator[_PullSecretField]:
    for key, value in mapping.items():
        if _PULL_SECRET_KEY.fullmatch(key) and value and isinstance(value, str | list):
            yield _PullSecretField((*path, key), "string" if isinstance(value, str) else "references")


def _find_schema_fields(schema: KubernetesObject, path: FieldPath) -> Iterator[_PullSecretField]:
    for segment in path:
        if isinstance(segment, int):
            schema = get_mapping(schema, "items")
        else:
            schema = get_mapping(schema, "properties", segment) or get_mapping(schema, "additionalProperties")
    for key, field_schema in get_mapping(schema, "properties").items():
        if not _PULL_SECRET_KEY.fullmatch(key):
            continue
        if get_field(field_schema, "type") == "string":
            yield _PullSecretField((*path, key), "string")
        elif item_type := get_field(field_schema, "items", "type"):
            yield _PullSecretField((*path, key), "strings" if item_type == "string" else "references")
