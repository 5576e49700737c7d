"""Reading images from bundles."""

from dataclasses import replace
from pathlib import Path

from sealift import oci
from sealift.bundle.store import open_bundles
from sealift.project.contents_directory import ContentsDirectory
from tests.support.bundle_projects import create_random_bytes, raises_error_code, run_sealift, write_contents
from tests.support.images import compute_sha256

APP_IMAGE = "example.com/app:1"
WEB_IMAGE = "example.com/web:1"


def read_layer(store, image, layer):
    descriptor = oci.Descriptor("", compute_sha256(layer), len(layer))
    return b"".join(store.read_blob(oci.Reference.parse(image), descriptor))


def test_find_unlisted_pins_compares_source_and_digest():
    write_contents({APP_IMAGE: [b"layer"]})
    run_sealift("bundle", "--no-kit")
    listed_pin = ContentsDirectory.load(Path.cwd(), "prod").lock.pins[APP_IMAGE]
    pins = [listed_pin, replace(listed_pin, digest=compute_sha256(b"other")), replace(listed_pin, source=WEB_IMAGE)]
    findings = open_bundles(Path("prod.tar")).find_unlisted_pins(pins)
    assert [finding.location for finding in findings] == [APP_IMAGE, WEB_IMAGE]
    assert {finding.code for finding in findings} == {"pin-not-in-signed-bundle"}


def test_open_bundles_reads_every_bundle_in_directory():
    large_layer = create_random_bytes(1, 1_500_000)
    write_contents({APP_IMAGE: [large_layer]})
    run_sealift("bundle", "--no-kit", "-o", "bundles/a.tar", "--split", "1M")
    write_contents({WEB_IMAGE: [b"web"]}, "edge")
    run_sealift("bundle", "--no-kit", "-s", "edge", "-o", "bundles/b.tar")
    store = open_bundles(Path("bundles"))
    assert read_layer(store, APP_IMAGE, large_layer) == large_layer
    assert read_layer(store, WEB_IMAGE, b"web") == b"web"


def test_open_bundles_rejects_directory_without_bundle():
    with raises_error_code("bundle-directory-empty"):
        open_bundles(Path())
