"""Resolving images in a registry, and downloading them into an archive."""

import threading
from dataclasses import replace
from functools import partial

import pytest

from sealift import oci
from sealift.core.errors import SealiftError
from tests.support.fault_proxy import Response
from tests.support.images import (
    OCI_MEDIA_TYPES,
    build_image,
    build_index,
    compute_sha256,
    create_random_image,
    create_random_layer,
)

LARGE_LAYER = create_random_layer("large", 5_000_000)
IMAGE = create_random_image(1, base_layers=[LARGE_LAYER])
APP = oci.Reference.parse("gcr.io/app:1")
GET_LAYER = f"^GET .*/blobs/{compute_sha256(LARGE_LAYER)}"


@pytest.fixture
def write_archive(upstream):
    """`oci.write_archive` for `IMAGE` in the registry, with all arguments but the path."""
    source = upstream.publish_images({str(APP): IMAGE})
    pins = [oci.resolve_image(source, APP)]
    return partial(oci.write_archive, pins=pins, source=source, files={"install.sh": b"true"})


@pytest.fixture
def expected_digest(write_archive, proxy, tmp_path):
    """The digest of the archive after a download without faults."""
    (digest,) = write_archive(tmp_path / "expected.tar").values()
    proxy.requests.clear()
    return digest


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.tar"


def truncate_response(request):
    return replace(request.forward(), truncate_after=2_000_000)


def list_download_kinds(proxy):
    return ["range" if "Range" in request.headers else "full" for request in proxy.find_requests(GET_LAYER)]


def test_interrupted_download_resumes_with_a_range_request(write_archive, expected_digest, output_path, proxy):
    proxy.add_rule(GET_LAYER, truncate_response, max_count=2)
    assert write_archive(output_path) == {output_path: expected_digest}
    assert list_download_kinds(proxy) == ["full", "range", "range"]


def test_download_resumes_when_the_server_ignores_ranges(write_archive, expected_digest, output_path, proxy):
    def remove_range_header(request):
        del request.headers["Range"]

    proxy.add_rule(GET_LAYER, truncate_response, max_count=1)
    proxy.add_rule(GET_LAYER, remove_range_header)
    assert write_archive(output_path) == {output_path: expected_digest}


@pytest.mark.parametrize(("is_corrupted", "expected_kinds"), [(False, ["range"]), (True, ["range", "full"])])
def test_rerun_keeps_partial_output_only_if_it_verifies(
    write_archive, expected_digest, output_path, proxy, tmp_path, is_corrupted, expected_kinds
):
    stop = threading.Event()

    def cancel_and_block(_request):
        stop.set()
        return proxy.block_until_stopped()

    proxy.add_rule(GET_LAYER, truncate_response, max_count=1)
    proxy.add_rule(GET_LAYER, cancel_and_block, max_count=1)
    with pytest.raises(oci.TransferCancelledError):
        write_archive(output_path, stop=stop)
    assert [path.name for path in tmp_path.glob("out*")] == ["out.tar.partial"]
    if is_corrupted:
        with (tmp_path / "out.tar.partial").open("r+b") as partial_file:
            partial_file.seek(1_000_000)
            partial_file.write(b"damage")

    proxy.requests.clear()
    assert write_archive(output_path) == {output_path: expected_digest}
    assert compute_sha256(output_path.read_bytes()) == expected_digest
    assert list_download_kinds(proxy) == expected_kinds


@pytest.mark.parametrize(
    "body", [LARGE_LAYER[:-1] + b"?", LARGE_LAYER[:-1], LARGE_LAYER + b"?"], ids=["changed", "short", "long"]
)
def test_corrupt_blob_leaves_no_archive_and_a_rerun_succeeds(write_archive, expected_digest, output_path, proxy, body):
    proxy.add_rule(GET_LAYER, Response(200, body), max_count=1)
    with pytest.raises(oci.CorruptContentError, match=compute_sha256(LARGE_LAYER)):
        write_archive(output_path)
    assert not output_path.exists()
    assert write_archive(output_path) == {output_path: expected_digest}


@pytest.mark.parametrize(
    ("body", "expected_code"),
    [(IMAGE.raw + b" ", "manifest-digest-mismatch"), (bytes(5 << 20), "manifest-too-large")],
    ids=["changed", "huge"],
)
def test_manifest_from_a_registry_is_verified(upstream, proxy, body, expected_code):
    proxy.add_rule("/manifests/", Response(200, body))
    with pytest.raises(oci.CorruptContentError) as caught:
        oci.resolve_image(upstream.create_source_client(), APP.with_digest(IMAGE.digest))
    assert caught.value.code == expected_code


def test_unknown_image_is_reported_with_its_name(upstream):
    with pytest.raises(oci.NotFoundError, match=r"app:1: .*HTTP 404"):
        oci.resolve_image(upstream.create_source_client(), APP)


def test_foreign_layer_is_rejected_only_if_its_platform_is_selected(upstream, proxy):
    media_types = OCI_MEDIA_TYPES | {"layer": "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"}
    windows_image = build_image([b"w"], "windows/amd64", media_types, {"urls": ["https://layers.example.com/w"]})
    source = upstream.publish_images({"gcr.io/app:linux": IMAGE})
    proxy.add_rule("^GET .*/manifests/1$", Response(200, build_index([IMAGE, windows_image]).raw))
    proxy.add_rule(f"^GET .*/manifests/{windows_image.digest}", Response(200, windows_image.raw))
    assert oci.resolve_image(source, APP, ["linux/amd64"]).digest == IMAGE.digest
    assert proxy.find_requests(windows_image.digest) == []
    with pytest.raises(SealiftError, match=f"{APP}: .*{compute_sha256(b'w')}") as caught:
        oci.resolve_image(source, APP)
    assert caught.value.code == "foreign-layer"


def test_in_house_image_is_never_requested_from_a_registry(upstream, proxy, output_path):
    in_house_image = oci.Reference.parse("gcr.io/own:1")
    archive = oci.open_archive(upstream.write_layout({None: create_random_image(7)}), in_house_image)
    router = oci.ImageSourceRouter([archive], [upstream.publish_images({str(APP): IMAGE})])
    pins = [oci.resolve_image(router, image) for image in (APP, in_house_image)]
    oci.write_archive(output_path, pins, router)
    assert oci.open_archive(output_path).list_images() == [APP, in_house_image]
    assert proxy.find_requests("/own/") == []


def test_image_missing_from_its_archive_does_not_fall_back_to_a_registry(upstream):
    layout = upstream.write_layout({"gcr.io/a:1": create_random_image(7), "gcr.io/b:1": create_random_image(8)})
    router = oci.ImageSourceRouter([oci.open_archive(layout, APP)], [upstream.publish_images({str(APP): IMAGE})])
    with pytest.raises(oci.NotFoundError, match=str(APP)) as caught:
        oci.resolve_image(router, APP)
    assert caught.value.code == "image-not-found"


def test_content_check_sends_no_request_for_a_registry_source(upstream, target, proxy):
    source = upstream.publish_images({str(APP): IMAGE})
    pins = [oci.resolve_image(source, APP)]
    proxy.requests.clear()
    target.check_content_available(pins, oci.ImageSourceRouter([], [source]))
    assert proxy.requests == []
