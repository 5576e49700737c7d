"""Objects that sealift or an operator writes. A workload with the same key would overwrite them."""

from collections.abc import Iterator

from sealift.config.contents import Knative
from sealift.core.fields import get_field
from sealift.kubernetes.kinds import CONFIG_MAP, KNATIVE_OPERATOR_GROUP, KNATIVE_SERVICE, SECRET, SERVICE, SERVING_GROUP
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.reservation import Reservation
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.context import RuleContext
lazy from sealift.config.site import PULL_SECRET_NAME

_CLUSTER_CLAIM_KEY = ObjectKey(*CONFIG_MAP, "kube-system", "sealift")
_RELEASE_RECORD_PREFIX = "sh.helm.release.v1.knative-operator."
_KNATIVE_SERVICE_CHILD_KINDS = (SERVICE, (SERVING_GROUP, "Configuration"), (SERVING_GROUP, "Route"))


def check_reserved_key(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Yield a violation if sealift or an operator writes the object that `manifest` defines."""
    key = ObjectKey.from_object(manifest)
    reservation = context.environment.reservations.get(key) or _find_static_reservation(manifest, context)
    if reservation:
        message = f"{key} conflicts with an object that {reservation.owner} writes"
        yield Violation(("metadata", "name"), message, reservation.hint, "reserved-object")


def _find_static_reservation(manifest: KubernetesObject, context: RuleContext) -> Reservation | None:
    """Return the reservation of an object that is reserved whichever releases are locked."""
    key = ObjectKey.from_object(manifest)
    knative = context.environment.contents.knative
    if key == _CLUSTER_CLAIM_KEY:
        return Reservation("sealift", "Rename the ConfigMap: sealift records the cluster's stack in it.")
    if key.group_kind == SECRET and key.name == PULL_SECRET_NAME:
        hint = "Set `sealift:registry.username` and `password`, or rename it and set `sealift:pullSecrets.existing`."
        return Reservation("sealift", hint)
    is_release_record = key.group_kind == SECRET and key.name.startswith(_RELEASE_RECORD_PREFIX)
    if knative and is_release_record and key.namespace == "knative-operator":
        return Reservation("Helm", "Set `knative.operator.values` in contents.yaml, and remove the manifest.")
    if knative and key.group == KNATIVE_OPERATOR_GROUP:
        return _find_installation_reservation(manifest, knative)
    parent_key = ObjectKey(*KNATIVE_SERVICE, key.namespace, key.name)
    if key.group_kind in _KNATIVE_SERVICE_CHILD_KINDS and parent_key in context.manifests:
        return Reservation("Knative Serving", f"Rename the {key.kind} or the Knative Service {key.namespaced_name}.")
    return None


def _find_installation_reservation(manifest: KubernetesObject, knative: Knative) -> Reservation | None:
    """Reserve a KnativeServing or KnativeEventing: a cluster has only one installation of each component."""
    key = ObjectKey.from_object(manifest)
    if key.kind == "KnativeServing" and knative.serving:
        step = "serving"
    elif key.kind == "KnativeEventing" and knative.eventing:
        step = "eventing"
    else:
        return None
    has_managed_key = key.namespace == key.name == f"knative-{step}"
    targets_spoke = get_field(manifest, "spec", "clusterProfileRef")
    if targets_spoke and not has_managed_key:
        return None
    return Reservation(
        "sealift", f"Move its `spec` to `knative.{step}.spec` in contents.yaml, and remove the manifest."
    )
