"""Golden tests drive only the `sealift` command and Pulumi, so they do not depend on any internal name."""

import pytest

from sandbox import REPOSITORY_ROOT


@pytest.fixture(scope="session")
def stored_release():
    """The directory with the project, bundle and state that release 0.1.0 wrote. Tests change only copies."""
    return REPOSITORY_ROOT / "tests/formats/0.1.0"
