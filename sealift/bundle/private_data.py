"""Detects file content that a bundle must not expose."""

import re

_PRIVATE_DATA = re.compile(
    rb"^-----BEGIN [A-Z ]*PRIVATE KEY-----\s*$"
    rb"|^current-context:"  # A kubeconfig.
    rb"|^encryptionsalt:"  # A Pulumi stack's config.
    rb'|"checkpoint": \{',  # Pulumi state.
    re.MULTILINE,
)


def contains_private_data(content: bytes) -> bool:
    """Return whether `content` contains a PEM private key, a kubeconfig, or a Pulumi stack's config or state."""
    return _PRIVATE_DATA.search(content) is not None
