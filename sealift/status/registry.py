"""The check that the private registry serves every image of a plan."""

from collections.abc import Iterator

from sealift import oci
from sealift.cluster.health.findings import NEW_PASSWORD_HINT
from sealift.config.site import RegistryCredentials
from sealift.core.errors import Finding, SealiftError
from sealift.core.formatting import format_truncated_list
from sealift.plan.model import Plan

_MAX_LISTED_IMAGE_COUNT = 3
_CREDENTIALS_HINT = "Set PRIVATE_REGISTRY_USERNAME and PRIVATE_REGISTRY_PASSWORD, or run `docker login`."


def check_registry(
    plan: Plan, cluster_credentials: RegistryCredentials | None, fallback_credentials: RegistryCredentials | None
) -> Iterator[Finding]:
    """Yield a finding for each image that the registry does not serve, or for the reason why it cannot be queried.

    Authenticates with `cluster_credentials`, else with `fallback_credentials`, else with Docker's saved credentials.
    """
    try:
        with plan.registry.create_client(cluster_credentials or fallback_credentials) as client:
            yield from _check_images(plan, client)
    except oci.AuthenticationError:
        if cluster_credentials:
            message = "wrong password: the registry rejects the credentials in the cluster's pull secret"
            yield Finding(plan.registry.url, message, NEW_PASSWORD_HINT, code="pull-credentials-rejected")
        else:
            message = "status has no credentials that the registry accepts"
            yield Finding(plan.registry.url, message, _CREDENTIALS_HINT, code="registry-credentials-missing")
    except SealiftError as error:
        yield from error.findings


def list_attachment_notes(plan: Plan, credentials: RegistryCredentials | None) -> list[str]:
    """Return a note if the registry lacks signatures, attestations or SBOMs. No pod needs them, so it is no finding."""
    try:
        with plan.registry.create_client(credentials) as client:
            pins = oci.find_missing_attachments(plan.pins, client, plan.registry.push_mirror.get_destination)
    except SealiftError as error:
        return [f"The signatures, attestations and SBOMs in the registry could not be checked: {error.message}"]
    if not pins:
        return []
    sources = format_truncated_list([pin.source for pin in pins], _MAX_LISTED_IMAGE_COUNT)
    return [
        f"The registry rejected or removed signatures, attestations or SBOMs of {sources}."
        " An update on a host that has the bundle pushes them again, and reports any rejection."
    ]


def _check_images(plan: Plan, client: oci.RegistryClient) -> Iterator[Finding]:
    """Yield a finding for each image that is missing, and one for all images that `client` may not read."""
    mirroring_stack = plan.site.registry.mirrored_by or plan.stack_name
    update_hint = f"Run `pulumi up --refresh -s {mirroring_stack}` on a host that has the bundle."
    get_destination = plan.registry.push_mirror.get_destination
    denials = []
    for pin in oci.find_missing_images(plan.pins, client, get_destination):
        try:
            client.require_access(get_destination(pin.reference))
        except oci.AccessDeniedError as error:
            denials.append(error.findings[0])
        else:
            message = "not mirrored: the registry does not serve the image"
            yield Finding(pin.source, message, update_hint, code="image-not-mirrored")
    if denials:
        message = f"cannot check {len(denials)} of {len(plan.pins)} images: {denials[0].location}: {denials[0].message}"
        # Some registries also deny access to a repository that does not exist.
        hint = f"{_CREDENTIALS_HINT} If the account has pull access, the repository is missing. {update_hint}"
        yield Finding(plan.registry.url, message, hint, code="image-access-denied")
