"""sealift's Pulumi program and its components. docs/components.md shows how to use them in another program.

`sealift.plan` decides which objects a stack has. The components register and order them, wait for their health, and
make the few decisions that need the live cluster or Pulumi's state.
"""

from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite
from sealift.components.deployment import Deployment, deploy_plan, deploy_stack
from sealift.components.destroy_guard import DestroyGuard
from sealift.components.image_builds import ImageBuilds, ImageBuildsArgs
from sealift.components.image_mirror import ImageMirror, ImageMirrorArgs
from sealift.components.knative import KnativeArgs, KnativeEventing, KnativeServing
from sealift.components.knative_operator import KnativeOperator, KnativeOperatorArgs
from sealift.components.preflight import Preflight
from sealift.components.prerequisites import Prerequisites, PrerequisitesArgs
from sealift.components.program import load_plan
from sealift.components.pull_secrets import PullSecrets, PullSecretsArgs
from sealift.components.runtime_component_operator import RuntimeComponentOperator, RuntimeComponentOperatorArgs
from sealift.components.stack_outputs import export_contract, read_contract
from sealift.components.step import Step
from sealift.components.workloads import Workloads, WorkloadsArgs

__all__ = [
    "Cluster",
    "Deployment",
    "DestroyGuard",
    "ImageBuilds",
    "ImageBuildsArgs",
    "ImageMirror",
    "ImageMirrorArgs",
    "KnativeArgs",
    "KnativeEventing",
    "KnativeOperator",
    "KnativeOperatorArgs",
    "KnativeServing",
    "Preflight",
    "Prerequisite",
    "Prerequisites",
    "PrerequisitesArgs",
    "PullSecrets",
    "PullSecretsArgs",
    "RuntimeComponentOperator",
    "RuntimeComponentOperatorArgs",
    "Step",
    "Workloads",
    "WorkloadsArgs",
    "deploy_plan",
    "deploy_stack",
    "export_contract",
    "load_plan",
    "read_contract",
]
