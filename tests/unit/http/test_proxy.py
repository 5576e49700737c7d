"""Proxy selection from the environment."""

import pytest

from sealift.http.proxy import get_proxy_url

PROXY_URL = "http://proxy.test:3128"
NETWORKS = "localhost,::1,[::1],fd00::/8,10.0.0.0/8"


@pytest.mark.parametrize(
    ("no_proxy", "host", "expected_url"),
    [
        ("", "registry.test", PROXY_URL),
        ("", "localhost", None),
        ("*", "registry.test", None),
        ("other, Registry.Test", "a.registry.test", None),
        (".registry.test", "myregistry.test", PROXY_URL),
        ("*.registry.test", "a.registry.test", None),
        ("registry.test:5000", "registry.test", None),
        ("registry.test:443", "registry.test", PROXY_URL),
        (NETWORKS, "10.2.3.4", None),
        (NETWORKS, "fd00::7", None),
        (NETWORKS, "192.0.2.1", PROXY_URL),
        ("[2001:db8::1]:5000", "2001:db8::1", None),
        ("[,]:,/,:::,10.0.0.0/99,.,", "10.0.0.1", PROXY_URL),
    ],
)
def test_get_proxy_url_applies_no_proxy(monkeypatch, no_proxy, host, expected_url):
    monkeypatch.setattr("os.environ", {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy})
    assert get_proxy_url("https", host, 5000) == expected_url
