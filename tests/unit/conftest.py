"""Fixtures for the unit tests of several packages."""

import pytest


@pytest.fixture
def build_locked_plan(fake_project):
    """A function that writes and locks a project, and returns its plan. Keyword arguments are keys of the site."""

    def build_locked_plan(contents=None, workloads=(), **site):
        fake_project.write_project(contents, workloads, site).run_lock()
        return fake_project.build_plan()

    return build_locked_plan
