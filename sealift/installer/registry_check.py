"""Tests the registry's address, CA and credentials before `install` saves them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from sealift import oci
from sealift.bundle import install_options as options
from sealift.config.site import RegistryCredentials
from sealift.installer.site_settings import Settings
from sealift.mirror.private_registry import PrivateRegistry, read_ca_file


@dataclass(frozen=True)
class RegistryCheck:
    """Requests access to the repository in the private registry that will mirror one of the bundle's images.

    Attributes:
        source_image: That image, by its upstream name.
        has_workloads: Whether the pull credentials will be copied into workload namespaces.
        system_ca_file: CAs to trust in addition to Python's defaults.
    """

    source_image: oci.Reference
    has_workloads: bool
    system_ca_file: Path | None = None

    def require_pull_access(self, settings: Settings) -> None:
        """Raise if the registry in `settings` is unreachable or rejects the pull credentials."""
        registry = self._create_registry(settings)
        # Some registries answer with one of these errors for a repository that does not exist yet.
        with (
            registry.create_client(registry.pull_credentials) as client,
            suppress(oci.AccessDeniedError, oci.NotFoundError),
        ):
            client.require_access(registry.mirror.get_destination(self.source_image))

    def require_push_access(self, settings: Settings) -> None:
        """Raise if the registry in `settings` is unreachable or rejects the push credentials."""
        registry = self._create_registry(settings)
        # `pulumi up` reports all repositories that are missing or denied at once.
        with registry.create_push_client() as client, suppress(oci.AccessDeniedError, oci.NotFoundError):
            client.require_access(registry.mirror.get_destination(self.source_image), push=True)

    def exposes_push_access(self, settings: Settings) -> bool:
        """Return whether the pull secrets of workload namespaces would contain credentials that can push."""
        registry = self._create_registry(settings)
        if not self.has_workloads or not registry.pull_credentials:
            return False
        with registry.create_client(registry.pull_credentials) as client:
            return client.has_access(registry.mirror.get_destination(self.source_image), push=True)

    def _create_registry(self, settings: Settings) -> PrivateRegistry:
        certificates = ""
        if ca_path := settings.get(options.CA_FILE.setting_key):
            certificates += read_ca_file(Path(ca_path), options.CA_FILE.source)
        if self.system_ca_file:
            certificates += read_ca_file(self.system_ca_file, "SSL_CERT_FILE")
        return PrivateRegistry(
            url=settings[options.REGISTRY_URL.setting_key],
            plain_http=options.PLAIN_HTTP.setting_key in settings,
            ca=certificates or None,
            pull_credentials=_get_credentials(settings, options.USERNAME, options.PASSWORD),
            push_credentials=_get_credentials(settings, options.PUSH_USERNAME, options.PUSH_PASSWORD),
        )


def _get_credentials(
    settings: Settings, username_option: options.InstallOption, password_option: options.InstallOption
) -> RegistryCredentials | None:
    username = settings.get(username_option.setting_key)
    if not username:
        return None
    return RegistryCredentials(username=username, password=SecretStr(settings.get(password_option.setting_key, "")))
