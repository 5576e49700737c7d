"""A stack's `sealift:` config as Pulumi merges and decrypts it."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pulumi
from pulumi.runtime.config import CONFIG

from sealift.components.engine import Engine
from sealift.config import Site
from sealift.config.stack_config import CONFIG_NAMESPACE, CONFIG_PREFIX
from sealift.core.errors import SealiftError

_CONFIG_VARIABLE = "PULUMI_CONFIG"
_SECRET_KEYS_VARIABLE = "PULUMI_CONFIG_SECRET_KEYS"


class StackSettings(NamedTuple):
    """The settings by key without `sealift:`, and the full keys that Pulumi treats as secret, if those are known."""

    settings: dict[str, Any]
    secret_keys: list[str] | None


def read_running_stack_settings() -> StackSettings:
    """Return the settings of the stack that this program runs for."""
    # Pulumi has no public list of keys. Unknown ones are included so that the site's validation rejects them.
    given_keys = [*pulumi.runtime.get_config_env(), *CONFIG.get()]
    names = [key.removeprefix(CONFIG_PREFIX) for key in given_keys if key.startswith(CONFIG_PREFIX)]
    names += [field.alias for field in Site.model_fields.values() if field.alias]
    config = pulumi.Config(CONFIG_NAMESPACE)
    settings = _decode_settings({name: config.get(name) for name in names})

    has_secret_keys = _SECRET_KEYS_VARIABLE in os.environ  # Unset under mocks and in an inline program.
    secret_keys = pulumi.runtime.get_config_secret_keys_env() if has_secret_keys else None
    return StackSettings(settings, secret_keys)


def read_other_stack_settings(project_directory: Path, stack_name: str, engine: Engine | None) -> StackSettings:
    """Return the settings of the stack `stack_name` in `project_directory`, from `pulumi config`.

    The command is the executable of `engine`, or else `pulumi` on `$PATH`. It inherits this process's environment.

    Raises:
        SealiftError: The command fails, as when the stack does not exist or its secrets cannot be decrypted.
    """
    executable = engine.process.exe() if engine else "pulumi"
    command = [executable, "config", "--non-interactive", "--json", "--show-secrets", f"--stack={stack_name}"]
    # These two contain the config of the running stack.
    excluded_variables = (_CONFIG_VARIABLE, _SECRET_KEYS_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in excluded_variables}
    hint = f"Check that `pulumi config` works in {project_directory} with the environment of this program."
    try:
        process = subprocess.run(
            command, cwd=project_directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError as error:
        message = f"cannot run {executable}: {error.strerror}"
        raise SealiftError(f"stack {stack_name}", message, hint, code="stack-config-unreadable") from None
    if process.returncode != 0:
        message = f"pulumi config failed with exit code {process.returncode}: {process.stderr.strip()}"
        raise SealiftError(f"stack {stack_name}", message, hint, code="stack-config-unreadable")

    entries = {key: entry for key, entry in json.loads(process.stdout).items() if key.startswith(CONFIG_PREFIX)}
    texts = {key.removeprefix(CONFIG_PREFIX): entry.get("value") for key, entry in entries.items()}
    secret_keys = [key for key, entry in entries.items() if entry.get("secret")]
    return StackSettings(_decode_settings(texts), secret_keys)


def _decode_settings(texts: Mapping[str, str | None]) -> dict[str, Any]:
    """Pulumi passes each setting as text, and a mapping or list as JSON. An empty setting counts as unset."""
    settings = {}
    for name, text in texts.items():
        if text:
            settings[name] = json.loads(text) if text.startswith(("{", "[")) else text
    return settings
