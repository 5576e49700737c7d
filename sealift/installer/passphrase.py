"""The passphrase with which Pulumi encrypts a workspace's secrets: its `passphrase` file, or the environment's."""

import base64
import hashlib
import os
import secrets
from pathlib import Path

lazy from cryptography.exceptions import InvalidTag
lazy from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sealift.config.paths import list_stack_names
from sealift.config.stack_config import load_stack_config
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.core.filesystem import write_file_atomically
from sealift.installer.workspace import Workspace

PASSPHRASE_VARIABLE = "PULUMI_CONFIG_PASSPHRASE"
PASSPHRASE_FILE_VARIABLE = "PULUMI_CONFIG_PASSPHRASE_FILE"

_PBKDF2_ITERATION_COUNT = 1_000_000  # Fixed by version `v1` of Pulumi's format.
_GENERATED_PASSPHRASE_BYTES = 32


def list_encryption_salts(root: Path) -> list[str]:
    """Return the `encryptionsalt` of each stack in the project at `root` that Pulumi has initialized."""
    salts = (_read_encryption_salt(root, stack_name) for stack_name in list_stack_names(root))
    return [salt for salt in salts if salt]


def is_passphrase_file_overridden(workspace: Workspace, stack_name: str, state_salt: str | None) -> bool:
    """Return whether the environment's passphrase must be used although `workspace` has a different one.

    The file takes precedence only if it decrypts the secrets of `stack_name` or, for a new stack, those of another
    stack. `state_salt` is the encryption salt in the state of `stack_name`.
    """
    environment_passphrase = _read_environment_passphrase()
    if environment_passphrase is None or not workspace.passphrase_file.exists():
        return False
    file_passphrase = workspace.passphrase_file.read_bytes().strip()
    if file_passphrase == environment_passphrase:
        return False
    salts = [_read_encryption_salt(workspace.root, stack_name), state_salt, *list_encryption_salts(workspace.root)]
    salt = next(filter(None, salts), None)
    return not salt or not _is_correct_passphrase(file_passphrase, salt)


def require_passphrase(workspace: Workspace) -> None:
    """Raise `SealiftError` unless `workspace` or the environment has a passphrase."""
    if not _has_passphrase(workspace):
        message = "the project's secrets are encrypted, and their passphrase is not available"
        hint = f"Set {PASSPHRASE_VARIABLE} to the passphrase, or write it to {workspace.passphrase_file}."
        raise SealiftError(workspace.root, message, hint, code="passphrase-missing")


def ensure_passphrase(workspace: Workspace) -> None:
    """Generate the `passphrase` file if there is no passphrase. Raise if a stack is already encrypted with one."""
    if list_encryption_salts(workspace.root):
        require_passphrase(workspace)
    elif not _has_passphrase(workspace):
        passphrase = secrets.token_urlsafe(_GENERATED_PASSPHRASE_BYTES)
        write_file_atomically(workspace.passphrase_file, passphrase.encode(), 0o600)


def _has_passphrase(workspace: Workspace) -> bool:
    is_in_environment = PASSPHRASE_VARIABLE in os.environ or PASSPHRASE_FILE_VARIABLE in os.environ
    return is_in_environment or workspace.passphrase_file.exists()


def _read_encryption_salt(root: Path, stack_name: str) -> str | None:
    salt = get_field(load_stack_config(root, stack_name).stack_document.data, "encryptionsalt")
    return str(salt) if salt else None


def _read_environment_passphrase() -> bytes | None:
    """Return the passphrase that Pulumi would read from the environment, or None if there is none."""
    if PASSPHRASE_VARIABLE in os.environ:
        return os.fsencode(os.environ[PASSPHRASE_VARIABLE])
    path = Path(os.environ.get(PASSPHRASE_FILE_VARIABLE, ""))
    return path.read_bytes().strip() if path.is_file() else None


def _is_correct_passphrase(passphrase: bytes, encryption_salt: str) -> bool:
    """Return whether `passphrase` decrypts `encryption_salt`, which has the form `v1:SALT:v1:NONCE:CIPHERTEXT`."""
    try:
        _, salt, _, nonce, ciphertext = encryption_salt.split(":")
        key = hashlib.pbkdf2_hmac("sha256", passphrase, base64.b64decode(salt), _PBKDF2_ITERATION_COUNT)
        AESGCM(key).decrypt(base64.b64decode(nonce), base64.b64decode(ciphertext), None)
    except InvalidTag, ValueError:
        return False
    return True
