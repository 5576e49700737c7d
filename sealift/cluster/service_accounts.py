"""Pull secret references in ServiceAccounts."""

from sealift.cluster.client import FIELD_MANAGER, ClusterClient
from sealift.cluster.field_managers import MAX_PATCH_ATTEMPTS, get_sealift_entry, is_field_owned, patch_object
from sealift.cluster.snapshot import is_managed_by_sealift
from sealift.config.site import PULL_SECRET_NAME
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object

ATTACHED_ANNOTATION = "sealift/attached-pull-secrets"


def get_pull_secret_names(service_account: KubernetesObject | None) -> list[str]:
    """Return the names in `imagePullSecrets`."""
    return [entry.get("name") for entry in get_field(service_account, "imagePullSecrets", default=[])]


def attach_pull_secret(client: ClusterClient, namespaced_name: str, secret_name: str) -> None:
    """Add `secret_name` to the ServiceAccount `namespaced_name`. An existing entry is not recorded as sealift's."""
    reference = _create_reference(namespaced_name)

    def build_patch(service_account: KubernetesObject) -> KubernetesObject | None:
        if secret_name in get_pull_secret_names(service_account):
            return None
        entries = [*get_field(service_account, "imagePullSecrets", default=[]), {"name": secret_name}]
        attached_names = _get_attached_names(service_account) | {secret_name}
        return {"metadata": _build_metadata(attached_names), "imagePullSecrets": entries}

    manifest = reference | {
        "metadata": reference["metadata"] | _build_metadata({secret_name}),
        "imagePullSecrets": [{"name": secret_name}],
    }
    for _attempt in range(MAX_PATCH_ATTEMPTS):
        # Kubernetes creates `default` shortly after the namespace, so either request can lose the race.
        if patch_object(client, reference, build_patch) or client.request_object("POST", reference, manifest):
            return
    message = f"cannot attach the pull secret {secret_name}: the ServiceAccount does not exist and cannot be created"
    hint = "Run `pulumi up --refresh` to restore the namespace."
    raise SealiftError(ObjectKey.from_object(reference), message, hint, code="service-account-unavailable")


def detach_pull_secret(client: ClusterClient, namespaced_name: str, secret_name: str) -> None:
    """Remove `secret_name` from the ServiceAccount `namespaced_name`, if sealift attached it."""

    def build_patch(service_account: KubernetesObject) -> KubernetesObject | None:
        attached_names = _get_attached_names(service_account)
        if secret_name not in attached_names:
            return None
        patch: KubernetesObject = {"metadata": _build_metadata(attached_names - {secret_name})}
        # If a manifest has taken the list over in this update, the entry is now the manifest's.
        if not is_field_owned(get_sealift_entry(service_account, "Apply"), "imagePullSecrets"):
            entries = get_field(service_account, "imagePullSecrets", default=[])
            remaining_entries = [entry for entry in entries if entry.get("name") != secret_name]
            patch["imagePullSecrets"] = remaining_entries or None
        return patch

    patch_object(client, _create_reference(namespaced_name), build_patch)


def record_legacy_attachment(client: ClusterClient, namespaced_name: str, secret_name: str) -> None:
    """Record `secret_name` as attached if sealift 0.1.0, which kept no record, attached it.

    That release wrote the list only to change it, so it attached the secret if it was the list's last writer.
    After another client's write, or without `managedFields` (as on most `default` ServiceAccounts), only a reference
    to the Secret that sealift itself created counts.
    """
    reference = _create_reference(namespaced_name)
    namespace = reference["metadata"]["namespace"]
    secret = client.request_object("GET", create_object("v1", "Secret", PULL_SECRET_NAME, namespace))
    is_managed_secret = secret_name == PULL_SECRET_NAME and bool(secret and is_managed_by_sealift(secret))

    def build_patch(service_account: KubernetesObject) -> KubernetesObject | None:
        if _get_attached_names(service_account) or secret_name not in get_pull_secret_names(service_account):
            return None
        is_last_writer = is_field_owned(get_sealift_entry(service_account, "Update"), "imagePullSecrets")
        return {"metadata": _build_metadata({secret_name})} if is_last_writer or is_managed_secret else None

    patch_object(client, reference, build_patch)


def remove_manifest_fields(client: ClusterClient, namespaced_name: str) -> None:
    """Remove from the ServiceAccount `namespaced_name` each field that only sealift's manifest has set."""
    reference = _create_reference(namespaced_name)
    service_account = client.request_object("GET", reference)
    if not (service_account and is_managed_by_sealift(service_account)):
        return
    key = ObjectKey.from_object(reference)
    path = client.get_resource_path("v1", key.kind, key.namespace, key.name)
    # A server-side apply without fields removes all fields that only its manager owns.
    apply_path = f"{path}?fieldManager={FIELD_MANAGER}"
    client.request("PATCH", apply_path, reference, content_type="application/apply-patch+yaml")


def has_unmanaged_content(
    service_account: KubernetesObject, manifest: KubernetesObject, pull_secret: str | None
) -> bool:
    """Return whether the live `service_account` has content from another client, which `manifest` could overwrite.

    Content from sealift, and what Kubernetes and OpenShift generate for every ServiceAccount, does not count.
    """
    metadata = service_account["metadata"]
    metadata_keys = {*metadata.get("labels", {}), *metadata.get("annotations", {})} - {ATTACHED_ANNOTATION}
    if any(not key.startswith("openshift.io/") for key in metadata_keys):
        return True
    if "automountServiceAccountToken" in service_account:
        return True
    secret_names = {entry.get("name") for entry in get_field(service_account, "secrets", default=[])}
    secret_names |= set(get_pull_secret_names(service_account))
    secret_names -= {pull_secret, *_get_attached_names(service_account), *get_pull_secret_names(manifest)}
    generated_prefixes = (f"{metadata['name']}-token-", f"{metadata['name']}-dockercfg-")
    return any(name and not name.startswith(generated_prefixes) for name in secret_names)


def _create_reference(namespaced_name: str) -> KubernetesObject:
    namespace, _, name = namespaced_name.partition("/")
    return create_object("v1", "ServiceAccount", name, namespace)


def _get_attached_names(service_account: KubernetesObject) -> set[str]:
    annotation = get_field(service_account, "metadata", "annotations", ATTACHED_ANNOTATION, default="")
    return set(filter(None, annotation.split(",")))


def _build_metadata(attached_names: set[str]) -> KubernetesObject:
    return {"annotations": {ATTACHED_ANNOTATION: ",".join(sorted(attached_names)) or None}}
