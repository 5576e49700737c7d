"""The health check of a list of manifests, and the loop that polls it after each step of an update."""

import time
from collections.abc import Callable, Iterable, Iterator

from sealift.cluster.client import ClusterUnreachableError
from sealift.cluster.health.containers import MIN_UPTIME_SECONDS
from sealift.cluster.health.findings import (
    CONTAINER_STARTING_CODE,
    GENERATION_LAG_CODE,
    ROLLOUT_INCOMPLETE_CODE,
    TerminalFinding,
    create_missing_object_finding,
)
from sealift.cluster.health.knative import check_knative_installation
from sealift.cluster.health.workloads import check_absent_job, check_workload
from sealift.cluster.jobs import is_job
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding, SealiftError
from sealift.knative.specs import OPERATOR_NAMESPACE
from sealift.kubernetes.kinds import KNATIVE_OPERATOR_GROUP
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object

# The operator's chart has no value that changes these names.
OPERATOR_DEPLOYMENTS = [
    create_object("apps/v1", "Deployment", name, OPERATOR_NAMESPACE)
    for name in ("knative-operator", "operator-webhook")
]
TERMINAL_GRACE_SECONDS = 15  # Covers the kubelet's first retry of a pull, which is after 10 to 15 s.

_MIN_POLL_INTERVAL_SECONDS = 0.25
_MAX_POLL_INTERVAL_SECONDS = 2
_POLL_INTERVAL_FRACTION = 0.05  # Of the time that has elapsed.
_CODES_WITHOUT_CAUSE = frozenset({GENERATION_LAG_CODE, ROLLOUT_INCOMPLETE_CODE, "job-not-finished"})


def check_health(manifests: Iterable[KubernetesObject], snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the reasons why the objects of `manifests` are not ready. Stores nothing in the cluster."""
    for manifest in manifests:
        live_object = snapshot.get_live_object(manifest)
        if not live_object and is_job(manifest):
            yield from check_absent_job(manifest, snapshot)
        elif not live_object:
            yield create_missing_object_finding(manifest)
        elif ObjectKey.from_object(manifest).group == KNATIVE_OPERATOR_GROUP:
            yield from check_knative_installation(live_object, snapshot)
        else:
            yield from check_workload(live_object, snapshot)


def wait_until_healthy(
    step_name: str,
    check: Callable[[], Iterable[Finding]],
    timeout_seconds: float,
    sleep: Callable[[list[Finding], float], object],
) -> None:
    """Call `check` until it returns no finding. An unreachable cluster counts as a finding.

    Containers that are only waiting for their minimum uptime delay the result by at most `MIN_UPTIME_SECONDS`, whatever
    their nodes' clocks report, and cause no timeout.

    Args:
        step_name: The key under `sealift:timeouts` that sets `timeout_seconds`.
        check: Returns the current findings.
        timeout_seconds: The maximum time to poll.
        sleep: Receives the findings, those with a cause first, and the seconds to sleep between two polls. It may
            raise to cancel the wait.

    Raises:
        SealiftError: The timeout expired, or an object had a `TerminalFinding` for `TERMINAL_GRACE_SECONDS`.
    """
    start_time = time.monotonic()
    failure_start_times: dict[ObjectKey | None, float] = {}
    ready_since: float | None = None
    while True:
        poll_start_time = time.monotonic()
        try:
            all_findings = list(check())
        except ClusterUnreachableError as error:
            all_findings = list(error.findings)
        findings = [finding for finding in all_findings if finding.code != CONTAINER_STARTING_CODE]
        findings.sort(key=lambda finding: finding.code in _CODES_WITHOUT_CAUSE)
        now = time.monotonic()
        if findings:
            ready_since = None
        elif ready_since is None:
            ready_since = now
        if not all_findings or (ready_since is not None and poll_start_time - ready_since >= MIN_UPTIME_SECONDS):
            return

        failing_keys = [finding.object_key for finding in findings if isinstance(finding, TerminalFinding)]
        failure_start_times = {key: failure_start_times.get(key, now) for key in failing_keys}
        if now - min(failure_start_times.values(), default=now) >= TERMINAL_GRACE_SECONDS:
            causes = [finding for finding in findings if finding.code not in _CODES_WITHOUT_CAUSE]
            causes.sort(key=lambda finding: not isinstance(finding, TerminalFinding))
            raise SealiftError.from_findings(causes)

        elapsed_seconds = now - start_time
        if findings and elapsed_seconds >= timeout_seconds:
            message = f"not ready after {timeout_seconds:.0f} s"
            hint = f"Fix the problems above, or increase sealift:timeouts.{step_name}. Then rerun `pulumi up`."
            raise SealiftError.from_findings([*findings, Finding(step_name, message, hint, code="health-timeout")])
        sleep(findings or all_findings, _compute_poll_interval(elapsed_seconds, poll_seconds=now - poll_start_time))


def _compute_poll_interval(elapsed_seconds: float, *, poll_seconds: float) -> float:
    """Poll less often as the wait gets longer, and if a poll is slow."""
    interval_seconds = max(_MIN_POLL_INTERVAL_SECONDS, elapsed_seconds * _POLL_INTERVAL_FRACTION, poll_seconds)
    return min(interval_seconds, _MAX_POLL_INTERVAL_SECONDS)
