"""Measures the time and memory of commands."""

import math
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from resource import struct_rusage
from typing import NamedTuple

type Command = Sequence[str | Path]

_MAX_ERROR_LENGTH = 2000


class Measurement(NamedTuple):
    """The resources that a batch of commands used."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float  # The highest resident set size of any one process.


def measure_commands(
    commands: Sequence[Command],
    env: Mapping[str, str],
    cwd: Path,
    *,
    concurrency: int = 1,
    timeout_seconds: float = math.inf,
) -> Measurement:
    """Run `commands`, `concurrency` at a time, and return their total usage.

    Raises `TimeoutError` if a command has not started after `timeout_seconds`; a running one is not interrupted.
    Exits with the command's output if one fails.
    """
    start_time = time.perf_counter()

    def run_command(command: Command) -> struct_rusage:
        if time.perf_counter() - start_time > timeout_seconds:
            raise TimeoutError
        with tempfile.TemporaryFile() as output_file:
            process = subprocess.Popen(command, env=env, cwd=cwd, stdout=output_file, stderr=output_file)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode:
                output_file.seek(0)
                output = output_file.read().decode()[-_MAX_ERROR_LENGTH:]
                raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output}")
        return usage

    with ThreadPoolExecutor(concurrency) as executor:
        usages = list(executor.map(run_command, commands))
    return Measurement(
        wall_seconds=time.perf_counter() - start_time,
        cpu_seconds=sum(usage.ru_utime + usage.ru_stime for usage in usages),
        peak_megabytes=convert_kibibytes_to_megabytes(max(usage.ru_maxrss for usage in usages)),
    )


def convert_kibibytes_to_megabytes(kibibytes: int) -> float:
    """Convert the unit of `ru_maxrss` on Linux to the unit of the result tables."""
    return kibibytes * 1024 / 1e6


def get_children_cpu_seconds() -> float:
    """Return the CPU time of all child processes that have exited."""
    times = os.times()
    return times.children_user + times.children_system
