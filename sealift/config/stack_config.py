"""A stack's `sealift:` config, merged from the stack file and the project file as Pulumi merges it.

The rules are those of `mergeConfig` in Pulumi's pkg/workspace/config.go. A project key applies only if the stack file
has no value at that key's path. Mappings are never merged.
"""

import copy
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sealift.config.base_model import fold_key
from sealift.config.paths import locate_site_file, read_project_file, read_pulumi_file
from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.fields import FieldPath, format_field_path, get_field

CONFIG_NAMESPACE = "sealift"
CONFIG_PREFIX = f"{CONFIG_NAMESPACE}:"

_DECLARATION_KEYS = {"type", "description", "items", "default", "value", "secret"}
_SECRETS_PROVIDER_KEYS = ("encryptionsalt", "secretsprovider", "encryptedkey")
_PATH_STEP = re.compile(r'\[(?P<index>\d+)\]|\["(?P<quoted>(?:[^"\\]|\\.)*)"\]|(?:^|\.)(?P<name>[^.\[\]]+)')
_COERCED_INTEGER = re.compile(r"0|[-+]?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class ConfigEntry:
    """One key of the `config:` block of a file."""

    path: FieldPath  # Within the site, without `CONFIG_PREFIX`. Only a project key can have several steps.
    value: Any
    document: Document
    document_path: FieldPath

    def format_location(self, path: FieldPath) -> str:
        """Return the file, line and key of `path`, which must start with `self.path`."""
        return self.document.format_location(*self.document_path, *path[len(self.path) :])


@dataclass(frozen=True, slots=True)
class SiteDocument(Document):
    """The site's settings. `format_location` names the file that each setting comes from."""

    entries: tuple[ConfigEntry, ...] = ()

    def format_location(self, *path: str | int) -> str:
        """Return the file, line and key of `path`, which has the form `("config", "sealift:<key>", ...)`."""
        if len(path) > 1:
            _, config_key, *nested_path = path
            setting_path = (str(config_key).removeprefix(CONFIG_PREFIX), *nested_path)
            for entry in reversed(self.entries):
                path_prefix = setting_path[: len(entry.path)]
                if _fold_path(path_prefix) == _fold_path(entry.path):
                    return entry.format_location(setting_path)
        return Document.format_location(self, *path)


@dataclass(frozen=True)
class StackConfig:
    """A stack's config as the files define it. An encrypted value is `{"secure": CIPHERTEXT}`.

    Attributes:
        stack_document: The stack's file.
        settings: The merged values, by key without `CONFIG_PREFIX`.
        applied_entries: The keys of both files that make up `settings`.
        overridden_entries: The keys of the project file that the stack's file overrides.
    """

    stack_document: Document
    settings: dict[str, Any] = field(default_factory=dict)
    applied_entries: tuple[ConfigEntry, ...] = ()
    overridden_entries: tuple[ConfigEntry, ...] = ()

    @property
    def values(self) -> dict[str, Any]:
        """The merged settings, under keys such as `sealift:registry`."""
        return {CONFIG_PREFIX + key: value for key, value in self.settings.items()}

    @property
    def has_settings(self) -> bool:
        """Whether the stack file itself has a `sealift:` key."""
        return any(entry.document is self.stack_document for entry in self.applied_entries)

    @property
    def is_initialized(self) -> bool:
        """Whether the file shows that Pulumi has created the stack. Before that, no secret can be set."""
        has_secrets_provider = any(self.stack_document.data.get(key) for key in _SECRETS_PROVIDER_KEYS)
        return has_secrets_provider or any(is_encrypted(value) for _, value in iterate_values(self.settings))

    def create_document(self, settings: dict[str, Any]) -> SiteDocument:
        """Return a document that contains `settings` and takes its locations from the files."""
        return SiteDocument(self.stack_document.name, settings, self.stack_document.node, entries=self.applied_entries)

    def format_location(self, path: FieldPath) -> str:
        """Return the file, line and key of the setting at `path`."""
        return self.create_document({}).format_location("config", f"{CONFIG_PREFIX}{path[0]}", *path[1:])

    def find_plaintext_secrets(self) -> Iterator[Finding]:
        """Yield a finding for each secret that is not encrypted in either file, even if it is overridden."""
        for entry in (*self.applied_entries, *self.overridden_entries):
            yield from _find_plaintext_secrets(entry)

    def find_undeclared_secrets(self, settings: dict[str, Any], secret_keys: Collection[str]) -> Iterator[Finding]:
        """Yield a finding for each secret in the decrypted `settings` whose key is not in Pulumi's `secret_keys`."""
        for path, value in iterate_values(settings):
            if _is_plaintext_secret(path, value) and f"{CONFIG_PREFIX}{path[0]}" not in secret_keys:
                yield _describe_plaintext_secret(self.format_location(path), path)

    def require_readable(self, *keys: str) -> None:
        """Raise if an ESC environment can change the settings, or if a value under one of `keys` is encrypted."""
        if _can_set_config(self.stack_document.data.get("environment")):
            raise SealiftError(
                self.stack_document.format_location("environment"),
                "the stack takes config from a Pulumi ESC environment, which cannot be read offline",
                f"Copy the environment's `{CONFIG_PREFIX}` values into `config:` and remove `environment:`, or use"
                " `pulumi preview`.",
                code="esc-environment-unreadable",
            )
        folded_keys = _fold_path(keys)
        raise_if_findings(
            self.describe_encrypted_value(path)
            for path, value in iterate_values(self.settings)
            if is_encrypted(value) and fold_key(str(path[0])) in folded_keys
        )

    def describe_encrypted_value(self, path: FieldPath) -> Finding:
        """Return the finding for an encrypted value at `path` that a command needs."""
        return Finding(
            self.format_location(path),
            f"{_format_config_key(path)} is encrypted, and the command needs its value but does not decrypt config",
            "Set it again with `pulumi config set --plaintext --path`. Encrypt only passwords and each value of"
            f" {CONFIG_PREFIX}secrets.",
            code="required-value-encrypted",
        )


def load_stack_config(root: Path, stack_name: str) -> StackConfig:
    """Read and merge the config of `stack_name` in the project at `root`. Either file may be missing."""
    project_document = read_project_file(root)
    stack_document = read_pulumi_file(root, locate_site_file(root, stack_name))

    applied_entries = list(_read_stack_entries(stack_document, project_document.data.get("name")))
    overridden_entries = []
    settings = {str(entry.path[0]): copy.deepcopy(entry.value) for entry in applied_entries}
    for entry in _read_project_entries(project_document):
        if _contains_path(settings, entry.path):
            overridden_entries.append(entry)
        else:
            _set_value(settings, entry)
            applied_entries.append(entry)
    decoded_settings = {key: _decode_json(value) for key, value in settings.items()}
    return StackConfig(stack_document, decoded_settings, tuple(applied_entries), tuple(overridden_entries))


def reject_plaintext_project_secrets(root: Path) -> None:
    """Raise if the `config:` block of the project file at `root` contains a secret that is not encrypted."""
    entries = _read_project_entries(read_project_file(root))
    raise_if_findings(*_find_plaintext_secrets(entry) for entry in entries)


def is_encrypted(value: Any) -> bool:
    """Return whether `value` is Pulumi's form of a ciphertext."""
    return isinstance(value, dict) and value.keys() == {"secure"} and isinstance(value["secure"], str)


def is_secret_path(path: FieldPath) -> bool:
    """Return whether the site has a secret at `path`, in any spelling that the config model accepts."""
    folded_path = _fold_path(path)
    return "password" in folded_path or folded_path[:1] == ("secrets",)


def iterate_values(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the path and the value of each scalar and each encrypted value in `data`."""
    if isinstance(data, list):
        for index, child in enumerate(data):
            yield from iterate_values(child, (*path, index))
    elif isinstance(data, dict) and not (path and is_encrypted(data)):
        for key, child in data.items():
            yield from iterate_values(child, (*path, key))
    else:
        yield path, data


def _format_config_key(path: FieldPath) -> str:
    return CONFIG_PREFIX + format_field_path(path)


def _fold_path(path: FieldPath) -> tuple[str, ...]:
    return tuple(fold_key(str(step)) for step in path)


def _strip_namespace(key: str, project_name: object) -> str | None:
    """Return the name in a config key of `CONFIG_NAMESPACE`, else None. A key with no namespace has the project's."""
    match key.split(":"):
        case [name]:
            return name if project_name == CONFIG_NAMESPACE else None
        case [namespace, name] | [namespace, "config", name]:
            return name if namespace == CONFIG_NAMESPACE else None
    return None


def _read_stack_entries(document: Document, project_name: object) -> Iterator[ConfigEntry]:
    config = get_field(document.data, "config", default={})
    if not isinstance(config, dict):
        raise SealiftError(
            document.format_location("config"),
            "expected keys and values",
            "Indent the settings below `config:`.",
            code="mapping-expected",
        )
    written_keys: dict[str, str] = {}
    for key, value in config.items():
        name = _strip_namespace(key, project_name)
        if name is None:
            continue
        if name in written_keys:  # Pulumi would pick one at random.
            message = f"{written_keys[name]} and {key} are the same config key"
            raise SealiftError(
                document.format_location("config", key), message, "Keep one of them.", code="duplicate-key"
            )
        written_keys[name] = key
        yield ConfigEntry((name,), value, document, ("config", key))


def _read_project_entries(document: Document) -> Iterator[ConfigEntry]:
    """Yield the project's values and defaults, in the order in which Pulumi applies them."""
    config = document.data.get("config")
    if not isinstance(config, dict):  # A string is the former name of `stackConfigDir`.
        return
    for key in sorted(config):
        name = _strip_namespace(key, document.data.get("name"))
        if name is None:
            continue
        value = config[key]
        document_path: FieldPath = ("config", key)
        if isinstance(value, dict):
            if not value.keys() <= _DECLARATION_KEYS:
                message = f"Pulumi reads a mapping in {document.name} as a type declaration, not as a value"
                raise SealiftError(
                    document.format_location(*document_path),
                    message,
                    "Indent the mapping below a key `value:`.",
                    code="mapping-read-as-declaration",
                )
            attribute = "value" if value.get("default") is None else "default"
            value = value.get(attribute)
            document_path += (attribute,)
        if value is not None:
            path = _parse_key_path(name, document.format_location("config", key))
            yield ConfigEntry(path, value, document, document_path)


def _parse_key_path(name: str, location: str) -> FieldPath:
    """Split a project key such as `secrets["db.url"]` into its steps."""
    matches = list(_PATH_STEP.finditer(name))
    matched_text = "".join(match[0] for match in matches)
    if not matches or matched_text != name or matches[0]["index"]:
        hint = 'Write it as `a.b`, `a[0]` or `a["b.c"]`.'
        raise SealiftError(location, f"{name!r} is not a config path", hint, code="invalid-config-path")
    return tuple(_parse_path_step(match) for match in matches)


def _parse_path_step(match: re.Match[str]) -> str | int:
    if match["index"]:
        return int(match["index"])
    return match["name"] or match["quoted"].replace('\\"', '"')


def _contains_path(data: Any, path: FieldPath) -> bool:
    for step in path:
        if isinstance(step, int):
            has_step = isinstance(data, list) and step < len(data)
        else:
            has_step = isinstance(data, dict) and step in data
        if not has_step:
            return False
        data = data[step]
    return True


def _set_value(settings: dict[str, Any], entry: ConfigEntry) -> None:
    """Store `entry` in `settings` as Pulumi's `Map.Set` does, and create the containers on its path."""
    container: Any = settings
    for depth, step in enumerate(entry.path):
        if not _accepts_step(container, step):
            message = f"{_format_config_key(entry.path[:depth])} has a value in which {step!r} cannot be set"
            hint = "Correct the key, or the value in the stack's file."
            raise SealiftError(entry.format_location(entry.path), message, hint, code="config-path-conflict")
        if isinstance(step, int) and step == len(container):
            container.append(None)
        if depth == len(entry.path) - 1:
            container[step] = _coerce_string(entry.value) if depth else copy.deepcopy(entry.value)
            return
        child = get_field(container, step)
        is_scalar = is_encrypted(child) or not isinstance(child, dict | list)
        if child is None or (depth == 0 and is_scalar):  # Pulumi overwrites a scalar only at the top level.
            container[step] = [] if isinstance(entry.path[depth + 1], int) else {}
        container = container[step]


def _accepts_step(container: Any, step: str | int) -> bool:
    if isinstance(step, int):
        return isinstance(container, list) and step <= len(container)
    return isinstance(container, dict)


def _coerce_string(value: Any) -> Any:
    """Convert a string to a boolean or an integer, as Pulumi does for a value that is set by path."""
    if not isinstance(value, str):
        return copy.deepcopy(value)
    if value in ("true", "false"):
        return value == "true"
    return int(value) if _COERCED_INTEGER.fullmatch(value) else value


def _decode_json(value: Any) -> Any:
    """Decode a top-level string that contains JSON, which the program cannot tell from a mapping or a list."""
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return value
    try:
        return _wrap_literal_ciphertexts(json.loads(value))
    except ValueError, RecursionError:
        return value  # The config model rejects it.


def _wrap_literal_ciphertexts(data: Any) -> Any:
    """Put each `{"secure": ...}` in a list, so that it counts as plain text: Pulumi decrypts nothing in a string."""
    if is_encrypted(data):
        return [data["secure"]]
    if isinstance(data, dict):
        return {key: _wrap_literal_ciphertexts(value) for key, value in data.items()}
    return data


def _can_set_config(environment: Any) -> bool:
    """Return whether a stack's `environment:`, a list of imports or an inline definition, can set config."""
    if isinstance(environment, dict):
        return bool(environment.get("imports") or get_field(environment, "values", "pulumiConfig"))
    return bool(environment)


def _is_plaintext_secret(path: FieldPath, value: Any) -> bool:
    return is_secret_path(path) and value not in (None, "") and not is_encrypted(value)


def _find_plaintext_secrets(entry: ConfigEntry) -> Iterator[Finding]:
    entry_value = _decode_json(entry.value) if len(entry.path) == 1 else entry.value
    for path, value in iterate_values(entry_value, entry.path):
        if _is_plaintext_secret(path, value):
            yield _describe_plaintext_secret(entry.format_location(path), path)


def _describe_plaintext_secret(location: str, path: FieldPath) -> Finding:
    """Pulumi would copy a secret that is not encrypted into its state and its history."""
    config_key = _format_config_key(path)
    hint = f"Remove it, run `pulumi config set --secret --path '{config_key}'`, and type it at the prompt."
    return Finding(location, "the secret is not encrypted", hint, code="plaintext-secret")
