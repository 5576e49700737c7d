"""The Serving settings that determine the URL of a Knative Service."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from sealift.config.contents import Knative
from sealift.core.fields import get_mapping
from sealift.kubernetes.objects import KubernetesObject
lazy from sealift.config.site import IngressConfig

CLUSTER_LOCAL_DOMAIN = "svc.cluster.local"
SERVING_DOMAIN_TEMPLATE = "{{.Name}}.{{.Namespace}}.{{.Domain}}"
SINGLE_LABEL_DOMAIN_TEMPLATE = "{{.Name}}-{{.Namespace}}.{{.Domain}}"
TEMPLATE_KEY = "domain-template"
SCHEME_KEY = "default-external-scheme"

# Serving reads a legacy key only if the current key is absent.
_KEYS_BY_LEGACY_KEY = frozendict(
    {
        "domainTemplate": TEMPLATE_KEY,
        "defaultExternalScheme": SCHEME_KEY,
        "autoTLS": "external-domain-tls",
        "auto-tls": "external-domain-tls",
    }
)


@dataclass(frozen=True)
class UrlSettings:
    """The effective URL settings of one Serving installation.

    Attributes:
        domains: The label selector of each external domain, as YAML. The default domain has an empty one.
        template: The Go template of a host name.
        scheme: `http` or `https`.
    """

    domains: Mapping[str, str]
    template: str
    scheme: str

    @classmethod
    def from_config(cls, network_config: Mapping[str, str], domain_config: Mapping[str, str]) -> Self:
        """Return the settings for the data of the ConfigMaps `config-network` and `config-domain`."""
        network_config = _replace_legacy_keys(network_config)
        has_automatic_tls = network_config.get("external-domain-tls", "").lower() == "enabled"
        return cls(
            {name: value for name, value in domain_config.items() if name not in ("_example", CLUSTER_LOCAL_DOMAIN)},
            re.sub(r"\s", "", network_config.get(TEMPLATE_KEY, SERVING_DOMAIN_TEMPLATE)),
            "https" if has_automatic_tls else network_config.get(SCHEME_KEY, "http"),
        )

    def render_host(self, name: str, namespace: str) -> str | None:
        """Return the external host of a Knative Service, or None if it has none or it depends on other fields."""
        if len(self.domains) != 1 or any(self.domains.values()):
            return None
        (domain,) = self.domains
        host = self.template
        for field, value in (("Name", name), ("Namespace", namespace), ("Domain", domain)):
            host = host.replace("{{." + field + "}}", value)
        return None if "{{" in host else host


def get_config_entries(spec: KubernetesObject, name: str) -> dict[str, str]:
    """Return the entries that a KnativeServing's `spec` has for the ConfigMap `config-<name>`, in either spelling."""
    return get_mapping(spec, "config", f"config-{name}") or get_mapping(spec, "config", name)


def list_requested_url_keys(knative: Knative, ingress_config: IngressConfig) -> frozenset[str]:
    """Return the keys of `config-network` that the contents or the site set, as opposed to sealift's defaults."""
    keys = {*_list_user_keys(knative), *build_site_url_config(ingress_config)}
    return frozenset({*keys, SCHEME_KEY} if ingress_config.tls_secret else keys)


def build_default_url_config(knative: Knative, ingress_config: IngressConfig) -> dict[str, str]:
    """Return the entries of `config-network` that sealift derives, without those that the contents set.

    A site with TLS gets single-label hosts, because a wildcard in a certificate matches exactly one label.
    """
    has_domain = ingress_config.domain not in (None, CLUSTER_LOCAL_DOMAIN)
    uses_tls = ingress_config.tls_secret or (has_domain and knative.preset == "runai")
    config = {}
    if uses_tls:
        config[SCHEME_KEY] = "https"
    if has_domain and (uses_tls or ingress_config.scheme == "https"):
        config[TEMPLATE_KEY] = SINGLE_LABEL_DOMAIN_TEMPLATE
    user_keys = _list_user_keys(knative)
    return {key: value for key, value in config.items() if key not in user_keys}


def build_site_url_config(ingress_config: IngressConfig) -> dict[str, str]:
    """Return the entries of `config-network` that the site sets. They take precedence over the contents."""
    config = {TEMPLATE_KEY: ingress_config.domain_template, SCHEME_KEY: ingress_config.scheme}
    return {key: value for key, value in config.items() if value}


def _list_user_keys(knative: Knative) -> set[str]:
    spec = knative.serving.spec if knative.serving else {}
    entries = get_mapping(spec, "config", "network") | get_mapping(spec, "config", "config-network")
    return set(_replace_legacy_keys(entries))


def _replace_legacy_keys(network_config: Mapping[str, str]) -> dict[str, str]:
    renamed_entries = {key: network_config[old] for old, key in _KEYS_BY_LEGACY_KEY.items() if old in network_config}
    return renamed_entries | dict(network_config)
