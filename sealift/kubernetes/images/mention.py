"""One occurrence of an image reference in a manifest, and the edits that redirect it to another registry."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from sealift.core.errors import SealiftError
from sealift.core.fields import FieldPath, format_field_path
from sealift.oci.reference import Reference


class Certainty(Enum):
    """The evidence that a string is an image reference."""

    CERTAIN = auto()  # The field is defined to contain an image.
    LIKELY = auto()  # The syntax or the key indicates an image, so a failed lookup is an error.
    POSSIBLE = auto()  # The string is an image if its registry has it.
    UNLIKELY = auto()  # The string is an image only if the same image is locked for another reason.
    INCOMPLETE = auto()  # The string is a repository whose tag is chosen at run time.


class Span(NamedTuple):
    """The characters from `start` to `end` of the string at `path`."""

    path: FieldPath
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class ImageMention:
    """An image reference, which may be a substring of a field or be split over several fields.

    Attributes:
        image: The reference as written. The parts of a split reference are joined.
        certainty: The evidence that `image` is an image.
        name_spans: The parts of the name, in order. A reference that is not split has one, which includes its tag.
        is_split: Whether the tag and the digest are outside `name_spans`.
        starts_with_host: Whether the first of two `name_spans` is for the registry's host alone.
        tag_span: A separate tag, to which the digest is appended.
        digest_span: A separate digest.
        omits_tag: Whether a reference that is not split is replaced with `name@digest`, not `name:tag@digest`.
        is_ambiguous: Whether the reference has neither a registry nor a label that announces an image.
    """

    image: str
    certainty: Certainty
    name_spans: tuple[Span, ...]
    is_split: bool = False
    starts_with_host: bool = False
    tag_span: Span | None = None
    digest_span: Span | None = None
    omits_tag: bool = False
    is_ambiguous: bool = False

    @property
    def path(self) -> FieldPath:
        """The field that contains the last part of the name."""
        return self.name_spans[-1].path

    def list_edits(self, address: str) -> Iterator[tuple[Span, str]]:
        """Yield each span with the text that makes the reference name `address`, which is `name@digest`."""
        if self.omits_tag:
            yield self.name_spans[0], address
            return
        name, _, digest = address.partition("@")
        tag = Reference.parse(self.image).tag
        if not self.is_split:
            # Programs that receive an image as a setting often read its version from the tag.
            yield self.name_spans[0], f"{name}:{tag}@{digest}" if tag else address
            return
        yield from zip(self.name_spans, self._split_name(name), strict=True)
        if self.digest_span:
            yield self.digest_span, digest
        elif self.tag_span:
            yield self.tag_span, f"{tag or 'latest'}@{digest}"

    def _split_name(self, name: str) -> list[str]:
        host, _, repository = name.partition("/")
        match len(self.name_spans):
            case 1:
                return [name]
            case 2:
                return [host, repository] if self.starts_with_host else name.rsplit("/", 1)
            case _:
                namespace, _, base_name = repository.rpartition("/")
                if not namespace:
                    message = f"the three fields of a split reference cannot express {name}, which has one path segment"
                    hint = "Add a path to `sealift:registry.url`, as in registry.example.com/mirror."
                    raise SealiftError(format_field_path(self.path), message, hint, code="mirror-name-too-short")
                return [host, namespace, base_name]
