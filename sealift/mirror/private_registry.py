"""The address, CA and credentials of a stack's private registry."""

import base64
import json
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import SecretStr

from sealift.config.site import RegistryCredentials
from sealift.core.errors import SealiftError
from sealift.kubernetes.objects import KubernetesObject, create_object
from sealift.mirror.naming import Mirror
from sealift.oci import Pin
from sealift.oci.registry.credentials import (
    Credentials,
    find_credentials,
    load_docker_credentials,
    load_saved_credentials,
)
lazy from sealift.oci import RegistryClient

DOCKER_CONFIG_KEY = ".dockerconfigjson"
_CERTIFICATE_PATTERN = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class PrivateRegistry:
    """The registry that serves a stack's images.

    Attributes:
        url: `host[:port][/prefix]`, as the cluster's nodes address it.
        push_url: The same registry as this host addresses it, if that differs.
        flatten: Whether each image has one path segment below the prefix.
        plain_http: Whether the registry has no TLS.
        ca: The registry's CA certificates as PEM text.
        pull_credentials: The credentials that are copied into the cluster's pull secrets.
        push_credentials: The credentials for pushing, which never reach the cluster.
    """

    url: str
    push_url: str | None = None
    flatten: bool = False
    plain_http: bool = False
    ca: str | None = None
    pull_credentials: RegistryCredentials | None = None
    push_credentials: RegistryCredentials | None = None

    @property
    def mirror(self) -> Mirror:
        """The image names that the nodes pull."""
        return Mirror(self.url, self.flatten)

    @property
    def push_mirror(self) -> Mirror:
        """The image names that this host pushes to."""
        return Mirror(self.push_url or self.url, self.flatten)

    def to_state(self) -> dict[str, Any]:
        """Return the registry, without credentials, as Pulumi state stores it. The keys are a released format."""
        return {
            "url": self.url,
            "push_url": self.push_url,
            "flatten": self.flatten,
            "plain_http": self.plain_http,
            "ca": self.ca,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], pull_credentials: RegistryCredentials | None = None) -> Self:
        """Return the registry that `to_state` serialized. Pulumi omits null values."""
        return cls(
            url=state["url"],
            push_url=state.get("push_url"),
            flatten=state.get("flatten", False),
            plain_http=state.get("plain_http", False),
            ca=state.get("ca"),
            pull_credentials=pull_credentials,
        )

    def get_image_address(self, pin: Pin, *, tagged: bool = False) -> str:
        """Return the name by which cluster objects refer to `pin`: `name@digest`, or if `tagged` `name:tag@digest`."""
        destination = self.mirror.get_destination(pin.reference)
        if tagged:
            return f"{destination.name}:{destination.tag or 'latest'}@{pin.digest}"
        return f"{destination.name}@{pin.digest}"

    def select_push_credentials(self) -> RegistryCredentials | None:
        """Return the credentials for a push, or None to use those that Docker or Podman saved, if any.

        The order of precedence is `push_credentials`, saved credentials, `pull_credentials`.
        """
        if self.push_credentials:
            return self.push_credentials
        if self._load_saved_credentials():
            return None
        return self.pull_credentials

    def select_build_credentials(self) -> RegistryCredentials | None:
        """As `select_push_credentials`, but return None only for saved credentials that Docker itself finds."""
        if credentials := self.select_push_credentials():
            return credentials
        saved_credentials = self._load_saved_credentials()
        if not saved_credentials or saved_credentials == load_docker_credentials(self.push_mirror.host):
            return None
        return RegistryCredentials(username=saved_credentials.username, password=SecretStr(saved_credentials.password))

    def create_client(self, credentials: RegistryCredentials | None) -> RegistryClient:
        """Return a client that uses `credentials`, or for None those that Docker or Podman saved, if any."""
        credentials_by_host = {}
        if credentials:
            password = credentials.password.get_secret_value()
            credentials_by_host[self.push_mirror.host] = Credentials(credentials.username, password)
        return RegistryClient(credentials=credentials_by_host, ca=self.ca, plain_http=self.plain_http)

    def create_push_client(self) -> RegistryClient:
        """Return a client that uses the result of `select_push_credentials`."""
        return self.create_client(self.select_push_credentials())

    def build_pull_secret(self, name: str, namespace: str) -> KubernetesObject:
        """Return a `kubernetes.io/dockerconfigjson` Secret with `pull_credentials`, which must be set."""
        assert self.pull_credentials
        username = self.pull_credentials.username
        password = self.pull_credentials.password.get_secret_value()
        auth_entry = {"username": username, "password": password, "auth": _encode_base64(f"{username}:{password}")}
        docker_config = json.dumps({"auths": {self.mirror.host: auth_entry}})
        data = {DOCKER_CONFIG_KEY: SecretStr(_encode_base64(docker_config))}
        return create_object("v1", "Secret", name, namespace, type="kubernetes.io/dockerconfigjson", data=data)

    def extract_credentials(self, secret: KubernetesObject) -> RegistryCredentials | None:
        """Return this registry's credentials from a live pull secret, or None if it has none or is malformed."""
        host, _, prefix = self.url.partition("/")
        try:
            docker_config = json.loads(base64.b64decode(secret["data"][DOCKER_CONFIG_KEY]))
            # Only `auths` is passed on: a Secret must not select a credential helper for this host to run.
            credentials = find_credentials({"auths": docker_config["auths"]}, host, prefix)
            if not credentials:
                return None
            return RegistryCredentials(username=credentials.username, password=SecretStr(credentials.password))
        except KeyError, TypeError, ValueError, AttributeError:
            return None

    def _load_saved_credentials(self) -> Credentials | None:
        host, _, prefix = self.push_mirror.url.partition("/")
        return load_saved_credentials(host, prefix)


def read_ca_file(path: Path, location: str) -> str:
    """Return the PEM certificates in `path`. Other content, such as a key, is dropped, as the result is not secret.

    Raises:
        SealiftError: At `location`, if the file does not exist or contains no valid certificate.
    """
    hint = "Specify the CA certificate, in PEM format, by its path relative to the project."
    if not path.is_file():
        raise SealiftError(location, f"{path} does not exist", hint, code="ca-file-not-found")
    certificates = _CERTIFICATE_PATTERN.findall(path.read_text(encoding="latin-1"))
    lines = [*certificate.splitlines() for certificate in certificates]
    pem = "".join(f"{line.strip()}\n" for line in lines)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except ssl.SSLError, ValueError, TypeError:
        hint += f" To convert a DER file, run `openssl x509 -inform der -in {path.name} -out ca.pem`."
        raise SealiftError(location, f"{path} holds no certificate", hint, code="ca-file-invalid") from None
    return pem


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
