"""Validates `sealift bundle --output`: writing a bundle may replace only the files of an earlier bundle."""

import glob
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path

from sealift.bundle.build_contexts import list_dockerfiles
from sealift.bundle.manifest import INSTALL_SCRIPT_MEMBER, MANIFEST_MEMBER
from sealift.bundle.sbom import SBOM_NAME_PREFIX
from sealift.bundle.sidecar_files import (
    CHECKSUMS_SUFFIX,
    PART_SUFFIX_GLOB,
    SBOM_SUFFIX,
    SIGNATURE_SUFFIX,
    get_sidecar_path,
    read_sidecar_checksums,
    strip_part_suffix,
)
from sealift.config.contents import STAGES
from sealift.config.paths import CONTENTS_FILE_NAME, LOCK_FILE_NAME, list_contents_names
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.project.contents_directory import ContentsDirectory

_PROJECT_FILE = re.compile(
    r"Pulumi(\.[^/]+)?\.ya?ml|requirements\.txt|.+\.py"
    rf"|stacks/[^/]+/({re.escape(CONTENTS_FILE_NAME)}|{re.escape(LOCK_FILE_NAME)})"
)
_RESERVED_SUFFIX = re.compile(r"\.(\d{3,}|t?gz)$")
_PREFIX_BYTES = 2 * tarfile.BLOCKSIZE
_TAR_MAGIC_RANGE = slice(257, 262)
_RENAME_HINT = "Choose another name with -o."


def validate_output_name(output_path: Path, baseline_path: Path | None) -> None:
    """Raise `SealiftError` if `output_path` looks like a part or a gzip file, or is the bundle at `baseline_path`."""
    if suffix := _RESERVED_SUFFIX.search(output_path.name):
        message = (
            f"the output name ends in {suffix[0]}, but a bundle is a plain tar file, and sealift numbers its parts"
        )
        raise SealiftError(output_path, message, "End the name in .tar.", code="output-suffix-invalid")
    if baseline_path and strip_part_suffix(baseline_path).resolve() == output_path.resolve():
        message = "the new bundle would overwrite the bundle that it builds on (--since)"
        raise SealiftError(output_path, message, _RENAME_HINT, code="output-is-baseline")


def validate_output_path(output_path: Path, root: Path, directories: Sequence[ContentsDirectory]) -> None:
    """Raise `SealiftError` if a bundle at `output_path` would change the project or destroy an unrelated file.

    Covers the bundle, its numbered parts, its sidecar files and the temporary files of each. Writes nothing.
    """
    _reject_project_path(output_path, root, directories)
    message = f"writing {output_path} would overwrite or delete this file, which is not from a sealift bundle"
    raise_if_findings(
        Finding(str(path), message, _RENAME_HINT, code="output-overwrites-unrelated-file")
        for path in _find_unrelated_files(output_path)
    )


def _reject_project_path(output_path: Path, root: Path, directories: Sequence[ContentsDirectory]) -> None:
    """Reject a path that sealift or Pulumi reads as part of the project, whether or not the file exists yet."""
    resolved_path = output_path.parent.resolve() / output_path.name
    resolved_root = root.resolve()
    if resolved_path.is_relative_to(resolved_root):
        relative_name = resolved_path.relative_to(resolved_root).as_posix()
        if _PROJECT_FILE.fullmatch(relative_name):
            message = "the output path is reserved for a project file"
            raise SealiftError(output_path, message, _RENAME_HINT, code="output-is-project-file")

    for source_directory in _list_source_directories(root, directories):
        if resolved_path.is_relative_to((root / source_directory).resolve()):
            message = f"the output path is inside {source_directory}, which contains project files"
            raise SealiftError(output_path, message, _RENAME_HINT, code="output-in-source-directory")


def _list_source_directories(root: Path, directories: Sequence[ContentsDirectory]) -> list[Path]:
    """Return the directories, relative to `root`, that contain manifests, build contexts or vendored files."""
    paths = []
    for name in list_contents_names(root):
        paths += [Path("stacks", name, directory_name) for directory_name in (*STAGES, "vendor")]
    for directory in directories:  # A symbolic link can put these outside `workloads/`.
        paths += [Path(document.name).parent for document in directory.directory_documents]
        local_charts = (chart.chart for chart in directory.contents.charts if chart.is_local)
        paths += [Path("stacks", directory.name, chart_path) for chart_path in local_charts]
        paths += [Path(dockerfile).parent for dockerfile in list_dockerfiles(directory)]
    return list(dict.fromkeys(paths))


def _find_unrelated_files(output_path: Path) -> list[Path]:
    """Return the existing files that writing `output_path` would replace or delete, and that no bundle has written."""
    sbom_path = get_sidecar_path(output_path, SBOM_SUFFIX)
    partial_output_path = Path(f"{output_path}.partial")
    first_part = Path(f"{output_path}.001")
    part_pattern = glob.escape(output_path.name) + PART_SUFFIX_GLOB
    parts = sorted(output_path.parent.glob(part_pattern))
    partial_parts = sorted(output_path.parent.glob(f"{part_pattern}.partial"))

    # Later parts and signatures have no recognizable content, so the files that are written with them identify them.
    listed_checksums = read_sidecar_checksums(output_path)
    has_checksums = any(name.endswith(SBOM_SUFFIX) for name in listed_checksums)
    has_sbom = f'"name": "{SBOM_NAME_PREFIX}'.encode() in _read_prefix(sbom_path)
    has_partial_parts = _is_partial_bundle(Path(f"{first_part}.partial"))
    has_listed_parts = has_checksums and first_part.name in listed_checksums
    has_parts = _is_bundle(first_part) or has_partial_parts or has_listed_parts
    # Another tool, such as `sha256sum`, may have written a checksum file that lists only this bundle.
    lists_only_bundle = {strip_part_suffix(Path(name)).name for name in listed_checksums} == {output_path.name}

    is_replaceable_by_path = {
        output_path: _is_bundle(output_path),
        partial_output_path: _is_partial_bundle(partial_output_path),
        **dict.fromkeys(parts, has_parts),
        **dict.fromkeys(partial_parts, has_partial_parts),
        get_sidecar_path(output_path, CHECKSUMS_SUFFIX): has_checksums or lists_only_bundle,
        get_sidecar_path(output_path, SIGNATURE_SUFFIX): has_checksums or has_sbom,
        sbom_path: has_sbom,
    }
    return [path for path, is_replaceable in is_replaceable_by_path.items() if not is_replaceable and _has_data(path)]


def _has_data(path: Path) -> bool:
    """Return whether anything but an empty regular file, such as `mktemp` creates, is at `path`."""
    if path.is_symlink():
        return True
    if path.is_file():
        return path.stat().st_size > 0
    return path.exists()


def _read_prefix(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES)


def _is_bundle(path: Path) -> bool:
    """Return whether `path` starts like a bundle. The rest may be truncated or damaged."""
    prefix = _read_prefix(path)
    if prefix[_TAR_MAGIC_RANGE] != b"ustar":
        return False
    first_member_name = prefix.partition(b"\0")[0].decode(errors="replace")
    if first_member_name == INSTALL_SCRIPT_MEMBER:
        return b"# bundle-id: " in prefix
    return first_member_name == MANIFEST_MEMBER


def _is_partial_bundle(path: Path) -> bool:
    """Return whether `path` is an interrupted bundle, which has zeros wherever nothing has been written yet."""
    if not path.is_file():
        return False
    prefix = _read_prefix(path)
    has_only_header = prefix[_TAR_MAGIC_RANGE] == b"ustar" and not any(prefix[tarfile.BLOCKSIZE :])
    return not any(prefix) or has_only_header or _is_bundle(path)
