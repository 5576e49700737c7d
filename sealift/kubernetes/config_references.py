"""The ConfigMaps and Secrets that the pods of a workload read, and whose changes therefore restart those pods."""

from sealift.core.fields import FieldPath, get_field, iter_leaves
from sealift.kubernetes.kinds import RCO_GROUP, SERVING_GROUP, GroupKind, get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

RESTART_ANNOTATION = "sealift/restart-on-config-change"
CONFIG_REVISIONS_ANNOTATION = "sealift/config-revisions"
CONFIG_DATA_FIELDS = ("data", "binaryData")

_TEMPLATE_METADATA_PATH = ("spec", "template", "metadata")
_POD_METADATA_PATHS: frozendict[GroupKind, FieldPath] = frozendict(
    {
        ("apps", "Deployment"): _TEMPLATE_METADATA_PATH,
        ("apps", "StatefulSet"): _TEMPLATE_METADATA_PATH,
        ("apps", "DaemonSet"): _TEMPLATE_METADATA_PATH,
        (SERVING_GROUP, "Service"): _TEMPLATE_METADATA_PATH,
        (SERVING_GROUP, "Configuration"): _TEMPLATE_METADATA_PATH,
        (RCO_GROUP, "RuntimeComponent"): ("metadata",),  # The operator copies these annotations to the pods.
    }
)
_KINDS_BY_PATH_SUFFIX: frozendict[FieldPath, str] = frozendict(
    {
        ("configMapKeyRef", "name"): "ConfigMap",
        ("configMapRef", "name"): "ConfigMap",
        ("configMap", "name"): "ConfigMap",
        ("secretKeyRef", "name"): "Secret",
        ("secretRef", "name"): "Secret",
        ("secret", "secretName"): "Secret",
        ("secret", "name"): "Secret",
    }
)
_PULL_SECRET_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")


def is_config_source(manifest: KubernetesObject) -> bool:
    """Return whether `manifest` is a ConfigMap, or a Secret other than registry credentials."""
    is_config_kind = get_group_kind(manifest) in (("", "ConfigMap"), ("", "Secret"))
    return is_config_kind and manifest.get("type") not in _PULL_SECRET_TYPES


def get_pod_metadata_path(manifest: KubernetesObject) -> FieldPath | None:
    """Return the path of the metadata in which a new annotation restarts the pods, or None if there is none.

    A Knative Service with a revision name has none, because Serving rejects another template under the same name.
    """
    group_kind = get_group_kind(manifest)
    if group_kind[0] == SERVING_GROUP and get_field(manifest, *_TEMPLATE_METADATA_PATH, "name"):
        return None
    return _POD_METADATA_PATHS.get(group_kind)


def is_restart_disabled(manifest: KubernetesObject) -> bool:
    """Return whether the workload `manifest` has `RESTART_ANNOTATION` with the value `false`."""
    return str(get_field(manifest, "metadata", "annotations", RESTART_ANNOTATION)).lower() == "false"


def list_config_references(manifest: KubernetesObject) -> list[ObjectKey]:
    """Return the sorted ConfigMaps and Secrets in the variables and the volumes of the workload `manifest`."""
    namespace = ObjectKey.from_object(manifest).namespace
    keys = {
        ObjectKey("", kind, namespace, value)
        for path, value in iter_leaves(manifest.get("spec", {}))
        if isinstance(value, str) and (kind := _KINDS_BY_PATH_SUFFIX.get(path[-2:]))
    }
    return sorted(keys)
