"""Compares mirroring through `pulumi up` with `sealift push` of the same bundle. Cells are SET/DELAY, as in `mirror`.

The stack has no cluster. The mirroring time is the first `pulumi up` minus a second one, which has no changes.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.image_sets import SOURCE_REGISTRY, ImageSet, load_image_set
from benchmarks.mirror import Cell, select_cells
from benchmarks.registry_fixture import SEALIFT_EXECUTABLE, start_registry_fixture
from benchmarks.tables import print_table_header, print_table_row
from benchmarks.timing import Command, measure_commands
from sandbox import tools
from sandbox.project import Project


class _Timings(NamedTuple):
    push_seconds: float
    first_up_seconds: float
    second_up_seconds: float


def _ensure_bundle(project: Project, contents_name: str, image_set: ImageSet) -> Path:
    bundle_path = project.path / f"{contents_name}.tar"
    if not bundle_path.exists():
        archive = image_set.layout_path.as_posix()
        images = [{"image": f"{SOURCE_REGISTRY}/{image}", "archive": archive} for image in image_set.digests]
        project.write_contents(contents_name, {"knative": False, "platforms": "all", "images": images})
        project.run_sealift("bundle", "-s", contents_name, "--no-kit")
    return bundle_path


def _measure_cell(project: Project, cell: Cell) -> _Timings:
    image_set = load_image_set(cell.image_set_name)
    bundle_path = _ensure_bundle(project, cell.image_set_name, image_set)
    with start_registry_fixture(cell.round_trip_milliseconds, tls=False) as fixture:
        push = fixture.measure_commands(
            [[SEALIFT_EXECUTABLE, "push", bundle_path, "--to", fixture.host, "--plain-http"]]
        )
        fixture.verify_pushed_images(image_set)

    with start_registry_fixture(cell.round_trip_milliseconds, tls=False) as fixture:
        site = {"registry": {"url": fixture.host}, "mirrorOnly": [cell.image_set_name], "bundle": bundle_path}
        project.configure_stack("bench", None, fixture.registry, **site)
        up_command: Command = [tools.get_tool_path("pulumi"), "up", "--yes", "--skip-preview", "--non-interactive"]
        os.sync()
        first_up = measure_commands([up_command], project.env, project.path)
        second_up = measure_commands([up_command], project.env, project.path)
        fixture.verify_pushed_images(image_set)
        project.run_pulumi("stack", "rm", "--yes", "--force")
    return _Timings(push.wall_seconds, first_up.wall_seconds, second_up.wall_seconds)


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its table."""
    parser = argparse.ArgumentParser("python -m benchmarks up", description=__doc__)
    parser.add_argument("cells", nargs="*", default=["30"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    print_table_header("Cell", "`sealift push`", "`pulumi up`", "Second `up`", "Mirroring", "Mirroring / push")
    with tempfile.TemporaryDirectory(prefix="sealift-benchmark-") as directory:
        project = Project(Path(directory))
        for cell in select_cells(options.cells, "push"):
            runs = [_measure_cell(project, cell) for _ in range(options.repeats)]
            medians = _Timings(*map(statistics.median, zip(*runs, strict=True)))
            mirroring_seconds = medians.first_up_seconds - medians.second_up_seconds
            print_table_row(
                f"{cell.image_set_name}/{cell.round_trip_milliseconds}",
                *(f"{seconds:.2f}" for seconds in (*medians, mirroring_seconds)),
                f"{mirroring_seconds / medians.push_seconds:.2f}x",
            )
