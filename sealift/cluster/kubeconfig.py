"""Kubeconfig files, located and merged as client-go does for kubectl and for Pulumi's Kubernetes provider.

The `kubernetes` package's own merger is not used: it rejects empty files, resolves a user's paths against the cluster's
file, and puts whole entries, credentials included, into its error messages. No error here quotes a file's content.
"""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, Field, ValidationError, ValidationInfo, model_validator

from sealift.core.errors import Finding, SealiftError
from sealift.core.fields import format_field_path

_CONTEXT_HINT = "Check sealift:cluster and $KUBECONFIG; `kubectl config get-contexts` lists the names."
_FILE_HINT = "Correct the kubeconfig, or select another with $KUBECONFIG or sealift:cluster.kubeconfig."


def _resolve_path(path: str, info: ValidationInfo) -> str:
    """Make `path` absolute against the directory of the kubeconfig that contains it, which is `info.context`."""
    return os.path.normpath(Path(info.context or "", path))


def _resolve_command(command: str, info: ValidationInfo) -> str:
    """Leave a `command` without a path separator to be searched on $PATH."""
    return _resolve_path(command, info) if os.sep in command else command


_FilePath = Annotated[str, AfterValidator(_resolve_path)]


class _Section(
    BaseModel,
    frozen=True,
    alias_generator=lambda name: name.replace("_", "-"),
    hide_input_in_errors=True,
    defer_build=True,
):
    @model_validator(mode="before")
    @classmethod
    def _drop_zero_values(cls, data: Any) -> Any:
        """Treat null and "" as unset, as Go does."""
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value not in (None, "")}
        return data

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return []  # The fields contain credentials.


class _Extension(_Section, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterConfig(_Section, frozen=True):
    """The `cluster` of an entry in `clusters`."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: _FilePath = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[_Extension] = []


class _EnvironmentVariable(_Section, frozen=True):
    name: str
    value: str = ""


class ExecConfig(_Section, frozen=True):
    """A credential plugin."""

    api_version: str = Field(alias="apiVersion")
    command: Annotated[str, AfterValidator(_resolve_command)]
    args: list[str] = []
    env: list[_EnvironmentVariable] = []
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")
    install_hint: str = Field(default="", alias="installHint")


class _AuthProvider(_Section, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


class UserConfig(_Section, frozen=True):
    """The `user` of an entry in `users`."""

    token: str = ""
    token_file: _FilePath = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: _FilePath = ""
    client_certificate_data: str = ""
    client_key: _FilePath = ""
    client_key_data: str = ""
    exec: ExecConfig | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = Field(default="", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _ContextConfig(_Section, frozen=True):
    cluster: str = ""
    user: str = ""


class _NamedEntry(_Section, frozen=True):
    name: str = ""


class _NamedCluster(_NamedEntry, frozen=True):
    cluster: ClusterConfig = Field(default_factory=ClusterConfig)


class _NamedUser(_NamedEntry, frozen=True):
    user: UserConfig = Field(default_factory=UserConfig)


class _NamedContext(_NamedEntry, frozen=True):
    context: _ContextConfig = Field(default_factory=_ContextConfig)


class _Kubeconfig(_Section, frozen=True):
    clusters: list[_NamedCluster] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []


@dataclass(frozen=True, slots=True)
class ResolvedContext:
    """The cluster and the user that a context names. Their file paths are absolute."""

    name: str
    cluster: ClusterConfig
    user: UserConfig

    def get_file_paths(self) -> dict[str, str]:
        """Return the paths by their kubeconfig field name. An unset field is ""."""
        return {
            "certificate-authority": self.cluster.certificate_authority,
            "client-certificate": self.user.client_certificate,
            "client-key": self.user.client_key,
            "tokenFile": self.user.token_file,
            "exec.command": self.user.exec.command if self.user.exec else "",
        }


def list_context_names(explicit_path: str | None = None) -> list[str]:
    """Return the sorted context names in `explicit_path`, else in the files of $KUBECONFIG, else in ~/.kube/config."""
    kubeconfigs = [_read_kubeconfig(path) for path in _find_kubeconfigs(explicit_path)]
    return sorted({context.name for kubeconfig in kubeconfigs for context in kubeconfig.contexts})


def resolve_context(
    name: str, explicit_path: str | None = None, *, base_directory: Path | None = None
) -> ResolvedContext:
    """Return the context `name`. For each context, cluster and user, the first file that defines the name wins.

    Relative paths resolve against `base_directory`, by default the directory of the file that contains them.
    Raise `SealiftError` if a file is invalid, or if no file defines the context or its cluster.
    """
    paths = _find_kubeconfigs(explicit_path)
    kubeconfigs = [_read_kubeconfig(path, base_directory) for path in paths]
    searched_files = ", ".join(map(str, paths)) or "no kubeconfig file exists"

    context_entry = _find_entry(name, [*kubeconfig.contexts for kubeconfig in kubeconfigs])
    if context_entry is None:
        message = f"not defined in the kubeconfig ({searched_files})"
        raise SealiftError(f"context {name}", message, _CONTEXT_HINT, code="kubeconfig-context-missing")
    cluster_name = context_entry.context.cluster
    cluster_entry = _find_entry(cluster_name, [*kubeconfig.clusters for kubeconfig in kubeconfigs])
    if cluster_entry is None or not cluster_entry.cluster.server:
        message = f'cluster "{cluster_name}" has no server in the kubeconfig ({searched_files})'
        raise SealiftError(f"context {name}", message, _FILE_HINT, code="kubeconfig-server-missing")
    user_entry = _find_entry(context_entry.context.user, [*kubeconfig.users for kubeconfig in kubeconfigs])
    return ResolvedContext(name, cluster_entry.cluster, user_entry.user if user_entry else UserConfig())


def check_explicit_kubeconfig(context_name: str, explicit_path: str) -> list[Finding]:
    """Return a finding for each path of the context that Pulumi's provider would resolve to another file than kubectl.

    Given a kubeconfig by path, the provider resolves relative paths against its working directory. An unusable
    kubeconfig yields no finding, because the first request to the cluster reports it.
    """
    try:
        kubectl_context = resolve_context(context_name, explicit_path)
        provider_context = resolve_context(context_name, explicit_path, base_directory=Path.cwd())
    except SealiftError:
        return []
    provider_paths = provider_context.get_file_paths()
    return [
        Finding(
            f"{explicit_path}: context {context_name}: {field_name}",
            f"Pulumi's Kubernetes provider would resolve the relative path to {provider_paths[field_name]}",
            f"Write the absolute path {path}, or select the kubeconfig with $KUBECONFIG instead of the stack's config.",
            code="kubeconfig-relative-path",
        )
        for field_name, path in kubectl_context.get_file_paths().items()
        if Path(path).resolve() != Path(provider_paths[field_name]).resolve()
    ]


def _find_entry[EntryT: _NamedEntry](name: str, entries: list[EntryT]) -> EntryT | None:
    return next((entry for entry in entries if entry.name == name), None)


def _find_kubeconfigs(explicit_path: str | None) -> list[Path]:
    """Return the files in order of precedence. Only `explicit_path` must exist, and only there is `~` expanded."""
    if explicit_path:
        return [Path(explicit_path).expanduser()]
    search_path = os.environ.get("KUBECONFIG")
    if search_path:
        candidates = [Path(entry) for entry in search_path.split(os.pathsep) if entry]
    else:
        candidates = [Path.home() / ".kube" / "config"]
    return [path for path in candidates if not _is_missing(path)]


def _is_missing(path: Path) -> bool:
    """A file that cannot be accessed is not missing: skipping it would give precedence to the next file."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _read_kubeconfig(path: Path, base_directory: Path | None = None) -> _Kubeconfig:
    base_directory = base_directory or path.absolute().parent
    document = _read_first_document(path)
    try:
        kubeconfig = _Kubeconfig.model_validate({} if document is None else document, context=base_directory)
    except ValidationError as error:
        raise _create_validation_error(path, error.errors()[0]) from None
    for section in ("clusters", "users", "contexts"):
        name_counts = Counter(entry.name for entry in getattr(kubeconfig, section))
        for name, count in name_counts.items():
            if count > 1:
                message = f'duplicate name "{name}" in the kubeconfig'
                raise SealiftError(f"{path}: {section}", message, _FILE_HINT, code="kubeconfig-duplicate-name")
    return kubeconfig


def _create_validation_error(path: Path, details: Mapping[str, Any]) -> SealiftError:
    location = f"{path}: {format_field_path(details['loc'])}" if details["loc"] else path
    reason = "expected a mapping" if details["type"] == "model_type" else details["msg"]
    return SealiftError(location, f"invalid kubeconfig: {reason}", _FILE_HINT, code="kubeconfig-invalid-field")


class _KubeconfigLoader(yaml.CSafeLoader):
    """Reads a plain scalar that resembles a date as a string, as Go does."""


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)


def _read_first_document(path: Path) -> Any:
    try:
        return next(yaml.load_all(path.read_bytes(), _KubeconfigLoader), None)
    except OSError as error:
        message = f"cannot read the kubeconfig: {error.strerror}"
        raise SealiftError(path, message, _FILE_HINT, code="kubeconfig-unreadable") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        # The parser's message can quote a token, such as one that it parsed as a tag or an alias.
        mark = getattr(error, "problem_mark", None)
        location = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
        message = "invalid kubeconfig: not valid YAML"
        raise SealiftError(location, message, _FILE_HINT, code="kubeconfig-invalid-yaml") from None
