"""Diagnosis of a failed image pull, from the error text of the node's container runtime."""

import re
from dataclasses import dataclass

from sealift.cluster.health.events import truncate_message
from sealift.cluster.health.findings import NEW_PASSWORD_HINT, create_finding
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field, get_mapping
from sealift.knative.specs import EVENTING_NAMESPACE, OPERATOR_NAMESPACE, SERVING_NAMESPACE
from sealift.kubernetes.image_fields import find_image_fields
from sealift.kubernetes.objects import KubernetesObject

WRONG_PLATFORM_HINT = (
    "Add the node's platform to `platforms` in the contents, then lock and bundle again, or give the pod a nodeSelector"
    " on kubernetes.io/arch."
)

_IMAGE_NAME_OR_URL = re.compile(r"\S*(/|sha256:)\S*")
_KUBELET_PREFIX = re.compile(r'^(Back-off pulling|Failed to pull) image "[^"]*": (ErrImagePull: )?')


@dataclass(frozen=True)
class _Diagnosis:
    """Why a pull fails. In `hint`, `{host}` is a placeholder for the image's registry host.

    `is_permanent` means that no retry succeeds, whatever happens to the nodes, the network and the Secrets.
    """

    code: str
    message: str
    hint: str
    is_permanent: bool = False


_UNTRUSTED_CA = _Diagnosis(
    "pull-untrusted-ca",
    "untrusted CA: the node does not trust the registry's certificate",
    'Install the CA certificate on each node. RKE2 and K3s: set configs."{host}".tls.ca_file in'
    " /etc/rancher/rke2/registries.yaml or /etc/rancher/k3s/registries.yaml, and restart the service. Other containerd:"
    " /etc/containerd/certs.d/{host}/ca.crt. CRI-O: /etc/containers/certs.d/{host}/ca.crt.",
)
_INVALID_CERTIFICATE = _Diagnosis(
    "pull-invalid-certificate",
    "the node rejects the registry's certificate",
    "Check the names and the validity period of the certificate of {host}, and the node's clock.",
)
_PLAIN_HTTP_REGISTRY = _Diagnosis(
    "pull-plain-http",
    "the node expects TLS, and the registry serves plain HTTP",
    "List {host} as a plain HTTP registry in the nodes' container runtime.",
)
_WRONG_PLATFORM = _Diagnosis(
    "pull-wrong-platform",
    "wrong platform: the image is not built for this node",
    WRONG_PLATFORM_HINT,
    is_permanent=True,
)
_WRONG_PASSWORD = _Diagnosis(
    "pull-wrong-password",
    "wrong password: the registry rejects the credentials in the pod's pull secret",
    NEW_PASSWORD_HINT,
)
_NOT_MIRRORED = _Diagnosis(
    "pull-not-mirrored",
    "not mirrored: the registry does not have the image",
    "Run `pulumi up --refresh` on a host that has the bundle.",
    is_permanent=True,
)
_REGISTRY_UNREACHABLE = _Diagnosis(
    "pull-registry-unreachable", "the node cannot reach the registry", "Check that the nodes resolve and reach {host}."
)
_DISK_FULL = _Diagnosis("pull-disk-full", "the node's disk is full", "Free or add disk space on the node.")
_RATE_LIMITED = _Diagnosis(
    "pull-rate-limited",
    "the pull is rate-limited",
    "The node retries. If the error persists, raise the registry's limit or the kubelet's registryPullQPS.",
)
_SIGNATURE_REJECTED = _Diagnosis(
    "pull-signature-rejected",
    "the node's signature policy rejects the image",
    "Allow {host} in the nodes' signature policy, or sign the image with a key that the policy accepts.",
)
_INVALID_NAME = _Diagnosis("pull-invalid-name", "the image name is invalid", "Correct the name.", is_permanent=True)
_UNCLASSIFIED = _Diagnosis("pull-failed", "the pull failed", "")

# The errors of the kubelet, containerd and CRI-O. The first pattern that matches wins.
_DIAGNOSES_BY_PATTERN = {
    r"InvalidImageName": _INVALID_NAME,
    r"no space left on device|disk quota exceeded": _DISK_FULL,
    r"pull QPS exceeded|too ?many ?requests": _RATE_LIMITED,
    r"SignatureValidationFailed|Source image rejected": _SIGNATURE_REJECTED,
    r"certificate signed by unknown authority": _UNTRUSTED_CA,
    r"x509|tls: failed to verify": _INVALID_CERTIFICATE,
    r"HTTP response to HTTPS client": _PLAIN_HTTP_REGISTRY,
    r"no match for platform|no image found in (manifest list|image index)": _WRONG_PLATFORM,
    r"dial tcp|no such host|network is unreachable|connection refused|no route to host": _REGISTRY_UNREACHABLE,
    r"\b401\b|unauthorized|authorization failed|pull access denied|no basic auth|authentication required"
    r"|access to the resource is denied": _WRONG_PASSWORD,
    # containerd also says "not found" about its own snapshots and content.
    r"(failed to resolve (image|reference)|failed open).* not found|manifest unknown|name unknown": _NOT_MIRRORED,
}
PERMANENT_PULL_CODES = frozenset(
    diagnosis.code for diagnosis in _DIAGNOSES_BY_PATTERN.values() if diagnosis.is_permanent
) | {"pull-secret-not-named"}


def diagnose_pull_failure(
    pod: KubernetesObject, container: KubernetesObject, waiting_state: KubernetesObject, snapshot: ClusterSnapshot
) -> Finding:
    """Return the finding for a `container` of `pod` that waits for an image. The finding quotes the node.

    A permanent failure is terminal only for a pod that was created during this run, because an older pod may still be
    in backoff after the problem was fixed.
    """
    container_image = container.get("image", "")
    events = snapshot.list_events(pod)
    runtime_error = _get_runtime_error(container_image, waiting_state.get("message", ""), events)
    # The kubelet reports a failed pull of an image volume on the container that mounts the volume.
    mentioned_images = (field.image for field in find_image_fields(pod) if field.image in runtime_error)
    image = next(mentioned_images, container_image)
    host = image.partition("/")[0]

    diagnosis = _classify_runtime_error(f"{waiting_state['reason']}: {runtime_error}")
    if snapshot.mirror_url and host != snapshot.mirror_url.partition("/")[0]:
        diagnosis = _diagnose_external_image(pod, container["name"], diagnosis, snapshot.mirror_url)
    elif diagnosis is _WRONG_PASSWORD:
        diagnosis = _diagnose_missing_secret(pod, snapshot) or diagnosis
    # The status keeps the previous error until a retry has finished, which can take minutes.
    is_retrying = bool(events) and events[0].get("reason") == "Pulling"
    return create_finding(
        pod,
        f"cannot pull {image}: {diagnosis.message}. The node reported: {truncate_message(runtime_error)}",
        diagnosis.hint.replace("{host}", host),
        code=diagnosis.code,
        is_terminal=diagnosis.is_permanent and not is_retrying and snapshot.is_created_during_run(pod),
    )


def _get_runtime_error(image: str, waiting_message: str, events: list[KubernetesObject]) -> str:
    """Return the same text during a backoff as directly after the failure.

    Before Kubernetes 1.32, the status of a pull in backoff names only the image, and an event has the error.
    """
    if waiting_message.startswith("Back-off") and not _KUBELET_PREFIX.match(waiting_message):
        event_messages = (event.get("message", "") for event in events)
        pull_errors = (message for message in event_messages if message.startswith(f'Failed to pull image "{image}"'))
        waiting_message = next(pull_errors, waiting_message)
    return _KUBELET_PREFIX.sub("", waiting_message)


def _classify_runtime_error(runtime_error: str) -> _Diagnosis:
    # A repository name or a digest can contain "unauthorized" or "401".
    error_without_names = _IMAGE_NAME_OR_URL.sub("", runtime_error)
    for pattern, diagnosis in _DIAGNOSES_BY_PATTERN.items():
        if re.search(pattern, error_without_names, re.IGNORECASE):
            return diagnosis
    return _UNCLASSIFIED


def _diagnose_external_image(
    pod: KubernetesObject, container_name: str, diagnosis: _Diagnosis, mirror_url: str
) -> _Diagnosis:
    """Return the diagnosis for an image outside the mirror, whose runtime error alone gives `diagnosis`."""
    if _is_injected_container(pod, container_name):
        return _Diagnosis(
            "pull-injected-container",
            f"an admission webhook added the container {container_name}, which is not part of the stack",
            "Configure that webhook with an image that the nodes can pull, or disable the injection for this pod.",
        )
    if diagnosis not in (_REGISTRY_UNREACHABLE, _NOT_MIRRORED, _WRONG_PASSWORD):
        return diagnosis
    return _Diagnosis(
        "pull-outside-mirror",
        f"not mirrored: the image is outside {mirror_url}",
        "Remove any `spec` or `values` that replaces sealift's image override. An `internal` image needs its own pull"
        " secret.",
        # A workload's `internal` registry can become reachable, but all of Knative's images belong in the mirror.
        is_permanent=pod["metadata"]["namespace"] in (OPERATOR_NAMESPACE, SERVING_NAMESPACE, EVENTING_NAMESPACE),
    )


def _is_injected_container(pod: KubernetesObject, container_name: str) -> bool:
    """The API server records field managers before admission, so a container that a webhook added has none."""
    managed_keys = {
        key
        for entry in get_field(pod, "metadata", "managedFields", default=[])
        for field_name in ("f:containers", "f:initContainers")
        for key in get_mapping(entry, "fieldsV1", "f:spec", field_name)
    }
    return bool(managed_keys) and f'k:{{"name":"{container_name}"}}' not in managed_keys


def _diagnose_missing_secret(pod: KubernetesObject, snapshot: ClusterSnapshot) -> _Diagnosis | None:
    """Return None if at least one of the pod's pull secrets exists."""
    namespace = pod["metadata"]["namespace"]
    secret_names = [reference.get("name", "") for reference in pod["spec"].get("imagePullSecrets") or []]
    if any(snapshot.get_object("v1", "Secret", namespace, name) for name in secret_names):
        return None
    hint = (
        f"Set the credentials in sealift:registry, list {namespace} in sealift:pullSecrets.namespaces if it has no"
        " workload, remove any `spec` that replaces the pull secret, and run `pulumi up --refresh`."
    )
    if secret_names:  # Another controller, such as External Secrets, may still create the Secret.
        message = f"no secret: {namespace} has no Secret {' or '.join(secret_names)}"
        return _Diagnosis("pull-secret-missing", message, hint)
    return _Diagnosis("pull-secret-not-named", "no secret: the pod names no pull secret", hint, is_permanent=True)
