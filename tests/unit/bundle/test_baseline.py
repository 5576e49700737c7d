"""Incremental bundles (`--since`)."""

import shutil
from pathlib import Path

import pytest

from sealift import oci
from sealift.bundle.store import open_bundles
from sealift.supply import add_missing_bundle_hint
from tests.support.bundle_projects import (
    create_random_bytes,
    raises_error_code,
    read_members,
    run_sealift,
    write_contents,
)
from tests.support.images import compute_sha256

APP_IMAGE = "example.com/app:1"
WEB_IMAGE = "example.com/web:1"
BASE_LAYER, LAYER_1, LAYER_2, LAYER_3 = (create_random_bytes(seed, 700_000) for seed in range(4))


def update_contents(layers_by_image):
    write_contents(layers_by_image)
    run_sealift("lock")


def find_layers(bundle_path):
    return {BASE_LAYER, LAYER_1, LAYER_2, LAYER_3}.intersection(read_members(bundle_path).values())


@pytest.fixture
def third_bundle(tmp_path):
    """The last of three chained bundles that each add one layer. The other two are in the current directory."""
    write_contents({APP_IMAGE: [BASE_LAYER]})
    run_sealift("bundle", "--no-kit", "-o", "one.tar")
    update_contents({APP_IMAGE: [BASE_LAYER], WEB_IMAGE: [LAYER_1]})
    run_sealift("bundle", "--no-kit", "-o", "two.tar", "--since", "one.tar")
    update_contents({APP_IMAGE: [BASE_LAYER], WEB_IMAGE: [LAYER_1], "example.com/db:1": [LAYER_2]})
    run_sealift("bundle", "--no-kit", "-o", tmp_path / "three.tar", "--since", "two.tar")
    return tmp_path / "three.tar"


@pytest.mark.parametrize("baseline_name", ["one.tar", "copied-lock"])
def test_since_omits_blobs_and_kit_files_of_baseline(fake_releases, baseline_name):
    write_contents({APP_IMAGE: [BASE_LAYER, LAYER_1]})
    run_sealift("bundle", "-o", "one.tar")
    shutil.copy("stacks/prod/lock.yaml", "copied-lock")
    update_contents({"example.com/app:2": [BASE_LAYER, LAYER_2]})
    run_sealift("bundle", "-o", "two.tar", "--since", baseline_name)
    assert find_layers("two.tar") == {LAYER_2}
    assert Path("two.tar").stat().st_size < len(LAYER_2) + 40_000
    assert baseline_name in run_sealift("verify", "two.tar")


def test_since_includes_blob_whose_repository_is_no_longer_used():
    write_contents({APP_IMAGE: [BASE_LAYER]})
    run_sealift("bundle", "--no-kit", "-o", "one.tar")
    update_contents({WEB_IMAGE: [BASE_LAYER]})
    run_sealift("bundle", "--no-kit", "-o", "two.tar", "--since", "one.tar")
    assert find_layers("two.tar") == {BASE_LAYER}


def test_since_rejects_directory():
    write_contents({APP_IMAGE: [b"layer"]})
    with raises_error_code("bundle-is-directory"):
        run_sealift("bundle", "--no-kit", "--since", ".")


def test_chained_bundle_names_the_base_that_contains_each_blob(third_bundle):
    assert find_layers(third_bundle) == {LAYER_2}
    store = open_bundles(third_bundle)
    assert store.get_missing_content_hint([compute_sha256(BASE_LAYER)]).startswith("Copy one.tar,")
    assert store.get_missing_content_hint([compute_sha256(LAYER_1)]).startswith("Copy two.tar,")
    assert store.get_missing_content_hint([compute_sha256(LAYER_3)]) == ""


@pytest.mark.parametrize(
    ("missing_layer", "expected_hint_prefix"),
    [(LAYER_1, "Copy two.tar,"), (LAYER_3, "Original.")],
    ids=["omitted", "unknown"],
)
def test_missing_content_error_names_base_bundle_only_for_omitted_blob(
    third_bundle, missing_layer, expected_hint_prefix
):
    error = oci.MissingContentError(WEB_IMAGE, "a blob is missing", "Original.", code="test-missing")
    error.missing_digests = frozenset({compute_sha256(missing_layer)})
    with raises_error_code("test-missing"), add_missing_bundle_hint(open_bundles(third_bundle)):
        raise error
    assert error.findings[0].hint.startswith(expected_hint_prefix)


def test_open_bundles_reads_omitted_blob_from_base_in_same_directory(third_bundle):
    image = oci.Reference.parse(APP_IMAGE)
    descriptor = oci.Descriptor("", compute_sha256(BASE_LAYER), len(BASE_LAYER))
    assert open_bundles(third_bundle).is_missing(image, descriptor)

    shutil.copy("one.tar", third_bundle.parent)
    third_bundle.with_name("unrelated.tar").write_text("not a bundle")
    assert b"".join(open_bundles(third_bundle).read_blob(image, descriptor)) == BASE_LAYER
