"""The workflow of `sealift bundle`: validate, lock, pin the kit, and write."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from sealift import oci
from sealift.bundle.baseline import BundleBaseline
from sealift.bundle.output_paths import validate_output_name, validate_output_path
from sealift.bundle.program_modules import collect_program_modules, find_imports_missing_from_kit
from sealift.bundle.project_files import collect_locked_files, collect_source_files
from sealift.bundle.sidecar_files import CHECKSUMS_SUFFIX, SBOM_SUFFIX, SIGNATURE_SUFFIX, get_sidecar_path
from sealift.bundle.writer import BundleInputs, write_bundle
from sealift.core.errors import bind_errors_to_stack, raise_if_findings
from sealift.oci.progress import ProgressCallback
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.image_sources import open_image_sources
lazy from sealift.bundle.kit_pins import pin_kit
lazy from sealift.bundle.signature import load_signer
lazy from sealift.project.lock_resolver import resolve_and_write_lock


@dataclass(frozen=True, kw_only=True)
class BundleOptions:
    """What `create_bundle` writes.

    Attributes:
        project_root: The directory that contains `Pulumi.yaml`.
        contents_names: The directories under `stacks/` to bundle. At least one is required.
        output_path: The bundle's path, without a part number.
        kit_platform: The air-gapped host's platform, or `None` for a bundle without a kit.
        baseline_path: An earlier bundle or its lock, whose blobs and kit files are omitted.
        part_size: The size of each part in bytes, or `None` for one file.
        signing_key_path: The PEM private key to sign with.
    """

    project_root: Path
    contents_names: Sequence[str]
    output_path: Path
    kit_platform: str | None
    baseline_path: Path | None = None
    part_size: int | None = None
    signing_key_path: Path | None = None


@dataclass(frozen=True)
class BundleFiles:
    """The files that `create_bundle` wrote."""

    parts: list[Path]
    sidecar_paths: list[Path]


def create_bundle(
    options: BundleOptions,
    *,
    log: Callable[[str], None],
    open_progress: Callable[[], AbstractContextManager[ProgressCallback]],
) -> BundleFiles:
    """Write the bundle that `options` describe. Contents without a lock are locked, and the kit is pinned in each lock.

    `log` receives a line before each slow step. `open_progress` is entered while the tar file is written.
    Raises `SealiftError`. Invalid options and project files are rejected before any download or change to a lock.
    """
    root = options.project_root
    output_path = options.output_path
    validate_output_name(output_path, options.baseline_path)
    signer = load_signer(options.signing_key_path) if options.signing_key_path else None
    directories = [ContentsDirectory.load(root, name) for name in options.contents_names]
    validate_output_path(output_path, root, directories)
    source_files = collect_source_files(root, directories)

    directories = [_ensure_valid_lock(directory, log) for directory in directories]
    pins = _list_distinct_pins(directories)
    baseline = BundleBaseline.from_path(options.baseline_path, pins) if options.baseline_path else BundleBaseline()

    kit = None
    if options.kit_platform is not None:
        log("Downloading the kit: Python, Pulumi and the wheels")
        with bind_errors_to_stack(directories[0].name):  # The first lock supplies the kit's pins.
            kit = pin_kit(directories, options.kit_platform, baseline.digests)
        raise_if_findings(find_imports_missing_from_kit(collect_program_modules(root), kit.files))

    inputs = BundleInputs(
        contents_names=list(options.contents_names),
        project_files=source_files | collect_locked_files(directories),  # After `pin_kit` has updated the locks.
        pins=pins,
        kit=kit,
        baseline=baseline,
        charts=[*directory.lock.charts for directory in directories],
    )
    image_source = _open_image_source(directories)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with open_progress() as progress:
        parts = write_bundle(
            output_path, inputs, image_source, signer=signer, part_size=options.part_size, progress=progress
        )
    suffixes = (CHECKSUMS_SUFFIX, SIGNATURE_SUFFIX, SBOM_SUFFIX) if signer else (CHECKSUMS_SUFFIX, SBOM_SUFFIX)
    return BundleFiles(parts, [get_sidecar_path(output_path, suffix) for suffix in suffixes])


def _ensure_valid_lock(directory: ContentsDirectory, log: Callable[[str], None]) -> ContentsDirectory:
    """Return `directory`, locked first if it had no lock. Raise `SealiftError` if its lock is stale."""
    with bind_errors_to_stack(directory.name):
        if not directory.has_lock:
            log(f"Locking {directory.name}")
            directory = directory.with_lock(resolve_and_write_lock(directory))
        directory.load_validated_lock()
    return directory


def _list_distinct_pins(directories: Sequence[ContentsDirectory]) -> list[oci.Pin]:
    pins = [*directory.lock.pins.values() for directory in directories]
    return list({(pin.source, pin.digest): pin for pin in pins}.values())


def _open_image_source(directories: Sequence[ContentsDirectory]) -> oci.ImageStore:
    """Return a store that reads each image from the sources of the contents that locked it, which can differ."""
    stores_by_image: dict[oci.Reference, list[oci.ImageStore]] = {}
    for directory in directories:
        store = open_image_sources(directory)
        for pin in directory.lock.pins.values():
            stores_by_image.setdefault(pin.reference, []).append(store)
    return oci.ImageSourceRouter(routes=stores_by_image)
