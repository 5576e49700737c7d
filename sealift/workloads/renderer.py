"""Rendering of validated manifests into the objects that are applied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pydantic import SecretStr

from sealift.core.document import Document
from sealift.core.errors import raise_if_findings
from sealift.core.fields import FieldPath
from sealift.kubernetes.image_fields import is_dockerfile_reference
from sealift.kubernetes.images.mention import Span
from sealift.kubernetes.images.scanner import apply_manifest_edits
from sealift.kubernetes.kinds import NAMESPACE, SECRET
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.workloads.defaults import apply_defaults
from sealift.workloads.dockerfile import ImageBuild, plan_image_build
from sealift.workloads.environment import WorkloadEnvironment, find_required_api_groups
from sealift.workloads.image_policy import ImagePolicy, ImageRedirector
from sealift.workloads.pull_secrets import attach_pull_secrets
from sealift.workloads.secret_references import find_undefined_secret_references, substitute_secret_references
from sealift.workloads.waves import group_into_waves


@dataclass(frozen=True)
class RenderedWorkloads:
    """The workloads of a stack, ready to apply.

    Attributes:
        namespaces: A manifest for each namespace that the workloads define or use.
        waves: All other objects. Each wave is applied after the previous one.
        service_accounts: The namespace and name of each unmanaged ServiceAccount that needs the pull secret.
        builds: The images to build from Dockerfiles.
        required_api_groups: The input of `check_required_api_groups`.
    """

    namespaces: list[KubernetesObject]
    waves: list[list[KubernetesObject]]
    service_accounts: list[tuple[str, str]]
    builds: list[ImageBuild]
    required_api_groups: list[tuple[Document, str]]


def render_workloads(
    workloads: Sequence[Document],
    environment: WorkloadEnvironment,
    *,
    get_image_address: Callable[[str], str],
    pull_secret: str | None,
    secrets: Mapping[str, SecretStr],
    pull_secret_namespaces: Sequence[str] = (),
    mirror_url: str | None = None,
) -> RenderedWorkloads:
    """Rewrite images, apply defaults, substitute secrets, attach the pull secret and order the result.

    Args:
        workloads: Documents that have passed `validate_workloads`. They are not changed.
        environment: The stack's operators.
        get_image_address: Returns the reference in the mirror for an image as a manifest names it.
        pull_secret: The name of the mirror's pull secret, or None if the mirror needs no credentials.
        secrets: The site's `sealift:secrets`.
        pull_secret_namespaces: The namespaces whose `default` ServiceAccount gets `pull_secret` in any case.
        mirror_url: The mirror's `host[:port][/prefix]`, by which manifests that already name it are recognized.

    Raises:
        SealiftError: If a Secret references a name that is not in `secrets`.
    """
    raise_if_findings([*find_undefined_secret_references(document, secrets) for document in workloads])
    policy = ImagePolicy(environment.contents, environment.lock)
    redirector = ImageRedirector(policy, cache(get_image_address), mirror_url)
    builds: dict[str, ImageBuild] = {}
    mirrored_paths: dict[ObjectKey, list[FieldPath]] = {}
    manifests: dict[ObjectKey, KubernetesObject] = {}
    for document in workloads:
        key = ObjectKey.from_object(document.data)
        manifest, mirrored_paths[key] = _redirect_images(document, redirector, builds)
        apply_defaults(manifest, environment)
        if key.group_kind == SECRET:
            substitute_secret_references(manifest, secrets)
        manifests[key] = manifest
    service_accounts = attach_pull_secrets(manifests, mirrored_paths, environment, pull_secret, pull_secret_namespaces)

    return RenderedWorkloads(
        namespaces=_list_namespaces(manifests),
        waves=group_into_waves(manifests[key] for key in sorted(manifests) if key.group_kind != NAMESPACE),
        service_accounts=service_accounts,
        builds=[builds[dockerfile] for dockerfile in sorted(builds)],
        required_api_groups=list(find_required_api_groups(workloads, environment)),
    )


def _redirect_images(
    document: Document, redirector: ImageRedirector, builds: dict[str, ImageBuild]
) -> tuple[KubernetesObject, list[FieldPath]]:
    """Return a copy of `document` that names the mirror, and the fields that do so. Add its builds to `builds`."""
    policy = redirector.policy
    edits: list[tuple[Span, str]] = []
    mirrored_paths = []
    for mention in policy.find_mentions(document.data):
        address = redirector.find_address(mention)
        if is_dockerfile_reference(mention.image):
            build = plan_image_build(document, mention.image, policy, redirector.get_address)
            address = builds.setdefault(build.dockerfile, build).placeholder
        if address:
            edits += mention.list_edits(address)
        if address or (policy.uses_discovery and redirector.names_mirror(mention.image)):
            mirrored_paths.append(mention.path)
    return apply_manifest_edits(document.data, edits), mirrored_paths


def _list_namespaces(manifests: Mapping[ObjectKey, KubernetesObject]) -> list[KubernetesObject]:
    """Return the Namespaces in `manifests`, and a generated one for each other namespace in use, sorted by name."""
    namespaces = {key.namespace: create_object("v1", "Namespace", key.namespace) for key in manifests if key.namespace}
    namespaces |= {key.name: manifest for key, manifest in manifests.items() if key.group_kind == NAMESPACE}
    return [namespaces[name] for name in sorted(namespaces)]
