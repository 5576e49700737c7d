"""Pins and renders the charts of one contents directory, and reuses those that have not changed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from sealift.charts.inputs import ChartInputs, is_same_version
from sealift.charts.rendered_chart import RenderedChart, serialize_documents
from sealift.charts.secrets import decode_secret_references, find_generated_values
from sealift.config.contents import STAGES
from sealift.core.document import Document
from sealift.core.errors import SealiftError, raise_if_findings
from sealift.core.fields import get_field, select_fields
from sealift.core.filesystem import compute_checksum
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, get_defined_kind, get_group_kind
from sealift.lockfile.model import Lock, LockedChart
from sealift.lockfile.vendor import VendorDirectory
from sealift.workloads.helm_hooks import is_hook, parse_hooks
lazy from sealift.charts.download import ChartDownloader
lazy from sealift.charts.helm import HelmWorkspace, find_helm, open_workspace


class ChartResolver:
    """Resolves charts without writing to the project.

    Args:
        redirects: For a host, the URL that serves it.
        previous_lock: The lock whose digests are kept, or None to pin every chart again.
        previous_vendor: The vendored files of `previous_lock`.
    """

    def __init__(
        self, redirects: Mapping[str, str], previous_lock: Lock | None, previous_vendor: VendorDirectory | None
    ) -> None:
        self._redirects = redirects
        self._previous_lock = previous_lock
        self._previous_vendor = previous_vendor

    def resolve_charts(self, all_inputs: Iterable[ChartInputs]) -> dict[str, RenderedChart]:
        """Return each chart by its release name. A chart can test for the CRDs of those that are installed before it.

        Raises:
            SealiftError: A chart is unavailable, invalid, not the pinned one, or generates a secret.
        """
        rendered_charts = {}
        api_versions: set[str] = set()
        for inputs in sorted(all_inputs, key=lambda inputs: STAGES.index(inputs.chart.stage)):
            rendered_chart = self._resolve_chart(inputs, sorted(api_versions))
            rendered_charts[inputs.chart.name] = rendered_chart
            api_versions.update(_list_api_versions(rendered_chart.load_group(inputs.chart).documents))
        return rendered_charts

    @cached_property
    def _downloader(self) -> ChartDownloader:
        return ChartDownloader(self._redirects)

    def _resolve_chart(self, inputs: ChartInputs, api_versions: list[str]) -> RenderedChart:
        capabilities = compute_checksum(" ".join(api_versions).encode()) if api_versions else None
        previous_chart = self._previous_lock.find_chart(inputs.chart.name) if self._previous_lock else None
        is_unchanged = not inputs.describe_change(previous_chart)
        if previous_chart and self._previous_vendor and is_unchanged and previous_chart.capabilities == capabilities:
            with suppress(SealiftError):  # A missing or edited file is rendered again.
                return RenderedChart(previous_chart, self._previous_vendor.read_file(previous_chart.file_name))

        settings_digest = inputs.settings_digest  # Reports an invalid values file before any download.
        executable = find_helm(inputs)
        chart_files, digest = self._fetch_chart(inputs, previous_chart)
        with open_workspace(executable, inputs, chart_files) as workspace:
            version = _read_version(workspace)
            content = _render_vendored_file(workspace, api_versions)
        locked_chart = LockedChart(
            name=inputs.chart.name,
            source=inputs.source,
            version=version,
            digest=digest,
            inputs=settings_digest,
            capabilities=capabilities,
        )
        return RenderedChart(locked_chart, content)

    def _fetch_chart(self, inputs: ChartInputs, previous_chart: LockedChart | None) -> tuple[dict[str, bytes], str]:
        """Return the chart's files and digest. Raise if a version that is already pinned has another digest."""
        if inputs.chart.is_local:
            return inputs.local_files, inputs.local_digest
        archive = self._downloader.download_archive(inputs)
        digest = compute_checksum(archive)
        if previous_chart and inputs.has_same_release(previous_chart) and digest != previous_chart.digest:
            raise SealiftError(
                inputs.format_location("version"),
                f"{inputs.source} {previous_chart.version} is now {digest}; the lock pins {previous_chart.digest}",
                "The version was published again. If you trust the new chart, run `sealift lock --update`.",
                code="chart-digest-changed",
            )
        return {"": archive}, digest


def _read_version(workspace: HelmWorkspace) -> str:
    chart = workspace.inputs.chart
    if chart.version and not chart.is_local:
        return chart.version
    version = workspace.read_version()
    if chart.version and not is_same_version(chart.version, version):
        message = f"version is {chart.version}, but {chart.chart} has version {version}"
        hint = "Correct `version`, or remove it: a local chart needs none."
        raise SealiftError(workspace.inputs.format_location("version"), message, hint, code="chart-version-mismatch")
    return version


def _render_vendored_file(workspace: HelmWorkspace, api_versions: list[str]) -> bytes:
    """Render the chart twice, which reveals generated values, and return the content of its vendored file."""
    documents = workspace.render_documents(api_versions)
    repeated_documents = workspace.render_documents(api_versions)
    applied_documents = [document for document in documents if not _is_skipped(document)]
    repeated_applied_documents = [document for document in repeated_documents if not _is_skipped(document)]
    raise_if_findings(find_generated_values(workspace.inputs.chart.name, applied_documents, repeated_applied_documents))
    for document in applied_documents:
        decode_secret_references(document.data)
    skipped_hooks = [_strip_skipped_hook(document) for document in documents if _is_skipped(document)]
    return serialize_documents([*applied_documents, *skipped_hooks])


def _is_skipped(document: Document) -> bool:
    return is_hook(document.data) and not parse_hooks(document)


def _strip_skipped_hook(document: Document) -> Document:
    """Return only what `lock` needs to report the hook. Its other fields may be generated secrets."""
    identity = {key: document.data.get(key) for key in ("apiVersion", "kind", "metadata")}
    return Document(document.name, identity)


def _list_api_versions(documents: Iterable[Document]) -> Iterator[str]:
    """Yield `group/version` and `group/version/Kind` for each version that a CRD among `documents` serves."""
    for document in documents:
        if get_group_kind(document.data) != CUSTOM_RESOURCE_DEFINITION:
            continue
        group, kind = get_defined_kind(document.data)
        for _, version in select_fields(document.data, "spec.versions.*"):
            if get_field(version, "served"):
                api_version = f"{group}/{get_field(version, 'name')}"
                yield from (api_version, f"{api_version}/{kind}")
