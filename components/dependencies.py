"""Outputs for `depends_on` that resolve when their prerequisites are ready."""

from collections.abc import Iterator, Sequence

import pulumi

from sealift.components.step import Ready, Step

type Prerequisite = pulumi.Resource | Ready | None
"""An entry of `after`.

A `Step` must be healthy. Any other resource must be written; for a component, that means all its descendants. An output
of a list of resources, such as `Step.ready`, must have resolved. None is ignored.
"""


def wait_until_registered(resources: Sequence[pulumi.Resource]) -> Ready:
    """Return an output that resolves to `resources` once the engine has processed each, changed or not."""
    urns = [resource.urn for resource in resources]
    return pulumi.Output.all(*urns).apply(lambda _urns: list(resources))


def wait_until_ready(*prerequisites: Prerequisite) -> Ready:
    """Return an output that resolves, once all `prerequisites` are ready, to the resources to depend on."""
    outputs = [_get_ready_output(prerequisite) for prerequisite in prerequisites if prerequisite is not None]
    return pulumi.Output.all(*outputs).apply(lambda resource_lists: [*resources for resources in resource_lists])


def wait_for_prerequisites(component: pulumi.ComponentResource, *prerequisites: Prerequisite) -> Ready:
    """Like `wait_until_ready`, but also wait for the `depends_on` option of `component`.

    Raises:
        ValueError: One of `prerequisites` contains `component`, which would wait for itself forever.
    """
    for prerequisite in prerequisites:
        if isinstance(prerequisite, pulumi.Resource) and component in _walk_resource_tree(prerequisite):
            raise ValueError(
                f'`after` of "{component.pulumi_resource_name}" lists one of its ancestors; expected a resource that'
                " does not contain the component"
            )

    # A coroutine, because `urn.apply` would make each child depend on its own parent, and so on itself.
    async def wait_for_component() -> list[pulumi.Resource]:
        await component.urn.future()
        return []

    return wait_until_ready(pulumi.Output.from_input(wait_for_component()), *prerequisites)


def _get_ready_output(prerequisite: pulumi.Resource | Ready) -> Ready:
    if isinstance(prerequisite, Step):
        return prerequisite.ready
    if isinstance(prerequisite, pulumi.Output):
        return prerequisite
    # A component's URN resolves before its children exist.
    resources = list(_walk_resource_tree(prerequisite))
    ready_outputs = [resource.ready for resource in resources if isinstance(resource, Step)]
    return pulumi.Output.all(wait_until_registered(resources), *ready_outputs).apply(lambda _results: [prerequisite])


def _walk_resource_tree(root: pulumi.Resource) -> Iterator[pulumi.Resource]:
    """Yield `root`, and its descendants if it is a component, as `depends_on` expands it."""
    yield root
    if isinstance(root, pulumi.ComponentResource):
        for child in root._childResources:  # The SDK has no public accessor.
            yield from _walk_resource_tree(child)
