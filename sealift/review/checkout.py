"""A temporary copy of the repository at the base revision, in which paths resolve as they did at that revision."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sealift.core.errors import SealiftError

_SYMLINK_MODE = "120000"
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class BaseCheckout:
    """The files of a git revision. Both directories are absolute paths without symlinks.

    Attributes:
        revision: The revision as the user named it.
        repository_directory: The top of the working tree.
        directory: The copy of that tree at `revision`.
        project_prefix: The path of the project within the repository.
    """

    revision: str
    repository_directory: Path
    directory: Path
    project_prefix: str

    @property
    def project_directory(self) -> Path:
        """The project's root in the copy."""
        return self.directory / self.project_prefix

    def contains(self, path: Path) -> bool:
        """Return whether `path` resolves to a file of the base revision, and not to one that git does not track."""
        return Path(os.path.realpath(path)).is_relative_to(self.directory)

    def resolve_site_path(self, configured_path: str) -> Path:
        """Return the file that `configured_path` in a site of the base revision refers to."""
        expanded_path = Path(configured_path).expanduser()
        base_path = self.project_directory / expanded_path
        if base_path.exists() and self.contains(base_path):
            return base_path
        working_path = self.repository_directory / self.project_prefix / expanded_path
        return self.select_version(working_path)

    def select_version(self, working_path: Path) -> Path:
        """Return the base revision's copy of `working_path`, or `working_path` itself if git has no version of it."""
        base_path = self.map_path(working_path)
        if base_path.exists() or not working_path.exists() or not self.contains(base_path):
            return base_path
        relative_path = Path(os.path.realpath(base_path)).relative_to(self.directory)
        tracked_files = _run_git(self.revision, self.repository_directory, "ls-files", "--", str(relative_path))
        return base_path if tracked_files else working_path

    def map_path(self, working_path: Path) -> Path:
        """Return the path in the copy that corresponds to `working_path`, or that path if it is outside the tree."""
        normalized_path = Path(os.path.normpath(working_path))
        # Resolve only the symlinks that lead into the repository: those inside it may have changed since the base.
        for ancestor in (*reversed(normalized_path.parents), normalized_path):
            real_ancestor = Path(os.path.realpath(ancestor))
            if real_ancestor.is_relative_to(self.repository_directory):
                relative_ancestor = real_ancestor.relative_to(self.repository_directory)
                return self.directory / relative_ancestor / normalized_path.relative_to(ancestor)
        return normalized_path


@contextmanager
def check_out_base(root: Path, revision: str) -> Iterator[BaseCheckout]:
    """Copy the whole repository that contains `root`, at `revision`. Its index and working tree are not changed."""
    commit = _run_git(revision, root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    output = _run_git(revision, root, "rev-parse", "--show-toplevel", "--show-prefix")
    top_level, project_prefix, *_ = output.split("\n")
    repository_directory = Path(top_level).resolve()
    with TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name).resolve()
        # The copy is as deep as the working tree, so that `..` cannot lead to another program's temporary files.
        directory = temporary_directory / "tree" / repository_directory.relative_to(repository_directory.anchor)
        checkout = BaseCheckout(revision, repository_directory, directory, project_prefix)
        symlinks = list(_extract_commit(checkout, Path(), commit, temporary_directory / "index"))
        _redirect_symlinks(checkout, symlinks)
        yield checkout


def _extract_commit(checkout: BaseCheckout, prefix: Path, commit: str, index_file: Path) -> Iterator[Path]:
    """Write `commit` of the repository or submodule at `prefix` into the copy. Yield each symlink's relative path."""
    source = checkout.repository_directory / prefix
    destination = checkout.directory / prefix
    destination.mkdir(parents=True, exist_ok=True)
    index_file.unlink(missing_ok=True)
    _run_git(checkout.revision, source, "read-tree", commit, index_file=index_file)
    _run_git(checkout.revision, source, "checkout-index", "--all", f"--prefix={destination}/", index_file=index_file)
    entries = _run_git(checkout.revision, source, "ls-tree", "-r", "-z", commit).split("\0")[:-1]
    for entry in entries:
        attributes, _, name = entry.partition("\t")
        mode, _, object_id = attributes.split()
        if mode == _SYMLINK_MODE and (destination / name).is_symlink():
            yield prefix / name
        elif mode == _SUBMODULE_MODE and _has_commit(source / name, object_id):
            yield from _extract_commit(checkout, prefix / name, object_id, index_file)
        elif mode == _SUBMODULE_MODE:
            # The files are unavailable. The link makes `BaseCheckout.contains` false for them.
            (destination / name).rmdir()
            (destination / name).symlink_to(source / name)


def _has_commit(submodule_directory: Path, commit: str) -> bool:
    if not (submodule_directory / ".git").exists():
        return False
    command = ["git", "cat-file", "-e", commit]
    return subprocess.run(command, cwd=submodule_directory, capture_output=True, check=False).returncode == 0


def _redirect_symlinks(checkout: BaseCheckout, symlinks: list[Path]) -> None:
    """Point each link at the base revision's copy of its target, or at the working tree's if git has none."""
    working_targets = {}
    for relative_path in symlinks:
        link = checkout.directory / relative_path
        working_targets[link] = checkout.repository_directory / relative_path.parent / link.readlink()
    # A link can lead through another link, so all must point into the copy before any target is looked up.
    for find_target in (checkout.map_path, checkout.select_version):
        for link, working_target in working_targets.items():
            target = find_target(working_target)
            link.unlink()
            link.symlink_to(target)


def _run_git(revision: str, directory: Path, *arguments: str, index_file: Path | None = None) -> str:
    """Return git's standard output. A failure is reported as an error of `--base revision`."""
    environment = dict(os.environ)
    if index_file:
        environment["GIT_INDEX_FILE"] = str(index_file)
    command = ["git", "--literal-pathspecs", *arguments]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=False)
    if process.returncode:
        hint = "Name a branch, tag or commit of this repository. In CI, fetch the whole history."
        message = process.stderr.decode(errors="replace").strip()
        raise SealiftError(f"--base {revision}", message, hint, code="git-command-failed")
    return os.fsdecode(process.stdout)
