"""The input that every validation rule receives besides the manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, GroupKind, get_defined_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.workloads.environment import WorkloadEnvironment


@dataclass(frozen=True)
class RuleContext:
    """The stack's `environment`, and all of its workload `manifests`, which may be invalid."""

    environment: WorkloadEnvironment
    manifests: Mapping[ObjectKey, KubernetesObject]

    @cached_property
    def workload_crds(self) -> dict[GroupKind, KubernetesObject]:
        """The CRDs among `manifests`, by the kind that each defines, except for kinds of the locked releases."""
        release_kinds = {get_defined_kind(crd) for crd in self.environment.crds}
        crds = (crd for key, crd in self.manifests.items() if key.group_kind == CUSTOM_RESOURCE_DEFINITION)
        return {get_defined_kind(crd): crd for crd in crds if get_defined_kind(crd) not in release_kinds}
