"""The `init` command."""

import os
from pathlib import Path

import click

lazy from sealift.config.contents import Knative
lazy from sealift.core.document import Document
lazy from sealift.kit.sealift_wheel import build_sealift_wheel
lazy from sealift.project.scaffold import create_project

_VERSION_VARIABLE = "KNATIVE_VERSION"


@click.command(short_help="Create a Pulumi project.")
@click.argument("directory", metavar="DIR", type=Path)
def init(directory: Path) -> None:
    """Create a Pulumi project with one stack, `dev`, in DIR. Run it on the connected host.

    stacks/dev/contents.yaml lists what to install, and stacks/dev/workloads/ is for your Kubernetes manifests.
    Pulumi.dev.yaml names the cluster and the registry. The project also gets CI jobs for GitHub and GitLab, and a copy
    of sealift in vendor/ for CI to install. No file is overwritten.

    Set KNATIVE_VERSION to choose the version of the Knative Operator.

    \b
    Example: sealift init knative && cd knative && sealift bundle
    """
    version_document = Document(_VERSION_VARIABLE, {"version": os.environ.get(_VERSION_VARIABLE) or None})
    knative_version = Knative.from_document(version_document).version
    wheel_name, wheel_content = build_sealift_wheel()
    create_project(directory, knative_version, {wheel_name: wheel_content})
    print(f"Wrote {directory}, for Knative Operator {knative_version}.")
    print(f"Next: put manifests in {directory}/stacks/dev/workloads/, then run `cd {directory} && sealift bundle`.")
