"""What a label (a key, a variable's name or a command-line option) says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_IMAGE_WORDS = {"image", "images", "img", "baseimage"}
_REFERENCE_WORDS = {"name", "ref", "reference", "url", "uri", "path", "override"}
_REPOSITORY_WORDS = {"repository", "repo", "registry", "prefix", "hub"}
_ATTRIBUTE_WORDS = {"digest", "policy", "secret", "secrets", "sha", "stream", "tag", "version"}
_CREDENTIAL_WORDS = {"auth", "credentials", "creds", "key", "login", "password", "token", "user"}


class LabelKind(Enum):
    """The kinds of value that a label can announce."""

    IMAGE = auto()  # `initContainerImage`, `--image-name`
    RELATED = auto()  # `RELATED_IMAGE_AGENT`, or any key under `images`
    REPOSITORY = auto()  # `imageRegistry`, `REPO`
    OTHER = auto()


@lru_cache(maxsize=4096)
def classify_label(label: str) -> LabelKind:
    """Return the kind of value that `label` announces, from its words in any naming convention."""
    words = [word.lower() for word in _WORD.findall(label)]
    if not words:
        return LabelKind.OTHER
    if words[-1] in _REPOSITORY_WORDS:
        return LabelKind.REPOSITORY
    if _IMAGE_WORDS.isdisjoint(words):
        return LabelKind.OTHER
    if words[-1] in _IMAGE_WORDS or (words[-1] in _REFERENCE_WORDS and words[-2] in _IMAGE_WORDS):
        return LabelKind.IMAGE
    return LabelKind.RELATED if (_ATTRIBUTE_WORDS | _CREDENTIAL_WORDS).isdisjoint(words) else LabelKind.OTHER
