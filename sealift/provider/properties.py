"""The properties of the dynamic resources `Claim`, `Accounts`, `CustomResourceDefinition` and `Guard`.

The keys in `to_state` and `from_state` are a stored format: `refresh` and `destroy` read what earlier releases wrote.
A type parameter is `str` in a provider, and may be a Pulumi output in the program.
"""

from dataclasses import dataclass
from typing import Any, Self

lazy from sealift.cluster.client import ClusterClient

type Properties = dict[str, Any]

PROPERTIES_FORMAT_VERSION = 1
ATTACHMENTS_RECORDED_KEY = "attachmentsRecorded"
LIVE_DIGEST_KEY = "liveDigest"


@dataclass(frozen=True)
class ClusterConnection:
    """The kubeconfig context of a cluster. Its keys are stored among the other properties of a resource."""

    context: str
    kubeconfig: str | None = None

    def to_state(self) -> Properties:
        return {"context": self.context, "kubeconfig": self.kubeconfig}

    @classmethod
    def from_state(cls, state: Properties) -> Self:
        return cls(state["context"], state.get("kubeconfig"))

    def create_client(self) -> ClusterClient:
        """Return an API client for the cluster."""
        return ClusterClient(self.context, self.kubeconfig)


@dataclass(frozen=True, kw_only=True)
class ClaimProperties:
    """The cluster that a stack belongs to.

    Attributes:
        connection: The cluster's context.
        site_file: The path of the stack's config file, relative to the provider's working directory.
        cluster_uid: The UID of the cluster's `kube-system` namespace.
        token: A random value that the cluster's ownership marker repeats.
    """

    connection: ClusterConnection
    site_file: str
    cluster_uid: str
    token: str

    def to_state(self) -> Properties:
        return {
            "format": PROPERTIES_FORMAT_VERSION,
            **self.connection.to_state(),
            "site": self.site_file,
            "cluster": self.cluster_uid,
            "token": self.token,
        }

    @classmethod
    def from_state(cls, state: Properties) -> Self:
        return cls(
            connection=ClusterConnection.from_state(state),
            site_file=state["site"],
            cluster_uid=state["cluster"],
            token=state["token"],
        )


@dataclass(frozen=True, kw_only=True)
class AccountsProperties:
    """The ServiceAccounts that sealift patches, each as `namespace/name`.

    Attributes:
        connection: The cluster's context.
        secret_name: The pull secret, or None if the registry needs none.
        service_accounts: The ServiceAccounts that have no manifest, and must name the pull secret.
        default_account_manifests: The `default` ServiceAccounts that have a manifest.
    """

    connection: ClusterConnection
    secret_name: str | None
    service_accounts: list[str]
    default_account_manifests: list[str]

    def to_state(self) -> Properties:
        state = {
            "format": PROPERTIES_FORMAT_VERSION,
            **self.connection.to_state(),
            "secret": self.secret_name,
            "accounts": self.service_accounts,
        }
        if self.default_account_manifests:  # Release 0.1.0 had no such key, and an empty list would be a change.
            state["manifests"] = self.default_account_manifests
        return state

    @classmethod
    def from_state(cls, state: Properties) -> Self:
        return cls(
            connection=ClusterConnection.from_state(state),
            secret_name=state.get("secret"),
            service_accounts=state["accounts"],
            default_account_manifests=state.get("manifests", []),
        )


@dataclass(frozen=True, kw_only=True)
class CrdProperties:
    """A CRD that the program applies.

    Attributes:
        connection: The cluster's context.
        name: The CRD's name.
        digest: The digest of the manifest. A refresh replaces it with "drifted" or "missing".
        versions: The API versions that the CRD defines, for previews.
    """

    connection: ClusterConnection
    name: str
    digest: str
    versions: list[str]

    def to_state(self) -> Properties:
        return {
            "format": PROPERTIES_FORMAT_VERSION,
            **self.connection.to_state(),
            "name": self.name,
            "digest": self.digest,
            "versions": self.versions,
        }

    @classmethod
    def from_state(cls, state: Properties) -> Self:
        return cls(
            connection=ClusterConnection.from_state(state),
            name=state["name"],
            digest=state["digest"],
            versions=state["versions"],
        )


@dataclass(frozen=True, kw_only=True)
class GuardProperties[UidT = str]:
    """What a destroy must check before it deletes the guarded steps.

    Attributes:
        connection: The cluster's context.
        cluster_uid: The UID of the cluster's `kube-system` namespace.
        stack_name: The stack that hints name.
        platform_parts: The guarded parts on which other objects can depend, such as "Serving".
        guards_operator: Whether the Knative Operator, which spokes depend on, is among the guarded steps.
    """

    connection: ClusterConnection
    cluster_uid: UidT
    stack_name: str
    platform_parts: list[str]
    guards_operator: bool

    def to_state(self) -> Properties:
        return {
            "format": PROPERTIES_FORMAT_VERSION,
            **self.connection.to_state(),
            "cluster": self.cluster_uid,
            "stack": self.stack_name,
            "parts": self.platform_parts,
            "operator": self.guards_operator,
        }

    @classmethod
    def from_state(cls, state: Properties) -> Self:
        return cls(
            connection=ClusterConnection.from_state(state),
            cluster_uid=state["cluster"],
            stack_name=state.get("stack", "STACK"),  # Release 0.1.0 did not store it.
            platform_parts=state["parts"],
            guards_operator=state["operator"],
        )
