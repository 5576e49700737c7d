"""`python -m sandbox up` installs the stack `dev` in a sandbox and leaves it running. `down` stops it."""

import argparse
import fcntl
import os
import shutil
import signal
import subprocess
import sys

from sandbox import REPOSITORY_ROOT, tools
from sandbox.cluster import CLUSTER_TOOLS
from sandbox.demo import install_demo_stack
from sandbox.project import PROJECT_TOOLS

SANDBOX_DIRECTORY = REPOSITORY_ROOT / ".sandbox"
# The daemon keeps this file locked, so the PID in a locked file never belongs to an unrelated process.
PID_FILE = SANDBOX_DIRECTORY / "daemon.pid"
READY_MARKER = SANDBOX_DIRECTORY / "ready"


def start_sandbox() -> int:
    """Replace any running sandbox with a new one, print the output of its install, and return an exit code."""
    tools.install_tools("registry", *CLUSTER_TOOLS, *PROJECT_TOOLS)
    stop_sandbox()
    shutil.rmtree(SANDBOX_DIRECTORY, ignore_errors=True)
    SANDBOX_DIRECTORY.mkdir(mode=0o700)
    daemon = subprocess.Popen(
        [sys.executable, "-u", "-m", "sandbox", "daemon"],
        cwd=REPOSITORY_ROOT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert daemon.stdout
    try:
        for line in daemon.stdout:
            print(line.decode(errors="replace"), end="", flush=True)
    except KeyboardInterrupt:
        os.killpg(daemon.pid, signal.SIGTERM)
    if READY_MARKER.exists():
        return 0
    daemon.wait()
    print(f"sandbox: stopped. The logs are in {SANDBOX_DIRECTORY}/cluster/logs", file=sys.stderr)
    return 1


def run_daemon() -> int:
    """Install the stack, redirect the output to a log file, and keep the sandbox running until SIGTERM."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with PID_FILE.open("w") as pid_stream:
        fcntl.flock(pid_stream, fcntl.LOCK_EX)
        print(os.getpid(), file=pid_stream, flush=True)
        with install_demo_stack(SANDBOX_DIRECTORY), (SANDBOX_DIRECTORY / "sandbox.log").open("w") as log_stream:
            READY_MARKER.touch()
            # The redirection closes the pipe that `start_sandbox` reads, so that function returns.
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log_stream.fileno(), stream.fileno())
            signal.pause()
    return 0


def stop_sandbox() -> int:
    """Stop the daemon, if one runs, and wait until it has exited. Return an exit code."""
    if not PID_FILE.exists():
        return 0
    with PID_FILE.open() as pid_stream:
        try:
            fcntl.flock(pid_stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.killpg(int(pid_stream.read()), signal.SIGTERM)
            fcntl.flock(pid_stream, fcntl.LOCK_EX)
            print("sandbox: stopped")
    return 0


def main() -> int:
    """Run the subcommand that the command line names, and return its exit code."""
    commands = {"up": start_sandbox, "down": stop_sandbox, "daemon": run_daemon}
    parser = argparse.ArgumentParser(prog="python -m sandbox", description=__doc__)
    parser.add_argument("command", choices=commands, metavar="up|down")
    return commands[parser.parse_args().command]()


if __name__ == "__main__":
    sys.exit(main())
