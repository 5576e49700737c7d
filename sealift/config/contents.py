"""The schema of `contents.yaml`: what to install. The file is bundled, shared by stacks, and contains no secret."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sealift.config.base_model import StrictModel, create_validation_error
from sealift.config.field_types import LOWER_CASE, STRING_OR_LIST, KubernetesName, ReleaseVersion, Shorthand, Version
from sealift.core.errors import SealiftError
from sealift.kubernetes.image_fields import canonicalize_image

DEFAULT_OPERATOR_VERSION = "1.21.4"
DEFAULT_RCO_VERSION = "1.6.2"
OCI_SCHEME = "oci://"

_MAX_RELEASE_NAME_LENGTH = 53  # Helm's limit.


def _parse_image(text: str) -> str:
    try:
        return canonicalize_image(text)
    except SealiftError as error:
        raise create_validation_error(error.message, error.findings[0].hint, code=error.code) from None


def _validate_platform(text: str) -> str:
    if not re.fullmatch(r"all|[a-z]+/[a-z0-9]+(/v\d+)?", text):
        hint = "Write it as linux/amd64, or write `all`."
        raise create_validation_error(f"{text!r} is not a platform", hint, code="invalid-platform")
    return text


def _parse_http_url(text: str) -> str:
    """Return the URL without a trailing slash. No message quotes `text`, because it may contain a password."""
    url = text.strip()
    url_parts = urlsplit(url)
    if url_parts.scheme not in ("http", "https") or not url_parts.hostname:
        raise create_validation_error("expected an HTTP or HTTPS URL", "Start it with https://.", code="invalid-url")
    return _reject_url_credentials(url).rstrip("/")


def _parse_chart_version(value: Any) -> str:
    if not isinstance(value, str):
        hint = 'Write the whole version in quotes, as "1.20.2".'
        raise create_validation_error("a bare number is not a version", hint, code="unquoted-version")
    if not re.fullmatch(r"v?[0-9]+(\.[0-9]+){0,2}([-+][0-9A-Za-z.+-]+)?", value):
        hint = 'Write one exact version, as "1.20.2".'
        raise create_validation_error(f"{value!r} is not a chart version", hint, code="invalid-version")
    return value


def _reject_url_credentials(text: str) -> str:
    if re.match(r"\w+://[^/]*@", text):
        raise create_validation_error(
            "the URL contains credentials, and the contents file is shared",
            "Use `docker login` or ~/.netrc instead.",
            code="url-contains-credentials",
        )
    return text


def _expand_section_toggle(value: Any) -> Any:
    """A section is enabled with its defaults if it is `true` or null, and disabled if it is `false`."""
    if value is False:
        return None
    if value is True or value is None:
        return {}
    return value


def _expand_image_name(value: Any) -> Any:
    return {"image": value} if isinstance(value, str) else value


ImageName = Annotated[str, AfterValidator(_parse_image)]
HttpUrl = Annotated[str, AfterValidator(_parse_http_url)]
Platform = Annotated[str, LOWER_CASE, AfterValidator(_validate_platform)]
Stage = Literal["prerequisites", "workloads"]
STAGES: tuple[Stage, ...] = ("prerequisites", "workloads")  # In install order.
OperatorDistribution = Literal["upstream", "openshift-serverless"]
IngressName = Literal["kourier", "gateway-api", "istio", "contour"]
_SECTION_TOGGLE = Shorthand(_expand_section_toggle, json_type="boolean")
_IMAGE_NAME_ONLY = Shorthand(_expand_image_name)


class AccessProvider(StrictModel):
    """A credential plugin with which a hub's operator authenticates to spokes."""

    name: KubernetesName = Field(description="The provider's name in each ClusterProfile's `status.accessProviders`.")
    image: ImageName = Field(description="The image that contains the credential plugin.")
    command: str = Field(description="The plugin's path in that image, such as `/bin/secretreader-plugin`.")
    args: list[str] = Field(default=[], description="The plugin's arguments.")


class Multicluster(StrictModel):
    """The settings of a hub's operator."""

    providers: list[AccessProvider] = Field(min_length=1, description="How the operator authenticates to spokes.")


class Operator(StrictModel):
    """The Knative Operator."""

    install: bool = Field(default=True, description="`false` if the cluster already has the operator.")
    distribution: Annotated[OperatorDistribution, LOWER_CASE] = Field(
        default="upstream",
        description="With `install: false`, the cluster's operator: `upstream` or `openshift-serverless`.",
    )
    values: dict[str, Any] = Field(default={}, description="Helm values, merged last.")
    multicluster: Multicluster | None = Field(
        default=None, description="Makes the cluster a hub. Requires operator 1.22 or later."
    )


class KnativeComponent(StrictModel):
    """The settings that Serving and Eventing have in common."""

    version: Version | None = Field(default=None, description="By default the newest that the operator supports.")
    spec: dict[str, Any] = Field(
        default={}, description="Merged last into the resource's `spec`; `null` removes a key."
    )


class Serving(KnativeComponent):
    """Knative Serving."""

    ingress: Annotated[IngressName, LOWER_CASE] = Field(
        default="kourier", description="The networking layer. Only Kourier includes its own data plane."
    )


class Eventing(KnativeComponent):
    """Knative Eventing."""

    sources: Annotated[list[Annotated[str, LOWER_CASE]], STRING_OR_LIST] = Field(
        default=[], description="Optional event sources: ceph, github, gitlab, kafka, rabbitmq, redis."
    )


class Knative(StrictModel):
    """The Knative Operator and the components that it installs."""

    version: ReleaseVersion = Field(
        default=DEFAULT_OPERATOR_VERSION,
        description="The Knative Operator's version, in quotes. If omitted, an existing lock's version is kept.",
    )
    preset: Annotated[Literal["runai"] | None, LOWER_CASE] = Field(
        default=None, description="Sets the feature flags, metrics, URLs and replica counts that Run:ai requires."
    )
    operator: Operator = Field(default_factory=Operator, description="The operator, and its Helm release.")
    serving: Annotated[Serving | None, _SECTION_TOGGLE] = Field(
        default_factory=Serving, description="Enabled unless `false`."
    )
    eventing: Annotated[Eventing | None, _SECTION_TOGGLE] = Field(
        default=None, description="Disabled unless the key is present."
    )

    @classmethod
    def _allows_null_value(cls, key: str) -> bool:
        return key == "eventing"

    @model_validator(mode="after")
    def _validate_existing_operator(self) -> Self:
        operator = self.operator
        is_serverless = operator.distribution == "openshift-serverless"
        if operator.install and is_serverless:
            message = "sealift cannot install the operator.distribution openshift-serverless"
            raise create_validation_error(
                message, "Set `operator.install: false`.", code="unsupported-operator-setting"
            )
        settings: dict[str, bool] = {}
        if not operator.install:
            settings |= {"operator.values": bool(operator.values), "operator.multicluster": bool(operator.multicluster)}
        if is_serverless:
            settings["serving.ingress"] = bool(self.serving and self.serving.ingress not in ("kourier", "istio"))
            settings["eventing.sources"] = bool(self.eventing and self.eventing.sources)
            for name, component in (("serving", self.serving), ("eventing", self.eventing)):
                for field in ("registry", "controller-custom-certs"):
                    settings[f"{name}.spec.{field}"] = bool(component and field in component.spec)
        if names := [name for name, is_set in settings.items() if is_set]:
            message = f"an existing {operator.distribution} operator does not support the value of {', '.join(names)}"
            raise create_validation_error(message, "Remove the setting.", code="unsupported-operator-setting")
        return self


class RuntimeComponents(StrictModel):
    """The Runtime Component Operator."""

    version: ReleaseVersion = Field(
        default=DEFAULT_RCO_VERSION, description="The Runtime Component Operator's version, in quotes."
    )
    watch: Annotated[KubernetesName, LOWER_CASE] = Field(
        default="all", description="`all`, `own`, or the one namespace to watch."
    )
    namespace: KubernetesName = Field(
        default="runtime-component-operator", description="The namespace in which the operator runs."
    )
    default_hostname: str | None = Field(
        default=None, description="Exposed components get the host `<name>-<namespace>.<defaultHostname>`."
    )
    install: bool = Field(default=True, description="`false` if the cluster already has the operator.")


class ExtraImage(StrictModel):
    """An image to mirror, whether or not a manifest names it."""

    image: ImageName = Field(description="The image's name. An entry may consist of only this name.")
    archive: str | None = Field(
        default=None,
        description="An OCI layout or `docker save` file that contains the image, relative to the contents directory.",
    )


class Chart(StrictModel):
    """A Helm chart, which `sealift lock` renders."""

    name: KubernetesName = Field(max_length=_MAX_RELEASE_NAME_LENGTH, description="The release name.")
    chart: Annotated[str, AfterValidator(_reject_url_credentials)] = Field(
        description="`oci://host/path`, a name in `repository`, or `./a/path` relative to the contents directory."
    )
    repository: HttpUrl | None = Field(default=None, description="The Helm repository; serves `index.yaml`.")
    version: Annotated[str, BeforeValidator(_parse_chart_version)] | None = Field(
        default=None, description="The chart's exact version, in quotes. Optional for a local chart."
    )
    namespace: KubernetesName = Field(default="default", description="The release's namespace.")
    stage: Annotated[Stage, LOWER_CASE] = Field(
        default="prerequisites", description="`prerequisites` is installed before Knative, `workloads` after it."
    )
    values_files: Annotated[list[Annotated[str, Field(min_length=1)]], STRING_OR_LIST] = Field(
        default=[], description="Helm values files, relative to the contents directory. A later file takes precedence."
    )
    values: dict[str, Any] = Field(default={}, description="Helm values, merged last.")

    @property
    def is_local(self) -> bool:
        """Whether `chart` is the path of a directory or an archive."""
        return self.chart.startswith(("./", "../"))

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        is_name = re.fullmatch(r"\w[\w.-]*", self.chart) is not None
        is_valid = is_name if self.repository else self.is_local or self.chart.startswith(OCI_SCHEME)
        if not is_valid:
            raise create_validation_error(
                f"chart is {self.chart!r}, {'with' if self.repository else 'without'} `repository`",
                "Write `chart: NAME` with `repository: URL`, or only `chart: oci://HOST/PATH` or `chart: ./PATH`.",
                code="invalid-chart-source",
            )
        if self.chart.startswith(OCI_SCHEME) and not re.fullmatch(r"oci://[^/]+/[^:@]+", self.chart):
            hint = "Write `chart: oci://HOST/PATH` without a tag or digest, and set `version`."
            raise create_validation_error(f"{self.chart!r} is not an OCI repository", hint, code="invalid-chart-source")
        if not self.version and not self.is_local:
            hint = 'Add the exact version, as `version: "1.2.3"`.'
            raise create_validation_error(f"chart {self.name} has no version", hint, code="missing-key")
        return self


def _validate_chart_list(charts: list[Chart]) -> list[Chart]:
    for name, count in Counter(chart.name for chart in charts).items():
        if count > 1:
            hint = "Give each chart its own release name."
            raise create_validation_error(f"{count} charts have the name {name}", hint, code="duplicate-chart")
    return charts


class Sources(StrictModel):
    """The servers from which the connected host downloads."""

    registries: dict[Annotated[str, LOWER_CASE], HttpUrl] = Field(
        default={},
        description="Maps the host of a registry or of a chart's repository to the URL that serves it, such as a"
        " pull-through cache.",
    )
    chart_repository: HttpUrl = Field(
        default="https://knative.github.io/operator", description="The Helm repository; serves `index.yaml`."
    )
    runtime_component_operator: HttpUrl = Field(
        default="https://raw.githubusercontent.com/application-stacks/runtime-component-operator/main/deploy/releases",
        description="Serves `<version>/kubectl/`.",
    )
    cluster_inventory: HttpUrl = Field(
        default="https://raw.githubusercontent.com/kubernetes-sigs/cluster-inventory-api/v0.1.2/config/crd/bases",
        description="Serves the ClusterProfile CRD, for a hub.",
    )
    python: HttpUrl = Field(
        default="https://github.com/astral-sh/python-build-standalone/releases/download",
        description="Serves the releases of the kit's Python.",
    )
    pulumi: HttpUrl = Field(
        default="https://github.com/pulumi", description="Serves `<project>/releases/download/`, for the kit."
    )
    package_index: HttpUrl | None = Field(
        default=None, description="The package index for the kit's wheels; by default the one that pip uses."
    )


class Contents(StrictModel):
    """What to install, and the images to mirror."""

    platforms: Annotated[list[Platform], STRING_OR_LIST] = Field(
        default=["linux/amd64"], min_length=1, description="The nodes' platforms, or `all`."
    )
    knative: Annotated[Knative | None, _SECTION_TOGGLE] = Field(
        default_factory=Knative, description="Enabled unless `false`."
    )
    runtime_components: Annotated[RuntimeComponents | None, _SECTION_TOGGLE] = Field(
        default=None,
        description="The Runtime Component Operator. Installed if the key is present, or if a workload requires it.",
    )
    charts: Annotated[list[Chart], AfterValidator(_validate_chart_list)] = Field(
        default=[], description="Helm charts. Those of one stage are installed in this order."
    )
    images: Annotated[list[Annotated[ExtraImage, _IMAGE_NAME_ONLY]], STRING_OR_LIST] = Field(
        default=[], description="Images to mirror. Each is rewritten wherever an object names it."
    )
    ignore_images: Annotated[list[Annotated[str, Field(min_length=1)]], STRING_OR_LIST] = Field(
        default=[], description="Text that only looks like an image: exact, or a glob. It is not locked or rewritten."
    )
    internal: Annotated[list[Annotated[str, Field(min_length=1)]], STRING_OR_LIST] = Field(
        default=[],
        description="Registries or repositories that exist only in the air-gapped network, matched by whole path"
        " segments. Their images are not rewritten.",
    )
    sources: Sources = Field(
        default_factory=Sources, description="The servers from which the connected host downloads."
    )

    @classmethod
    def _allows_null_value(cls, key: str) -> bool:
        return key == "runtimeComponents"

    def is_ignored_image(self, text: str) -> bool:
        """Return whether `text`, as a manifest writes it, equals or matches an entry of `ignoreImages`."""
        return any(text == pattern or fnmatchcase(text, pattern) for pattern in self.ignore_images)
