"""Runs `sealift` on a pseudo-terminal, for tests of its prompts."""

import errno
import os
import pty
import select
import subprocess
import sys

_OUTPUT_TIMEOUT_SECONDS = 120


def run_sealift_on_terminal(project, arguments, answers_by_prompt):
    """Run `sealift` in the sandbox `project`, and return its exit code and everything that the terminal showed.

    `answers_by_prompt` is a sequence of (prompt, answer). Each answer is typed when its prompt appears.
    """
    controller_fd, terminal_fd = pty.openpty()
    command = ["setsid", "--ctty", "--wait", sys.executable, "-m", "sealift", *arguments]
    streams = {"stdin": terminal_fd, "stdout": terminal_fd, "stderr": terminal_fd}
    output = b""
    with subprocess.Popen(command, cwd=project.path, env=project.env, **streams) as process:
        os.close(terminal_fd)
        try:
            search_offset = 0
            for prompt, answer in answers_by_prompt:
                while (prompt_offset := output.find(prompt.encode(), search_offset)) < 0:
                    chunk = _read_chunk(controller_fd, output)
                    assert chunk, f"the process exited before the prompt {prompt!r}:\n{output.decode()}"
                    output += chunk
                search_offset = prompt_offset + len(prompt)
                os.write(controller_fd, f"{answer}\n".encode())
            while chunk := _read_chunk(controller_fd, output):
                output += chunk
            process.wait()
        finally:
            os.close(controller_fd)  # Sends SIGHUP to a process that is still running.
    return process.returncode, output.decode()


def _read_chunk(controller_fd, earlier_output):
    """Return the next output, or b"" once the process has closed the terminal."""
    readable_fds, _, _ = select.select([controller_fd], [], [], _OUTPUT_TIMEOUT_SECONDS)
    assert readable_fds, f"no output for {_OUTPUT_TIMEOUT_SECONDS} s after:\n{earlier_output.decode()}"
    try:
        return os.read(controller_fd, 1 << 16)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return b""
