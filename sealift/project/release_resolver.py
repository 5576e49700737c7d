"""Downloads the releases of Knative and the Runtime Component Operator, and finds their images and vendored files."""

from collections.abc import Collection, Iterable
from urllib.parse import urljoin

from sealift import oci
from sealift.config.contents import Knative, RuntimeComponents
from sealift.core.errors import SealiftError, raise_if_findings
from sealift.core.fields import get_field
from sealift.core.filesystem import compute_checksum
from sealift.core.formatting import suggest_closest_match
from sealift.core.versions import get_minor_version, parse_version
from sealift.core.yaml_loader import parse_documents
from sealift.knative.compatibility import resolve_version
from sealift.knative.inventory import create_inventory
from sealift.knative.operator_chart import OPERATOR_CHART_NAME, OPERATOR_IMAGE_KEY, OperatorChart
from sealift.knative.operator_manifests import (
    MANIFESTS_DIRECTORY,
    OperatorManifests,
    extract_feature_defaults,
    find_image_uses,
    find_unmirrored_images,
)
from sealift.knative.specs import build_image_overrides
from sealift.kubernetes.image_fields import canonicalize_image
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.scheduling import find_container_images
from sealift.lockfile.model import NEWEST_VERSION, ImageUse, Lock, LockedKnativeComponent, LockRequest, LockStep
from sealift.lockfile.vendor import (
    CLUSTER_PROFILE_CRD_FILE,
    KNATIVE_CRDS_FILE,
    KNATIVE_OBJECTS_FILE,
    OPERATOR_CRDS_FILE,
    get_vendored_file_name,
    serialize_objects,
    trim_descriptions,
)
from sealift.project.contents_files import ContentsFiles
from sealift.project.image_pinner import ImagePinner
from sealift.project.lock_request import RequestedImage
from sealift.project.validation import create_placeholder_registry
from sealift.rco.manifests import RCO_MANIFEST_FILES, find_rco_image
lazy from sealift.http.download import download_bytes

_MAX_SUGGESTED_VERSION_COUNT = 12
_RCO_DESCRIPTION_DEPTH = 3  # These CRDs are applied to the cluster, where `kubectl explain` shows their descriptions.
_NO_DESCRIPTIONS = -1  # For CRDs that are vendored only for validation.


class ReleaseResolver:
    """Resolves the releases that `request` names, and adds their images to `pinner`.

    Attributes:
        components: The locked "serving" and "eventing", if the contents have Knative.
        vendored_files: The content of each file for `vendor/`, by name.
    """

    def __init__(self, files: ContentsFiles, request: LockRequest, pinner: ImagePinner) -> None:
        self.components: dict[str, LockedKnativeComponent] = {}
        self.vendored_files: dict[str, bytes] = {}
        self._files = files
        self._sources = files.contents.sources
        self._request = request
        self._pinner = pinner
        self._inventory: list[KubernetesObject] = []

    def resolve_releases(self) -> None:
        """Fill `components` and `vendored_files`. Raise `SealiftError` if a release or an image is unavailable."""
        if self._files.contents.knative:
            self._resolve_knative(self._files.contents.knative)
        if self._files.rco:
            self._resolve_rco(self._files.rco)

    def _resolve_knative(self, knative: Knative) -> None:
        manifests = self._resolve_operator(knative.version)
        request = self._request
        objects = [
            *self._resolve_component(manifests, "serving", request.serving, "ingress", [request.ingress or ""]),
            *self._resolve_component(manifests, "eventing", request.eventing, "eventing-source", request.sources),
        ]
        crds_by_name = {
            manifest["metadata"]["name"]: manifest
            for manifest in objects
            if manifest["kind"] == "CustomResourceDefinition"
        }
        self._vendor_objects(KNATIVE_CRDS_FILE, trim_descriptions(list(crds_by_name.values()), _NO_DESCRIPTIONS))
        self._vendor_objects(KNATIVE_OBJECTS_FILE, self._inventory)
        if knative.operator.multicluster:
            url = f"{self._sources.cluster_inventory}/multicluster.x-k8s.io_clusterprofiles.yaml"
            self._vendor_objects(CLUSTER_PROFILE_CRD_FILE, _download_documents(url))

    def _resolve_operator(self, version: str) -> OperatorManifests:
        """Vendor the operator's chart, pin its images, and return the manifests that its image contains."""
        chart = self._download_chart(version)
        archive_name, archive = chart.build_patched_archive(version)
        self.vendored_files[archive_name] = archive
        self._vendor_objects(OPERATOR_CRDS_FILE, trim_descriptions(chart.extract_crds(), _NO_DESCRIPTIONS))
        image_uses = chart.find_images()
        self._pin_images(image_uses)
        operator_source = next(source for use, source in image_uses if use.key == OPERATOR_IMAGE_KEY)
        operator_pin = self._pinner.pins[operator_source]
        return OperatorManifests(oci.read_image_files(self._pinner.get_store(), operator_pin, MANIFESTS_DIRECTORY))

    def _download_chart(self, version: str) -> OperatorChart:
        index_url = f"{self._sources.chart_repository}/index.yaml"
        entries = {
            str(entry["version"]).removeprefix("v"): entry
            for index in _download_documents(index_url)
            for entry in get_field(index, "entries", OPERATOR_CHART_NAME, default=[])
        }
        if version not in entries:
            raise SealiftError(
                self._files.document.format_location("knative", "version"),
                f"{index_url} has no operator {version}",
                f"Use one of: {', '.join(_suggest_versions(version, entries))}.",
                code="operator-version-not-found",
            )
        entry = entries[version]
        chart_url = urljoin(index_url, entry["urls"][0])
        archive = download_bytes(chart_url)
        if compute_checksum(archive) != f"sha256:{entry.get('digest')}":
            message = f"the chart's checksum is not the one in {index_url}"
            raise SealiftError(chart_url, message, "Try again, and check any proxy.", code="chart-checksum-mismatch")
        return OperatorChart.from_archive(archive, chart_url)

    def _resolve_component(
        self,
        manifests: OperatorManifests,
        step: LockStep,
        requested_version: str | None,
        extension_type: str,
        extension_names: Collection[str],
    ) -> list[KubernetesObject]:
        """Lock Serving or Eventing with its extensions (the ingress or the event sources), and return its objects.

        For a disabled component, whose `requested_version` is None, only the supported versions are recorded.
        """
        supported_versions = manifests.list_versions(step)
        if not requested_version:
            self.components[step] = LockedKnativeComponent(carried=supported_versions)
            return []
        version = self._select_version(step, requested_version, supported_versions)
        objects = manifests.read_objects(f"knative-{step}/{version}")
        extensions_directory = f"{extension_type}/{get_minor_version(version)}"
        available_names = manifests.list_directories(extensions_directory)
        for name in extension_names:
            if name not in available_names:
                raise SealiftError(
                    self._files.document.format_location("knative", step),
                    f"operator {self._request.operator} has no {name} for {step} {version}",
                    suggest_closest_match(name, available_names),
                    code="knative-extension-not-found",
                )
            objects += manifests.read_objects(f"{extensions_directory}/{name}")
        features = extract_feature_defaults(objects) if step == "serving" else {}
        self.components[step] = LockedKnativeComponent(carried=supported_versions, version=version, features=features)
        self._inventory += create_inventory(step, version, objects)
        if self._request.existing_operator != "openshift-serverless":  # Serverless has its own images.
            self._pin_images(find_image_uses(step, objects))
            self._require_complete_overrides(step, objects)
        return objects

    def _select_version(self, step: LockStep, requested_version: str, supported_versions: list[str]) -> str:
        version_prefix = None if requested_version == NEWEST_VERSION else requested_version
        if version := resolve_version(version_prefix, supported_versions):
            return version
        raise SealiftError(
            self._files.document.format_location("knative", step),
            f"operator {self._request.operator} does not support {step} {requested_version}",
            f"Use one of {', '.join(supported_versions)}, or another operator. Upgrade {step} before the operator"
            " drops its version.",
            code="knative-version-unsupported",
        )

    def _require_complete_overrides(self, step: LockStep, objects: list[KubernetesObject]) -> None:
        """Raise if the operator's image overrides would leave an image of `objects` outside the private registry."""
        partial_lock = Lock(request=self._request, images=self._pinner.list_locked_images())
        registry = create_placeholder_registry()
        overrides = build_image_overrides(step, partial_lock, registry)
        addresses = {source: registry.get_image_address(pin) for source, pin in self._pinner.pins.items()}
        raise_if_findings(find_unmirrored_images(objects, overrides, addresses))

    def _resolve_rco(self, settings: RuntimeComponents) -> None:
        base_url = f"{self._sources.runtime_component_operator}/{settings.version}/kubectl"
        all_objects = []
        for name in RCO_MANIFEST_FILES:
            objects = _download_documents(f"{base_url}/{name}")
            self._vendor_objects(get_vendored_file_name(name), trim_descriptions(objects, _RCO_DESCRIPTION_DEPTH))
            all_objects += objects
        if settings.install:
            use = ImageUse(step="rco", via="manifest", key="Runtime Component Operator")
            source = canonicalize_image(find_rco_image(all_objects))
            # The operator's affinity excludes the platforms for which its image is not built.
            pod_specs = [pod_spec for manifest in all_objects for _, _, pod_spec in find_container_images(manifest)]
            self._pinner.pin_images(RequestedImage(use, source, pod_spec=pod_spec) for pod_spec in pod_specs)

    def _pin_images(self, image_uses: Iterable[tuple[ImageUse, str]]) -> None:
        self._pinner.pin_images(RequestedImage(use, source) for use, source in image_uses)

    def _vendor_objects(self, file_name: str, objects: list[KubernetesObject]) -> None:
        self.vendored_files[file_name] = serialize_objects(objects)


def _download_documents(url: str) -> list[KubernetesObject]:
    return [document.data for document in parse_documents(download_bytes(url), url, strict=False)]


def _suggest_versions(version: str, available_versions: Collection[str]) -> list[str]:
    """Return the newest available patch releases of the same minor version or, if it has none, the newest of all."""
    minor_version = get_minor_version(version)
    patch_releases = [release for release in available_versions if get_minor_version(release) == minor_version]
    return sorted(patch_releases or available_versions, key=parse_version)[-_MAX_SUGGESTED_VERSION_COUNT:]
