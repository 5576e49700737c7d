"""The operator's Helm values, and the specs of KnativeServing and KnativeEventing."""

import json
import math
from collections.abc import Callable, Sequence

from sealift.config.contents import Knative, Multicluster
from sealift.core.fields import get_field, merge_mappings
from sealift.core.yaml_writer import dump_yaml
from sealift.knative.runai import build_preset_spec
from sealift.knative.urls import build_default_url_config, build_site_url_config
from sealift.kubernetes.kinds import KNATIVE_OPERATOR_GROUP
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import Lock, LockStep
lazy from sealift.config.site import Gateway, IngressConfig
lazy from sealift.mirror.private_registry import PrivateRegistry

OPERATOR_NAMESPACE = "knative-operator"
SERVING_NAMESPACE = "knative-serving"
EVENTING_NAMESPACE = "knative-eventing"
OPERATOR_API_VERSION = f"{KNATIVE_OPERATOR_GROUP}/v1beta1"
CA_CONFIG_MAP_NAME = "sealift-registry-ca"
STACK_ANNOTATION = "sealift/stack"

# Since 1.22, the CRD requires either all of these or none.
_EVENT_SOURCES = ("ceph", "github", "gitlab", "kafka", "rabbitmq", "redis")

_DEFAULT_PROGRESS_DEADLINE_SECONDS = 600  # Serving's default.


def build_operator_values(
    knative: Knative,
    lock: Lock,
    registry: PrivateRegistry,
    pull_secret: str | None,
    get_image_address: Callable[[str], str],
) -> KubernetesObject:
    """Return the Helm values of the operator's chart. `get_image_address` maps a plugin's image to the mirror."""
    layers: list[KubernetesObject] = []
    for use, pin in lock.list_uses("operator"):
        if use.via == "value":
            # The chart joins `image` and `tag` with a colon, so the digest is appended to the tag.
            tagged_name, _, digest = registry.get_image_address(pin, tagged=True).partition("@")
            repository, _, tag = tagged_name.rpartition(":")
            layers.append(_nest_value(use.key.split("."), {"image": repository, "tag": f"{tag}@{digest}"}))
    if multicluster := knative.operator.multicluster:
        layers.append({"knative_operator": _build_multicluster_values(multicluster, get_image_address)})
    # The `sealift` key also marks the release as managed by sealift.
    return merge_mappings(*layers, knative.operator.values, {"sealift": {"pullSecret": pull_secret or ""}})


def get_override_path(via: str, key: str) -> tuple[str, ...]:
    """Return the path in a KnativeServing's or KnativeEventing's spec for the `via` and `key` of an `ImageUse`."""
    if via == "config":
        return "config", *key.split("/")
    return "registry", "override", key


def build_image_overrides(
    step: LockStep, lock: Lock, registry: PrivateRegistry, pull_secret: str | None = None
) -> KubernetesObject:
    """Return the part of a spec that redirects each image of the component `step` to the mirror."""
    layers = []
    for use, pin in sorted(lock.list_uses(step), key=lambda use_and_pin: use_and_pin[0].key):
        if use.via != "contents":  # The user's own spec already names that image.
            layers.append(_nest_value(get_override_path(use.via, use.key), registry.get_image_address(pin)))
    pull_secrets = [{"name": pull_secret}] if pull_secret else None
    return merge_mappings(*layers, {"registry": {"imagePullSecrets": pull_secrets}})


def build_serving_spec(
    knative: Knative,
    lock: Lock,
    registry: PrivateRegistry,
    pull_secret: str | None,
    ingress_config: IngressConfig,
    workload_timeout_seconds: float = 0,
) -> KubernetesObject:
    """Return the spec of the KnativeServing. Both `knative` and `lock` must include Serving."""
    assert knative.serving
    assert lock.serving
    generated_spec = merge_mappings(
        build_image_overrides("serving", lock, registry, pull_secret),
        _build_tag_resolution_spec(registry),
        _build_ingress_spec(knative.serving.ingress, ingress_config),
        {"config": {"config-network": build_default_url_config(knative, ingress_config)}},
        _build_progress_deadline_spec(workload_timeout_seconds),
        build_preset_spec(knative, lock),
    )
    spec = _merge_user_spec(generated_spec, knative.serving.spec)
    if site_url_config := build_site_url_config(ingress_config):
        spec = merge_mappings(spec, {"config": {"config-network": site_url_config}})
    # Without `version`, an upgraded operator would immediately apply its new manifests with the old overrides.
    return spec | {"version": lock.serving.version}


def build_eventing_spec(
    knative: Knative, lock: Lock, registry: PrivateRegistry, pull_secret: str | None
) -> KubernetesObject:
    """Return the spec of the KnativeEventing. Both `knative` and `lock` must include Eventing."""
    assert knative.eventing
    assert lock.eventing
    generated_spec = build_image_overrides("eventing", lock, registry, pull_secret)
    if enabled_sources := lock.request.sources:
        source_names = sorted({*_EVENT_SOURCES, *enabled_sources})
        generated_spec["source"] = {name: {"enabled": name in enabled_sources} for name in source_names}
    return _merge_user_spec(generated_spec, knative.eventing.spec) | {"version": lock.eventing.version}


def resolve_feature_flags(knative: Knative, lock: Lock) -> dict[str, str]:
    """Return Serving's effective feature flags: the release's defaults, then the preset, then the user's spec."""
    assert knative.serving
    spec = _merge_user_spec(build_preset_spec(knative, lock), knative.serving.spec)
    configured_flags = get_field(spec, "config", "config-features") or get_field(spec, "config", "features", default={})
    default_flags = lock.serving.features if lock.serving else {}
    return merge_mappings(default_flags, configured_flags)


def _nest_value(keys: Sequence[str], value: object) -> KubernetesObject:
    """Return `{"a": {"b": value}}` for the `keys` a and b."""
    first_key, *remaining_keys = keys
    return {first_key: _nest_value(remaining_keys, value) if remaining_keys else value}


def _build_progress_deadline_spec(workload_timeout_seconds: float) -> KubernetesObject:
    """Serving abandons a revision after its progress deadline, so the deadline must cover `timeouts.workloads`.

    The value is outside the pod template of a revision's Deployment, so a change restarts no pod.
    """
    if workload_timeout_seconds <= _DEFAULT_PROGRESS_DEADLINE_SECONDS:
        return {}
    return {"config": {"config-deployment": {"progress-deadline": f"{math.ceil(workload_timeout_seconds)}s"}}}


def _build_multicluster_values(settings: Multicluster, get_image_address: Callable[[str], str]) -> KubernetesObject:
    plugins = []
    providers = []
    for provider in settings.providers:
        mount_path = f"/access-plugins/{provider.name}"
        plugins.append({"name": provider.name, "image": get_image_address(provider.image), "mountPath": mount_path})
        exec_config = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": f"{mount_path}/{provider.command.lstrip('/')}",
            "args": provider.args,
            "provideClusterInfo": True,
            "interactiveMode": "Never",
        }
        providers.append({"name": provider.name, "execConfig": exec_config})
    return {
        "multicluster": {"enabled": True, "accessProvidersConfig": {"providers": providers}, "plugins": plugins},
        # The operator reads its providers only at startup, so a change must restart its pod.
        "knative_operator": {"podAnnotations": {"sealift/access-providers": json.dumps(providers)}},
    }


def _build_tag_resolution_spec(registry: PrivateRegistry) -> KubernetesObject:
    """Configure Serving's controller, which sends its own HTTPS requests to the registry to resolve tags."""
    if registry.plain_http:
        return {"config": {"config-deployment": {"registries-skipping-tag-resolving": registry.mirror.host}}}
    if registry.ca:
        return {"controller-custom-certs": {"type": "ConfigMap", "name": CA_CONFIG_MAP_NAME}}
    return {}


def _build_ingress_spec(ingress_name: str, ingress_config: IngressConfig) -> KubernetesObject:
    ingress: KubernetesObject = {"enabled": True}
    network_config = {"ingress-class": f"{ingress_name}.ingress.networking.knative.dev"}
    spec: KubernetesObject = {"ingress": {ingress_name: ingress}}
    config_maps: KubernetesObject = {"config-network": network_config}
    if ingress_config.domain:
        config_maps["config-domain"] = {ingress_config.domain: ""}
    if ingress_config.service_type:
        ingress["service-type"] = ingress_config.service_type
    if tls_secret := ingress_config.tls_secret:
        if ingress_name == "contour":
            config_maps["config-contour"] = {"default-tls-secret": f"{SERVING_NAMESPACE}/{tls_secret}"}
        else:
            spec["workloads"] = [_build_kourier_tls_override(tls_secret)]
    if gateways := ingress_config.gateways:
        config_maps["config-gateway"] = {
            "external-gateways": _format_gateway_entry(gateways.external),
            "local-gateways": _format_gateway_entry(gateways.local),
        }
    return spec | {"config": config_maps}


def _format_gateway_entry(gateway: Gateway) -> str:
    entry = gateway.model_dump(by_alias=True, exclude_none=True, exclude={"supported_features"})
    return dump_yaml([entry | {"supported-features": gateway.supported_features}])


def _build_kourier_tls_override(tls_secret: str) -> KubernetesObject:
    variables = [
        {"name": "CERTS_SECRET_NAMESPACE", "value": SERVING_NAMESPACE},
        {"name": "CERTS_SECRET_NAME", "value": tls_secret},
    ]
    return {"name": "net-kourier-controller", "env": [{"container": "controller", "envVars": variables}]}


def _merge_user_spec(generated_spec: KubernetesObject, user_spec: KubernetesObject) -> KubernetesObject:
    """Merge `user_spec` over `generated_spec`, so that the operator ignores no part of either."""
    user_config = _normalize_user_config(user_spec.get("config") or {}, generated_spec.get("config", {}))
    spec = merge_mappings(generated_spec, user_spec | {"config": user_config})
    if generated_spec.get("workloads") and user_spec.get("workloads"):
        # The operator applies every entry for a name.
        spec["workloads"] = generated_spec["workloads"] + user_spec["workloads"]
    if spec["config"]:
        return spec
    return merge_mappings(spec, {"config": None})


def _normalize_user_config(user_config: KubernetesObject, generated_config: KubernetesObject) -> KubernetesObject:
    """Return `user_config` with string values, and with one name for each ConfigMap.

    The operator accepts both `config-network` and `network`, but reads only the first if both are present.
    """
    all_names = {*generated_config, *user_config}
    normalized_config: KubernetesObject = {}
    for name, entries in user_config.items():
        prefixed_name = f"config-{name}"
        data = normalized_config.setdefault(prefixed_name if prefixed_name in all_names else name, {})
        for key, value in (entries or {}).items():
            data[key] = value if isinstance(value, str | None) else json.dumps(value)  # None removes a generated key.
    return normalized_config
