"""Computes the objects of the Knative Operator, Serving, Eventing and the Runtime Component Operator."""

from functools import partial

from sealift.config.contents import Knative
from sealift.core.fields import merge_mappings
from sealift.knative.data_planes import build_certificate_delegations
from sealift.knative.hardening import add_disruption_budgets, add_seccomp_profiles, preserve_namespace_labels
from sealift.knative.openshift_serverless import convert_to_serverless_spec
from sealift.knative.specs import (
    CA_CONFIG_MAP_NAME,
    EVENTING_NAMESPACE,
    OPERATOR_API_VERSION,
    OPERATOR_NAMESPACE,
    SERVING_NAMESPACE,
    STACK_ANNOTATION,
    build_eventing_spec,
    build_operator_values,
    build_serving_spec,
)
from sealift.kubernetes.image_fields import canonicalize_image
from sealift.kubernetes.objects import KubernetesObject, create_object
from sealift.lockfile.model import Lock, LockStep
from sealift.lockfile.vendor import CLUSTER_PROFILE_CRD_FILE
from sealift.mirror.private_registry import PrivateRegistry
from sealift.plan.model import HelmRelease, KnativeInstallation, Plan
from sealift.project.contents_directory import ContentsDirectory
from sealift.project.knative_images import redirect_knative_images
from sealift.project.validation import read_rco_files
from sealift.rco.manifests import build_rco_waves
from sealift.workloads.image_policy import ImagePolicy, ImageRedirector


def get_image_address(directory: ContentsDirectory, registry: PrivateRegistry, image: str) -> str:
    """Return the address by which cluster objects refer to `image`, which must be locked or `internal`."""
    if ImagePolicy(directory.contents, directory.lock).is_internal(image):
        return image
    return registry.get_image_address(directory.lock.pins[canonicalize_image(image)])


def create_image_redirector(directory: ContentsDirectory, registry: PrivateRegistry) -> ImageRedirector:
    """Return the mapping from the images in the user's files to their addresses in `registry`."""
    get_address = partial(get_image_address, directory, registry)
    return ImageRedirector(ImagePolicy(directory.contents, directory.lock), get_address, registry.url)


def plan_operator(directory: ContentsDirectory, plan: Plan) -> HelmRelease | None:
    """Return the Knative Operator's release, or None if the stack does not install it."""
    knative = directory.contents.knative
    if not knative or not knative.operator.install or plan.site.hub:
        return None
    knative = _redirect_images(knative, directory, plan)
    vendor = directory.vendor
    vendor.read_file(vendor.chart_file_name)  # Verifies the checksum, which Helm would not do.
    get_address = partial(get_image_address, directory, plan.registry)
    values = build_operator_values(knative, directory.lock, plan.registry, plan.pull_secret_name, get_address)
    return HelmRelease(
        version=knative.version,
        chart=f"./stacks/{directory.name}/vendor/{vendor.chart_file_name}",
        values=add_seccomp_profiles(values, knative, directory.lock),
        crds=vendor.read_objects(CLUSTER_PROFILE_CRD_FILE),
    )


def plan_serving(
    directory: ContentsDirectory, plan: Plan, ingress_secrets: list[KubernetesObject]
) -> KnativeInstallation | None:
    """Return Serving, preceded by the registry's CA and `ingress_secrets`, or None if Serving is disabled."""
    knative = directory.contents.knative
    if not (knative and knative.serving):
        return None
    knative = _redirect_images(knative, directory, plan)
    spec = build_serving_spec(
        knative, directory.lock, plan.registry, plan.pull_secret_name, plan.site.ingress, plan.site.timeouts.workloads
    )
    spec = _adapt_spec_to_operator(spec, "serving", knative, directory.lock)
    supporting_objects = []
    if plan.registry.ca and knative.operator.distribution == "upstream":
        ca_data = {"ca.crt": plan.registry.ca}
        supporting_objects.append(create_object("v1", "ConfigMap", CA_CONFIG_MAP_NAME, SERVING_NAMESPACE, data=ca_data))
    supporting_objects += ingress_secrets
    supporting_objects += build_certificate_delegations(plan.ingress, plan.site.ingress)
    resource = _create_knative_resource(plan, "KnativeServing", SERVING_NAMESPACE, spec)
    return KnativeInstallation(resource=resource, supporting_objects=supporting_objects)


def plan_eventing(directory: ContentsDirectory, plan: Plan) -> KnativeInstallation | None:
    """Return Eventing, or None if it is disabled."""
    knative = directory.contents.knative
    if not (knative and knative.eventing):
        return None
    knative = _redirect_images(knative, directory, plan)
    spec = build_eventing_spec(knative, directory.lock, plan.registry, plan.pull_secret_name)
    spec = _adapt_spec_to_operator(spec, "eventing", knative, directory.lock)
    return KnativeInstallation(resource=_create_knative_resource(plan, "KnativeEventing", EVENTING_NAMESPACE, spec))


def plan_rco(directory: ContentsDirectory, plan: Plan) -> list[list[KubernetesObject]]:
    """Return the waves of the Runtime Component Operator, or none if the stack does not install it."""
    if not (directory.rco and directory.rco.install):
        return []
    files = read_rco_files(directory.vendor)
    get_address = partial(get_image_address, directory, plan.registry)
    return build_rco_waves(files, directory.rco, get_image_address=get_address, pull_secret=plan.pull_secret_name)


def _redirect_images(knative: Knative, directory: ContentsDirectory, plan: Plan) -> Knative:
    return redirect_knative_images(knative, create_image_redirector(directory, plan.registry), plan.pull_secret_name)


def _adapt_spec_to_operator(spec: KubernetesObject, step: LockStep, knative: Knative, lock: Lock) -> KubernetesObject:
    if knative.operator.distribution == "openshift-serverless":
        return convert_to_serverless_spec(spec)
    spec = add_disruption_budgets(spec, step, knative, lock)
    return preserve_namespace_labels(spec, step, lock)


def _create_knative_resource(plan: Plan, kind: str, namespace: str, spec: KubernetesObject) -> KubernetesObject:
    if not plan.site.hub:
        return create_object(OPERATOR_API_VERSION, kind, namespace, namespace, spec=spec)
    # Operators up to 1.23 install into the namespace that the resource has on the hub. All spokes therefore share
    # the standard namespace, and the name tells them apart.
    profile = plan.site.hub.cluster_profile
    name = profile.name if profile.namespace == OPERATOR_NAMESPACE else f"{profile.namespace}-{profile.name}"
    remote_spec = spec | {"clusterProfileRef": profile.model_dump()}
    resource = create_object(OPERATOR_API_VERSION, kind, name, namespace, spec=remote_spec)
    return merge_mappings(resource, {"metadata": {"annotations": {STACK_ANNOTATION: plan.stack_name}}})
