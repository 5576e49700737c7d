"""Computes the namespaces of a stack, and the pull secret in each namespace that runs pods."""

from dataclasses import replace

from sealift.knative.specs import EVENTING_NAMESPACE, OPERATOR_NAMESPACE, SERVING_NAMESPACE
from sealift.kubernetes.objects import ObjectKey, create_object
from sealift.plan.model import Plan, PullSecretPlan
from sealift.workloads.renderer import RenderedWorkloads


def plan_pull_secrets(plan: Plan, workloads: RenderedWorkloads) -> PullSecretPlan:
    """Return the namespaces, pull secrets and service accounts for `workloads` and the other steps of `plan`."""
    workload_namespaces = {manifest["metadata"]["name"]: manifest for manifest in workloads.namespaces}
    pod_namespaces = sorted({*workload_namespaces, *plan.site.pull_secrets.namespaces, *_get_platform_namespaces(plan)})
    all_namespaces = sorted({*pod_namespaces, *_get_auxiliary_namespaces(plan)})
    access = PullSecretPlan(
        namespaces=[workload_namespaces.get(name) or create_object("v1", "Namespace", name) for name in all_namespaces],
        default_account_manifests=_list_default_accounts(plan),
    )
    secret_name = plan.pull_secret_name
    if not secret_name:
        return access
    access = replace(access, secret_name=secret_name, service_accounts=workloads.service_accounts)
    if plan.site.pull_secrets.existing:
        external_secrets = [create_object("v1", "Secret", secret_name, namespace) for namespace in pod_namespaces]
        return replace(access, external_secrets=external_secrets)
    secrets = [plan.registry.build_pull_secret(secret_name, namespace) for namespace in pod_namespaces]
    return replace(access, secrets=secrets)


def _get_platform_namespaces(plan: Plan) -> set[str]:
    """Return the namespaces in which Knative and the operators run pods."""
    namespaces = {ObjectKey.from_object(installation.resource).namespace for installation in plan.knative_installations}
    if plan.operator:
        namespaces.add(OPERATOR_NAMESPACE)
    if plan.rco and plan.rco_namespace:
        namespaces.add(plan.rco_namespace)
    return namespaces


def _get_auxiliary_namespaces(plan: Plan) -> set[str]:
    """Return the namespaces that must exist for other objects than pods, whether or not pods run there too."""
    namespaces = {ObjectKey.from_object(manifest).namespace for wave in plan.rco for manifest in wave}
    namespaces.discard("")
    if plan.is_hub:
        # The spokes' resources go there, even if the hub itself runs no Knative.
        namespaces |= {SERVING_NAMESPACE, EVENTING_NAMESPACE}
    return namespaces


def _list_default_accounts(plan: Plan) -> list[tuple[str, str]]:
    keys = [ObjectKey.from_object(manifest) for manifest in (*plan.prerequisite_objects, *plan.workload_objects)]
    return [(key.namespace, key.name) for key in keys if key.kind == "ServiceAccount" and key.name == "default"]
