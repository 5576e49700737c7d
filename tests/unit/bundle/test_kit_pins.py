"""The kit in a bundle, and its checksums in the lock."""

import shutil
from pathlib import Path

import pytest
import yaml

from sealift.kit.versions import PULUMI_VERSION, PYTHON_VERSION, WHEEL_VERSIONS
from tests.support.bundle_projects import raises_error_code, read_members, run_sealift, write_contents

LOCK_PATH = Path("stacks/prod/lock.yaml")


@pytest.fixture(autouse=True)
def _project(_isolated_directory):
    write_contents({"example.com/app:1": [b"layer"]})


def list_kit_files(bundle_path):
    return [name.removeprefix("kit/") for name in read_members(bundle_path) if name.startswith("kit/")]


def test_bundled_lock_pins_bundled_kit(fake_releases):
    run_sealift("bundle")
    assert read_members("prod.tar")[f"project/{LOCK_PATH}"] == LOCK_PATH.read_bytes()
    assert list(yaml.safe_load(LOCK_PATH.read_text())["kit"]["linux/amd64"]) == list_kit_files("prod.tar")


def test_bundles_of_one_lock_are_identical_and_use_the_cache(fake_releases, tmp_path, monkeypatch):
    run_sealift("bundle", "-o", tmp_path / "a.tar")
    monkeypatch.chdir(Path().copy(tmp_path / "copy"))
    fake_releases.revision = 2
    fake_releases.downloads.clear()
    run_sealift("bundle", "-o", tmp_path / "b.tar")
    assert (tmp_path / "a.tar").read_bytes() == (tmp_path / "b.tar").read_bytes()
    assert fake_releases.downloads == []


def test_kit_of_release_0_1_0_in_lock_is_replaced_by_pinned_versions(fake_releases):
    run_sealift("lock")
    old_file_names = [
        "cpython-3.12.12+20251014-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz",
        "pulumi-resource-kubernetes-v4.34.0-linux-amd64.tar.gz",
        "pulumi-v3.277.0-linux-x64.tar.gz",
        "pulumi_kubernetes-4.34.0-py3-none-any.whl",
        "sealift-0.1.0-py3-none-any.whl",
    ]
    old_kit = {name: f"sha256:{str(index) * 64}" for index, name in enumerate(old_file_names)}
    LOCK_PATH.write_text(LOCK_PATH.read_text() + yaml.safe_dump({"kit": {"linux/amd64": old_kit}}))

    run_sealift("bundle")

    new_kit = yaml.safe_load(LOCK_PATH.read_text())["kit"]["linux/amd64"]
    provider_version = WHEEL_VERSIONS["pulumi-kubernetes"]
    assert new_kit.items() & old_kit.items() == set()
    assert any(name.startswith(f"cpython-{PYTHON_VERSION}+") for name in new_kit)
    assert f"pulumi-v{PULUMI_VERSION}-linux-x64.tar.gz" in new_kit
    assert f"pulumi-resource-kubernetes-v{provider_version}-linux-amd64.tar.gz" in new_kit
    assert f"pulumi-kubernetes=={provider_version}" in fake_releases.downloads


def test_bundle_rejects_download_that_differs_from_published_checksum(fake_releases):
    fake_releases.checksums_revision = 2
    with raises_error_code("kit-checksum-mismatch") as raised:
        run_sealift("bundle")
    assert f"/cpython-{PYTHON_VERSION}%2B" in raised.value.findings[0].location
    assert "SHA256SUMS" in raised.value.message
    assert list(Path().glob("prod.tar*")) == []


def test_bundle_rejects_download_that_differs_from_lock(fake_releases, tmp_path):
    run_sealift("bundle")
    shutil.rmtree(tmp_path / "cache")
    fake_releases.revision = 2
    with raises_error_code("kit-checksum-mismatch") as raised:
        run_sealift("bundle")
    assert "the lock" in raised.value.message


def test_kit_platform_selects_architecture_of_every_native_file(fake_releases):
    run_sealift("bundle", "--kit-platform", "linux/arm64")
    native_files = [name for name in list_kit_files("prod.tar") if "none-any" not in name]
    assert len(native_files) == 4
    assert [name for name in native_files if "aarch64" not in name and "arm64" not in name] == []


def test_bundle_rejects_unsupported_kit_platform(fake_releases):
    with raises_error_code("kit-platform-unsupported") as raised:
        run_sealift("bundle", "--kit-platform", "windows/amd64")
    assert "windows/amd64" in raised.value.message
