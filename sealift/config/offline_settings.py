"""The settings that the program would receive from Pulumi, as far as they are known without decryption."""

import hashlib
import json
from typing import Any

from sealift.config.base_model import fold_key
from sealift.config.stack_config import StackConfig, is_encrypted, is_secret_path, iterate_values
from sealift.core.errors import raise_if_findings
from sealift.core.fields import FieldPath

# All paths are dotted and in the form of `fold_key`. Offline commands never use these settings:
_UNUSED_KEYS = {"bundle", "online", "timeouts"}
# They only compare these between two revisions:
_COMPARED_PATHS = {"adopt", "trustedkey", "registry.username", "registry.push.username"}
# They use these only to connect to a cluster:
_CONNECTION_PATHS = {"cluster.context", "cluster.kubeconfig", "hub.context", "hub.kubeconfig"}


def get_offline_settings(stack_config: StackConfig, *, needs_cluster: bool) -> dict[str, Any]:
    """Return the settings with a placeholder for each encrypted value, which changes whenever the value does.

    Raise if the stack imports an ESC environment, or if an encrypted value decides the plan. The connection to the
    cluster counts only if the caller `needs_cluster`.
    """
    stack_config.require_readable()
    encrypted_paths = [path for path, value in iterate_values(stack_config.settings) if is_encrypted(value)]
    raise_if_findings(
        stack_config.describe_encrypted_value(path) for path in encrypted_paths if _needs_plaintext(path, needs_cluster)
    )
    unused_keys = {path[0] for path in encrypted_paths if fold_key(str(path[0])) in _UNUSED_KEYS}
    settings = {}
    for key, value in stack_config.settings.items():
        if key in unused_keys or value in (None, ""):
            continue
        is_number_or_boolean = isinstance(value, int | float)  # Pulumi passes a top-level scalar as a string.
        settings[key] = json.dumps(value) if is_number_or_boolean else _replace_ciphertexts(value, (key,))
    return settings


def _needs_plaintext(path: FieldPath, needs_cluster: bool) -> bool:
    """Return whether an offline command needs the plaintext of the value at `path`."""
    steps = [fold_key(str(step)) for step in path]
    dotted_path = ".".join(steps)
    if dotted_path in _CONNECTION_PATHS:
        return needs_cluster
    if is_secret_path(path):
        return dotted_path == "secrets"  # The names of the secrets are encrypted too.
    return steps[0] not in _UNUSED_KEYS and dotted_path not in _COMPARED_PATHS


def _replace_ciphertexts(value: Any, path: FieldPath) -> Any:
    if is_encrypted(value):
        ciphertext = value["secure"]
        fingerprint = hashlib.sha256(ciphertext.encode()).hexdigest()[:12]
        return ciphertext if is_secret_path(path) else f"(encrypted value {fingerprint})"
    if isinstance(value, dict):
        return {key: _replace_ciphertexts(child, (*path, key)) for key, child in value.items()}
    return value
