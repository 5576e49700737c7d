"""The files that a stack's site refers to."""

import pytest

from sandbox.certificates import issue_certificate
from sealift.core.errors import SealiftError
from sealift.project.stack import Stack


def load_stack(project, **settings):
    return Stack.load(project.write_project(site=settings).root, "dev")


def test_missing_contents_error_suggests_a_similar_name(fake_project):
    with pytest.raises(SealiftError) as caught:
        load_stack(fake_project, contents="dve")
    (finding,) = caught.value.findings
    assert finding.code == "contents-file-missing"
    assert finding.location == "stacks/dve/contents.yaml"
    assert "Did you mean dev?" in finding.hint


def test_missing_ca_file_error_names_the_key_and_the_path(fake_project):
    stack = load_stack(fake_project, registry={"url": "mirror.test", "caFile": "certs/ca.pem"})
    with pytest.raises(SealiftError) as caught:
        _ = stack.ca
    (finding,) = caught.value.findings
    assert finding.code == "ca-file-not-found"
    assert finding.location.endswith("registry.caFile")
    assert "certs/ca.pem" in finding.message


def test_ca_contains_only_the_certificates_of_the_file(fake_project, tmp_path):
    issue_certificate(tmp_path / "ca")
    certificate = (tmp_path / "ca.pem").read_text()
    private_key = (tmp_path / "ca.key").read_text()
    windows_text = f"\ufeffsubject=CN=ca\n{certificate}{private_key}".replace("\n", "\r\n")
    (tmp_path / "combined.pem").write_bytes(windows_text.encode())
    assert load_stack(fake_project, registry={"url": "mirror.test", "caFile": "../combined.pem"}).ca == certificate
