"""The objects of a Knative installation that no workload may define, each with the setting that changes it."""

from sealift.knative.inventory import load_inventory
from sealift.knative.operator_chart import OPERATOR_CHART_NAME, OperatorChart
from sealift.knative.specs import CA_CONFIG_MAP_NAME, OPERATOR_NAMESPACE, SERVING_NAMESPACE
from sealift.kubernetes.objects import ObjectKey
from sealift.kubernetes.reservation import Reservation
from sealift.lockfile.model import Lock, LockStep
from sealift.lockfile.vendor import CLUSTER_PROFILE_CRD_FILE, VendorDirectory

# The field of KnativeServing's and KnativeEventing's `spec` that overrides objects of each kind.
_OVERRIDE_FIELDS = {
    "Deployment": "workloads",
    "StatefulSet": "workloads",
    "HorizontalPodAutoscaler": "workloads",
    "Service": "services",
    "PodDisruptionBudget": "podDisruptionBudgets",
}


def list_knative_reservations(lock: Lock, vendor: VendorDirectory) -> dict[ObjectKey, Reservation]:
    """Return the objects that the operator's chart, the operator and sealift write for the locked Knative."""
    if not lock.request.operator:
        return {}
    reservations = {
        key: Reservation("the Knative Operator", _format_override_hint(key, step))
        for key, step in load_inventory(lock, vendor).items()
    }
    for key in _list_chart_object_keys(vendor):
        hint = "Set `knative.operator.values` in contents.yaml, and remove the manifest."
        reservations[key] = Reservation("the Knative Operator's Helm release", hint)
    for crd in vendor.read_objects(CLUSTER_PROFILE_CRD_FILE):
        hint = "Remove the manifest, and set `sources.clusterInventory` in contents.yaml for another version."
        reservations[ObjectKey.from_object(crd)] = Reservation("sealift", hint)
    if lock.request.serving:
        hint = "Set `sealift:registry.caFile`, and remove the manifest."
        reservations[ObjectKey("", "ConfigMap", SERVING_NAMESPACE, CA_CONFIG_MAP_NAME)] = Reservation("sealift", hint)
    return reservations


def _list_chart_object_keys(vendor: VendorDirectory) -> list[ObjectKey]:
    keys = []
    for file_name in vendor.checksums:
        if file_name.startswith(f"{OPERATOR_CHART_NAME}-") and file_name.endswith(".tgz"):
            chart = OperatorChart.from_archive(vendor.read_file(file_name), file_name)
            keys += chart.list_object_keys(OPERATOR_NAMESPACE)
    return keys


def _format_override_hint(key: ObjectKey, step: LockStep) -> str:
    if key.kind == "ConfigMap":
        return f"Move its `data` to `knative.{step}.spec.config.{key.name}` in contents.yaml, and remove the manifest."
    if field := _OVERRIDE_FIELDS.get(key.kind):
        return f"Override it with `knative.{step}.spec.{field}` in contents.yaml, and remove the manifest."
    return f"Remove or rename the manifest. Configure the component with `knative.{step}.spec` in contents.yaml."
