"""Pinning images, and selecting platforms."""

import dataclasses
import json

import pytest

from sealift import oci
from sealift.core.errors import SealiftError
from tests.support.images import build_index, compute_sha256, create_random_image, create_random_index, write_layout

APP = oci.Reference.parse("gcr.io/app:1")
PLATFORMS = ("linux/amd64", "linux/arm64/v8", "linux/arm/v6", "linux/arm/v7")


@pytest.fixture
def create_store(tmp_path):
    def create(image, omitted_digests=()):
        return oci.open_archive(write_layout(tmp_path / "app.tar", {str(APP): image}, omitted_digests))

    return create


@pytest.mark.parametrize("requested", [None, PLATFORMS])
def test_selecting_all_platforms_keeps_the_upstream_index(create_store, requested):
    index = create_random_index(1, PLATFORMS, attested=True)
    pin = oci.resolve_image(create_store(index), APP, requested)
    assert pin.upstream == index.digest
    assert pin.digest == index.digest
    assert pin.platforms == PLATFORMS
    assert pin.blobs == {digest: len(content) for digest, content in index.blobs.items()}
    assert json.loads(json.dumps(dataclasses.asdict(pin)))["source"] == str(APP)


@pytest.mark.parametrize(("platform", "child_index"), [("linux/amd64", 0), ("linux/arm64", 1), ("linux/arm/v7", 3)])
def test_selecting_one_platform_pins_its_manifest(create_store, platform, child_index):
    index = create_random_index(1, PLATFORMS)
    expected_child = index.children[child_index]
    pin = oci.resolve_image(create_store(index), APP, [platform])
    assert pin.upstream == index.digest
    assert pin.digest == expected_child.digest
    assert pin.blobs.keys() == expected_child.blobs.keys()


def test_filtered_index_has_the_encoding_that_existing_locks_pin(create_store):
    index = create_random_index(1, PLATFORMS)
    entries = [child.to_index_entry() for child in index.children[:2]]
    document = {"schemaVersion": 2, "mediaType": index.media_type, "manifests": entries}
    expected = json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
    store = create_store(index)
    pin = oci.resolve_image(store, APP, ["linux/arm64", "linux/amd64"])
    assert pin.digest == compute_sha256(expected)
    assert oci.get_pinned_manifests(store, pin)[-1].raw == expected


@pytest.mark.parametrize("image", [create_random_image(1), create_random_index(1, ["linux/amd64"], attested=True)])
@pytest.mark.parametrize("platform", ["linux/arm64", "linux/amd", "unknown/unknown"])
def test_missing_platform_is_reported_and_attestations_are_not_platforms(create_store, image, platform):
    with pytest.raises(SealiftError, match=f" {platform}, only linux/amd64\n") as caught:
        oci.resolve_image(create_store(image), APP, ["linux/amd64", platform])
    assert caught.value.code == "platform-not-found"


@pytest.mark.parametrize("has_unsaved_manifest", [False, True])
def test_partially_saved_index_resolves_to_the_saved_platforms(create_store, has_unsaved_manifest):
    index = create_random_index(1)
    saved_child, unsaved_child = index.children
    omitted_digests = set(unsaved_child.blobs)
    if has_unsaved_manifest:
        omitted_digests.remove(unsaved_child.digest)
    store = create_store(index, omitted_digests)
    assert oci.resolve_image(store, APP).digest == saved_child.digest
    with pytest.raises(SealiftError, match="linux/arm64") as caught:
        oci.resolve_image(store, APP, ["linux/arm64"])
    assert caught.value.code == "platform-not-found"


def test_deeply_nested_indexes_are_rejected(create_store):
    image = create_random_image(1)
    for _ in range(12):
        image = build_index([image])
    with pytest.raises(oci.CorruptContentError, match="8 levels") as caught:
        oci.resolve_image(create_store(image), APP)
    assert caught.value.code == "index-too-large"


def test_repeated_children_are_visited_once(create_store):
    image = create_random_image(1)
    for _ in range(7):
        image = build_index([image] * 100)
    assert oci.resolve_image(create_store(image), APP, ["linux/amd64"]).digest == image.digest
