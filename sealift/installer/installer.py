"""The workflow of `sealift install`: verify, write the project, configure, preview, confirm and update."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from sealift import oci
from sealift.bundle import install_options as options
from sealift.bundle.reader import Bundle
from sealift.config.paths import list_stack_names, locate_site_file
from sealift.config.pinned_contents import locate_contents_root
from sealift.core.errors import SealiftError, bind_errors_to_stack
from sealift.core.fields import get_field
from sealift.installer.backend import StateBackend
from sealift.installer.backup import FileBackup, raise_on_termination
from sealift.installer.bundle_loader import list_bundled_contents_names, load_verified_bundle, read_project_files
from sealift.installer.contents_routing import copy_pinned_charts, route_incoming_files
from sealift.installer.environment import PulumiEnvironment
from sealift.installer.file_history import FileContents, FileHistory
from sealift.installer.gitignore import add_ignore_rules, find_tracked_paths, list_private_paths
from sealift.installer.installed_kit import link_missing_plugins, remove_other_kits
from sealift.installer.passphrase import ensure_passphrase, is_passphrase_file_overridden, require_passphrase
from sealift.installer.prompts import collect_site_config, require_utf8, validate_encoding
from sealift.installer.pulumi_cli import PulumiCli
from sealift.installer.registry_check import RegistryCheck
from sealift.installer.site_secrets import collect_site_secrets
from sealift.installer.site_settings import (
    SavedSettings,
    Settings,
    list_settings_paths,
    read_credential_variables,
    write_settings,
)
from sealift.installer.stack_history import StackHistory
from sealift.installer.stack_selection import select_install_stack, select_rollback_stack
from sealift.installer.workspace import Workspace

_RERUN_HINT = "Fix the errors above, then rerun the command."


@dataclass(frozen=True, kw_only=True)
class InstallRequest:
    """The arguments of one `sealift install`.

    Attributes:
        workspace: The project directory.
        bundle_path: The bundle or any of its parts, or None for a rollback.
        stack_name: The value of `--stack`.
        backend_url: The value of `--backend`.
        provided_settings: The site's settings that options and variables supply.
        assume_yes: Whether to update without confirmation.
        command_arguments: The command line after `install`, for repeating the command in the bundle's kit.
    """

    workspace: Workspace
    bundle_path: Path | None
    stack_name: str | None
    backend_url: str | None
    provided_settings: Settings
    assume_yes: bool
    command_arguments: Sequence[str]


def install_stack(request: InstallRequest) -> int:
    """Install, upgrade or roll back a stack, then run `sealift status` on it and return that exit code.

    Raise `SealiftError` if a step fails or the user declines. Changes made before `pulumi up` are then undone.
    """
    validate_encoding(request.provided_settings)
    require_utf8(request.backend_url or "", options.BACKEND.source)
    if not request.assume_yes and not sys.stdin.isatty():
        message = "standard input is not a terminal, so the preview cannot be confirmed"
        raise SealiftError("sealift install", message, "Pass --yes.", code="confirmation-unavailable")

    workspace = request.workspace
    bundle = None
    bundled_files: FileContents = {}
    if request.bundle_path:
        trusted_key = _find_trusted_key(request)
        bundle = load_verified_bundle(request.bundle_path, trusted_key, workspace, request.command_arguments)
        bundled_files = read_project_files(bundle)
        contents_names = list_bundled_contents_names(bundled_files)
        stack_name = select_install_stack(workspace.root, request.stack_name, contents_names, request.bundle_path)
    else:
        stack_name = select_rollback_stack(workspace.root, request.stack_name)

    installer = _StackInstaller(request, stack_name, bundle)
    with bind_errors_to_stack(stack_name), workspace.acquire_lock():
        installer.apply_files(bundled_files)
    try:
        return installer.run_status_command()
    finally:
        installer.print_summary()


def _find_trusted_key(request: InstallRequest) -> Path | None:
    """Return `--trusted-key`, else the requested stack's key, else that of any stack: all share the program."""
    root = request.workspace.root
    setting_key = options.TRUSTED_KEY.setting_key
    stack_names = sorted(list_stack_names(root), key=lambda name: name != request.stack_name)
    key_paths = [request.provided_settings.get(setting_key)]
    key_paths += [SavedSettings.load(root, name).get_value(setting_key) for name in stack_names]
    return next((root / Path(path).expanduser() for path in key_paths if path), None)


class _StackInstaller:
    """One attempt to update a stack, and the changes to undo if it stops before `pulumi up`."""

    def __init__(self, request: InstallRequest, stack_name: str, bundle: Bundle | None) -> None:
        self._request = request
        self._stack_name = stack_name
        self._bundle = bundle
        self._workspace = request.workspace
        self._root = request.workspace.root
        self._backend = StateBackend(request.workspace)
        self._environment = PulumiEnvironment(request.workspace, bundle.parts[0].absolute() if bundle else None)

        self._project_backup = FileBackup()  # The program and the contents.
        self._site_backup = FileBackup()  # The other files that an install writes.
        self._settings_backup = FileBackup()  # The part of `_site_backup` that options set.
        self._original_state: object = None
        self._has_created_state_directory = False
        self._has_created_stack = False

    @property
    def _pulumi(self) -> PulumiCli:
        """A new runner on each access, because the backend and the passphrase are chosen during the install."""
        return self._environment.create_pulumi_cli()

    def apply_files(self, bundled_files: FileContents) -> None:
        """Update the stack with `bundled_files` or, if there is no bundle, with its previous contents."""
        stack_name = self._stack_name
        is_rollback = self._bundle is None
        contents_by_stack = {
            name: SavedSettings.load(self._root, name).list_contents_names() for name in list_stack_names(self._root)
        }
        had_site_file = stack_name in contents_by_stack
        file_history = FileHistory(self._root)
        stack_history = StackHistory(file_history, contents_by_stack, lambda name: self._pulumi.list_updates(name))
        if is_rollback:
            incoming_files = stack_history.get_rollback_files(stack_name)
            contents_names = contents_by_stack[stack_name]
        else:
            incoming_files = bundled_files
            contents_names = list_bundled_contents_names(bundled_files)
        stack_contents_names = self._select_contents_names(contents_names)
        incoming_files = route_incoming_files(
            file_history, stack_name, contents_by_stack | {stack_name: stack_contents_names}, incoming_files
        )
        current_files = file_history.read_unmodified_files(incoming_files)

        try:
            with raise_on_termination():
                self._project_backup.add_paths(*(self._root / name for name in current_files | incoming_files))
                file_history.replace_files(current_files, incoming_files)
                copy_pinned_charts(self._root, self._project_backup)
                self._back_up_site_files()
                self._open_backend()
                self._configure_stack(contents_names)
                self._preview_update(file_history, incoming_files, had_site_file=had_site_file)
                self._confirm_update()
                self._pulumi.run_captured("stack", "select", stack_name)
            configured_names = self._load_settings().list_contents_names()
            stack_history.start_update(stack_name, configured_names, incoming_files, is_rollback=is_rollback)
        except BaseException:
            self._undo_changes()
            raise

        remove_other_kits(self._workspace)
        self._run_update(had_site_file=had_site_file)
        stack_history.complete_update(stack_name)
        for name in configured_names:
            if (contents_root := locate_contents_root(self._root, stack_name, name)) != self._root:
                print(f"Stack {stack_name} reads its own copy of stacks/{name}, in {contents_root}.")
        for name in stack_history.list_outdated_stacks():
            print(
                f"Stack {name} was not updated, and its contents differ from its last install. "
                f"`pulumi up -s {name}` would apply them."
            )

    def run_status_command(self) -> int:
        """Run `sealift status` as it runs after `activate`, and return its exit code."""
        # Either flag keeps the project's modules off `sys.path`. A kit also ignores the user's PYTHON* variables.
        isolation_flag = "-I" if sys.flags.isolated else "-P"
        command = [sys.executable, isolation_flag, "-m", "sealift", "status", "--stack", self._stack_name]
        # `status` cannot decrypt the site, and a stack without a pull secret has no credentials in its cluster.
        credential_variables = read_credential_variables(self._pulumi, self._load_settings())
        variables = self._environment.build_process_variables() | credential_variables
        sys.stdout.flush()
        return subprocess.run(command, cwd=self._root, env=variables).returncode

    def print_summary(self) -> None:
        """Print what to back up and how to run Pulumi, and warn about private files that git tracks."""
        uses_passphrase_file = self._environment.uses_passphrase_file
        passphrase_source = (
            self._workspace.passphrase_file if uses_passphrase_file else "from the environment; not saved"
        )
        print(
            f"\nProject:    {self._root} (the site is {locate_site_file(self._root, self._stack_name)})\n"
            f"State:      {self._backend.get_address()}\n"
            f"Passphrase: {passphrase_source}\n"
            "Back up the site, the state and the passphrase. To run pulumi or sealift there:\n"
            f"  {self._format_activate_command()}\n"
            f"  pulumi preview -s {self._stack_name}\n",
            flush=True,
        )
        if tracked_paths := find_tracked_paths(self._root, list_private_paths(self._workspace)):
            print(
                f"Warning: git already tracks {', '.join(tracked_paths)} in {self._root}, so .gitignore has no effect. "
                f"Run `git rm -r --cached {shlex.join(tracked_paths)}`, and replace any secret that was pushed.",
                file=sys.stderr,
            )

    def _select_contents_names(self, incoming_names: Sequence[str]) -> Sequence[str]:
        """Return the contents that the stack uses once it is configured. `incoming_names` are being installed."""
        configured_names = self._load_settings().list_contents_names()
        return incoming_names[:1] if set(configured_names).isdisjoint(incoming_names) else configured_names

    def _back_up_site_files(self) -> None:
        settings_paths = list_settings_paths(self._root, self._stack_name)
        self._settings_backup.add_paths(*settings_paths)
        self._site_backup.add_paths(
            *settings_paths,
            self._workspace.passphrase_file,
            self._workspace.backend_file,
            *self._list_environment_paths(),
        )
        self._has_created_state_directory = not os.path.lexists(self._workspace.state_directory)

    def _open_backend(self) -> None:
        """Select the backend and the passphrase, and fetch what an existing stack needs on this host."""
        workspace = self._workspace
        self._backend.select_url(self._request.backend_url)
        self._backend.remove_stale_locks()
        self._original_state = self._pulumi.export_state(self._stack_name)

        state_salt = get_field(self._original_state, "deployment", "secrets_providers", "state", "salt")
        if is_passphrase_file_overridden(workspace, self._stack_name, state_salt):
            self._environment = replace(self._environment, ignores_passphrase_file=True)
            print(
                "Using the passphrase from the environment: "
                f"{workspace.passphrase_file} does not match stack {self._stack_name}."
            )
        add_ignore_rules(self._root, list_private_paths(workspace))
        self._environment.link_virtualenv()
        if self._original_state is None:
            return

        require_passphrase(workspace)
        resources = get_field(self._original_state, "deployment", "resources", default=[])
        link_missing_plugins(workspace, resources)
        if resources and not self._load_settings().has_stack_settings:  # Another host installed the stack.
            self._pulumi.run_captured("config", "refresh", "--stack", self._stack_name)

    def _configure_stack(self, contents_names: Sequence[str]) -> None:
        """Collect the settings, create the stack if it is new, and write them. `contents_names` are being installed."""
        request = self._request
        saved = self._load_settings()
        registry_check = self._create_registry_check()
        settings = collect_site_config(request.provided_settings, saved, registry_check, assume_yes=request.assume_yes)
        has_contents_setting = saved.get_value("contents") or saved.get_value("mirrorOnly")
        if not saved.has_stack_settings and not has_contents_setting and self._stack_name not in contents_names:
            settings["contents"] = contents_names[0]

        ensure_passphrase(self._workspace)
        self._environment.write_activate_script()
        if self._original_state is None:
            arguments = ("--secrets-provider", "passphrase", "--no-select")
            self._pulumi.run_captured("stack", "init", self._stack_name, *arguments)
            self._has_created_stack = True
        write_settings(self._pulumi, saved, settings)
        # The manifests, and so their secrets, depend on the contents and the overlays that the settings select.
        secrets = collect_site_secrets(self._root, self._stack_name, os.environ)
        write_settings(self._pulumi, self._load_settings(), secrets)

    def _create_registry_check(self) -> RegistryCheck | None:
        if not self._bundle or not self._bundle.manifest.images:
            return None
        source, _ = self._bundle.manifest.images[0]
        manifest_patterns = ("workloads/*", "prerequisites/*", "vendor/chart-*.json")
        has_workloads = any(any(self._root.glob(f"stacks/*/{pattern}")) for pattern in manifest_patterns)
        return RegistryCheck(oci.Reference.parse(source), has_workloads, self._environment.find_system_ca_file())

    def _preview_update(self, file_history: FileHistory, incoming_files: FileContents, *, had_site_file: bool) -> None:
        """Run `pulumi preview`. If it fails on a first install, exclude the new stack and files from the undo.

        A first preview can require settings that have no option, and `pulumi config set` needs a stack to store them.
        """
        if self._pulumi.run_attached("preview", "--stack", self._stack_name) == 0:
            return
        is_new_directory = not file_history.installed_directory.exists()
        if is_new_directory:
            file_history.record_installed_files(incoming_files)
            self._project_backup = FileBackup()

        message = f"the preview of stack {self._stack_name} failed"
        if had_site_file and not is_new_directory:
            message += ", and nothing was changed"
        else:
            self._pulumi.run_captured("stack", "select", self._stack_name)
            self._site_backup.discard_paths(*self._site_backup.list_created_paths(), *self._list_environment_paths())
            self._has_created_stack = False
            self._has_created_state_directory = False
            message += (
                f"; the cluster and the registry were not changed. The stack and its new files remain in {self._root} "
                "so that you can configure it, and existing settings were restored"
            )
        hint = f"{_RERUN_HINT} To change a setting, first run `{self._format_activate_command()}`."
        raise SealiftError("pulumi preview", message, hint, code="preview-failed")

    def _confirm_update(self) -> None:
        saved = self._load_settings()
        target = saved.get_value(options.CONTEXT.setting_key) or saved.get_value(options.REGISTRY_URL.setting_key)
        if not self._request.assume_yes and not click.confirm(f"Apply this to {target}?"):
            message = "installation cancelled at the confirmation prompt; nothing was changed"
            raise SealiftError("sealift install", message, code="install-cancelled")

    def _run_update(self, *, had_site_file: bool) -> None:
        """Run `pulumi up`. If it fails without changing a resource of an installed stack, restore the settings.

        A preview skips the checks that need a connection, so a wrong CA or address fails only here.
        """
        exit_code = self._pulumi.run_attached("up", "--yes", "--skip-preview", "--stack", self._stack_name)
        if exit_code == 0:
            return
        self.print_summary()
        message = f"the update of stack {self._stack_name} did not finish (exit code {exit_code})"
        original_resources = _summarize_resources(self._original_state)
        if original_resources and had_site_file:
            with suppress(SealiftError):  # If the backend is unreachable, the new settings may be in use.
                if original_resources == _summarize_resources(self._pulumi.export_state(self._stack_name)):
                    self._settings_backup.restore_files()
                    message += "; no resource was changed, so its settings, CA and trusted key are as they were before"
        raise SealiftError("pulumi up", message, _RERUN_HINT, code="update-failed")

    def _undo_changes(self) -> None:
        try:
            if self._has_created_stack:
                self._remove_stack()
        finally:
            if self._has_created_state_directory:
                shutil.rmtree(self._workspace.state_directory, ignore_errors=True)
            self._site_backup.restore_files()
            self._project_backup.restore_files()

    def _remove_stack(self) -> None:
        result = self._pulumi.run_captured("stack", "rm", self._stack_name, "--yes", "--preserve-config", check=False)
        if result.returncode:
            # The stack that remains is encrypted with this passphrase, which `.gitignore` protects.
            self._site_backup.discard_paths(self._workspace.passphrase_file, self._workspace.gitignore_file)
            address = self._backend.get_address()
            print(f"Could not remove the empty stack {self._stack_name} from {address}.", file=sys.stderr)

    def _list_environment_paths(self) -> list[Path]:
        """Return the files that a user needs in order to run Pulumi in the workspace safely."""
        paths = [self._workspace.gitignore_file, self._workspace.activate_script]
        if virtualenv := self._workspace.find_virtualenv():
            paths.append(virtualenv)
        return paths

    def _load_settings(self) -> SavedSettings:
        return SavedSettings.load(self._root, self._stack_name)

    def _format_activate_command(self) -> str:
        return f". {shlex.quote(str(self._workspace.activate_script))}"


def _summarize_resources(state: object) -> dict[str, object]:
    """Return a value that differs between two exported states if a custom resource was or is being written.

    Properties are omitted, because Pulumi can encrypt the same secret to another ciphertext.
    """
    resources = get_field(state, "deployment", "resources", default=[])
    summary: dict[str, object] = {
        resource["urn"]: [resource.get(key) for key in ("id", "modified", "initErrors")]
        for resource in resources
        if resource.get("custom")
    }
    if pending_operations := get_field(state, "deployment", "pending_operations"):
        summary["pending_operations"] = len(pending_operations)
    return summary
