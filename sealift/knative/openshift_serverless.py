"""The specs of KnativeServing and KnativeEventing for OpenShift Serverless, which has its own images and version."""

from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import KubernetesObject

# Serverless overwrites `registry` and the ConfigMap that `controller-custom-certs` names, and ships one version.
_OPERATOR_OWNED_FIELDS = frozenset({"registry", "version", "controller-custom-certs"})


def convert_to_serverless_spec(spec: KubernetesObject) -> KubernetesObject:
    """Return `spec` without the fields that Serverless sets, and with the short name of each ConfigMap.

    Serverless adds its defaults and its queue-proxy image under names such as `network`. The operator would ignore
    them if the spec also had `config-network`.
    """
    serverless_spec = {field: value for field, value in spec.items() if field not in _OPERATOR_OWNED_FIELDS}
    if config := spec.get("config"):
        layers = [{name.removeprefix("config-"): data} for name, data in config.items()]
        serverless_spec["config"] = merge_mappings(*layers)
    return serverless_spec
