"""Searches every string of a manifest for image references, and applies the edits that replace them."""

import base64
import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sealift.core.fields import FieldPath, get_field, get_mapping, iter_children
from sealift.kubernetes.image_fields import ImageField, find_image_fields
from sealift.kubernetes.images.embedded import EmbeddedScalar, create_scalar, get_span, parse_embedded_documents
from sealift.kubernetes.images.labels import LabelKind, classify_label
from sealift.kubernetes.images.mention import Certainty, ImageMention, Span
from sealift.kubernetes.images.split_references import find_split_mentions
from sealift.kubernetes.images.text import find_text_mentions
from sealift.kubernetes.kinds import (
    CUSTOM_RESOURCE_DEFINITION,
    RCO_GROUP,
    SECRET,
    SERVING_GROUP,
    get_group_kind,
    is_built_in_group,
)
from sealift.kubernetes.objects import KubernetesObject

# Documentation, selectors, and records of an earlier state. No program pulls an image that these name.
_SKIPPED_KEYS = {
    "_example",
    "alm-examples",
    "apiVersion",
    "description",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/change-cause",
    "labels",
    "managedFields",
    "matchLabels",
    "nodeSelector",
}
_REGISTRY_CREDENTIAL_KEYS = {".dockerconfigjson", ".dockercfg"}
_NAMED_VALUE_KEYS = {"value", "default"}
_CONTAINER_KEYS = {"args", "command", "env", "imagePullPolicy", "script"}
_OPTION = re.compile(r"--?[\w.-]+")
_ASSIGNMENT = re.compile(r"([\w.-]+)=")
_TEMPLATE_OR_PATTERN = re.compile(r"[$*?!|<{%]|^\s*$")


def find_container_mentions(manifest: KubernetesObject) -> list[ImageMention]:
    """Return the fields of `manifest` that are defined to contain an image, except for valid placeholders."""
    image_fields = (field for field in find_image_fields(manifest) if not _is_placeholder(manifest, field))
    return [create_field_mention(field.image, field.path) for field in image_fields]


def create_field_mention(image: str, path: FieldPath) -> ImageMention:
    """Return the mention for the field at `path`, which is defined to contain an image and has the value `image`."""
    return ImageMention(image, Certainty.CERTAIN, (get_span(image, path),), omits_tag=True)


def find_manifest_mentions(manifest: KubernetesObject) -> list[ImageMention]:
    """Return every string in `manifest` that is or may be an image reference."""
    group_kind = get_group_kind(manifest)
    if group_kind == CUSTOM_RESOURCE_DEFINITION:
        return list(_scan_schema_defaults(manifest.get("spec"), ("spec",)))
    if group_kind == SECRET:
        return [_limit_secret_lookup(mention) for mention in find_data_mentions(_decode_secret(manifest))]
    container_paths = {field.path for field in find_image_fields(manifest) if field.image == "auto"}
    mentions = {mention.path: mention for mention in find_container_mentions(manifest)}
    container_paths |= mentions.keys()
    body = {key: value for key, value in manifest.items() if key not in ("status", "binaryData")}
    return [*mentions.values(), *(other for other in find_data_mentions(body) if other.path not in container_paths)]


def find_data_mentions(data: Any) -> Iterator[ImageMention]:
    """Yield every string in the JSON `data` that may be an image reference."""
    return _scan_value(data, (), LabelKind.OTHER)


def apply_manifest_edits(manifest: KubernetesObject, edits: Iterable[tuple[Span, str]]) -> KubernetesObject:
    """Return a deep copy of `manifest` with `edits`, whose spans come from `find_manifest_mentions`."""
    if get_group_kind(manifest) != SECRET:
        return apply_edits(manifest, edits)
    decoded_secret = _decode_secret(manifest)
    edited_secret = apply_edits(decoded_secret, edits)
    secret = copy.deepcopy(manifest) | {key: value for key, value in edited_secret.items() if key != "data"}
    for key, value in edited_secret["data"].items():
        if value != decoded_secret["data"][key]:
            secret["data"][key] = base64.b64encode(value.encode()).decode()
    return secret


def apply_edits(data: dict[str, Any], edits: Iterable[tuple[Span, str]]) -> dict[str, Any]:
    """Return a deep copy of `data` in which each span is replaced with its text. Spans must not overlap."""
    edits_by_path: defaultdict[FieldPath, list[tuple[int, int, str]]] = defaultdict(list)
    for span, text in edits:
        edits_by_path[span.path].append((span.start, span.end, text))
    edited_data = copy.deepcopy(data)
    for path, field_edits in edits_by_path.items():
        original_text = get_field(data, *path)
        segments = []
        offset = 0
        for start, end, text in sorted(field_edits):
            segments += [original_text[offset:start], text]
            offset = end
        get_field(edited_data, *path[:-1])[path[-1]] = "".join(segments) + original_text[offset:]
    return edited_data


def _is_placeholder(manifest: KubernetesObject, field: ImageField) -> bool:
    """Return whether Istio's injector or the controller of a custom resource replaces or matches `field`."""
    if field.image == "auto":
        return bool(get_field(manifest, *field.path[:-1], "name") == "istio-proxy")
    group, _ = get_group_kind(manifest)
    is_used_verbatim = is_built_in_group(group) or group in (SERVING_GROUP, RCO_GROUP)
    return not is_used_verbatim and bool(_TEMPLATE_OR_PATTERN.search(field.image))


def _scan_value(value: Any, path: FieldPath, label_kind: LabelKind) -> Iterator[ImageMention]:
    if isinstance(value, str):
        yield from _scan_string(value, path, label_kind)
    elif isinstance(value, dict):
        yield from _scan_mapping(value, path, label_kind)
    elif isinstance(value, list):
        yield from _scan_list(value, path, label_kind)


def _scan_list(elements: list[Any], path: FieldPath, label_kind: LabelKind) -> Iterator[ImageMention]:
    settings = {name: (index, value) for index, name, value in _list_settings(elements, path)}
    used_indexes: set[int] = set()
    values_by_name = {name: value for name, (_, value) in settings.items()}
    for mention, names in find_split_mentions(values_by_name, path, LabelKind.OTHER):
        used_indexes.update(settings[name][0] for name in names)
        yield mention
    for index, element in enumerate(elements):
        option = _get_preceding_option(elements, index)
        if index not in used_indexes:
            yield from _scan_value(element, (*path, index), classify_label(option) if option else label_kind)


def _list_settings(elements: list[Any], path: FieldPath) -> Iterator[tuple[int, str, EmbeddedScalar]]:
    """Yield the index, name and value of each environment variable or command-line option in `elements`."""
    for index, element in enumerate(elements):
        if isinstance(element, dict):
            name, value, offset = element.get("name"), element.get("value"), 0
        elif isinstance(element, str) and (assignment := _ASSIGNMENT.match(element)):
            name, value, offset = assignment[1], element, assignment.end()
        else:
            name, value, offset = _get_preceding_option(elements, index), element, 0
        if isinstance(name, str) and isinstance(value, str):
            span = get_span(value, (*path, index, "value") if isinstance(element, dict) else (*path, index))
            yield index, name, create_scalar(value[offset:], span.path, span.start + offset)


def _get_preceding_option(elements: list[Any], index: int) -> str | None:
    option = elements[index - 1] if index else None
    return option if isinstance(option, str) and _OPTION.fullmatch(option) else None


def _scan_mapping(mapping: dict[str, Any], path: FieldPath, label_kind: LabelKind) -> Iterator[ImageMention]:
    used_keys = set()
    for mention, keys in find_split_mentions(mapping, path, label_kind):
        used_keys.update(keys)
        yield mention
    for key, value in mapping.items():
        if key in _SKIPPED_KEYS or key in used_keys:
            continue
        is_named_value = key in _NAMED_VALUE_KEYS and isinstance(mapping.get("name"), str)
        value_label_kind = classify_label(mapping["name"] if is_named_value else key)
        if value_label_kind is LabelKind.OTHER and label_kind is LabelKind.IMAGE:
            value_label_kind = LabelKind.RELATED
        for mention in _scan_value(value, (*path, key), value_label_kind):
            is_image_field = key == "image" and mention.image == value and not mention.is_split
            yield _refine_image_field(mention, mapping) if is_image_field else mention


def _refine_image_field(mention: ImageMention, mapping: dict[str, Any]) -> ImageMention:
    """Treat the field `image` of `mapping` as that of a container, as far as the other keys suggest."""
    certainty = mention.certainty if _CONTAINER_KEYS.isdisjoint(mapping) else Certainty.LIKELY
    return replace(mention, certainty=certainty, omits_tag=True)


def _scan_string(text: str, path: FieldPath, label_kind: LabelKind) -> Iterator[ImageMention]:
    used_offsets: set[int] = set()
    if not isinstance(text, EmbeddedScalar):
        for mention in _scan_value(parse_embedded_documents(text, path), path, label_kind):
            for span in (*mention.name_spans, mention.tag_span, mention.digest_span):
                used_offsets.update(range(span.start, span.end) if span else ())
            yield mention
    for mention in find_text_mentions(text, get_span(text, path), label_kind):
        if mention.name_spans[0].start not in used_offsets:
            yield mention


def _scan_schema_defaults(schema: Any, path: FieldPath) -> Iterator[ImageMention]:
    """Yield the references in the `default` values of a CRD. All its other strings describe or constrain values."""
    for key, value in iter_children(schema) if isinstance(schema, dict | list) else ():
        if key == "default" and path[-1] != "properties":
            yield from _scan_value(value, (*path, key), classify_label(str(path[-1])))
        elif isinstance(value, dict | list):
            yield from _scan_schema_defaults(value, (*path, key))


def _decode_secret(secret: KubernetesObject) -> KubernetesObject:
    """Return `secret` with only those values of `data` that are text, decoded."""
    decoded_data = {}
    for key, value in get_mapping(secret, "data").items():
        with suppress(ValueError, TypeError):
            if key not in _REGISTRY_CREDENTIAL_KEYS:
                decoded_data[key] = base64.b64decode("".join(str(value).split()), validate=True).decode()
    return secret | {"data": decoded_data}


def _limit_secret_lookup(mention: ImageMention) -> ImageMention:
    """Prevent a lookup of a string such as `team/user:1.password`, which would send it to Docker Hub."""
    if mention.certainty is Certainty.POSSIBLE or mention.is_ambiguous:
        return replace(mention, certainty=Certainty.UNLIKELY)
    return mention
