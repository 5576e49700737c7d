"""The embedded signature covers the bundle without any sidecar file."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from sandbox import REPOSITORY_ROOT
from sealift.bundle.store import open_bundles
from sealift.bundle.verifier import verify_bundle
from sealift.core.errors import SealiftError
from tests.support.bundle_projects import (
    create_key_pair,
    raises_error_code,
    read_members,
    remove_sidecar_files,
    repack_bundle,
    run_sealift,
    write_contents,
)
from tests.support.images import build_image, write_layout

APP_IMAGE = "example.com/app:1"
BUNDLE_PATH = Path("prod.tar")
RELEASE_DIRECTORY = REPOSITORY_ROOT / "tests/formats/0.1.0"


@pytest.fixture
def public_key():
    """Write a signed bundle of one image and its cosign signature, with no sidecar file. Return the public key."""
    private_key, public_key = create_key_pair("signing")
    write_contents({APP_IMAGE: [b"layer"]})
    signature_tag = build_image([b"layer"]).digest.replace(":", "-") + ".sig"
    images = {APP_IMAGE: build_image([b"layer"]), f"example.com/app:{signature_tag}": build_image([b"signature"])}
    write_layout(Path("stacks/prod/layout"), images)
    run_sealift("bundle", "--no-kit", "--sign", private_key)
    remove_sidecar_files(BUNDLE_PATH)
    return public_key


def find_accepted_offsets(offsets, public_key):
    """Flip one bit at each offset in turn, and return the offsets at which `verify` still passes."""
    verify_bundle(BUNDLE_PATH, public_key)
    original_content = BUNDLE_PATH.read_bytes()
    accepted_offsets = []
    for offset in offsets:
        corrupt_content = bytearray(original_content)
        corrupt_content[offset] ^= 1
        BUNDLE_PATH.write_bytes(corrupt_content)
        try:
            verify_bundle(BUNDLE_PATH, public_key)
        except SealiftError:
            continue
        accepted_offsets.append(offset)
    return accepted_offsets


def rewrite_index(edit_index):
    index = json.loads(read_members(BUNDLE_PATH)["index.json"])
    edit_index(index)
    repack_bundle(BUNDLE_PATH, {"index.json": json.dumps(index, separators=(",", ":"), sort_keys=True).encode()})


def test_verify_rejects_a_change_to_any_byte_of_the_layout_files(public_key):
    with tarfile.open(BUNDLE_PATH) as archive:
        layout_members = [archive.getmember(name) for name in ("oci-layout", "index.json")]
    offsets = [member.offset_data + index for member in layout_members for index in range(member.size)]
    assert find_accepted_offsets(offsets, public_key) == []


@pytest.mark.parametrize("stride", [29, pytest.param(1, marks=pytest.mark.stress)])
def test_verify_rejects_a_changed_byte_in_headers_members_and_padding(public_key, stride):
    assert find_accepted_offsets(range(0, BUNDLE_PATH.stat().st_size, stride), public_key) == []


def test_verify_rejects_appended_bytes(public_key):
    with BUNDLE_PATH.open("ab") as file:
        file.write(b"appended")
    with raises_error_code("bundle-tar-trailer-corrupt"):
        verify_bundle(BUNDLE_PATH, public_key)


def test_verify_accepts_a_repacked_bundle(public_key):
    rewrite_index(lambda index: None)
    assert verify_bundle(BUNDLE_PATH, public_key).manifest.contents == ["prod"]


INDEX_EDITS = {
    "rename image": lambda index: index["manifests"][0]["annotations"].update({"io.containerd.image.name": "a.test/b"}),
    "add unnamed image": lambda index: index["manifests"].append(index["manifests"][1] | {"annotations": {}}),
    "remove attachment": lambda index: index["manifests"].pop(),
    "retag attachment": lambda index: index["manifests"][1]["annotations"].update(
        {"dev.sealift.tag": f"sha256-{'0' * 64}.sig"}
    ),
    "remove format": lambda index: index.pop("annotations"),
}


@pytest.mark.parametrize("edit_index", INDEX_EDITS.values(), ids=INDEX_EDITS)
def test_trusted_key_rejects_an_edited_index(public_key, edit_index):
    rewrite_index(edit_index)
    with raises_error_code("bundle-index-altered"):
        open_bundles(BUNDLE_PATH, public_key)


def test_signature_of_release_0_1_0_covers_the_index():
    shutil.copy(RELEASE_DIRECTORY / "dev.tar", BUNDLE_PATH)
    verify_bundle(BUNDLE_PATH, RELEASE_DIRECTORY / "bundles.pub")
    rewrite_index(INDEX_EDITS["rename image"])
    with raises_error_code("bundle-index-altered"):
        verify_bundle(BUNDLE_PATH, RELEASE_DIRECTORY / "bundles.pub")
