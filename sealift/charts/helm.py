"""Runs `helm` on local files. It contacts no cluster, and receives values only in private files."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

from sealift.charts.inputs import ChartInputs
from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.core.formatting import sanitize_text
from sealift.core.yaml_loader import parse_documents
from sealift.core.yaml_writer import dump_yaml
from sealift.workloads.loader import flatten_lists

# The contents are independent of any cluster, and Helm's default depends on how the binary was built.
KUBERNETES_VERSION = "1.34.0"
# Without a cluster Helm lists no kinds, so a chart that tests for one of these would use a removed API version.
_BUILT_IN_API_VERSIONS = (
    "apps/v1/Deployment",
    "autoscaling/v2/HorizontalPodAutoscaler",
    "batch/v1/CronJob",
    "discovery.k8s.io/v1/EndpointSlice",
    "networking.k8s.io/v1/Ingress",
    "networking.k8s.io/v1/IngressClass",
    "networking.k8s.io/v1/NetworkPolicy",
    "policy/v1/PodDisruptionBudget",
    "scheduling.k8s.io/v1/PriorityClass",
)
_TIMEOUT_SECONDS = 120
_MAX_ERROR_LINE_COUNT = 20
_MAX_ERROR_LINE_LENGTH = 1000
_SOURCE_HEADER = re.compile(rb"^---\n# Source: (.+)\n", re.MULTILINE)


@dataclass(frozen=True)
class HelmWorkspace:
    """A private temporary `directory` that has a copy of the chart at `chart_path`."""

    executable: str
    inputs: ChartInputs
    directory: Path
    chart_path: Path

    def read_version(self) -> str:
        """Return the version in the chart's `Chart.yaml`."""
        (document,) = parse_documents(self._run_helm("show", "chart", str(self.chart_path)), "Chart.yaml")
        return str(get_field(document.data, "version"))

    def render_documents(self, api_versions: Iterable[str]) -> list[Document]:
        """Return the CRDs, objects and hooks, each named after its template. The chart can test for `api_versions`."""
        chart = self.inputs.chart
        options = [f"--namespace={chart.namespace}", f"--kube-version={KUBERNETES_VERSION}", "--include-crds"]
        options += [f"--api-versions={version}" for version in (*_BUILT_IN_API_VERSIONS, *api_versions)]
        for layer_index, values in enumerate(self.inputs.value_layers):
            file_name = f"values-{layer_index}.yaml"
            (self.directory / file_name).write_text(dump_yaml(values), "utf-8")
            options.append(f"--values={file_name}")
        output = self._run_helm("template", chart.name, str(self.chart_path), *options)

        documents = []
        for template_name, content in batched(_SOURCE_HEADER.split(output)[1:], 2, strict=True):
            template = template_name.decode(errors="replace")
            for document in parse_documents(content, f"chart {chart.name}, {template}", strict=False):
                documents += [Document(template, element.data) for element in flatten_lists(document)]
        return documents

    def _run_helm(self, *arguments: str) -> bytes:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
        environment |= {"KUBECONFIG": os.devnull, "HELM_NO_PLUGINS": "1"}
        location = self.inputs.format_location()
        description = f"`helm {arguments[0]}` for chart {self.inputs.chart.name}"
        try:
            process = subprocess.run(
                [self.executable, *arguments],
                cwd=self.directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            message = f"{description} did not finish in {_TIMEOUT_SECONDS} seconds"
            raise SealiftError(location, message, "Check the chart's templates.", code="helm-timeout") from None
        if process.returncode:
            lines = process.stderr.decode(errors="replace").splitlines()
            details = [sanitize_text(line, _MAX_ERROR_LINE_LENGTH) for line in lines if line and "--debug" not in line]
            message = "\n  ".join([f"{description} failed:", *details[:_MAX_ERROR_LINE_COUNT]])
            hint = "Correct the values or the chart. For a missing dependency, run `helm dependency build`."
            raise SealiftError(location, message, hint, code="helm-failed")
        return process.stdout


def find_helm(inputs: ChartInputs) -> str:
    """Return the absolute path of `helm`. Raise `SealiftError` at the chart of `inputs` if it is not installed."""
    if executable := shutil.which("helm"):
        return str(Path(executable).absolute())
    raise SealiftError(
        inputs.format_location(),
        f"chart {inputs.chart.name} must be rendered, and `helm` is not on the PATH",
        "Install Helm 3 or later on the connected host. The air-gapped host does not need it.",
        code="helm-missing",
    )


@contextmanager
def open_workspace(executable: str, inputs: ChartInputs, chart_files: Mapping[str, bytes]) -> Iterator[HelmWorkspace]:
    """Yield a workspace with `chart_files` by relative path, or with the archive that has the path ""."""
    with TemporaryDirectory(prefix="sealift-chart-") as directory_name:
        directory = Path(directory_name)
        chart_path = directory / ("chart.tgz" if "" in chart_files else "chart")
        for name, content in chart_files.items():
            (chart_path / name).parent.mkdir(parents=True, exist_ok=True)
            (chart_path / name).write_bytes(content)
        yield HelmWorkspace(executable, inputs, directory, chart_path)
