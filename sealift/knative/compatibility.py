"""Version, upgrade and Kubernetes limits of Knative."""

from collections.abc import Iterator, Sequence

from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.versions import get_minor_version, parse_version
from sealift.lockfile.model import Lock

# The API group that each ingress requires in the cluster. Kourier includes its own data plane.
INGRESS_API_GROUPS = {
    "istio": "networking.istio.io",
    "contour": "projectcontour.io",
    "gateway-api": "gateway.networking.k8s.io",
}

# The oldest supported Kubernetes from each Knative minor version on. The chart disables the operator's own check.
_MIN_KUBERNETES_VERSIONS = {(1, 17): "1.30", (1, 18): "1.31", (1, 19): "1.32", (1, 21): "1.33", (1, 22): "1.34"}


def resolve_version(requested_version: str | None, supported_versions: Sequence[str]) -> str | None:
    """Return the version that the operator selects from `supported_versions` (oldest first), or None if none matches.

    None requests the newest version, and `X.Y` requests its newest patch release.
    """
    for version in reversed(supported_versions):
        if requested_version in (None, version, get_minor_version(version)):
            return version
    return None


def get_min_kubernetes_version(knative_version: str) -> str | None:
    """Return the oldest Kubernetes version that `knative_version` supports, or None if it is not known."""
    for first_knative_version, kubernetes_version in reversed(_MIN_KUBERNETES_VERSIONS.items()):
        if parse_version(knative_version) >= first_knative_version:
            return kubernetes_version
    return None


def check_event_sources(document: Document, lock: Lock, kubernetes_version: str) -> Iterator[Finding]:
    """Yield a finding, located in the contents `document`, if Kubernetes rejects the locked Kafka source.

    The old dispatcher mounts a volume that only its pods are given, and Kubernetes 1.34 validates the StatefulSet.
    """
    eventing_version = lock.eventing.version if lock.eventing else None
    if not eventing_version or "kafka" not in lock.request.sources:
        return
    operator_version = lock.request.operator or "0"
    is_fixed = parse_version(eventing_version) >= (1, 19) and parse_version(operator_version) >= (1, 19, 4)
    if not is_fixed and parse_version(kubernetes_version) >= (1, 34):
        message = (
            f"Kubernetes {kubernetes_version} rejects the Kafka source of Eventing {eventing_version}:"
            " its StatefulSet mounts an undefined volume"
        )
        hint = "Use operator 1.19.4 or later with its own Eventing, or remove kafka."
        yield document.create_finding(
            ("knative", "eventing", "sources"), message, hint, code="incompatible-kafka-source"
        )


def upgrade_orphans_remote_installs(old_version: str, new_version: str) -> bool:
    """Return whether this operator upgrade may move installations on spokes into the standard namespaces.

    Operator 1.23.0 installs into the namespace that the resource has on the hub. That changed after it, by 1.24.
    """
    old_key = parse_version(old_version)
    return old_key < (1, 24) and parse_version(new_version) > max((1, 23, 0), old_key)


def check_upgrade_path(
    location: str, old_version: str, new_version: str, supported_versions: Sequence[str] = ()
) -> Iterator[Finding]:
    """Yield a finding at `location` if the operator cannot move a component from `old_version` to `new_version`.

    The operator moves one minor version at a time, and ignores a larger change. It also needs the old manifests to
    delete obsolete objects, so `old_version` must not be older than its `supported_versions` (oldest first).
    """
    major, old_minor = parse_version(old_version)[:2]
    _, new_minor = parse_version(new_version)[:2]
    if abs(new_minor - old_minor) > 1:
        direction = 1 if new_minor > old_minor else -1
        intermediate_versions = [f"{major}.{minor}" for minor in range(old_minor + direction, new_minor, direction)]
        upgrade_path = " -> ".join([old_version, *intermediate_versions, new_version])
        message = f"{old_version} to {new_version} is a step of more than one minor version"
        hint = f"Follow the path {upgrade_path}, with a lock, a bundle and `pulumi up` for each version."
        yield Finding(location, message, hint, code="skipped-minor-version")
    elif supported_versions and (major, old_minor) < parse_version(supported_versions[0])[:2]:
        message = f"the new operator no longer supports the running version, {old_version}"
        hint = f"Upgrade to {get_minor_version(supported_versions[0])} under the current operator first."
        yield Finding(location, message, hint, code="unsupported-running-version")
