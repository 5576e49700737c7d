"""Compares `pulumi preview` and a no-change `pulumi up` of many workloads with a minimal Pulumi program."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.tables import print_table_header, print_table_row
from benchmarks.timing import Command, measure_commands
from sandbox import tools
from sandbox.cluster import Cluster
from sandbox.project import Project
from sandbox.registry import Registry
from sandbox.upstream.server import FakeUpstream

_IMAGE = "quay.io/shop/app:1"
_NAMESPACE_COUNT = 5
_UP_ARGUMENTS = ("up", "--yes", "--skip-preview")
_ARGUMENTS_BY_LABEL = {"preview": ("preview",), "up": _UP_ARGUMENTS}

_RUNTIME_COMPONENT_TEMPLATE = """\
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata: {{name: app-{index}, namespace: team-{namespace_index}, labels: {{tier: web}}}}
spec:
  applicationImage: {image}
  manageTLS: false
  service: {{port: 9080}}
  env: [{{name: NUMBER, value: "{index}"}}]
  resources: {{requests: {{cpu: 100m, memory: 64Mi}}}}
  probes: {{readiness: {{httpGet: {{path: /ready, port: 9080}}}}}}
"""

# No validation, ordering or waiting: the lower bound for Pulumi with these objects.
_MINIMAL_PROGRAM = """\
import json

import pulumi
import pulumi_kubernetes as k8s

provider = k8s.Provider("cluster", context="bench", kube_client_settings={"qps": 500, "burst": 500})
with open("objects.json") as file:
    for resource_type, name, inputs in json.load(file):
        pulumi.CustomResource(resource_type, name, inputs, pulumi.ResourceOptions(provider=provider))
"""


def write_runtime_component(directory: Path, index: int, image: str) -> Path:
    """Write the manifest of the RuntimeComponent `app-<index>` into `directory`, and return its path."""
    path = directory / f"app-{index}.yaml"
    path.write_text(
        _RUNTIME_COMPONENT_TEMPLATE.format(index=index, namespace_index=index % _NAMESPACE_COUNT, image=image)
    )
    return path


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its table."""
    parser = argparse.ArgumentParser("python -m benchmarks workloads", description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(arguments)
    with (
        tempfile.TemporaryDirectory(prefix="sealift-") as directory,
        FakeUpstream(Path(directory, "upstream")) as fake_upstream,
        Registry(Path(directory, "registry"), auth="token") as registry,
        Cluster(Path(directory, "cluster"), "bench") as cluster,
    ):
        fake_upstream.publish_rco()
        fake_upstream.publish_image(_IMAGE)
        sealift_project = Project(Path(directory, "sealift"), fake_upstream)
        workloads_directory = sealift_project.write_contents("bench", {"knative": False}) / "workloads"
        workloads_directory.mkdir()
        sealift_project.configure_stack("bench", cluster, registry, online=True, timeouts={"workloads": "20m"})
        minimal_project = Project(Path(directory, "minimal"))
        (minimal_project.path / "__main__.py").write_text(_MINIMAL_PROGRAM)
        minimal_project.add_context(cluster)
        minimal_project.run_pulumi("stack", "init", "bench")

        print_table_header("Workloads", "Command", "sealift", "Minimal program", "Ratio")
        for workload_count in sorted(options.counts):
            for index in range(workload_count):
                write_runtime_component(workloads_directory, index, _IMAGE)
            sealift_project.run_sealift("lock", "-s", "bench")
            sealift_project.run_pulumi(*_UP_ARGUMENTS)
            _copy_objects(sealift_project, minimal_project)
            minimal_project.run_pulumi(*_UP_ARGUMENTS)
            for label, pulumi_arguments in _ARGUMENTS_BY_LABEL.items():
                cells = _compare_projects(sealift_project, minimal_project, pulumi_arguments, options.runs)
                print_table_row(workload_count, label, *cells)


def _copy_objects(sealift_project: Project, minimal_project: Project) -> None:
    """Write the Kubernetes resources in the state of `sealift_project` to `objects.json` of `minimal_project`."""
    state_path = minimal_project.directory / "exported.json"
    sealift_project.run_pulumi("stack", "export", "--show-secrets", "--file", state_path)
    state = json.loads(state_path.read_text(), object_hook=_unwrap_secret)
    objects = [
        (resource["type"], resource["id"], resource["inputs"])
        for resource in state["deployment"]["resources"]
        if resource["type"].startswith("kubernetes:")
    ]
    (minimal_project.path / "objects.json").write_text(json.dumps(objects))


def _unwrap_secret(json_object: dict[str, Any]) -> Any:
    return json.loads(json_object["plaintext"]) if "plaintext" in json_object else json_object


def _compare_projects(
    sealift_project: Project, minimal_project: Project, pulumi_arguments: Sequence[str], run_count: int
) -> list[str]:
    """Run Pulumi in both projects alternately, and return their median times and the ratio as table cells."""
    command: Command = [tools.get_tool_path("pulumi"), "--non-interactive", *pulumi_arguments, "--expect-no-changes"]
    sealift_times = []
    minimal_times = []
    for _ in range(run_count):
        sealift_times.append(measure_commands([command], sealift_project.env, sealift_project.path).wall_seconds)
        minimal_times.append(measure_commands([command], minimal_project.env, minimal_project.path).wall_seconds)
    sealift_seconds = statistics.median(sealift_times)
    minimal_seconds = statistics.median(minimal_times)
    return [f"{sealift_seconds:.1f} s", f"{minimal_seconds:.1f} s", f"{sealift_seconds / minimal_seconds:.2f}"]
