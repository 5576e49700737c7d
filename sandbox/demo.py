"""The demonstration that `make up` runs: lock, bundle and install a copy of the stack `dev`."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from sandbox import REPOSITORY_ROOT, tools
from sandbox.cluster import Cluster
from sandbox.processes import start_supervised_process
from sandbox.project import Project
from sandbox.registry import Registry
from sandbox.upstream.server import DEFAULT_RCO_VERSION, FakeUpstream

_STACK_NAME = "dev"


@contextmanager
def install_demo_stack(directory: Path) -> Iterator[None]:
    """Install the stack, and print each command. The registry and the cluster run until the block ends."""
    bundle_path = directory / f"{_STACK_NAME}.tar"
    print("== Connected host: starting the fake upstream servers")
    with FakeUpstream(directory / "upstream") as fake_upstream:
        project = Project(directory, fake_upstream)
        _publish_contents(fake_upstream, project)
        _run_command(project, "sealift", "lock", "-s", _STACK_NAME)
        _run_command(project, "sealift", "bundle", "-s", _STACK_NAME, "--no-kit", "-o", str(bundle_path))
    print("\n== Air-gapped host: the upstream servers are stopped; starting a private registry and a cluster")
    with Registry(directory / "registry", auth="token") as registry, Cluster(directory / "cluster") as cluster:
        site = _read_portable_site_config() | {"bundle": bundle_path}
        project.configure_stack(_STACK_NAME, cluster, registry, **site)
        _run_command(project, "pulumi", "up", "--yes", "--skip-preview", "--non-interactive")
        _run_command(project, "sealift", "status", "-s", _STACK_NAME)
        _print_instructions(project, _write_environment_script(project, cluster))
        yield


def _read_portable_site_config() -> dict[str, Any]:
    """Return the repository's site config for the stack, without its registry and its cluster."""
    stack_config = yaml.safe_load((REPOSITORY_ROOT / f"Pulumi.{_STACK_NAME}.yaml").read_text()).get("config") or {}
    site = {key.removeprefix("sealift:"): value for key, value in stack_config.items()}
    return {key: value for key, value in site.items() if key not in ("registry", "cluster")}


def _publish_contents(fake_upstream: FakeUpstream, project: Project) -> None:
    """Publish everything that the stack's contents need, and make `fake_upstream` their source."""
    contents_directory = project.path / "stacks" / _STACK_NAME
    contents = yaml.safe_load((contents_directory / "contents.yaml").read_text()) or {}
    contents.pop("sources", None)
    contents["knative"] = (contents.get("knative") or {}) | {"version": fake_upstream.publish_module_release()}
    rco_settings = contents.get("runtimeComponents") or {}
    fake_upstream.publish_rco(rco_settings.get("version", DEFAULT_RCO_VERSION))
    manifest_files = contents_directory.glob("workloads/**/*.y*ml")
    manifests = [*yaml.safe_load_all(manifest_file.read_text()) for manifest_file in manifest_files]
    for image in {*_find_images(manifests), *contents.get("images", [])}:
        fake_upstream.publish_image(image)
    project.write_contents(_STACK_NAME, contents)
    # A lock of the real upstream servers pins digests that the fake does not have.
    (contents_directory / "lock.yaml").unlink(missing_ok=True)
    shutil.rmtree(contents_directory / "vendor", ignore_errors=True)


def _find_images(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for element in value:
            yield from _find_images(element)
    elif isinstance(value, dict):
        for key, child in value.items():
            if key in ("image", "applicationImage") and isinstance(child, str):
                yield child
            yield from _find_images(child)


def _run_command(project: Project, *command: str) -> None:
    """Print `command` and run it with this process's output. Exit if it fails."""
    print(f"\n$ {shlex.join(command)}")
    with start_supervised_process(command, cwd=project.path, env=project.env) as process:
        if process.wait():
            raise SystemExit(1)


def _write_environment_script(project: Project, cluster: Cluster) -> Path:
    kubectl_directory = tools.get_tool_path("kubectl").parent
    search_path = f"{kubectl_directory}{os.pathsep}{project.tool_environment['PATH']}"
    variables = project.tool_environment | {"KUBECONFIG": str(cluster.kubeconfig), "PATH": search_path}
    script_path = project.directory / "env"
    script_path.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))
    return script_path


def _print_instructions(project: Project, environment_script: Path) -> None:
    print(f"""
The sandbox is running; `make down` stops it. To use it with kubectl, pulumi and sealift in a shell:

    . {shlex.quote(str(environment_script))} && cd {shlex.quote(str(project.path))}
    kubectl get pods --all-namespaces
    pulumi preview""")
