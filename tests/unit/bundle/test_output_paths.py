"""`sealift bundle --output` replaces only the files of an earlier bundle."""

from pathlib import Path

import pytest

from tests.support.bundle_projects import (
    create_key_pair,
    create_random_bytes,
    list_locations,
    raises_error_code,
    run_sealift,
    write_contents,
)
from tests.support.images import build_tar


@pytest.fixture(autouse=True)
def _project(_isolated_directory):
    write_contents({"example.com/app:1": [create_random_bytes(1, 1_500_000)]})


def snapshot_directory():
    """Return the content of each file below the current directory, and `None` for each other entry."""
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("output_path", "expected_code"),
    [
        ("Pulumi.yaml", "output-is-project-file"),
        ("__main__.py", "output-is-project-file"),
        ("Pulumi.prod.yaml", "output-is-project-file"),
        ("requirements.txt", "output-is-project-file"),
        ("stacks/prod/contents.yaml", "output-is-project-file"),
        ("stacks/prod/lock.yaml", "output-is-project-file"),
        ("stacks/../Pulumi.yaml", "output-is-project-file"),
        ("alias/lock.yaml", "output-is-project-file"),
        ("stacks/prod/layout/index.json", "output-overwrites-unrelated-file"),
        ("stacks/prod/workloads/prod.tar", "output-in-source-directory"),
        ("stacks/prod/vendor/prod.tar", "output-in-source-directory"),
    ],
)
def test_bundle_rejects_project_path_and_changes_nothing(output_path, expected_code):
    Path("alias").symlink_to("stacks/prod")
    original_files = snapshot_directory()
    with raises_error_code(expected_code):
        run_sealift("bundle", "--no-kit", "-o", output_path)
    assert snapshot_directory() == original_files


@pytest.mark.parametrize(
    "suffix", ["", ".001", ".002", ".partial", ".002.partial", ".sha256", ".sha256.sig", ".cdx.json"]
)
@pytest.mark.parametrize("options", [(), ("--split", "1M")])
def test_bundle_rejects_unrelated_file_at_any_path_that_it_writes(suffix, options):
    Path(f"out.tar{suffix}").write_bytes(build_tar({"install.sh": b"another project's archive"}))
    original_files = snapshot_directory()
    with raises_error_code("output-overwrites-unrelated-file") as raised:
        run_sealift("bundle", "--no-kit", "-o", "out.tar", *options)
    assert list_locations(raised.value) == [f"out.tar{suffix}"]
    assert snapshot_directory() == original_files


def test_bundle_replaces_earlier_bundles_parts_and_sidecar_files(fake_releases):
    private_key, _ = create_key_pair("signing")
    Path("prod.tar").touch()
    run_sealift("bundle", "--sign", private_key)
    run_sealift("bundle", "--sign", private_key, "--split", "1M")
    Path("prod.tar.001").unlink()
    run_sealift("bundle", "--no-kit")
    Path("prod.tar").write_bytes(Path("prod.tar").read_bytes()[:2000])
    Path("prod.tar.partial").write_bytes(bytes(5000))
    run_sealift("bundle", "--no-kit")
    assert sorted(path.name for path in Path().glob("prod.tar*")) == [
        "prod.tar",
        "prod.tar.cdx.json",
        "prod.tar.sha256",
    ]
    assert "is intact" in run_sealift("verify", "prod.tar")
