"""The Knative Operator's Helm release, read from the Secrets in which Helm stores its revisions."""

import base64
import gzip
import json
import re
from collections.abc import Iterator

from sealift.cluster.drift import find_drift, format_paths
from sealift.cluster.health.findings import REFRESH_HINT, create_finding, create_missing_object_finding
from sealift.cluster.knative_resources import is_scaled_to_zero
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field, merge_mappings
from sealift.core.yaml_loader import parse_documents
from sealift.knative.operator_chart import OPERATOR_CHART_NAME
from sealift.knative.specs import OPERATOR_NAMESPACE
from sealift.kubernetes.kinds import get_group_kind, is_cluster_scoped
from sealift.kubernetes.objects import KubernetesObject

RELEASE_LOCATION = f"Helm release {OPERATOR_NAMESPACE}/{OPERATOR_CHART_NAME}"

_IMAGE_PATH = ("spec", "template", "spec", "containers", 0, "image")


def list_release_secrets(snapshot: ClusterSnapshot) -> list[KubernetesObject]:
    """Return the Secret of each revision of the release, the oldest first."""
    release_secrets = [
        secret
        for secret in snapshot.list_objects("v1", "Secret", OPERATOR_NAMESPACE)
        if secret.get("type") == "helm.sh/release.v1"
        and get_field(secret, "metadata", "labels", "name") == OPERATOR_CHART_NAME
    ]
    return sorted(release_secrets, key=lambda secret: int(secret["metadata"]["labels"]["version"]))


def get_latest_release(snapshot: ClusterSnapshot) -> KubernetesObject | None:
    """Return the latest revision, whose `config` contains the values, or None if the release does not exist."""
    release_secrets = list_release_secrets(snapshot)
    if not release_secrets:
        return None
    # Helm encodes the compressed release in base64, and the Secret encodes that again.
    encoded_release = base64.b64decode(release_secrets[-1]["data"]["release"])
    compressed_release = base64.b64decode(encoded_release)
    return dict(json.loads(gzip.decompress(compressed_release)))


def is_release_managed(release: KubernetesObject | None) -> bool:
    """Return whether sealift installed the revision `release`, in which case its values have the key `sealift`."""
    return "sealift" in get_field(release, "config", default={})


def get_operator_version(snapshot: ClusterSnapshot) -> str:
    """Return the chart version of the latest revision, or "" if the release does not exist."""
    chart_version = get_field(get_latest_release(snapshot), "chart", "metadata", "version", default="")
    return str(chart_version).removeprefix("v")


def find_release_drift(snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield the problems that only a Helm upgrade repairs. Pulumi's refresh reads none of a release's objects."""
    release = get_latest_release(snapshot)
    if not release:
        return
    release_status = get_field(release, "info", "status")
    if release_status != "deployed":
        message = f"Helm did not finish: the release is {release_status}"
        yield Finding(RELEASE_LOCATION, message, REFRESH_HINT, code="helm-release-unfinished")
        return
    for manifest in _parse_manifests(release):
        yield from _check_release_object(manifest, snapshot)


def _parse_manifests(release: KubernetesObject) -> Iterator[KubernetesObject]:
    """Skip the CRDs: they are nearly all of the text, and a missing CRD shows as a missing KnativeServing."""
    document_texts = re.split(r"^---\n", release["manifest"], flags=re.MULTILINE)
    text_without_crds = "---\n".join(
        text for text in document_texts if "\nkind: CustomResourceDefinition\n" not in text
    )
    for document in parse_documents(text_without_crds.encode(), RELEASE_LOCATION, strict=False):
        if is_cluster_scoped(get_group_kind(document.data)):
            yield document.data
        else:
            yield merge_mappings({"metadata": {"namespace": OPERATOR_NAMESPACE}}, document.data)


def _check_release_object(manifest: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    live_object = snapshot.get_live_object(manifest)
    if not live_object:
        yield create_missing_object_finding(manifest)
        return
    live_image = get_field(live_object, *_IMAGE_PATH)
    expected_image = get_field(manifest, *_IMAGE_PATH)
    if live_image != expected_image:
        message = f"the image is {live_image}, but the Helm release has {expected_image}"
        yield create_finding(manifest, message, REFRESH_HINT, code="helm-image-changed")
    elif is_scaled_to_zero(live_object):
        message = "spec.replicas is 0, but the Knative Operator needs at least 1 replica"
        yield create_finding(manifest, message, REFRESH_HINT, code="workload-scaled-to-zero")
    elif changed_paths := find_drift(manifest, live_object, snapshot).changed_paths:
        message = f"the object differs from the Helm release in {format_paths(changed_paths)}"
        yield create_finding(manifest, message, REFRESH_HINT, code="helm-object-drifted")
