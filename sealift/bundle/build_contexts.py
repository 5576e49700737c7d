"""Collects the Docker build contexts of the workloads that are built on the air-gapped host."""

from collections.abc import Iterator
from pathlib import Path

from sealift.bundle.dockerignore import IGNORE_FILE_NAME, DockerIgnore
from sealift.bundle.private_data import contains_private_data
from sealift.core.errors import SealiftError
from sealift.core.filesystem import reject_dangling_link
from sealift.project.contents_directory import ContentsDirectory
from sealift.workloads.dockerfile import get_dockerfiles


def list_dockerfiles(directory: ContentsDirectory) -> set[str]:
    """Return the paths, from the project root, of the Dockerfiles that the workloads of `directory` reference."""
    return {*get_dockerfiles(document) for document in directory.directory_documents}


def collect_build_contexts(directory: ContentsDirectory) -> dict[str, bytes]:
    """Return the files in each Dockerfile's directory, by path from the project root.

    Hidden files and those that `.dockerignore` excludes are omitted. Raises `SealiftError` for a Dockerfile outside
    `workloads/`, a file with private data, and a symbolic link that cannot be stored as a copy of its target.
    """
    workloads_prefix = f"stacks/{directory.name}/workloads/"
    files: dict[str, bytes] = {}
    for dockerfile in sorted(list_dockerfiles(directory)):
        if not dockerfile.startswith(workloads_prefix):
            raise SealiftError(
                dockerfile,
                f"the Dockerfile is outside {workloads_prefix}, so its build context cannot be bundled",
                f"Move the Dockerfile's directory into {workloads_prefix}.",
                code="build-context-outside-workloads",
            )
        files |= _collect_build_context(directory.project_root, dockerfile)
    return files


def _collect_build_context(root: Path, dockerfile: str) -> dict[str, bytes]:
    dockerfile_path = root / dockerfile
    context = dockerfile_path.parent
    ignore_rules = DockerIgnore.load(dockerfile_path)
    # The build needs the Dockerfile and the ignore file even if the rules exclude them.
    paths = {dockerfile_path, ignore_rules.path, *_walk_build_context(root, context, context, ignore_rules)}
    hint = f"Move the file out of the directory of {dockerfile}, or list it in .dockerignore."

    files = {}
    for path in sorted(paths):
        if not path.is_file():
            continue
        name = path.relative_to(root).as_posix()
        if not path.resolve().is_relative_to(context.resolve()):
            message = "the file is a symbolic link to a file outside the build context"
            raise SealiftError(name, message, hint, code="build-context-link-outside")
        content = path.read_bytes()
        if contains_private_data(content):
            message = "the file contains a private key, a kubeconfig or Pulumi state, which the bundle would expose"
            raise SealiftError(name, message, hint, code="bundle-private-data")
        files[name] = content
    return files


def _walk_build_context(root: Path, context: Path, directory: Path, ignore_rules: DockerIgnore) -> Iterator[Path]:
    """Yield the included files below `directory`. A bundle stores no links, so a link is read as its target."""
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") and path.name != IGNORE_FILE_NAME:
            continue
        relative_path = path.relative_to(context).as_posix()
        if path.is_dir(follow_symlinks=False):
            if not ignore_rules.is_tree_excluded(relative_path):
                yield from _walk_build_context(root, context, path, ignore_rules)
        elif not ignore_rules.is_excluded(relative_path):
            if path.is_symlink():
                _validate_context_link(root, context, path, ignore_rules)
            yield path


def _validate_context_link(root: Path, context: Path, link: Path, ignore_rules: DockerIgnore) -> None:
    """Raise `SealiftError` if `link` is dangling, names a directory, or would copy an excluded file."""
    name = link.relative_to(root)
    reject_dangling_link(root, name)
    target = link.resolve()
    if target.is_dir():
        raise SealiftError(
            name,
            f"a bundle cannot store a symbolic link to the directory {link.readlink()}",
            "Replace the link with a copy of the directory, or list it in .dockerignore.",
            code="build-context-link-to-directory",
        )
    if not target.is_relative_to(context.resolve()):
        return  # `_collect_build_context` rejects it.
    if ignore_rules.is_excluded(target.relative_to(context.resolve()).as_posix()):
        ignore_file_name = ignore_rules.path.name
        raise SealiftError(
            name,
            f"the symbolic link would copy {link.readlink()} into the bundle, but {ignore_file_name} excludes it",
            f"Remove the link, or list it in {ignore_file_name}.",
            code="build-context-link-to-excluded-file",
        )
