"""A parser for the command line of the Pulumi CLI, which has the syntax of Go's pflag."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SHORT_VALUE_OPTIONS = {
    "C": "cwd",
    "c": "config",
    "m": "message",
    "p": "parallel",
    "s": "stack",
    "t": "target",
    "v": "verbose",
    "x": "exclude",
}
# The options that sealift reads, and those whose value is free text that could be mistaken for a command or an option.
_VALUE_OPTIONS = frozenset(
    {*_SHORT_VALUE_OPTIONS.values(), "client", "config-file", "plan", "replace", "save-plan", "target-replace"}
)


class CommandLine(NamedTuple):
    """The positional arguments, and the values of each option by its long name. A bare flag has the value "true"."""

    positionals: list[str]
    options: dict[str, list[str]]


def parse_command_line(arguments: Sequence[str]) -> CommandLine:
    """Parse the `arguments` that follow `pulumi`. Unknown short options are ignored."""
    positionals: list[str] = []
    options: dict[str, list[str]] = defaultdict(list)
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        if argument == "--":
            positionals.extend(remaining_arguments)
        elif argument.startswith("--"):
            name, separator, value = argument.removeprefix("--").partition("=")
            if not separator:
                value = next(remaining_arguments, "") if name in _VALUE_OPTIONS else "true"
            options[name].append(value)
        elif argument.startswith("-"):
            for name, value in _parse_short_options(argument, remaining_arguments):
                options[name].append(value)
        else:
            positionals.append(argument)
    return CommandLine(positionals, dict(options))


def _parse_short_options(argument: str, remaining_arguments: Iterator[str]) -> Iterator[tuple[str, str]]:
    """Yield the long name and the value of each known option in `argument`: `-t URN`, `-yrt URN`, `-r=false`."""
    letters = argument.partition("=")[0]
    for index, letter in enumerate(letters):
        suffix = argument[index + 1 :]
        if letter == "r":
            value = suffix[1:] if suffix.startswith("=") else "true"
            yield "refresh", value
        elif letter in _SHORT_VALUE_OPTIONS:
            value = suffix.removeprefix("=") if suffix else next(remaining_arguments, "")
            yield _SHORT_VALUE_OPTIONS[letter], value
            return
