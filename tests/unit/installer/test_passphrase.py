from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.installer.passphrase import ensure_passphrase, is_passphrase_file_overridden

# Written by `pulumi stack init` with the passphrase "a".
ENCRYPTION_SALT = "v1:8cEfuDxME4gU5fnb6KCo1A==:v1:1N5roqxEyfymecwb:95VtzXqvDgxZW6DqwG0s5NjP9pUZ5A=="


@pytest.mark.parametrize(
    ("file_passphrase", "environment_passphrase", "salt", "is_overridden"),
    [
        ("generated", "a", ENCRYPTION_SALT, True),
        ("a\n", "for another project", ENCRYPTION_SALT, False),
        ("generated", "a", None, True),
    ],
)
def test_environment_overrides_passphrase_file_unless_file_decrypts_stack(
    workspace, monkeypatch, file_passphrase, environment_passphrase, salt, is_overridden
):
    workspace.passphrase_file.write_text(file_passphrase)
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", environment_passphrase)
    assert is_passphrase_file_overridden(workspace, "dev", salt) is is_overridden


def test_passphrase_is_not_generated_for_encrypted_stack(workspace):
    Path("Pulumi.dev.yaml").write_text("encryptionsalt: v1\n")
    with pytest.raises(SealiftError) as error:
        ensure_passphrase(workspace)
    assert error.value.code == "passphrase-missing"
    assert not workspace.passphrase_file.exists()
