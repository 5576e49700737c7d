"""The preset `runai`: the Serving settings and versions in NVIDIA Run:ai's system requirements."""

from collections.abc import Iterator

from sealift.config.contents import Knative
from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.versions import parse_version
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import Lock

_MIN_SERVING_VERSION = (1, 19)
_MAX_SERVING_VERSION = (1, 21)
_MIN_OPENTELEMETRY_VERSION = (1, 19)

_FEATURE_FLAGS = (
    "multi-container",
    "kubernetes.containerspec-addcapabilities",
    "kubernetes.podspec-affinity",
    "kubernetes.podspec-fieldref",
    "kubernetes.podspec-init-containers",
    "kubernetes.podspec-nodeselector",
    "kubernetes.podspec-persistent-volume-claim",
    "kubernetes.podspec-persistent-volume-write",
    "kubernetes.podspec-schedulername",
    "kubernetes.podspec-securitycontext",
    "kubernetes.podspec-tolerations",
    "kubernetes.podspec-volumes-emptydir",
)
# Run:ai's requirements for OpenShift omit these flags.
_HOST_NAMESPACE_FLAGS = ("kubernetes.podspec-hostipc", "kubernetes.podspec-hostnetwork")
_OBSERVABILITY_CONFIG = frozendict(
    {
        "metrics-protocol": "prometheus",
        "request-metrics-protocol": "http/protobuf",
        "request-metrics-endpoint": "http://prometheus-operated.runai.svc.cluster.local:9090/api/v1/otlp/v1/metrics",
    }
)


def build_preset_spec(knative: Knative, lock: Lock) -> KubernetesObject:
    """Return the part of a KnativeServing's spec that `knative.preset` sets, apart from the URL settings."""
    if knative.preset != "runai":
        return {}
    is_upstream = knative.operator.distribution == "upstream"
    flags = (*_FEATURE_FLAGS, *_HOST_NAMESPACE_FLAGS) if is_upstream else _FEATURE_FLAGS
    config = {
        "config-autoscaler": {"enable-scale-to-zero": "true"},
        "config-features": dict.fromkeys(flags, "enabled"),
    }
    version = _get_serving_version(lock)
    if not version or parse_version(version) >= _MIN_OPENTELEMETRY_VERSION:
        config["config-observability"] = dict(_OBSERVABILITY_CONFIG)
    return {"high-availability": {"replicas": 2}, "config": config}


def check_runai_version(document: Document, preset: str | None, lock: Lock) -> Iterator[Finding]:
    """Yield a finding, located in the contents `document`, if Run:ai does not support the locked Serving.

    Callers report it as a warning, because an upgrade from an older Serving must install each minor version.
    """
    version = _get_serving_version(lock)
    if preset != "runai" or not version:
        return
    if _MIN_SERVING_VERSION <= parse_version(version)[:2] <= _MAX_SERVING_VERSION:
        return
    min_version, max_version = (f"{major}.{minor}" for major, minor in (_MIN_SERVING_VERSION, _MAX_SERVING_VERSION))
    message = f"Run:ai 2.25 supports Knative {min_version} to {max_version}, and Serving is {version}"
    hint = "Move knative.version into that range, one minor version at a time, unless your Run:ai supports this one."
    yield document.create_finding(("knative", "preset"), message, hint, code="runai-unsupported-knative")


def _get_serving_version(lock: Lock) -> str | None:
    """Return the locked version of Serving, or None without Serving or if OpenShift Serverless selects it."""
    if not lock.serving or lock.request.existing_operator == "openshift-serverless":
        return None
    return lock.serving.version
