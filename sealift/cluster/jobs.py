"""Run each Job once for each `spec`, by recording its result in a ConfigMap that outlives the Job.

A Job is applied without its TTL, which is set only after the result is recorded. Kubernetes counts the TTL from the
time at which the Job finished, so the Job still expires on schedule, but never before sealift has read its result.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import FieldPath, get_field, iter_leaves, merge_mappings
from sealift.kubernetes.image_fields import find_image_fields
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object, get_condition, is_terminating
from sealift.kubernetes.quantity import parse_quantity

DIGEST_ANNOTATION = "sealift/spec-digest"
TTL_ANNOTATION = "sealift/ttl-seconds-after-finished"

_TTL_FIELD = "ttlSecondsAfterFinished"
_LIFECYCLE_FIELDS = (_TTL_FIELD, "suspend")  # A change to these fields does not start another run.
_QUANTITY_FIELDS = frozenset({"requests", "limits", "overhead", "sizeLimit", "divisor"})
_BUILD_PLACEHOLDER_PREFIX = "build:"


class JobOutcome(StrEnum):
    """How a Job ended. `COMPLETE` and `FAILED` are also the types of the Job's terminal conditions."""

    COMPLETE = "Complete"
    FAILED = "Failed"
    UNKNOWN = "Unknown"  # The Job expired under release 0.1.0, which recorded no results.


@dataclass(frozen=True)
class JobResult:
    """The result of the latest finished run of a Job."""

    spec_digest: str
    outcome: JobOutcome
    message: str = ""

    def to_data(self) -> dict[str, str]:
        """Return the `data` of the ConfigMap that stores this result."""
        return {"specDigest": self.spec_digest, "outcome": self.outcome.value, "message": self.message}


def is_job(manifest: KubernetesObject) -> bool:
    """Return whether `manifest` is a `batch` Job."""
    return ObjectKey.from_object(manifest).group_kind == ("batch", "Job")


def get_job_ttl(job: KubernetesObject) -> int | None:
    """Return the Job's `spec.ttlSecondsAfterFinished`, also if `prepare_job` has moved it into an annotation."""
    spec_ttl = get_field(job, "spec", _TTL_FIELD)
    ttl = get_field(job, "metadata", "annotations", TTL_ANNOTATION, default=spec_ttl)
    return None if ttl is None else int(ttl)


def get_spec_digest(job: KubernetesObject) -> str:
    """Return a digest of the Job's `spec`, without the TTL and `suspend`.

    The digest is stored in clusters and states. A change to this algorithm would rerun every Job.
    """
    fields = []
    for path, value in iter_leaves(get_field(job, "spec", default={})):
        if path and path[0] in _LIFECYCLE_FIELDS:
            continue
        fields.append(json.dumps([path, value]))
    return hashlib.sha256("\n".join(sorted(fields)).encode()).hexdigest()[:32]


def has_same_spec(job: KubernetesObject, stored_job: KubernetesObject) -> bool:
    """Return whether `job` describes the same run as `stored_job`, its manifest in Pulumi's state."""
    if stored_digest := get_field(stored_job, "metadata", "annotations", DIGEST_ANNOTATION):
        return bool(stored_digest == get_spec_digest(job))
    return _normalize_spec(job) == _normalize_spec(stored_job)  # Release 0.1.0 stored no digest.


def _normalize_spec(job: KubernetesObject) -> dict[FieldPath, object]:
    """Return the fields of `spec` by path, without what Pulumi's provider changes: zero values and quantity formats."""
    fields: dict[FieldPath, object] = {}
    for path, value in iter_leaves(get_field(job, "spec", default={})):
        is_quantity = not _QUANTITY_FIELDS.isdisjoint(path)
        normalized_value = parse_quantity(value) if is_quantity else value
        if normalized_value and path[0] not in _LIFECYCLE_FIELDS:
            fields[path] = normalized_value
    return fields


def remove_job_ttl(manifest: KubernetesObject) -> KubernetesObject:
    """Return a copy of a Job without `spec.ttlSecondsAfterFinished`, and any other kind of object unchanged."""
    if not is_job(manifest):
        return manifest
    spec = {name: value for name, value in get_field(manifest, "spec", default={}).items() if name != _TTL_FIELD}
    return manifest | {"spec": spec}


def prepare_job(job: KubernetesObject) -> KubernetesObject:
    """Return `job` as it is applied: annotated with its spec digest, and with its TTL moved into an annotation."""
    ttl = get_job_ttl(job)
    annotations = {DIGEST_ANNOTATION: get_spec_digest(job), TTL_ANNOTATION: None if ttl is None else str(ttl)}
    metadata = merge_mappings(job["metadata"], {"annotations": annotations})
    return remove_job_ttl(job) | {"metadata": metadata}


def create_result_config_map(job: KubernetesObject, expired_result: JobResult | None = None) -> KubernetesObject:
    """Return the manifest of the ConfigMap for the result of `job`.

    `write_job_result` stores the result of an observed run, so only an unknown result is in the manifest.
    """
    key = ObjectKey.from_object(job)
    config_map = create_object("v1", "ConfigMap", f"sealift-job-{key.name}", key.namespace)
    if expired_result and expired_result.outcome is JobOutcome.UNKNOWN:
        config_map["data"] = expired_result.to_data()
    return config_map


def read_job_result(job: KubernetesObject, snapshot: ClusterSnapshot) -> JobResult | None:
    """Return the recorded result of the latest finished run of `job`, whichever `spec` that run had."""
    data = get_field(snapshot.get_live_object(create_result_config_map(job)), "data", default={})
    if data.get("outcome") not in tuple(JobOutcome):
        return None
    return JobResult(data.get("specDigest", ""), JobOutcome(data["outcome"]), data.get("message", ""))


def write_job_result(job: KubernetesObject, result: JobResult, snapshot: ClusterSnapshot) -> bool:
    """Store `result` unless it is already stored. Return False if the Job's result ConfigMap does not exist."""
    if read_job_result(job, snapshot) == result:
        return True
    response = snapshot.client.request_object("PATCH", create_result_config_map(job), {"data": result.to_data()})
    return response is not None


def find_final_result(job: KubernetesObject, snapshot: ClusterSnapshot) -> JobResult | None:
    """Return the recorded result that prevents another run of `job` once it is absent, or None if it may run.

    A failed Job that has no TTL is absent only if a user deleted it, which requests a retry.
    """
    result = read_job_result(job, snapshot)
    if result is None:
        return None
    # `status` builds no image, so it cannot compute the digest of a spec that names a Dockerfile.
    has_unbuilt_image = any(field.image.startswith(_BUILD_PLACEHOLDER_PREFIX) for field in find_image_fields(job))
    if result.spec_digest != get_spec_digest(job) and not has_unbuilt_image:
        return None
    if result.outcome is JobOutcome.FAILED and get_job_ttl(job) is None:
        return None
    return result


def find_expired_result(
    job: KubernetesObject, stored_job: KubernetesObject | None, snapshot: ClusterSnapshot
) -> JobResult | None:
    """Return the result of `job` if it has run with its current `spec` and is gone, and so must not be created again.

    `stored_job` is the manifest that Pulumi's state contains for the Job, if any.
    """
    live_job = snapshot.get_live_object(job)
    if live_job and not is_terminating(live_job):
        return None
    if result := find_final_result(job, snapshot):
        return result
    # Only release 0.1.0 applied a Job together with its TTL.
    if stored_job is None or get_field(stored_job, "spec", _TTL_FIELD) is None:
        return None
    if not has_same_spec(job, stored_job):
        return None
    return JobResult(get_spec_digest(job), JobOutcome.UNKNOWN)


def record_finished_jobs(planned_jobs: Iterable[KubernetesObject], snapshot: ClusterSnapshot) -> None:
    """Record the result of each of `planned_jobs` that has finished, and then set its TTL."""
    for job in planned_jobs:
        live_job = snapshot.get_live_object(job)
        if live_job is None:
            continue
        result = _get_live_result(live_job)
        if result is None or result.spec_digest != get_spec_digest(job):
            continue
        is_recorded = write_job_result(job, result, snapshot)
        ttl = get_job_ttl(job)
        if is_recorded and get_field(live_job, "spec", _TTL_FIELD) != ttl:
            # The UID is immutable, so the server rejects this patch if another Job of that name has replaced this one.
            patch = {"metadata": {"uid": live_job["metadata"]["uid"]}, "spec": {_TTL_FIELD: ttl}}
            snapshot.client.request_object("PATCH", live_job, patch, tolerate=(404, 409, 422))


def _get_live_result(live_job: KubernetesObject) -> JobResult | None:
    for outcome in (JobOutcome.FAILED, JobOutcome.COMPLETE):
        terminal_condition = get_condition(live_job, outcome.value)
        if terminal_condition.get("status") == "True":
            spec_digest = get_field(live_job, "metadata", "annotations", DIGEST_ANNOTATION, default="")
            return JobResult(spec_digest, outcome, terminal_condition.get("message", ""))
    return None


def get_job_retry_hint(job: KubernetesObject) -> str:
    """Return the instructions for running `job` again."""
    key = ObjectKey.from_object(job)
    config_map_name = ObjectKey.from_object(create_result_config_map(job)).name
    command = f"kubectl delete --ignore-not-found -n {key.namespace} job/{key.name} configmap/{config_map_name}"
    return f"A Job runs once for each spec. To retry, change its spec, or run `{command}` and `pulumi up --refresh`."
