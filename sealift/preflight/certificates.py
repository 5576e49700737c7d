"""Compares the hosts of Knative Services with the names in the certificates that terminate their TLS."""

import base64
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from pydantic import SecretStr
lazy from cryptography import x509

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.errors import Finding
from sealift.core.fields import get_field
from sealift.knative.specs import SERVING_NAMESPACE
from sealift.knative.urls import SINGLE_LABEL_DOMAIN_TEMPLATE, UrlSettings
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.plan.model import Plan
from sealift.preflight.urls import list_external_services, render_planned_host, resolve_url_settings

type _ObjectLookup = Callable[[KubernetesObject], KubernetesObject | None]

_MAX_LISTED_HOST_COUNT = 3


def check_planned_certificate(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if the update would publish a host that the certificate does not cover.

    A host that is already published and not covered does not stop an update. `check_live_certificate` reports it.
    """
    current_settings, settings = resolve_url_settings(plan, snapshot)
    if settings.scheme != "https":
        return
    planned_objects = {ObjectKey.from_object(manifest): manifest for manifest in plan.iter_objects()}

    def find_object(reference: KubernetesObject) -> KubernetesObject | None:
        return planned_objects.get(ObjectKey.from_object(reference)) or snapshot.get_live_object(reference)

    services = list_external_services(plan)
    hosts = [render_planned_host(service, settings) for service in services] or [_render_host_pattern(settings)]
    live_names = _read_certificate_names(plan, snapshot, snapshot.get_live_object)
    live_hosts = _list_live_hosts(services, current_settings, snapshot)
    known_mismatches = {host for host in live_hosts if live_names and not _is_covered(host, live_names)}
    new_hosts = [host for host in hosts if host and host not in known_mismatches]
    yield from _check_coverage(plan, new_hosts, _read_certificate_names(plan, snapshot, find_object))


def check_live_certificate(plan: Plan, snapshot: ClusterSnapshot) -> Iterator[Finding]:
    """Yield a finding if the cluster's certificate does not cover a workload's URL. `plan` must include Serving."""
    settings, _ = resolve_url_settings(plan, snapshot)
    if settings.scheme == "https":
        hosts = _list_live_hosts(list_external_services(plan), settings, snapshot)
        yield from _check_coverage(plan, hosts, _read_certificate_names(plan, snapshot, snapshot.get_live_object))


def _render_host_pattern(settings: UrlSettings) -> str | None:
    """Return the glob that matches all hosts, for a stack whose Knative Services another client creates."""
    return settings.render_host("*", "*")


def _list_live_hosts(services: list[KubernetesObject], settings: UrlSettings, snapshot: ClusterSnapshot) -> list[str]:
    if not services:
        return list(filter(None, [_render_host_pattern(settings)]))
    urls = [get_field(snapshot.get_live_object(service), "status", "url", default="") for service in services]
    return [urlsplit(url).netloc for url in urls if url.startswith("https://")]


def _check_coverage(plan: Plan, hosts: list[str], names: list[str]) -> Iterator[Finding]:
    uncovered_hosts = [host for host in hosts if not _is_covered(host, names)]
    if not (names and uncovered_hosts):
        return
    host_list = ", ".join(uncovered_hosts[:_MAX_LISTED_HOST_COUNT])
    if (omitted_count := len(uncovered_hosts) - _MAX_LISTED_HOST_COUNT) > 0:
        host_list += f" and {omitted_count} more"
    yield Finding(
        plan.format_site_location("ingress"),
        f"the certificate is for {', '.join(names)}, which does not cover {host_list}",
        "Use a certificate for those hosts. A wildcard matches one label, so for *.DOMAIN set"
        f" sealift:ingress.domainTemplate to '{SINGLE_LABEL_DOMAIN_TEMPLATE}'.",
        code="certificate-name-mismatch",
    )


def _is_covered(host: str, names: list[str]) -> bool:
    """Return whether one of a certificate's `names` matches `host`, or for a glob one of the hosts that it matches."""
    host_labels = host.split(".")
    for name in names:
        name_labels = name.lower().split(".")
        start_index = 1 if name_labels[0] == "*" else 0
        if len(name_labels) == len(host_labels) and all(
            map(fnmatchcase, name_labels[start_index:], host_labels[start_index:], strict=True)
        ):
            return True
    return False


def _read_certificate_names(plan: Plan, snapshot: ClusterSnapshot, find_object: _ObjectLookup) -> list[str]:
    """Return the names in all certificates of the ingress, or none if one of them is missing or cannot be parsed."""
    names = []
    for namespace, secret_name in _list_tls_secrets(plan, snapshot, find_object):
        secret_names = _parse_certificate_names(find_object(create_object("v1", "Secret", secret_name, namespace)))
        if not secret_names:
            return []
        names += secret_names
    return sorted(set(names))


def _list_tls_secrets(plan: Plan, snapshot: ClusterSnapshot, find_object: _ObjectLookup) -> Iterator[tuple[str, str]]:
    """Yield the namespace and name of `tlsSecret`, or of the Secrets of the Gateway or Ingress that terminates TLS."""
    ingress_config = plan.site.ingress
    if ingress_config.tls_secret:
        yield SERVING_NAMESPACE, ingress_config.tls_secret
    elif ingress_config.gateways:
        namespace, name = ingress_config.gateways.external.gateway.split("/")
        gateway = find_object(create_object("gateway.networking.k8s.io/v1", "Gateway", name, namespace))
        for listener in get_field(gateway, "spec", "listeners", default=[]):
            for reference in get_field(listener, "tls", "certificateRefs", default=[]):
                yield reference.get("namespace", namespace), reference["name"]
    elif plan.ingress == "kourier":
        for ingress in snapshot.list_objects("networking.k8s.io/v1", "Ingress", SERVING_NAMESPACE):
            for entry in get_field(find_object(ingress), "spec", "tls", default=[]):
                if secret_name := entry.get("secretName"):
                    yield SERVING_NAMESPACE, secret_name


def _parse_certificate_names(secret: KubernetesObject | None) -> list[str]:
    """Return the DNS names of the leaf certificate in a TLS `secret`, or none if it has no certificate."""
    try:
        pem_text = _read_certificate_field(secret, "stringData")
        pem_bytes = pem_text.encode() or base64.b64decode(_read_certificate_field(secret, "data"))
        certificate = x509.load_pem_x509_certificate(pem_bytes)
        extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except ValueError:
        return []
    except x509.ExtensionNotFound:
        return ["no DNS name"]  # TLS clients ignore the subject's common name.
    return extension.value.get_values_for_type(x509.DNSName) or ["no DNS name"]


def _read_certificate_field(secret: KubernetesObject | None, section: str) -> str:
    value = get_field(secret, section, "tls.crt", default="")
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
