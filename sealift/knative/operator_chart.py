"""The Knative Operator's Helm chart: its images, its objects, and the patch that sealift applies to it."""

import gzip
import io
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, iter_leaves
from sealift.core.filesystem import compute_checksum
from sealift.core.yaml_loader import parse_documents
from sealift.kubernetes.image_fields import QUALIFIED_IMAGE_PATTERN, canonicalize_image
from sealift.kubernetes.kinds import is_cluster_scoped
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.lockfile.model import ImageUse

OPERATOR_CHART_NAME = "knative-operator"
OPERATOR_IMAGE_KEY = "knative_operator.knative_operator"
MAX_UNPACKED_BYTES = 64 << 20

_VALUES_FILE = f"{OPERATOR_CHART_NAME}/values.yaml"
_TEMPLATES_DIRECTORY = f"{OPERATOR_CHART_NAME}/templates/"

_SERVICE_ACCOUNT_LINE = re.compile(rb"^( +)serviceAccountName:.*\n", re.MULTILINE)
_PULL_SECRETS_REPLACEMENT = rb"""\g<0>{{- with (.Values.sealift).pullSecret }}
\1imagePullSecrets:
\1  - name: {{ . | quote }}
{{- end }}
"""
# Kubernetes sets the rules of an aggregated role, and each upgrade would clear them again.
_EMPTY_RULES_LINE = re.compile(rb"^rules: \[\].*\n", re.MULTILINE)

_DOCUMENT_SEPARATOR = re.compile(rb"^---", re.MULTILINE)
_TEMPLATE_ACTION = re.compile(rb"\{\{.*?\}\}")
_CRD_KIND_LINE = re.compile(rb"^kind: CustomResourceDefinition", re.MULTILINE)
_LITERAL_IMAGE = re.compile(rf"image: *[\"']?({QUALIFIED_IMAGE_PATTERN.pattern})")
_API_VERSION = re.compile(r"^apiVersion: *[\"']?([\w./-]+)", re.MULTILINE)
_KIND = re.compile(r"^kind: *[\"']?(\w+)", re.MULTILINE)
_METADATA_NAME = re.compile(r"^metadata:.*\n(?:(?:[ #{].*)?\n)*?  name: *[\"']?([\w.:-]+)", re.MULTILINE)


@dataclass(frozen=True)
class OperatorChart:
    """An unpacked chart. `files` maps the path of each regular file in the archive to its content."""

    files: dict[str, bytes]

    @classmethod
    def from_archive(cls, archive: bytes, name: str) -> Self:
        """Unpack `archive`. Raise `SealiftError`, located at `name`, if it is too large or not the operator's chart."""
        hint = "Check `sources.chartRepository` in the contents."
        files = {}
        unpacked_bytes = 0
        try:
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                for member in tar:
                    unpacked_bytes += member.size + tarfile.BLOCKSIZE  # Counting headers bounds the member count.
                    if unpacked_bytes > MAX_UNPACKED_BYTES:
                        message = f"the chart unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB"
                        raise SealiftError(name, message, hint, code="chart-too-large")
                    if member.isfile() and (file := tar.extractfile(member)):
                        files[member.name] = file.read()
        except tarfile.TarError, EOFError, OSError:
            raise SealiftError(name, "not a Helm chart", hint, code="invalid-chart") from None
        if _VALUES_FILE not in files:
            raise SealiftError(name, "not the Knative Operator's chart", hint, code="wrong-chart")
        return cls(files)

    def find_images(self) -> list[tuple[ImageUse, str]]:
        """Return the use and canonical reference for each pair of `image` and `tag` in the chart's values.

        Raises:
            SealiftError: If a template contains a literal image, which no value can override.
        """
        for file_name, template in self._templates.items():
            if match := _LITERAL_IMAGE.search(template.decode()):
                message = f"no value sends {match[1]} to the mirror"
                raise SealiftError(
                    file_name, message, "Choose another operator version.", code="hard-coded-chart-image"
                )
        values = parse_documents(self.files[_VALUES_FILE], "values.yaml", strict=False)[0].data
        images = []
        for path, image in iter_leaves(values):
            parent_path = path[:-1]
            if path[-1] == "image" and (tag := get_field(values, *parent_path, "tag")):
                use = ImageUse(step="operator", via="value", key=".".join(map(str, parent_path)))
                images.append((use, canonicalize_image(f"{image}:{tag}")))
        return images

    def extract_crds(self) -> list[KubernetesObject]:
        """Return the CRDs of KnativeServing and KnativeEventing. Their schemas contain no template actions."""
        crds = []
        for file_name, template in self._split_templates():
            if _CRD_KIND_LINE.search(template):
                documents = parse_documents(_TEMPLATE_ACTION.sub(b"", template), file_name, strict=False)
                crds.append(documents[0].data)
        return crds

    def list_object_keys(self, namespace: str) -> list[ObjectKey]:
        """Return the key of each object that the templates can render into `namespace`. Their names are literals."""
        keys = []
        for _, template in self._split_templates():
            text = template.decode()
            api_version = _API_VERSION.search(text)
            kind = _KIND.search(text)
            name = _METADATA_NAME.search(text)
            if api_version and kind and name:
                group, _, _ = api_version[1].rpartition("/")
                object_namespace = "" if is_cluster_scoped((group, kind[1])) else namespace
                keys.append(ObjectKey(group, kind[1], object_namespace, name[1]))
        return keys

    def build_patched_archive(self, version: str) -> tuple[str, bytes]:
        """Return the file name and content of the chart with a value for the pull secret, which upstream omits.

        The file name contains a checksum, because Pulumi detects a changed chart only by its path.
        """
        patched_files = dict(self.files)
        for file_name, template in self._templates.items():
            template_with_pull_secret = _SERVICE_ACCOUNT_LINE.sub(_PULL_SECRETS_REPLACEMENT, template)
            patched_files[file_name] = _EMPTY_RULES_LINE.sub(b"", template_with_pull_secret)

        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as tar:
            for file_name, content in sorted(patched_files.items()):
                member = tarfile.TarInfo(file_name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        tar_content = buffer.getvalue()
        short_checksum = compute_checksum(tar_content)[-8:]
        return f"{OPERATOR_CHART_NAME}-{version}-{short_checksum}.tgz", gzip.compress(tar_content, mtime=0)

    @property
    def _templates(self) -> dict[str, bytes]:
        return {name: content for name, content in self.files.items() if name.startswith(_TEMPLATES_DIRECTORY)}

    def _split_templates(self) -> Iterator[tuple[str, bytes]]:
        """Yield the file name and the text of each YAML document in the templates."""
        for file_name, content in self._templates.items():
            for template in _DOCUMENT_SEPARATOR.split(content):
                yield file_name, template
