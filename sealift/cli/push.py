"""The `sealift push` command."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from sealift.core.errors import SealiftError, raise_if_findings
lazy from sealift import oci
lazy from sealift.bundle.manifest import MANIFEST_MEMBER
lazy from sealift.bundle.reader import Bundle
lazy from sealift.cli.progress import show_progress
lazy from sealift.mirror.naming import Mirror

_USERNAME_VARIABLE = "PRIVATE_REGISTRY_USERNAME"
_PASSWORD_VARIABLE = "PRIVATE_REGISTRY_PASSWORD"


@click.command()
@click.argument("source", type=Path)
@click.option(
    "--to", "registry_url", metavar="HOST[/PREFIX]", required=True, help="The registry, with an optional path prefix."
)
@click.option(
    "--platform",
    "platform_options",
    metavar="OS/ARCH",
    multiple=True,
    help="Push only this platform. Can be repeated. Default: all.",
)
@click.option("--flatten", is_flag=True, help="Give each image one path segment after PREFIX.")
@click.option("--plain-http", is_flag=True, help="Connect without TLS.")
@click.option("--ca-file", metavar="FILE", type=Path, help="The registry's CA certificate, in PEM format.")
def push(
    source: Path,
    registry_url: str,
    platform_options: Sequence[str],
    flatten: bool,
    plain_http: bool,
    ca_file: Path | None,
) -> None:
    """Mirror images into a registry, without Pulumi.

    SOURCE is a bundle or any part of one, an OCI layout, or a `docker save` archive. A tar file can be compressed with
    gzip or zstd.

    The credentials are PRIVATE_REGISTRY_USERNAME and PRIVATE_REGISTRY_PASSWORD, or else those that Docker or Podman
    saved.

    \b
    Example: sealift push prod.tar --to registry.example.com/knative --ca-file ca.pem
    """
    mirror = Mirror(oci.parse_registry_url(registry_url, plain_http=plain_http), flatten)
    credentials = _read_environment_credentials()
    credentials_by_host = {mirror.host: credentials} if credentials else {}
    platforms = _parse_platforms(platform_options)
    parts = oci.find_parts(source)
    with (
        oci.open_archive(parts) as archive,
        oci.RegistryClient(credentials=credentials_by_host, ca_file=ca_file, plain_http=plain_http) as target,
    ):
        if MANIFEST_MEMBER in archive.files:
            Bundle.from_archive(parts, archive).verify_image_index()
        images = archive.list_images()
        if not images:
            raise SealiftError(source, "the archive contains no images", code="archive-no-images")
        raise_if_findings(mirror.find_collisions(images))
        pins = [oci.resolve_image(archive, image, platforms) for image in images]
        for pin in pins:
            for warning in pin.warnings:
                print(f"warning: {pin.source}: {warning}")
        with show_progress("Pushing") as progress:
            summary = oci.push_images(pins, archive, target, mirror.get_destination, progress=progress)
    print(summary)


def _read_environment_credentials() -> oci.Credentials | None:
    username = os.environ.get(_USERNAME_VARIABLE)
    password = os.environ.get(_PASSWORD_VARIABLE)
    if not username or not password:
        return None
    credentials = oci.Credentials(username, password)
    credentials.validate_encoding(f"{_USERNAME_VARIABLE} and {_PASSWORD_VARIABLE}")
    return credentials


def _parse_platforms(platform_options: Sequence[str]) -> list[str] | None:
    """Return the platforms in the comma-separated `--platform` values, or None for all platforms."""
    platforms = [*option.split(",") for option in platform_options]
    if not platforms or "all" in platforms:
        return None
    return platforms
