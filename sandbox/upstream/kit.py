"""Publishes the kit's programs on the fake upstream, under the paths of their real releases.

Pulumi and its plugin are the sandbox's own builds. The Python from conda-forge replaces python-build-standalone.
"""

import fcntl
import hashlib
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from sandbox import tools
from sandbox.upstream.server import FakeUpstream

_PYTHON_VERSION = "3.15.3"
_PYTHON_BUILD = "20261215"
_LANGUAGE_HOST_FILES = ("pulumi-language-python", "pulumi-language-python-exec", "pulumi-resource-pulumi-python")
_EXCLUDED_NAMES = {"__pycache__", "include", "share", "conda-meta", "idlelib", "tkinter", "site-packages", "ensurepip"}


class _ReleaseAsset(NamedTuple):
    url_directory: str
    archive_name: str
    checksum_file_name: str
    programs: dict[str, Path]  # By their path in the archive. Empty for Python, which is a whole directory tree.


def publish_kit(fake_upstream: FakeUpstream) -> dict[str, str]:
    """Publish Python, Pulumi and its plugin for linux/amd64. Return the keys to add to the contents' `sources`."""
    for asset in _list_release_assets():
        archive = _get_cached_archive(asset).read_bytes()
        checksum_line = f"{hashlib.sha256(archive).hexdigest()}  {asset.archive_name}\n"
        fake_upstream.publish_file(f"{asset.url_directory}/{asset.archive_name}", archive)
        fake_upstream.publish_file(f"{asset.url_directory}/{asset.checksum_file_name}", checksum_line.encode())
    return {"python": f"{fake_upstream.url}/python", "pulumi": f"{fake_upstream.url}/pulumi"}


def _list_release_assets() -> list[_ReleaseAsset]:
    language_host_directory = tools.get_tool_path("pulumi-language-python").parent
    language_host_programs = {f"pulumi/{name}": language_host_directory / name for name in _LANGUAGE_HOST_FILES}
    return [
        _ReleaseAsset(
            f"python/{_PYTHON_BUILD}",
            f"cpython-{_PYTHON_VERSION}+{_PYTHON_BUILD}-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz",
            "SHA256SUMS",
            {},
        ),
        _ReleaseAsset(
            f"pulumi/pulumi/releases/download/v{tools.PULUMI_VERSION}",
            f"pulumi-v{tools.PULUMI_VERSION}-linux-x64.tar.gz",
            f"pulumi-{tools.PULUMI_VERSION}-checksums.txt",
            {"pulumi/pulumi": tools.get_tool_path("pulumi"), **language_host_programs},
        ),
        _ReleaseAsset(
            f"pulumi/pulumi-kubernetes/releases/download/v{tools.PROVIDER_VERSION}",
            f"pulumi-resource-kubernetes-v{tools.PROVIDER_VERSION}-linux-amd64.tar.gz",
            f"pulumi-kubernetes_{tools.PROVIDER_VERSION}_checksums.txt",
            {"pulumi-resource-kubernetes": tools.get_tool_path("pulumi-resource-kubernetes")},
        ),
    ]


def _get_cached_archive(asset: _ReleaseAsset) -> Path:
    """Return the path of the archive for `asset`. Build it first if it is not in the cache."""
    cache_directory = tools.CACHE_DIRECTORY / "kit"
    cache_directory.mkdir(exist_ok=True)
    programs_hash = hashlib.sha256(repr(asset.programs).encode()).hexdigest()
    archive_path = cache_directory / f"{programs_hash[:12]}-{asset.archive_name}"
    with (cache_directory / "lock").open("w") as lock_stream:
        fcntl.flock(lock_stream, fcntl.LOCK_EX)
        if not archive_path.exists():
            with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
                _build_archive(asset, Path(temporary_directory)).replace(archive_path)
    return archive_path


def _build_archive(asset: _ReleaseAsset, output_directory: Path) -> Path:
    members = asset.programs
    if not members:
        members = {"python": output_directory / "python"}
        tools.CondaRecipe("python", "3.15.*").install(members["python"])
    archive_path = output_directory / asset.archive_name
    with tarfile.open(archive_path, "w:gz", compresslevel=1, dereference=bool(asset.programs)) as archive:
        for member_name, source_path in members.items():
            archive.add(source_path, member_name, filter=_filter_member)
    return archive_path


def _filter_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if Path(member.name).name in _EXCLUDED_NAMES else member
