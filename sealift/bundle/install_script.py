"""Renders a bundle's `install.sh`, and the command that runs it."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from sealift.bundle.install_options import read_install_script_template
from sealift.bundle.manifest import INSTALL_SCRIPT_MEMBER, BundleManifest, KitManifest
from sealift.bundle.sidecar_files import PART_SUFFIX_GLOB, is_part_name, strip_part_suffix
from sealift.core.filesystem import compute_checksum, format_checksums
from sealift.kit.assets import get_machine_name

_MAX_TAR_OVERHEAD_BYTES = 2048  # The headers and padding of one member with a long name.
_KIT_END_MARGIN_BYTES = 64 << 10
_BUNDLE_ID_LENGTH = 32


def render_install_script(manifest: BundleManifest, kit: KitManifest, kit_paths: Iterable[Path]) -> bytes:
    """Return `install.sh` for the bundle with `manifest`, which does not list the script yet.

    `kit_paths` are the files of `kit` that the bundle includes. They must directly follow the script in the tar
    file, because the script reads only that many bytes.
    """
    script = read_install_script_template()
    kit_checksums = format_checksums(kit.files).decode().strip()
    kit_digests = set(kit.files.values())
    base_names = [name for name, digests in manifest.elsewhere.items() if not kit_digests.isdisjoint(digests)]
    max_script_bytes = 2 * len(script + kit_checksums)
    max_kit_bytes = sum(path.stat().st_size + _MAX_TAR_OVERHEAD_BYTES for path in kit_paths)
    substitutions = {
        "ID": compute_checksum(manifest.to_bytes())[-_BUNDLE_ID_LENGTH:],
        "KIT_ID": kit.id,
        "MACHINE": get_machine_name(kit.platform),
        "KIT_ENDS": str(max_script_bytes + max_kit_bytes + _KIT_END_MARGIN_BYTES),
        "KIT_FILES": kit_checksums,
        "BUILDS_ON": " and ".join(base_names),
    }
    for placeholder, value in substitutions.items():
        script = script.replace(f"@{placeholder}@", shlex.quote(value))
    return script.encode()


def format_install_command(first_part: Path) -> str:
    """Return the shell command that extracts and runs `install.sh` in the directory of `first_part`."""
    quoted_name = shlex.quote(first_part.name)
    if is_part_name(first_part.name):
        # `tar` would report the first part alone as truncated.
        quoted_bundle_name = shlex.quote(strip_part_suffix(first_part).name)
        extract_command = f"cat {quoted_bundle_name}{PART_SUFFIX_GLOB} | tar -xf -"
    else:
        extract_command = f"tar -xf {quoted_name}"
    return f"{extract_command} {INSTALL_SCRIPT_MEMBER} && sh {INSTALL_SCRIPT_MEMBER} {quoted_name}"
