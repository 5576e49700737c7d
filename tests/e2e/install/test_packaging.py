"""sealift works outside its checkout, installed from a wheel or from git."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest

from sandbox import REPOSITORY_ROOT, tools
from sandbox.objects import is_condition_true
from tests.support.fake_release import commit_all_files
from tests.support.manual import list_code_blocks

PACKAGED_PATHS = (
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "Pulumi.yaml",
    "Pulumi.dev.yaml",
    "__main__.py",
    "sealift",
    "components",
)


def run_command(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout


def create_virtualenv(directory, sealift_requirement, *, link_dependencies):
    """Install `sealift_requirement` into a new virtualenv.

    With `link_dependencies`, every package but sealift is a link into the running environment. Otherwise pip resolves
    and downloads them.
    """
    venv.create(directory, symlinks=True)
    pip_command = [sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", sealift_requirement]
    if not link_dependencies:
        run_command(*pip_command, f"pulumi-kubernetes=={tools.PROVIDER_VERSION}")  # The sandbox has only this plugin.
        return
    site_packages = Path(sysconfig.get_path("purelib", vars={"base": directory}))
    for package_path in Path(sysconfig.get_path("purelib")).iterdir():
        if "sealift" not in package_path.name and package_path.name != "__pycache__":
            (site_packages / package_path.name).symlink_to(package_path)
    run_command(*pip_command, "--no-index", "--no-build-isolation")


def assert_project_vendors_sealift(project):
    wheel_path = f"./vendor/sealift-{metadata.version('sealift')}-py3-none-any.whl"
    assert wheel_path in (project.path / "requirements.txt").read_text().splitlines()
    assert (project.path / wheel_path).is_file()


@pytest.fixture(scope="module")
def git_repository(tmp_path_factory):
    directory = tmp_path_factory.mktemp("repository")
    run_command("cp", "-a", *(REPOSITORY_ROOT / name for name in PACKAGED_PATHS), directory)
    (directory / ".gitignore").write_text("__pycache__/\n")
    commit_all_files(directory)
    return directory


@pytest.fixture(params=[True, pytest.param(False, marks=pytest.mark.stress)], ids=["linked", "resolved"])
def install_and_deploy(request, tmp_path, fake_upstream, create_project, start_cluster, registry):
    """A function that installs sealift, runs it from `init` to `pulumi up`, and returns the project and its cluster."""
    project = create_project()
    cluster = start_cluster()
    virtualenv = tmp_path / "venv"

    def run_workflow(sealift_requirement, program_source=None):
        create_virtualenv(virtualenv, sealift_requirement, link_dependencies=request.param)
        version = fake_upstream.publish_module_release()
        project.env["PATH"] = project.env["PATH"].replace(f"{sys.prefix}/bin", f"{virtualenv}/bin")
        project.env["KNATIVE_VERSION"] = version
        shutil.rmtree(project.path)
        project.path.mkdir()
        project.run_sealift("init", ".")
        assert (project.path / ".venv").resolve() == virtualenv.resolve()

        project.write_contents("dev", {"knative": {"version": version}})
        if program_source:
            (project.path / "__main__.py").write_text(program_source)
        project.run_sealift("lock")
        project.run_sealift("bundle", "--no-kit")
        project.configure_stack("dev", cluster, registry, bundle="dev.tar")
        project.run_pulumi("up", "--yes", "--skip-preview")
        assert is_condition_true(cluster.get_object("knativeserving", "knative-serving", "knative-serving"), "Ready")
        return project, cluster

    yield run_workflow
    cluster.stop()


def test_wheel_install_deploys_serving(install_and_deploy, git_repository, tmp_path):
    source_directory = git_repository.copy(tmp_path / "source", follow_symlinks=False)
    run_command(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source_directory
    )
    (wheel_path,) = tmp_path.glob("sealift-*.whl")
    project, _ = install_and_deploy(wheel_path)
    assert_project_vendors_sealift(project)
    assert "ready  " in project.run_sealift("status").stdout


def test_git_install_runs_documented_components_program(install_and_deploy, git_repository):
    program_source = list_code_blocks("python", "docs/components.md")[0]
    project, cluster = install_and_deploy(f"git+{git_repository.as_uri()}", program_source)
    assert_project_vendors_sealift(project)
    assert cluster.get_object("configmap", "platform", "knative-serving")["data"] == {"serving": "1.15.2"}
