"""The contract that a stack exports, and the contracts that it reads from other stacks."""

from collections.abc import Sequence
from typing import Any

import pulumi

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.endpoints import get_workload_urls
from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite, wait_until_ready
from sealift.components.operation import get_operation
from sealift.components.partial_contract import limit_to_applied_steps, read_stored_contract
from sealift.components.prerequisites import GroupCoverage
from sealift.components.run_cache import cache_per_run
from sealift.components.state import get_qualified_stack_name
from sealift.components.threads import run_in_thread, translate_errors
from sealift.core.errors import raise_if_findings
from sealift.fleet import CONTRACT_OUTPUT_NAME, Contract
from sealift.plan.model import Plan


def read_contract(stack: str, *, output_name: str = CONTRACT_OUTPUT_NAME) -> pulumi.Output[Contract]:
    """Return the contract that `stack` exports as `output_name`.

    `stack` is a name in this project, or `organization/project/stack`. The output fails if there is no valid contract.
    """

    def parse_contract(output: object) -> Contract:
        with translate_errors():
            return Contract.parse(stack, {CONTRACT_OUTPUT_NAME: output})

    reference = _get_stack_reference(get_qualified_stack_name(stack))
    return reference.get_output(output_name).apply(parse_contract)


def export_contract(
    plan: Plan,
    steps: Sequence[Prerequisite],
    cluster: Cluster | None = None,
    *,
    output_name: str = CONTRACT_OUTPUT_NAME,
) -> pulumi.Output[Any]:
    """Export the contract of `plan` as the stack output `output_name`, and return that output.

    It resolves only when all `steps` are ready, so that no other stack relies on something that does not exist yet.
    With `cluster`, it includes the cluster's UID and the workloads' URLs. A partial update exports the planned values
    only for the steps that it applies. A destroy or refresh exports the stored contract unchanged.

    Raises:
        ValueError: The program has already exported a contract as `output_name`.
    """
    exported_names = _get_exported_names()
    if output_name in exported_names:
        raise ValueError(f'output_name "{output_name}" is already exported; expected a different name for each plan')
    exported_names.add(output_name)
    operation = get_operation()

    async def build_contract(_resources: object) -> dict[str, Any] | None:
        if not operation.is_update:
            return await read_stored_contract(output_name)
        contract = plan.contract
        if cluster:
            with translate_errors():  # For a program without `Preflight`, which fails earlier.
                raise_if_findings(GroupCoverage.from_cluster(plan, cluster).check_groups_registered())
            cluster_fields = await run_in_thread(lambda: _read_cluster_fields(plan, cluster))
            contract = contract.model_copy(update=cluster_fields)
        if operation.may_skip_resources:
            contract = await limit_to_applied_steps(contract, cluster, output_name)
        return contract.to_json()

    output: pulumi.Output[Any] = wait_until_ready(*steps).apply(build_contract)
    pulumi.export(output_name, output)
    return output


def _read_cluster_fields(plan: Plan, cluster: Cluster) -> dict[str, Any]:
    """Return the contract's fields that come from the cluster, or none in a preview that cannot reach it."""
    snapshot = cluster.create_snapshot()
    workloads = plan.workload_objects
    try:
        if get_operation().may_skip_resources:  # A manifest outside the update may not exist, or may differ.
            workloads = [live_object for manifest in workloads if (live_object := snapshot.get_live_object(manifest))]
        return {"cluster": snapshot.uid, "urls": get_workload_urls(workloads, snapshot)}
    except ClusterUnreachableError:
        if pulumi.runtime.is_dry_run():
            return {}
        raise


@cache_per_run
def _get_stack_reference(qualified_name: str) -> pulumi.StackReference:
    """Cached, because a second reference to the same stack would have the same URN."""
    return pulumi.StackReference(qualified_name)


@cache_per_run
def _get_exported_names() -> set[str]:
    return set()
