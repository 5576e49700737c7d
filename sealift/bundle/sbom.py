"""A bundle's software bill of materials (SBOM) in CycloneDX 1.6: images, charts, vendored files and the kit."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from sealift.bundle.manifest import PROJECT_PREFIX, BundleManifest
from sealift.lockfile.model import LockedChart
from sealift.oci import Pin

SBOM_NAME_PREFIX = "sealift bundle of "

_CYCLONEDX_ALGORITHMS = {"sha256": "SHA-256", "sha512": "SHA-512"}
_KIT_FILE_NAME = re.compile(r"^(?P<name>.+?)-v?(?P<version>\d[^-+]*)")

type _Component = dict[str, Any]


def build_sbom(manifest: BundleManifest, pins: Iterable[Pin], charts: Iterable[LockedChart] = ()) -> bytes:
    """Return the CycloneDX JSON for the bundle with `manifest`, `pins` and `charts`. The bytes are reproducible."""
    components = [_describe_image(pin) for pin in sorted(pins, key=lambda pin: pin.source)]
    charts_by_digest = {chart.digest: chart for chart in charts}
    components += [_describe_chart(chart) for chart in charts_by_digest.values()]
    components += [
        _describe_vendored_file(name, digest) for name, digest in manifest.files.items() if "/vendor/" in name
    ]
    if manifest.kit:
        components += [_describe_kit_file(name, digest) for name, digest in manifest.kit.files.items()]
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": {"type": "application", "name": SBOM_NAME_PREFIX + ", ".join(manifest.contents)}},
        "components": components,
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def _describe_image(pin: Pin) -> _Component:
    reference = pin.reference
    short_name = reference.repository.rpartition("/")[2]
    purl = f"pkg:oci/{short_name}@{quote(pin.digest)}?repository_url={reference.name}"
    if reference.tag:
        purl += f"&tag={reference.tag}"
    return _build_component("container", pin.source, pin.digest, version=reference.tag or pin.digest, purl=purl)


def _describe_chart(chart: LockedChart) -> _Component:
    return _build_component("application", chart.source, chart.digest, version=chart.version, description="Helm chart")


def _describe_vendored_file(member_name: str, digest: str) -> _Component:
    is_chart = member_name.endswith(".tgz")
    return _build_component("application" if is_chart else "data", member_name.removeprefix(PROJECT_PREFIX), digest)


def _describe_kit_file(file_name: str, digest: str) -> _Component:
    name, version = _KIT_FILE_NAME.findall(file_name)[0]
    if not file_name.endswith(".whl"):
        return _build_component("application", name, digest, version=version)
    distribution = name.lower().replace("_", "-")
    return _build_component("library", name, digest, version=version, purl=f"pkg:pypi/{distribution}@{version}")


def _build_component(component_type: str, name: str, digest: str, **optional_fields: str) -> _Component:
    algorithm, _, hex_digest = digest.partition(":")
    hashes = [{"alg": _CYCLONEDX_ALGORITHMS[algorithm], "content": hex_digest}]
    return {"type": component_type, "name": name, **optional_fields, "hashes": hashes}
