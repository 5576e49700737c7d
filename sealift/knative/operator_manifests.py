"""The manifests inside the operator's image, and the overrides that redirect their images to the mirror."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sealift.core.errors import Finding
from sealift.core.fields import FieldPath, format_field_path, get_field, iter_leaves
from sealift.core.versions import parse_version
from sealift.core.yaml_loader import parse_documents
from sealift.knative.specs import get_override_path
from sealift.kubernetes.image_fields import (
    QUALIFIED_IMAGE_PATTERN,
    ImageField,
    canonicalize_image,
    find_image_fields,
    rewrite_images,
)
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import ImageUse, LockStep

MANIFESTS_DIRECTORY = "/var/run/ko"

_OVERRIDABLE_KINDS = {"Deployment", "StatefulSet", "DaemonSet", "Job"}
_CONTAINERS_PATH = ("spec", "template", "spec", "containers")


class _OverrideKey(NamedTuple):
    """The entry of a KnativeServing's or KnativeEventing's spec that sets an image, as `ImageUse` stores it."""

    via: Literal["config", "override"]
    key: str


@dataclass(frozen=True)
class OperatorManifests:
    """The `files` of the operator's image, by path relative to `MANIFESTS_DIRECTORY`."""

    files: Mapping[str, bytes]

    def list_directories(self, parent: str) -> list[str]:
        """Return the names of the subdirectories of `parent`, sorted by version and then by name."""
        prefix = f"{parent}/"
        directory_names = set()
        for path in self.files:
            name, separator, _ = path.removeprefix(prefix).partition("/")
            if path.startswith(prefix) and separator:
                directory_names.add(name)
        return sorted(directory_names, key=lambda name: (parse_version(name), name))

    def list_versions(self, step: LockStep) -> list[str]:
        """Return the versions of Serving or Eventing that this operator supports, oldest first."""
        return [name for name in self.list_directories(f"knative-{step}") if len(parse_version(name)) == 3]

    def read_objects(self, directory: str) -> list[KubernetesObject]:
        """Return the manifests in the YAML files below `directory`, in the order of their paths."""
        manifests = []
        for path in sorted(self.files):
            if path.startswith(f"{directory}/") and path.endswith((".yaml", ".yml")):
                documents = parse_documents(self.files[path], f"{MANIFESTS_DIRECTORY}/{path}", strict=False)
                manifests += [document.data for document in documents]
        return manifests


def extract_feature_defaults(manifests: list[KubernetesObject]) -> dict[str, str]:
    """Return the default of each feature flag, which upstream documents in the `_example` of `config-features`."""
    for manifest in manifests:
        if manifest["kind"] == "ConfigMap" and manifest["metadata"]["name"] == "config-features":
            flags = dict(manifest.get("data") or {})
            example_text = flags.pop("_example", "")
            for example in parse_documents(example_text.encode(), "config-features", strict=False):
                flags = example.data | flags
            return {flag: str(value) for flag, value in sorted(flags.items())}
    return {}


def find_image_uses(step: LockStep, manifests: list[KubernetesObject]) -> list[tuple[ImageUse, str]]:
    """Return each override that `manifests` need, with the canonical reference of the image that it replaces."""
    images: dict[_OverrideKey, str] = {}
    for manifest in manifests:
        for field in find_image_fields(manifest, include_settings=True):
            if override_key := _get_override_key(manifest, field):
                images[override_key] = canonicalize_image(field.image)
    # A variable reads an image from a ConfigMap only when the pod starts. An override of the variable restarts the pod.
    for variable in _list_environment_variables(manifests):
        source = get_field(variable, "valueFrom", "configMapKeyRef", default={})
        source_key = _OverrideKey("config", f"{source.get('name')}/{source.get('key')}")
        if image := images.get(source_key):
            images.setdefault(_OverrideKey("override", variable["name"]), image)
    return [(ImageUse(step=step, via=via, key=key), image) for (via, key), image in images.items()]


def apply_overrides(manifest: KubernetesObject, spec: KubernetesObject) -> KubernetesObject:
    """Return a copy of `manifest` with the images that the operator would set for a resource with `spec`."""

    def resolve_image(field: ImageField) -> str:
        override_key = _get_override_key(manifest, field)
        if override_key is None:
            return field.image
        return str(get_field(spec, *get_override_path(*override_key), default=field.image))

    return rewrite_images(manifest, resolve_image, include_settings=True)


def find_unmirrored_images(
    manifests: list[KubernetesObject], spec: KubernetesObject, addresses: Mapping[str, str]
) -> Iterator[Finding]:
    """Yield a finding for each image in `manifests` that the overrides in `spec` miss or set to a wrong value.

    `addresses` maps the canonical reference of each image to its reference in the mirror.
    """
    hint = "sealift cannot mirror all images of this release. Choose another version, and report this message."
    for manifest in manifests:
        if manifest["kind"] == "CustomResourceDefinition":
            continue
        metadata = manifest["metadata"]
        name = metadata.get("name") or metadata["generateName"]
        for path, image in _find_unmirrored_fields(manifest, spec, addresses):
            location = f"{manifest['kind']} {name}: {format_field_path(path)}"
            yield Finding(location, f"no override sends {image} to the mirror", hint, code="missing-image-override")


def _find_unmirrored_fields(
    manifest: KubernetesObject, spec: KubernetesObject, addresses: Mapping[str, str]
) -> Iterator[tuple[FieldPath, str]]:
    """Apply the overrides, verify each known image field, and search all other strings for image references."""
    original_images = {field.path: field.image for field in find_image_fields(manifest, include_settings=True)}
    for path, value in iter_leaves(apply_overrides(manifest, spec)):
        if path in original_images:
            if value != addresses.get(canonicalize_image(original_images[path])):
                yield path, original_images[path]
        elif isinstance(value, str) and path[-1] != "_example":
            for image in QUALIFIED_IMAGE_PATTERN.findall(value):
                yield path, image


def _get_override_key(manifest: KubernetesObject, field: ImageField) -> _OverrideKey | None:
    """Return the entry through which the operator changes `field`, or None if it has none."""
    name = manifest["metadata"].get("generateName") or manifest["metadata"]["name"]
    if manifest["kind"] == "ConfigMap":
        return _OverrideKey("config", f"{name}/{field.path[-1]}")
    if manifest["kind"] == "Image":
        return _OverrideKey("override", name)
    if manifest["kind"] not in _OVERRIDABLE_KINDS or field.path[:4] != _CONTAINERS_PATH:
        return None
    container_or_variable_name = get_field(manifest, *field.path[:-1])["name"]
    if field.path[-1] == "image":
        # Many workloads have containers of the same name, so the key always includes the workload's name.
        return _OverrideKey("override", f"{name}/{container_or_variable_name}")
    return _OverrideKey("override", container_or_variable_name)


def _list_environment_variables(manifests: list[KubernetesObject]) -> list[KubernetesObject]:
    containers = [*get_field(manifest, *_CONTAINERS_PATH, default=[]) for manifest in manifests]
    return [*get_field(container, "env", default=[]) for container in containers]
