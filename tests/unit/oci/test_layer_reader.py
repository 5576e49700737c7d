"""Reading files from uncompressed, gzip and zstd layers."""

import gzip
from compression import zstd

import pytest

from sealift import oci
from sealift.oci import layer_reader
from tests.support.images import (
    OCI_MEDIA_TYPES,
    build_attestation,
    build_image,
    build_index,
    build_layer,
    build_tar,
    write_layout,
)

APP = oci.Reference.parse("gcr.io/app:1")
ZSTD_MEDIA_TYPES = OCI_MEDIA_TYPES | {"layer": "application/vnd.oci.image.layer.v1.tar+zstd"}
ZSTD_SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x04\x00\x00\x00data"


@pytest.fixture
def read_files(tmp_path):
    def read(image):
        with oci.open_archive(write_layout(tmp_path / "app.tar", {str(APP): image})) as archive:
            return oci.read_image_files(archive, oci.resolve_image(archive, APP), "/var/run/ko")

    return read


@pytest.fixture(params=["gzip", "zstd"])
def build_compressed_image(request):
    def build(*layer_files):
        tars = [build_tar(files) for files in layer_files]
        if request.param == "zstd":
            return build_image([zstd.compress(tar) for tar in tars], media_types=ZSTD_MEDIA_TYPES)
        return build_image([gzip.compress(tar) for tar in tars])

    return build


def test_later_layers_replace_and_remove_files(read_files):
    first_files = {f"/var/run/ko/{name}": b"old" for name in ("kept", "changed", "gone", "d/hidden", "linked")}
    second_files = {"./var/run/ko/changed": b"new", "var/run/ko/.wh.gone": b"", "var/run/ko/linked": "kept"}
    third_files = {
        "var/run/ko/d/new": b"new",
        "var/run/ko/d/.wh..wh..opq": b"",
        "var/run/kobold": b"",
        "var/run/ko/../x": b"",
    }
    image = build_image([build_layer(first_files), build_tar(second_files), build_layer(third_files)])
    assert read_files(image) == {"changed": b"new", "d/new": b"new", "kept": b"old"}


def test_compressed_layers_are_applied_in_order(read_files, build_compressed_image):
    image = build_compressed_image({"var/run/ko/a": b"1", "var/run/ko/b": b"2"}, {"var/run/ko/.wh.a": b""})
    assert read_files(image) == {"b": b"2"}


def test_zstd_layer_can_have_several_frames_and_skippable_frames(read_files):
    tar = build_tar({"var/run/ko/a": b"1" * 2000})
    frames = [ZSTD_SKIPPABLE_FRAME, zstd.compress(tar[:1000]), zstd.compress(tar[1000:]), ZSTD_SKIPPABLE_FRAME]
    assert read_files(build_image([b"".join(frames)], media_types=ZSTD_MEDIA_TYPES)) == {"a": b"1" * 2000}


@pytest.mark.parametrize(
    "layer",
    [zstd.compress(build_tar({"var/run/ko/a": b"1"}))[:-9], b"\x28\xb5\x2f\xfd" + b"\xff" * 99],
    ids=["truncated", "corrupt"],
)
def test_invalid_zstd_layer_is_rejected(read_files, layer):
    with pytest.raises(oci.CorruptContentError) as caught:
        read_files(build_image([layer], media_types=ZSTD_MEDIA_TYPES))
    assert caught.value.code == "layer-unreadable"


def test_attestation_is_not_read_as_a_file_system(read_files):
    image = build_image([build_layer({"var/run/ko/a": b"1"})])
    assert read_files(build_index([build_attestation(image), image])) == {"a": b"1"}


@pytest.mark.parametrize(
    ("limit_name", "limit_bytes"),
    [("_MAX_RESULT_BYTES", 100_000), ("_MAX_LAYER_BYTES", 100_000), ("_MAX_READ_BYTES", 50_000)],
)
def test_decompressed_content_over_a_limit_is_rejected(
    read_files, build_compressed_image, monkeypatch, limit_name, limit_bytes
):
    image = build_compressed_image({"var/run/ko/a": bytes(60_000), "var/run/ko/b": bytes(60_000)})
    monkeypatch.setattr(layer_reader, limit_name, limit_bytes)
    with pytest.raises(oci.CorruptContentError, match="the limit") as caught:
        read_files(image)
    assert caught.value.code == "layer-unreadable"
