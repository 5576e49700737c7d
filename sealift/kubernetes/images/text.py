"""Finds image references in a string of any format, from their syntax and the label before them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sealift.core.errors import SealiftError
from sealift.kubernetes.images.hosts import is_well_known_registry
from sealift.kubernetes.images.labels import LabelKind, classify_label
from sealift.kubernetes.images.mention import Certainty, ImageMention, Span
from sealift.oci.reference import Reference

_PLACEHOLDER = r"\$\{(?:[^{}\s:]|:(?!-)){0,200}\}|\$\([^()\n]{0,200}\)|\{\{[^{}\n]{0,200}\}\}|<[\w-]{1,80}>"
# A comment line or an escaped line break, both of which are skipped, or a token.
_TOKEN = re.compile(rf"^[ \t]*#.*|\\[nt]|((?:{_PLACEHOLDER}|[\w.:/@+*?!%$-])+)", re.MULTILINE)
_PLACEHOLDER_START = re.compile(r"[$%<]|\{\{")
_TOKEN_PREFIX = re.compile(r"(?:oci|docker)(?:\+\w+)?://|(?P<label>\w+)(?::-|:(?=[a-z0-9-]+\.[a-z.]+/))")
_PRECEDING_LABEL = re.compile(r"(?:(?<![\w.-])([\w.-]+)\\?[\"']?[ \t]*[:=][ \t]*|(--[\w-]+)[ \t]+)\\?[\"']?$")
_MAX_LABEL_LENGTH = 100
_VERSION_TAG = re.compile(r"v\d.*|\d+\.\d.*|.*-v?\d+\.\d.*|latest|stable|alpine")
_PORT_TAG = re.compile(r"53|80|443|\d{4,5}")
_TAINT_EFFECTS = {"NoSchedule", "PreferNoSchedule", "NoExecute"}
_REGISTRY_HOST = re.compile(r".*\.[a-z]{2,}|.*:\d+|(?:\d+\.){3}\d+|localhost")
_SOURCE_CODE_HOSTS = {"github.com", "gitlab.com", "golang.org"}
_NOT_A_NAME = re.compile(r"true|false|null|none|[\d.]+|.*\.(?:png|jpe?g|svg|gif|ico|iso|img|qcow2|tar|gz|json|ya?ml)")


def find_text_mentions(text: str, span: Span, label_kind: LabelKind) -> Iterator[ImageMention]:
    """Yield the references in `text`, which is located at `span` and is the value of a label of `label_kind`."""
    if label_kind is LabelKind.OTHER and ":" not in text and "/" not in text and "image" not in text.lower():
        return
    stripped_text = text.strip()
    for match in _TOKEN.finditer(text):
        if not (token := match[1]):
            continue
        start = match.start()
        is_whole_value = token == stripped_text
        token_label_kind = label_kind if is_whole_value else _classify_preceding_label(text, start, label_kind)
        if prefix := _TOKEN_PREFIX.match(token):
            token = token[prefix.end() :]
            start += prefix.end()
            token_label_kind = classify_label(prefix["label"] or "")
            is_whole_value = False
        image, certainty = _classify_token(token, token_label_kind, is_whole_value)
        if certainty:
            image_span = Span(span.path, span.start + start, span.start + start + len(image))
            is_ambiguous = token_label_kind is not LabelKind.IMAGE and not has_explicit_host(image)
            is_split = certainty is Certainty.INCOMPLETE
            yield ImageMention(image, certainty, (image_span,), is_split=is_split, is_ambiguous=is_ambiguous)


def parse_candidate(text: str) -> Reference | None:
    """Return `text` as a reference, or None if it is invalid or its first segment cannot be a registry."""
    try:
        reference = Reference.parse(text)
    except SealiftError:
        return None
    is_registry = _REGISTRY_HOST.fullmatch(reference.registry) and reference.registry not in _SOURCE_CODE_HOSTS
    return reference if is_registry and reference.tag not in _TAINT_EFFECTS else None


def has_explicit_host(image: str) -> bool:
    """Return whether the valid reference `image` starts with a registry."""
    first_segment, separator, _ = image.partition("/")
    return bool(separator and _REGISTRY_HOST.fullmatch(first_segment))


def _classify_preceding_label(text: str, start: int, field_label_kind: LabelKind) -> LabelKind:
    """Return the kind of the label before `text[start]`. A list of images inherits from the label of its field."""
    match = None
    preceding_text = text[max(0, start - _MAX_LABEL_LENGTH) : start]
    if ":" in preceding_text or "=" in preceding_text or "--" in preceding_text:
        match = _PRECEDING_LABEL.search(preceding_text)
    label_kind = classify_label(match[1] or match[2]) if match else LabelKind.OTHER
    if label_kind is LabelKind.OTHER and field_label_kind is LabelKind.IMAGE:
        return LabelKind.RELATED
    return label_kind


@lru_cache(maxsize=4096)
def _classify_token(token: str, label_kind: LabelKind, is_whole_value: bool) -> tuple[str, Certainty | None]:
    """Return the prefix of `token` that is a reference and its certainty, which is None if there is no reference."""
    if placeholder := _PLACEHOLDER_START.search(token):
        return _classify_template(token[: placeholder.start()], label_kind)
    if token.endswith("/"):
        return _classify_template(token, label_kind)
    image = token.rstrip(".:")
    has_separator = "/" in image or ":" in image
    reference = parse_candidate(image) if has_separator or label_kind is LabelKind.IMAGE else None
    if reference is None:
        return image, None
    if has_explicit_host(image):
        return image, _classify_qualified_name(reference, label_kind, is_whole_value)
    if _NOT_A_NAME.fullmatch(image.partition(":")[0]):
        return image, None
    if reference.tag or reference.digest:
        return image, _classify_tagged_short_name(image, reference, label_kind, is_whole_value)
    if label_kind is LabelKind.IMAGE:
        return image, Certainty.LIKELY if is_whole_value and "/" in image else Certainty.POSSIBLE
    if label_kind is LabelKind.RELATED and is_whole_value:
        return image, Certainty.POSSIBLE
    return image, Certainty.UNLIKELY


def _classify_template(literal_prefix: str, label_kind: LabelKind) -> tuple[str, Certainty | None]:
    """Classify a token whose text after `literal_prefix` is chosen at run time."""
    directory, separator, base_name = literal_prefix.rpartition("/")
    base_name, *tag = re.split("[:@]", base_name, maxsplit=1)
    name = f"{directory}{separator}{base_name}" if tag else directory
    reference = parse_candidate(name)
    if reference is None or not (tag or has_explicit_host(name)):
        return name, None
    is_public_name = has_explicit_host(name) and is_well_known_registry(reference.registry)
    return name, Certainty.INCOMPLETE if is_public_name or label_kind is LabelKind.IMAGE else None


def _classify_qualified_name(reference: Reference, label_kind: LabelKind, is_whole_value: bool) -> Certainty:
    if reference.tag or reference.digest or label_kind is LabelKind.IMAGE:
        return Certainty.LIKELY
    if not is_well_known_registry(reference.registry):
        return Certainty.POSSIBLE
    if label_kind is LabelKind.REPOSITORY:
        return Certainty.INCOMPLETE
    return Certainty.LIKELY if is_whole_value else Certainty.POSSIBLE


def _classify_tagged_short_name(
    image: str, reference: Reference, label_kind: LabelKind, is_whole_value: bool
) -> Certainty:
    """Distinguish `team/app:1.2` from `service:8080`, `system:masters` and `namespace/service:http`."""
    tag = reference.tag or ""
    if reference.digest or label_kind is LabelKind.IMAGE:
        return Certainty.LIKELY
    if _PORT_TAG.fullmatch(tag):
        return Certainty.UNLIKELY
    if label_kind is LabelKind.RELATED:
        return Certainty.LIKELY
    if _VERSION_TAG.fullmatch(tag):
        return Certainty.LIKELY if "/" in image else Certainty.POSSIBLE
    return Certainty.POSSIBLE if "/" in image and (is_whole_value or tag.isdigit()) else Certainty.UNLIKELY
