"""Downloading wheels with the real pip, from a package index in a local directory."""

import zipfile
from importlib import metadata

import pytest

from sealift.core.filesystem import compute_file_checksum
from sealift.kit import wheels
from sealift.kit.versions import PYTHON_VERSION
from sealift.kit.wheels import download_wheels, format_hashed_requirements
from tests.support.bundle_projects import raises_error_code

PYTHON_TAG = "cp" + "".join(PYTHON_VERSION.split(".")[:2])

# Records its arguments in place of a download.
FAKE_PIP_MAIN = """
import pathlib, sys
(destination,) = (argument.removeprefix("--dest=") for argument in sys.argv if argument.startswith("--dest="))
pathlib.Path(destination, "from-fake-pip.whl").write_text(" ".join(sys.argv[1:]))
"""


class LocalPackageIndex:
    def __init__(self, directory):
        self._directory = directory
        self.url = directory.as_uri()

    def add_wheel(self, name, version, tag, files=None):
        """Publish a wheel that requires a package which the index does not have, and return its path."""
        project_directory = self._directory / name
        project_directory.mkdir(parents=True, exist_ok=True)
        path = project_directory / f"{name}-{version}-{tag}.whl"
        dist_info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{dist_info}/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
            wheel.writestr(
                f"{dist_info}/METADATA",
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Dist: unpublished\n",
            )
            for member_name, content in (files or {}).items():
                wheel.writestr(member_name, content)
        links = [f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in project_directory.glob("*.whl")]
        (project_directory / "index.html").write_text("\n".join(links))
        return path


@pytest.fixture
def package_index(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    return LocalPackageIndex(tmp_path / "index")


def test_download_selects_wheel_for_kit_host_and_no_dependency(package_index, tmp_path):
    expected_wheel = package_index.add_wheel("native", "1.0", f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_28_aarch64")
    package_index.add_wheel("native", "1.0", f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_34_aarch64")
    package_index.add_wheel("native", "1.0", f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_28_x86_64")
    package_index.add_wheel("native", "1.0", "cp312-cp312-manylinux_2_28_aarch64")
    paths = download_wheels(["native==1.0"], "aarch64", package_index.url, tmp_path)
    assert [path.name for path in paths] == [expected_wheel.name]


def test_download_rejects_wheel_that_differs_from_pinned_digest(package_index, tmp_path):
    wheel_path = package_index.add_wheel("pure", "1.0", "py3-none-any")
    pinned_digest = compute_file_checksum(wheel_path)
    package_index.add_wheel("pure", "1.0", "py3-none-any", {"pure.py": "replaced"})
    requirements = format_hashed_requirements({wheel_path.name: pinned_digest})
    with raises_error_code("kit-wheel-download-failed") as raised:
        download_wheels(requirements, "x86_64", package_index.url, tmp_path)
    assert pinned_digest.removeprefix("sha256:") in raised.value.message


def test_download_runs_pinned_pip_if_another_version_is_installed(package_index, tmp_path, monkeypatch):
    pinned_version = f"{metadata.version('pip')}.1"
    monkeypatch.setattr(wheels, "WHEEL_VERSIONS", {"pip": pinned_version})
    package_index.add_wheel("pip", pinned_version, "py3-none-any", {"pip/__main__.py": FAKE_PIP_MAIN})
    (path,) = download_wheels(["pure==1.0"], "x86_64", package_index.url, tmp_path)
    assert path.name == "from-fake-pip.whl"
    assert f"--python-version={PYTHON_VERSION}" in path.read_text()
