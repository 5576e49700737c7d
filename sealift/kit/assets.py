"""The kit's release archives: Python, the Pulumi CLI and the provider plugins."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from sealift.config.contents import Sources
from sealift.core.errors import SealiftError
from sealift.core.filesystem import compute_file_checksum, parse_checksums
from sealift.core.formatting import suggest_closest_match
from sealift.kit.cache import is_cached, move_to_cache
from sealift.kit.versions import PULUMI_VERSION, PYTHON_BUILD, PYTHON_VERSION, WHEEL_VERSIONS
lazy from sealift.http.download import download_bytes, download_file

MACHINE_BY_PLATFORM = frozendict({"linux/amd64": "x86_64", "linux/arm64": "aarch64"})


@dataclass(frozen=True, kw_only=True)
class ReleaseAsset:
    """The file `name` of an upstream release at `base_url`, which also has the checksum file `checksums_file_name`."""

    base_url: str
    name: str
    checksums_file_name: str


def get_machine_name(platform: str) -> str:
    """Return what `uname -m` prints on `platform`. Raise `SealiftError` if there is no kit for `platform`."""
    if platform not in MACHINE_BY_PLATFORM:
        raise SealiftError(
            "--kit-platform",
            f"there is no kit for {platform}; expected {' or '.join(MACHINE_BY_PLATFORM)}",
            suggest_closest_match(platform, MACHINE_BY_PLATFORM),
            code="kit-platform-unsupported",
        )
    return MACHINE_BY_PLATFORM[platform]


def list_release_assets(platform: str, sources: Sources, plugin_names: Iterable[str]) -> list[ReleaseAsset]:
    """Return the archives of Python, the Pulumi CLI and the provider plugins `plugin_names` for `platform`."""
    python_target = f"{get_machine_name(platform)}-unknown-linux-gnu"
    architecture = platform.removeprefix("linux/")
    cli_architecture = "x64" if architecture == "amd64" else architecture
    assets = [
        ReleaseAsset(
            base_url=f"{sources.python}/{PYTHON_BUILD}",
            name=f"cpython-{PYTHON_VERSION}+{PYTHON_BUILD}-{python_target}-install_only_stripped.tar.gz",
            checksums_file_name="SHA256SUMS",
        ),
        ReleaseAsset(
            base_url=f"{sources.pulumi}/pulumi/releases/download/v{PULUMI_VERSION}",
            name=f"pulumi-v{PULUMI_VERSION}-linux-{cli_architecture}.tar.gz",
            checksums_file_name=f"pulumi-{PULUMI_VERSION}-checksums.txt",
        ),
    ]
    for plugin_name in plugin_names:
        version = WHEEL_VERSIONS[f"pulumi-{plugin_name}"]
        plugin_asset = ReleaseAsset(
            base_url=f"{sources.pulumi}/pulumi-{plugin_name}/releases/download/v{version}",
            name=f"pulumi-resource-{plugin_name}-v{version}-linux-{architecture}.tar.gz",
            checksums_file_name=f"pulumi-{plugin_name}_{version}_checksums.txt",
        )
        assets.append(plugin_asset)
    return assets


def download_release_asset(
    asset: ReleaseAsset, pinned_digest: str | None, omitted_digests: Set[str], temporary_directory: Path
) -> str:
    """Return the SHA-256 digest of `asset`, after downloading it to the cache unless it is there or is omitted.

    The download is verified against `pinned_digest` or, if that is `None`, the release's checksum file.
    `temporary_directory` must be on the cache's file system. Raises `SealiftError` on a mismatch.
    """
    expected_digest = pinned_digest or _fetch_published_digest(asset)
    if expected_digest in omitted_digests or is_cached(expected_digest):
        return expected_digest

    url = f"{asset.base_url}/{quote(asset.name)}"
    download_path = temporary_directory / asset.name
    download_file(url, download_path)
    algorithm = expected_digest.partition(":")[0]  # The Docker plugin's releases publish SHA-1.
    actual_digest = compute_file_checksum(download_path, algorithm)
    if actual_digest != expected_digest:
        digest_origin = "the lock" if pinned_digest else asset.checksums_file_name
        raise SealiftError(
            url,
            f"the download's checksum is {actual_digest}; expected {expected_digest} from {digest_origin}",
            "Retry. If the publisher replaced the file on purpose, run `sealift lock --update`.",
            code="kit-checksum-mismatch",
        )
    return move_to_cache(download_path)


def _fetch_published_digest(asset: ReleaseAsset) -> str:
    url = f"{asset.base_url}/{asset.checksums_file_name}"
    digests = parse_checksums(download_bytes(url))
    if asset.name not in digests:
        message = f"the checksum file has no entry for {asset.name}"
        raise SealiftError(url, message, "Check `sources` in contents.yaml.", code="kit-checksum-missing")
    return digests[asset.name]
