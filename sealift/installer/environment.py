"""The environment in which Pulumi runs in a workspace, for `install` itself and for the `activate` script."""

import os
import shlex
import ssl
import sys
from dataclasses import dataclass
from pathlib import Path

from sealift.core.filesystem import write_file_atomically
from sealift.installer.backend import BACKEND_URL_VARIABLE, StateBackend
from sealift.installer.passphrase import PASSPHRASE_FILE_VARIABLE, PASSPHRASE_VARIABLE
from sealift.installer.pulumi_cli import PulumiCli
from sealift.installer.workspace import Workspace

_RED_HAT_CA_FILE = Path("/etc/pki/tls/certs/ca-bundle.crt")


@dataclass(frozen=True)
class PulumiEnvironment:
    """Derives variables from the current files of `workspace`. It never modifies this process's environment.

    Attributes:
        workspace: The project directory.
        bundle_path: The absolute path of the bundle that supplies the images. `activate` does not record it.
        ignores_passphrase_file: Whether the inherited passphrase takes precedence over the `passphrase` file.
    """

    workspace: Workspace
    bundle_path: Path | None = None
    ignores_passphrase_file: bool = False

    @property
    def uses_passphrase_file(self) -> bool:
        return self.workspace.passphrase_file.exists() and not self.ignores_passphrase_file

    def create_pulumi_cli(self) -> PulumiCli:
        """Return a runner for the current backend and passphrase. Create another after either changes."""
        return PulumiCli(cwd=self.workspace.root, env=self.build_process_variables())

    def build_process_variables(self) -> dict[str, str]:
        """Return the complete environment for a child process that runs in the workspace."""
        variables = dict(os.environ)
        for name in ("KUBECONFIG", PASSPHRASE_FILE_VARIABLE):  # The child has another working directory.
            if paths := [str(Path(path).absolute()) for path in variables.get(name, "").split(":") if path]:
                variables[name] = ":".join(paths)
        if self.uses_passphrase_file:
            variables.pop(PASSPHRASE_VARIABLE, None)  # Pulumi prefers this variable to the file.
        if self.bundle_path:
            variables["SEALIFT_BUNDLE"] = str(self.bundle_path)
        search_path = dict.fromkeys([*self._list_program_directories(), *os.get_exec_path()])
        variables["PATH"] = ":".join(search_path)
        return variables | self._build_workspace_variables()

    def write_activate_script(self) -> None:
        """Write the script that gives a shell the same variables and working directory as Pulumi has here."""
        lines = ["# Written by `sealift install`. Load it with `. ./activate`."]
        if self.uses_passphrase_file:
            lines.append(f"unset {PASSPHRASE_VARIABLE}")
        lines += [f"export {name}={shlex.quote(value)}" for name, value in self._build_workspace_variables().items()]
        search_path = ":".join(self._list_program_directories())
        lines.append(f'export PATH={shlex.quote(search_path)}:"$PATH"')
        lines.append(f"cd {shlex.quote(str(self.workspace.root))}")
        script = "\n".join(lines) + "\n"
        write_file_atomically(self.workspace.activate_script, os.fsencode(script), 0o600)

    def link_virtualenv(self) -> None:
        """Point the project's virtual environment at the running Python, unless it is a real directory."""
        virtualenv = self.workspace.find_virtualenv()
        if virtualenv is None:
            return
        if virtualenv.is_symlink():
            virtualenv.unlink()
        if not virtualenv.exists():
            virtualenv.symlink_to(sys.prefix)

    def find_system_ca_file(self) -> Path | None:
        """Return the CA file to trust if the kit's Python cannot find the system's, as on RHEL 8, else None."""
        if not self.workspace.find_running_kit():
            return None
        # `cafile` would reflect SSL_CERT_FILE, which `activate` may already have set.
        has_default_ca_file = Path(ssl.get_default_verify_paths().openssl_cafile).is_file()
        if has_default_ca_file or not _RED_HAT_CA_FILE.exists():
            return None
        inherited_ca_file = Path(os.environ.get("SSL_CERT_FILE", ""))
        return inherited_ca_file.absolute() if inherited_ca_file.is_file() else _RED_HAT_CA_FILE

    def _build_workspace_variables(self) -> dict[str, str]:
        """Return the variables that select the workspace's state and keep Pulumi off the internet."""
        variables = {
            "SEALIFT_DIR": str(self.workspace.root),
            BACKEND_URL_VARIABLE: StateBackend(self.workspace).get_url(),
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        if self.uses_passphrase_file:
            variables[PASSPHRASE_FILE_VARIABLE] = str(self.workspace.passphrase_file)
        if self.workspace.find_running_kit():
            variables["PULUMI_HOME"] = str(self.workspace.pulumi_home)
            variables["PULUMI_IGNORE_AMBIENT_PLUGINS"] = "true"
        if ca_file := self.find_system_ca_file():
            variables["SSL_CERT_FILE"] = str(ca_file)
        return variables

    def _list_program_directories(self) -> list[str]:
        directories = [Path(sys.prefix, "bin")]
        if kit_directory := self.workspace.find_running_kit():
            directories.append(kit_directory / "pulumi")
        return [str(directory) for directory in directories]
