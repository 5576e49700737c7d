"""The secrets that `install` adds to a site."""

import sys

import pytest

from sealift.core.errors import SealiftError
from sealift.installer import site_secrets
from sealift.installer.site_secrets import collect_site_secrets
from tests.support.fake_release import SITE
from tests.support.reviews import create_manifest


def write_project(project, *secret_names, **site):
    references = {f"key{index}": f"${{sealift:secrets.{name}}}" for index, name in enumerate(secret_names)}
    project.write_project({"knative": False}, [create_manifest("Secret", stringData=references)], SITE | site)
    return project.root


def test_missing_secret_is_read_from_its_variable(fake_project):
    root = write_project(fake_project, "db.pass-word")
    settings = collect_site_secrets(root, "dev", {"SEALIFT_SECRET_DB_PASS_WORD": " a\nb"})
    assert settings == {'secrets["db.pass-word"]': " a\nb"}


def test_existing_secret_is_not_replaced(fake_project, capsys):
    root = write_project(fake_project, "token", secrets={"token": {"secure": "v1:ciphertext"}})
    assert collect_site_secrets(root, "dev", {"SEALIFT_SECRET_TOKEN": "other"}) == {}
    assert "Ignoring SEALIFT_SECRET_TOKEN" in capsys.readouterr().out


def test_each_unset_or_ambiguous_variable_is_an_error_without_terminal(fake_project):
    root = write_project(fake_project, "a-b", "a_b", "token")
    with pytest.raises(SealiftError, match="Set SEALIFT_SECRET_TOKEN") as error:
        collect_site_secrets(root, "dev", {"SEALIFT_SECRET_A_B": "ambiguous"})
    assert [finding.code for finding in error.value.findings] == ["secret-missing"] * 3


def test_prompt_repeats_until_value_is_not_empty(fake_project, monkeypatch):
    answers = iter(["", "typed"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(site_secrets, "getpass", lambda _prompt: next(answers))
    assert collect_site_secrets(write_project(fake_project, "token"), "dev", {}) == {'secrets["token"]': "typed"}
