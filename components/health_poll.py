"""Polling until a step's objects are healthy. The health check only reads; `PollWrites` holds every write."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from sealift.cluster.adapter_repairs import repair_adapters
from sealift.cluster.health.readiness import check_health, wait_until_healthy
from sealift.cluster.jobs import is_job, record_finished_jobs
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.components.cluster import Cluster
from sealift.components.dependencies import wait_until_registered
from sealift.components.scope import get_scope
from sealift.components.step import Ready, Step
from sealift.components.threads import create_status_logger, get_cancellation, run_in_thread
from sealift.core.errors import Finding, SealiftError
from sealift.kubernetes.objects import KubernetesObject

type RegisteredObject = tuple[KubernetesObject, pulumi.Resource]


class PollWrites:
    """The writes to the cluster that surround each health check. The base class makes none."""

    def write_before_check(self, snapshot: ClusterSnapshot) -> list[Finding]:
        """Return a finding for each write. A write makes `snapshot` stale, so the check waits for the next poll."""
        return []

    def write_after_check(self, snapshot: ClusterSnapshot, findings: Sequence[Finding]) -> None:
        """React to the `findings` of a poll, which are empty if it is the last."""


class WorkloadWrites(PollWrites):
    """Repairs the adapters of the event sources among `manifests`, and records each finished Job so it can expire."""

    def __init__(self, manifests: Sequence[KubernetesObject]) -> None:
        self._manifests = manifests
        self._jobs = [manifest for manifest in manifests if is_job(manifest)]

    def write_before_check(self, snapshot: ClusterSnapshot) -> list[Finding]:
        return repair_adapters(self._manifests, snapshot)

    def write_after_check(self, snapshot: ClusterSnapshot, findings: Sequence[Finding]) -> None:
        record_finished_jobs(self._jobs, snapshot)


@dataclass(frozen=True)
class HealthPoller:
    """Waits for the health of one step's objects. A preview, destroy or refresh never polls.

    Attributes:
        step: The component on whose row the progress is shown.
        cluster: The cluster of the objects.
        timeout_key: The key under `sealift:timeouts` that an error names.
        timeout_seconds: The limit for each wait.
    """

    step: Step
    cluster: Cluster
    timeout_key: str
    timeout_seconds: float

    def wait_for_manifests(
        self,
        resources: Sequence[pulumi.Resource],
        manifests: Sequence[KubernetesObject],
        writes: PollWrites | None = None,
    ) -> Ready:
        """Once `resources` are registered, poll `manifests` if the operation applies all `resources`."""
        scope = get_scope()

        async def poll_if_included(_resources: object) -> list[pulumi.Resource]:
            if await scope.includes_all(resources or [self.step]):
                await self._poll_until_healthy(manifests, writes or PollWrites())
            return list(resources)

        return wait_until_registered(resources).apply(poll_if_included)

    def wait_for_objects(
        self, resources: Sequence[pulumi.Resource], objects: Sequence[RegisteredObject], *, is_last: bool = True
    ) -> Ready:
        """Once `resources` are registered, poll those `objects` that the operation applies, and record their Jobs.

        `is_last` is whether the step is ready after this wait.
        """
        scope = get_scope()

        async def poll_included_objects(_resources: object) -> list[pulumi.Resource]:
            manifests = [manifest for manifest, resource in objects if await scope.includes_all([resource])]
            if manifests:
                await self._poll_until_healthy(manifests, WorkloadWrites(manifests), is_last=is_last)
            return list(resources)

        return wait_until_registered(resources).apply(poll_included_objects)

    async def _poll_until_healthy(
        self, manifests: Sequence[KubernetesObject], writes: PollWrites, *, is_last: bool = True
    ) -> None:
        if pulumi.runtime.is_dry_run():
            return
        log_status = create_status_logger(self.step)
        cancellation_event = get_cancellation().event

        def poll_once() -> list[Finding]:
            snapshot = self.cluster.create_snapshot()
            findings = writes.write_before_check(snapshot)
            if not findings:
                findings = list(check_health(manifests, snapshot))
            writes.write_after_check(snapshot, findings)
            return findings

        def sleep_unless_cancelled(findings: list[Finding], seconds: float) -> None:
            log_status(f"waiting: {findings[0].location}: {findings[0].message}")
            if cancellation_event.wait(seconds):
                raise SealiftError(self.timeout_key, "cancelled, because another step failed", code="step-cancelled")

        await run_in_thread(
            lambda: wait_until_healthy(self.timeout_key, poll_once, self.timeout_seconds, sleep_unless_cancelled)
        )
        log_status("ready" if is_last else "applying")
