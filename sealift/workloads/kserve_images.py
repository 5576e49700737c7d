"""The images that KServe derives from a runtime's image, and the pods that it creates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import get_field, get_mapping, select_fields
from sealift.kubernetes.images.text import parse_candidate
from sealift.kubernetes.kinds import get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.oci.reference import Reference
from sealift.workloads.image_policy import ImagePolicy

_KSERVE_GROUP = "serving.kserve.io"
_INFERENCE_SERVICE = (_KSERVE_GROUP, "InferenceService")
_RUNTIME_KINDS = {(_KSERVE_GROUP, "ServingRuntime"), (_KSERVE_GROUP, "ClusterServingRuntime")}
_COMPONENT_NAMES = ("predictor", "transformer", "explainer")
_MODEL_PATH = ("spec", "predictor", "model")
_SERVER_TYPE_ANNOTATION = "serving.kserve.io/server-type"
_SERVER_TYPES_WITH_GPU_TAG = {"tensorflow-serving", "torchserve", "huggingfaceserver"}
_GPU_RESOURCE_PREFIXES = ("nvidia.com/gpu", "nvidia.com/mig")


def list_component_specs(manifest: KubernetesObject) -> list[KubernetesObject]:
    """Return the pod specs of a KServe resource. Their pods pull a runtime's image and queue-proxy from the mirror."""
    group_kind = get_group_kind(manifest)
    if group_kind == _INFERENCE_SERVICE:
        return [spec for name in _COMPONENT_NAMES if (spec := get_mapping(manifest, "spec", name))]
    return [get_mapping(manifest, "spec")] if group_kind == (_KSERVE_GROUP, "InferenceGraph") else []


def check_runtime_tags(workloads: Sequence[Document], policy: ImagePolicy) -> Iterator[Finding]:
    """Yield a finding for each InferenceService for which KServe would change the tag of a mirrored image.

    KServe's `UpdateImageTag` does not change an image with a digest, so the pod would run another build.
    """
    runtimes = [document for document in workloads if get_group_kind(document.data) in _RUNTIME_KINDS]
    for service in workloads:
        if get_group_kind(service.data) != _INFERENCE_SERVICE:
            continue
        model = get_mapping(service.data, *_MODEL_PATH)
        for runtime in runtimes:
            if model and _can_select_runtime(service.data, model, runtime.data):
                yield from _check_runtime_tag(service, model, runtime, policy)


def _check_runtime_tag(
    service: Document, model: KubernetesObject, runtime: Document, policy: ImagePolicy
) -> Iterator[Finding]:
    containers = (container for _, container in select_fields(runtime.data, "spec.containers.*"))
    container: KubernetesObject = next(
        (entry for entry in containers if get_field(entry, "name") == "kserve-container"), {}
    )
    image = str(container.get("image"))
    reference = parse_candidate(image)
    if model.get("image") or not reference or reference.digest or not policy.is_external(image):
        return
    tag = _derive_tag(reference, model, container, runtime.data)
    if tag != reference.tag:
        expected_image = replace(reference, tag=tag)
        message = (
            f"KServe derives {expected_image} from the image {image} of the runtime at {runtime.format_location()},"
            " but cannot do so after that image is pinned to a digest"
        )
        hint = f"Add `image: {expected_image}` to this model."
        yield service.create_finding(_MODEL_PATH, message, hint, code="derived-runtime-image")


def _derive_tag(
    reference: Reference, model: KubernetesObject, container: KubernetesObject, runtime: KubernetesObject
) -> str | None:
    if runtime_version := model.get("runtimeVersion"):
        return str(runtime_version)
    default_server_type = runtime["metadata"]["name"].removeprefix("kserve-")
    server_type = get_field(runtime, "metadata", "annotations", _SERVER_TYPE_ANNOTATION, default=default_server_type)
    limits = get_mapping(container, "resources", "limits") | get_mapping(model, "resources", "limits")
    has_gpu = any(name.startswith(_GPU_RESOURCE_PREFIXES) for name in limits)
    if reference.tag and has_gpu and server_type in _SERVER_TYPES_WITH_GPU_TAG:
        return f"{reference.tag.removesuffix('-gpu')}-gpu"
    return reference.tag


def _can_select_runtime(service: KubernetesObject, model: KubernetesObject, runtime: KubernetesObject) -> bool:
    runtime_key = ObjectKey.from_object(runtime)
    if runtime_key.kind == "ServingRuntime" and runtime_key.namespace != ObjectKey.from_object(service).namespace:
        return False
    if runtime_name := model.get("runtime"):
        return bool(runtime_name == runtime_key.name)
    is_multi_node_service = get_field(service, "spec", "predictor", "workerSpec") is not None
    if is_multi_node_service != (get_field(runtime, "spec", "workerSpec") is not None):
        return False
    format_name = get_field(model, "modelFormat", "name")
    return any(
        get_field(model_format, "name") == format_name and get_field(model_format, "autoSelect")
        for _, model_format in select_fields(runtime, "spec.supportedModelFormats.*")
    )
