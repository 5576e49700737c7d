"""Runs the `pulumi` command.

The Automation API does not fit: `install` needs Pulumi's own terminal output, its Ctrl-C handling, and secrets on
standard input.
"""

import json
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from sealift.core.errors import SealiftError
from sealift.installer.backend import BACKEND_URL_VARIABLE, format_backend_address

_MAX_UPDATE_COUNT = 100


@dataclass(frozen=True)
class StackUpdate:
    """One `pulumi up` in a stack's update history."""

    start_time: float  # Whole seconds since the epoch.
    has_succeeded: bool


@dataclass(frozen=True)
class PulumiCli:
    """The `pulumi` on the `PATH` of `env`, run in the directory `cwd` with exactly the variables in `env`."""

    cwd: Path
    env: Mapping[str, str] = field(repr=False)  # Contains the passphrase and passwords.

    def run_attached(self, *arguments: str) -> int:
        """Run Pulumi on this process's terminal, and return its exit code.

        This process ignores Ctrl-C meanwhile, so that Pulumi has time to save its state.
        """
        executable = self._find_executable()
        sys.stdout.flush()
        # Unlike `SIG_IGN`, a handler is not inherited by the child.
        previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            return subprocess.run([executable, *arguments], cwd=self.cwd, env=self.env).returncode
        finally:
            signal.signal(signal.SIGINT, previous_handler)

    def run_captured(self, *arguments: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run Pulumi with its output captured. Pass a secret as `stdin`, where no process list shows it.

        If `check` is true, a nonzero exit code raises `SealiftError` with Pulumi's message.
        """
        result = subprocess.run(
            [self._find_executable(), "--non-interactive", *arguments],
            cwd=self.cwd,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if check and result.returncode:
            message = result.stderr.strip().removeprefix("error: ")
            if backend_url := self.env.get(BACKEND_URL_VARIABLE):
                message = message.replace(backend_url, format_backend_address(backend_url))
            raise SealiftError(f"pulumi {' '.join(arguments[:2])}", message, code="pulumi-command-failed")
        return result

    def export_state(self, stack_name: str) -> Any:
        """Return the state of `stack_name` with its secrets encrypted, or None if the backend has no such stack."""
        return self._query_stack(stack_name, "export")

    def list_updates(self, stack_name: str) -> list[StackUpdate]:
        """Return the most recent `pulumi up` runs of `stack_name`. A stack that is not in the backend has none."""
        entries = self._query_stack(stack_name, "history", "--json", "--page-size", str(_MAX_UPDATE_COUNT))
        return [
            StackUpdate(datetime.fromisoformat(entry["startTime"]).timestamp(), entry["result"] == "succeeded")
            for entry in entries or ()
            if entry["kind"] == "update"
        ]

    def _query_stack(self, stack_name: str, *arguments: str) -> Any:
        """Return the JSON output of `pulumi stack ARGUMENTS`, or None if the backend has no `stack_name`.

        Any other failure raises, so that an unreachable backend is never mistaken for an empty one.
        """
        try:
            return json.loads(self.run_captured("stack", *arguments, "--stack", stack_name).stdout)
        except SealiftError:
            summaries = json.loads(self.run_captured("stack", "ls", "--json").stdout)
            if any(summary["name"] == stack_name for summary in summaries):
                raise
            return None

    def _find_executable(self) -> Path:
        if executable := shutil.which("pulumi", path=self.env["PATH"]):
            return Path(executable).absolute()
        message = "the command is not on PATH, and the bundle has no kit"
        hint = "Install Pulumi, or create the bundle on the connected host without --no-kit."
        raise SealiftError("pulumi", message, hint, code="pulumi-not-found")
