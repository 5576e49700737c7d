"""Rendering of the Runtime Component Operator's upstream manifests for a cluster that pulls from a mirror."""

import json
from collections.abc import Callable, Iterable, Mapping

from sealift.config.contents import RuntimeComponents
from sealift.core.errors import SealiftError
from sealift.core.fields import select_fields
from sealift.kubernetes.image_fields import find_image_fields, rewrite_images
from sealift.kubernetes.kinds import get_group_kind, is_cluster_scoped
from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object
from sealift.kubernetes.pod_specs import find_pod_specs
from sealift.kubernetes.reservation import Reservation

RCO_CRDS_FILE = "runtime-component-crd.yaml"
RCO_OPERATOR_FILE = "runtime-component-operator.yaml"
_WATCH_ALL_RBAC_FILE = "runtime-component-rbac-watch-all.yaml"
_WATCH_ANOTHER_RBAC_FILE = "runtime-component-rbac-watch-another.yaml"
RCO_MANIFEST_FILES = (RCO_CRDS_FILE, RCO_OPERATOR_FILE, _WATCH_ALL_RBAC_FILE, _WATCH_ANOTHER_RBAC_FILE)

type ManifestsByFile = Mapping[str, list[KubernetesObject]]  # Has a key for each of `RCO_MANIFEST_FILES`.


def find_rco_image(operator_manifests: Iterable[KubernetesObject]) -> str:
    """Return the operator's image as its manifests name it. Raise `SealiftError` unless there is exactly one."""
    images = {field.image for manifest in operator_manifests for field in find_image_fields(manifest)}
    if len(images) != 1:
        message = f"expected one image, and found {len(images)}"
        hint = "Check `runtimeComponents.version` and `sources.runtimeComponentOperator` in contents.yaml."
        raise SealiftError(RCO_OPERATOR_FILE, message, hint, code="unexpected-rco-images")
    return images.pop()


def get_watched_namespace(settings: RuntimeComponents) -> str:
    """Return the one namespace that the operator watches, or "" if it watches all."""
    if settings.watch == "all":
        return ""
    return settings.namespace if settings.watch == "own" else settings.watch


def build_rco_waves(
    files: ManifestsByFile,
    settings: RuntimeComponents,
    *,
    get_image_address: Callable[[str], str],
    pull_secret: str | None,
) -> list[list[KubernetesObject]]:
    """Return two waves: the objects that the operator reads at startup, then its Deployment.

    `get_image_address` returns the reference in the mirror for an image. The waves do not include their namespaces.
    """
    # The operator creates this ConfigMap itself if it is missing.
    config_data = {"defaultHostname": settings.default_hostname or ""}
    config_map = create_object("v1", "ConfigMap", "runtime-component-operator", data=config_data)
    prerequisites = []
    deployments = []
    for upstream_manifest in (*files[RCO_CRDS_FILE], config_map, *_render_operator_manifests(files, settings)):
        manifest = _normalize_manifest(upstream_manifest, settings.namespace)
        if manifest["kind"] == "Deployment":
            deployments.append(_redirect_to_mirror(manifest, get_image_address, pull_secret))
        else:
            prerequisites.append(manifest)
    return [prerequisites, deployments]


def list_rco_reservations(files: ManifestsByFile, settings: RuntimeComponents) -> dict[ObjectKey, Reservation]:
    """Return the objects of `build_rco_waves`, each with the setting that changes it."""
    owner = "sealift's Runtime Component Operator installation"
    config_hint = "Set `runtimeComponents.defaultHostname` in contents.yaml, and remove the manifest."
    default_hint = "Remove the manifest, or set `runtimeComponents.install: false` to install the operator yourself."
    reservations = {}
    for wave in build_rco_waves(files, settings, get_image_address=str, pull_secret=None):
        for manifest in wave:
            hint = config_hint if manifest["kind"] == "ConfigMap" else default_hint
            reservations[ObjectKey.from_object(manifest)] = Reservation(owner, hint)
    return reservations


def _render_operator_manifests(files: ManifestsByFile, settings: RuntimeComponents) -> list[KubernetesObject]:
    """Return the operator and the RBAC objects for its watch mode, with the namespace placeholders replaced."""
    watched_namespace = get_watched_namespace(settings)
    if watched_namespace == settings.namespace:
        rbac_manifests = []
    elif watched_namespace:
        rbac_manifests = files[_WATCH_ANOTHER_RBAC_FILE]
    else:
        rbac_manifests = files[_WATCH_ALL_RBAC_FILE]
    text = json.dumps([*files[RCO_OPERATOR_FILE], *rbac_manifests])
    text = text.replace("RUNTIME_COMPONENT_WATCH_NAMESPACE", watched_namespace)
    text = text.replace("RUNTIME_COMPONENT_OPERATOR_NAMESPACE", settings.namespace)
    manifests: list[KubernetesObject] = json.loads(text)
    return manifests


def _normalize_manifest(upstream_manifest: KubernetesObject, default_namespace: str) -> KubernetesObject:
    manifest = {field: value for field, value in upstream_manifest.items() if field != "status"}
    manifest["metadata"] = {field: value for field, value in manifest["metadata"].items() if value is not None}
    if not is_cluster_scoped(get_group_kind(manifest)):
        manifest["metadata"].setdefault("namespace", default_namespace)
    return manifest


def _redirect_to_mirror(
    deployment: KubernetesObject, get_image_address: Callable[[str], str], pull_secret: str | None
) -> KubernetesObject:
    mirrored_deployment = rewrite_images(deployment, lambda field: get_image_address(field.image))
    for _, pod_spec in find_pod_specs(mirrored_deployment):
        if pull_secret:
            pod_spec["imagePullSecrets"] = [{"name": pull_secret}]
        # These variables name public images for OpenShift's catalog. The operator reads none of them.
        for _, variables in select_fields(pod_spec, "containers.*.env"):
            variables[:] = [variable for variable in variables if not variable["name"].startswith("RELATED_IMAGE_")]
    return mirrored_deployment
