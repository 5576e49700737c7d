"""`sealift bundle` from its options to the written files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sealift.core.errors import SealiftError
from sealift.kit.versions import PYTHON_VERSION
from sealift.project.contents_directory import ContentsDirectory
from tests.support.bundle_projects import (
    create_random_bytes,
    raises_error_code,
    read_members,
    run_sealift,
    write_contents,
)

APP_IMAGE = "example.com/app:1"
WEB_IMAGE = "example.com/web:1"
LAYER_SIZE = 700_000
BASE_LAYER, LAYER_1, LAYER_2, LAYER_3 = (create_random_bytes(seed, LAYER_SIZE) for seed in range(4))


def find_layers(bundle_path):
    return {BASE_LAYER, LAYER_1, LAYER_2, LAYER_3}.intersection(read_members(bundle_path).values())


def verify_with_sha256sum(checksums_path):
    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", checksums_path], check=True)


def test_bundle_locks_contents_and_stores_shared_layer_once():
    write_contents({APP_IMAGE: [BASE_LAYER, LAYER_1], WEB_IMAGE: [BASE_LAYER, LAYER_2]})
    assert "Wrote prod.tar" in run_sealift("bundle", "--no-kit")
    assert Path("stacks/prod/lock.yaml").exists()
    assert find_layers("prod.tar") == {BASE_LAYER, LAYER_1, LAYER_2}
    assert Path("prod.tar").stat().st_size < 3 * LAYER_SIZE + 30_000
    verify_with_sha256sum("prod.tar.sha256")


def test_bundle_includes_several_contents():
    write_contents({APP_IMAGE: [BASE_LAYER, LAYER_1]}, "prod")
    write_contents({APP_IMAGE: [BASE_LAYER, LAYER_2], WEB_IMAGE: [LAYER_3]}, "edge")
    with pytest.raises(SealiftError, match="edge, prod"):
        run_sealift("bundle", "--no-kit")

    run_sealift("bundle", "--no-kit", "-s", "prod", "-s", "edge")
    assert find_layers("edge-prod.tar") == {BASE_LAYER, LAYER_1, LAYER_2, LAYER_3}
    assert json.loads(run_sealift("verify", "edge-prod.tar", "--json"))["contents"] == ["edge", "prod"]


def test_concatenated_parts_equal_unsplit_bundle():
    write_contents({APP_IMAGE: [BASE_LAYER, LAYER_1, LAYER_2]})
    run_sealift("bundle", "--no-kit", "-o", "unsplit.tar")
    assert "in 3 parts" in run_sealift("bundle", "--no-kit", "--split", "1M")
    parts = sorted(Path().glob("prod.tar.0*"))
    assert [part.stat().st_size for part in parts[:2]] == [1_000_000, 1_000_000]
    assert b"".join(part.read_bytes() for part in parts) == Path("unsplit.tar").read_bytes()
    verify_with_sha256sum("prod.tar.sha256")


def test_sbom_lists_images_and_kit(fake_releases):
    write_contents({APP_IMAGE: [LAYER_1]})
    run_sealift("bundle")
    sbom = json.loads(Path("prod.tar.cdx.json").read_text())
    components = {component["name"]: component for component in sbom["components"]}
    assert set(components) == {APP_IMAGE, "cpython", "pulumi", "pulumi-resource-kubernetes", "pip", "grpcio", "sealift"}
    assert components["pip"]["purl"] == "pkg:pypi/pip@25.0"
    assert components["cpython"]["version"] == PYTHON_VERSION
    hex_digest = ContentsDirectory.load(Path.cwd(), "prod").lock.pins[APP_IMAGE].digest.removeprefix("sha256:")
    assert components[APP_IMAGE]["purl"] == f"pkg:oci/app@sha256%3A{hex_digest}?repository_url=example.com/app&tag=1"


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        (["--split", "4"], "part-size-invalid"),
        (["--split", "big"], "part-size-invalid"),
        (["-o", "prod.tar.gz"], "output-suffix-invalid"),
        (["--since", "prod.tar"], "output-is-baseline"),
        (["--sign", "Pulumi.yaml"], "signing-key-invalid"),
    ],
)
def test_bundle_rejects_invalid_option_before_locking(options, expected_code):
    write_contents({APP_IMAGE: [LAYER_1]})
    with raises_error_code(expected_code):
        run_sealift("bundle", *options)
    assert not Path("stacks/prod/lock.yaml").exists()


def test_bundle_rejects_stale_lock():
    write_contents({APP_IMAGE: [LAYER_1]})
    run_sealift("lock")
    write_contents({WEB_IMAGE: [LAYER_1]})
    with pytest.raises(SealiftError) as raised:
        run_sealift("bundle", "--no-kit")
    assert raised.value.code == "image-not-locked"
    assert WEB_IMAGE in raised.value.message


@pytest.mark.parametrize("split_option", ["", "--split 1M"])
def test_full_disk_leaves_only_partial_files(split_option):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("the kernel does not allow unprivileged mount namespaces")
    write_contents({APP_IMAGE: [BASE_LAYER, LAYER_1, LAYER_2]})
    Path("disk").mkdir()
    steps = [
        "mount -t tmpfs -o size=1500k none disk",
        f'! "$0" -m sealift bundle --no-kit -o disk {split_option}',
        "ls -A disk",
    ]
    command = ["unshare", "-rm", "sh", "-c", " && ".join(steps), sys.executable]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "No space left on device" in result.stderr
    assert [name for name in result.stdout.split() if not name.endswith(".partial")] == []
