"""Image references, parsed by Docker's rules."""

import re
from dataclasses import dataclass, replace
from typing import Self

from sealift.core.errors import SealiftError

DOCKER_HUB = "docker.io"
_DOCKER_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io")

_DNS_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_PATH_SEGMENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
HOST_PATTERN = re.compile(rf"(?:{_DNS_LABEL}(?:\.{_DNS_LABEL})*|\[[0-9a-fA-F:]+\])(?::[0-9]{{1,5}})?")
REPOSITORY_PATTERN = re.compile(rf"{_PATH_SEGMENT}(?:/{_PATH_SEGMENT})*")
TAG_PATTERN = re.compile(r"[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}")
DIGEST_PATTERN = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_MAX_REPOSITORY_LENGTH = 255
_MAX_REFERENCE_LENGTH = 1024


def canonicalize_host(host: str) -> str:
    """Return `host` in lower case, with `docker.io` for each alias of Docker Hub."""
    host = host.lower()
    return DOCKER_HUB if host in _DOCKER_HUB_ALIASES else host


@dataclass(frozen=True, slots=True)
class Reference:
    """The canonical name of an image. `str()` returns text that parses to an equal reference."""

    registry: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `[host/]path[:tag][@digest]`, without adding a default tag. Raise `SealiftError` if it is invalid."""
        if len(text) > _MAX_REFERENCE_LENGTH:
            raise _create_parse_error(f"{text[:60]}...", f"the length exceeds {_MAX_REFERENCE_LENGTH} characters")
        if "://" in text:
            raise _create_parse_error(text, "a URL scheme is not allowed")

        name, digest_separator, digest = text.partition("@")
        if digest_separator and not DIGEST_PATTERN.fullmatch(digest):
            raise _create_parse_error(text, "a digest is sha256: and 64 lower-case hex digits")

        tag = None
        if name.rfind(":") > name.rfind("/"):
            name, _, tag = name.rpartition(":")
            if not TAG_PATTERN.fullmatch(tag):
                raise _create_parse_error(text, "a tag is up to 128 letters, digits, '_', '.' and '-'")

        registry, repository = _split_name(name)
        if not HOST_PATTERN.fullmatch(registry):
            raise _create_parse_error(text, f"{registry!r} is not a host name")
        if len(repository) > _MAX_REPOSITORY_LENGTH or not REPOSITORY_PATTERN.fullmatch(repository):
            reason = "a path is up to 255 lower-case letters and digits, joined by '/', '.', '_' or '-'"
            raise _create_parse_error(text, reason)

        registry = canonicalize_host(registry)
        if registry == DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(registry, repository, tag, digest or None)

    @property
    def name(self) -> str:
        """`registry/repository`, without the tag and digest."""
        return f"{self.registry}/{self.repository}"

    @property
    def version(self) -> str:
        """The manifest to request from a registry: the digest, else the tag, else `latest`."""
        return self.digest or self.tag or "latest"

    def with_digest(self, digest: str) -> Self:
        """Return a copy with `digest`, and with the same tag."""
        return replace(self, digest=digest)

    def with_tag(self, tag: str) -> Self:
        """Return a copy with `tag`, and without a digest."""
        return replace(self, tag=tag, digest=None)

    def __str__(self) -> str:
        tag_suffix = f":{self.tag}" if self.tag else ""
        digest_suffix = f"@{self.digest}" if self.digest else ""
        return f"{self.name}{tag_suffix}{digest_suffix}"


def _split_name(name: str) -> tuple[str, str]:
    """Return the registry and the repository. The registry is Docker Hub unless the first segment is a host."""
    segment, separator, remainder = name.partition("/")
    is_host = "." in segment or ":" in segment or segment == "localhost" or segment != segment.lower()
    if separator and is_host:
        return segment, remainder
    return DOCKER_HUB, name


def _create_parse_error(text: str, reason: str) -> SealiftError:
    hint = "Write the name as registry.example.com/team/app:1.0."
    return SealiftError(repr(text), f"not an image name: {reason}", hint, code="image-name-invalid")
