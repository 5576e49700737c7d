"""The files of a directory under `stacks/`: `contents.yaml`, the manifests, the lock and the vendored files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from sealift.charts.inputs import ChartInputs
from sealift.charts.rendered_chart import RenderedChart
from sealift.config.contents import STAGES, Contents, RuntimeComponents, Stage
from sealift.config.paths import CONTENTS_FILE_NAME, LOCK_FILE_NAME, list_contents_names
from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.formatting import suggest_closest_match
from sealift.core.yaml_loader import read_single_document
from sealift.lockfile.model import Lock
from sealift.lockfile.vendor import VENDOR_DIRECTORY_NAME, VendorDirectory
from sealift.project.operator_version import apply_locked_operator_version
from sealift.project.overlays.knative_patches import apply_knative_patch, is_knative_patch
from sealift.project.overlays.loader import Overlay, load_overlays
from sealift.project.overlays.object_patches import find_dependencies, patch_groups
from sealift.project.overlays.patched_document import PatchedDocument
from sealift.workloads.environment import requires_rco
from sealift.workloads.groups import ManifestGroup, apply_defined_scopes, list_documents
from sealift.workloads.loader import load_directory


@dataclass(frozen=True)
class ManifestFiles:
    """The manifest directories under `contents_path`, which are parsed once, on first use."""

    contents_path: Path
    project_root: Path

    @cached_property
    def groups_by_stage(self) -> dict[Stage, ManifestGroup]:
        """`prerequisites/` and `workloads/`, in that order. Each directory has the name of its stage."""
        return {stage: load_directory(self.contents_path / stage, self.project_root, stage) for stage in STAGES}

    @cached_property
    def overlays(self) -> dict[str, Overlay]:
        """The directories under `overlays/`, by name."""
        return load_overlays(self.contents_path, self.project_root)


@dataclass(frozen=True)
class ContentsFiles:
    """A snapshot of `stacks/<name>`, whose lock may be stale. Each file is read once, on first use.

    Attributes:
        project_root: The directory that contains `stacks/`.
        name: The name of the directory.
        document: The source of `contents`, for locations in messages.
        contents: The validated `contents.yaml`.
        manifest_files: The source of the groups that are not charts.
        lock_override: Replaces the lock file.
        charts_override: Replaces the vendored charts, by release name.
        applied_overlays: The overlays that `contents`, `document` and `groups` reflect.
        unpatched: The snapshot from which `with_overlays` made this one.
    """

    project_root: Path
    name: str
    document: Document
    contents: Contents
    manifest_files: ManifestFiles
    lock_override: Lock | None = None
    charts_override: dict[str, RenderedChart] | None = None
    applied_overlays: Sequence[Overlay] = ()
    unpatched: ContentsFiles | None = None

    @classmethod
    def load(cls, root: Path, name: str) -> Self:
        """Read and validate `stacks/<name>/contents.yaml`. All other files are read on first use."""
        relative_path = Path("stacks", name, CONTENTS_FILE_NAME)
        if not (root / relative_path).is_file():
            hint = "Run `sealift init DIR`."
            if contents_names := list_contents_names(root):
                hint = f"Create it, or name other contents. {suggest_closest_match(name, contents_names)}"
            raise SealiftError(relative_path, "the file is missing", hint, code="contents-file-missing")
        document = read_single_document(root / relative_path, str(relative_path))
        manifest_files = ManifestFiles(root / relative_path.parent, root)
        contents = apply_locked_operator_version(Contents.from_document(document), root, name)
        return cls(root, name, document, contents, manifest_files)

    @property
    def path(self) -> Path:
        """The directory `stacks/<name>`."""
        return self.project_root / "stacks" / self.name

    @property
    def has_lock(self) -> bool:
        """Whether the lock file exists."""
        return (self.path / LOCK_FILE_NAME).is_file()

    @cached_property
    def lock(self) -> Lock:
        """The lock, which may be stale. Raises `SealiftError` if the file is missing or invalid."""
        return self.lock_override or Lock.from_project(self.project_root, self.name)

    @property
    def vendor(self) -> VendorDirectory:
        """The vendored files that `lock` lists."""
        return VendorDirectory(self.path / VENDOR_DIRECTORY_NAME, self.lock.vendor)

    def with_lock(self, lock: Lock) -> Self:
        """Return a copy whose `lock` is the given one. The copy shares the parsed directories."""
        return replace(self, lock_override=lock, charts_override=None)

    def with_charts(self, charts: dict[str, RenderedChart]) -> Self:
        """Return a copy whose `groups` have the given charts, which `sealift lock` has not yet written."""
        return replace(self, charts_override=charts)

    def with_overlays(self, overlays: Sequence[Overlay]) -> Self:
        """Return a copy of this unpatched snapshot with `overlays` applied in order, or itself if there are none."""
        if not overlays:
            return self
        contents, document = self.contents, self.document
        for patch in filter(is_knative_patch, (*overlay.manifests for overlay in overlays)):
            contents, document = apply_knative_patch(contents, document, patch)
        return replace(self, contents=contents, document=document, applied_overlays=overlays, unpatched=self)

    @cached_property
    def overlay_variants(self) -> list[Self]:
        """One patched copy for each overlay under `overlays/`, after the overlays that add the objects it patches."""
        overlays = self.manifest_files.overlays
        return [
            self.with_overlays([*find_dependencies(overlay, overlays, self.groups), overlay])
            for overlay in overlays.values()
        ]

    @property
    def patched_documents(self) -> list[Document]:
        """The `documents` that `applied_overlays` changed or added."""
        return [document for document in self.documents if isinstance(document, PatchedDocument)]

    @cached_property
    def chart_inputs(self) -> list[ChartInputs]:
        """Each entry of `charts`, with its values files and local files."""
        return [ChartInputs(chart, index, self.document, self.path) for index, chart in enumerate(self.contents.charts)]

    @cached_property
    def groups(self) -> list[ManifestGroup]:
        """All manifests in install order: for each stage, its charts and then its directory, which may be empty.

        A chart that is not locked has no group; the lock is then stale.
        """
        if self.unpatched:
            return patch_groups(self.unpatched.groups, self.applied_overlays)
        groups = []
        for stage, directory_group in self.manifest_files.groups_by_stage.items():
            for chart in self.contents.charts:
                if chart.stage == stage and (rendered_chart := self._find_rendered_chart(chart.name)):
                    groups.append(rendered_chart.load_group(chart))
            groups.append(self.restore_owned_objects(directory_group))
        return apply_defined_scopes(groups)

    @property
    def documents(self) -> list[Document]:
        """Every manifest that is applied, of all `groups`."""
        return list_documents(self.groups)

    @property
    def directory_documents(self) -> list[Document]:
        """The manifests under `prerequisites/` and `workloads/`, and an empty document for each file of an overlay.

        Each is named after its file.
        """
        groups = self.manifest_files.groups_by_stage.values()
        documents = list_documents(self.restore_owned_objects(group) for group in groups)
        overlay_file_names = [*overlay.file_names for overlay in self.manifest_files.overlays.values()]
        return [*documents, *(Document(name, {}) for name in overlay_file_names)]

    @property
    def workloads(self) -> list[Document]:
        """The manifests under `workloads/`."""
        return self.groups[-1].objects

    @property
    def skipped_hooks(self) -> list[Document]:
        """The Helm delete, rollback and test hooks of all `groups`. They are not in `documents`."""
        return [hook for group in self.groups for hook in group.skipped_hooks]

    @cached_property
    def rco(self) -> RuntimeComponents | None:
        """The Runtime Component Operator's settings: those of the contents, or the defaults if a workload needs it."""
        if "runtime_components" in self.contents.model_fields_set:
            return self.contents.runtime_components
        if self.unpatched:
            return self.unpatched.rco  # All overlays share one lock, and so one platform.
        overlay_manifests = [*overlay.manifests for overlay in self.manifest_files.overlays.values()]
        return RuntimeComponents() if requires_rco([*self.documents, *overlay_manifests]) else None

    def restore_owned_objects(self, group: ManifestGroup) -> ManifestGroup:
        """Return `group`. Under a lock of sealift 0.1.0, which applied them, `owned_objects` move to `objects`."""
        is_being_locked = self.charts_override is not None
        if not group.owned_objects or is_being_locked or not self.has_lock or self.lock.discovery:
            return group
        documents = [owned_object.document for owned_object in group.owned_objects]
        return replace(group, objects=[*group.objects, *documents], owned_objects=[])

    def _find_rendered_chart(self, release_name: str) -> RenderedChart | None:
        if self.charts_override is not None:
            return self.charts_override.get(release_name)
        locked_chart = self.lock.find_chart(release_name) if self.has_lock else None
        return RenderedChart(locked_chart, self.vendor.read_file(locked_chart.file_name)) if locked_chart else None
