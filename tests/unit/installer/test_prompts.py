import io
import json
import os
import sys
from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.installer import prompts
from sealift.installer.prompts import collect_site_config
from sealift.installer.site_settings import SavedSettings
from tests.support.bundle_projects import run_sealift

KUBECONFIG = json.dumps({"contexts": [{"name": "prod", "context": {"cluster": "prod"}}]})
REQUIRED_SETTINGS = {"cluster.context": "prod", "registry.url": "registry.test"}


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _set_kubeconfig(tmp_path, monkeypatch):
    (tmp_path / "kubeconfig").write_text(KUBECONFIG)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))


def collect_settings(workspace, provided_settings):
    saved = SavedSettings.load(workspace.root, "dev")
    return collect_site_config(REQUIRED_SETTINGS | provided_settings, saved, None, assume_yes=True)


def test_provided_settings_are_normalized_except_passwords(workspace):
    provided_settings = {
        "registry.url": "http://Registry.test/knative/",
        "registry.plainHttp": "true",
        "registry.username": " puller ",
        "registry.password": " Secret ",
        "ingress.domain": "Apps.Example.com",
        "timeouts.serving": "10m",
    }
    assert collect_settings(workspace, provided_settings) == {
        "cluster.context": "prod",
        "registry.url": "registry.test/knative",
        "registry.plainHttp": "true",
        "registry.username": "puller",
        "registry.password": " Secret ",
        "ingress.domain": "apps.example.com",
        "timeouts.serving": "600",
    }


@pytest.mark.parametrize(
    ("key", "value", "expected_location"),
    [
        ("cluster.context", "prdo", "--context"),
        ("registry.url", "not a host", "--registry or PRIVATE_REGISTRY_URL"),
        ("ingress.domain", "under_score.test", "--domain"),
        ("ingress.domain", " ", "--domain"),
        ("timeouts.operator", "soon", "OPERATOR_TIMEOUT"),
    ],
)
def test_invalid_value_is_reported_at_its_option(workspace, key, value, expected_location):
    with pytest.raises(SealiftError) as error:
        collect_settings(workspace, {key: value})
    assert [finding.location for finding in error.value.findings] == [expected_location]


def test_http_url_requires_plain_http_option(workspace):
    with pytest.raises(SealiftError) as error:
        collect_settings(workspace, {"registry.url": "http://registry.test"})
    assert error.value.code == "registry-url-plain-http"
    assert "--plain-http" in error.value.findings[0].hint


@pytest.mark.parametrize("suffix", ["PASSWORD", "PUSH_PASSWORD", "USERNAME"])
def test_install_rejects_variable_that_is_not_utf8(monkeypatch, suffix):
    variable = f"PRIVATE_REGISTRY_{suffix}"
    monkeypatch.setenv(variable, os.fsdecode(b"hunter\xe9"))
    with pytest.raises(SealiftError) as error:
        run_sealift("install", "app.tar", "--yes")
    assert error.value.code == "invalid-utf8"
    assert error.value.findings[0].location.endswith(variable)
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize("decoding_errors", ["strict", "surrogateescape"])
def test_password_prompt_repeats_after_invalid_utf8(workspace, monkeypatch, decoding_errors):
    typed_passwords = iter([b"hunter\xe9", b"hunter2"])
    monkeypatch.setattr(prompts, "getpass", lambda _prompt: next(typed_passwords).decode(errors=decoding_errors))
    monkeypatch.setattr(sys, "stdin", FakeTerminal("\n" * 3))  # No CA file, push user or domain.
    settings = collect_settings(workspace, {"registry.username": "puller"})
    assert settings["registry.password"] == "hunter2"


def test_saved_kubeconfig_path_is_relative_to_project(workspace, monkeypatch, tmp_path):
    Path("Pulumi.dev.yaml").write_text("config:\n  sealift:cluster: {context: old, kubeconfig: site-kubeconfig}\n")
    Path("site-kubeconfig").write_text(KUBECONFIG.replace("prod", "edge"))
    monkeypatch.chdir(tmp_path)
    assert collect_settings(workspace, {"cluster.context": "edge"})["cluster.context"] == "edge"
