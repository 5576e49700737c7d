"""The import checks in docs/bundles.md: skopeo, openssl and cosign read a bundle and its signature."""

import json
import os

import pytest

from sandbox import tools
from tests.support.manual import run_manual_example

IMAGE = "ghcr.io/example/bundled:1"


@pytest.fixture(scope="module")
def bundled_project(project, fake_upstream):
    """A project that has a signed `dev.tar`, and skopeo and cosign on its PATH."""
    fake_upstream.publish_image(IMAGE, [50_000, 20_000])
    contents_directory = project.write_contents("dev", {"knative": False, "images": [IMAGE]})
    for manifest_path in (contents_directory / "workloads").iterdir():
        manifest_path.unlink()
    run_manual_example(project, "bundles", "openssl genpkey")
    project.run_sealift("bundle", "-s", "dev", "--no-kit", "--sign", project.directory / "home/bundles.key")
    tool_directories = [str(tools.get_tool_path(name).parent) for name in ("skopeo", "cosign")]
    project.env["PATH"] = os.pathsep.join([project.env["PATH"], *tool_directories])
    return project


def test_skopeo_copies_image_from_bundle(bundled_project):
    run_manual_example(bundled_project, "bundles", "skopeo", image=IMAGE)
    (index_entry,) = json.loads((bundled_project.path / "scan/index.json").read_text())["manifests"]
    assert index_entry["digest"] in (bundled_project.path / "stacks/dev/lock.yaml").read_text()
    assert len(list(bundled_project.path.glob("scan/blobs/sha256/*"))) == 4  # The manifest, the config and two layers.


@pytest.mark.parametrize("command", ["openssl dgst", "cosign verify-blob", "sealift verify"])
def test_detached_signature_is_accepted_until_checksum_file_changes(bundled_project, command):
    run_manual_example(bundled_project, "bundles", command)
    checksums_path = bundled_project.path / "dev.tar.sha256"
    signed_checksums = checksums_path.read_text()
    checksums_path.write_text(signed_checksums.splitlines(keepends=True)[0])
    try:
        run_manual_example(bundled_project, "bundles", command, expects_failure=True)
    finally:
        checksums_path.write_text(signed_checksums)
