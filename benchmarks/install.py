"""Compares `pulumi up` with Run:ai's shell installer, from an empty cluster and registry to Serving Ready."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import override

from benchmarks.image_sets import IMAGE_SPEC_FACTORIES
from benchmarks.relay import start_relay
from benchmarks.tables import print_table_header, print_table_row
from sandbox import tools
from sandbox.cluster import Cluster
from sandbox.objects import is_condition_true
from sandbox.project import Project
from sandbox.registry import Registry
from sandbox.shell_installer import SERVING_NAME, ShellInstaller, get_mirrored_name
from sandbox.upstream.images import Layer
from sandbox.upstream.server import FakeUpstream

_SEALIFT_LABEL = "sealift"
_SHELL_LABEL = "shell installer"
_SHELL_WITHOUT_DELAYS_LABEL = "shell installer without its fixed delays"

# Ascending, as the images of the `knative` set are.
_PROGRAMS_BY_SIZE = (
    "cleanup",
    "migrate",
    "queue",
    "activator",
    "autoscaler-hpa",
    "autoscaler",
    "operator-webhook",
    "webhook",
    "kourier",
    "controller",
    "operator",
    "envoy",
)


class _FullSizeUpstream(FakeUpstream):
    """A fake upstream whose operator and Serving images have the layers of the `knative` set, for realistic sizes."""

    @override
    def _write_image_index(
        self, name: str, tag: str, version: str, layers: Mapping[str, Sequence[Layer]], env: Sequence[str] = ()
    ) -> str:
        spec_by_program = dict(zip(_PROGRAMS_BY_SIZE, IMAGE_SPEC_FACTORIES["knative"](), strict=True))
        program = get_mirrored_name(name).partition("/")[2]
        if "eventing" not in name and program in spec_by_program:
            _, layer_specs_by_architecture = spec_by_program[program]
            random_layers = [_create_random_layer(seed, size) for seed, size in layer_specs_by_architecture["amd64"]]
            layers = {"linux/amd64": [*random_layers, *layers["linux/amd64"][1:]]}
        return super()._write_image_index(name, tag, version, layers, env)


@cache
def _create_random_layer(seed: str, size: int) -> Layer:
    return Layer.from_seed(size, seed)


class _InstallBenchmark:
    """A bundle for sealift, and the same images as an OCI layout for the shell installer. Extracting is not timed."""

    def __init__(self, directory: Path, round_trip_seconds: float) -> None:
        self._directory = directory
        self._round_trip_seconds = round_trip_seconds
        self.bundle_path = directory / "bundle.tar"
        with _FullSizeUpstream(directory / "upstream") as fake_upstream:
            self._version = fake_upstream.publish_module_release()
            self._project = Project(directory / "project", fake_upstream)
            self._project.write_contents("bench", {"knative": {"version": self._version, "preset": "runai"}})
            self._project.run_sealift("lock", "-s", "bench")
            self._project.run_sealift("bundle", "-s", "bench", "--no-kit", "-o", self.bundle_path)
            self._chart_path = fake_upstream.get_chart_path(self._version)

        self._layout_path = directory / "layout"
        self._layout_path.mkdir()
        subprocess.run(["tar", "-xf", self.bundle_path, "-C", self._layout_path], check=True)
        index_entries = json.loads((self._layout_path / "index.json").read_text())["manifests"]
        self.images = [entry["annotations"]["org.opencontainers.image.ref.name"] for entry in index_entries]

    def measure_sealift(self) -> float:
        """Return the seconds that `pulumi up` takes."""
        with self._start_site() as (cluster, registry, push_host):
            registry_settings = {"url": f"{registry.host}/mirror", "pushUrl": f"{push_host}/mirror"}
            self._project.configure_stack(
                "bench", cluster, registry, bundle=self.bundle_path, registry=registry_settings
            )
            os.sync()
            start_time = time.perf_counter()
            self._project.run_pulumi("up", "--yes", "--skip-preview")
            elapsed_seconds = time.perf_counter() - start_time
            if not is_condition_true(cluster.get_object("knativeserving", SERVING_NAME, SERVING_NAME), "Ready"):
                raise SystemExit("`pulumi up` succeeded, but KnativeServing is not Ready")
            self._project.run_pulumi("stack", "rm", "--yes", "--force")
        return elapsed_seconds

    def measure_shell_installer(self, *, use_fixed_delays: bool) -> float:
        """Return the seconds that the shell installer's steps take."""
        with self._start_site() as (cluster, registry, push_host):
            installer = ShellInstaller(
                cluster, registry, self._version, self._chart_path, cluster.directory, use_fixed_delays
            )
            os.sync()
            start_time = time.perf_counter()
            installer.push_images({image: f"oci:{self._layout_path}:{image}" for image in self.images}, push_host)
            installer.install_operator()
            installer.install_serving()
            return time.perf_counter() - start_time

    @contextmanager
    def _start_site(self) -> Iterator[tuple[Cluster, Registry, str]]:
        """Yield an empty cluster, an empty registry, and the host of the relay in front of the registry."""
        with (
            tempfile.TemporaryDirectory(dir=self._directory) as directory,
            Registry(Path(directory, "registry")) as registry,
            start_relay(registry.port, self._round_trip_seconds) as relay_port,
            Cluster(Path(directory, "cluster")) as cluster,
        ):
            cluster.trust_registry(registry)
            yield cluster, registry, f"127.0.0.1:{relay_port}"


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its table."""
    parser = argparse.ArgumentParser("python -m benchmarks install", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the installer with its fixed delays runs only once")
    parser.add_argument("--delay", type=int, default=30, help="the round-trip time to the registry, in milliseconds")
    options = parser.parse_args(arguments)
    tools.install_tools("skopeo", "helm")
    times_by_label: dict[str, list[float]] = {_SEALIFT_LABEL: [], _SHELL_WITHOUT_DELAYS_LABEL: [], _SHELL_LABEL: []}
    with tempfile.TemporaryDirectory(prefix="sealift-benchmark-") as directory:
        benchmark = _InstallBenchmark(Path(directory), options.delay / 1000)
        bundle_megabytes = benchmark.bundle_path.stat().st_size / 1e6
        print(
            f"{len(benchmark.images)} images, {bundle_megabytes:.0f} MB, {options.delay} ms round trip."
            f" {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start.\n",
            flush=True,
        )
        for _ in range(options.repeats):
            times_by_label[_SEALIFT_LABEL].append(benchmark.measure_sealift())
            times_by_label[_SHELL_WITHOUT_DELAYS_LABEL].append(
                benchmark.measure_shell_installer(use_fixed_delays=False)
            )
        times_by_label[_SHELL_LABEL].append(benchmark.measure_shell_installer(use_fixed_delays=True))

    print_table_header("Empty cluster to Serving Ready", "Median seconds", "Runs", "sealift's speedup")
    sealift_seconds = statistics.median(times_by_label[_SEALIFT_LABEL])
    for label, times in times_by_label.items():
        median_seconds = statistics.median(times)
        speedup = "" if label == _SEALIFT_LABEL else f"{median_seconds / sealift_seconds:.2f}x"
        print_table_row(label, f"{median_seconds:.1f}", ", ".join(f"{seconds:.1f}" for seconds in times), speedup)
