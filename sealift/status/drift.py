"""The drift check of `status`, which has neither the decrypted secrets nor the digests of built images."""

import base64
from collections.abc import Iterable, Iterator

from pydantic import SecretStr

from sealift.cluster.drift import Unknown, find_drift, format_paths
from sealift.cluster.health.findings import REFRESH_HINT, create_finding
from sealift.cluster.jobs import remove_job_ttl
from sealift.cluster.repairs import find_added_fields
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.kubernetes.image_fields import rewrite_images
from sealift.kubernetes.kinds import KNATIVE_OPERATOR_GROUP
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.model import Plan


def check_drift(manifests: Iterable[KubernetesObject], plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each of `manifests` whose live object differs in a planned field. Skip missing objects."""
    for manifest in manifests:
        if live_object := snapshot.get_live_object(manifest):
            yield from _check_object(manifest, live_object, plan, snapshot)


def _check_object(
    manifest: KubernetesObject, live_object: KubernetesObject, plan: Plan, snapshot: ClusterSnapshot
) -> Iterator[Finding]:
    comparable_manifest = _mark_unknown_values(remove_job_ttl(manifest), plan)
    drift = find_drift(comparable_manifest, live_object, snapshot)
    changed_paths = list(drift.changed_paths)
    if ObjectKey.from_object(manifest).group == KNATIVE_OPERATOR_GROUP:
        # An update also removes the fields that another client added to these resources.
        changed_paths += [("spec", *path) for path in find_added_fields(manifest["spec"], live_object["spec"])]
    elif drift.added_paths:
        message = f"another client added {format_paths(drift.added_paths)} to a planned value"
        hint = "An update keeps these entries. Remove them with `kubectl edit`, or add them to the manifest."
        yield create_finding(manifest, message, hint, code="entries-added")
    if changed_paths:
        message = f"the object differs from the stack in {format_paths(changed_paths)}"
        hint = f"{REFRESH_HINT} To keep an edit, put it in the contents."
        yield create_finding(manifest, message, hint, code="object-drifted")


def _mark_unknown_values(manifest: KubernetesObject, plan: Plan) -> KubernetesObject:
    """Return a copy of `manifest` with `Unknown.VALUE` for each built image and each value that needs decryption."""
    if manifest["kind"] == "Secret":
        return manifest | {"data": _mark_encrypted_data(manifest, plan)}
    placeholders = {build.placeholder for build in plan.workloads.builds} if plan.workloads else set()
    return rewrite_images(manifest, lambda field: Unknown.VALUE if field.image in placeholders else field.image)


def _mark_encrypted_data(secret: KubernetesObject, plan: Plan) -> dict[str, str | Unknown]:
    # A plan that is built from files has the ciphertext wherever a secret of the site belongs.
    ciphertexts = [site_secret.get_secret_value().encode() for site_secret in plan.site.secrets.values()]
    is_pull_secret = secret in plan.access.secrets
    data: dict[str, str | Unknown] = {}
    for name, value in secret.get("data", {}).items():
        encoded_value = value.get_secret_value() if isinstance(value, SecretStr) else value
        decoded_value = base64.b64decode(encoded_value)
        is_encrypted = is_pull_secret or any(ciphertext in decoded_value for ciphertext in ciphertexts)
        # Encoding again gives the canonical base64 that the API server returns.
        data[name] = Unknown.VALUE if is_encrypted else base64.b64encode(decoded_value).decode()
    return data
