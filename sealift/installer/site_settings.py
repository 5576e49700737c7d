"""Reads and writes the `sealift:` keys of a stack's Pulumi config."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sealift.bundle import install_options as options
from sealift.config.paths import locate_site_file
from sealift.config.stack_config import CONFIG_PREFIX, StackConfig, is_secret_path, iterate_values, load_stack_config
from sealift.core.fields import format_field_path, get_field
from sealift.core.filesystem import write_file_atomically
from sealift.installer.pulumi_cli import PulumiCli

type Settings = dict[str, str]  # Values by their path below `sealift:`, such as `registry.url`.

# The settings that name a file, and where in the project its copy goes.
_COPY_PATH_TEMPLATES = frozendict(
    {options.CA_FILE.setting_key: "certs/{stack_name}.pem", options.TRUSTED_KEY.setting_key: "keys/{stack_name}.pub"}
)


@dataclass(frozen=True)
class SavedSettings:
    """A snapshot of a stack's settings, merged with the project's `config:`. Secrets are encrypted."""

    root: Path
    stack_name: str
    config: StackConfig

    @classmethod
    def load(cls, root: Path, stack_name: str) -> Self:
        """Read the settings from the project at `root`. The stack need not exist."""
        config = load_stack_config(root, stack_name)
        config.require_readable(options.TRUSTED_KEY.setting_key, "contents", "mirrorOnly")
        return cls(root, stack_name, config)

    @property
    def has_stack_settings(self) -> bool:
        """Whether the stack's own file has any, as opposed to Pulumi.yaml."""
        return self.config.has_settings

    def get_value(self, key: str) -> Any:
        """Return the value at the dotted path `key`, or None."""
        return get_field(self.config.settings, *key.split("."))

    def list_contents_names(self) -> list[str]:
        """Return the contents that the stack installs or mirrors."""
        names = self.get_value("mirrorOnly") or self.get_value("contents") or self.stack_name
        return [str(name) for name in names] if isinstance(names, list) else [str(names)]

    def find_shadowed_settings(self, keys: Iterable[str]) -> Settings:
        """Return the settings of Pulumi.yaml that the stack would lose by setting `keys`: Pulumi merges no mappings.

        Secrets are excluded, because the result goes on a command line.
        """
        top_level_paths = {(key.partition(".")[0],) for key in keys if "." in key}
        shadowed_settings = {}
        for entry in self.config.applied_entries:
            if entry.document is self.config.stack_document or entry.path not in top_level_paths:
                continue
            for path, value in iterate_values(entry.value, entry.path):
                if value is not None and not is_secret_path(path):
                    shadowed_settings[format_field_path(path)] = value if isinstance(value, str) else json.dumps(value)
        return shadowed_settings


def list_settings_paths(root: Path, stack_name: str) -> list[Path]:
    """Return every path that `write_settings` can modify."""
    copied_paths = [root / template.format(stack_name=stack_name) for template in _COPY_PATH_TEMPLATES.values()]
    return [root / locate_site_file(root, stack_name), *copied_paths]


def write_settings(pulumi: PulumiCli, saved: SavedSettings, settings: Settings) -> None:
    """Store the `settings` that differ from `saved`, with secrets encrypted. The stack must exist.

    A CA file or a trusted key is copied into the project, and the setting names the copy.
    """
    plaintext_settings = saved.find_shadowed_settings(settings)
    for key, value in settings.items():
        if key in _COPY_PATH_TEMPLATES:
            copy_path = _COPY_PATH_TEMPLATES[key].format(stack_name=saved.stack_name)
            write_file_atomically(saved.root / copy_path, Path(value).read_bytes())
            value = copy_path

        if key.endswith(".password") or key.startswith("secrets["):
            has_changed = _write_secret(pulumi, saved, key, value)
        elif key == options.OVERLAYS.setting_key:
            has_changed = _write_list(pulumi, saved, key, [element.strip() for element in value.split(",")])
        else:
            has_changed = str(saved.get_value(key)) not in (value, value.title())  # YAML's `true` loads as `True`.
            if has_changed:
                plaintext_settings[key] = value
        if has_changed and saved.has_stack_settings:
            site_file = locate_site_file(saved.root, saved.stack_name)
            print(f"Changing {CONFIG_PREFIX}{key} in {site_file} to the value that you passed.")

    if plaintext_settings:
        arguments = [*("--plaintext", f"{CONFIG_PREFIX}{key}={value}") for key, value in plaintext_settings.items()]
        pulumi.run_captured("config", "set-all", "--stack", saved.stack_name, "--path", *arguments)


def read_credential_variables(pulumi: PulumiCli, saved: SavedSettings) -> dict[str, str]:
    """Return the site's pull credentials, else its push credentials, as the variables that `sealift status` reads."""
    for option_pair in ((options.USERNAME, options.PASSWORD), (options.PUSH_USERNAME, options.PUSH_PASSWORD)):
        if all(saved.get_value(option.setting_key) for option in option_pair):
            username, password = (_decrypt_value(pulumi, saved, option.setting_key) for option in option_pair)
            return {options.USERNAME.variable: username, options.PASSWORD.variable: password}
    return {}


def _decrypt_value(pulumi: PulumiCli, saved: SavedSettings, key: str) -> str:
    """Return the plaintext of the setting `key`, or "" if Pulumi cannot read it."""
    arguments = ("--stack", saved.stack_name, "--path", f"{CONFIG_PREFIX}{key}")
    return pulumi.run_captured("config", "get", *arguments, check=False).stdout.removesuffix("\n")


def _write_list(pulumi: PulumiCli, saved: SavedSettings, key: str, elements: list[str]) -> bool:
    """Replace the top-level list `key` with `elements`, and return whether it changed."""
    if saved.get_value(key) == elements:
        return False
    value = json.dumps({f"{CONFIG_PREFIX}{key}": {"value": json.dumps(elements), "objectValue": elements}})
    pulumi.run_captured("config", "set-all", "--stack", saved.stack_name, "--json", value)
    return True


def _write_secret(pulumi: PulumiCli, saved: SavedSettings, key: str, value: str) -> bool:
    """Encrypt and store `value`, and return whether it changed. Encrypting it again would only alter the ciphertext."""
    arguments = ("--stack", saved.stack_name, "--path", f"{CONFIG_PREFIX}{key}")
    if saved.get_value(key) and _decrypt_value(pulumi, saved, key) == value:
        return False
    pulumi.run_captured("config", "set", "--secret", *arguments, stdin=value)
    return True
