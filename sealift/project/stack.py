"""A stack: its site, and the contents directories that the site names."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sealift.config.base_model import fold_key
from sealift.config.offline_settings import get_offline_settings
from sealift.config.paths import list_stack_names
from sealift.config.pinned_contents import locate_contents_root
from sealift.config.site import Site
from sealift.config.stack_config import CONFIG_PREFIX, load_stack_config
from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, bind_errors_to_stack, raise_if_findings
from sealift.core.formatting import suggest_closest_match
from sealift.mirror.private_registry import read_ca_file
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.image_selector import find_unlocked_images
from sealift.project.knative_images import check_knative_overrides, find_unlocked_knative_images
from sealift.project.lock_request import build_lock_request
from sealift.project.overlays.loader import Overlay, is_overlay_path, load_overlay
from sealift.workloads.groups import ManifestGroup, apply_defined_scopes, list_documents
from sealift.workloads.image_policy import ImageRedirector
from sealift.workloads.loader import load_directory


@dataclass(frozen=True)
class Stack:
    """The inputs of a plan.

    Attributes:
        project_root: The directory that contains the Pulumi project file.
        name: The name of the Pulumi stack.
        document: The source of `site`, for locations in messages.
        site: The validated `sealift:` config.
        contents_directories: One directory, or several for a `mirrorOnly` stack. No overlay is applied to them.
        path_resolver: Replaces the default rule of `resolve_path`, for a temporary copy of the project.
    """

    project_root: Path
    name: str
    document: Document
    site: Site
    contents_directories: list[ContentsDirectory]
    path_resolver: Callable[[str], Path] | None = None

    @classmethod
    def load(
        cls,
        root: Path,
        name: str,
        config: dict[str, Any] | None = None,
        *,
        secret_keys: Collection[str] | None = None,
        needs_cluster: bool = True,
    ) -> Self:
        """Load the stack `name`, and reject secrets that are not encrypted.

        The program passes the `config` that Pulumi has merged and decrypted, and the `secret_keys` that Pulumi treats
        as secret. Without `config` the files are read, and each secret is its ciphertext. An encrypted context or
        kubeconfig is then rejected only if the caller `needs_cluster`.
        """
        with bind_errors_to_stack(name):
            stack_config = load_stack_config(root, name)
            if config is None:
                _require_site_file(root, stack_config.stack_document.name, name)
            raise_if_findings(stack_config.find_plaintext_secrets())
            if config is None:
                config = get_offline_settings(stack_config, needs_cluster=needs_cluster)
            elif secret_keys is not None:
                raise_if_findings(stack_config.find_undeclared_secrets(config, secret_keys))
            return cls.from_document(root, name, stack_config.create_document(config))

    @classmethod
    def from_document(cls, root: Path, name: str, document: Document) -> Self:
        """Validate the settings in `document`, and load the contents that they name."""
        site = _parse_site(document)
        contents_names = site.mirror_only or [site.contents or name]
        directories = [
            ContentsDirectory.load(locate_contents_root(root, name, contents_name), contents_name)
            for contents_name in contents_names
        ]
        return cls(root, name, document, site, directories)

    @classmethod
    def load_with_placeholder_site(cls, root: Path, name: str) -> Self:
        """Load the contents `name` with a placeholder site, to review a project whose sites are kept elsewhere.

        The project's own `config:` applies, as it does to every stack. The site has no secrets of its own.
        """
        directory = ContentsDirectory.load(root, name)
        stack_config = load_stack_config(root, name)
        raise_if_findings(stack_config.find_plaintext_secrets())
        project_settings = get_offline_settings(stack_config, needs_cluster=False)
        settings = {
            key: value for key, value in project_settings.items() if fold_key(key) not in ("contents", "mirroronly")
        }
        placeholders: dict[str, Any] = {
            "registry": {"url": "registry.invalid", "username": "any", "password": "any"},
            "cluster": {"context": name},
        }
        if build_lock_request(directory).ingress == "gateway-api":
            gateway = {"class": "any", "gateway": "any/any"}
            placeholders["ingress"] = {"gateways": {"external": gateway, "local": gateway}}
        document = stack_config.create_document(_apply_defaults(settings, placeholders))
        return cls(root, name, document, _parse_site(document), [directory])

    @cached_property
    def contents_directory(self) -> ContentsDirectory:
        """The contents that the stack installs, with its overlays. For a `mirrorOnly` stack, the first it mirrors."""
        overlays = [self._load_overlay(index, entry) for index, entry in enumerate(self.site.overlays)]
        return self.contents_directories[0].with_overlays(overlays)

    def _load_overlay(self, index: int, entry: str) -> Overlay:
        """Return the overlay that `entry`, the item `index` of `sealift:overlays`, selects."""
        directory = self.contents_directories[0]
        overlays = directory.manifest_files.overlays
        if entry in overlays:
            return overlays[entry]
        if is_overlay_path(entry):
            if self.resolve_path(entry).is_dir():
                return load_overlay(self.resolve_path(entry), self.project_root)
            message = f"{entry} is not a directory"
            hint = "Create the directory, or remove the entry."
        else:
            message = f"stacks/{directory.name}/overlays/ has no overlay {entry}"
            suggestion = suggest_closest_match(entry, overlays) if overlays else "Create the directory."
            hint = f"{suggestion} For a directory of the site, write ./{entry}."
        raise SealiftError(self.format_location("overlays", index), message, hint, code="overlay-missing")

    def check_site_images(self, redirector: ImageRedirector) -> Iterator[Finding]:
        """Yield a finding for each image that `site_workloads` or the overlays name and that the lock lacks."""
        directory = self.contents_directory
        documents = [*self.site_workloads, *directory.patched_documents]
        yield from find_unlocked_images(documents, redirector, directory.name)
        if directory.applied_overlays:
            yield from check_knative_overrides(directory.document, redirector.policy)
            yield from find_unlocked_knative_images(directory.document, redirector, directory.name)

    @cached_property
    def site_workloads(self) -> list[Document]:
        """The manifests in the directories of `sealift:workloads`, which are written on the air-gapped host."""
        documents = []
        for index, configured_path in enumerate(self.site.workloads):
            directory = self.resolve_path(configured_path)
            if not directory.is_dir():
                raise SealiftError(
                    self.format_location("workloads", index),
                    f"{configured_path} is not a directory",
                    "Create the directory, or remove the entry.",
                    code="workloads-directory-missing",
                )
            group = load_directory(directory, self.project_root, "workloads")
            documents += self.contents_directory.restore_owned_objects(group).objects
        return documents

    @cached_property
    def groups(self) -> list[ManifestGroup]:
        """The groups of the contents in install order. The last one, `workloads/`, also has `site_workloads`."""
        *earlier_groups, workloads_group = self.contents_directory.groups
        workloads_group = replace(workloads_group, objects=[*workloads_group.objects, *self.site_workloads])
        return apply_defined_scopes([*earlier_groups, workloads_group])

    @property
    def documents(self) -> list[Document]:
        """Every manifest that is applied, of all `groups`."""
        return list_documents(self.groups)

    @property
    def workloads(self) -> list[Document]:
        """The manifests under the contents' `workloads/`, followed by `site_workloads`."""
        return self.groups[-1].objects

    @cached_property
    def ca(self) -> str | None:
        """The certificates in `sealift:registry.caFile` as PEM, if the key is set."""
        ca_file = self.site.registry.ca_file
        if not ca_file:
            return None
        return read_ca_file(self.resolve_path(ca_file), self.format_location("registry", "caFile"))

    def format_location(self, key: str, *path: str | int) -> str:
        """Return the file, line and path of a value under the config key `sealift:<key>`."""
        return self.document.format_location("config", CONFIG_PREFIX + key, *path)

    def resolve_path(self, configured_path: str) -> Path:
        """Return the file that a path in the site refers to: `~` is expanded, and the base is the project root."""
        if self.path_resolver:
            return self.path_resolver(configured_path)
        return self.project_root / Path(configured_path).expanduser()


def _parse_site(document: Document) -> Site:
    return Site.from_document(document, root=("config",), prefix=CONFIG_PREFIX)


def _require_site_file(root: Path, file_name: str, stack_name: str) -> None:
    if (root / file_name).is_file():
        return
    stack_names = list_stack_names(root)
    hint = suggest_closest_match(stack_name, stack_names) if stack_names else "Run `sealift install`."
    raise SealiftError(file_name, "the file is missing", hint, code="site-file-missing")


def _apply_defaults(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with each value of `defaults` for which it has no key in any spelling."""
    written_keys = {fold_key(key): key for key in settings}
    merged_settings = dict(settings)
    for default_key, default_value in defaults.items():
        key = written_keys.get(fold_key(default_key), default_key)
        value = merged_settings.get(key)
        if value is None:
            merged_settings[key] = default_value
        elif isinstance(value, dict) and isinstance(default_value, dict):
            merged_settings[key] = _apply_defaults(value, default_value)
    return merged_settings
