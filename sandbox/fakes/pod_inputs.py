"""Resolves the environment variables and volumes of a pod from Secrets and ConfigMaps, with a kubelet's errors."""

import base64

from sandbox.fakes.cache import ClusterCache
from sandbox.objects import CONFIG_MAPS, SECRETS, Kind, KubernetesObject, get_namespace


class MissingInputError(Exception):
    """A Secret, a ConfigMap or a key that a pod requires does not exist."""


def resolve_environment(cache: ClusterCache, pod: KubernetesObject, container: KubernetesObject) -> dict[str, str]:
    """Return the variables that `envFrom` and `env` of `container` define. May raise `MissingInputError`."""
    environment: dict[str, str] = {}
    for kind, reference_field in ((CONFIG_MAPS, "configMapRef"), (SECRETS, "secretRef")):
        for env_source in container.get("envFrom", []):
            if reference := env_source.get(reference_field):
                for key, data in _read_data(cache, kind, pod, reference).items():
                    environment[env_source.get("prefix", "") + key] = data.decode(errors="replace")
    for variable in container.get("env", []):
        value = _resolve_variable(cache, pod, variable)
        if value is not None:
            environment[variable["name"]] = value
    return environment


def read_volume_files(cache: ClusterCache, pod: KubernetesObject, volume: KubernetesObject) -> dict[str, bytes]:
    """Return the files of a Secret or ConfigMap volume, and none for other types. May raise `MissingInputError`."""
    if reference := volume.get("configMap"):
        return _read_data(cache, CONFIG_MAPS, pod, reference)
    if reference := volume.get("secret"):
        return _read_data(cache, SECRETS, pod, reference)
    return {}


def _resolve_variable(cache: ClusterCache, pod: KubernetesObject, variable: KubernetesObject) -> str | None:
    """Return the value of an `env` entry, or None if it refers to an optional key that does not exist."""
    value_source = variable.get("valueFrom", {})
    for kind, reference_field in ((SECRETS, "secretKeyRef"), (CONFIG_MAPS, "configMapKeyRef")):
        if reference := value_source.get(reference_field):
            return _read_key(cache, kind, pod, reference)
    value: str = variable.get("value", "")
    section, _, field_name = value_source.get("fieldRef", {}).get("fieldPath", "").partition(".")
    if not value and section in ("metadata", "spec"):
        value = pod[section].get(field_name, "")
    return value


def _read_key(cache: ClusterCache, kind: Kind, pod: KubernetesObject, reference: KubernetesObject) -> str | None:
    data = _read_data(cache, kind, pod, reference).get(reference["key"])
    if data is not None:
        return data.decode(errors="replace")
    if reference.get("optional"):
        return None
    raise MissingInputError(
        f"couldn't find key {reference['key']} in {kind.name} {get_namespace(pod)}/{reference['name']}"
    )


def _read_data(cache: ClusterCache, kind: Kind, pod: KubernetesObject, reference: KubernetesObject) -> dict[str, bytes]:
    name = reference.get("name") or reference["secretName"]
    source = cache.get_object(kind, get_namespace(pod), name)
    if source is None:
        if reference.get("optional"):
            return {}
        raise MissingInputError(f'{kind.name.lower()} "{name}" not found')
    convert_to_bytes = base64.b64decode if kind == SECRETS else str.encode
    return {key: convert_to_bytes(value) for key, value in source.get("data", {}).items()}
