"""The contract after an operation that does not apply the whole plan."""

from typing import Any

import pulumi

from sealift.components.cluster import Cluster
from sealift.components.image_mirror import ImageMirror
from sealift.components.knative import KnativeEventing, KnativeServing
from sealift.components.knative_operator import KnativeOperator
from sealift.components.scope import get_scope
from sealift.components.state import get_qualified_stack_name
from sealift.components.step import Step
from sealift.components.threads import translate_errors
from sealift.fleet import CONTRACT_OUTPUT_NAME, Contract

_KNATIVE_FIELDS_BY_STEP_CLASS: dict[type[Step], tuple[str, ...]] = {
    KnativeOperator: ("operator", "hub", "carries"),
    KnativeServing: ("serving",),
    KnativeEventing: ("eventing",),
}


async def read_stored_contract(output_name: str) -> dict[str, Any] | None:
    """Return the output `output_name` in the current stack's state, or None if the stack has not exported it."""
    stack_name = get_qualified_stack_name(pulumi.get_stack())
    # A StackReference would add a resource to the state, which the next update would report as a change.
    result = await pulumi.runtime.invoke_async("pulumi:pulumi:readStackOutputs", {"name": stack_name})
    stored_contract: dict[str, Any] | None = result["outputs"].get(output_name)
    return stored_contract


async def limit_to_applied_steps(planned_contract: Contract, cluster: Cluster | None, output_name: str) -> Contract:
    """Return `planned_contract`, with the stored value in each field whose step the partial update did not apply.

    Only the steps of `cluster` count, or those of any cluster if it is None.
    """
    stored_contract = Contract(registry=planned_contract.registry)
    if stored_output := await read_stored_contract(output_name):
        with translate_errors():
            stored_contract = Contract.parse(pulumi.get_stack(), {CONTRACT_OUTPUT_NAME: stored_output})

    stored_knative_fields: dict[str, Any] = {}
    for step_class, field_names in _KNATIVE_FIELDS_BY_STEP_CLASS.items():
        steps = get_scope().find_resources(step_class)
        cluster_steps = [step for step in steps if cluster is None or step.targets_cluster(cluster)]
        if not await _are_steps_applied(cluster_steps):
            stored_knative_fields |= {name: getattr(stored_contract.knative, name) for name in field_names}
    knative = planned_contract.knative.model_copy(update=stored_knative_fields)

    mirrors: list[Step] = [
        mirror
        for mirror in get_scope().find_resources(ImageMirror)
        if mirror.registry_url == planned_contract.registry.url
    ]
    mirror_contract = planned_contract if await _are_steps_applied(mirrors) else stored_contract
    return planned_contract.model_copy(
        update={"registry": mirror_contract.registry, "images": mirror_contract.images, "knative": knative}
    )


async def _are_steps_applied(steps: list[Step]) -> bool:
    for step in steps:
        resources = await step.ready.future() or []
        if not await get_scope().includes_all(resources):
            return False
    return True
