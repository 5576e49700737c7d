"""The contract that each stack exports for other stacks and programs. Its field names are a released format."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from sealift.core.errors import SealiftError
from sealift.core.fields import get_field

CONTRACT_OUTPUT_NAME = "sealift"
CONTRACT_FORMAT_VERSION = 1


class _ContractModel(BaseModel, frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True):
    """Ignores unknown keys, so that a newer sealift can add some."""


class RegistryContract(_ContractModel, frozen=True):
    """The registry that contains a stack's images.

    Attributes:
        url: `host[:port][/prefix]`, as the nodes reach it.
        ca: The registry's CA certificates as PEM, if the site names any.
        plain_http: Whether the registry has no TLS.
        flatten: Whether each image has a single path segment.
    """

    url: str
    ca: str | None = None
    plain_http: bool = False
    flatten: bool = False


class KnativeContract(_ContractModel, frozen=True):
    """The Knative versions of a stack. A version is None if the stack does not install that part.

    Attributes:
        operator: The version of the Knative Operator.
        serving: The version of Serving.
        eventing: The version of Eventing.
        hub: Whether the operator can install on spokes.
        carries: For "serving" and "eventing", the versions that the operator supports.
    """

    operator: str | None = None
    serving: str | None = None
    eventing: str | None = None
    hub: bool = False
    carries: dict[str, list[str]] = {}


class Contract(_ContractModel, frozen=True):
    """The stack output `sealift`. It contains no secret.

    Attributes:
        version: The version of the format.
        registry: The private registry.
        images: The address of each mirrored image, as `<registry url>/<path>@<digest>`.
        knative: The installed Knative versions.
        cluster: The UID of the cluster's `kube-system` namespace, or None for a stack without a cluster.
        urls: The URL of each exposed workload, by `namespace/name`.
    """

    version: int = CONTRACT_FORMAT_VERSION
    registry: RegistryContract
    images: list[str] = []
    knative: KnativeContract = KnativeContract()
    cluster: str | None = None
    urls: dict[str, str] = {}

    @classmethod
    def parse(cls, stack: str, outputs: Mapping[str, Any]) -> Self:
        """Return the contract in the `outputs` of the stack with the reference `stack`.

        Raises:
            SealiftError: The output is missing, has a newer format, or is not a contract.
        """
        location = f"stack {stack}"
        output = outputs.get(CONTRACT_OUTPUT_NAME)
        if output is None:
            hint = f"Run {format_update_command(stack)} first."
            raise SealiftError(location, "the stack has exported nothing yet", hint, code="contract-missing")
        version = get_field(output, "version")
        if isinstance(version, int | float) and version > CONTRACT_FORMAT_VERSION:  # Pulumi passes numbers as floats.
            message = f"a newer sealift wrote its outputs (format {version:g})"
            raise SealiftError(location, message, "Upgrade sealift for this stack too.", code="contract-format-too-new")
        try:
            return cls.model_validate(output)
        except ValidationError:
            message = f"the output `{CONTRACT_OUTPUT_NAME}` is not a sealift contract"
            raise SealiftError(location, message, "Name a stack that sealift runs.", code="invalid-contract") from None

    def to_json(self) -> dict[str, Any]:
        """Return the value of the stack output."""
        return self.model_dump(by_alias=True, exclude_none=True)

    def find_missing_images(self, addresses: Iterable[str], registry_url: str) -> list[str]:
        """Return the `addresses` that `images` does not contain.

        Each address starts with `registry_url`, which may be another name for the contract's registry.
        """
        mirrored_addresses = set(self.images)
        missing_addresses = []
        for address in addresses:
            image_path = address.removeprefix(registry_url)
            if self.registry.url + image_path not in mirrored_addresses:
                missing_addresses.append(address)
        return missing_addresses


def format_update_command(reference: str) -> str:
    """Return the command that updates the stack `reference`, for a hint. A qualified reference adds its project."""
    *qualifiers, stack_name = reference.split("/")
    command = f"`pulumi up -s {stack_name}`"
    return f"{command} in project {qualifiers[-1]}" if qualifiers else command
