"""Errors that `sealift status` reports before it contacts a server."""

import pytest
from click.testing import CliRunner

from sealift.cli import sealift
from sealift.core.errors import SealiftError


def test_status_rejects_a_password_that_is_not_utf8(fake_project, monkeypatch):
    monkeypatch.chdir(fake_project.write_project().root)
    environment = {"PRIVATE_REGISTRY_USERNAME": "puller", "PRIVATE_REGISTRY_PASSWORD": "secret\udcff"}
    with pytest.raises(SealiftError) as raised:
        CliRunner().invoke(sealift, ["status"], env=environment, catch_exceptions=False)
    (finding,) = raised.value.findings
    assert finding.location == "PRIVATE_REGISTRY_PASSWORD"
    assert finding.code == "variable-not-utf8"
    assert "secret" not in str(finding)


def test_status_names_the_stack_in_the_hint_of_a_config_error(fake_project, monkeypatch):
    monkeypatch.chdir(fake_project.write_project(site={"registry": {}}, name="prod").root)
    with pytest.raises(SealiftError, match=r"sealift:registry\.url HOST/PREFIX -s prod`"):
        CliRunner().invoke(sealift, ["status"], catch_exceptions=False)
