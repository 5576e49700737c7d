"""The Pulumi CLI process that runs this program."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil
import pulumi

from sealift.components.command_line import parse_command_line
from sealift.components.run_cache import cache_per_run


@dataclass(frozen=True)
class Engine:
    """The process of the Pulumi engine.

    Attributes:
        process: The CLI's process.
        arguments: The CLI's arguments, without the executable.
        is_inline: Whether the Automation API runs the program inside its caller's process.
    """

    process: psutil.Process
    arguments: list[str]
    is_inline: bool


@cache_per_run
def find_engine() -> Engine | None:
    """Return the engine of the current run, or None if there is none, as under mocks."""
    program_process = psutil.Process()
    for ancestor in program_process.parents():
        is_language_host = _get_process_name(ancestor).startswith("pulumi-language")
        if is_language_host and (engine_process := ancestor.parent()):
            return Engine(engine_process, _get_process_arguments(engine_process), is_inline=False)

    # The Automation API starts the CLI as a child of an inline program, one for each stack that it operates on.
    for child in program_process.children():
        if not _get_process_name(child).startswith("pulumi"):
            continue
        arguments = _get_process_arguments(child)
        options = parse_command_line(arguments).options
        stack_names = [stack.rpartition("/")[2] for stack in options.get("stack", [])]
        if "client" in options and pulumi.get_stack() in stack_names:
            return Engine(child, arguments, is_inline=True)
    return None


def get_program_directory() -> Path:
    """Return the working directory of the providers. For an inline program, that is the workspace's `work_dir`."""
    engine = find_engine()
    if engine and engine.is_inline:
        return Path(engine.process.cwd())
    return Path.cwd()


def format_program_path(path: Path) -> str:
    """Return the absolute `path` relative to the program directory, so that it is valid on any host of the state."""
    return os.path.relpath(path, get_program_directory())


def _get_process_name(process: psutil.Process) -> str:
    """Return "" for a process that has exited or belongs to another user."""
    try:
        return process.name()
    except psutil.Error:
        return ""


def _get_process_arguments(process: psutil.Process) -> list[str]:
    """Return [] for a process that has exited, such as the CLI of another stack."""
    try:
        return process.cmdline()[1:]
    except psutil.NoSuchProcess:
        return []
