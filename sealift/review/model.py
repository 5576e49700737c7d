"""The result of a review. The keys that `to_json` writes are the released format of `sealift review --json`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Any, Literal, NamedTuple

from sealift.core.errors import Finding
from sealift.kubernetes.objects import RETAINED_KINDS

type Action = Literal["create", "update", "replace", "delete"]

# The kinds under which a review lists the Pulumi resources that are not Kubernetes objects.
IMAGES_KIND = "Images"
ACCOUNTS_KIND = "Accounts"
HELM_RELEASE_KIND = "Release"


@dataclass(frozen=True)
class FieldChange:
    """A changed field at the dotted `path`. A value is None if the field is absent, and masked if it is a secret."""

    path: str
    old: Any
    new: Any

    def is_under(self, *parents: str) -> bool:
        """Return whether the field is one of the dotted paths `parents`, or is nested in one."""
        return any(self.path == parent or self.path.startswith((f"{parent}.", f"{parent}[")) for parent in parents)

    def to_json(self) -> dict[str, Any]:
        """Return the change as `--json` output has it."""
        return {"path": self.path, "old": self.old, "new": self.new}


@dataclass(frozen=True)
class ResourceChange:
    """What `pulumi up` will do to one resource.

    `name` is `namespace/name` for a namespaced object. `has_keep_policy` is true if the old manifest has
    `helm.sh/resource-policy: keep`.
    """

    action: Action
    kind: str
    name: str
    fields: list[FieldChange]
    has_keep_policy: bool = False

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def is_retained(self) -> bool:
        """Whether the resource leaves the stack, but stays in the cluster or the registry."""
        if self.action != "delete":
            return False
        is_default_account = self.kind == "ServiceAccount" and self.name.endswith("/default")
        return self.kind in RETAINED_KINDS or self.kind == IMAGES_KIND or is_default_account or self.has_keep_policy

    def has_change_under(self, *parents: str) -> bool:
        """Return whether a field under one of the dotted paths `parents` changes."""
        return any(field_change.is_under(*parents) for field_change in self.fields)

    def has_change_outside(self, *parents: str) -> bool:
        """Return whether a field changes that is under none of the dotted paths `parents`."""
        return not all(field_change.is_under(*parents) for field_change in self.fields)

    def to_json(self) -> dict[str, Any]:
        """Return the change as `--json` output has it."""
        fields = [field_change.to_json() for field_change in self.fields]
        return {"action": self.action, "kind": self.kind, "name": self.name, "fields": fields}


@dataclass(frozen=True)
class Impact:
    """A sentence about the effect of a change on a running cluster.

    The literal text of `template` is trusted Markdown. Its interpolations contain users' text, which a renderer must
    escape.
    """

    template: Template

    def __str__(self) -> str:
        return self.render(str)

    def render(self, format_value: Callable[[object], str]) -> str:
        """Return the sentence, with `format_value` applied to each interpolated value."""
        return "".join(part if isinstance(part, str) else format_value(part.value) for part in self.template)


class ValueChange(NamedTuple):
    """A version or a digest at the base revision and in the working tree. None means absent."""

    old: str | None
    new: str | None


@dataclass
class StackReview:
    """The review of one stack.

    Attributes:
        stack: The name of the stack, or of contents that have no stack in the project.
        failures: The reasons why the change is rejected.
        versions: The changed versions, by product name.
        restarts: The pods that the update restarts.
        cautions: The conditions that only the cluster or the site can confirm.
        new_bytes: The size of the image blobs that the base revision does not have.
        all_bytes: The size of all image blobs.
        images: The changed digests, by image source.
        changes: The changed resources.
    """

    stack: str
    failures: list[Finding] = field(default_factory=list)
    versions: dict[str, ValueChange] = field(default_factory=dict)
    restarts: list[Impact] = field(default_factory=list)
    cautions: list[Impact] = field(default_factory=list)
    new_bytes: int = 0
    all_bytes: int = 0
    images: dict[str, ValueChange] = field(default_factory=dict)
    changes: list[ResourceChange] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to report about the stack."""
        return not (self.failures or self.changes or self.cautions or self.images)

    def to_json(self) -> dict[str, Any]:
        """Return the review as `--json` output has it."""
        return {
            "stack": self.stack,
            "failures": [finding.to_json() for finding in self.failures],
            "versions": {name: [change.old, change.new] for name, change in self.versions.items()},
            "restarts": [str(impact) for impact in self.restarts],
            "cautions": [str(impact) for impact in self.cautions],
            "new_bytes": self.new_bytes,
            "all_bytes": self.all_bytes,
            "images": {source: [change.old, change.new] for source, change in self.images.items()},
            "changes": [change.to_json() for change in self.changes],
        }


@dataclass(frozen=True)
class ProjectReview:
    """The changed files of the Pulumi program, and the review of each stack that has something to report."""

    changed_program_files: list[str]
    stacks: list[StackReview]

    @property
    def has_failures(self) -> bool:
        """Whether the change of any stack is rejected."""
        return any(review.failures for review in self.stacks)

    def to_json(self) -> dict[str, Any]:
        """Return the output of `sealift review --json`."""
        return {"program": self.changed_program_files, "stacks": [review.to_json() for review in self.stacks]}
