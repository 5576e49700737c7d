"""The last step, which rejects a destroy before it deletes."""

from collections.abc import Sequence

import pulumi

from sealift.components.cluster import Cluster
from sealift.components.dependencies import (
    Prerequisite,
    wait_for_prerequisites,
    wait_until_ready,
    wait_until_registered,
)
from sealift.components.dynamic_resource import register_dynamic_resource
from sealift.components.image_mirror import ImageMirror
from sealift.components.knative import KnativeEventing, KnativeServing
from sealift.components.knative_operator import KnativeOperator
from sealift.components.kubernetes_resource import DependsOn
from sealift.components.preflight import Preflight
from sealift.components.runtime_component_operator import RuntimeComponentOperator
from sealift.components.step import Step
from sealift.plan.model import Plan
from sealift.preflight.dependents import EVENTING_PART, RCO_PART, SERVING_PART
from sealift.provider import GuardProvider
from sealift.provider.properties import GuardProperties

# The state stores the parts in this order.
_PARTS_BY_STEP_CLASS: dict[type[Step], str] = {
    KnativeServing: SERVING_PART,
    KnativeEventing: EVENTING_PART,
    RuntimeComponentOperator: RCO_PART,
}


class DestroyGuard(Step):
    """Rejects a destroy against another cluster, or one that would orphan objects that are not the stack's."""

    def __init__(
        self,
        name: str,
        plan: Plan,
        cluster: Cluster,
        checks: Preflight,
        steps: Sequence[Step | None],
        opts: pulumi.ResourceOptions | None = None,
        *,
        after: Sequence[Prerequisite] = (),
    ) -> None:
        """Guard `steps`, which install `plan` into the `cluster` that `checks` has claimed.

        A destroy deletes the resources in `after` only once the guard has accepted it.
        """
        super().__init__("DestroyGuard", name, opts, cluster)

        def register_guard(guard_name: str, guarded_steps: Sequence[Step], depends_on: DependsOn) -> pulumi.Resource:
            properties = GuardProperties(
                connection=cluster.connection,
                cluster_uid=checks.uid,
                stack_name=plan.stack_name,
                platform_parts=_list_platform_parts(guarded_steps),
                guards_operator=any(isinstance(step, KnativeOperator) for step in guarded_steps),
            )
            # `stack` only appears in hints, so its absence from an older state causes no update.
            options = pulumi.ResourceOptions(parent=self, depends_on=depends_on, ignore_changes=["stack"])
            return register_dynamic_resource(GuardProvider(), "Guard", guard_name, properties.to_state(), options)

        # The final guard is missing after a failed first update, and after an interrupted destroy. So each step also
        # has its own guard from the moment it is written, healthy or not.
        present_steps = [step for step in steps if step is not None]
        step_guards = [
            register_guard(f"{name}/{step.pulumi_resource_name}", [step], [step])
            for step in present_steps
            if not isinstance(step, ImageMirror)
        ]
        prerequisites = wait_for_prerequisites(self, *after)
        dependencies = wait_until_ready(checks, wait_until_registered(step_guards), *present_steps, prerequisites)
        final_guard = register_guard(name, present_steps, dependencies)
        self.ready = wait_until_registered([final_guard])
        self.register_outputs({})


def _list_platform_parts(steps: Sequence[Step]) -> list[str]:
    """Return the parts among `steps` on which objects outside the stack can depend."""
    return [
        part for step_class, part in _PARTS_BY_STEP_CLASS.items() if any(isinstance(step, step_class) for step in steps)
    ]
