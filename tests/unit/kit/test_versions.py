"""The kit has the versions that the tests run, and every package that sealift requires."""

import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from sandbox import REPOSITORY_ROOT, tools
from sealift.kit.assets import MACHINE_BY_PLATFORM
from sealift.kit.versions import PULUMI_VERSION, PYTHON_VERSION, WHEEL_VERSIONS

PROJECT_METADATA = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]


def list_transitive_requirements(machine):
    """Return sealift's requirements on the kit's Python and Linux `machine`, from the installed packages' metadata."""
    environment = {
        "python_version": PYTHON_VERSION.rpartition(".")[0],
        "python_full_version": PYTHON_VERSION,
        "platform_machine": machine,
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
    }
    pending_requirements = [Requirement(line) for line in PROJECT_METADATA["dependencies"]]
    requirements = set()
    while pending_requirements:
        parent = pending_requirements.pop()
        if parent in requirements:
            continue
        requirements.add(parent)
        for child in map(Requirement, metadata.requires(parent.name) or ()):
            environments = [environment | {"extra": extra} for extra in ("", *parent.extras)]
            if not child.marker or any(map(child.marker.evaluate, environments)):
                pending_requirements.append(child)
    return requirements


def test_kit_python_satisfies_requires_python():
    assert PYTHON_VERSION in SpecifierSet(PROJECT_METADATA["requires-python"])


def test_kit_wheels_equal_requirements_txt():
    lines = (REPOSITORY_ROOT / "requirements.txt").read_text().splitlines()
    pinned_versions = dict(line.split("==") for line in lines if line and not line.startswith(("#", "-e ")))
    assert dict(WHEEL_VERSIONS) == pinned_versions


def test_kit_pulumi_cli_equals_sandbox_build():
    assert PULUMI_VERSION == tools.PULUMI_VERSION


def test_kit_kubernetes_provider_equals_sandbox_build():
    assert WHEEL_VERSIONS["pulumi-kubernetes"] == tools.PROVIDER_VERSION


@pytest.mark.parametrize("machine", MACHINE_BY_PLATFORM.values())
def test_kit_wheels_satisfy_every_transitive_requirement(machine):
    unsatisfied_requirements = []
    for requirement in list_transitive_requirements(machine):
        version = WHEEL_VERSIONS.get(canonicalize_name(requirement.name))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            unsatisfied_requirements.append(str(requirement))
    assert unsatisfied_requirements == []
