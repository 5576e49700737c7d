"""Starts background processes that cannot outlive this process, and waits for their effects."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

_LOG_TAIL_LENGTH = 2000

# The command runs in a new session, next to a subshell that kills the session when the write end of a pipe closes.
# The kernel closes that end however this process exits, so even SIGKILL leaves no orphan. A process group is not
# enough, because Pulumi starts each plugin in a new one.
_SUPERVISOR_SCRIPT = """
(
    read _ <"/dev/fd/$0"
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" && set -- ${line##*) } && [ "$4" = $$ ] && [ "$3" != $$ ] && kill -KILL "${line%% *}"
    done
    kill -KILL 0
) >/dev/null 2>&1 &
exec "$@"
"""


@contextmanager
def start_supervised_process(command: Sequence[str | Path], **popen_options: Any) -> Iterator[subprocess.Popen[str]]:
    """Start `command`. The process and its descendants are killed when the block ends or this process exits."""
    read_descriptor, write_descriptor = os.pipe()
    shell_command = ["/bin/sh", "-c", _SUPERVISOR_SCRIPT, str(read_descriptor), *command]
    with subprocess.Popen(
        shell_command, pass_fds=[read_descriptor], start_new_session=True, text=True, **popen_options
    ) as process:
        os.close(read_descriptor)
        try:
            yield process
        finally:
            os.close(write_descriptor)
            process.wait()


class BackgroundProcess:
    """A supervised process that appends its output to `log_file`."""

    def __init__(self, command: Sequence[str | Path], log_file: Path, env: Mapping[str, str] | None = None) -> None:
        self.log_file = log_file
        self._exit_stack = ExitStack()
        with log_file.open("ab") as log_stream:
            self._popen = self._exit_stack.enter_context(
                start_supervised_process(
                    command, stdin=subprocess.DEVNULL, stdout=log_stream, stderr=log_stream, env=env
                )
            )

    @property
    def exit_code(self) -> int | None:
        """The exit code, or None while the process runs."""
        return self._popen.poll()

    def wait_until(self, is_ready: Callable[[], object], timeout_seconds: float = 120) -> None:
        """Wait until `is_ready` returns a true value.

        Raises:
            RuntimeError: The process exited. The message contains the end of its log.
            TimeoutError: `timeout_seconds` elapsed.
        """
        description = f"the process that writes {self.log_file}"
        wait_until(lambda: self.exit_code is not None or is_ready(), description, timeout_seconds)
        if self.exit_code is not None:
            self.stop()
            log_tail = self.log_file.read_text()[-_LOG_TAIL_LENGTH:]
            raise RuntimeError(f"process exited with code {self.exit_code}; {self.log_file} ends with:\n{log_tail}")

    def stop(self) -> None:
        """Kill the process and its descendants. Does nothing if they are already stopped."""
        self._exit_stack.close()


def wait_until[T](
    check: Callable[[], T | None], description: str, timeout_seconds: float = 120, interval_seconds: float = 0.05
) -> T:
    """Call `check` every `interval_seconds` seconds, and return its first true result.

    Raises:
        TimeoutError: `timeout_seconds` elapsed. The message ends with `description`.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_seconds:.0f} s waiting for {description}")
        time.sleep(interval_seconds)
    return result
