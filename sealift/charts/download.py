"""Downloads chart archives from Helm repositories and OCI registries."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from sealift import oci
from sealift.charts.credentials import add_repository_credentials, load_registry_credentials
from sealift.charts.inputs import ChartInputs, is_same_version
from sealift.config.contents import OCI_SCHEME
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, get_mapping, select_fields
from sealift.core.filesystem import compute_checksum
from sealift.core.formatting import sanitize_text, suggest_closest_match
from sealift.core.yaml_loader import parse_documents
from sealift.http.download import MAX_IN_MEMORY_BYTES, download_bytes

# Helm before 3.7 pushed the second type.
_CHART_MEDIA_TYPES = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_MAX_SUGGESTED_VERSION_COUNT = 12


class ChartDownloader:
    """Downloads charts, and each repository's index once.

    Args:
        redirects: For a host, the URL that serves it, as in `sources.registries`.
    """

    def __init__(self, redirects: Mapping[str, str]) -> None:
        self._redirects = redirects
        self._entries_by_repository: dict[str, dict[str, Any]] = {}

    def download_archive(self, inputs: ChartInputs) -> bytes:
        """Return the verified archive of a chart that is not local. An error is located at its entry in `charts`."""
        chart = inputs.chart
        version = chart.version or ""
        try:
            if chart.repository:
                return self._download_from_repository(chart.repository, chart.chart, version)
            tag = version.replace("+", "_")  # As Helm does, because a tag cannot contain `+`.
            return self._download_from_registry(f"{chart.chart}:{tag}")
        except SealiftError as error:
            findings = [
                replace(finding, location=inputs.format_location(), message=f"{finding.location}: {finding.message}")
                for finding in error.findings
            ]
            raise SealiftError.from_findings(findings) from None

    def _download_from_registry(self, url: str) -> bytes:
        reference = oci.Reference.parse(url.removeprefix(OCI_SCHEME))
        host = urlsplit(self._redirects.get(reference.registry, url)).netloc
        saved_credentials = load_registry_credentials(host, reference.repository)
        credentials = {host: saved_credentials} if saved_credentials else {}
        with oci.RegistryClient(credentials=credentials, redirects=self._redirects) as client:
            layers = client.get_manifest(reference).layers
            layer = next((layer for layer in layers if layer.media_type in _CHART_MEDIA_TYPES), None)
            if not layer:
                hint = "Name a repository to which a chart was pushed with `helm push`."
                raise SealiftError(url, "the artifact is not a Helm chart", hint, code="not-a-chart")
            if layer.size > MAX_IN_MEMORY_BYTES:
                message = f"the chart is larger than {MAX_IN_MEMORY_BYTES >> 20} MiB"
                raise SealiftError(url, message, "Check the chart's address.", code="chart-too-large")
            with closing(client.read_blob(reference, layer)) as chunks:
                return b"".join(oci.verify_chunks(chunks, layer, url))

    def _download_from_repository(self, repository_url: str, name: str, version: str) -> bytes:
        entry = self._find_entry(repository_url, name, version)
        archive_url = urljoin(f"{repository_url}/", str(entry["urls"][0]))
        if archive_url.startswith(OCI_SCHEME):
            return self._download_from_registry(archive_url)
        archive = self._download_file(archive_url, repository_url)
        expected_digest = str(entry.get("digest") or "").removeprefix("sha256:")
        if expected_digest and compute_checksum(archive) != f"sha256:{expected_digest}":
            message = f"the checksum of {name} {version} is not the one in index.yaml"
            hint = "Try again, and check any proxy."
            raise SealiftError(repository_url, message, hint, code="chart-checksum-mismatch")
        return archive

    def _find_entry(self, repository_url: str, name: str, version: str) -> Any:
        entries_by_name = self._load_entries(repository_url)
        if name not in entries_by_name:
            hint = suggest_closest_match(name, entries_by_name) if entries_by_name else "Check the repository's URL."
            raise SealiftError(repository_url, f"the repository has no chart {name}", hint, code="chart-not-found")
        entries = [entry for _, entry in select_fields(entries_by_name[name], "*") if get_field(entry, "urls", 0)]
        for entry in entries:
            if is_same_version(str(entry.get("version")), version):
                return entry
        newest_versions = [str(entry.get("version")) for entry in entries[:_MAX_SUGGESTED_VERSION_COUNT]]
        message = f"the repository has no version {version} of chart {name}"
        hint = f"Use a version that it lists, such as: {sanitize_text(', '.join(newest_versions))}."
        raise SealiftError(repository_url, message, hint, code="chart-version-not-found")

    def _load_entries(self, repository_url: str) -> dict[str, Any]:
        if repository_url not in self._entries_by_repository:
            index_url = f"{repository_url}/index.yaml"
            documents = parse_documents(self._download_file(index_url, repository_url), index_url, strict=False)
            self._entries_by_repository[repository_url] = get_mapping(documents[0].data, "entries") if documents else {}
        return self._entries_by_repository[repository_url]

    def _download_file(self, url: str, repository_url: str) -> bytes:
        return download_bytes(add_repository_credentials(self._redirect_url(url), self._redirect_url(repository_url)))

    def _redirect_url(self, url: str) -> str:
        url_parts = urlsplit(url)
        if base_url := self._redirects.get(url_parts.netloc.lower()):
            return base_url + url_parts._replace(scheme="", netloc="").geturl()
        return url
