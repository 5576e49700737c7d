"""Measures each command on a stack with Serving, Eventing, and workloads that each have their own image."""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.tables import print_table_header, print_table_row
from benchmarks.timing import Measurement, measure_commands
from benchmarks.workloads import write_runtime_component
from sandbox.cluster import Cluster
from sandbox.project import Project
from sandbox.registry import Registry
from sandbox.upstream.server import FakeUpstream

_COMMIT_SCRIPT = "git init && git add stacks certs *.* && git -c user.name=a -c user.email=a@a.test commit -m a"


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its table."""
    parser = argparse.ArgumentParser("python -m benchmarks commands", description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 100])
    workload_counts = parser.parse_args(arguments).counts
    columns = []
    for workload_count in workload_counts:
        with tempfile.TemporaryDirectory(prefix="sealift-") as directory:
            columns.append(_measure_lifecycle(Path(directory), workload_count))

    print_table_header("Command", *(f"{workload_count} workloads" for workload_count in workload_counts))
    for label in columns[0]:
        measurements = [column[label] for column in columns]
        cells = [
            f"{measurement.wall_seconds:.2f} s, {measurement.peak_megabytes:.0f} MB" for measurement in measurements
        ]
        print_table_row(label, *cells)


def _measure_lifecycle(directory: Path, workload_count: int) -> dict[str, Measurement]:
    """Run the commands from `init` to `destroy`, and return the fastest run of each by row label."""
    measurement_by_label: dict[str, Measurement] = {}

    def measure_command(command_line: str, note: str = "", run_count: int = 1) -> None:
        label = f"`{command_line.partition(' --to')[0]}`"
        if note:
            label += f", {note}"
        runs = [measure_commands([command_line.split()], project.env, project.path) for _ in range(run_count)]
        measurement_by_label[label] = min(runs)

    with (
        FakeUpstream(directory / "upstream") as fake_upstream,
        Registry(directory / "registry", auth="token") as registry,
    ):
        project = Project(directory, fake_upstream)
        manifest_paths = _write_contents(project, fake_upstream, workload_count)
        measure_command("sealift --help", run_count=3)
        measure_command("sealift init ../new")
        measure_command("sealift lock", "first")
        measure_command("sealift lock", "unchanged", run_count=3)
        measure_command("sealift images", run_count=3)
        measure_command("sealift bundle --no-kit")
        measure_command("sealift verify dev.tar", run_count=3)
        project.env["PRIVATE_REGISTRY_USERNAME"] = registry.push_username
        project.env["PRIVATE_REGISTRY_PASSWORD"] = registry.push_password
        measure_command(f"sealift push dev.tar --to {registry.host}/mirror --ca-file {registry.ca_file}")

        with Cluster(directory / "cluster") as cluster:
            project.configure_stack("dev", cluster, registry, bundle="dev.tar")
            subprocess.run(
                _COMMIT_SCRIPT, shell=True, cwd=project.path, env=project.env, check=True, capture_output=True
            )
            edited_path = manifest_paths[0]
            edited_path.write_text(edited_path.read_text().replace("64Mi", "96Mi"))
            measure_command("sealift review --base HEAD", run_count=3)
            measure_command("pulumi preview", "first")
            measure_command("pulumi up -yf", "first")
            measure_command("pulumi up -yf", "unchanged")
            measure_command("sealift status", run_count=3)
            measure_command("pulumi destroy -yf")
    return measurement_by_label


def _write_contents(project: Project, fake_upstream: FakeUpstream, workload_count: int) -> list[Path]:
    """Publish the releases and images, write the contents `dev`, and return the paths of its manifests."""
    version = fake_upstream.publish_module_release()
    fake_upstream.publish_rco()
    workloads_directory = project.write_contents("dev", {"knative": {"version": version, "eventing": {}}}) / "workloads"
    shutil.rmtree(workloads_directory)
    workloads_directory.mkdir()
    manifest_paths = []
    for index in range(workload_count):
        image = f"quay.io/shop/app-{index}:1"
        fake_upstream.publish_image(image)
        manifest_paths.append(write_runtime_component(workloads_directory, index, image))
    return manifest_paths
