"""The stacks that a stack refers to (its mirror and its hub): their contracts, and what it requires of them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sealift.config.paths import locate_site_file, read_project_file
from sealift.core.errors import Finding, SealiftError
from sealift.core.formatting import format_truncated_list
from sealift.core.versions import parse_version
from sealift.fleet import Contract, KnativeContract, format_update_command
from sealift.lockfile.model import Lock
from sealift.mirror.private_registry import PrivateRegistry
from sealift.plan.contract import build_contract, index_pins_by_address, resolve_private_registry
from sealift.project.stack import Stack

_MIRROR_KEY = ("registry", "mirroredBy")
_HUB_KEY = ("hub", "stack")
_MIN_HUB_OPERATOR_VERSION = "1.22"
_MAX_LISTED_IMAGE_COUNT = 10


def list_stack_references(stack: Stack) -> dict[str, str]:
    """Return each stack reference in the site, with its location. Raise if `stack` refers to itself."""
    locations = {}
    if stack.site.registry.mirrored_by:
        locations[stack.site.registry.mirrored_by] = stack.format_location(*_MIRROR_KEY)
    if stack.site.hub:
        locations[stack.site.hub.stack] = stack.format_location(*_HUB_KEY)
    for reference, location in locations.items():
        if _get_local_stack_name(stack, reference) == stack.name:
            hint = "Name another stack, or remove the key."
            raise SealiftError(location, f"stack {stack.name} refers to itself", hint, code="stack-self-reference")
    return locations


def read_contracts_from_files(stack: Stack) -> dict[str, Contract]:
    """Return the contracts of the referenced stacks of this project, derived from their sites and locks.

    Nothing else of those stacks is validated, so an error in one stack's workloads does not stop `status` for another.
    """
    contracts = {}
    for reference in list_stack_references(stack):
        if contract := _derive_contract(stack, reference, visited_names=()):
            contracts[reference] = contract
    return contracts


def check_referenced_stacks(
    stack: Stack, registry: PrivateRegistry, contracts: Mapping[str, Contract]
) -> Iterator[Finding]:
    """Yield a finding for each requirement of `stack` that the contract of its mirror or hub does not meet."""
    mirror_reference = stack.site.registry.mirrored_by
    if mirror_reference and mirror_reference in contracts:
        yield from _check_mirror_contract(stack, registry, mirror_reference, contracts[mirror_reference])
    hub = stack.site.hub
    if hub and hub.stack in contracts:
        location = stack.format_location(*_HUB_KEY)
        yield from _check_hub_contract(location, hub.stack, contracts[hub.stack].knative, stack.contents_directory.lock)


def _get_local_stack_name(stack: Stack, reference: str) -> str | None:
    """Return the stack name in `reference`, or None if it refers to another project than that of `stack`."""
    if "/" not in reference:
        return reference
    _, project_name, stack_name = reference.split("/")
    own_project_name = read_project_file(stack.project_root).data.get("name")
    return stack_name if project_name == own_project_name else None


def _derive_contract(referrer: Stack, reference: str, visited_names: tuple[str, ...]) -> Contract | None:
    """Return the contract of the stack `reference`, or None if it belongs to another project."""
    name = _get_local_stack_name(referrer, reference)
    if not name:
        return None
    location = list_stack_references(referrer)[reference]
    if name in visited_names:
        message = f"stacks {' and '.join(visited_names)} are mirrored by each other"
        raise SealiftError(location, message, "Give one of them its own registry.", code="mirror-cycle")
    root = referrer.project_root
    site_file = locate_site_file(root, name)
    if not (root / site_file).is_file():
        raise SealiftError(
            location,
            f"{site_file} is missing, and this command does not read Pulumi's state",
            f"Correct the name, or copy that file and its directories under stacks/ from the host that runs {name}.",
            code="referenced-stack-missing",
        )
    stack = replace(Stack.load(root, name, needs_cluster=False), path_resolver=referrer.path_resolver)
    contracts = {}
    mirror_reference = stack.site.registry.mirrored_by
    if mirror_reference and (contract := _derive_contract(stack, mirror_reference, (*visited_names, name))):
        contracts[mirror_reference] = contract
    return build_contract(stack, resolve_private_registry(stack, contracts))


def _check_mirror_contract(
    stack: Stack, registry: PrivateRegistry, mirror_reference: str, contract: Contract
) -> Iterator[Finding]:
    required_pins = index_pins_by_address(stack, registry)
    missing_addresses = contract.find_missing_images(required_pins, registry.url)
    if not missing_addresses:
        return
    missing_sources = sorted(required_pins[address].source for address in missing_addresses)
    contents_name = stack.contents_directory.name
    yield Finding(
        stack.format_location(*_MIRROR_KEY),
        f"stack {mirror_reference} has not mirrored {format_truncated_list(missing_sources, _MAX_LISTED_IMAGE_COUNT)}",
        f"Check that {contents_name} is in that stack's sealift:mirrorOnly, give it the bundle from `sealift bundle -s"
        f" {contents_name} -o FILE`, and run {format_update_command(mirror_reference)}.",
        code="images-not-mirrored",
    )


def _check_hub_contract(location: str, hub_reference: str, hub: KnativeContract, lock: Lock) -> Iterator[Finding]:
    """Yield each reason why the hub's operator cannot install the Knative versions in the spoke's `lock`."""
    if not hub.operator:
        message = f"stack {hub_reference} has no Knative Operator"
        yield Finding(location, message, "Name the hub's stack.", code="hub-has-no-operator")
        return
    if parse_version(hub.operator) < parse_version(_MIN_HUB_OPERATOR_VERSION):
        message = f"hub {hub_reference} has operator {hub.operator}, which cannot install on another cluster"
        hint = f"Upgrade the hub to operator {_MIN_HUB_OPERATOR_VERSION} or later."
        yield Finding(location, message, hint, code="hub-operator-too-old")
        return
    if not hub.hub:
        command = format_update_command(hub_reference)
        hint = f"Set knative.operator.multicluster in its contents, lock them, and run {command}."
        yield Finding(location, f"stack {hub_reference} is not a hub", hint, code="stack-is-not-hub")
        return
    for step, component in lock.knative_components.items():
        supported_versions = hub.carries.get(step, [])
        if component.version and component.version not in supported_versions:
            yield Finding(
                location,
                f"the hub's operator {hub.operator} does not support {step} {component.version}",
                f'In this stack\'s contents, set knative.version to "{hub.operator}", and knative.{step}.version to one'
                f" of {', '.join(supported_versions)}. Then lock again.",
                code="hub-version-unsupported",
            )
