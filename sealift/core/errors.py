"""The structure of every error message: a location, a message, a hint and a stable code."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

# Only these subcommands accept `-s`.
_STACK_COMMAND = re.compile(
    r"`((?:pulumi (?:cancel|config|destroy|import|preview|refresh|stack|state|up)"
    r"|sealift (?:bundle|images|install|lock|review|status))(?: [^`]*)?)`"
)
_STACK_OR_HELP_OPTION = re.compile(r" (?:-s|--stack|--help)(?:[ =]|$)")


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem that the user can fix.

    Attributes:
        location: The file and field, object or server that has the problem.
        message: What is wrong, with the rejected value and the expected one.
        hint: How to fix the problem, or "" if the message is enough.
        code: A stable kebab-case identifier. Tests and control flow use it, never the text of `message`.
    """

    location: str
    message: str
    hint: str = ""
    code: str = field(kw_only=True)

    def __str__(self) -> str:
        text = f"{self.location}: {self.message}"
        return f"{text}\n  Fix: {self.hint}" if self.hint else text

    def to_json(self) -> dict[str, str]:
        """Return the finding as `--json` output has it. The keys are a released format."""
        return {"place": self.location, "cause": self.message, "cure": self.hint}


def format_findings(findings: Iterable[Finding]) -> str:
    """Return `findings` as text, each starting on a new line, without duplicates."""
    unique_findings = dict.fromkeys(findings)
    return "\n".join(str(finding) for finding in unique_findings)


class SealiftError(Exception):
    """An error that the user can fix. The CLI and the program print its findings without a traceback."""

    def __init__(self, location: object, message: str, hint: str = "", *, code: str) -> None:
        super().__init__(location, message, hint)
        self.findings: tuple[Finding, ...] = (Finding(str(location), message, hint, code=code),)

    @classmethod
    def from_findings(cls, findings: Iterable[Finding]) -> Self:
        """Return one error that contains all `findings`, which must not be empty."""
        all_findings = tuple(findings)
        first_finding = all_findings[0]
        error = cls(first_finding.location, first_finding.message, first_finding.hint, code=first_finding.code)
        error.findings = all_findings
        return error

    @property
    def message(self) -> str:
        """The message of the first finding."""
        return self.findings[0].message

    @property
    def code(self) -> str:
        """The code of the first finding."""
        return self.findings[0].code

    def __str__(self) -> str:
        return format_findings(self.findings)


def raise_if_findings(findings: Iterable[Finding]) -> None:
    """Raise one `SealiftError` that contains all `findings`. Return if `findings` is empty."""
    if all_findings := tuple(findings):
        raise SealiftError.from_findings(all_findings)


def add_stack_option(text: str, stack_name: str) -> str:
    """Return `text` with `-s stack_name` appended to each command in backticks that acts on a stack.

    A command that already selects a stack is not changed, so a hint about another stack must name that stack.
    """

    def rewrite_command(match: re.Match[str]) -> str:
        command = match[1]
        if _STACK_OR_HELP_OPTION.search(command):
            return match[0]
        return f"`{command} -s {shlex.quote(stack_name)}`"

    return _STACK_COMMAND.sub(rewrite_command, text)


def bind_to_stack(findings: Iterable[Finding], stack_name: str) -> list[Finding]:
    """Return copies of `findings` in which the commands of each hint select the stack `stack_name`."""
    return [replace(finding, hint=add_stack_option(finding.hint, stack_name)) for finding in findings]


@contextmanager
def bind_errors_to_stack(stack_name: str) -> Iterator[None]:
    """Apply `bind_to_stack` to a `SealiftError` that leaves the block. If blocks are nested, the innermost wins."""
    try:
        yield
    except SealiftError as error:
        error.findings = tuple(bind_to_stack(error.findings, stack_name))
        raise
