"""`init`, `lock`, `images` and `--version`, called through the `sealift` entry point."""

import json
import sys
import tomllib
import zipfile
from dataclasses import dataclass

import pytest
import yaml

from sandbox import REPOSITORY_ROOT
from sealift.cli import main
from tests.support.fake_release import build_knative_service


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    output: str  # Standard output, then standard error.


@pytest.fixture
def run_command(monkeypatch, capsys):
    """A function that runs `sealift` in a directory, in this process."""

    def run_command(directory, *arguments):
        monkeypatch.chdir(directory)
        monkeypatch.setattr(sys, "argv", ["sealift", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = "".join(capsys.readouterr())
        if isinstance(exit_info.value.code, str):  # Python would print the message and exit with status 1.
            return CommandResult(1, output + exit_info.value.code)
        return CommandResult(exit_info.value.code, output)

    return run_command


def test_version_matches_pyproject(run_command, tmp_path):
    version = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_command(tmp_path, "--version") == CommandResult(0, f"sealift {version}\n")


def test_init_writes_project_that_locks(run_command, fake_project, monkeypatch):
    monkeypatch.setenv("KNATIVE_VERSION", "1.18.0")  # The only version of the fake release.
    assert run_command(fake_project.root.parent, "init", fake_project.root.name).exit_code == 0
    result = run_command(fake_project.root, "lock")
    assert result.exit_code == 0
    assert result.output.startswith("dev: 5 images,")
    assert (fake_project.root / "stacks/contents.schema.json").is_file()
    assert "pulumi.run(deploy_stack)" in (fake_project.root / "__main__.py").read_text()


def test_init_requires_sealift_from_wheel_inside_project(run_command, tmp_path):
    run_command(tmp_path, "init", ".")
    lines = (tmp_path / "requirements.txt").read_text().splitlines()
    wheel_path, *pinned_requirements = (line for line in lines if not line.startswith("#"))
    assert wheel_path.startswith("./vendor/sealift-")
    with zipfile.ZipFile(tmp_path / wheel_path) as wheel:
        assert "sealift/components/program.py" in wheel.namelist()
    assert [requirement.partition("==")[0] for requirement in pinned_requirements] == ["pulumi", "pulumi-kubernetes"]


def test_init_reads_knative_version_from_environment(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("KNATIVE_VERSION", "v1.20.2")
    run_command(tmp_path, "init", "new")
    contents = yaml.safe_load((tmp_path / "new/stacks/dev/contents.yaml").read_text())
    assert contents["knative"]["version"] == "1.20.2"


def test_init_rejects_invalid_knative_version(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("KNATIVE_VERSION", "latest")
    result = run_command(tmp_path, "init", "new")
    assert result.exit_code == 1
    assert "KNATIVE_VERSION" in result.output
    assert not (tmp_path / "new").exists()


def test_init_appends_to_existing_gitignore(run_command, tmp_path):
    (tmp_path / ".gitignore").write_text("existing-rule")
    assert run_command(tmp_path, "init", ".").exit_code == 0
    assert (tmp_path / ".gitignore").read_text().startswith("existing-rule\n__pycache__/\n")


def test_init_does_not_overwrite_existing_file(run_command, tmp_path):
    (tmp_path / "__main__.py").write_text("edited")
    result = run_command(tmp_path, "init", ".")
    assert result.exit_code == 1
    assert "already contains __main__.py" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["__main__.py"]
    assert (tmp_path / "__main__.py").read_text() == "edited"


def test_lock_check_reports_unlocked_image_without_writing(run_command, fake_project):
    fake_project.write_project().run_lock()
    assert run_command(fake_project.root, "lock", "--check") == CommandResult(0, "dev: the lock is fresh.\n")
    lock_file = fake_project.root / "stacks/dev/lock.yaml"
    original_lock = lock_file.read_text()

    fake_project.write_project(workloads=[build_knative_service("a")])
    result = run_command(fake_project.root, "lock", "--check")
    assert result.exit_code == 1
    assert "apps.test/hello:1 is not in the lock" in result.output
    assert lock_file.read_text() == original_lock
    assert run_command(fake_project.root, "lock").output.startswith("added apps.test/hello:1\n")


@pytest.mark.parametrize("arguments", [("apps.test/hello:1",), ("--update", "--check")])
def test_lock_rejects_invalid_option_combination(run_command, tmp_path, arguments):
    result = run_command(tmp_path, "lock", *arguments)
    assert result.exit_code == 1
    assert "--update" in result.output


def test_images_lists_uses_of_each_image(run_command, fake_project):
    lock = fake_project.write_project(workloads=[build_knative_service("a")]).run_lock()
    entries = json.loads(run_command(fake_project.root, "images", "--json").output)
    entries_by_source = {entry["source"]: entry for entry in entries}
    pin = lock.pins["apps.test/hello:1"]
    assert entries_by_source.keys() == lock.pins.keys()
    assert entries_by_source[pin.source] == {
        "source": pin.source,
        "digest": pin.digest,
        "size": pin.size,
        "why": ["workloads: Service team-a/a"],
        "mirror": f"mirror.test/k/hello@{pin.digest}",
    }
    assert f"mirror: mirror.test/k/hello@{pin.digest}" in run_command(fake_project.root, "images").output


def test_lock_requires_name_when_project_has_several_stacks(run_command, fake_project):
    fake_project.write_project().write_project(name="prod")
    result = run_command(fake_project.root, "lock")
    assert result.exit_code == 1
    assert "dev, prod" in result.output


@pytest.mark.parametrize("command", ["lock", "images", "status"])
def test_command_suggests_correction_for_misspelled_stack(run_command, fake_project, command):
    fake_project.write_project().write_project(name="prod")
    assert "Did you mean prod?" in run_command(fake_project.root, command, "-s", "prd").output


@pytest.mark.parametrize("command", ["lock", "images", "bundle", "status"])
def test_command_outside_project_explains_where_to_run(run_command, tmp_path, command):
    result = run_command(tmp_path, command)
    assert result.exit_code == 1
    assert "Pulumi.yaml" in result.output
    assert "sealift init" in result.output
