"""The first step, which rejects an update before it writes."""

import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pulumi

from sealift import oci
from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.repairs import find_fields_to_remove
from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite, wait_for_prerequisites, wait_until_registered
from sealift.components.dynamic_resource import register_dynamic_resource
from sealift.components.engine import format_program_path, get_program_directory
from sealift.components.operation import get_operation
from sealift.components.prerequisites import GroupCoverage
from sealift.components.step import Step
from sealift.components.threads import run_in_thread, translate_errors
from sealift.config.paths import locate_site_file
from sealift.core.errors import Finding, add_stack_option, raise_if_findings
from sealift.knative.runai import check_runai_version
from sealift.plan.model import Plan
from sealift.preflight.checks import run_preflight_checks
from sealift.preflight.ownership import OWNERSHIP_MARKER, Claim
from sealift.preflight.pull_credentials import check_pull_credentials
from sealift.provider import ClaimProvider
from sealift.provider.properties import ClaimProperties
from sealift.supply import Supply

_CONFIG_COMMAND_PATTERN = re.compile(r"`pulumi config [^`]*`")


class Preflight(Step):
    """Rejects a plan that would break the cluster or overwrite unmanaged objects, and claims the cluster for the stack.

    List it in `after` of each step that has no other prerequisite. A preview that cannot reach the cluster skips the
    checks.

    Attributes:
        uid: The UID of the `kube-system` namespace of the cluster that the stack has claimed.
    """

    uid: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        supply: Supply,
        opts: pulumi.ResourceOptions | None = None,
        *,
        after: Sequence[Prerequisite] = (),
    ) -> None:
        """Check `plan` against `cluster`, and that `supply` has the images that the registry lacks, after `after`."""
        super().__init__("Preflight", name, opts, cluster)
        prerequisites = wait_for_prerequisites(self, *after)
        checker = _Checker(self, plan, cluster, supply)
        # Before the claim, whose own check would report a changed prefix as a cluster of another stack.
        cluster.check_resource_name_prefix(OWNERSHIP_MARKER)

        # A rejected first update must store no claim, so that the stack stays free for another cluster.
        async def check_before_claim(_hook_args: pulumi.ResourceHookArgs) -> None:
            await run_in_thread(lambda: checker.run_checks(None))

        claim_properties = ClaimProperties(
            connection=cluster.connection,
            site_file=_locate_config_file(plan),
            cluster_uid=checker.cluster_uid,
            token=secrets.token_hex(16),
        )
        is_adopting = bool(checker.cluster_uid) and plan.site.adopt == checker.cluster_uid
        hook = pulumi.ResourceHook(cluster.format_hook_name(name), check_before_claim)
        options = pulumi.ResourceOptions(
            parent=self,
            depends_on=prerequisites,
            ignore_changes=["token"] if is_adopting else ["token", "cluster"],
            hooks=pulumi.ResourceHookBinding(before_create=[hook]),
        )
        claim: Any = register_dynamic_resource(ClaimProvider(), "Claim", name, claim_properties.to_state(), options)

        async def check_stored_claim() -> list[pulumi.Resource]:
            stored_claim = None
            if await claim.token.is_known():
                stored_claim = Claim(await claim.cluster.future(), await claim.token.future())
            await run_in_thread(lambda: checker.run_checks(stored_claim))
            for warning in await run_in_thread(checker.find_warnings):
                pulumi.log.warn(add_stack_option(str(warning), pulumi.get_stack()), self)
            return [claim]

        marker = OWNERSHIP_MARKER | {"data": {"stack": _format_owner(plan), "token": claim.token}}
        marker_resource = cluster.register_object(marker, self, pulumi.Output.from_input(check_stored_claim()))
        self.ready = wait_until_registered([marker_resource])
        self.uid = claim.cluster
        self.register_outputs({"uid": self.uid})


class _Checker:
    """Runs the checks of one `Preflight` on one snapshot of the cluster.

    Attributes:
        cluster_uid: The live cluster's UID, or "" in a preview that cannot reach the cluster or its hub.
    """

    def __init__(self, component: Preflight, plan: Plan, cluster: Cluster, supply: Supply) -> None:
        self._plan = plan
        self._supply = supply
        self._snapshot = cluster.create_snapshot()
        self._operation = get_operation()
        self._is_preview = pulumi.runtime.is_dry_run()
        self._group_coverage = GroupCoverage.from_cluster(plan, cluster)
        self._is_registry_checked = False
        with translate_errors():
            self.cluster_uid = self._read_cluster_uid(component)
        # In a destroy or a refresh, the Claim and the Guards check the cluster's identity themselves.
        self._is_enabled = bool(self.cluster_uid) and self._operation.is_update

    def run_checks(self, claim: Claim | None) -> None:
        """Raise `SealiftError` if the update must not proceed. `claim` is None until the state has one."""
        if self._operation.is_update:
            raise_if_findings(self._group_coverage.check_groups_registered())
        if not self._is_enabled:
            return
        self._raise_if_findings(run_preflight_checks(self._plan, self._snapshot, claim))
        if not self._is_registry_checked:
            self._check_registry()
            self._is_registry_checked = True

    def find_warnings(self) -> list[Finding]:
        """Return the live Knative settings that the update removes without a diff, and an unsupported version."""
        if not self._is_enabled:
            return []
        plan = self._plan
        installations = plan.knative_installations
        removals = [*find_fields_to_remove(installation.resource, self._snapshot) for installation in installations]
        return [*removals, *check_runai_version(plan.contents_document, plan.preset, plan.lock)]

    def _read_cluster_uid(self, component: Preflight) -> str:
        try:
            cluster_uid = self._snapshot.uid
            if self._snapshot.hub:
                _ = self._snapshot.hub.uid
        except ClusterUnreachableError as error:
            if not self._is_preview:
                raise
            warning = f"The cluster's checks are left to `pulumi up`. {error.message}"
            pulumi.log.warn(add_stack_option(warning, pulumi.get_stack()), component)
            return ""
        return cluster_uid

    def _check_registry(self) -> None:
        try:
            self._raise_if_findings(check_pull_credentials(self._plan, self._snapshot, always=not self._is_preview))
        except oci.ServerUnreachableError:
            if not self._is_preview:
                raise
        pushes_images = self._operation.is_full_update and not self._plan.site.registry.mirrored_by
        if pushes_images and not self._is_preview:
            self._supply.check_images_available()

    def _raise_if_findings(self, findings: Iterable[Finding]) -> None:
        """Make each `pulumi config` hint name the stack of the site, which may not be the running stack."""

        def bind_command(command: re.Match[str]) -> str:
            return add_stack_option(command[0], self._plan.stack_name)

        raise_if_findings(
            replace(finding, hint=_CONFIG_COMMAND_PATTERN.sub(bind_command, finding.hint)) for finding in findings
        )


def _locate_config_file(plan: Plan) -> str:
    """Return the file in which a user sets `sealift:adopt` for `plan`, as a provider can open it."""
    site_file = plan.resolve_path(plan.site_document.name)
    if site_file.is_file():
        return format_program_path(site_file)
    # The plan has the running stack's config, and the files of another directory.
    return locate_site_file(get_program_directory(), plan.stack_name)


def _format_owner(plan: Plan) -> str:
    """Return the owner in the cluster's marker. `sealift status` expects the site's stack as the last segment."""
    running_stack = f"{pulumi.get_project()}/{pulumi.get_stack()}"
    if plan.stack_name == pulumi.get_stack():
        return running_stack
    return f"{running_stack}/{plan.stack_name}"
