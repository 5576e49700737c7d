"""How `install.sh` parses the options of `sealift install`. A fake kit prints the arguments that it receives."""

import platform
import subprocess
from pathlib import Path

import pytest

from sealift.bundle.install_options import INSTALL_OPTIONS, ROLLBACK, read_install_script_template
from sealift.core.filesystem import write_file_atomically

FLAG_NAMES = [*option.names for option in INSTALL_OPTIONS if option.value_type == "flag"]
VALUE_OPTION_NAMES = [*option.names for option in INSTALL_OPTIONS if option.value_type in ("text", "file")]


@pytest.fixture
def project_directory(tmp_path):
    """The default project directory, with the fake kit. Its parent contains install.sh and app.tar."""
    script = read_install_script_template()
    values = {"ID": "1", "KIT_ID": "1", "MACHINE": platform.machine(), "KIT_ENDS": "", "BUILDS_ON": "", "KIT_FILES": ""}
    for placeholder, value in values.items():
        script = script.replace(f"@{placeholder}@", value)
    (tmp_path / "install.sh").write_text(script)
    (tmp_path / "app.tar").write_text(script)

    directory = tmp_path.resolve() / "sealift-project"
    kit_directory = directory / ".sealift/kits/1"
    write_file_atomically(kit_directory / "venv/bin/python", b'#!/bin/sh\nprintf "%s\\n" "$@"\n', 0o755)
    (kit_directory / "complete").touch()
    return directory


def run_install_script(project_directory, *arguments):
    home = project_directory.parent
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    command = ["sh", "install.sh", *arguments]
    return subprocess.run(command, cwd=home, env=env, check=True, capture_output=True, text=True).stdout


def get_install_arguments(project_directory, *arguments):
    python_arguments = run_install_script(project_directory, *arguments).splitlines()
    return python_arguments[python_arguments.index("install") + 1 :]


@pytest.mark.parametrize("option", [*FLAG_NAMES, "--context=prod"])
def test_argument_after_complete_option_is_bundle(project_directory, option):
    install_arguments = get_install_arguments(project_directory, option, "app.tar")
    assert install_arguments == ["app.tar", option, "--dir", str(project_directory)]


@pytest.mark.parametrize("option", VALUE_OPTION_NAMES)
def test_option_value_is_not_bundle(project_directory, option):
    install_arguments = get_install_arguments(project_directory, option, "a value")
    assert install_arguments == ["./app.tar", option, "a value", "--dir", str(project_directory)]


def test_script_accepts_call_from_release_0_1_0_kit(project_directory):
    directory = str(project_directory.move(project_directory.with_name("elsewhere")))
    install_arguments = get_install_arguments(Path(directory), "app.tar", "--dir", "unused", "-y", "--dir", directory)
    assert install_arguments == ["app.tar", "--dir", "unused", "-y", "--dir", directory, "--dir", directory]


def test_help_lists_every_option_and_variable(project_directory):
    help_text = run_install_script(project_directory, "--help")
    spellings = [*(*option.names, option.variable) for option in INSTALL_OPTIONS if option is not ROLLBACK]
    assert [spelling for spelling in spellings if spelling not in help_text] == []
