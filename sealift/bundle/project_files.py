"""Collects the project files of a bundle. An allowlist selects them, so no site file, key or state is included."""

from collections.abc import Sequence
from pathlib import Path

from sealift.bundle.build_contexts import collect_build_contexts, list_dockerfiles
from sealift.bundle.private_data import contains_private_data
from sealift.bundle.program_modules import collect_program_modules
from sealift.bundle.url_credentials import find_url_credentials
from sealift.config.contents import STAGES
from sealift.config.paths import CONTENTS_FILE_NAME, LOCK_FILE_NAME, PROGRAM_FILES, REQUIREMENTS_FILE_NAME
from sealift.config.stack_config import reject_plaintext_project_secrets
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.filesystem import reject_dangling_link
from sealift.project.contents_directory import ContentsDirectory


def collect_source_files(root: Path, directories: Sequence[ContentsDirectory]) -> dict[str, bytes]:
    """Return the bundled files that users write, by path from `root`. `directories` need not be locked.

    Raises `SealiftError` if a file would expose credentials, or if a symbolic link would be dropped.
    """
    project_files = _collect_program_files(root)
    workload_files: dict[str, bytes] = {}
    for directory in directories:
        contents_name = f"stacks/{directory.name}/{CONTENTS_FILE_NAME}"
        project_files[contents_name] = (root / contents_name).read_bytes()
        workload_files |= _collect_workload_files(root, directory)

    files = project_files | workload_files
    findings: list[Finding] = []
    for name, content in sorted(files.items()):
        findings += find_url_credentials(name, content, is_workload=name not in project_files)
    raise_if_findings(findings)
    reject_plaintext_project_secrets(root)
    return files


def collect_locked_files(directories: Sequence[ContentsDirectory]) -> dict[str, bytes]:
    """Return each directory's lock, as it is on disk now, and its vendored files, by path from the project root."""
    files = {}
    for directory in directories:
        prefix = f"stacks/{directory.name}"
        files[f"{prefix}/{LOCK_FILE_NAME}"] = (directory.path / LOCK_FILE_NAME).read_bytes()
        for name in directory.lock.vendor:
            files[f"{prefix}/vendor/{name}"] = directory.vendor.read_file(name)
    return files


def _collect_program_files(root: Path) -> dict[str, bytes]:
    """Return `Pulumi.yaml`, `requirements.txt` if it exists, `__main__.py` and the local modules that it imports."""
    files = {}
    for name in PROGRAM_FILES:
        if (root / name).is_file():
            files[name] = (root / name).read_bytes()
        elif name == REQUIREMENTS_FILE_NAME:
            reject_dangling_link(root, Path(name))
        else:
            hint = "Run the command in the project directory, or create a project with `sealift init DIR`."
            raise SealiftError(name, "the file is missing", hint, code="program-file-missing")

    for name, content in collect_program_modules(root).files.items():
        if contains_private_data(content):
            raise SealiftError(
                name,
                "the module contains a private key, a kubeconfig or Pulumi state, which the bundle would expose",
                "Move the value into the stack's encrypted config.",
                code="bundle-private-data",
            )
        files[name] = content
    return files


def _collect_workload_files(root: Path, directory: ContentsDirectory) -> dict[str, bytes]:
    build_contexts = {(root / dockerfile).parent for dockerfile in list_dockerfiles(directory)}
    for stage in STAGES:
        _reject_dangling_links(root, directory.path / stage, build_contexts, visited_directories=set())
    file_names = {document.name for document in directory.directory_documents}
    manifest_files = {name: (root / name).read_bytes() for name in sorted(file_names)}
    return manifest_files | collect_build_contexts(directory) | _collect_chart_files(directory)


def _collect_chart_files(directory: ContentsDirectory) -> dict[str, bytes]:
    """Return the values files and local charts, with which the air-gapped host checks that the lock is fresh."""
    files = {}
    for inputs in directory.chart_inputs:
        for relative_path, content in inputs.collect_files().items():
            name = f"stacks/{directory.name}/{relative_path}"
            if contains_private_data(content):
                message = "the file contains a private key, a kubeconfig or Pulumi state, which the bundle would expose"
                hint = "Move the file out of the chart, or list it in the chart's .helmignore."
                raise SealiftError(name, message, hint, code="bundle-private-data")
            files[name] = content
    return files


def _reject_dangling_links(root: Path, path: Path, build_contexts: set[Path], visited_directories: set[Path]) -> None:
    """Reject a dangling link at or below `path`. `build_contexts` are skipped, since `.dockerignore` applies there."""
    reject_dangling_link(root, path.relative_to(root))
    if not path.is_dir() or path in build_contexts or path.resolve() in visited_directories:
        return
    visited_directories.add(path.resolve())
    for child in sorted(path.iterdir()):
        if not child.name.startswith("."):
            _reject_dangling_links(root, child, build_contexts, visited_directories)
