"""Rules for the API version, kind, fields and size of Kubernetes' built-in kinds."""

import json
from collections.abc import Iterator

from sealift.core.fields import get_mapping
from sealift.kubernetes.built_in_types import get_model_names, list_api_versions
from sealift.kubernetes.built_in_validation import find_misspelled_name, find_model_violations
from sealift.kubernetes.kinds import CONFIG_MAP, SECRET, get_group_kind, is_built_in_group
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.common import check_built_in_values
from sealift.workloads.rules.context import RuleContext
from sealift.workloads.rules.core_kinds import DATA_KEY_PATTERN, check_core_manifest
from sealift.workloads.rules.metadata import check_metadata
from sealift.workloads.secret_references import SECRET_REFERENCE_PATTERN

_MAX_DATA_BYTES = 1 << 20
_MAX_ANNOTATION_BYTES = 256 << 10
_MAX_REQUEST_BYTES = 3 << 20

# The kinds whose earlier API versions were removed before Kubernetes 1.28, the oldest that Knative 1.15 supports.
_KINDS_BY_CURRENT_API_VERSION = {
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apiregistration.k8s.io/v1": "APIService",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "certificates.k8s.io/v1": "CertificateSigningRequest",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
    "node.k8s.io/v1": "RuntimeClass",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
}
_CURRENT_API_VERSIONS = {
    kind: api_version for api_version, kinds in _KINDS_BY_CURRENT_API_VERSION.items() for kind in kinds.split()
}


def check_built_in_schema(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject the API version, kind or fields of a built-in kind, except where another rule has a better message."""
    violations = list(_find_schema_violations(manifest))
    if not violations:
        return
    other_violations = (
        *check_core_manifest(manifest),
        *check_metadata(manifest, context),
        *check_built_in_values(manifest, context),
    )
    reported_paths = {violation.path for violation in other_violations}
    for violation in violations:
        if not any(violation.path[:length] in reported_paths for length in range(1, len(violation.path) + 1)):
            yield violation


def check_size_limits(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject data, annotations or a whole object above the API server's fixed limits."""
    annotations = get_mapping(manifest, "metadata", "annotations")
    annotation_bytes = sum(_count_bytes(key) + _count_bytes(value) for key, value in annotations.items())
    data_bytes = _count_data_bytes(manifest)
    request_bytes = _count_bytes(json.dumps(manifest, ensure_ascii=False, separators=(",", ":"), default=str))
    for path, subject, size, limit in (
        ((), f"the data of the {manifest['kind']}", data_bytes, _MAX_DATA_BYTES),
        (("metadata", "annotations"), "the annotations", annotation_bytes, _MAX_ANNOTATION_BYTES),
        ((), "the object", request_bytes, _MAX_REQUEST_BYTES),
    ):
        if size > limit:
            message = f"the size of {subject} is {size:,} bytes, but Kubernetes allows at most {limit:,}"
            hint = "Split the content across several objects, or put it in an image or a volume."
            yield Violation(path, message, hint, "object-too-large")
            return


def check_config_map_keys(config_map: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a key of a ConfigMap that cannot be a file name."""
    for field in ("data", "binaryData"):
        for key in get_mapping(config_map, field):
            if not DATA_KEY_PATTERN.fullmatch(key):
                message = f"{key!r} is not a valid key of a ConfigMap"
                yield Violation((field, key), message, "Use letters, digits, `-`, `_` and `.`.", "invalid-data-key")


def _find_schema_violations(manifest: KubernetesObject) -> Iterator[Violation]:
    group, _, version = manifest["apiVersion"].rpartition("/")
    kind = manifest["kind"]
    if not is_built_in_group(group):
        return
    model_names = get_model_names(group, version)
    is_reserved_group = "." not in group or bool(list_api_versions(group))  # No CRD defines a kind in these.
    if kind in model_names:
        yield from find_model_violations(manifest, model_names[kind])
    elif not group or not is_reserved_group:
        return  # `check_core_manifest` checks the kinds of the core group.
    elif kind == "PodSecurityPolicy":
        hint = "Remove the object, and label the namespace for Pod Security Admission."
        yield Violation(("kind",), "Kubernetes 1.25 removed PodSecurityPolicy", hint, "removed-kind")
    elif kind in _CURRENT_API_VERSIONS:
        message = f"no supported version of Kubernetes serves {kind} in {manifest['apiVersion']}"
        hint = f"Write `apiVersion: {_CURRENT_API_VERSIONS[kind]}`, and check the fields."
        yield Violation(("apiVersion",), message, hint, "wrong-api-version")
    elif known_kind := find_misspelled_name(kind, list(model_names)):
        is_possible_new_kind = kind.startswith(known_kind) and kind != f"{known_kind}s"
        if not is_possible_new_kind:
            message = f"{manifest['apiVersion']} has no kind {kind}"
            yield Violation(("kind",), message, f"Did you mean {known_kind}?", "unknown-kind")


def _count_data_bytes(manifest: KubernetesObject) -> int:
    """Return the size of a ConfigMap's or Secret's decoded values. A secret reference counts as empty."""
    group_kind = get_group_kind(manifest)
    if group_kind not in (CONFIG_MAP, SECRET):
        return 0
    encoded_field, text_field = ("data", "stringData") if group_kind == SECRET else ("binaryData", "data")
    sizes = {}
    for field in (encoded_field, text_field):
        for key, value in get_mapping(manifest, field).items():
            text = SECRET_REFERENCE_PATTERN.sub("", str(value))
            is_encoded = field == encoded_field
            sizes[key] = len("".join(text.split()).rstrip("=")) * 3 // 4 if is_encoded else _count_bytes(text)
    return sum(sizes.values())


def _count_bytes(value: object) -> int:
    return len(str(value).encode(errors="replace"))
