"""The plan as plain data. The components register it; `review`, `status` and the preflight checks read it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from sealift.config.site import PULL_SECRET_NAME, ClusterConfig, Site
from sealift.config.stack_config import CONFIG_PREFIX
from sealift.core.document import Document
from sealift.fleet import Contract
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.lockfile.model import Lock
from sealift.mirror.private_registry import PrivateRegistry
from sealift.oci import Pin
from sealift.plan.groups import PlannedGroup
from sealift.project.image_sources import ImageSources
from sealift.project.stack import Stack
from sealift.workloads.renderer import RenderedWorkloads
from sealift.workloads.scopes import find_defined_scopes

type StepName = Literal[
    "pull-secrets", "prerequisites", "knative-operator", "serving", "eventing", "rco", "workload-charts", "workloads"
]


@dataclass(frozen=True, kw_only=True)
class PullSecretPlan:
    """The objects that let pods pull from the private registry.

    Attributes:
        namespaces: Every namespace that the stack creates.
        secret_name: The name of the pull secret, or None if the registry needs no credentials.
        secrets: The pull secrets that the stack writes.
        external_secrets: The pull secrets that must exist, and that another client creates.
        service_accounts: The namespace and name of each service account that must reference the pull secret.
        default_account_manifests: The namespace and name of each `default` service account that has a manifest.
    """

    namespaces: list[KubernetesObject]
    secret_name: str | None = None
    secrets: list[KubernetesObject] = field(default_factory=list)
    external_secrets: list[KubernetesObject] = field(default_factory=list)
    service_accounts: list[tuple[str, str]] = field(default_factory=list)
    default_account_manifests: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class HelmRelease:
    """The Knative Operator's Helm release."""

    version: str
    chart: str  # Relative to the project directory, so that the state contains no path of this host.
    values: KubernetesObject
    crds: list[KubernetesObject] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class KnativeInstallation:
    """A KnativeServing or KnativeEventing resource, and the objects that must exist before it.

    For a spoke, `resource` is written to the hub and `supporting_objects` to the spoke.
    """

    resource: KubernetesObject
    supporting_objects: list[KubernetesObject] = field(default_factory=list)

    @property
    def version(self) -> str:
        """The version of Serving or Eventing, or "latest" if the operator chooses it."""
        return str(self.resource["spec"].get("version", "latest"))

    @property
    def is_remote(self) -> bool:
        """Whether `resource` is written to a hub."""
        return "clusterProfileRef" in self.resource["spec"]


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    """One step of an update, and the objects that it writes.

    Attributes:
        name: The name of the step's component in the program.
        title: The step's heading in `status`. It is also a key of `status --json`, which is a released format.
        objects: The objects in the stack's own cluster, in order. Those of a Helm release are not included.
        hub_objects: The objects in the hub's cluster.
    """

    name: StepName
    title: str
    objects: list[KubernetesObject]
    hub_objects: list[KubernetesObject] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Every decision about a stack that its files and the contracts of other stacks determine.

    For a `mirrorOnly` stack all steps are empty, and the attributes that come from the contents describe the first
    contents directory.

    Attributes:
        stack: The input of the plan. Users' programs read `stack.site`; in sealift, only the builder reads it.
        stack_name: The name of the Pulumi stack.
        site: The stack's validated `sealift:` config.
        site_document: The source of `site`, for locations in messages.
        contents_document: The source of the contents, for locations in messages.
        lock: The lock of the contents, for the compatibility rules that take one.
        resolve_path: Returns the file that a path in `site` refers to.
        registry: The private registry.
        images: The pins of the groups "platform" and "workloads". They are mirrored separately, so that Knative does
            not wait for a large model image.
        image_sources: Where an `online` stack reads its images, for each contents directory.
        platforms: The platforms for which the images are locked, or `["all"]`.
        contract: The part of the stack's contract that is known without its cluster.
        hub: The contract of the hub, if the stack is a spoke and the contract is known.
        is_hub: Whether the stack installs a Knative Operator that manages spokes.
        ingress: The name of Serving's ingress, or None without Serving.
        preset: The Knative preset, if any.
        supported_versions: For "serving" and "eventing", the versions that the stack's own operator can install.
            Empty if the stack installs no operator.
        rco_version: The version of the Runtime Component Operator, or None if the stack does not install it.
        rco_namespace: The namespace of that operator, even if the stack only uses an existing one.
        workload_documents: The manifests of all charts, `prerequisites/` and `workloads/`, before rendering.
        knative_pods: The security fields of the pods of each workload that the Knative Operator creates.
        access: The namespaces and pull secrets.
        prerequisites: The charts that precede Knative, and then `prerequisites/` unless it is empty.
        operator: The Knative Operator, or None for a spoke or a stack without Knative.
        serving: Knative Serving, if enabled.
        eventing: Knative Eventing, if enabled.
        rco: The waves of the Runtime Component Operator's objects.
        workload_charts: The charts with `stage: workloads`.
        workloads: The rendered workloads, or None for a `mirrorOnly` stack. Its waves contain only `workloads/`; its
            other attributes also cover the charts and `prerequisites/`.
    """

    stack: Stack
    stack_name: str
    site: Site
    site_document: Document
    contents_document: Document
    lock: Lock
    resolve_path: Callable[[str], Path]

    registry: PrivateRegistry
    images: dict[str, list[Pin]]
    image_sources: list[ImageSources]
    platforms: list[str]
    contract: Contract
    hub: Contract | None = None

    is_hub: bool = False
    ingress: str | None = None
    preset: str | None = None
    supported_versions: dict[str, list[str]] = field(default_factory=dict)
    rco_version: str | None = None
    rco_namespace: str | None = None
    workload_documents: list[Document] = field(default_factory=list)
    knative_pods: dict[ObjectKey, KubernetesObject] = field(default_factory=dict)

    access: PullSecretPlan = field(default_factory=lambda: PullSecretPlan(namespaces=[]))
    prerequisites: list[PlannedGroup] = field(default_factory=list)
    operator: HelmRelease | None = None
    serving: KnativeInstallation | None = None
    eventing: KnativeInstallation | None = None
    rco: list[list[KubernetesObject]] = field(default_factory=list)
    workload_charts: list[PlannedGroup] = field(default_factory=list)
    workloads: RenderedWorkloads | None = None

    @property
    def pins(self) -> list[Pin]:
        """The pins of all image groups."""
        return [*pins for pins in self.images.values()]

    @property
    def pull_secret_name(self) -> str | None:
        """The name of the pull secret in each namespace, or None if the registry needs no credentials."""
        if self.site.pull_secrets.existing:
            return self.site.pull_secrets.existing
        return PULL_SECRET_NAME if self.registry.pull_credentials else None

    @property
    def knative_installations(self) -> list[KnativeInstallation]:
        """Serving and Eventing, as far as they are enabled."""
        return [installation for installation in (self.serving, self.eventing) if installation]

    @property
    def groups(self) -> list[PlannedGroup]:
        """All charts and `prerequisites/`, in install order."""
        return [*self.prerequisites, *self.workload_charts]

    @property
    def prerequisite_objects(self) -> list[KubernetesObject]:
        """The objects that are healthy before Knative is installed."""
        return [*group.objects for group in self.prerequisites]

    @property
    def prerequisite_api_groups(self) -> set[str]:
        """The API groups that the CRDs in `prerequisite_objects` define."""
        return {api_group for api_group, _ in find_defined_scopes(self.prerequisite_objects)}

    @property
    def workload_objects(self) -> list[KubernetesObject]:
        """The objects that are applied after the platform: those of `workload_charts`, then those of `workloads`."""
        chart_objects = [*group.objects for group in self.workload_charts]
        return [*chart_objects, *self._list_wave_objects()]

    @property
    def steps(self) -> list[PlanStep]:
        """The steps that write to a cluster, in order. A step that the stack does not need is omitted."""
        if self.site.mirror_only:
            return []
        pull_secret_objects = [*self.access.namespaces, *self.access.secrets]
        steps = [PlanStep(name="pull-secrets", title="Pull secrets", objects=pull_secret_objects)]
        for group in self.prerequisites:
            steps.append(PlanStep(name="prerequisites", title=group.title, objects=group.objects))
        if self.operator:
            title = f"Knative Operator {self.operator.version}"
            steps.append(PlanStep(name="knative-operator", title=title, objects=self.operator.crds))
        if self.serving:
            steps.append(_create_knative_step("serving", self.serving))
        if self.eventing:
            steps.append(_create_knative_step("eventing", self.eventing))
        if self.rco:
            title = f"Runtime Component Operator {self.rco_version}"
            steps.append(PlanStep(name="rco", title=title, objects=[*wave for wave in self.rco]))
        for group in self.workload_charts:
            steps.append(PlanStep(name="workload-charts", title=group.title, objects=group.objects))
        if workload_objects := self._list_wave_objects():
            steps.append(PlanStep(name="workloads", title="Workloads", objects=workload_objects))
        return steps

    def iter_objects(self, *, include_hub: bool = False) -> Iterator[KubernetesObject]:
        """Yield the objects of all steps in the stack's own cluster and then, with `include_hub`, those in the hub."""
        steps = self.steps
        for step in steps:
            yield from step.objects
        if include_hub:
            for step in steps:
                yield from step.hub_objects

    def map_groups(self, transform: Callable[[PlannedGroup], PlannedGroup]) -> Self:
        """Return a copy in which `transform` has replaced each of `groups`."""
        prerequisites = [transform(group) for group in self.prerequisites]
        workload_charts = [transform(group) for group in self.workload_charts]
        return replace(self, prerequisites=prerequisites, workload_charts=workload_charts)

    def resolve_kubeconfig(self, cluster: ClusterConfig) -> str | None:
        """Return the path of the kubeconfig of `cluster` (`site.cluster` or `site.hub`), or None for the default."""
        return str(self.resolve_path(cluster.kubeconfig)) if cluster.kubeconfig else None

    def format_site_location(self, key: str, *path: str | int) -> str:
        """Return the file, line and path of a value under the config key `sealift:<key>`."""
        return self.site_document.format_location("config", CONFIG_PREFIX + key, *path)

    def _list_wave_objects(self) -> list[KubernetesObject]:
        return [*wave for wave in self.workloads.waves] if self.workloads else []


def _create_knative_step(name: StepName, installation: KnativeInstallation) -> PlanStep:
    resource = installation.resource
    title = f"{resource['kind']} {installation.version}"
    if installation.is_remote:
        return PlanStep(name=name, title=title, objects=installation.supporting_objects, hub_objects=[resource])
    return PlanStep(name=name, title=title, objects=[*installation.supporting_objects, resource])
