"""The workloads, and the manifests that accompany them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.endpoints import get_workload_urls
from sealift.cluster.jobs import is_job
from sealift.cluster.repairs import migrate_field_managers
from sealift.components.cluster import Cluster
from sealift.components.dependencies import Prerequisite, wait_for_prerequisites, wait_until_ready
from sealift.components.health_poll import HealthPoller
from sealift.components.image_builds import ImageBuilds, ImageBuildsArgs
from sealift.components.pull_secrets import PullSecrets
from sealift.components.step import Ready, Step
from sealift.components.threads import run_in_thread
from sealift.components.waves import apply_waves
from sealift.kubernetes.image_fields import find_image_fields, rewrite_images
from sealift.kubernetes.kinds import RCO_GROUP, SERVING_GROUP
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.mirror.private_registry import PrivateRegistry
from sealift.workloads.renderer import RenderedWorkloads

_UNKNOWN_IMAGE = "unknown-until-built"  # Appears only in a preview.
_KINDS_WITH_URL = frozenset({(SERVING_GROUP, "Service"), (RCO_GROUP, "RuntimeComponent")})


@dataclass(frozen=True, kw_only=True)
class WorkloadsArgs:
    """The arguments of `Workloads`.

    Attributes:
        cluster: The cluster to install into.
        workloads: The manifests, from `plan.workloads`.
        pull_secrets: The step that creates the namespaces and their pull secret.
        mirrors: The steps that mirror the workloads' images and the base images of their Dockerfiles.
        platform: The Serving, Eventing and Runtime Component Operator steps.
        registry: The registry that receives built images, from `plan.registry`. Required only for Dockerfiles.
        timeout: The number of seconds to wait for the workloads.
        after: Further prerequisites.
    """

    cluster: Cluster
    workloads: RenderedWorkloads
    pull_secrets: PullSecrets
    mirrors: Sequence[Step | None]
    platform: Sequence[Step | None]
    registry: PrivateRegistry | None = None
    timeout: float = 300
    after: Sequence[Prerequisite] = ()


class Workloads(Step):
    """Builds the Dockerfiles, and applies the manifests in waves.

    Attributes:
        urls: The URL of each Knative Service and RuntimeComponent, by `namespace/name`. Unknown in a preview until
            all of them exist.
    """

    urls: pulumi.Output[dict[str, str]]

    def __init__(self, name: str, args: WorkloadsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Workloads", name, opts, args.cluster)
        self._args = args
        self._manifests = [*wave for wave in args.workloads.waves]
        prerequisites = wait_for_prerequisites(self, *args.mirrors, *args.platform, *args.after)
        self._prerequisites: Ready = prerequisites.apply(self._migrate_field_managers)
        self._prerequisites_by_namespace: dict[str, Ready] = {}
        self._built_images = self._register_builds(name)

        # Whether a Job runs depends on its spec, so a Job with a built image is registered only after the build.
        job_image_fields = [*find_image_fields(manifest) for manifest in self._manifests if is_job(manifest)]
        if any(image_field.image in self._built_images for image_field in job_image_fields):
            self.ready = pulumi.Output.from_input(self._apply_waves_after_builds())
        else:
            self.ready = self._apply_waves(args.workloads.waves)
        self.urls = self.ready.apply(lambda _resources: run_in_thread(self._read_urls))
        self.register_outputs({"urls": self.urls})

    def _register_builds(self, name: str) -> dict[str, pulumi.Output[str]]:
        """Return the address of each built image by its placeholder."""
        args = self._args
        if not args.workloads.builds:
            return {}
        if args.registry is None:
            raise ValueError("WorkloadsArgs.registry is None; expected plan.registry, which a Dockerfile build needs")
        builds_args = ImageBuildsArgs(
            builds=args.workloads.builds, registry=args.registry, after=[*args.mirrors, *args.after]
        )
        return ImageBuilds(f"{name}-builds", builds_args, pulumi.ResourceOptions(parent=self)).images

    async def _migrate_field_managers(self, prerequisites: list[pulumi.Resource]) -> list[pulumi.Resource]:
        cluster = self._args.cluster
        await self._run_before_write(
            self._manifests, lambda manifests: migrate_field_managers(manifests, cluster.create_snapshot())
        )
        return prerequisites

    def _get_prerequisites(self, manifest: KubernetesObject) -> Ready:
        namespace = ObjectKey.from_object(manifest).namespace
        if namespace not in self._prerequisites_by_namespace:
            namespace_ready = self._args.pull_secrets.wait_for_namespace(namespace)
            self._prerequisites_by_namespace[namespace] = wait_until_ready(self._prerequisites, namespace_ready)
        return self._prerequisites_by_namespace[namespace]

    def _apply_waves(self, waves: list[list[KubernetesObject]]) -> Ready:
        if self._built_images:
            waves = [[_substitute_images(manifest, self._built_images) for manifest in wave] for wave in waves]
        poller = HealthPoller(self, self._args.cluster, "workloads", self._args.timeout)
        return apply_waves(poller, waves, self._get_prerequisites)

    async def _apply_waves_after_builds(self) -> list[pulumi.Resource]:
        # Not `apply`, which would skip the registrations in a preview in which an image is unknown.
        addresses = {
            placeholder: await image.future() or _UNKNOWN_IMAGE for placeholder, image in self._built_images.items()
        }
        waves = [
            [_substitute_images(manifest, addresses) if is_job(manifest) else manifest for manifest in wave]
            for wave in self._args.workloads.waves
        ]
        return await self._apply_waves(waves).future() or []

    def _read_urls(self) -> Any:
        """Return the URLs of the live workloads, or `pulumi.UNKNOWN` if a preview cannot know them all."""
        is_preview = pulumi.runtime.is_dry_run()
        snapshot = self._args.cluster.create_snapshot()
        manifests = [
            manifest for manifest in self._manifests if ObjectKey.from_object(manifest).group_kind in _KINDS_WITH_URL
        ]
        try:
            live_objects = [
                live_object for manifest in manifests if (live_object := snapshot.get_live_object(manifest))
            ]
            if is_preview and len(live_objects) < len(manifests):
                return pulumi.UNKNOWN
            # A preview shows the planned host of a RuntimeComponent. A partial update may not have applied it.
            return get_workload_urls(manifests if is_preview else live_objects, snapshot)
        except ClusterUnreachableError:
            if self._scope.operation.is_update and not is_preview:
                raise
            return pulumi.UNKNOWN


def _substitute_images(manifest: KubernetesObject, images: Mapping[str, object]) -> KubernetesObject:
    """Return a copy of `manifest` in which each build placeholder is replaced by its value in `images`."""
    return rewrite_images(manifest, lambda image_field: images.get(image_field.image, image_field.image))
