"""`.dockerignore` matching, with the semantics of Docker's `moby/patternmatcher`."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sealift.core.errors import SealiftError

IGNORE_FILE_NAME = ".dockerignore"

_CLASS_CHARACTER = r"(?:\\.|[^\\\]-])"
_TOKEN = re.compile(rf"\*\*/?|\\.|\[\^?(?:{_CLASS_CHARACTER}(?:-{_CLASS_CHARACTER})?)+\]|.", re.DOTALL)


@dataclass(frozen=True, slots=True)
class _IgnoreRule:
    pattern: str
    regex: re.Pattern[str]
    is_negated: bool  # A `!` rule, which includes a path again.


@dataclass(frozen=True, slots=True)
class DockerIgnore:
    """The ignore rules of one Dockerfile. Paths are relative to the build context, with `/` separators."""

    path: Path  # The ignore file, which need not exist.
    rules: tuple[_IgnoreRule, ...]

    @classmethod
    def load(cls, dockerfile: Path) -> Self:
        """Read `<dockerfile>.dockerignore` if it exists, and otherwise `.dockerignore` in the same directory.

        Raises `SealiftError` for a malformed pattern or a dangling link, which could expose the files to exclude.
        """
        path = dockerfile.with_name(dockerfile.name + IGNORE_FILE_NAME)
        if not path.exists(follow_symlinks=False):
            path = dockerfile.with_name(IGNORE_FILE_NAME)
        if not path.exists(follow_symlinks=False):
            return cls(path, ())
        rules = []
        text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
        for line_number, line in enumerate(text.split("\n"), start=1):
            if line.startswith("#") or not line.strip():
                continue
            try:
                rules.append(_parse_rule(line.strip()))
            except (ValueError, re.error) as error:
                message = f"invalid pattern {line.strip()!r}: {error}"
                hint = "Correct or remove the pattern."
                raise SealiftError(f"{path}:{line_number}", message, hint, code="dockerignore-invalid") from None
        return cls(path, tuple(rules))

    def is_excluded(self, path: str) -> bool:
        """Return whether the last rule that matches `path`, or one of its parent directories, excludes it."""
        segments = path.split("/")
        path_prefixes = ["/".join(segments[:length]) for length in range(1, len(segments) + 1)]
        for rule in reversed(self.rules):
            if any(rule.regex.fullmatch(prefix) for prefix in path_prefixes):
                return not rule.is_negated
        return False

    def is_tree_excluded(self, directory: str) -> bool:
        """Return whether `directory` is excluded and no `!` rule can match a path below it."""
        for rule in self.rules:
            literal_prefix = re.split(r"[*?\[\\]", rule.pattern, maxsplit=1)[0]
            is_below = literal_prefix.startswith(f"{directory}/")
            has_wildcard_above = literal_prefix != rule.pattern and f"{directory}/".startswith(literal_prefix)
            if rule.is_negated and (is_below or has_wildcard_above):
                return False
        return self.is_excluded(directory)


def _parse_rule(line: str) -> _IgnoreRule:
    is_negated = line.startswith("!")
    pattern = line.removeprefix("!").strip()
    if pattern:
        pattern = posixpath.normpath(pattern).lstrip("/")
        # Docker trims again after it has normalized the path, while any `!` still precedes the pattern.
        pattern = pattern.rstrip() if is_negated else pattern.strip()
    if is_negated and not pattern:
        raise ValueError("expected a path after !")
    pattern = pattern.rstrip("/")
    return _IgnoreRule(pattern, re.compile(_translate_pattern(pattern), re.DOTALL), is_negated)


def _translate_pattern(pattern: str) -> str:
    """Return the regular expression for a normalized `pattern`. Raise `ValueError` if the pattern is malformed."""
    if re.fullmatch(r"\*\*[^/*?\[\]\\][^*?\[\]\\]*", pattern):
        return ".*" + re.escape(pattern[2:])  # Docker treats `**` followed by a literal as a plain suffix.
    tokens = _TOKEN.findall(pattern)
    fragments = []
    for token_number, token in enumerate(tokens, start=1):
        if token.startswith("**"):
            fragments.append(".*" if token_number == len(tokens) else "(?:.*/)?")
        elif token == "*":
            fragments.append("[^/]*")
        elif token == "?":
            fragments.append("[^/]")
        elif token in ("[", "\\"):
            raise ValueError(f"unterminated {token}")
        elif token.startswith("["):
            fragments.append("[" + re.sub(r"\\.|[\[&|~]", _escape_class_character, token[1:]))
        elif token.startswith("\\") and token[1].isalnum():
            fragments.append(token)  # Docker passes the escape to its regular expression engine, as in `\d`.
        else:
            fragments.append(re.escape(token[-1]))
    return "".join(fragments)


def _escape_class_character(match: re.Match[str]) -> str:
    """Escape a character that Python reserves for set operations, and keep an existing escape."""
    return match[0] if match[0].startswith("\\") else "\\" + match[0]
