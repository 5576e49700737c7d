"""Finds the stacks that share a mirror, and collects what they refer to. Any stack that is not visible is an error."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import SecretStr

from sealift.cluster.client import ClusterClient
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.config.paths import list_stack_names, locate_site_file, read_project_file, select_names
from sealift.config.site import RegistryCredentials
from sealift.core.errors import Finding, SealiftError, bind_errors_to_stack, raise_if_findings
from sealift.core.fields import get_field
from sealift.installer.environment import PulumiEnvironment
from sealift.installer.pulumi_cli import PulumiCli
from sealift.installer.stack_locks import list_stack_locks
from sealift.installer.workspace import Workspace
from sealift.mirror.private_registry import PrivateRegistry
from sealift.oci import RegistryClient
from sealift.plan.contract import resolve_private_registry
from sealift.plan.stack_references import read_contracts_from_files
from sealift.preflight.ownership import OWNERSHIP_MARKER
from sealift.project.stack import Stack
from sealift.prune.records import RECORDS_REPOSITORY, MirrorRecord, RecordedImage, RecordOwner
from sealift.prune.references import ImageReferences

type RecordsByOwner = Mapping[RecordOwner, Sequence[MirrorRecord]]


@dataclass(frozen=True)
class ProjectStack:
    """A stack of the project, with its registry. The registry's passwords are encrypted."""

    stack: Stack
    registry: PrivateRegistry

    @property
    def mirror_urls(self) -> set[str]:
        """The addresses of the mirror, for the nodes and for this host."""
        return {self.registry.url, self.registry.push_mirror.url}

    def shares_mirror(self, other: Self) -> bool:
        """Return whether an address of one mirror equals or contains an address of the other."""
        url_pairs = [(f"{url}/", f"{other_url}/") for url in self.mirror_urls for other_url in other.mirror_urls]
        return any(url.startswith(other_url) or other_url.startswith(url) for url, other_url in url_pairs)


@dataclass(frozen=True)
class MirrorUsers:
    """The stacks of the project at `root`, of which `selected` determines the mirror to prune."""

    root: Path
    stacks: list[ProjectStack]
    selected: ProjectStack
    pulumi: PulumiCli

    @classmethod
    def load(cls, root: Path, requested_name: str | None) -> Self:
        """Load every stack. `requested_name` is optional if they all have the same mirror."""
        stack_names = list_stack_names(root)
        stacks = {name: _load_stack(root, name) for name in stack_names}
        # A stack that pushes has the credentials to delete.
        candidates = sorted(stack_names, key=lambda name: bool(stacks[name].stack.site.registry.mirrored_by))
        if len({entry.registry.url for entry in stacks.values()}) == 1:
            candidates = candidates[:1]
        (name,) = select_names([requested_name] if requested_name else None, candidates)
        selected = stacks.get(name) or _load_stack(root, name)
        if mirror_reference := selected.stack.site.registry.mirrored_by:
            message = f"stack {name} mirrors no images: stack {mirror_reference} does"
            hint = "Run `sealift prune` for that stack."
            raise SealiftError(locate_site_file(root, name), message, hint, code="stack-does-not-mirror")
        return cls(root, list(stacks.values()), selected, _create_pulumi_cli(root))

    def create_client(self) -> RegistryClient:
        """Return a client with the credentials that the selected stack pushes with. Pulumi decrypts them."""
        registry = self.selected.registry
        if not registry.select_push_credentials():
            return registry.create_client(None)
        key = "sealift:registry.push" if registry.push_credentials else "sealift:registry"
        arguments = ("config", "get", "--stack", self.selected.stack.name, "--path")
        username, password = (
            self.pulumi.run_captured(*arguments, f"{key}.{field_name}").stdout.removesuffix("\n")
            for field_name in ("username", "password")
        )
        return registry.create_client(RegistryCredentials(username=username, password=SecretStr(password)))

    def collect_references(self, records_by_owner: RecordsByOwner) -> ImageReferences:
        """Return what all stacks need. Raise `SealiftError` with each stack or cluster that is not visible."""
        references = ImageReferences()
        project_name = str(read_project_file(self.root).data.get("name"))
        deployed_names = self._list_deployed_stack_names()
        findings = list(self._check_site_files(deployed_names))
        unmatched_owners = set(records_by_owner)
        for entry in self.stacks:
            name = entry.stack.name
            has_rollback_lock = _add_locks(references, entry)
            owners = {owner for owner in records_by_owner if (owner.project, owner.stack) == (project_name, name)}
            if not owners and not entry.shares_mirror(self.selected):
                continue
            try:
                cluster_uid = _add_cluster(references, entry.stack, is_deployed=name in deployed_names)
            except SealiftError as error:
                findings += [_describe_invisible_cluster(name, finding) for finding in error.findings]
                unmatched_owners -= owners
                continue
            owner = RecordOwner(project=project_name, stack=name, cluster=cluster_uid)
            unmatched_owners.discard(owner)
            # The lock can be newer than the last update. Without `install`, the update before that is the rollback.
            for record in records_by_owner.get(owner, [])[-1 if has_rollback_lock else -2 :]:
                for image in record.images:
                    references.add_image(image)
        findings += map(self._describe_unknown_owner, sorted(unmatched_owners, key=lambda owner: owner.tag_prefix))
        raise_if_findings(findings)
        return references

    def _list_deployed_stack_names(self) -> set[str]:
        summaries = json.loads(self.pulumi.run_captured("stack", "ls", "--json").stdout)
        return {summary["name"].rpartition("/")[2] for summary in summaries if summary.get("resourceCount")}

    def _check_site_files(self, deployed_names: set[str]) -> Iterator[Finding]:
        for name in sorted(deployed_names - {entry.stack.name for entry in self.stacks}):
            yield Finding(
                locate_site_file(self.root, name),
                f"the file is missing, and stack {name} is in the backend and may share the mirror",
                "Copy that file and the stack's contents from the host that runs the stack.",
                code="stack-not-visible",
            )

    def _describe_unknown_owner(self, owner: RecordOwner) -> Finding:
        cluster = f" on the cluster {owner.cluster}" if owner.cluster else ""
        return Finding(
            self.selected.registry.url,
            f"stack {owner.stack} of project {owner.project}{cluster} uses this mirror, and is not among the stacks"
            f" in {self.root}",
            "Run the command where that stack's site file and kubeconfig are available. If the stack or that cluster no"
            f" longer exists, delete the tags {owner.tag_prefix}-* of the repository {RECORDS_REPOSITORY}.",
            code="stack-not-visible",
        )


def _load_stack(root: Path, name: str) -> ProjectStack:
    with bind_errors_to_stack(name):
        stack = Stack.load(root, name)
        return ProjectStack(stack, resolve_private_registry(stack, read_contracts_from_files(stack)))


def _create_pulumi_cli(root: Path) -> PulumiCli:
    """A directory that `install` created selects its own backend and passphrase."""
    workspace = Workspace(root)
    if workspace.activate_script.exists() and workspace.metadata_directory.is_dir():
        return PulumiEnvironment(workspace).create_pulumi_cli()
    return PulumiCli(cwd=root, env={"PATH": os.defpath, **os.environ, "PULUMI_SKIP_UPDATE_CHECK": "true"})


def _add_locks(references: ImageReferences, entry: ProjectStack) -> bool:
    """Add the images of the stack's current and rollback locks, and return whether it has a rollback lock."""
    stack_locks = list_stack_locks(entry.stack.project_root, entry.stack.name)
    for stack_lock in stack_locks:
        for pin in stack_lock.lock.pins.values():
            references.add_image(RecordedImage.from_pin(pin, entry.registry.mirror))
    return any(stack_lock.role == "rollback" for stack_lock in stack_locks)


def _add_cluster(references: ImageReferences, stack: Stack, *, is_deployed: bool) -> str | None:
    """Add the images in the stack's cluster, and return the cluster's UID, or None if the stack has no cluster."""
    cluster = stack.site.cluster
    if not cluster:
        return None
    kubeconfig = str(stack.resolve_path(cluster.kubeconfig)) if cluster.kubeconfig else None
    snapshot = ClusterSnapshot(ClusterClient(cluster.context, kubeconfig))
    qualified_stack_name = get_field(snapshot.get_live_object(OWNERSHIP_MARKER), "data", "stack", default="")
    if is_deployed and qualified_stack_name.rpartition("/")[2] != stack.name:
        message = "the context selects a cluster in which the stack is not installed"
        raise SealiftError(f"context {cluster.context}", message, "Use the right kubeconfig.", code="wrong-cluster")
    references.add_cluster(snapshot.client)
    return snapshot.uid


def _describe_invisible_cluster(stack_name: str, cause: Finding) -> Finding:
    message = f"stack {stack_name} shares the mirror, and its cluster cannot be checked: {cause.message}"
    return Finding(cause.location, message, cause.hint, code="cluster-not-visible")
