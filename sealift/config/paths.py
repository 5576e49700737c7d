"""The names and locations of the files in a project directory."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from sealift.core.errors import SealiftError
lazy from sealift.core.document import Document
lazy from sealift.core.yaml_loader import read_single_document

CONTENTS_FILE_NAME = "contents.yaml"
LOCK_FILE_NAME = "lock.yaml"
ENTRY_POINT_FILE_NAME = "__main__.py"
PROJECT_FILE_NAME = "Pulumi.yaml"
REQUIREMENTS_FILE_NAME = "requirements.txt"

# The files of the Pulumi program, apart from the modules that the entry point imports.
PROGRAM_FILES = (ENTRY_POINT_FILE_NAME, PROJECT_FILE_NAME, REQUIREMENTS_FILE_NAME)
# Every name that Pulumi accepts for the project file, in its order of precedence.
PROJECT_FILES = ("Pulumi.json", PROJECT_FILE_NAME, "Pulumi.yml")
# The name of a directory under `stacks/`. The pattern has no anchors.
CONTENTS_NAME_PATTERN = r"\w[\w.-]*"


def get_site_file_name(stack: str) -> str:
    """Return the default name of a stack's file. `locate_site_file` returns the one that a project uses."""
    return f"Pulumi.{stack}.yaml"


def read_pulumi_file(root: Path, name: str) -> Document:
    """Return the mapping in the file `name` under `root`, parsed as Pulumi parses it. A missing file is empty."""
    path = root / name
    if not path.is_file():
        return Document(name, {})
    document = read_single_document(path, name, dialect="pulumi")
    if not isinstance(document.data, dict):
        message = "expected keys and values at the top level"
        raise SealiftError(name, message, "Write each setting as `key: value`.", code="mapping-expected")
    return document


def read_project_file(root: Path) -> Document:
    """Return the Pulumi project file in `root`, or an empty `Pulumi.yaml` if there is none."""
    existing_names = (name for name in PROJECT_FILES if (root / name).is_file())
    return read_pulumi_file(root, next(existing_names, PROJECT_FILE_NAME))


def locate_site_file(root: Path, stack: str) -> str:
    """Return the path, relative to `root`, at which Pulumi reads the config of `stack`. The file may be missing."""
    document = read_project_file(root)
    config_directory = document.data.get("config")  # As a string, `config` is the former name of `stackConfigDir`.
    if not isinstance(config_directory, str):
        config_directory = document.data.get("stackConfigDir") or ""
    if not isinstance(config_directory, str):
        raise SealiftError(
            document.format_location("stackConfigDir"),
            f"stackConfigDir is {config_directory!r}; expected a path",
            "Write the path in quotes.",
            code="invalid-stack-config-directory",
        )
    extension = Path(document.name).suffix
    # Pulumi joins the directory to the project's, even if it starts with a slash.
    return posixpath.normpath(f"./{config_directory}/Pulumi.{stack}{extension}")


def list_contents_names(root: Path) -> list[str]:
    """Return the sorted names of the directories under `stacks/` that have a contents file."""
    return sorted(path.parent.name for path in root.glob(f"stacks/*/{CONTENTS_FILE_NAME}"))


def list_stack_names(root: Path) -> list[str]:
    """Return the sorted names of the stacks that have a config file in the project at `root`."""
    pattern = root / locate_site_file(root, "*")
    return sorted(path.stem.removeprefix("Pulumi.") for path in pattern.parent.glob(pattern.name))


def select_names(requested_names: Sequence[str] | None, available_names: list[str]) -> list[str]:
    """Return the names that `-s` selects, without duplicates. `-s` is optional if only one name is available.

    Raises:
        SealiftError: No name is available, or several are and none is requested.
    """
    if not available_names:
        hint = (
            "Run the command in the directory that contains Pulumi.yaml, or create a project with `sealift init DIR`."
        )
        raise SealiftError(Path.cwd(), "the directory contains no stack", hint, code="no-stacks")
    if requested_names:
        return list(dict.fromkeys(requested_names))
    if len(available_names) > 1:
        message = f"the project has several stacks: {', '.join(available_names)}"
        hint = f"Name one, as in `-s {available_names[0]}`."
        raise SealiftError(Path.cwd(), message, hint, code="ambiguous-stack")
    return available_names
