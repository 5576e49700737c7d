"""Computes a stack's registry, its images and the contract that it exports. Only the site and the locks are read."""

from collections.abc import Collection, Mapping

from sealift.config.site import RegistryCredentials
from sealift.core.errors import SealiftError
from sealift.fleet import Contract, KnativeContract, RegistryContract
from sealift.lockfile.model import PLATFORM_STEPS, LockStep
from sealift.mirror.private_registry import PrivateRegistry
from sealift.oci import Pin
from sealift.project.stack import Stack


def resolve_private_registry(stack: Stack, contracts: Mapping[str, Contract]) -> PrivateRegistry:
    """Return the site's registry. The `mirroredBy` stack supplies the settings that it omits, but no credentials."""
    config = stack.site.registry
    mirror_contract = contracts.get(config.mirrored_by or "")
    if mirror_contract:
        defaults = mirror_contract.registry
    elif config.url:
        defaults = RegistryContract(url="", flatten=config.flatten)
    else:
        raise SealiftError(
            stack.format_location("registry", "mirroredBy"),
            f"stack {config.mirrored_by} is in another project, and this command does not read Pulumi's state",
            "Repeat that stack's `url` here, and its `caFile`, `flatten` or `plainHttp` if it has them.",
            code="mirror-contract-unavailable",
        )
    url = config.url or defaults.url
    inherits_plain_http = defaults.plain_http and url == defaults.url
    pull_credentials = None
    if config.username and config.password is not None:
        pull_credentials = RegistryCredentials(username=config.username, password=config.password)
    return PrivateRegistry(
        url=url,
        push_url=config.push_url,
        flatten=defaults.flatten,
        plain_http=config.plain_http or inherits_plain_http,
        ca=stack.ca or defaults.ca,
        pull_credentials=pull_credentials,
        push_credentials=config.push,
    )


def group_images(stack: Stack) -> dict[str, list[Pin]]:
    """Return the pins that the stack needs in its registry, in the disjoint groups "platform" and "workloads"."""
    platform_steps: list[LockStep] = ["prerequisites", *PLATFORM_STEPS]
    if stack.site.hub:
        platform_steps.remove("operator")  # A spoke runs no operator.
    platform_pins = _collect_pins(stack, platform_steps)
    workload_pins = _collect_pins(stack, ["workloads", "images"])
    return {
        "platform": list(platform_pins.values()),
        "workloads": [pin for key, pin in workload_pins.items() if key not in platform_pins],
    }


def index_pins_by_address(stack: Stack, registry: PrivateRegistry) -> dict[str, Pin]:
    """Return the pins that the stack needs, by their address in `registry`."""
    return {registry.get_image_address(pin): pin for pins in group_images(stack).values() for pin in pins}


def build_contract(stack: Stack, registry: PrivateRegistry) -> Contract:
    """Return the part of the stack's contract that is known without its cluster."""
    return Contract(
        registry=RegistryContract(
            url=registry.url, ca=registry.ca, plain_http=registry.plain_http, flatten=registry.flatten
        ),
        images=sorted(index_pins_by_address(stack, registry)),
        knative=build_knative_contract(stack),
    )


def build_knative_contract(stack: Stack) -> KnativeContract:
    """Return the Knative versions that the stack installs according to its lock, which may be stale."""
    if stack.site.mirror_only:
        return KnativeContract()
    lock = stack.contents_directory.lock
    operator_version = None if stack.site.hub else lock.request.operator
    supported_versions = {}
    if operator_version:
        supported_versions = {step: component.carried for step, component in lock.knative_components.items()}
    return KnativeContract(
        operator=operator_version,
        serving=lock.serving.version if lock.serving else None,
        eventing=lock.eventing.version if lock.eventing else None,
        hub=bool(operator_version and lock.request.multicluster),
        carries=supported_versions,
    )


def _collect_pins(stack: Stack, steps: Collection[LockStep]) -> dict[tuple[str, str], Pin]:
    """Return the pins of `steps` by source and digest. Two locks may pin one source to different digests."""
    return {
        (pin.source, pin.digest): pin
        for directory in stack.contents_directories
        for _, pin in directory.lock.list_uses(*steps)
    }
