import os
import ssl
import subprocess
from pathlib import Path

import pytest

from sealift.installer import environment
from sealift.installer.backend import StateBackend
from sealift.installer.environment import PulumiEnvironment
from sealift.installer.workspace import Workspace


def read_activated_variable(workspace, name):
    """Return the variable `name` after `activate`, in a shell that had only a passphrase."""
    command = ["/bin/sh", "-c", f'. "$0" && printf %s "${name}"', workspace.activate_script]
    env = {"PULUMI_CONFIG_PASSPHRASE": "inherited"}
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def test_pulumi_cli_gets_absolute_paths_and_process_is_unchanged(workspace, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "first:/second")
    original_variables = dict(os.environ)
    pulumi = PulumiEnvironment(workspace, tmp_path / "app.tar").create_pulumi_cli()
    assert pulumi.cwd == workspace.root
    assert pulumi.env["KUBECONFIG"] == f"{tmp_path}/first:/second"
    assert pulumi.env["SEALIFT_BUNDLE"] == f"{tmp_path}/app.tar"
    assert dict(os.environ) == original_variables
    assert Path.cwd() == tmp_path


def test_activate_keeps_red_hat_ca_bundle_when_rewritten(kit_workspace, monkeypatch, tmp_path):
    ca_bundle = tmp_path / "ca-bundle.crt"
    ca_bundle.touch()
    monkeypatch.setattr(environment, "_RED_HAT_CA_FILE", ca_bundle)
    missing_path = str(tmp_path / "missing")
    openssl_defaults = ("SSL_CERT_FILE", missing_path, "SSL_CERT_DIR", missing_path)
    monkeypatch.setattr(ssl._ssl, "get_default_verify_paths", lambda: openssl_defaults)
    PulumiEnvironment(kit_workspace).write_activate_script()
    monkeypatch.setenv("SSL_CERT_FILE", read_activated_variable(kit_workspace, "SSL_CERT_FILE"))
    PulumiEnvironment(kit_workspace).write_activate_script()
    assert read_activated_variable(kit_workspace, "SSL_CERT_FILE") == str(ca_bundle)


@pytest.mark.parametrize("name", ["a#b", "100%", "%41", "$HOME", "it's", 'a "b"', "why?"])
def test_activate_preserves_special_characters_in_directory(name):
    workspace = Workspace(Path(name).resolve())
    PulumiEnvironment(workspace).write_activate_script()
    assert read_activated_variable(workspace, "PULUMI_BACKEND_URL") == (workspace.root / "state").as_uri()
    assert read_activated_variable(workspace, "PWD") == str(workspace.root)
    assert StateBackend(workspace).get_address() == str(workspace.root / "state")


def test_passphrase_file_replaces_inherited_passphrase(workspace, monkeypatch):
    workspace.passphrase_file.write_text("saved")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "inherited")
    pulumi_environment = PulumiEnvironment(workspace)
    pulumi_environment.write_activate_script()
    assert "PULUMI_CONFIG_PASSPHRASE" not in pulumi_environment.build_process_variables()
    assert read_activated_variable(workspace, "PULUMI_CONFIG_PASSPHRASE") == ""
    assert read_activated_variable(workspace, "PULUMI_CONFIG_PASSPHRASE_FILE") == str(workspace.passphrase_file)


def test_ignored_passphrase_file_keeps_inherited_passphrase(workspace, monkeypatch):
    workspace.passphrase_file.write_text("saved")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "inherited")
    pulumi_environment = PulumiEnvironment(workspace, ignores_passphrase_file=True)
    pulumi_environment.write_activate_script()
    assert pulumi_environment.build_process_variables()["PULUMI_CONFIG_PASSPHRASE"] == "inherited"
    assert read_activated_variable(workspace, "PULUMI_CONFIG_PASSPHRASE") == "inherited"
    assert read_activated_variable(workspace, "PULUMI_CONFIG_PASSPHRASE_FILE") == ""
