"""A chart's rendered manifests, as `vendor/` stores them."""

import json
from dataclasses import dataclass

from sealift.config.contents import Chart
from sealift.core.document import Document
from sealift.core.errors import Finding, raise_if_findings
from sealift.core.fields import get_field
from sealift.core.filesystem import compute_checksum
from sealift.lockfile.model import LockedChart
from sealift.lockfile.vendor import serialize_objects
from sealift.workloads.groups import ChartRelease, ManifestGroup
from sealift.workloads.helm_hooks import is_hook, parse_hooks
from sealift.workloads.loader import check_identity
from sealift.workloads.normalization import normalize_manifest
from sealift.workloads.scopes import assign_namespaces

_GENERATED_NAME_SUFFIX = "hook"


@dataclass(frozen=True)
class RenderedChart:
    """A chart's entry in the lock, and the `content` of its vendored file."""

    locked: LockedChart
    content: bytes

    def load_group(self, chart: Chart) -> ManifestGroup:
        """Return the normalized manifests. Raise `SealiftError` for each document that is not a manifest."""
        objects: list[Document] = []
        hook_documents: list[Document] = []
        skipped_hooks: list[Document] = []
        findings: list[Finding] = []
        for entry in json.loads(self.content):
            document = create_chart_document(chart.name, Document(entry["template"], entry["manifest"]))
            if is_hook(document.data):
                _assign_generated_name(document)
            identity_findings = list(check_identity(document))
            if is_hook(document.data) and not parse_hooks(document):
                if not identity_findings:
                    skipped_hooks.append(document)
            elif identity_findings:
                findings += identity_findings
            else:
                target = hook_documents if is_hook(document.data) else objects
                target.append(Document(document.name, normalize_manifest(document.data)))
        raise_if_findings(findings)

        digest = compute_checksum(f"{self.locked.digest} {self.locked.inputs}".encode())
        release = ChartRelease(chart.name, chart.namespace, self.locked.version, digest)
        group = ManifestGroup(chart.stage, objects, hook_documents, skipped_hooks, release)
        assign_namespaces([document.data for document in group.documents], chart.namespace)
        return group


def serialize_documents(documents: list[Document]) -> bytes:
    """Return the vendored file for `documents`, each of which is named after its template."""
    return serialize_objects([{"template": document.name, "manifest": document.data} for document in documents])


def create_chart_document(release_name: str, document: Document) -> Document:
    """Return `document`, which is named after its template, with a name that adds the chart and the object."""
    location = f"chart {release_name}, {document.name}"
    if object_name := get_field(document.data, "metadata", "name"):
        location += f" ({get_field(document.data, 'kind')} {object_name})"
    return Document(location, document.data)


def _assign_generated_name(hook_document: Document) -> None:
    """Replace `generateName` with a fixed name, because an object that is applied needs an identity."""
    metadata = hook_document.data["metadata"]
    if not metadata.get("name") and isinstance(metadata.get("generateName"), str):
        metadata["name"] = metadata.pop("generateName") + _GENERATED_NAME_SUFFIX
