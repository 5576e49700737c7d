"""Writes to the cluster that Pulumi's resources cannot make.

`plan_repairs` only reads and `apply_repairs` only writes, so that no health check modifies the cluster.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from sealift.cluster.client import ClusterClient
from sealift.cluster.drift import format_json_pointer
from sealift.cluster.field_managers import get_managed_fields
from sealift.cluster.health.conditions import is_status_current
from sealift.cluster.health.readiness import OPERATOR_DEPLOYMENTS
from sealift.cluster.helm_release import list_release_secrets
from sealift.cluster.knative_resources import (
    find_stopped_workloads,
    is_scaled_to_zero,
    list_installed_workloads,
    list_knative_resources,
    list_operator_managed_objects,
)
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import FieldPath, format_field_path, get_field, iter_leaves
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

_RECONCILE_ANNOTATION = "sealift/woken"
# The operator reports both errors only as text, in the messages of its conditions.
_IMMUTABLE_JOB_ERROR = "field is immutable"
_EMPTY_ROLE_ERROR = ".rules accessor error"


@dataclass(frozen=True, kw_only=True)
class Repair:
    """One request that removes drift, or an object that blocks the Knative Operator.

    Attributes:
        code: A stable identifier of the kind of repair, for use as the code of a `Finding`.
        description: What the request changes, in the past tense.
        client: The client of the cluster that stores `target`, which is the hub for a spoke's Knative resource.
        method: The HTTP method.
        target: The live object to patch or delete.
        body: A JSON patch, a merge patch or the delete options.
        tolerated_statuses: The HTTP statuses which mean that `target` has changed since it was read.
    """

    code: str
    description: str
    client: ClusterClient
    method: Literal["PATCH", "DELETE"]
    target: KubernetesObject
    body: object
    tolerated_statuses: tuple[int, ...] = (404, 409)


def plan_repairs(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> list[Repair]:
    """Return the repairs that the operator needs to install exactly `manifest`, a KnativeServing or KnativeEventing.

    Writes nothing. Returns an empty list if the resource does not exist.
    """
    installation = snapshot.get_live_object(manifest)
    if not installation:
        return []
    repairs = []
    if added_paths := list(find_added_fields(manifest["spec"], installation["spec"])):
        repairs.append(_plan_field_removal(installation, added_paths, snapshot))
    for workload in find_stopped_workloads(manifest, list_installed_workloads(installation, snapshot)):
        repairs.append(_plan_scale_up(workload, snapshot))
    for blocking_object in _find_blocking_objects(manifest, installation, snapshot):
        repairs.append(_plan_deletion(blocking_object, snapshot))
    return repairs


def apply_repairs(repairs: Iterable[Repair]) -> None:
    """Send the request of each repair, in order. The snapshot that they were planned from is then stale.

    A repair whose target has changed since it was read has no effect, so plan again from a new snapshot.
    """
    for repair in repairs:
        repair.client.request_object(repair.method, repair.target, repair.body, tolerate=repair.tolerated_statuses)


def _plan_field_removal(installation: KubernetesObject, paths: list[FieldPath], snapshot: ClusterSnapshot) -> Repair:
    field_names = ", ".join(format_field_path(path) for path in paths)
    return Repair(
        code="unplanned-fields-removed",
        description=f"removed {field_names} from {ObjectKey.from_object(installation)}: not set in the contents",
        client=snapshot.get_hosting_snapshot(installation).client,
        method="PATCH",
        target=installation,
        body=[{"op": "remove", "path": format_json_pointer(("spec", *path))} for path in paths],
        tolerated_statuses=(404, 409, 422),
    )


def plan_conditional_patch(
    target: KubernetesObject, fields: KubernetesObject, snapshot: ClusterSnapshot, *, code: str, description: str
) -> Repair:
    """Return a merge patch of the top-level `fields` that applies only if `target` is unchanged since it was read."""
    precondition = {"resourceVersion": target["metadata"].get("resourceVersion")}
    return Repair(
        code=code,
        description=description,
        client=snapshot.client,
        method="PATCH",
        target=target,
        body={"metadata": precondition, **fields},
    )


def _plan_scale_up(workload: KubernetesObject, snapshot: ClusterSnapshot) -> Repair:
    """Set one replica. The workload's autoscaler or the operator then restores the configured count."""
    description = f"scaled {ObjectKey.from_object(workload)} from 0 replicas to 1"
    fields = {"spec": {"replicas": 1}}
    return plan_conditional_patch(
        workload, fields, snapshot, code="stopped-workload-scaled-up", description=description
    )


def _plan_deletion(blocking_object: KubernetesObject, snapshot: ClusterSnapshot) -> Repair:
    return Repair(
        code="blocking-object-deleted",
        description=f"deleted {ObjectKey.from_object(blocking_object)}, so that the operator can recreate it",
        client=snapshot.client,
        method="DELETE",
        target=blocking_object,
        body={"propagationPolicy": "Background"},
    )


def _find_blocking_objects(
    manifest: KubernetesObject, installation: KubernetesObject, snapshot: ClusterSnapshot
) -> Iterator[KubernetesObject]:
    conditions_text = str(get_field(installation, "status", "conditions"))
    if _IMMUTABLE_JOB_ERROR in conditions_text:
        yield from _find_stale_jobs(manifest, installation, snapshot)
    if _EMPTY_ROLE_ERROR in conditions_text:
        yield from _find_empty_cluster_roles(snapshot)


def _find_stale_jobs(
    manifest: KubernetesObject, installation: KubernetesObject, snapshot: ClusterSnapshot
) -> Iterator[KubernetesObject]:
    """A Job is immutable and its name contains only the version, so a Job from another spec fails the install."""
    planned_images = get_field(manifest, "spec", "registry", "override", default={}).values()
    for job in list_operator_managed_objects(installation, snapshot, "batch/v1", "Job"):
        containers = job["spec"]["template"]["spec"]["containers"]
        has_unplanned_image = any(container["image"] not in planned_images for container in containers)
        if has_unplanned_image or not snapshot.is_created_during_run(job):
            yield job


def _find_empty_cluster_roles(snapshot: ClusterSnapshot) -> Iterator[KubernetesObject]:
    """Kubernetes can recreate an aggregated role, empty, while an uninstall deletes it. That fails the next install."""
    for role in snapshot.list_objects("rbac.authorization.k8s.io/v1", "ClusterRole"):
        is_empty = not role.get("rules") and "aggregationRule" not in role
        if is_empty and role["metadata"]["name"].startswith("knative-"):
            yield role


def find_added_fields(planned_value: object, live_value: object, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the path of each field that another client set in a Knative resource's `spec`, and that an apply keeps.

    A field with only zero values is a default, except under `config`, where the presence of a key is a setting.
    """
    if not (isinstance(planned_value, dict) and isinstance(live_value, dict)):
        return
    for name, value in live_value.items():
        if name in planned_value:
            yield from find_added_fields(planned_value[name], value, (*path, name))
        elif path[:1] == ("config",) or any(leaf for _, leaf in iter_leaves(value)):
            yield (*path, name)


def find_fields_to_remove(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a warning about the settings that `plan_repairs` will remove. Pulumi never set them, so shows no diff."""
    live_spec = get_field(snapshot.get_live_object(manifest), "spec")
    added_paths = find_added_fields(manifest["spec"], live_spec)
    if field_names := [format_field_path(path) for path in added_paths if path[0] != "registry"]:
        yield Finding(
            str(ObjectKey.from_object(manifest)),
            f"the contents do not set these fields, so the update removes them: {', '.join(field_names)}",
            "To keep a field, add it under `spec` in the contents, or use a preset.",
            code="unplanned-fields",
        )


def prepare_helm_operation(client: ClusterClient, *, installing: bool) -> None:
    """Remove what would fail Helm's install (if `installing`) or upgrade of the Knative Operator.

    Preflight must have verified that the release is managed by sealift, or adopted.
    """
    snapshot = ClusterSnapshot(client)
    # These Secrets fail Helm with "cannot re-use a name" or "another operation is in progress". The release's objects
    # remain, and Helm adopts them.
    for release_secret in list_release_secrets(snapshot):
        is_pending = release_secret["metadata"]["labels"].get("status", "").startswith("pending")
        if installing or is_pending:
            client.request_object("DELETE", release_secret)
    if installing:
        for role in _find_empty_cluster_roles(snapshot):
            client.request_object("DELETE", role)
    # The chart does not set `replicas` on both Deployments, so Helm would leave one at zero.
    for reference in OPERATOR_DEPLOYMENTS:
        deployment = snapshot.get_live_object(reference)
        if deployment and is_scaled_to_zero(deployment):
            client.request_object("PATCH", deployment, {"spec": {"replicas": 1}})
    # A new operator would immediately upgrade a resource without `spec.version`, but keep its old image overrides.
    for installation in list_knative_resources(snapshot):
        installed_version = get_field(installation, "status", "version")
        if installed_version and not get_field(installation, "spec", "version"):
            client.request_object("PATCH", installation, {"spec": {"version": installed_version}})


def migrate_field_managers(manifests: Iterable[KubernetesObject], snapshot: ClusterSnapshot) -> None:
    """Rewrite the `managedFields` of each live object that is planned as `rc.app.stacks/v1` to that API version.

    RCO 1.x has no conversion webhook, so the server cannot apply a v1 field while any manager has v1beta2.
    """
    for manifest in manifests:
        if manifest["apiVersion"] != "rc.app.stacks/v1":
            continue
        live_object = snapshot.get_live_object(manifest)
        if not live_object:
            continue
        entries = get_managed_fields(live_object)
        migrated_entries = [entry | {"apiVersion": manifest["apiVersion"]} for entry in entries]
        if migrated_entries != entries:
            snapshot.client.request_object("PATCH", live_object, {"metadata": {"managedFields": migrated_entries}})


def trigger_reconcile(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> None:
    """Annotate the live Knative resource of `manifest`, so that the hub's operator reconciles it immediately.

    The operator does not watch spoke clusters, and retries a failed reconcile with exponential backoff.
    Does nothing if `snapshot` has no hub, or if the operator has not observed the current generation.
    """
    if not snapshot.hub:
        return
    installation = snapshot.get_live_object(manifest)
    if installation and is_status_current(installation):
        patch = {"metadata": {"annotations": {_RECONCILE_ANNOTATION: f"{time.time():.0f}"}}}
        snapshot.hub.client.request_object("PATCH", installation, patch)
