"""The operation that the Pulumi engine runs, and the resources that it includes.

The engine runs the program for `destroy --run-program`, `refresh --run-program` and `up --target` exactly as it does
for `up`, and answers alike for an unchanged resource and an excluded one. Only its command line tells them apart.
"""

import csv
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from sealift.components.command_line import parse_command_line
from sealift.components.engine import find_engine, get_program_directory
from sealift.components.run_cache import cache_per_run
from sealift.config.paths import read_project_file
from sealift.core.fields import get_field

_UPDATE_COMMANDS = frozenset({"up", "update", "preview", "pre", "watch"})
_NON_UPDATE_COMMANDS = frozenset({"destroy", "down", "dn", "refresh"})
_TRUE_VALUES = frozenset({"1", "t", "true"})


@dataclass(frozen=True, kw_only=True)
class Operation:
    """A Pulumi command and its resource selection. A preview counts as the operation that it previews."""

    is_update: bool = True  # False for `destroy` and `refresh`.
    targets: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    selects_dependents: bool = False  # Whether `targets` or `excludes` extend to their dependents.
    continues_on_error: bool = False  # Whether the program keeps running after a resource fails.
    refreshes_state: bool = False  # Whether the engine reads each resource from its provider.

    @property
    def is_partial_update(self) -> bool:
        """Whether `--target` or `--exclude` limits an update."""
        return self.is_update and bool(self.targets or self.excludes)

    @property
    def is_full_update(self) -> bool:
        """Whether the operation is an update of every resource of the program."""
        return self.is_update and not self.is_partial_update

    @property
    def may_skip_resources(self) -> bool:
        """Whether the program can run to its end in an update that has not applied every resource."""
        return self.is_partial_update or (self.is_update and self.continues_on_error)

    def selects_urn(self, urn: str) -> bool:
        """Return whether a pattern in `targets` matches `urn`, or one in `excludes` if there are no targets."""
        patterns = self.targets or self.excludes
        return any(_compile_urn_pattern(pattern).fullmatch(urn) for pattern in patterns)


@cache_per_run
def get_operation() -> Operation:
    """Return the operation of the engine that runs this program. Under mocks, that is `up --refresh`."""
    engine = find_engine()
    if engine is None:
        return Operation(refreshes_state=True)
    project_file = read_project_file(get_program_directory())
    refreshes_by_default = get_field(project_file.data, "options", "refresh") == "always"
    return parse_operation(engine.arguments, os.environ, refreshes_by_default)


def parse_operation(
    arguments: Sequence[str], environment: Mapping[str, str], refreshes_by_default: bool = False
) -> Operation:
    """Return the operation of `pulumi <arguments>`, with the `PULUMI_OPTION_*` variables in `environment` applied.

    `refreshes_by_default` is whether the project sets `options.refresh` to `always`.
    """
    positionals, options = parse_command_line(arguments)

    def get_values(option: str) -> list[str]:
        variable_name = "PULUMI_OPTION_" + option.upper().replace("-", "_")
        environment_values = next(csv.reader([environment.get(variable_name, "")]))
        return [*environment_values, *options.get(option, [])]

    def is_enabled(option: str, default: bool = False) -> bool:
        values = get_values(option)
        return values[-1].lower() in _TRUE_VALUES if values else default

    commands = (argument for argument in positionals if argument in _UPDATE_COMMANDS | _NON_UPDATE_COMMANDS)
    command = next(commands, "up")
    targets = (*get_values("target"), *get_values("target-replace"))
    dependents_option = "target-dependents" if targets else "exclude-dependents"
    continue_variable = environment.get("PULUMI_CONTINUE_ON_ERROR", "").lower()
    return Operation(
        is_update=command in _UPDATE_COMMANDS,
        targets=targets,
        excludes=tuple(get_values("exclude")),
        selects_dependents=is_enabled(dependents_option),
        continues_on_error=is_enabled("continue-on-error", continue_variable in _TRUE_VALUES),
        refreshes_state=command == "refresh" or is_enabled("refresh", refreshes_by_default),
    )


@cache
def _compile_urn_pattern(pattern: str) -> re.Pattern[str]:
    """As in the engine, `**` matches any text, `*` matches text without a colon, and all else is literal."""
    return re.compile(re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^:]*"))
