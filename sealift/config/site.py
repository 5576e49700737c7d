"""The schema of the site: where to install. The site is the stack's Pulumi config, and contains every secret."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from sealift.config.base_model import StrictModel, create_validation_error
from sealift.config.field_types import LOWER_CASE, STRING_OR_LIST, KubernetesName
from sealift.config.paths import CONTENTS_NAME_PATTERN
from sealift.core.errors import SealiftError
from sealift.oci.registry_url import parse_registry_url

PULL_SECRET_NAME = "knative-registry-creds"

_SERVICE_TYPES = {name.lower(): name for name in ("LoadBalancer", "NodePort", "ClusterIP")}
_DURATION_PATTERN = r"(?:(?P<hours>\d+)h)?(?:(?P<minutes>\d+)m)?(?:(?P<seconds>\d+)s?)?"
_DOMAIN_TEMPLATE_PATTERN = r"(?:[a-z0-9.-]|\{\{\.(?:Name|Namespace)\}\})+\.\{\{\.Domain\}\}"
_SECONDS_PER_UNIT = {"hours": 3600, "minutes": 60, "seconds": 1}


def parse_duration_seconds(value: Any) -> int:
    """Return the seconds in a positive duration such as `300`, `300s` or `1h30m`, or raise a validation error."""
    text = f"{value:.0f}" if isinstance(value, float) else str(value).replace(" ", "").lower()
    total_seconds = 0
    if match := re.fullmatch(_DURATION_PATTERN, text):
        counts = match.groupdict(default="0")
        total_seconds = sum(int(counts[unit]) * seconds for unit, seconds in _SECONDS_PER_UNIT.items())
    if not total_seconds:
        hint = "Write it as 300s, 5m or 1h."
        raise create_validation_error(f"{value!r} is not a positive duration", hint, code="invalid-duration")
    return total_seconds


def _validate_registry_url(text: str) -> str:
    try:
        return parse_registry_url(text)
    except SealiftError as error:
        raise create_validation_error(error.message, error.findings[0].hint, code=error.code) from None


def _convert_integer_to_string(value: Any) -> Any:
    """`pulumi config set --path` stores a value that consists of digits as a number."""
    return str(value) if type(value) is int else value


def _validate_stack_reference(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+/[\w.-]+)?", text):
        hint = "Write the name of a stack of this project, or organization/project/stack."
        raise create_validation_error(f"{text!r} is not a stack name", hint, code="invalid-stack-reference")
    return text


def _parse_domain_template(text: str) -> str:
    template = re.sub(r"\{\{\s*(\S*?)\s*\}\}", r"{{\1}}", text)
    has_empty_label = "" in template.split(".")
    if has_empty_label or "{{.Name}}" not in template or not re.fullmatch(_DOMAIN_TEMPLATE_PATTERN, template):
        message = f"{text!r} is not a host template with {{{{.Name}}}} that ends in .{{{{.Domain}}}}"
        hint = "Write it as '{{.Name}}-{{.Namespace}}.{{.Domain}}'. Set other fields in knative.serving.spec."
        raise create_validation_error(message, hint, code="invalid-domain-template")
    return template


def _canonicalize_service_type(value: Any) -> Any:
    return _SERVICE_TYPES.get(str(value).lower(), value)


ConfigString = Annotated[str, BeforeValidator(_convert_integer_to_string)]
ConfigSecret = Annotated[SecretStr, BeforeValidator(_convert_integer_to_string)]
RegistryUrl = Annotated[str, AfterValidator(_validate_registry_url)]
Seconds = Annotated[int, BeforeValidator(parse_duration_seconds)]
ContentsName = Annotated[ConfigString, Field(pattern=f"^{CONTENTS_NAME_PATTERN}$")]
StackName = Annotated[str, AfterValidator(_validate_stack_reference)]
NamespacedName = Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9.-]+$")]
DomainTemplate = Annotated[str, AfterValidator(_parse_domain_template)]
ServiceType = Literal["LoadBalancer", "NodePort", "ClusterIP"]


class RegistryCredentials(StrictModel):
    """A registry account."""

    username: ConfigString = Field(description="The account's name.")
    password: ConfigSecret = Field(description="The account's password, as a Pulumi secret.")


class RegistryConfig(StrictModel):
    """The private registry."""

    url: RegistryUrl | None = Field(default=None, description="`host[:port][/prefix]`, as the nodes reach it.")
    push_url: RegistryUrl | None = Field(
        default=None, description="The same location as the host that runs sealift reaches it, if that differs."
    )
    username: ConfigString | None = Field(default=None, description="The account in the cluster's pull secrets.")
    password: ConfigSecret | None = Field(default=None, description="That account's password, as a Pulumi secret.")
    push: RegistryCredentials | None = Field(
        default=None,
        description="The push account; by default Docker's or Podman's saved credentials, else the pull account.",
    )
    ca_file: str | None = Field(
        default=None, description="The registry's CA certificate, for sealift and for Serving's controller."
    )
    plain_http: bool = Field(default=False, description="Connect to the registry without TLS.")
    flatten: bool = Field(
        default=False, description="Use one path segment for each image, for a registry that limits path depth."
    )
    mirrored_by: StackName | None = Field(
        default=None, description="The stack that pushes the images to the registry. This stack then pushes none."
    )

    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        """Accept `http://` in the URLs if `plainHttp` is set, because the scheme then only repeats that setting."""
        if not (isinstance(data, dict) and data.get("plainHttp") is True):
            return data
        url_keys = [key for key in ("url", "pushUrl") if isinstance(data.get(key), str)]
        return data | {key: data[key].removeprefix("http://") for key in url_keys}

    @model_validator(mode="after")
    def _require_url_and_complete_credentials(self) -> Self:
        if not self.url and not self.mirrored_by:
            hint = "Run `pulumi config set --path sealift:registry.url HOST/PREFIX`."
            raise create_validation_error("url is missing", hint, code="registry-url-missing")
        if self.username and self.password is None:
            hint = "Run `pulumi config set --secret --path sealift:registry.password`."
            raise create_validation_error("password is missing", hint, code="registry-password-missing")
        if self.password is not None and not self.username:
            hint = "Run `pulumi config set --path sealift:registry.username NAME`."
            raise create_validation_error("username is missing", hint, code="registry-username-missing")
        return self


class ClusterConfig(StrictModel):
    """The connection to a cluster."""

    context: ConfigString = Field(description="The kubeconfig context. The current context is never assumed.")
    kubeconfig: str | None = Field(default=None, description="By default `$KUBECONFIG`, else `~/.kube/config`.")


class Gateway(StrictModel):
    """An existing Gateway of the Gateway API."""

    gateway_class: str = Field(alias="class", description="The GatewayClass.")
    gateway: NamespacedName = Field(description="The Gateway, as `namespace/name`.")
    service: NamespacedName | None = Field(
        default=None, description="The Service that exposes the Gateway, as `namespace/name`."
    )
    supported_features: Annotated[list[str], STRING_OR_LIST] = Field(
        default=["HTTPRouteRequestTimeout"],
        description="The Gateway API features that Knative may use. The default disables the request timeout.",
    )


class Gateways(StrictModel):
    """The two Gateways that the ingress `gateway-api` requires."""

    external: Gateway = Field(description="For traffic from outside the cluster.")
    local: Gateway = Field(description="For cluster-local traffic.")


class IngressConfig(StrictModel):
    """How Knative Services are exposed."""

    domain: Annotated[KubernetesName | None, LOWER_CASE] = Field(
        default=None, description="The domain of Knative Services. Without one, all routes are cluster-local."
    )
    domain_template: DomainTemplate | None = Field(
        default=None,
        description="The host of a Knative Service; by default `{{.Name}}-{{.Namespace}}.{{.Domain}}` with TLS or the"
        " preset `runai`, else `{{.Name}}.{{.Namespace}}.{{.Domain}}`.",
    )
    scheme: Annotated[Literal["http", "https"] | None, LOWER_CASE] = Field(
        default=None,
        description="The scheme of external URLs; by default `https` with `tlsSecret` or the preset `runai`.",
    )
    service_type: Annotated[ServiceType | None, BeforeValidator(_canonicalize_service_type)] = Field(
        default=None, description="The type of Kourier's Service; by default LoadBalancer."
    )
    tls_secret: KubernetesName | None = Field(
        default=None, description="A TLS Secret in `knative-serving`, for Kourier or Contour."
    )
    gateways: Gateways | None = Field(default=None, description="Required for the ingress `gateway-api`.")


class PullSecretsConfig(StrictModel):
    """The pull secret and the namespaces that receive it."""

    namespaces: Annotated[list[KubernetesName], STRING_OR_LIST] = Field(
        default=[], description="Namespaces that get the pull secret, in addition to those of the workloads."
    )
    existing: KubernetesName | None = Field(
        default=None, description="The name of a pull secret that another tool creates in each namespace."
    )
    allow_push_login: bool = Field(
        default=False, description="Allow credentials with push access in the pull secrets of workload namespaces."
    )


class Timeouts(StrictModel):
    """The time that each step may take to become healthy, in seconds."""

    operator: Seconds = Field(default=300, description="For each operator's pods.")
    serving: Seconds = Field(default=300, description="For Knative Serving.")
    eventing: Seconds = Field(default=300, description="For Knative Eventing.")
    workloads: Seconds = Field(default=300, description="For the workloads.")


class ClusterProfile(StrictModel):
    """A reference to a ClusterProfile on the hub."""

    name: KubernetesName = Field(description="The ClusterProfile's name.")
    namespace: KubernetesName = Field(default="knative-operator", description="Its namespace on the hub.")


class HubConfig(ClusterConfig):
    """The connection to the hub whose operator installs a spoke's Knative."""

    stack: StackName = Field(description="The hub's stack.")
    cluster_profile: ClusterProfile = Field(description="The ClusterProfile that represents this cluster on the hub.")


class Site(StrictModel):
    """The `sealift:` keys of a stack's Pulumi config."""

    contents: ContentsName | None = Field(
        default=None, description="The directory under `stacks/`; by default the stack's name."
    )
    overlays: Annotated[list[str], STRING_OR_LIST] = Field(
        default=[],
        description="The overlays to apply, in order: a name under the contents' `overlays/`, or `./a/path`.",
    )
    registry: RegistryConfig = Field(description="The private registry.")
    cluster: ClusterConfig | None = Field(default=None, description="The cluster. Required unless `mirrorOnly` is set.")
    bundle: str | None = Field(
        default=None, description="A bundle or a directory of bundles; `SEALIFT_BUNDLE` takes precedence."
    )
    ingress: IngressConfig = Field(default_factory=IngressConfig, description="How Knative Services are exposed.")
    pull_secrets: PullSecretsConfig = Field(
        default_factory=PullSecretsConfig, description="The pull secret and the namespaces that receive it."
    )
    timeouts: Timeouts = Field(default_factory=Timeouts, description="The timeout of each step, such as `300s`.")
    workloads: Annotated[list[str], STRING_OR_LIST] = Field(
        default=[], description="Directories of additional manifests, written on the air-gapped host."
    )
    secrets: dict[str, ConfigSecret] = Field(
        default={}, description="Values for the workloads' Secrets, as Pulumi secrets."
    )
    online: bool = Field(default=False, description="Copy images from their source registries, without a bundle.")
    mirror_only: Annotated[list[ContentsName], STRING_OR_LIST] = Field(
        default=[], description="Only mirror the images of these contents. The stack has no cluster."
    )
    hub: HubConfig | None = Field(default=None, description="Makes the stack a spoke of that hub.")
    trusted_key: str | None = Field(
        default=None, description="A public key file. Bundles that are not signed with that key are rejected."
    )
    adopt: str | None = Field(
        default=None, description="The UID of a cluster whose existing installation the stack may take over."
    )

    @model_validator(mode="after")
    def _require_cluster_or_mirror_only(self) -> Self:
        if self.mirror_only and (
            self.cluster or self.hub or self.contents or self.overlays or self.registry.mirrored_by
        ):
            message = "a mirrorOnly stack has no cluster, hub, contents, overlays or mirroredBy"
            hint = "Remove those keys, or remove sealift:mirrorOnly."
            raise create_validation_error(message, hint, code="mirror-only-conflict")
        if not self.mirror_only and not self.cluster:
            hint = "Run `pulumi config set --path sealift:cluster.context NAME`."
            raise create_validation_error("sealift:cluster is missing", hint, code="cluster-missing")
        return self
