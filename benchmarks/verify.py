"""Compares `sealift verify` with `sha256sum` and `openssl dgst` on one bundle."""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.image_sets import MEGABYTE
from benchmarks.tables import print_table_header, print_table_row
from benchmarks.timing import measure_commands

_SEALIFT_COMMAND = [sys.executable, "-m", "sealift"]
_COMMAND_BY_LABEL = {
    "sha256sum": ["sha256sum"],
    "openssl dgst": ["openssl", "dgst", "-sha256"],
    "sealift verify": [*_SEALIFT_COMMAND, "verify"],
}
_IMAGE = "example.com/big:1"
_LAYER_COUNT = 10
_REPEAT_COUNT = 3


def _create_bundle(project_directory: Path, size_bytes: int) -> Path:
    """Write a project with one image of about `size_bytes`, bundle it, and return the bundle's path."""
    contents_directory = project_directory / "stacks/big"
    blob_directory = contents_directory / "layout/blobs/sha256"
    blob_directory.mkdir(parents=True)

    def write_blob(media_type_suffix: str, content: bytes) -> dict[str, object]:
        hex_digest = hashlib.sha256(content).hexdigest()
        (blob_directory / hex_digest).write_bytes(content)
        media_type = f"application/vnd.oci.image.{media_type_suffix}"
        return {"mediaType": media_type, "digest": f"sha256:{hex_digest}", "size": len(content)}

    layer_megabytes = size_bytes // _LAYER_COUNT // MEGABYTE
    layers = [write_blob("layer.v1.tar", os.urandom(MEGABYTE) * layer_megabytes) for _ in range(_LAYER_COUNT)]
    config = write_blob("config.v1+json", b'{"os": "linux", "architecture": "amd64"}')
    manifest = {"schemaVersion": 2, "config": config, "layers": layers}
    index_entry = write_blob("manifest.v1+json", json.dumps(manifest).encode())
    index_entry["annotations"] = {"org.opencontainers.image.ref.name": _IMAGE}
    (contents_directory / "layout/index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [index_entry]}))

    contents = {"knative": False, "images": [{"image": _IMAGE, "archive": "layout"}]}
    (contents_directory / "contents.yaml").write_text(json.dumps(contents))
    (project_directory / "Pulumi.yaml").write_text("name: benchmark\nruntime: python\n")
    (project_directory / "__main__.py").touch()
    subprocess.run([*_SEALIFT_COMMAND, "bundle", "--no-kit"], cwd=project_directory, check=True, capture_output=True)
    return project_directory / "big.tar"


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its table."""
    parser = argparse.ArgumentParser("python -m benchmarks verify", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    gigabytes = parser.parse_args(arguments).gigabytes
    seconds_by_label: dict[str, list[float]] = {label: [] for label in _COMMAND_BY_LABEL}
    with tempfile.TemporaryDirectory() as directory:
        bundle_path = _create_bundle(Path(directory), int(gigabytes * 1e9))
        os.sync()
        for _ in range(_REPEAT_COUNT):
            for label, command in _COMMAND_BY_LABEL.items():
                measurement = measure_commands([[*command, bundle_path]], os.environ, bundle_path.parent)
                seconds_by_label[label].append(measurement.wall_seconds)

    print(f"A bundle of {gigabytes:g} GB in the page cache, median of {_REPEAT_COUNT} runs, {os.cpu_count()} cores\n")
    median_by_label = {label: statistics.median(seconds) for label, seconds in seconds_by_label.items()}
    print_table_header("Command", "Seconds", "Relative to sha256sum")
    for label, median_seconds in median_by_label.items():
        print_table_row(f"`{label}`", f"{median_seconds:.2f}", f"{median_seconds / median_by_label['sha256sum']:.2f}x")
