"""Records the kit's checksums in the locks, so that every bundle of one lock has the same kit."""

from collections.abc import Sequence, Set

from sealift.bundle.build_contexts import list_dockerfiles
from sealift.bundle.manifest import KitManifest
from sealift.config.paths import LOCK_FILE_NAME
from sealift.core.filesystem import write_file_atomically
from sealift.kit.builder import download_kit
from sealift.project.contents_directory import ContentsDirectory


def pin_kit(directories: Sequence[ContentsDirectory], platform: str, omitted_digests: Set[str]) -> KitManifest:
    """Download the kit for `platform` into the cache, and write its checksums to the lock of each of `directories`.

    The first directory supplies the download sources and the existing pins. Files in `omitted_digests` are pinned but
    not downloaded. Only `lock.yaml` changes: `ContentsDirectory.lock` keeps the kit that it was loaded with.
    """
    plugin_names = ["kubernetes"]
    if any(list_dockerfiles(directory) for directory in directories):
        plugin_names.append("docker")
    first_directory = directories[0]
    existing_pins = first_directory.load_validated_lock().kit.get(platform, {})
    kit_files = download_kit(platform, first_directory.contents.sources, plugin_names, existing_pins, omitted_digests)

    for directory in directories:
        lock = directory.load_validated_lock()
        if lock.kit.get(platform) != kit_files:
            kits = lock.kit | {platform: kit_files}
            updated_lock = lock.model_copy(update={"kit": dict(sorted(kits.items()))})
            write_file_atomically(directory.path / LOCK_FILE_NAME, updated_lock.to_yaml().encode())
    return KitManifest(platform=platform, files=kit_files)
