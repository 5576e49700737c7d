"""Which of the program's resources the current operation applies."""

import asyncio
from collections.abc import Iterable
from typing import Any

import pulumi
from pulumi.runtime import get_root_resource

from sealift.components.operation import Operation, get_operation
from sealift.components.run_cache import cache_per_run


class OperationScope:
    """Applies the engine's rules for `--target`, `--exclude` and their dependents to the resources that it tracks."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self._registrations: dict[pulumi.Resource, pulumi.ResourceTransformationArgs] = {}
        self._selections: dict[pulumi.Resource, asyncio.Future[bool]] = {}

    def track_resource(self, registration: pulumi.ResourceTransformationArgs) -> None:
        """Record a resource's inputs and options. Use it as a resource transformation; it changes nothing."""
        self._registrations[registration.resource] = registration

    def find_resources[ResourceT: pulumi.Resource](self, resource_class: type[ResourceT]) -> list[ResourceT]:
        """Return the tracked instances of `resource_class`. Only an update that may skip resources tracks any."""
        return [resource for resource in self._registrations if isinstance(resource, resource_class)]

    async def includes_all(self, resources: Iterable[pulumi.Resource]) -> bool:
        """Return whether the operation applies all `resources`, changed or not. `destroy` and `refresh` apply none."""
        if not self.operation.may_skip_resources:
            return self.operation.is_update
        for resource in resources:
            is_selected = await self._is_selected(resource)
            is_included = is_selected if self.operation.targets else not is_selected
            if not is_included or await _has_failed(resource):
                return False
        return True

    def _is_selected(self, resource: pulumi.Resource) -> asyncio.Future[bool]:
        if resource not in self._selections:
            self._selections[resource] = asyncio.ensure_future(self._compute_selection(resource))
        return self._selections[resource]

    async def _compute_selection(self, resource: pulumi.Resource) -> bool:
        urn = await resource.urn.future()
        if self.operation.selects_urn(urn or ""):
            return True
        if self.operation.selects_dependents:
            for dependency in await self._list_dependencies(resource):
                if await self._is_selected(dependency):
                    return True
        return False

    async def _list_dependencies(self, resource: pulumi.Resource) -> list[pulumi.Resource]:
        """Return the parent, the provider, `depends_on`, and the resources whose outputs `resource` uses."""
        registration = self._registrations.get(resource)
        if registration is None:
            return []
        options = registration.opts
        depends_on: pulumi.Output[Any] = pulumi.Output.from_input(options.depends_on or [])
        inputs: pulumi.Output[Any] = pulumi.Output.from_input(registration.props or {})
        explicit_dependencies = await depends_on.future() or []
        if isinstance(explicit_dependencies, pulumi.Resource):
            explicit_dependencies = [explicit_dependencies]
        dependencies = [
            options.parent or get_root_resource(),
            options.provider,
            *explicit_dependencies,
            *await depends_on.resources(),
            *await inputs.resources(),
        ]
        return [dependency for dependency in dependencies if dependency is not None]


async def _has_failed(resource: pulumi.Resource) -> bool:
    """Return whether `resource` failed or was skipped under `--continue-on-error`, which leaves its outputs unknown."""
    if pulumi.runtime.is_dry_run() or not isinstance(resource, pulumi.CustomResource):
        return False
    properties = (value for name, value in vars(resource).items() if name not in ("id", "urn"))
    outputs = [value for value in properties if isinstance(value, pulumi.Output)]
    known_flags = [await output.is_known() for output in outputs]
    return bool(outputs) and not any(known_flags)


@cache_per_run
def get_scope() -> OperationScope:
    """Return the scope of the current run of the program."""
    return OperationScope(get_operation())
