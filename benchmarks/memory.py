"""Measures the peak resident memory of `sealift push` and `sealift bundle`, with a 5 GB layer and with 1,500 images."""

import argparse
import sys
from collections.abc import Sequence

from benchmarks.image_sets import load_image_set
from benchmarks.registry_fixture import RegistryFixture, start_registry_fixture
from benchmarks.tables import print_table_header, print_table_row
from benchmarks.timing import Command, convert_kibibytes_to_megabytes

_LABEL_BY_IMAGE_SET = {"large-layer": "One layer of 5 GB", "1500-images": "1,500 two-platform images"}

# A process inherits its parent's peak resident size, so this small parent runs the command.
_MEASURE_PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open("peak", "w"))
"""


def _measure_peak_memory(fixture: RegistryFixture, commands: Sequence[Command]) -> str:
    """Run `commands`, and return their peak memory and wall time as a table cell."""
    wrapped_commands: list[Command] = [[sys.executable, "-c", _MEASURE_PEAK_SCRIPT, *command] for command in commands]
    wall_seconds = fixture.measure_commands(wrapped_commands).wall_seconds
    peak_megabytes = convert_kibibytes_to_megabytes(int((fixture.directory / "peak").read_text()))
    return f"{peak_megabytes:.0f} MB, {wall_seconds:.1f} s"


def main(arguments: list[str]) -> None:
    """Run the benchmark with the command-line `arguments`, and print its table."""
    parser = argparse.ArgumentParser("python -m benchmarks memory", description=__doc__)
    parser.add_argument("--only", choices=_LABEL_BY_IMAGE_SET)
    options = parser.parse_args(arguments)
    image_set_names = [options.only] if options.only else list(_LABEL_BY_IMAGE_SET)
    print_table_header("Images", "`sealift push`", "`sealift bundle`")
    for name in image_set_names:
        image_set = load_image_set(name)
        with start_registry_fixture(0, tls=True) as fixture:
            push_usage = _measure_peak_memory(fixture, fixture.build_push_commands("sealift", image_set))
            fixture.verify_pushed_images(image_set)
            fixture.create_locked_project(image_set)
            bundle_usage = _measure_peak_memory(fixture, fixture.prepare_pull_commands("sealift", image_set))
            fixture.verify_pulled_images(image_set)
        print_table_row(_LABEL_BY_IMAGE_SET[name], push_usage, bundle_usage)
