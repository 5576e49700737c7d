"""Validates a stack as a whole and computes its plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from sealift.core.errors import Finding, raise_if_findings
from sealift.fleet import Contract
from sealift.knative.config_validation import validate_ingress_config
from sealift.knative.inventory import load_pod_security_fields
from sealift.knative.specs import SERVING_NAMESPACE
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.oci import Reference
from sealift.plan.contract import build_contract, group_images, resolve_private_registry
from sealift.plan.groups import split_into_groups
from sealift.plan.model import Plan
from sealift.plan.platform_steps import (
    create_image_redirector,
    get_image_address,
    plan_eventing,
    plan_operator,
    plan_rco,
    plan_serving,
)
from sealift.plan.pull_secrets import plan_pull_secrets
from sealift.plan.stack_references import check_referenced_stacks, read_contracts_from_files
from sealift.project.image_sources import ImageSources
from sealift.project.lock_request import check_lock_freshness
from sealift.project.stack import Stack
from sealift.project.validation import build_workload_environment, validate_knative
from sealift.workloads.group_order import check_group_order
from sealift.workloads.groups import ManifestGroup, list_documents
from sealift.workloads.renderer import RenderedWorkloads, render_workloads
from sealift.workloads.scopes import Scopes, apply_scope
from sealift.workloads.validation import validate_workloads


def build_plan(stack: Stack, contracts: Mapping[str, Contract]) -> Plan:
    """Return the plan of `stack`. `contracts` has the known contracts of the stacks in `list_stack_references`.

    Raises:
        SealiftError: A lock is stale, or the site, the contents or a workload is invalid.
    """
    raise_if_findings(*check_lock_freshness(directory, directory.lock) for directory in stack.contents_directories)
    plan = _create_plan_without_steps(stack, contracts)
    raise_if_findings(_validate_stack(stack, plan, contracts))
    if stack.site.mirror_only:
        return plan
    return _add_steps(stack, plan, scopes={})


def build_plan_from_files(stack: Stack) -> Plan:
    """Return the plan of `stack` without Pulumi's state. The contracts of other stacks are derived from their files."""
    return build_plan(stack, read_contracts_from_files(stack))


def rebuild_with_scopes(plan: Plan, scopes: Scopes) -> Plan:
    """Return `plan` with its steps computed again. `scopes` overrides the scope that is assumed for a kind."""
    return _add_steps(plan.stack, plan, scopes)


def _create_plan_without_steps(stack: Stack, contracts: Mapping[str, Contract]) -> Plan:
    directory = stack.contents_directory
    request = directory.lock.request
    knative = directory.contents.knative
    registry = resolve_private_registry(stack, contracts)
    contract = build_contract(stack, registry)
    return Plan(
        stack=stack,
        stack_name=stack.name,
        site=stack.site,
        site_document=stack.document,
        contents_document=directory.document,
        lock=directory.lock,
        resolve_path=stack.resolve_path,
        registry=registry,
        images=group_images(stack),
        image_sources=[ImageSources.from_directory(directory) for directory in stack.contents_directories],
        platforms=request.platforms,
        contract=contract,
        hub=contracts.get(stack.site.hub.stack) if stack.site.hub else None,
        is_hub=contract.knative.hub,
        ingress=request.ingress,
        preset=knative.preset if knative else None,
        supported_versions=contract.knative.carries,
    )


def _validate_stack(stack: Stack, plan: Plan, contracts: Mapping[str, Contract]) -> Iterator[Finding]:
    yield from plan.registry.mirror.find_collisions(Reference.parse(pin.source) for pin in plan.pins)
    if stack.site.mirror_only:
        return
    directory = stack.contents_directory
    yield from validate_knative(directory, directory.lock, directory.vendor)
    if plan.ingress:
        yield from validate_ingress_config(stack.document, plan.ingress, stack.site.ingress)
    yield from check_referenced_stacks(stack, plan.registry, contracts)
    # Manifests that are written on the air-gapped host can only use images that the bundle includes.
    redirector = create_image_redirector(directory, plan.registry)
    yield from stack.check_site_images(redirector)


def _add_steps(stack: Stack, plan: Plan, scopes: Scopes) -> Plan:
    directory = stack.contents_directory
    groups = [_apply_scopes(group, scopes) for group in stack.groups]
    all_manifests = _render_groups(stack, plan, groups)
    planned_groups, workloads = split_into_groups(groups, all_manifests)
    ingress_secrets: list[KubernetesObject] = []
    if directory.lock.request.serving:
        workloads, ingress_secrets = _extract_ingress_secrets(workloads)
    rco = directory.rco
    plan = replace(
        plan,
        rco_version=rco.version if rco and rco.install else None,
        rco_namespace=rco.namespace if rco else None,
        workload_documents=stack.documents,
        knative_pods=load_pod_security_fields(directory.vendor),
        prerequisites=[group for group in planned_groups if group.stage == "prerequisites"],
        operator=plan_operator(directory, plan),
        serving=plan_serving(directory, plan, ingress_secrets),
        eventing=plan_eventing(directory, plan),
        rco=plan_rco(directory, plan),
        workload_charts=[group for group in planned_groups if group.stage == "workloads"],
        workloads=workloads,
    )
    return replace(plan, access=plan_pull_secrets(plan, workloads))


def _apply_scopes(group: ManifestGroup, scopes: Scopes) -> ManifestGroup:
    namespace = group.chart.namespace if group.chart else "default"
    return group.map_documents(partial(apply_scope, scopes=scopes, default_namespace=namespace))


def _render_groups(stack: Stack, plan: Plan, groups: list[ManifestGroup]) -> RenderedWorkloads:
    """Render all `groups` at once, because one can have the CRD or the ServiceAccount that another needs."""
    directory = stack.contents_directory
    environment = build_workload_environment(directory, directory.lock, directory.vendor)
    documents = list_documents(groups)
    raise_if_findings([*validate_workloads(documents, environment), *check_group_order(groups)])
    workloads = render_workloads(
        documents,
        environment,
        get_image_address=partial(get_image_address, directory, plan.registry),
        mirror_url=plan.registry.url,
        pull_secret=plan.pull_secret_name,
        secrets=plan.site.secrets,
        pull_secret_namespaces=plan.site.pull_secrets.namespaces,
    )
    raise_if_findings(_check_builds_can_be_pushed(plan, workloads))
    return workloads


def _check_builds_can_be_pushed(plan: Plan, workloads: RenderedWorkloads) -> Iterator[Finding]:
    if not plan.site.registry.mirrored_by:
        return
    for build in workloads.builds:
        yield Finding(
            plan.format_site_location("registry", "mirroredBy"),
            f"stack {plan.stack_name} pushes no images, so it cannot build {build.dockerfile}",
            "Build the image on the connected host and name it in the manifest, or give the stack its own registry.",
            code="build-without-registry",
        )


def _extract_ingress_secrets(workloads: RenderedWorkloads) -> tuple[RenderedWorkloads, list[KubernetesObject]]:
    """Return `workloads` without the Secrets in Serving's namespace, and those Secrets.

    They are for the ingress, which does not start without its certificate, so they must precede Serving.
    """
    ingress_secrets = [manifest for wave in workloads.waves for manifest in wave if _is_ingress_secret(manifest)]
    waves = [[manifest for manifest in wave if not _is_ingress_secret(manifest)] for wave in workloads.waves]
    return replace(workloads, waves=waves), ingress_secrets


def _is_ingress_secret(manifest: KubernetesObject) -> bool:
    key = ObjectKey.from_object(manifest)
    return (key.group, key.kind, key.namespace) == ("", "Secret", SERVING_NAMESPACE)
