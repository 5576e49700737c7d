"""The URLs of Knative Services before and after an update. A URL changes only if the stack's files request it."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from sealift.cluster.client import FIELD_MANAGER
from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field, get_mapping
from sealift.knative.specs import SERVING_NAMESPACE
from sealift.knative.urls import (
    CLUSTER_LOCAL_DOMAIN,
    SCHEME_KEY,
    SINGLE_LABEL_DOMAIN_TEMPLATE,
    TEMPLATE_KEY,
    UrlSettings,
    get_config_entries,
    list_requested_url_keys,
)
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.plan.model import Plan

_VISIBILITY_LABEL = "networking.knative.dev/visibility"
_MAX_LABEL_LENGTH = 63
_CODE = "url-would-change"


def resolve_url_settings(plan: Plan, snapshot: ClusterSnapshot) -> tuple[UrlSettings, UrlSettings]:
    """Return the current and the planned settings. `plan` must include Serving.

    The operator keeps an entry that was added directly to a ConfigMap, and removes one that leaves the spec.
    """
    assert plan.serving
    live_spec = get_mapping(snapshot.get_live_object(plan.serving.resource), "spec")
    is_serverless = plan.lock.request.existing_operator == "openshift-serverless"
    defaults = {"network": {TEMPLATE_KEY: SINGLE_LABEL_DOMAIN_TEMPLATE, SCHEME_KEY: "https"}} if is_serverless else {}
    current_configs = []
    planned_configs = []
    for name in ("network", "domain"):
        data = get_mapping(snapshot.get_object("v1", "ConfigMap", SERVING_NAMESPACE, f"config-{name}"), "data")
        live_entries = get_config_entries(live_spec, name)
        retained_entries = defaults.get(name, {}) | {key: data[key] for key in data.keys() - live_entries.keys()}
        current_configs.append(retained_entries | live_entries)
        planned_configs.append(retained_entries | get_config_entries(plan.serving.resource["spec"], name))
    return UrlSettings.from_config(*current_configs), UrlSettings.from_config(*planned_configs)


def list_external_services(plan: Plan) -> list[KubernetesObject]:
    """Return the Knative Services and Routes among the workloads that are not cluster-local."""
    return [
        manifest
        for manifest in plan.workload_objects
        if manifest["apiVersion"].startswith("serving.knative.dev/")
        and manifest["kind"] in ("Service", "Route")
        and get_field(manifest, "metadata", "labels", _VISIBILITY_LABEL) != "cluster-local"
    ]


def render_planned_host(manifest: KubernetesObject, settings: UrlSettings) -> str | None:
    """Return the external host of the Knative Service `manifest`, or None if `settings` do not determine one."""
    return settings.render_host(manifest["metadata"]["name"], manifest["metadata"]["namespace"])


def check_host_names(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each workload whose host would be invalid, or equal to that of another workload."""
    _, settings = resolve_url_settings(plan, snapshot)
    hint = "Rename the workload, or set sealift:ingress.domainTemplate."
    keys_by_host: dict[str, ObjectKey] = {}
    for manifest in list_external_services(plan):
        key = ObjectKey.from_object(manifest)
        if not (host := render_planned_host(manifest, settings)):
            continue
        if any(len(label) > _MAX_LABEL_LENGTH for label in host.split(".")):
            message = f"the host {host} has a label of more than {_MAX_LABEL_LENGTH} characters"
            yield Finding(str(key), message, hint, code="invalid-host")
        elif keys_by_host.setdefault(host, key) != key:
            yield Finding(str(key), f"{keys_by_host[host]} also has the host {host}", hint, code="duplicate-host")


def check_url_changes(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding for each setting that would change a running service's URL although no file requests it."""
    knative = plan.stack.contents_directory.contents.knative
    live_serving = snapshot.get_live_object(plan.serving.resource) if plan.serving else None
    if not (knative and live_serving):
        return
    current, planned = resolve_url_settings(plan, snapshot)
    if current == planned:
        return
    urls_by_domain = _find_example_urls(current, snapshot)
    has_new_domain = bool(planned.domains.keys() - current.domains.keys())
    for domain, url in urls_by_domain.items():
        if not (
            domain in planned.domains or has_new_domain or _is_domain_removal_requested(domain, live_serving, plan)
        ):
            yield Finding(
                plan.format_site_location("ingress", "domain"),
                f"the update would remove the domain {domain}, and with it the URL {url}",
                f"To keep it, run `pulumi config set --path sealift:ingress.domain {domain}`, or add it to"
                f" knative.serving.spec.config.domain. To remove it, set that key to {CLUSTER_LOCAL_DOMAIN}.",
                code=_CODE,
            )

    retained_urls = [url for domain, url in urls_by_domain.items() if domain in planned.domains]
    requested_keys = list_requested_url_keys(knative, plan.site.ingress)
    for key, site_key, current_value, planned_value in (
        (TEMPLATE_KEY, "domainTemplate", current.template, planned.template),
        (SCHEME_KEY, "scheme", current.scheme, planned.scheme),
    ):
        if retained_urls and current_value != planned_value and key not in requested_keys:
            yield Finding(
                plan.format_site_location("ingress", site_key),
                f"the update would change {key} from {current_value} to {planned_value}, and with it the URL"
                f" {retained_urls[0]}",
                f"To keep the URLs, run `pulumi config set --path sealift:ingress.{site_key} '{current_value}'`."
                f" To change them, set it to '{planned_value}'.",
                code=_CODE,
            )


def _find_example_urls(settings: UrlSettings, snapshot: ClusterSnapshot) -> dict[str, str]:
    """Return the URL of one live Route for each domain of `settings` that is in use."""
    urls_by_domain: dict[str, str] = {}
    for route in snapshot.list_objects("serving.knative.dev/v1", "Route"):
        url = get_field(route, "status", "url", default="")
        host = urlsplit(url).hostname or ""
        if domains := [domain for domain in settings.domains if host.endswith(f".{domain}")]:
            urls_by_domain.setdefault(max(domains, key=len), url)
    return urls_by_domain


def _is_domain_removal_requested(domain: str, live_serving: KubernetesObject, plan: Plan) -> bool:
    """Return whether the site is explicitly cluster-local, or an earlier update of the stack applied `domain`."""
    if plan.site.ingress.domain == CLUSTER_LOCAL_DOMAIN:
        return True
    return any(
        f"f:{domain}" in get_mapping(entry, "fieldsV1", "f:spec", "f:config", config_key)
        for entry in get_field(live_serving, "metadata", "managedFields", default=[])
        if entry.get("manager") == FIELD_MANAGER
        for config_key in ("f:config-domain", "f:domain")
    )
