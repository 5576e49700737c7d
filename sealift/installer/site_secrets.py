"""Collects the values of the `${sealift:secrets.NAME}` references that a site lacks."""

import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from getpass import getpass
from pathlib import Path

from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.fields import iter_leaves
from sealift.installer.prompts import require_utf8
from sealift.installer.site_settings import Settings
from sealift.kubernetes.kinds import SECRET, get_group_kind
from sealift.project.stack import Stack
from sealift.workloads.secret_references import SECRET_REFERENCE_PATTERN

_VARIABLE_PREFIX = "SEALIFT_SECRET_"


def collect_site_secrets(root: Path, stack_name: str, variables: Mapping[str, str]) -> Settings:
    """Return a setting for each secret that the manifests of `stack_name` reference and its site does not define.

    A value comes from `variables`, else from the terminal. A stack that cannot be loaded needs none: its preview
    reports the error.

    Raises:
        SealiftError: A value has no variable, and standard input is not a terminal.
    """
    try:
        stack = Stack.load(root, stack_name, needs_cluster=False)
        referenced_names = _list_referenced_names(stack)
    except SealiftError:
        return {}
    for name in referenced_names:
        if name in stack.site.secrets and variables.get(variable := _format_variable(name)):
            print(f"Ignoring {variable}: the site already has the secret. To change it, run `{_format_command(name)}`.")

    missing_names = [name for name in referenced_names if name not in stack.site.secrets]
    unique_variables = _map_unique_variables(referenced_names)
    values = {name: variables.get(unique_variables[name], "") for name in missing_names if name in unique_variables}
    unset_names = [name for name in missing_names if not values.get(name)]
    if not sys.stdin.isatty():
        raise_if_findings(_describe_missing_secret(name, unique_variables.get(name)) for name in unset_names)
    for name in unset_names:
        while not values.get(name):
            values[name] = getpass(f"Value of the secret {name}: ")
    for name, value in values.items():
        require_utf8(value, f"secret {name}")
    return {_format_setting_key(name): value for name, value in values.items()}


def _list_referenced_names(stack: Stack) -> list[str]:
    if stack.site.mirror_only:
        return []
    secrets = [document.data for document in stack.documents if get_group_kind(document.data) == SECRET]
    texts = [value for secret in secrets for _, value in iter_leaves(secret) if isinstance(value, str)]
    return sorted({*SECRET_REFERENCE_PATTERN.findall(text) for text in texts})


def _map_unique_variables(names: Sequence[str]) -> dict[str, str]:
    """Return the variable of each name. Names such as `a-b` and `a_b`, whose variable is ambiguous, are omitted."""
    variable_counts = Counter(map(_format_variable, names))
    return {name: variable for name in names if variable_counts[variable := _format_variable(name)] == 1}


def _format_variable(name: str) -> str:
    return _VARIABLE_PREFIX + re.sub("[^A-Z0-9]", "_", name.upper())


def _format_setting_key(name: str) -> str:
    return f"secrets[{json.dumps(name, ensure_ascii=False)}]"


def _format_command(name: str) -> str:
    return f"pulumi config set --secret --path 'sealift:{_format_setting_key(name)}'"


def _describe_missing_secret(name: str, variable: str | None) -> Finding:
    hint = f"Set {variable}, or run the command on a terminal."
    if variable is None:
        hint = f"Run the command on a terminal, or rename the secret: {_format_variable(name)} also names another."
    return Finding("sealift install", f"the site has no secret {name}", hint, code="secret-missing")
