"""Keeps secrets out of a chart's vendored manifests."""

import base64
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from sealift.charts.rendered_chart import create_chart_document
from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import FieldPath, get_field, get_mapping, iter_leaves
from sealift.kubernetes.objects import KubernetesObject
from sealift.workloads.secret_references import SECRET_REFERENCE_PATTERN

_GENERATED_VALUE_HINT = (
    "Set the chart's value for the field, with ${sealift:secrets.NAME} for a secret, or its option for an existing"
    " Secret or for cert-manager."
)


def find_generated_values(
    release_name: str, documents: Sequence[Document], repeated_documents: Sequence[Document]
) -> Iterator[Finding]:
    """Yield a finding, without the value, for each field that differs between two renderings of one chart.

    A pod template's annotations may differ: charts put a random value or a checksum there to restart the pods.
    """
    absent_document = Document("templates", None)
    for document, repeated_document in zip_longest(documents, repeated_documents, fillvalue=absent_document):
        if document.data == repeated_document.data:
            continue
        for path, value in iter_leaves(document.data):
            if value != get_field(repeated_document.data, *path) and not _is_template_annotation(path):
                yield create_chart_document(release_name, document).create_finding(
                    path,
                    "the chart generates a new value at each rendering; a generated secret must not be in vendor/",
                    _GENERATED_VALUE_HINT,
                    code="chart-generates-secret",
                )


def decode_secret_references(manifest: KubernetesObject) -> None:
    """Move each value of a Secret in which the chart encoded a `${sealift:...}` reference to `stringData`, in place."""
    if (get_field(manifest, "apiVersion"), get_field(manifest, "kind")) != ("v1", "Secret"):
        return
    data = get_mapping(manifest, "data")
    for key, encoded_value in list(data.items()):
        try:
            text = base64.b64decode(str(encoded_value)).decode()
        except ValueError:
            continue
        if SECRET_REFERENCE_PATTERN.search(text):
            manifest["stringData"] = {key: text} | get_mapping(manifest, "stringData")
            del data[key]


def _is_template_annotation(path: FieldPath) -> bool:
    return path[-4:-1] == ("template", "metadata", "annotations")
