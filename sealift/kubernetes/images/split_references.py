"""Finds references that are split over the keys of one mapping, such as `registry`, `repository` and `tag`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sealift.core.fields import FieldPath
from sealift.kubernetes.images.embedded import EmbeddedScalar, get_span
from sealift.kubernetes.images.hosts import is_well_known_registry
from sealift.kubernetes.images.labels import LabelKind, classify_label
from sealift.kubernetes.images.mention import Certainty, ImageMention, Span
from sealift.kubernetes.images.text import has_explicit_host, parse_candidate
from sealift.oci.reference import DIGEST_PATTERN

# The keys of one reference share a prefix, as in `proxyImage` and `proxyImageTag`, or in `newName` and `newTag`.
_PART_NAMES = ("registry", "hub", "repository", "repo", "image", "name", "tag", "version", "digest")
_PART_KEY = re.compile(rf"-*(?P<prefix>.*?)[-_.]?(?:image[-_.]?)?(?P<part>{'|'.join(_PART_NAMES)})", re.IGNORECASE)
_PART_ALIASES = {"hub": "registry", "repo": "repository"}
_NEUTRAL_PREFIXES = {"base", "default"}  # `baseImage` with `version`, `image` with `defaultImageVersion`
_NAME_WITH_VERSION = re.compile(r"(?P<image>[^:@]+)(?::(?P<tag>[^:@]+))?(?:@(?P<digest>.+))?")
_NUMBER = re.compile(r"[\d.]+")


class _Part(NamedTuple):
    """One key of a split reference. `span` is None if the value is a number, to which no digest can be appended."""

    key: str
    text: str
    span: Span | None


def find_split_mentions(
    mapping: Mapping[str, Any], path: FieldPath, label_kind: LabelKind
) -> Iterator[tuple[ImageMention, list[str]]]:
    """Yield each split reference in `mapping`, the value of a label of `label_kind`, with the keys that it uses."""
    is_labelled = label_kind in (LabelKind.IMAGE, LabelKind.RELATED)
    for parts in _group_parts(mapping, path).values():
        if result := _join_parts(_separate_inline_version(parts), is_labelled=is_labelled):
            yield result


def _group_parts(mapping: Mapping[str, Any], path: FieldPath) -> dict[str, dict[str, _Part]]:
    groups: dict[str, dict[str, _Part]] = {}
    for key, value in mapping.items():
        if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
            continue
        if key.lower().endswith(_PART_NAMES) and (match := _PART_KEY.fullmatch(key)):
            part_name = _PART_ALIASES.get(match["part"].lower(), match["part"].lower())
            if part_name == "name" and classify_label(key) is LabelKind.IMAGE:
                part_name = "image"
            is_number = isinstance(value, EmbeddedScalar) and not value.is_quoted and _NUMBER.fullmatch(value)
            span = get_span(value, (*path, key)) if isinstance(value, str) and not is_number else None
            prefix = "" if match["prefix"] in _NEUTRAL_PREFIXES else match["prefix"].lower()
            groups.setdefault(prefix, {}).setdefault(part_name, _Part(key, str(value), span))
    return groups


def _separate_inline_version(parts: dict[str, _Part]) -> dict[str, _Part]:
    """Move the tag and digest out of an `image` that is relative to a `registry` or `repository`."""
    image = parts.get("image")
    parent = parts.get("repository") or parts.get("registry")
    if not (image and image.span and parent and has_explicit_host(f"{parent.text}/")) or has_explicit_host(image.text):
        return parts
    match = _NAME_WITH_VERSION.fullmatch(image.text)
    if not match:
        return parts
    path, start, _ = image.span
    return parts | {
        part_name: _Part(image.key, text, Span(path, start + match.start(part_name), start + match.end(part_name)))
        for part_name, text in match.groupdict().items()
        if text
    }


def _select_name_parts(parts: Mapping[str, _Part], *, is_labelled: bool) -> list[_Part]:
    """Return the parts that form the name. A part that starts with a host makes the preceding ones irrelevant."""
    base_name = parts.get("image")
    if not base_name and "name" in parts:
        has_tagged_name = "tag" in parts and has_explicit_host(parts["name"].text)
        base_name = parts["name"] if is_labelled or has_tagged_name else None
    if not base_name and "repository" not in parts:
        return []
    name_parts: list[_Part] = []
    for part in (parts.get("registry"), parts.get("repository"), base_name):
        if part and part.span:
            name_parts = [part] if has_explicit_host(part.text) else [*name_parts, part]
    return name_parts


def _join_parts(parts: Mapping[str, _Part], *, is_labelled: bool) -> tuple[ImageMention, list[str]] | None:
    name_parts = _select_name_parts(parts, is_labelled=is_labelled)
    name = "/".join(part.text.rstrip("/") for part in name_parts)
    reference = parse_candidate(name) if name else None
    if reference is None or reference.tag or reference.digest:
        return None
    is_labelled = is_labelled or any("image" in part.key.lower() for part in name_parts)
    is_public_name = has_explicit_host(name) and is_well_known_registry(reference.registry)
    version = parts.get("tag") or parts.get("version")
    digest = parts.get("digest")
    if version and DIGEST_PATTERN.fullmatch(version.text):
        version, digest = None, version
    image = name + (f":{version.text}" if version else "") + (f"@{digest.text}" if digest else "")

    if not version and not digest and len(name_parts) == 1 and classify_label(name_parts[0].key) is LabelKind.IMAGE:
        return None  # A complete reference with the default tag.
    if image == name or parse_candidate(image) is None:
        if "/" not in name or not (is_labelled or is_public_name):
            return None
        image, certainty, version, digest = name, Certainty.INCOMPLETE, None, None
    elif is_public_name or (is_labelled and "/" in name) or (has_explicit_host(name) and "tag" in parts):
        certainty = Certainty.LIKELY
    else:
        certainty = Certainty.POSSIBLE

    if version and not digest and "tag" not in parts and {"repository", "image"} <= parts.keys():
        digest = version  # NVIDIA's operators accept a digest as `version`, and append no suffix to it.
    mention = ImageMention(
        image,
        certainty,
        tuple(part.span for part in name_parts if part.span),
        is_split=True,
        starts_with_host=name_parts[0] == parts.get("registry") and "/" not in name_parts[0].text,
        tag_span=version.span if version and "tag" in parts else None,  # Operators parse a `version` as a number.
        digest_span=digest.span if digest else None,
    )
    return mention, [part.key for part in (*name_parts, version, digest) if part]
