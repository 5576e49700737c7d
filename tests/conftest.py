"""Settings and fixtures for all tests."""

import pytest
from hypothesis import settings

from tests.support.fake_release import FakeReleaseProject

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def fake_project(tmp_path, monkeypatch):
    """A project in a temporary directory that locks against a fake Knative release."""
    return FakeReleaseProject(tmp_path, monkeypatch)
