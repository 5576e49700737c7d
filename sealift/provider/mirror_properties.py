"""The properties of the `Images` resource, which are a stored format.

They are apart from `properties` because they need pydantic and the OCI package, which the other providers do not load.
"""

from dataclasses import dataclass
from typing import Self

from sealift.config.site import RegistryCredentials
from sealift.mirror.private_registry import PrivateRegistry
from sealift.oci import Attachment, Pin
from sealift.provider.properties import PROPERTIES_FORMAT_VERSION, Properties


@dataclass(frozen=True, kw_only=True)
class MirrorProperties:
    """The images in a private registry.

    Attributes:
        pins: The images. Only what a refresh needs to find each is stored: its source, manifests and attachments.
        registry: The registry. Its pull credentials are stored under `login`, which must be marked as secret.
    """

    pins: list[Pin]
    registry: PrivateRegistry

    def to_state(self) -> Properties:
        images: dict[str, list[Properties]] = {}
        for pin in self.pins:
            images.setdefault(pin.source, []).append(_serialize_pin(pin))
        credentials_state = None
        if credentials := self.registry.pull_credentials:
            credentials_state = {"username": credentials.username, "password": credentials.password.get_secret_value()}
        return {
            "format": PROPERTIES_FORMAT_VERSION,
            "images": images,
            "registry": self.registry.to_state(),
            "login": credentials_state,
        }

    @classmethod
    def from_state(cls, state: Properties) -> Self:
        credentials = None
        if credentials_state := state.get("login"):
            username = credentials_state["username"]
            credentials = RegistryCredentials(username=username, password=credentials_state["password"])
        pins = [_deserialize_pin(source, entry) for source, entries in state["images"].items() for entry in entries]
        return cls(pins=pins, registry=PrivateRegistry.from_state(state["registry"], credentials))


def _serialize_pin(pin: Pin) -> Properties:
    """Omit empty lists, because a preview shows these entries."""
    entry: Properties = {"digest": pin.digest}
    if pin.children:
        entry["children"] = list(pin.children)
    if pin.attachments:
        entry["attachments"] = [attachment.to_state() for attachment in pin.attachments]
    return entry


def _deserialize_pin(source: str, entry: Properties) -> Pin:
    return Pin(
        source=source,
        upstream=entry["digest"],
        digest=entry["digest"],
        platforms=(),
        blobs={},
        attachments=tuple(Attachment.from_state(state) for state in entry.get("attachments", [])),
        children=tuple(entry.get("children", [])),
    )
