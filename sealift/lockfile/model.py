"""The format of `lock.yaml`. The field names of these models are its keys, so none of them can be renamed."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from sealift.config.base_model import StrictModel
from sealift.config.contents import OperatorDistribution
from sealift.config.paths import LOCK_FILE_NAME
from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.core.yaml_loader import find_conflict_line, read_single_document
from sealift.core.yaml_writer import dump_yaml
from sealift.oci import Pin

LOCK_FORMAT_VERSION = 1
NEWEST_VERSION = "newest"  # In a request: the newest version that the operator supports.
RELOCK_HINT = "On a connected host, run `sealift lock -s {name}`, then transfer a new bundle."

type LockStep = Literal["operator", "serving", "eventing", "rco", "prerequisites", "workloads", "images"]
PLATFORM_STEPS: tuple[LockStep, ...] = ("operator", "serving", "eventing", "rco")

_HEADER = "# Written by `sealift lock`. Commit it; do not edit it.\n"


class ImageUse(StrictModel):
    """One use of an image. Knative's image overrides are generated from these.

    Attributes:
        step: The step that needs the image.
        via: How the image is set: a Helm `value`, an operator `override`, a `config` entry, a release's `manifest`,
            or a user's file (`contents`).
        key: The name of that value, override or entry, or a description of the object that names the image.
    """

    step: LockStep
    via: Literal["value", "override", "config", "manifest", "contents"]
    key: str

    def __str__(self) -> str:
        return f"{self.step}: {self.key}"


class LockedImage(StrictModel):
    """A pinned image and its uses, in the order of `sort_uses`."""

    pin: Pin
    uses: list[ImageUse]


class LockRequest(StrictModel):
    """The settings, apart from images, for which a lock was made. The lock is stale if the contents have others."""

    platforms: list[str]
    operator: str | None = None
    existing_operator: OperatorDistribution | None = None  # Set if sealift installs no operator.
    multicluster: bool = False
    serving: str | None = None
    ingress: str | None = None
    eventing: str | None = None
    sources: list[str] = Field(default_factory=list)
    runtime_components: str | None = None
    installs_runtime_components: bool = False


class LockedKnativeComponent(StrictModel):
    """Serving or Eventing, as the locked operator provides it.

    Attributes:
        carried: The versions that the operator supports.
        version: The version to install, or None if the component is disabled.
        features: The default of each feature flag.
    """

    carried: list[str]
    version: str | None = None
    features: dict[str, str] = Field(default_factory=dict)


class LockedChart(StrictModel):
    """A chart that was rendered into `vendor/`.

    Attributes:
        name: The release name.
        source: The repository's URL with the chart's name, the OCI repository, or the local path.
        version: The chart's version.
        digest: The digest of the chart's archive, or of a local chart's files.
        inputs: The digest of the settings and values with which the chart was rendered.
        capabilities: The digest of the API versions that the charts before this one define, if there are any.
    """

    name: str
    source: str
    version: str
    digest: str
    inputs: str
    capabilities: str | None = None

    @property
    def file_name(self) -> str:
        """The name of the vendored file with the rendered manifests."""
        return f"chart-{self.name}.json"


class ImageDiscovery(StrictModel):
    """What `sealift lock` decided about the strings in the manifests, so that planning needs no network.

    Attributes:
        version: The version of the discovery rules.
        not_images: The strings that could be image references, but that their registry does not have.
    """

    version: int
    not_images: list[str] = Field(default_factory=list)


class Lock(StrictModel):
    """Everything that was resolved on the connected host for one contents directory.

    Attributes:
        version: The version of the file format.
        request: The settings for which the lock was made.
        serving: Knative Serving, or None without Knative.
        eventing: Knative Eventing, or None without Knative.
        charts: The rendered charts, sorted by name.
        vendor: The checksum of each file in `vendor/`.
        discovery: The result of image discovery, or None in a lock of sealift 0.1.0, which pins only container images.
        images: The pinned images, sorted by source.
        kit: The checksums of the kit's files, by host platform. `sealift bundle` adds them.
    """

    version: int = LOCK_FORMAT_VERSION
    request: LockRequest
    serving: LockedKnativeComponent | None = None
    eventing: LockedKnativeComponent | None = None
    charts: list[LockedChart] = Field(default_factory=list)
    vendor: dict[str, str] = Field(default_factory=dict)
    discovery: ImageDiscovery | None = None
    images: list[LockedImage] = Field(default_factory=list)
    kit: dict[str, dict[str, str]] = Field(default_factory=dict)

    @classmethod
    def from_project(cls, root: Path, name: str) -> Self:
        """Read the lock of `stacks/<name>`, which may be stale. Raise `SealiftError` if it is missing or invalid."""
        lock_path = get_lock_path(name)
        if not (root / lock_path).is_file():
            raise SealiftError(lock_path, "there is no lock yet", RELOCK_HINT.format(name=name), code="lock-missing")
        if line_number := find_lock_conflict(root, name):
            hint = (
                f"Restore one side with git and run `sealift lock -s {name}`, which keeps that side's pins, or run"
                f" `sealift lock -s {name} --update` to pin every image again."
            )
            raise SealiftError(f"{lock_path}:{line_number}", "unresolved merge conflict", hint, code="merge-conflict")
        return cls.from_versioned_document(read_single_document(root / lock_path, lock_path))

    @classmethod
    def from_versioned_document(cls, document: Document) -> Self:
        """Validate `document`, unless its format is newer than `LOCK_FORMAT_VERSION`, which is an error of its own."""
        version = get_field(document.data, "version")
        if isinstance(version, int) and version > LOCK_FORMAT_VERSION:
            message = f"a newer sealift wrote this lock (format {version})"
            raise SealiftError(document.name, message, "Upgrade sealift.", code="lock-format-too-new")
        return cls.from_document(document)

    @cached_property
    def pins(self) -> dict[str, Pin]:
        """The pin of each image, by its source."""
        return {image.pin.source: image.pin for image in self.images}

    @property
    def knative_components(self) -> dict[str, LockedKnativeComponent]:
        """`serving` and `eventing` by their step, or nothing without Knative."""
        components = {"serving": self.serving, "eventing": self.eventing}
        return {step: component for step, component in components.items() if component}

    def find_chart(self, name: str) -> LockedChart | None:
        """Return the chart with the release name `name`, if the lock has one."""
        return next((chart for chart in self.charts if chart.name == name), None)

    def list_uses(self, *steps: LockStep) -> list[tuple[ImageUse, Pin]]:
        """Return each use in one of `steps`, with the pin of its image."""
        return [(use, image.pin) for image in self.images for use in image.uses if use.step in steps]

    def to_yaml(self) -> str:
        """Return the text of `lock.yaml`. Fields that have their default are omitted, except for `version`."""
        fields = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return _HEADER + dump_yaml({"version": LOCK_FORMAT_VERSION, **fields})


def sort_uses(uses: Iterable[ImageUse]) -> list[ImageUse]:
    """Return `uses` in the order of the lock file. A change to this order would rewrite users' committed locks."""
    return sorted(uses, key=lambda use: (use.step, use.via, use.key))


def get_lock_path(name: str) -> str:
    """Return the path of the lock of the contents `name`, relative to the project root."""
    return f"stacks/{name}/{LOCK_FILE_NAME}"


def find_lock_conflict(root: Path, name: str) -> int | None:
    """Return the line of the first merge conflict marker in the existing lock of `stacks/<name>`, if it has one."""
    return find_conflict_line((root / get_lock_path(name)).read_text(errors="replace"))
