"""The `sealift verify` command."""

import json
from pathlib import Path

import click

from sealift.cli.options import json_option
lazy from sealift.bundle.verifier import format_verification_result, serialize_verification_result, verify_bundle


@click.command()
@click.argument("bundle_path", metavar="BUNDLE", type=Path)
@click.option("--key", metavar="FILE", type=Path, help="Require a signature that matches this PEM public key.")
@json_option
def verify(bundle_path: Path, key: Path | None, as_json: bool) -> None:
    """Verify a bundle's checksums and, with --key, its signature.

    BUNDLE is the bundle file, or any part of a split bundle.

    \b
    Example: sealift verify prod.tar --key bundles.pub
    """
    bundle = verify_bundle(bundle_path, key)
    if as_json:
        print(json.dumps(serialize_verification_result(bundle, key), indent=2))
    else:
        print(format_verification_result(bundle, key))
