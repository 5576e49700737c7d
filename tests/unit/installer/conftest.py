import os
import sys
from pathlib import Path

import pytest

from sealift.installer.workspace import Workspace
from tests.support.bundle_projects import isolate_project_directory

_EXCLUDED_VARIABLE_PREFIXES = ("PULUMI_", "SSL_CERT_", "GIT_", "PRIVATE_REGISTRY_", "KUBECONFIG")


@pytest.fixture(autouse=True)
def _isolate_process(tmp_path, monkeypatch):
    isolate_project_directory(tmp_path, monkeypatch)
    for name in list(os.environ):
        if name.startswith(_EXCLUDED_VARIABLE_PREFIXES):
            monkeypatch.delenv(name)


@pytest.fixture
def workspace():
    """A workspace in the working directory, with only a Pulumi.yaml."""
    Path("Pulumi.yaml").write_text("name: test\nruntime: python\n")
    return Workspace(Path.cwd())


@pytest.fixture
def kit_workspace(workspace, monkeypatch):
    """`workspace`, as if its kit `1` were running this process."""
    monkeypatch.setattr(sys, "prefix", str(workspace.kits_directory / "1/venv"))
    return workspace
