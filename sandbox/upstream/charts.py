"""Packages Helm charts, and writes them into a registry's storage directory as `helm push` stores them."""

import gzip
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sandbox.upstream.images import RepositoryWriter, build_tar_archive


class ChartWriter(RepositoryWriter):
    """Writes the OCI repository of one chart."""

    def __init__(self, storage_directory: Path, repository: str) -> None:
        super().__init__(storage_directory, repository, use_docker_media_types=False)

    def write_chart(self, archive: bytes) -> None:
        """Write `archive`, and move the tag of its version to it."""
        metadata = read_chart_metadata(archive)
        config = self._write_blob("_layers", "application/vnd.cncf.helm.config.v1+json", json.dumps(metadata).encode())
        layer = self._write_blob("_layers", "application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)
        digest = self._write_manifest(self._media_types.manifest, config=config, layers=[layer])["digest"]
        tag = metadata["version"].replace("+", "_")
        self._write_link(f"_manifests/tags/{tag}/index/{digest.replace(':', '/')}", digest)
        self._write_link(f"_manifests/tags/{tag}/current", digest)


def package_chart(name: str, version: str, files: Mapping[str, str]) -> bytes:
    """Return the archive of a chart with a minimal `Chart.yaml`, and `files` by their path in the chart."""
    all_files = {"Chart.yaml": yaml.safe_dump({"apiVersion": "v2", "name": name, "version": version}), **files}
    members = {f"{name}/{path}": text.encode() for path, text in all_files.items()}
    return gzip.compress(build_tar_archive(members), mtime=0)


def read_chart_metadata(archive: bytes) -> dict[str, Any]:
    """Return the `Chart.yaml` of the chart `archive`."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar_file:
        member = next(member for member in tar_file if member.name.split("/")[1:] == ["Chart.yaml"])
        return dict(yaml.safe_load(tar_file.extractfile(member) or b""))
