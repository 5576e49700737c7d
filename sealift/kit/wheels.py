"""Downloads the wheels of sealift's dependencies for the air-gapped host."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from packaging.utils import parse_wheel_filename

from sealift.core.errors import SealiftError
from sealift.kit.versions import PYTHON_VERSION, WHEEL_VERSIONS

_MIN_GLIBC_MINOR_VERSION = 5  # manylinux1
_MAX_GLIBC_MINOR_VERSION = 28  # RHEL 8
_MAX_ERROR_LENGTH = 1500
_INSTALLED_PIP_COMMAND = (sys.executable, "-m", "pip")


def list_pinned_requirements() -> list[str]:
    """Return a `name==version` requirement for each wheel of the kit but sealift's own."""
    return [f"{name}=={version}" for name, version in WHEEL_VERSIONS.items()]


def format_hashed_requirements(digest_by_wheel_name: Mapping[str, str]) -> list[str]:
    """Return requirements that only the wheels in `digest_by_wheel_name` satisfy."""
    requirements = []
    for wheel_name, digest in digest_by_wheel_name.items():
        distribution, version, _, _ = parse_wheel_filename(wheel_name)
        requirements.append(f"{distribution}=={version} --hash={digest}")
    return requirements


def download_wheels(requirements: Sequence[str], machine: str, index_url: str | None, directory: Path) -> list[Path]:
    """Download one wheel for each of `requirements` into `directory`, and return their paths.

    The wheels are for the kit's Python on Linux `machine`, and no dependency is resolved. They come from `index_url`,
    or from the index that pip is configured with. Raises `SealiftError` if pip fails.
    """
    # pip prefers the earliest platform in the list.
    glibc_versions = range(_MIN_GLIBC_MINOR_VERSION, _MAX_GLIBC_MINOR_VERSION + 1)
    platform_tags = ["manylinux2014", *(f"manylinux_2_{minor_version}" for minor_version in glibc_versions)]
    target_options = [f"--python-version={PYTHON_VERSION}", "--implementation=cp"]
    target_options += [f"--platform={tag}_{machine}" for tag in platform_tags]
    pip_command = _prepare_pinned_pip(index_url, directory / "pip")
    return _run_pip_download(pip_command, requirements, index_url, directory, target_options)


def _prepare_pinned_pip(index_url: str | None, directory: Path) -> Sequence[str]:
    """Return the command that runs the kit's version of pip, downloading it into `directory` if it is not installed.

    Versions of pip expand and rank platform tags differently, so another one could select other wheels.
    """
    pinned_version = WHEEL_VERSIONS["pip"]
    if metadata.version("pip") == pinned_version:
        return _INSTALLED_PIP_COMMAND
    (wheel_path,) = _run_pip_download(_INSTALLED_PIP_COMMAND, [f"pip=={pinned_version}"], index_url, directory)
    return (sys.executable, str(wheel_path / "pip"))  # pip runs from inside its wheel.


def _run_pip_download(
    pip_command: Sequence[str],
    requirements: Sequence[str],
    index_url: str | None,
    directory: Path,
    target_options: Sequence[str] = (),
) -> list[Path]:
    directory.mkdir(exist_ok=True)
    requirements_path = directory / "requirements.txt"
    requirements_path.write_text("\n".join(requirements))
    command = [*pip_command, "download", "--quiet", "--disable-pip-version-check", "--no-input"]
    command += ["--no-deps", "--only-binary=:all:", *target_options]
    command += [f"--dest={directory}", f"--requirement={requirements_path}"]
    if index_url:
        command.append(f"--index-url={index_url}")

    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SealiftError(
            "sources.packageIndex",
            f"pip could not download the kit's wheels:\n{result.stderr.strip()[-_MAX_ERROR_LENGTH:]}",
            "Set sources.packageIndex to an index that has these versions, or pass --no-kit.",
            code="kit-wheel-download-failed",
        )
    return sorted(directory.glob("*.whl"))
