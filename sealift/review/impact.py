"""What a change means for a running cluster: the pods that restart, and the conditions that a review cannot check."""

from collections.abc import Iterator
from string.templatelib import Template

from sealift.config.site import Site
from sealift.core.versions import parse_version
from sealift.knative.compatibility import get_min_kubernetes_version
from sealift.kubernetes.kinds import RUNTIME_COMPONENT_NON_POD_FIELDS
from sealift.plan.model import Plan
from sealift.review.model import HELM_RELEASE_KIND, Impact, ResourceChange
from sealift.review.versions import CHART_PREFIX, KNATIVE_OPERATOR, get_planned_versions

_RUNTIME_COMPONENT_NON_POD_PATHS = tuple(f"spec.{name}" for name in RUNTIME_COMPONENT_NON_POD_FIELDS)
_KNATIVE_HOT_RELOAD_PATHS = ("spec.config", "spec.high-availability")  # These apply without a restart.
_QUEUE_PROXY_IMAGE_KEYS = ("queue-sidecar-image", "queueSidecarImage")


def find_restarts(changes: list[ResourceChange]) -> Iterator[Impact]:
    """Yield a description of the pods that each update in `changes` restarts."""
    for change in changes:
        if change.action != "update":
            continue
        if change.kind == HELM_RELEASE_KIND:
            yield Impact(t"The Knative Operator's pods.")
        elif change.kind in ("KnativeServing", "KnativeEventing"):
            yield from _find_knative_restarts(change)
        elif _changes_pod_template(change):
            yield Impact(t"{change}")


def find_cautions(old_plan: Plan, new_plan: Plan) -> Iterator[Impact]:
    """Yield each new condition that `pulumi up` will check against the cluster, to which a review has no access."""
    kubernetes_version = _get_required_kubernetes_version(new_plan)
    if parse_version(kubernetes_version) > parse_version(_get_required_kubernetes_version(old_plan)):
        yield Impact(t"The cluster must now run Kubernetes {kubernetes_version} or later.")

    removed_platforms = set(old_plan.platforms) - set(new_plan.platforms)
    if removed_platforms and new_plan.platforms != ["all"]:
        platforms = ", ".join(new_plan.platforms)
        yield Impact(t"Nodes must now be {platforms}; any other without a taint stops the update.")

    removed_products = get_planned_versions(old_plan).keys() - get_planned_versions(new_plan).keys()
    for product in sorted(removed_products - {KNATIVE_OPERATOR}):
        if product.startswith(CHART_PREFIX):
            chart_name = product.removeprefix(CHART_PREFIX)
            yield Impact(t"Chart {chart_name} is removed. Its CRDs and volume claims stay, and no delete hook runs.")
        else:
            # The product name is sealift's own text, so it is literal text and not an interpolation.
            yield Impact(Template(product, " is removed. The update stops if objects outside this stack depend on it."))

    yield from _find_site_cautions(old_plan.site, new_plan.site)


def _find_knative_restarts(change: ResourceChange) -> Iterator[Impact]:
    if any(field_change.path.endswith(_QUEUE_PROXY_IMAGE_KEYS) for field_change in change.fields):
        yield Impact(t"**Every Knative Service in the cluster**, GPU ones and other teams' too: queue-proxy changes.")
    if change.has_change_outside(*_KNATIVE_HOT_RELOAD_PATHS):
        yield Impact(t"The pods of {change}.")


def _changes_pod_template(change: ResourceChange) -> bool:
    if change.kind == "RuntimeComponent":
        return change.has_change_outside(*_RUNTIME_COMPONENT_NON_POD_PATHS)
    return change.has_change_under("spec.template")


def _get_required_kubernetes_version(plan: Plan) -> str:
    """Return the oldest Kubernetes version that the planned Knative runs on, or "0" if there is no known limit."""
    min_versions = [get_min_kubernetes_version(installation.version) for installation in plan.knative_installations]
    return max(filter(None, min_versions), key=parse_version, default="0")


def _find_site_cautions(old_site: Site, new_site: Site) -> Iterator[Impact]:
    if new_site.cluster and new_site.cluster != old_site.cluster:
        yield Impact(t"The cluster is now reached as {new_site.cluster.context}. Another cluster is rejected.")
    if new_site.adopt and new_site.adopt != old_site.adopt:
        yield Impact(t"The stack may now take over what it did not create in cluster {new_site.adopt}.")
    if new_site.trusted_key != old_site.trusted_key:
        trusted_key = new_site.trusted_key or "none"
        yield Impact(t"The key that bundles must be signed with is now {trusted_key}.")
