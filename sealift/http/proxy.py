"""Proxy selection from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, by the rules of Docker and kubectl."""

import os
from ipaddress import ip_address, ip_network

_LOOPBACK_ENTRIES = ("localhost", "127.0.0.0/8", "::1")


def get_proxy_url(scheme: str, host: str, port: int) -> str | None:
    """Return the URL of the proxy for a server, or None for a direct connection. Loopback is always direct."""
    proxy_url = _get_environment_variable(f"{scheme}_proxy")
    if not proxy_url:
        return None
    no_proxy_entries = _get_environment_variable("no_proxy").lower().replace(",", " ").split()
    normalized_host = host.lower().rstrip(".")
    if any(_matches_entry(entry, normalized_host, port) for entry in (*_LOOPBACK_ENTRIES, *no_proxy_entries)):
        return None
    return proxy_url if "://" in proxy_url else f"http://{proxy_url}"


def _get_environment_variable(lower_case_name: str) -> str:
    value = os.environ.get(lower_case_name.upper()) or os.environ.get(lower_case_name, "")
    return value.strip()


def _matches_entry(entry: str, host: str, port: int) -> bool:
    """Match `*`, an IP address, a CIDR range or a domain, with an optional port. An invalid entry matches nothing."""
    has_port = entry.count(":") == 1 or "]:" in entry
    if has_port:
        entry, _, entry_port = entry.rpartition(":")
        if entry_port != str(port):
            return False
    if entry == "*":
        return True
    try:
        network = ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ip_address(host) in network
    except ValueError:
        domain = entry.lstrip("*").strip(".")
        return bool(domain) and (host == domain or host.endswith(f".{domain}"))
