"""The fields of Kubernetes objects that are defined to contain an image. `images.scanner` searches all others."""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sealift.core.fields import FieldPath, get_field, iter_leaves
from sealift.kubernetes.objects import KubernetesObject
from sealift.oci.reference import Reference

# A string that can only be an image reference: it has a registry, a repository, and a tag or digest.
QUALIFIED_IMAGE_PATTERN = re.compile(
    r"[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?(?:/[a-z0-9._-]+)+(?::\w[\w.-]*(?:@sha256:\w{64})?|@sha256:\w{64})"
)

_CONTAINER_LIST_FIELDS = {"containers", "initContainers", "ephemeralContainers", "sidecarContainers"}
_KINDS_WITHOUT_PODS = {"ConfigMap", "Secret", "CustomResourceDefinition"}


@dataclass(frozen=True, slots=True)
class ImageField:
    """The path of a field in a manifest, and the image reference that it contains."""

    path: FieldPath
    image: str


def canonicalize_image(image: str) -> str:
    """Return the fully qualified reference that identifies `image` in a lock. Raise `SealiftError` if invalid."""
    reference = Reference.parse(image)
    if not reference.tag and not reference.digest:
        reference = replace(reference, tag="latest")
    return str(reference)


def is_dockerfile_reference(image: str) -> bool:
    """Return whether the value `image` of an image field is the path of a Dockerfile."""
    return image.startswith(("./", "../"))


def find_image_fields(manifest: KubernetesObject, *, include_settings: bool = False) -> Iterator[ImageField]:
    """Yield the images that the pods of `manifest` pull.

    If `include_settings` is true, also yield fully qualified images in environment variables and ConfigMap data.
    """
    may_define_pods = manifest["kind"] not in _KINDS_WITHOUT_PODS
    for path, value in iter_leaves(manifest):
        if not isinstance(value, str) or path[0] in ("metadata", "status"):
            continue
        is_pod_image = may_define_pods and _is_pod_image(path, value)
        if is_pod_image or (include_settings and _is_image_setting(manifest, path, value)):
            yield ImageField(path, value)


def rewrite_images(
    manifest: KubernetesObject, get_replacement: Callable[[ImageField], object], *, include_settings: bool = False
) -> KubernetesObject:
    """Return a deep copy of `manifest` in which each image is replaced with the result of `get_replacement`."""
    rewritten_manifest = copy.deepcopy(manifest)
    for field in find_image_fields(manifest, include_settings=include_settings):
        parent = get_field(rewritten_manifest, *field.path[:-1])
        parent[field.path[-1]] = get_replacement(field)
    return rewritten_manifest


def _is_pod_image(path: FieldPath, value: str) -> bool:
    if path[-1] == "image":
        # Outside a container, `image` may be a short name that an operator expands.
        is_in_container = len(path) > 2 and path[-3] in _CONTAINER_LIST_FIELDS
        return is_in_container or bool(QUALIFIED_IMAGE_PATTERN.fullmatch(value))
    is_image_volume = path[-2:] == ("image", "reference")
    return is_image_volume or path == ("spec", "applicationImage")


def _is_image_setting(manifest: KubernetesObject, path: FieldPath, value: str) -> bool:
    is_config_map_entry = manifest["kind"] == "ConfigMap" and path[0] == "data" and path[-1] != "_example"
    is_environment_variable = path[-3:-2] == ("env",)
    return (is_config_map_entry or is_environment_variable) and bool(QUALIFIED_IMAGE_PATTERN.fullmatch(value))
