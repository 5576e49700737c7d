"""The sandbox as fixtures. Its processes exit with pytest, even if pytest is killed."""

import itertools
from contextlib import ExitStack

import pytest

from sandbox import UPSTREAM_DIRECTORY
from sandbox.cluster import Cluster
from sandbox.project import Project
from sandbox.registry import Registry
from sandbox.upstream.server import FakeUpstream


@pytest.fixture(scope="session")
def fake_upstream(tmp_path_factory):
    """The shared upstream servers, empty until a test publishes. A test that stops them must restart them."""
    with FakeUpstream(tmp_path_factory.mktemp("upstream")) as running_upstream:
        yield running_upstream


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """The shared registry, with a private CA and pull-only credentials.

    A test that changes a password or deletes images must use `start_registry`.
    """
    with Registry(tmp_path_factory.mktemp("registry"), auth="token") as running_registry:
        yield running_registry


@pytest.fixture(scope="session")
def upstream_directory():
    """The directory of the real releases. Skips the test if the directory is missing."""
    if not UPSTREAM_DIRECTORY.is_dir():
        pytest.skip(f"the real releases are not at {UPSTREAM_DIRECTORY}")
    return UPSTREAM_DIRECTORY


@pytest.fixture(scope="module")
def start_registry(tmp_path_factory):
    """A function that starts a registry, which runs until the module ends. Takes the options of `Registry`."""
    with ExitStack() as exit_stack:

        def start_registry(**options):
            return exit_stack.enter_context(Registry(tmp_path_factory.mktemp("registry"), **options))

        yield start_registry


@pytest.fixture(scope="module")
def start_cluster(tmp_path_factory):
    """A function that starts a cluster, which runs until it is stopped or the module ends.

    Takes the options of `Cluster`. By default, each cluster has a context name that is unique in the module.
    """
    cluster_numbers = itertools.count(1)
    with ExitStack() as exit_stack:

        def start_cluster(context=None, **options):
            context = context or f"sandbox-{next(cluster_numbers)}"
            return exit_stack.enter_context(Cluster(tmp_path_factory.mktemp("cluster"), context, **options))

        yield start_cluster


@pytest.fixture(scope="module")
def create_project(tmp_path_factory, fake_upstream):
    """A function that creates a project whose contents use `fake_upstream` as their sources."""
    return lambda: Project(tmp_path_factory.mktemp("project"), fake_upstream)


@pytest.fixture(scope="module")
def cluster(start_cluster, registry):
    """The module's cluster, whose node trusts `registry`."""
    running_cluster = start_cluster()
    running_cluster.trust_registry(registry)
    return running_cluster


@pytest.fixture(scope="module")
def project(create_project):
    """The module's project."""
    return create_project()
