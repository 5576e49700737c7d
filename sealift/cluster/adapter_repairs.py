"""Pull secrets for the adapters of Eventing's Redis source and sink.

Their controller creates a ServiceAccount for each object, and neither kind has a field for a pull secret. The source's
ServiceAccount has the source's UID in its name, so no manifest can define it.
"""

from collections.abc import Iterable, Iterator

from sealift.cluster.repairs import Repair, apply_repairs, plan_conditional_patch
from sealift.cluster.service_accounts import get_pull_secret_names
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.kubernetes.kinds import get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, get_condition, is_terminating

_ADAPTER_OWNER_KINDS = {("sources.knative.dev", "RedisStreamSource"), ("sinks.knative.dev", "RedisStreamSink")}
_OPENSHIFT_SECRET_PREFIX = "default-dockercfg-"  # OpenShift generates such a Secret for each ServiceAccount.


def repair_adapters(manifests: Iterable[KubernetesObject], snapshot: ClusterSnapshot) -> list[Finding]:
    """Give each adapter of `manifests` the pull secrets of its namespace's `default` ServiceAccount.

    Returns a finding for each write, and for each object that its controller has not reconciled yet.
    """
    findings = []
    for manifest in manifests:
        owner = snapshot.get_live_object(manifest) if get_group_kind(manifest) in _ADAPTER_OWNER_KINDS else None
        if not owner:
            continue
        location = str(ObjectKey.from_object(owner))
        repairs = list(_plan_adapter_repairs(owner, snapshot))
        apply_repairs(repairs)
        findings += [Finding(location, repair.description, code=repair.code) for repair in repairs]
        if not get_condition(owner, "Ready"):
            hint = "Check the pods in knative-eventing."
            findings.append(Finding(location, "the controller has not set a status", hint, code="adapter-not-created"))
    return findings


def _plan_adapter_repairs(owner: KubernetesObject, snapshot: ClusterSnapshot) -> Iterator[Repair]:
    namespace = owner["metadata"]["namespace"]
    default_names = get_pull_secret_names(snapshot.get_object("v1", "ServiceAccount", namespace, "default"))
    secret_names = [name for name in default_names if not name.startswith(_OPENSHIFT_SECRET_PREFIX)]
    for service_account in snapshot.list_owned_objects(owner, "v1", "ServiceAccount"):
        attached_names = get_pull_secret_names(service_account)
        if missing_names := [name for name in secret_names if name not in attached_names]:
            yield _plan_attachment(service_account, [*attached_names, *missing_names], snapshot)
            continue
        for pod in snapshot.iter_objects("v1", "Pod", namespace):
            if _is_pending_without_secrets(pod, service_account["metadata"]["name"], secret_names):
                yield _plan_pod_deletion(pod, snapshot)


def _is_pending_without_secrets(pod: KubernetesObject, service_account_name: str, secret_names: list[str]) -> bool:
    """A pod receives the pull secrets of its ServiceAccount only when it is created."""
    return (
        pod["spec"].get("serviceAccountName") == service_account_name
        and get_field(pod, "status", "phase") == "Pending"
        and not is_terminating(pod)
        and not set(secret_names) <= set(get_pull_secret_names(pod["spec"]))
    )


def _plan_attachment(service_account: KubernetesObject, secret_names: list[str], snapshot: ClusterSnapshot) -> Repair:
    description = f"set the pull secrets of {ObjectKey.from_object(service_account)} to {', '.join(secret_names)}"
    fields = {"imagePullSecrets": [{"name": name} for name in secret_names]}
    return plan_conditional_patch(
        service_account, fields, snapshot, code="adapter-pull-secret-attached", description=description
    )


def _plan_pod_deletion(pod: KubernetesObject, snapshot: ClusterSnapshot) -> Repair:
    return Repair(
        code="adapter-pod-deleted",
        description=f"deleted the pending {ObjectKey.from_object(pod)}, so that it is recreated with the pull secret",
        client=snapshot.client,
        method="DELETE",
        target=pod,
        body={"preconditions": {"uid": pod["metadata"]["uid"]}},
    )
