"""The manifests of a contents directory, in the groups that are installed one after the other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from sealift.config.contents import Stage
from sealift.core.document import Document
from sealift.workloads.helm_hooks import Hook, HookPhase, parse_hooks
from sealift.workloads.scopes import apply_scope, find_defined_scopes


@dataclass(frozen=True)
class ChartRelease:
    """The chart from which a group was rendered.

    Attributes:
        name: The release name.
        namespace: The release's namespace, which the chart usually does not create.
        version: The chart's version.
        digest: Changes if and only if the chart or its settings change.
    """

    name: str
    namespace: str
    version: str
    digest: str


@dataclass(frozen=True)
class OwnedObject:
    """An exported object that a controller manages. `owner` is the controller's kind and name."""

    document: Document
    owner: str


@dataclass(frozen=True)
class ManifestGroup:
    """A chart, `prerequisites/` or `workloads/`.

    Attributes:
        stage: Whether the group is installed before or after the platform.
        objects: The normalized manifests that are not hooks.
        hook_documents: A chart's install and upgrade hooks. In a directory, those are in `objects`.
        skipped_hooks: The delete, rollback and test hooks, which are never applied.
        chart: None for a directory.
        owned_objects: The manifests in a directory that have a controller owner, which are not applied.
    """

    stage: Stage
    objects: list[Document]
    hook_documents: list[Document] = field(default_factory=list)
    skipped_hooks: list[Document] = field(default_factory=list)
    chart: ChartRelease | None = None
    owned_objects: list[OwnedObject] = field(default_factory=list)

    @property
    def documents(self) -> list[Document]:
        """Every manifest that is applied: `objects`, then `hook_documents`."""
        return [*self.objects, *self.hook_documents]

    def list_hooks(self, phase: HookPhase) -> list[Hook]:
        """Return the hooks that run before or after `objects`, by weight and then by name, as Helm orders them."""
        hooks = [hook for document in self.hook_documents for hook in parse_hooks(document) if hook.phase == phase]
        return sorted(hooks, key=lambda hook: (hook.weight, hook.document.data["metadata"]["name"]))

    def map_documents(self, transform: Callable[[Document], Document]) -> Self:
        """Return a copy in which `transform` has replaced each of `documents`."""
        objects = [transform(document) for document in self.objects]
        hook_documents = [transform(document) for document in self.hook_documents]
        return replace(self, objects=objects, hook_documents=hook_documents)


def apply_defined_scopes(groups: list[ManifestGroup]) -> list[ManifestGroup]:
    """Return `groups` with the namespace of each custom resource corrected by its CRD, which any group may contain."""
    scopes = find_defined_scopes(document.data for document in list_documents(groups))
    scoped_groups = []
    for group in groups:
        namespace = group.chart.namespace if group.chart else "default"
        scoped_groups.append(group.map_documents(partial(apply_scope, scopes=scopes, default_namespace=namespace)))
    return scoped_groups


def list_documents(groups: Iterable[ManifestGroup]) -> list[Document]:
    """Return the `documents` of all `groups`."""
    return [document for group in groups for document in group.documents]
