"""The workflow of `sealift prune`: plan, confirm, plan again and delete."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from sealift.core.errors import Finding, SealiftError
from sealift.installer.workspace import Workspace
from sealift.oci import RegistryClient
from sealift.prune.deletion_plan import DeletionPlan, create_deletion_plan, delete_manifests
from sealift.prune.records import read_records
from sealift.prune.stacks import MirrorUsers


@dataclass
class PruneResult:
    """The outcome of one prune, which is complete only if `findings` is empty.

    Attributes:
        plan: What is to be deleted, or None if that could not be determined.
        deleted_manifests: The addresses of the manifests that were deleted.
        findings: The reasons why the prune stopped.
    """

    plan: DeletionPlan | None = None
    deleted_manifests: list[str] = field(default_factory=list)
    findings: tuple[Finding, ...] = ()

    def to_json(self) -> dict[str, object]:
        """Return the result as `--json` prints it. The keys are a released format."""
        plan = self.plan.to_json() if self.plan else {"mirror": None, "images": [], "manifests": [], "bytes": 0}
        errors = [finding.to_json() | {"code": finding.code} for finding in self.findings]
        return plan | {"deleted": self.deleted_manifests, "errors": errors}


def prune_mirror(
    root: Path, stack_name: str | None, confirm: Callable[[DeletionPlan], bool], *, may_have_waited: bool
) -> PruneResult:
    """Delete the unused images in the mirror of `stack_name`, if `confirm` returns true for the plan.

    If `confirm` `may_have_waited` for the user, the plan is computed again, and nothing is deleted if it has changed.
    A `SealiftError` is returned in the result, with the manifests that were deleted before it.
    """
    result = PruneResult()
    try:
        with _exclude_installs(root):
            users = MirrorUsers.load(root, stack_name)
            with users.create_client() as client:
                plan = result.plan = _plan_deletion(users, client)
                if not confirm(plan):
                    return result
                if may_have_waited:
                    _require_same_plan(plan, _plan_deletion(MirrorUsers.load(root, stack_name), client))
                for address in delete_manifests(client, plan):
                    result.deleted_manifests.append(address)
    except SealiftError as error:
        result.findings = error.findings
    return result


@contextmanager
def _exclude_installs(root: Path) -> Iterator[None]:
    workspace = Workspace(root)
    with workspace.acquire_lock() if workspace.metadata_directory.is_dir() else nullcontext():
        yield


def _plan_deletion(users: MirrorUsers, client: RegistryClient) -> DeletionPlan:
    mirror = users.selected.registry.push_mirror
    records_by_owner = read_records(client, mirror)
    references = users.collect_references(records_by_owner)
    recorded_images = [*record.images for records in records_by_owner.values() for record in records]
    return create_deletion_plan(client, mirror, recorded_images, references)


def _require_same_plan(confirmed_plan: DeletionPlan, current_plan: DeletionPlan) -> None:
    if set(current_plan.list_manifests()) != set(confirmed_plan.list_manifests()):
        message = "the unused images changed while the confirmation was pending"
        raise SealiftError(confirmed_plan.mirror.url, message, "Rerun the command.", code="prune-plan-changed")
