"""Creates a new Pulumi project that uses the installed sealift package."""

import json
import sys
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from string import Template

from sealift.config import Contents
from sealift.config.contents import DEFAULT_RCO_VERSION
from sealift.config.paths import CONTENTS_FILE_NAME, ENTRY_POINT_FILE_NAME, PROJECT_FILE_NAME, REQUIREMENTS_FILE_NAME
from sealift.core.errors import SealiftError
from sealift.core.filesystem import write_file_atomically

_TEMPLATE_BY_PATH = frozendict(
    {
        ENTRY_POINT_FILE_NAME: "program.txt",
        PROJECT_FILE_NAME: "Pulumi.yaml",
        "Pulumi.dev.yaml": "Pulumi.dev.yaml",
        ".github/workflows/sealift-review.yml": "github-review.yml",
        ".gitlab-ci.yml": "gitlab-preview.yml",
    }
)
_WHEEL_DIRECTORY_NAME = "vendor"  # Not `wheels` or `dist`, which common .gitignore files exclude.
_PINNED_PACKAGES = ("pulumi", "pulumi-kubernetes")
_REQUIREMENTS_HEADER = f"""\
# No package index has sealift, so CI installs it from {_WHEEL_DIRECTORY_NAME}/. Commit that directory.
# After you upgrade sealift, run `sealift init` in an empty directory, and copy this file and the wheel from there.
"""


def generate_contents_schema() -> str:
    """Return the JSON Schema with which editors complete and validate contents.yaml."""
    return json.dumps(Contents.model_json_schema(), indent=2) + "\n"


def create_project(directory: Path, knative_version: str, wheels: Mapping[str, bytes] = frozendict()) -> None:
    """Write a project with the stack `dev`, which installs Knative Operator `knative_version`, into `directory`.

    `wheels`, by file name, are stored in the project and listed in its requirements.txt. An existing .gitignore is
    appended to. If any other file exists, this raises `SealiftError` and writes nothing.
    """
    files = _render_files(knative_version, wheels)
    if existing_paths := [path for path in files if (directory / path).exists()]:
        message = f"the directory already contains {', '.join(existing_paths)}"
        raise SealiftError(directory, message, "Pass a new or empty directory.", code="project-exists")

    (directory / "stacks/dev/workloads").mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_file_atomically(directory / path, content)
    with (directory / ".gitignore").open("a") as gitignore:
        separator = "\n" if gitignore.tell() else ""
        gitignore.write(separator + _read_template("gitignore"))
    # Pulumi runs the program in the project's `.venv`, and would otherwise create one from the internet.
    virtualenv = directory / ".venv"
    if not virtualenv.exists():
        virtualenv.symlink_to(sys.prefix)


def _render_files(knative_version: str, wheels: Mapping[str, bytes]) -> dict[str, bytes]:
    wheel_files = {f"{_WHEEL_DIRECTORY_NAME}/{name}": content for name, content in wheels.items()}
    requirements = [f"./{path}\n" for path in wheel_files]
    requirements += [f"{name}=={metadata.version(name)}\n" for name in _PINNED_PACKAGES]
    contents = Template(_read_template("contents.yaml")).substitute(knative=knative_version, rco=DEFAULT_RCO_VERSION)

    text_files = {path: _read_template(template_name) for path, template_name in _TEMPLATE_BY_PATH.items()}
    text_files[REQUIREMENTS_FILE_NAME] = _REQUIREMENTS_HEADER + "".join(requirements)
    text_files["stacks/contents.schema.json"] = generate_contents_schema()
    text_files[f"stacks/dev/{CONTENTS_FILE_NAME}"] = contents
    return {path: text.encode() for path, text in text_files.items()} | wheel_files


def _read_template(name: str) -> str:
    return (resources.files("sealift") / "templates" / name).read_text()
