"""Parsing and encoding `sealift.json`."""

import json
from pathlib import Path

import pytest

from sandbox import REPOSITORY_ROOT
from sealift.bundle.manifest import BundleManifest
from tests.support.bundle_projects import raises_error_code, read_members, run_sealift, write_contents

RELEASED_MANIFEST = read_members(REPOSITORY_ROOT / "tests/formats/0.1.0/dev.tar")["sealift.json"]
BUNDLE_PATH = Path("dev.tar")


def test_manifest_of_release_0_1_0_encodes_to_the_same_bytes():
    assert BundleManifest.parse(RELEASED_MANIFEST, BUNDLE_PATH).to_bytes() == RELEASED_MANIFEST


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"null", b"\xff"])
def test_parse_rejects_content_that_is_not_a_json_object(content):
    with raises_error_code("bundle-manifest-invalid"):
        BundleManifest.parse(content, BUNDLE_PATH)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("version", "1"),
        ("contents", None),
        ("contents", ["../dev"]),
        ("contents", ["dev\n"]),
        ("kit", {"platform": "linux/amd64"}),
        ("kit", {"platform": "linux/amd64", "files": {"pip.whl": "sha256:0"}}),
        ("files", {"install.sh": f"sha1:{'0' * 40}"}),
        ("images", [["example.com/app:1"]]),
        ("blobs", {"example.com/app": [1]}),
        ("elsewhere", []),
        ("unknown", True),
    ],
)
def test_parse_rejects_invalid_key(key, value):
    content = json.dumps(json.loads(RELEASED_MANIFEST) | {key: value}).encode()
    with raises_error_code("bundle-manifest-invalid") as raised:
        BundleManifest.parse(content, BUNDLE_PATH)
    assert f'"{key}"' in raised.value.message


def test_new_bundle_has_only_keys_and_format_that_release_0_1_0_accepts(fake_releases):
    """An installed 0.1.0 parses `sealift.json` strictly before it starts the new bundle's kit."""
    write_contents({"example.com/app:1": [b"layer"]})
    run_sealift("bundle")
    new_manifest = json.loads(read_members("prod.tar")["sealift.json"])
    released_manifest = json.loads(RELEASED_MANIFEST)
    assert new_manifest.keys() == released_manifest.keys()
    assert new_manifest["version"] == released_manifest["version"]
    assert new_manifest["kit"].keys() == {"platform", "files"}
    assert "install.sh" in new_manifest["files"]
