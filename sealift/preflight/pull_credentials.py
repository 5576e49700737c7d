"""A test of the pull credentials against the registry, before they are written into a cluster."""

from collections.abc import Iterator

from sealift import oci
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.formatting import format_truncated_list
from sealift.knative.specs import EVENTING_NAMESPACE, OPERATOR_NAMESPACE, SERVING_NAMESPACE
from sealift.plan.model import Plan

_MAX_LISTED_NAMESPACE_COUNT = 5


def check_pull_credentials(plan: Plan, snapshot: ClusterSnapshot, *, always: bool) -> Iterator[Finding]:
    """Yield a finding if the registry rejects the pull credentials, or if they would let workloads push.

    Credentials that the cluster already has are tested only if `always` is true.

    Raises:
        oci.ServerUnreachableError, oci.CertificateError: New credentials cannot be tested.
    """
    registry = plan.registry
    credentials = registry.pull_credentials
    if not (credentials and plan.access.secrets and plan.pins):
        return
    updated_namespaces = _find_namespaces_to_update(plan, snapshot)
    if not (updated_namespaces or always):
        return

    location = plan.format_site_location("registry", "username")
    sample_image = registry.push_mirror.get_destination(plan.pins[0].reference)
    platform_namespaces = {OPERATOR_NAMESPACE, SERVING_NAMESPACE, EVENTING_NAMESPACE, plan.rco_namespace}
    workload_namespaces = sorted(updated_namespaces - platform_namespaces)
    with registry.create_client(credentials) as client:
        try:
            client.require_access(sample_image)
        except oci.AuthenticationError:
            message = f"{registry.push_mirror.host} rejects the password of {credentials.username}"
            hint = "Run `pulumi config set --secret --path sealift:registry.password`. Nothing was changed."
            yield Finding(location, message, hint, code="pull-credentials-rejected")
            return
        except oci.AccessDeniedError, oci.NotFoundError:
            pass  # Many registries respond like this for a repository that does not exist yet.
        except oci.ServerUnreachableError, oci.CertificateError:
            if updated_namespaces:
                raise
        if not workload_namespaces or plan.site.pull_secrets.allow_push_login:
            return
        if client.has_access(sample_image, push=True):
            namespace_list = format_truncated_list(workload_namespaces, _MAX_LISTED_NAMESPACE_COUNT)
            yield Finding(
                location,
                f"{credentials.username} can push, and anyone who runs a pod in {namespace_list} could read those"
                " credentials",
                "Use a pull-only account here, and put this one under `push`; or set sealift:pullSecrets.allowPushLogin"
                " to true.",
                code="pull-credentials-can-push",
            )


def _find_namespaces_to_update(plan: Plan, snapshot: ClusterSnapshot) -> set[str]:
    """Return the namespaces whose pull secret is missing or has other credentials than the plan."""
    namespaces = set()
    for secret in plan.access.secrets:
        live_secret = snapshot.get_live_object(secret) or {}
        if plan.registry.extract_credentials(live_secret) != plan.registry.pull_credentials:
            namespaces.add(secret["metadata"]["namespace"])
    return namespaces
