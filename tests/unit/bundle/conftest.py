import pytest

from tests.support.bundle_projects import FakeReleaseServer, isolate_project_directory


@pytest.fixture(autouse=True)
def _isolated_directory(tmp_path, monkeypatch):
    isolate_project_directory(tmp_path, monkeypatch)


@pytest.fixture
def fake_releases(monkeypatch):
    return FakeReleaseServer(monkeypatch)
