"""Compares `sealift push` and `sealift bundle` with crane and skopeo, against a real registry.

A cell is JOB/SET/DELAY. An argument selects the cells with all its segments: `push`, `many/30`, `push/knative/0`.
"""

import argparse
import itertools
import math
import os
import shutil
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.image_sets import load_image_set
from benchmarks.registry_fixture import RegistryFixture, start_registry_fixture
from benchmarks.tables import print_table_header, print_table_row
from benchmarks.timing import Command, Measurement, get_children_cpu_seconds
from sandbox import tools

CONCURRENCY_BY_PEER = {"8 cranes": 8, "crane": 1, "skopeo": 1}

_MIN_PEER_TIMEOUT_SECONDS = 15
_MAX_SLOWDOWN_TO_REPEAT = 1.3
# The work that `sealift bundle` does in addition to downloading.
_PACKAGING_SCRIPT = "tar cf out/all.tar -C out blobs && sha256sum out/all.tar && sync out/all.tar"


class Cell(NamedTuple):
    """One benchmark case."""

    job: str
    image_set_name: str
    round_trip_milliseconds: int

    def __str__(self) -> str:
        return "/".join(map(str, self))


_CELLS = [Cell(*values) for values in itertools.product(("push", "bundle"), ("knative", "inference", "many"), (0, 30))]


@dataclass
class CellResult:
    """The measurements of one table row.

    Attributes:
        label: The row's first column.
        measurements_by_tool: The completed runs.
        timeout_by_tool: The timeout, in seconds, of each peer that exceeded it.
        auxiliary_seconds: The samples for the last column, which differs by job.
    """

    label: str
    measurements_by_tool: dict[str, list[Measurement]] = field(default_factory=dict)
    timeout_by_tool: dict[str, float] = field(default_factory=dict)
    auxiliary_seconds: list[float] = field(default_factory=list)

    def record_run(self, tool: str, fixture: RegistryFixture, commands: Sequence[Command]) -> bool:
        """Measure `commands`, and return whether they finished. A peer times out at twice the best peer's time."""
        timeout_seconds = math.inf
        if tool != "sealift":
            timeout_seconds = max(_MIN_PEER_TIMEOUT_SECONDS, 2 * self.get_best_peer_seconds())
        concurrency = CONCURRENCY_BY_PEER.get(tool, 1)
        try:
            measurement = fixture.measure_commands(commands, concurrency=concurrency, timeout_seconds=timeout_seconds)
        except TimeoutError:
            self.timeout_by_tool[tool] = timeout_seconds
            return False
        self.measurements_by_tool.setdefault(tool, []).append(measurement)
        return True

    def get_median_seconds(self, tool: str) -> float:
        """Return the median wall time of `tool`, which must have completed a run."""
        return statistics.median(measurement.wall_seconds for measurement in self.measurements_by_tool[tool])

    def get_best_peer_seconds(self) -> float:
        """Return the lowest median of the peers, or infinity if none has completed a run."""
        peers = [tool for tool in self.measurements_by_tool if tool != "sealift"]
        return min(map(self.get_median_seconds, peers), default=math.inf)

    def compute_speedup(self, additional_peer_seconds: float = 0) -> float:
        """Return how many times faster sealift is than the best peer."""
        return (self.get_best_peer_seconds() + additional_peer_seconds) / self.get_median_seconds("sealift")

    def print_row(self) -> None:
        """Print the row below the header from `_print_header`."""
        text_by_tool = {tool: f"over {seconds:.0f}" for tool, seconds in self.timeout_by_tool.items()}
        text_by_tool |= {tool: f"{self.get_median_seconds(tool):.2f}" for tool in self.measurements_by_tool}
        times = [text_by_tool.get(tool, "") for tool in ("sealift", *CONCURRENCY_BY_PEER)]
        cpu_seconds = statistics.median(measurement.cpu_seconds for measurement in self.measurements_by_tool["sealift"])
        auxiliary_text = f"{statistics.median(self.auxiliary_seconds):.2f}" if self.auxiliary_seconds else ""
        print_table_row(self.label, *times, f"{self.compute_speedup():.2f}x", f"{cpu_seconds:.2f}", auxiliary_text)


def select_cells(patterns: Sequence[str], job: str) -> list[Cell]:
    """Return the cells of `job` that have all segments of any of `patterns`. Exit if no cell of any job matches."""
    segment_sets = [set(filter(None, pattern.split("/"))) for pattern in patterns]
    matching_cells = [cell for cell in _CELLS if any(segments <= set(map(str, cell)) for segments in segment_sets)]
    if not matching_cells:
        raise SystemExit(f"no cell matches {' '.join(patterns)}; expected one of {', '.join(map(str, _CELLS))}")
    return [cell for cell in matching_cells if cell.job == job]


def _schedule_runs(tool_names: Sequence[str], repeat_count: int, result: CellResult) -> Iterator[str]:
    """Yield the tools round-robin, so that noise affects all equally. A much slower peer than the best runs once."""
    yield from tool_names
    max_seconds = _MAX_SLOWDOWN_TO_REPEAT * result.get_best_peer_seconds()
    repeated_tools = [
        tool
        for tool in result.measurements_by_tool
        if tool == "sealift" or result.get_median_seconds(tool) < max_seconds
    ]
    for _ in range(repeat_count - 1):
        yield from repeated_tools


def _measure_push(cell: Cell, options: argparse.Namespace) -> tuple[CellResult, CellResult]:
    """Return the results of a push to an empty registry, and of a second push that has nothing to send."""
    image_set = load_image_set(cell.image_set_name)
    first_push = CellResult(str(cell))
    second_push = CellResult(str(cell._replace(job="again")))
    for tool in _schedule_runs(options.tools, options.repeats, first_push):
        with start_registry_fixture(cell.round_trip_milliseconds, tls=options.tls) as fixture:
            commands = fixture.build_push_commands(tool, image_set)
            if not first_push.record_run(tool, fixture, commands):
                continue
            fixture.verify_pushed_images(image_set)
            if options.again:
                second_push.record_run(tool, fixture, commands)
            if tool == "sealift":  # The registry's CPU time becomes available when it exits.
                initial_cpu_seconds = get_children_cpu_seconds()
                fixture.registry.stop()
                first_push.auxiliary_seconds.append(get_children_cpu_seconds() - initial_cpu_seconds)
    return first_push, second_push


def _measure_bundle(cell: Cell, options: argparse.Namespace) -> CellResult:
    image_set = load_image_set(cell.image_set_name)
    result = CellResult(str(cell))
    with start_registry_fixture(cell.round_trip_milliseconds, tls=options.tls) as fixture:
        fixture.measure_commands(fixture.build_push_commands("sealift", image_set))
        fixture.create_locked_project(image_set)
        for tool in _schedule_runs(options.tools, options.repeats, result):
            if result.record_run(tool, fixture, fixture.prepare_pull_commands(tool, image_set)):
                fixture.verify_pulled_images(image_set)
            if tool == "8 cranes":
                packaging = fixture.measure_commands([["sh", "-c", _PACKAGING_SCRIPT]])
                result.auxiliary_seconds.append(packaging.wall_seconds)
            shutil.rmtree(fixture.output_directory)
    return result


def _print_header(title: str, auxiliary_title: str) -> None:
    print()
    print_table_header(title, "sealift", *CONCURRENCY_BY_PEER, "Speedup", "sealift's CPU", auxiliary_title)


def _print_speedup_summary(label: str, speedups: Sequence[float]) -> None:
    if speedups and all(map(math.isfinite, speedups)):
        print(f"\n{label}: geometric mean {statistics.geometric_mean(speedups):.2f}x, worst {min(speedups):.2f}x")


def _run_push_cells(cells: Sequence[Cell], options: argparse.Namespace) -> None:
    _print_header("Push", "Registry's CPU")
    first_pushes = []
    second_pushes = []
    for cell in cells:
        first_push, second_push = _measure_push(cell, options)
        first_push.print_row()
        first_pushes.append(first_push)
        second_pushes.append(second_push)
    _print_speedup_summary("Push", [result.compute_speedup() for result in first_pushes])
    if options.again:
        _print_header("Nothing to send", "")
        for result in second_pushes:
            result.print_row()
        _print_speedup_summary("Nothing to send", [result.compute_speedup() for result in second_pushes])


def _run_bundle_cells(cells: Sequence[Cell], options: argparse.Namespace) -> None:
    _print_header("Bundle", "tar, sha256sum, sync")
    results = []
    for cell in cells:
        result = _measure_bundle(cell, options)
        result.print_row()
        results.append(result)
    download_speedups = [result.compute_speedup() for result in results]
    _print_speedup_summary("Bundle, against the peers' download alone", download_speedups)
    packaged_results = [result for result in results if result.auxiliary_seconds]
    total_speedups = [
        result.compute_speedup(statistics.median(result.auxiliary_seconds)) for result in packaged_results
    ]
    _print_speedup_summary("Bundle, when the peers also make one checksummed file", total_speedups)


def _parse_tool_names(text: str) -> list[str]:
    return ["sealift", *filter(None, text.split(","))]


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its tables."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("cells", nargs="*", default=[""])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tls", action="store_true", help="use TLS and Basic authentication instead of plain HTTP")
    parser.add_argument("--tools", type=_parse_tool_names, default=",".join(CONCURRENCY_BY_PEER))
    parser.add_argument("--no-again", dest="again", action="store_false", help="skip the pushes with nothing to send")
    options = parser.parse_args(arguments)
    push_cells = select_cells(options.cells, "push")
    bundle_cells = select_cells(options.cells, "bundle")
    tools.install_tools("registry", "crane", "skopeo")
    print(f"Median seconds. {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start.")
    if push_cells:
        _run_push_cells(push_cells, options)
    if bundle_cells:
        _run_bundle_cells(bundle_cells, options)
