"""The fields of a pod spec that Knative Serving accepts only if a feature flag is enabled."""

import re
from collections.abc import Iterator, Mapping

from sealift.core.fields import FieldPath, get_field, select_fields
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation

_FLAG_PREFIX = "kubernetes.podspec-"
_GATED_POD_FIELDS = (
    "affinity",
    "dnsConfig",
    "dnsPolicy",
    "hostAliases",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "shareProcessNamespace",
    "tolerations",
    "topologySpreadConstraints",
)
_GATED_VOLUME_SOURCES = ("csi", "emptyDir", "ephemeral", "hostPath", "image")
_FLAGS_BY_CONTAINER_PATTERN = {
    "env.*.valueFrom.fieldRef": f"{_FLAG_PREFIX}fieldref",
    "env.*.valueFrom.resourceFieldRef": f"{_FLAG_PREFIX}fieldref",
    "securityContext.capabilities.add": "kubernetes.containerspec-addcapabilities",
    "volumeMounts.*.mountPropagation": f"{_FLAG_PREFIX}volumes-mount-propagation",
}
_FLAGS_BY_PATTERN = {
    **{field: f"{_FLAG_PREFIX}{field.lower()}" for field in _GATED_POD_FIELDS},
    **{f"volumes.*.{source}": f"{_FLAG_PREFIX}volumes-{source.lower()}" for source in _GATED_VOLUME_SOURCES},
    **{f"containers.*.{pattern}": flag for pattern, flag in _FLAGS_BY_CONTAINER_PATTERN.items()},
    **{f"initContainers.*.{pattern}": flag for pattern, flag in _FLAGS_BY_CONTAINER_PATTERN.items()},
    "initContainers": f"{_FLAG_PREFIX}init-containers",
    "volumes.*.persistentVolumeClaim": f"{_FLAG_PREFIX}persistent-volume-claim",
}
POD_SPEC_FLAGS = (*_FLAGS_BY_PATTERN.values(), f"{_FLAG_PREFIX}persistent-volume-write")
# For these flags, `allowed` has the effect of `disabled`.
_FLAGS_THAT_REQUIRE_ENABLED = re.compile(r".*(volume|init-containers|multi-container|addcapabilities).*")
# With `secure-pod-defaults`, Serving sets these values itself, and so allows them.
_SECURE_DEFAULT_VALUES = (["NET_BIND_SERVICE"], {"seccompProfile": {"type": "RuntimeDefault"}})


def check_feature_flags(
    pod_spec: KubernetesObject, features: Mapping[str, str], *, has_final_ports: bool = True
) -> Iterator[Violation]:
    """Yield a violation, relative to `pod_spec`, for each field whose flag is absent or disabled in `features`.

    `has_final_ports` is false if an operator may add ports, so that a container without one need not be a sidecar.
    """
    has_secure_defaults = features.get("secure-pod-defaults", "disabled").lower() != "disabled"
    for path, flag in _find_required_flags(pod_spec, has_final_ports):
        disabled_values = ("disabled", "allowed") if _FLAGS_THAT_REQUIRE_ENABLED.fullmatch(flag) else ("disabled",)
        is_secure_default = has_secure_defaults and get_field(pod_spec, *path) in _SECURE_DEFAULT_VALUES
        if flag not in features:
            message = f"the locked version of Serving does not have the feature {flag}"
            yield Violation(path, message, "Remove the field, or upgrade Knative.", "feature-unavailable")
        elif features[flag].lower() in disabled_values and not is_secure_default:
            hint = f"In contents.yaml, add `{flag}: enabled` under knative.serving.spec.config.features."
            yield Violation(path, f"Serving's feature {flag} is disabled", hint, "feature-disabled")


def _find_required_flags(pod_spec: KubernetesObject, has_final_ports: bool) -> Iterator[tuple[FieldPath, str]]:
    for pattern, flag in _FLAGS_BY_PATTERN.items():
        for path, value in select_fields(pod_spec, pattern):
            if value or path[0] == "volumes":  # An empty mapping selects a volume source, as in `emptyDir: {}`.
                yield path, flag
    for path, claim in select_fields(pod_spec, "volumes.*.persistentVolumeClaim"):
        if not get_field(claim, "readOnly"):
            yield path, f"{_FLAG_PREFIX}persistent-volume-write"

    containers = list(select_fields(pod_spec, "containers.*"))
    if len(containers) <= 1:
        return
    yield ("containers", 1), "multi-container"
    for path, container in containers:
        is_sidecar = has_final_ports and not get_field(container, "ports")
        for probe in ("livenessProbe", "readinessProbe"):
            if is_sidecar and get_field(container, probe):
                yield (*path, probe), "multi-container-probing"
