"""Attachment of the mirror's pull secret to each pod, without removing any other pull secret from it."""

from collections.abc import Mapping, Sequence

from sealift.core.fields import FieldPath, get_field, get_mapping
from sealift.kubernetes.kinds import (
    RUNTIME_COMPONENT,
    SERVICE_ACCOUNT,
    SERVING_GROUP,
    is_built_in_group,
    is_eventing_group,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.kubernetes.pod_specs import find_pod_specs, get_service_account_name
from sealift.workloads.environment import WorkloadEnvironment
from sealift.workloads.image_policy import ImagePolicy
from sealift.workloads.kserve_images import list_component_specs
from sealift.workloads.pull_secret_fields import append_pull_secret, index_schemas, set_pull_secret_field

# Eventing serves these from its own namespace. For its other kinds, it starts pods in the object's namespace.
_EVENTING_KINDS_WITHOUT_PODS = {
    "Broker",
    "Channel",
    "EventPolicy",
    "EventType",
    "InMemoryChannel",
    "Parallel",
    "PingSource",
    "Sequence",
    "SinkBinding",
    "Subscription",
    "Trigger",
}


def attach_pull_secrets(
    manifests: dict[ObjectKey, KubernetesObject],
    mirrored_paths: Mapping[ObjectKey, Sequence[FieldPath]],
    environment: WorkloadEnvironment,
    pull_secret: str | None,
    namespaces: Sequence[str],
) -> list[tuple[str, str]]:
    """Attach `pull_secret` to the pods that pull from the mirror, by changing and adding to `manifests` in place.

    Args:
        manifests: All rendered workloads.
        mirrored_paths: For each manifest, the fields that name an image in the mirror.
        environment: The stack's operators.
        pull_secret: The name of the mirror's pull secret, or None if the mirror needs no credentials.
        namespaces: The namespaces whose `default` ServiceAccount gets `pull_secret` even if no workload uses it.

    Returns:
        The namespace and name of each ServiceAccount that needs `pull_secret` and is not in `manifests`.
    """
    attacher = _PullSecretAttacher(manifests, environment, pull_secret)
    uses_discovery = ImagePolicy(environment.contents, environment.lock).uses_discovery
    for key, manifest in list(manifests.items()):
        pulls_from_mirror = mirrored_paths[key] or _runs_knative_images(key, manifest)
        mirror_secret = pull_secret if pulls_from_mirror else None
        if key.group_kind == RUNTIME_COMPONENT:
            attacher.attach_to_component(key, mirror_secret)
        elif mirror_secret and key.namespace:
            attacher.attach_to_pods(key, mirror_secret)
        if pull_secret and uses_discovery and _may_have_third_party_operator(key):
            attacher.attach_to_operator_pods(key, mirrored_paths[key], pull_secret)
    if pull_secret:
        for namespace in namespaces:
            attacher.attach_to_service_account(namespace, "default", [pull_secret])
    return sorted(attacher.unmanaged_service_accounts)


def list_component_pull_secrets(component_spec: KubernetesObject) -> list[str]:
    """Return the names in a RuntimeComponent's comma-separated `pullSecret`."""
    return str(component_spec.get("pullSecret", "")).replace(",", " ").split()


class _PullSecretAttacher:
    """Changes manifests in place, and collects the ServiceAccounts that must be patched in the cluster instead."""

    def __init__(
        self, manifests: dict[ObjectKey, KubernetesObject], environment: WorkloadEnvironment, pull_secret: str | None
    ) -> None:
        self._manifests = manifests
        self._environment = environment
        self._pull_secret = pull_secret
        self._schemas = index_schemas([*environment.crds, *manifests.values()])
        self.unmanaged_service_accounts: set[tuple[str, str]] = set()

    def attach_to_service_account(self, namespace: str, name: str, secret_names: Sequence[str]) -> None:
        service_account = self._manifests.get(ObjectKey(*SERVICE_ACCOUNT, namespace, name))
        if service_account is not None:
            _append_pull_secrets(service_account, secret_names)
        elif self._pull_secret in secret_names:
            self.unmanaged_service_accounts.add((namespace, name))

    def attach_to_pods(self, key: ObjectKey, mirror_secret: str) -> None:
        manifest = self._manifests[key]
        pod_specs = [pod_spec for _, pod_spec in find_pod_specs(manifest)]
        # A kind without a pod spec, such as an event source, names its service account directly in `spec`.
        for pod_spec in pod_specs or [get_mapping(manifest, "spec")]:
            self._attach_to_pod_spec(key.namespace, pod_spec, mirror_secret)

    def attach_to_operator_pods(self, key: ObjectKey, image_paths: Sequence[FieldPath], mirror_secret: str) -> None:
        """Attach `mirror_secret` to the pods that another operator creates for the custom resource `key`."""
        manifest = self._manifests[key]
        schema = self._schemas.get((manifest["apiVersion"], key.kind), {})
        for image_path in image_paths:
            set_pull_secret_field(manifest, image_path, schema, mirror_secret)
            for length in range(len(image_path) if key.namespace else 0):
                if account_name := get_service_account_name(get_mapping(manifest, *image_path[:length])):
                    self.attach_to_service_account(key.namespace, account_name, [mirror_secret])
        for component_spec in list_component_specs(manifest):
            self._attach_to_pod_spec(key.namespace, component_spec, mirror_secret)

    def _attach_to_pod_spec(self, namespace: str, pod_spec: KubernetesObject, mirror_secret: str) -> None:
        pod_secrets = pod_spec.get("imagePullSecrets")
        if isinstance(pod_secrets, list) and pod_secrets:  # A pod's list overrides that of its service account.
            append_pull_secret(pod_secrets, mirror_secret)
        else:
            self.attach_to_service_account(namespace, get_service_account_name(pod_spec) or "default", [mirror_secret])

    def attach_to_component(self, key: ObjectKey, mirror_secret: str | None) -> None:
        spec = get_mapping(self._manifests[key], "spec")
        user_secrets = list_component_pull_secrets(spec)
        if service_account_name := get_service_account_name(spec):  # The operator then ignores `pullSecret`.
            secret_names = [*user_secrets, mirror_secret] if mirror_secret else user_secrets
            self.attach_to_service_account(key.namespace, service_account_name, secret_names)
        elif mirror_secret and mirror_secret not in user_secrets:
            self._attach_to_operator_service_account(key, user_secrets, mirror_secret)

    def _attach_to_operator_service_account(self, key: ObjectKey, user_secrets: list[str], mirror_secret: str) -> None:
        """Attach the secrets to the ServiceAccount that the operator manages, which has the component's name."""
        account_key = ObjectKey(*SERVICE_ACCOUNT, key.namespace, key.name)
        # Before 1.0, the operator takes one name, and writes it over the first entry of `imagePullSecrets`.
        exceeds_legacy_limit = self._environment.has_legacy_rco and bool(user_secrets)
        if account_key not in self._manifests and not exceeds_legacy_limit:
            self._manifests[key]["spec"]["pullSecret"] = ",".join([*user_secrets, mirror_secret])
            return
        empty_service_account = create_object("v1", "ServiceAccount", key.name, key.namespace)
        service_account = self._manifests.setdefault(account_key, empty_service_account)
        user_entries = [{"name": name} for name in user_secrets]
        other_entries = [entry for entry in service_account.get("imagePullSecrets", []) if entry not in user_entries]
        service_account["imagePullSecrets"] = user_entries + other_entries
        _append_pull_secrets(service_account, [mirror_secret])


def _may_have_third_party_operator(key: ObjectKey) -> bool:
    return not (is_built_in_group(key.group) or key.group == SERVING_GROUP or key.group_kind == RUNTIME_COMPONENT)


def _runs_knative_images(key: ObjectKey, manifest: KubernetesObject) -> bool:
    """Return whether the object's pods run queue-proxy or an adapter, which always come from the mirror."""
    if key.group_kind == RUNTIME_COMPONENT:
        return bool(get_field(manifest, "spec", "createKnativeService"))
    if key.group == SERVING_GROUP:
        return key.kind in ("Service", "Configuration")
    return is_eventing_group(key.group) and key.kind not in _EVENTING_KINDS_WITHOUT_PODS


def _append_pull_secrets(pod_spec_or_account: KubernetesObject, secret_names: Sequence[str]) -> None:
    for name in secret_names:
        append_pull_secret(pod_spec_or_account.setdefault("imagePullSecrets", []), name)
