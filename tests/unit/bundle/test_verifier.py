"""`sealift verify` detects damage, and names the parts to transfer again."""

import json
import shutil
from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.core.filesystem import format_checksums
from tests.support.bundle_projects import (
    create_random_bytes,
    flip_byte,
    list_locations,
    raises_error_code,
    read_members,
    remove_sidecar_files,
    repack_bundle,
    run_sealift,
    write_contents,
)
from tests.support.images import compute_sha256

LAYERS = [create_random_bytes(seed, 900_000) for seed in range(4)]


def create_bundle(*options):
    write_contents({"example.com/app:1": LAYERS})
    run_sealift("bundle", "--no-kit", *options)


def truncate_part(part):
    part.write_bytes(part.read_bytes()[:1000])


def corrupt_part(part):
    flip_byte(part, part.read_bytes()[300_000:])


@pytest.mark.parametrize("name", ["prod.tar", "prod.tar.001", "prod.tar.003"])
def test_verify_accepts_name_of_any_part(name):
    create_bundle("--split", "1M")
    assert "prod.tar is intact: prod, 1 image" in run_sealift("verify", name)


@pytest.mark.parametrize("part_name", ["prod.tar.001", "prod.tar.002", "prod.tar.004"])
@pytest.mark.parametrize("damage_part", [Path.unlink, truncate_part, corrupt_part])
def test_verify_names_only_the_damaged_part(part_name, damage_part):
    create_bundle("--split", "1M")
    damage_part(Path(part_name))
    with pytest.raises(SealiftError) as raised:
        run_sealift("verify", "prod.tar.003")
    assert list_locations(raised.value) == [part_name]


def test_verify_reports_correct_names_of_swapped_parts():
    create_bundle("--split", "1M")
    for old_suffix, new_suffix in (("002", "tmp"), ("003", "002"), ("tmp", "003")):
        Path(f"prod.tar.{old_suffix}").rename(f"prod.tar.{new_suffix}")
    with raises_error_code("bundle-part-swapped") as raised:
        run_sealift("verify", "prod.tar.001")
    assert list_locations(raised.value) == ["prod.tar.002", "prod.tar.003"]
    assert "prod.tar.003" in raised.value.findings[0].message


def test_verify_without_checksum_file_names_parts_that_contain_corrupt_member():
    create_bundle("--split", "1M")
    remove_sidecar_files("prod.tar")
    flip_byte("prod.tar.002", Path("prod.tar.002").read_bytes()[500_000:])
    with raises_error_code("bundle-member-corrupt") as raised:
        run_sealift("verify", "prod.tar")
    assert list_locations(raised.value) == ["prod.tar.001 or prod.tar.002"]


def test_verify_uses_renamed_checksum_file_in_windows_format():
    create_bundle()
    checksums = Path("prod.tar.sha256").read_bytes().replace(b"\n", b"\r\n").replace(b"  ", b" *")
    Path("renamed.tar.sha256").write_bytes(b"\xef\xbb\xbf" + checksums)
    shutil.copy("prod.tar", "renamed.tar")
    assert "is intact" in run_sealift("verify", "renamed.tar")

    with Path("renamed.tar").open("ab") as file:
        file.write(b"appended")
    with raises_error_code("bundle-checksum-mismatch") as raised:
        run_sealift("verify", "renamed.tar")
    assert list_locations(raised.value) == ["renamed.tar"]


def test_verify_rejects_corrupt_blob_despite_regenerated_checksum_file():
    create_bundle()
    flip_byte("prod.tar", LAYERS[2])
    Path("prod.tar.sha256").write_bytes(format_checksums({"prod.tar": compute_sha256(Path("prod.tar").read_bytes())}))
    with raises_error_code("bundle-member-corrupt") as raised:
        run_sealift("verify", "prod.tar")
    assert compute_sha256(LAYERS[2]).removeprefix("sha256:") in raised.value.message


def test_verify_rejects_newer_bundle_format():
    create_bundle()
    repack_bundle("prod.tar", {"sealift.json": json.dumps({"version": 2, "new": True}).encode()})
    with raises_error_code("bundle-format-unsupported") as raised:
        run_sealift("verify", "prod.tar")
    assert "format 2" in raised.value.message


def test_verify_rejects_image_list_that_differs_from_bundled_lock():
    create_bundle()
    manifest = json.loads(read_members("prod.tar")["sealift.json"])
    manifest["images"][0][0] = "example.com/other:1"
    repack_bundle("prod.tar", {"sealift.json": json.dumps(manifest).encode()})
    with raises_error_code("bundle-images-altered"):
        run_sealift("verify", "prod.tar")


@pytest.mark.parametrize("path", [".", "..", "/", "", "stacks"])
def test_verify_rejects_directory(path):
    Path("stacks").mkdir()
    with raises_error_code("bundle-is-directory"):
        run_sealift("verify", path)


@pytest.mark.parametrize("path", [".001", "..001", "missing/.."])
def test_verify_rejects_path_without_bundle_name(path):
    with raises_error_code("bundle-not-found"):
        run_sealift("verify", path)
