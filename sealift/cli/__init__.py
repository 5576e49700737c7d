"""The `sealift` command line, with one module for each command.

The modules import their dependencies lazily, so that `--help` and each command load only what they use.
"""

import atexit
import gc
import os
import sys

import click

from sealift.cli.bundle import bundle
from sealift.cli.images import images
from sealift.cli.init import init
from sealift.cli.install import install
from sealift.cli.lock import lock
from sealift.cli.prune import prune
from sealift.cli.push import push
from sealift.cli.render import render
from sealift.cli.review import review
from sealift.cli.status import status
from sealift.cli.verify import verify
from sealift.core.errors import SealiftError


@click.group(commands=(init, lock, images, render, review, bundle, verify, push, install, status, prune))
@click.version_option(package_name="sealift", message="%(prog)s %(version)s", help="Print the version and exit.")
def sealift() -> None:
    """Install Knative and your workloads into air-gapped Kubernetes clusters, with Pulumi.

    On a host with internet access, create a project with `init`, pin its images with `lock`, and pack everything into
    one file with `bundle`. Transfer that file to the air-gapped host. There, `install` pushes the images to your
    registry and deploys them, and `status` checks the result.

    Run `sealift COMMAND --help` for the options of a command.
    """


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can fix exits with status 1 and no traceback."""
    _reduce_startup_time()
    try:
        sealift(prog_name="sealift")
    except SealiftError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename or 'sealift'}: {error.strerror or error}")


def _reduce_startup_time() -> None:
    """Skip work that a short-lived process does not need.

    On Python 3.15, the two garbage collector settings together save over 20% of the CPU time of `lock --check`.
    """
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # pydantic would scan every installed distribution.
    gc.set_threshold(50_000)  # Imports allocate many objects and free almost none.
    atexit.register(gc.freeze)  # Skips the full collection at interpreter shutdown.
