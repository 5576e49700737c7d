"""Writing archives."""

import errno
import os
import tarfile

import pytest

from sealift import oci
from sealift.core.errors import SealiftError
from tests.support.images import (
    build_referrer,
    compute_sha256,
    create_random_image,
    create_random_index,
    create_random_layer,
    write_layout,
)

BASE_LAYER = create_random_layer("base")
FIRST_IMAGE = create_random_image(1, base_layers=[BASE_LAYER])
INDEX = create_random_index(3, attested=True)
IMAGES = {
    "gcr.io/a:1": FIRST_IMAGE,
    "gcr.io/b:1": create_random_image(2, base_layers=[BASE_LAYER]),
    f"gcr.io/c:1@{INDEX.digest}": INDEX,
    None: build_referrer(FIRST_IMAGE),
}


@pytest.fixture
def source(tmp_path):
    return oci.open_archive(write_layout(tmp_path / "source", IMAGES))


@pytest.fixture
def pins(source):
    return [oci.resolve_image(source, image, ["linux/amd64"]) for image in source.list_images()]


def resolve_all_images(archive):
    return [oci.resolve_image(archive, image) for image in archive.list_images()]


def test_archive_round_trips_pins_and_files(pins, source, tmp_path):
    long_name = "kit/" + "long" * 40
    (tmp_path / "tool").write_bytes(b"tool")
    (path,) = oci.write_archive(
        tmp_path / "out.tar", pins, source, {"install.sh": b"true", long_name: tmp_path / "tool"}
    )
    assert pins[0].attachments
    with oci.open_archive(path) as archive:
        assert resolve_all_images(archive) == pins
        assert archive.files[long_name].read() == b"tool"
    with tarfile.open(path) as tar:
        entries = tar.getmembers()
    assert [entry.name for entry in entries[:3]] == ["install.sh", "kit", long_name]
    assert [entry.mode for entry in entries[:3]] == [0o755, 0o755, 0o644]
    assert [entry.name for entry in entries if entry.isdir()] == ["kit", "blobs", "blobs/sha256"]


def test_output_is_independent_of_pin_order_splitting_and_stale_files(pins, source, tmp_path):
    ((single_path, single_digest),) = oci.write_archive(tmp_path / "single.tar", pins, source).items()
    (tmp_path / "out.tar.001.partial").write_bytes(b"junk" * 99_999)
    (tmp_path / "out.tar.077").write_bytes(b"a part of an older bundle")
    digests_by_part = oci.write_archive(tmp_path / "out.tar", reversed(pins), source, part_size=9999)
    assert sorted(tmp_path.glob("out*")) == list(digests_by_part)
    assert {part: compute_sha256(part.read_bytes()) for part in digests_by_part} == digests_by_part
    assert compute_sha256(single_path.read_bytes()) == single_digest
    assert compute_sha256(b"".join(part.read_bytes() for part in digests_by_part)) == single_digest


def test_images_stay_listed_when_blobs_are_omitted(pins, source, tmp_path):
    (path,) = oci.write_archive(tmp_path / "out.tar", pins, source, omit={*pin.blobs for pin in pins})
    with oci.open_archive(path) as archive:
        assert [pin.blobs for pin in resolve_all_images(archive)] == [pin.blobs for pin in pins]
        assert oci.get_blob_path(compute_sha256(BASE_LAYER)) not in archive.files


def test_full_disk_keeps_the_previous_archive(pins, source, tmp_path, monkeypatch):
    def raise_disk_full(_file_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "out.tar"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(SealiftError, match=r"out\.tar: .*No space") as caught:
        oci.write_archive(path, pins, source)
    assert caught.value.code == "archive-write-failed"
    assert path.read_bytes() == b"old"


@pytest.mark.stress
def test_member_can_exceed_8_gb(pins, source, tmp_path):
    with (tmp_path / "huge").open("wb") as sparse_file:
        sparse_file.seek(9 << 30)
        sparse_file.write(b"end")
    (path,) = oci.write_archive(tmp_path / "out.tar", pins, source, {"huge": tmp_path / "huge"})
    with oci.open_archive(path) as archive:
        assert archive.files["huge"].read(9 << 30) == b"end"
        assert resolve_all_images(archive) == pins
        for pin in pins:
            for digest in pin.blobs:
                assert compute_sha256(archive.files[oci.get_blob_path(digest)].read()) == digest
    path.unlink()
