"""The `sealift bundle` command."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from sealift.cli.options import all_contents_option, contents_option, select_contents_names
from sealift.core.errors import SealiftError
lazy from sealift.bundle.install_script import format_install_command
lazy from sealift.bundle.workflow import BundleFiles, BundleOptions, create_bundle
lazy from sealift.cli.progress import show_progress
lazy from sealift.core.formatting import format_size

_MIN_PART_BYTES = 1_000_000
_SIZE_PATTERN = r"(?P<number>\d{1,15}(?:\.\d+)?) ?(?:(?P<prefix>[kmgt])(?P<binary>i?))?b?"
_EXPONENT_BY_PREFIX = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


@click.command()
@contents_option
@all_contents_option
@click.option("--output", "-o", metavar="FILE", type=Path, help="The bundle's path or directory. Default: NAME.tar.")
@click.option("--since", metavar="OLD", type=Path, help="Omit the content of this earlier bundle, or of its lock.")
@click.option("--split", metavar="SIZE", help="Write parts of this size, such as 4G (which fits FAT32) or 700MiB.")
@click.option("--sign", metavar="KEY", type=Path, help="Sign with this ECDSA or RSA private key in PEM format.")
@click.option(
    "--kit-platform",
    metavar="OS/ARCH",
    default="linux/amd64",
    help="The air-gapped host's platform: linux/amd64 (default) or linux/arm64.",
)
@click.option("--no-kit", is_flag=True, help="Omit the kit (Python, Pulumi and the wheels) and install.sh.")
def bundle(
    stack: Sequence[str],
    selects_all: bool,
    output: Path | None,
    since: Path | None,
    split: str | None,
    sign: Path | None,
    kit_platform: str,
    no_kit: bool,
) -> None:
    """Write the images, the project and the kit to one tar file.

    Run this on the connected host, and transfer the bundle to the air-gapped host. Contents that have no lock are
    locked first. A checksum file and an SBOM are written next to the bundle.

    \b
    Example: sealift bundle -o prod-2.tar --since prod-1.tar --sign bundles.key
    """
    root = Path.cwd()
    contents_names = sorted(select_contents_names(root, stack, selects_all=selects_all))
    options = BundleOptions(
        project_root=root,
        contents_names=contents_names,
        output_path=_resolve_output_path(output, contents_names),
        kit_platform=None if no_kit else kit_platform.lower(),
        baseline_path=since,
        part_size=_parse_part_size(split) if split else None,
        signing_key_path=sign,
    )
    files = create_bundle(
        options, log=lambda line: print(line, file=sys.stderr), open_progress=lambda: show_progress("Packing")
    )
    _print_summary(options, files)


def _resolve_output_path(output: Path | None, contents_names: Sequence[str]) -> Path:
    default_name = f"{'-'.join(contents_names)}.tar"
    if output is None:
        return Path(default_name)
    return output / default_name if output.is_dir() else output


def _parse_part_size(text: str) -> int:
    """Return the number of bytes in `text`, such as `4G` or `700MiB`."""
    if match := re.fullmatch(_SIZE_PATTERN, text.strip().lower()):
        base = 1024 if match["binary"] else 1000
        byte_count = int(float(match["number"]) * base ** _EXPONENT_BY_PREFIX[match["prefix"]])
        if byte_count >= _MIN_PART_BYTES:
            return byte_count
    message = f"{text!r} is not a size of 1M or more"
    raise SealiftError("--split", message, "Write a size such as 4G or 700MiB.", code="part-size-invalid")


def _print_summary(options: BundleOptions, files: BundleFiles) -> None:
    size_description = format_size(sum(part.stat().st_size for part in files.parts))
    if options.part_size:
        size_description += f", in {len(files.parts)} parts"
    print(f"Wrote {options.output_path} ({size_description}), and next to it:")
    for path in files.sidecar_paths:
        print(f"  {path.name}")

    first_part = files.parts[0]
    command = format_install_command(first_part) if options.kit_platform else f"sealift install {first_part.name}"
    print(f"On the air-gapped host, run:\n  {command}")
