"""The credentials that Helm saved. The HTTP and registry clients add those of `~/.netrc`, Docker and Podman."""

import os
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

from sealift.core.fields import get_field, select_fields
from sealift.core.yaml_loader import read_single_document
from sealift.http.url import Origin
from sealift.oci.registry.credentials import Credentials, find_credentials


def load_registry_credentials(host: str, repository: str) -> Credentials | None:
    """Return the credentials that `helm registry login` saved for `host`."""
    config = _read_helm_config("HELM_REGISTRY_CONFIG", "registry/config.json")
    return find_credentials(config, host, repository) if config else None


def add_repository_credentials(url: str, repository_url: str) -> str:
    """Return `url` with the credentials that `helm repo add` saved for `repository_url`, if both have one origin."""
    if Origin.from_url(url) != Origin.from_url(repository_url):
        return url
    config = _read_helm_config("HELM_REPOSITORY_CONFIG", "repositories.yaml")
    for _, entry in select_fields(config, "repositories.*"):
        if str(get_field(entry, "url")).rstrip("/") == repository_url and get_field(entry, "username"):
            userinfo = ":".join(quote(str(entry.get(key) or ""), safe="") for key in ("username", "password"))
            url_parts = urlsplit(url)
            return url_parts._replace(netloc=f"{userinfo}@{url_parts.netloc}").geturl()
    return url


def _read_helm_config(variable_name: str, default_name: str) -> dict[str, object]:
    default_base = "~/Library/Preferences" if sys.platform == "darwin" else "~/.config"
    default_directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path(default_base).expanduser(), "helm")
    directory = os.environ.get("HELM_CONFIG_HOME") or default_directory
    path = Path(os.environ.get(variable_name) or Path(directory, default_name))
    config = read_single_document(path).data if path.is_file() else {}
    return config if isinstance(config, dict) else {}
