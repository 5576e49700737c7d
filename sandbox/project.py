"""A temporary copy of the Pulumi project, with its own home directory, state backend and kubeconfig."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sandbox import REPOSITORY_ROOT, tools
from sandbox.cluster import Cluster
from sandbox.ports import reserve_closed_address
from sandbox.processes import start_supervised_process
from sandbox.registry import Registry
from sandbox.upstream.server import FakeUpstream

PROJECT_TOOLS = ("pulumi-language-python", "pulumi", "pulumi-resource-kubernetes")
# Variables with these prefixes configure the developer's own tools, so commands do not inherit them.
_EXCLUDED_VARIABLE_PREFIXES = (
    "PULUMI_",
    "SEALIFT_",
    "KUBE",
    "HELM_",
    "DOCKER_",
    "REGISTRY_AUTH_",
    "PRIVATE_REGISTRY_",
    "XDG_",
)


class CommandError(RuntimeError):
    """A command failed. The message contains its output."""


class Project:
    """A copy of the repository's Pulumi project.

    Attributes:
        directory: Contains the project, the home directory, the state backend and the kubeconfig.
        path: The project's root directory. Tests may change its files.
        kubeconfig: The file that `add_context` adds clusters to. It has no current context.
        tool_environment: The variables that point pulumi and sealift at this project's files.
        env: The complete environment of each command. Tests may change it.
    """

    def __init__(self, directory: Path, fake_upstream: FakeUpstream | None = None) -> None:
        self.directory = directory
        self.path = directory / "project"
        self.kubeconfig = directory / "kubeconfig"
        self._fake_upstream = fake_upstream
        home_directory = directory / "home"
        pulumi_home = home_directory / ".pulumi"
        state_directory = directory / "state"
        passphrase_file = directory / "passphrase"

        self._copy_program()
        _link_kubernetes_plugin(pulumi_home)
        state_directory.mkdir()
        passphrase_file.write_text(secrets.token_hex(16))
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text("apiVersion: v1\nkind: Config\n")

        search_path = [str(tools.get_tool_path("pulumi").parent), f"{sys.prefix}/bin", os.environ["PATH"]]
        self.tool_environment = {
            "PATH": os.pathsep.join(search_path),
            "KUBECONFIG": str(self.kubeconfig),
            "PULUMI_HOME": str(pulumi_home),
            "PULUMI_BACKEND_URL": f"file://{state_directory}",
            "PULUMI_CONFIG_PASSPHRASE_FILE": str(passphrase_file),
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        self.env = {
            **_get_inherited_environment(),
            **self.tool_environment,
            # The air gap: HTTPS requests to other hosts go to a proxy address that rejects connections.
            "HTTPS_PROXY": f"http://{reserve_closed_address()}",
            "NO_PROXY": "127.0.0.1,localhost",
            "HOME": str(home_directory),
            "NO_COLOR": "1",
        }

    def run_pulumi(
        self, *arguments: str | Path, check: bool = True, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Run pulumi, with stderr merged into stdout. If `check` is true, raise `CommandError` when it fails."""
        return self._run_command([tools.get_tool_path("pulumi"), "--non-interactive", *arguments], check, stdin)

    def run_sealift(
        self, *arguments: str | Path, check: bool = True, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Run sealift, with stderr merged into stdout. If `check` is true, raise `CommandError` when it fails."""
        return self._run_command(["sealift", *arguments], check, stdin)

    def write_contents(self, name: str, contents: Mapping[str, Any]) -> Path:
        """Write `stacks/<name>/contents.yaml`, with the fake upstream as its sources, and return its directory."""
        contents_directory = self.path / "stacks" / name
        contents_directory.mkdir(exist_ok=True)
        defaults = {"sources": self._fake_upstream.sources} if self._fake_upstream else {}
        contents_text = yaml.safe_dump(_merge_config(defaults, contents), sort_keys=False)
        (contents_directory / "contents.yaml").write_text(contents_text)
        return contents_directory

    def configure_stack(self, name: str, cluster: Cluster | None, registry: Registry | None, /, **site: Any) -> Path:
        """Create and select the stack, or replace its config, and return the path of `Pulumi.<name>.yaml`.

        The keys of `site` have no `sealift:` prefix. They are merged over the settings for `cluster` and `registry`,
        and None removes a key. Every `password` is stored as a secret. The node of `cluster` trusts `registry`.
        """
        defaults: dict[str, Any] = {}
        if cluster:
            self.add_context(cluster)
            defaults["cluster"] = {"context": cluster.context}
        if registry:
            defaults["registry"] = self._configure_registry(registry)
        if cluster and registry:
            if registry.auth == "basic":  # Every user of such a registry can push.
                defaults["pullSecrets"] = {"allowPushLogin": True}
            cluster.trust_registry(registry)
        config = {f"sealift:{key}": value for key, value in _merge_config(defaults, site).items()}
        passwords_by_path = _pop_passwords(config)

        self.run_pulumi("stack", "select", "--create", name)
        stack_file = self.path / f"Pulumi.{name}.yaml"
        stack_settings = yaml.safe_load(stack_file.read_text()) if stack_file.exists() else {}
        stack_file.write_text(yaml.safe_dump(stack_settings | {"config": config}, sort_keys=False))
        for config_path, password in passwords_by_path.items():
            self.run_pulumi("config", "set", "--stack", name, "--secret", "--path", config_path, stdin=password)
        return stack_file

    def add_context(self, cluster: Cluster) -> None:
        """Add `cluster` to the project's kubeconfig. It replaces an existing context of the same name."""
        project_kubeconfig = yaml.safe_load(self.kubeconfig.read_text())
        cluster_kubeconfig = json.loads(cluster.kubeconfig.read_text())
        for section in ("clusters", "users", "contexts"):
            other_entries = [entry for entry in project_kubeconfig.get(section, []) if entry["name"] != cluster.context]
            project_kubeconfig[section] = other_entries + cluster_kubeconfig[section]
        self.kubeconfig.write_text(yaml.safe_dump(project_kubeconfig))

    def _copy_program(self) -> None:
        self.path.mkdir(parents=True)
        for file_name in ("Pulumi.yaml", "__main__.py"):
            (REPOSITORY_ROOT / file_name).copy_into(self.path)
        shutil.copytree(REPOSITORY_ROOT / "stacks", self.path / "stacks")
        (self.path / ".venv").symlink_to(sys.prefix)

    def _configure_registry(self, registry: Registry) -> dict[str, Any]:
        """Copy the CA of `registry` into the project, and return the value of `sealift:registry`."""
        settings: dict[str, Any] = {"url": f"{registry.host}/mirror"}
        if registry.auth:
            settings["username"] = registry.username
            settings["password"] = registry.password
            settings["push"] = {"username": registry.push_username, "password": registry.push_password}
        if registry.tls:
            settings["caFile"] = f"certs/registry-{registry.port}.pem"
            (self.path / "certs").mkdir(exist_ok=True)
            registry.ca_file.copy(self.path / settings["caFile"])
        else:
            settings["plainHttp"] = True
        return settings

    def _run_command(self, command: list[str | Path], check: bool, stdin: str) -> subprocess.CompletedProcess[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with start_supervised_process(command, cwd=self.path, env=self.env, **pipes) as process:
            output, _ = process.communicate(stdin)
        if check and process.returncode:
            command_line = " ".join(map(str, command))
            raise CommandError(f"{command_line} failed with exit code {process.returncode}:\n{output}")
        return subprocess.CompletedProcess(command, process.returncode, output)


def _link_kubernetes_plugin(pulumi_home: Path) -> None:
    plugin_directory = pulumi_home / "plugins" / f"resource-kubernetes-v{tools.PROVIDER_VERSION}"
    plugin_directory.mkdir(parents=True)
    (plugin_directory / "pulumi-resource-kubernetes").symlink_to(tools.get_tool_path("pulumi-resource-kubernetes"))


def _get_inherited_environment() -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_EXCLUDED_VARIABLE_PREFIXES) and "proxy" not in name.lower()
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Otherwise each command recompiles sealift.
    return environment


def _merge_config(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `overrides` recursively into a copy of `base`. None removes a key, and a `Path` becomes a string."""
    merged = dict(base)
    for key, value in overrides.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping):
            merged[key] = _merge_config(base.get(key, {}), value)
        elif isinstance(value, Path):
            merged[key] = str(value)
        else:
            merged[key] = value
    return merged


def _pop_passwords(config: dict[str, Any], path_prefix: str = "") -> dict[str, str]:
    """Remove every `password` from `config`, and return them by their dotted path."""
    passwords_by_path = {}
    for key, value in list(config.items()):
        if key == "password":
            passwords_by_path[path_prefix + key] = config.pop(key)
        elif isinstance(value, dict):
            passwords_by_path |= _pop_passwords(value, f"{path_prefix}{key}.")
    return passwords_by_path
