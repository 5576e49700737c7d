"""The layout of the directory that `install` creates: an ordinary Pulumi project, its state and its kit."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sealift.config.paths import read_project_file
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.core.filesystem import write_file_atomically

METADATA_DIRECTORY_NAME = ".sealift"


def get_default_directory() -> Path:
    """Return the project directory to use without `--dir`. `install.sh` applies the same rule."""
    if Path(METADATA_DIRECTORY_NAME).is_dir():
        return Path.cwd()
    return Path(os.environ.get("SEALIFT_DIR") or Path.home() / "sealift-project")


@dataclass(frozen=True)
class Workspace:
    """The paths in the project directory `root`, which is absolute and need not exist."""

    root: Path

    @property
    def metadata_directory(self) -> Path:
        return self.root / METADATA_DIRECTORY_NAME

    @property
    def kits_directory(self) -> Path:
        """Contains one subdirectory for each kit that `install.sh` has unpacked, named by the kit's ID."""
        return self.metadata_directory / "kits"

    @property
    def pulumi_home(self) -> Path:
        """The `PULUMI_HOME` that contains the plugins of every kit."""
        return self.metadata_directory / "pulumi"

    @property
    def backend_file(self) -> Path:
        """Contains the backend's URL, unless the state is in `state_directory`."""
        return self.metadata_directory / "backend"

    @property
    def state_directory(self) -> Path:
        return self.root / "state"

    @property
    def passphrase_file(self) -> Path:
        return self.root / "passphrase"

    @property
    def activate_script(self) -> Path:
        return self.root / "activate"

    @property
    def gitignore_file(self) -> Path:
        return self.root / ".gitignore"

    def find_running_kit(self) -> Path | None:
        """Return the directory of the kit that runs this process, or None if no kit of this workspace does."""
        kit_directory = Path(sys.prefix).resolve().parent
        return kit_directory if kit_directory.parent == self.kits_directory.resolve() else None

    def find_virtualenv(self) -> Path | None:
        """Return the path of the virtual environment that Pulumi.yaml names, or None if it names none."""
        relative_path = get_field(read_project_file(self.root).data, "runtime", "options", "virtualenv")
        return self.root / relative_path if relative_path else None

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Create the directory and lock it for the block. Raise `SealiftError` if another process has the lock."""
        self.metadata_directory.mkdir(parents=True, exist_ok=True)
        with (self.metadata_directory / "lock").open("w") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = "another install is running in the directory"
                raise SealiftError(self.root, message, "Wait for it to finish.", code="install-in-progress") from None
            # The metadata directory remains after a failed install, so it needs its own ignore rule.
            write_file_atomically(self.metadata_directory / ".gitignore", b"*\n")
            yield
