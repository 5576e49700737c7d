"""Downloads a complete kit into the cache."""

import tempfile
from collections.abc import Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sealift.config.contents import Sources
from sealift.kit.assets import download_release_asset, get_machine_name, list_release_assets
from sealift.kit.cache import get_kit_cache_directory, is_cached, move_to_cache, write_to_cache
from sealift.kit.sealift_wheel import build_sealift_wheel
from sealift.kit.wheels import download_wheels, format_hashed_requirements, list_pinned_requirements


def download_kit(
    platform: str,
    sources: Sources,
    plugin_names: Iterable[str],
    pinned_digests: Mapping[str, str],
    omitted_digests: Set[str],
) -> dict[str, str]:
    """Download the kit for `platform`, and return the digests of its files, sorted by file name.

    Afterwards each file is at `get_cached_file_path(digest)`, unless it is in `omitted_digests`. `pinned_digests` is
    the result of an earlier call, from the lock. A release archive must match its pin. The pins of the wheels apply
    only while sealift's wheel, which contains the version list, matches its own.
    """
    assets = list_release_assets(platform, sources, plugin_names)
    sealift_wheel_name, sealift_wheel = build_sealift_wheel()
    sealift_digest = write_to_cache(sealift_wheel)

    if pinned_digests.get(sealift_wheel_name) == sealift_digest:
        kit_files = {name: digest for name, digest in pinned_digests.items() if name.endswith(".whl")}
        missing_wheels = {
            name: digest
            for name, digest in kit_files.items()
            if digest not in omitted_digests and not is_cached(digest)
        }
        requirements = format_hashed_requirements(missing_wheels)
    else:
        kit_files = {sealift_wheel_name: sealift_digest}
        requirements = list_pinned_requirements()

    with (
        tempfile.TemporaryDirectory(dir=get_kit_cache_directory()) as directory_name,
        ThreadPoolExecutor(len(assets)) as executor,
    ):
        temporary_directory = Path(directory_name)
        asset_downloads = {
            asset.name: executor.submit(
                download_release_asset, asset, pinned_digests.get(asset.name), omitted_digests, temporary_directory
            )
            for asset in assets
        }
        if requirements:
            machine = get_machine_name(platform)
            for wheel_path in download_wheels(requirements, machine, sources.package_index, temporary_directory):
                kit_files[wheel_path.name] = move_to_cache(wheel_path)
        for name, future in asset_downloads.items():
            kit_files[name] = future.result()
    return dict(sorted(kit_files.items()))
