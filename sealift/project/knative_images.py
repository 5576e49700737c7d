"""The images in the user's own settings under `knative`: the operator's Helm values and the components' specs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from sealift.config.contents import Knative
from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.core.fields import FieldPath, get_field, get_mapping, iter_leaves
from sealift.kubernetes.images.labels import LabelKind, classify_label
from sealift.kubernetes.images.mention import Certainty, ImageMention, Span
from sealift.kubernetes.images.scanner import apply_edits, create_field_mention, find_data_mentions
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import RELOCK_HINT, Lock, LockStep
from sealift.workloads.image_policy import REQUIRED_CERTAINTIES, ImagePolicy, ImageRedirector
from sealift.workloads.pull_secret_fields import append_pull_secret

_COMPONENT_STEPS: tuple[LockStep, ...] = ("serving", "eventing")
_CHART_IMAGES_PATH: FieldPath = ("knative", "operator", "values", "knative_operator")


def find_knative_mentions(policy: ImagePolicy) -> Iterator[tuple[LockStep, ImageMention]]:
    """Yield each external mention under `knative`, with its step. Its path is relative to the contents file."""
    settings = _collect_settings(policy)
    mentions = {}
    for path, value in iter_leaves(settings):
        if path[2:5] == ("spec", "registry", "override") and isinstance(value, str):
            mentions[path] = create_field_mention(value, path)
    other_mentions = [mention for mention in find_data_mentions(settings) if mention.path not in mentions]
    for mention in (*mentions.values(), *map(_promote_image_setting, other_mentions)):
        if policy.is_external(mention.image):
            yield cast(LockStep, mention.path[1]), mention


def check_knative_overrides(document: Document, policy: ImagePolicy) -> Iterator[Finding]:
    """Yield a finding for each setting in the contents `document` that has no effect or selects an unknown image."""
    settings = _collect_settings(policy)
    for name, values in get_mapping(settings, *_CHART_IMAGES_PATH).items():
        image = get_field(values, "image")
        tag = get_field(values, "tag")
        if (image is None) != (tag is None) and not policy.is_internal(str(image)):
            message = "only one of `image` and `tag` is set, and the other would be that of the mirrored default image"
            path = (*_CHART_IMAGES_PATH, name)
            yield document.create_finding(path, message, "Set both `image` and `tag`.", code="partial-image-override")
    for path, value in iter_leaves(settings):
        if path[2:] == ("spec", "registry", "default") and value:
            message = "registry.default has no effect, because sealift overrides each image by name"
            hint = "Remove it. To replace one image, use registry.override."
            yield document.create_finding(path, message, hint, code="ineffective-image-override")
        elif value is None and _is_image_override(path):
            message = "null removes sealift's override, so the pods would pull from outside the mirror"
            yield document.create_finding(path, message, "Remove the key.", code="removed-image-override")


def find_unlocked_knative_images(document: Document, redirector: ImageRedirector, name: str) -> Iterator[Finding]:
    """Yield a finding for each image under `knative` in `document` that the lock of the contents `name` lacks."""
    for _, mention in find_knative_mentions(redirector.policy):
        if mention.certainty in REQUIRED_CERTAINTIES and not redirector.find_address(mention):
            hint = f"Move the patch into an overlay of the contents. {RELOCK_HINT.format(name=name)}"
            message = f"{mention.image} is not in the lock"
            yield document.create_finding(mention.path, message, hint, code="image-not-locked")


def redirect_knative_images(knative: Knative, redirector: ImageRedirector, pull_secret: str | None) -> Knative:
    """Return `knative`, the settings of `redirector.policy`, with each of the user's images in the mirror."""
    policy = redirector.policy
    if not policy.uses_discovery or policy.lock is None:
        return knative
    edits: list[tuple[Span, str]] = []
    for _, mention in find_knative_mentions(policy):
        if address := redirector.find_address(mention):
            edits += mention.list_edits(address)
    settings = apply_edits(_collect_settings(policy), edits)["knative"]
    updates = {"operator": knative.operator.model_copy(update=settings["operator"])}
    for step in _COMPONENT_STEPS:
        if component := getattr(knative, step):
            _complete_registry_settings(get_mapping(settings, step, "spec", "registry"), step, policy.lock, pull_secret)
            updates[step] = component.model_copy(update=settings[step])
    return knative.model_copy(update=updates)


def _collect_settings(policy: ImagePolicy) -> dict[str, Any]:
    """Return the free-form settings under `knative`, nested as in the contents file."""
    knative = policy.contents.knative
    if not knative or not policy.uses_discovery:
        return {"knative": {}}
    settings = {"operator": {"values": knative.operator.values}}
    for step in _COMPONENT_STEPS:
        if component := getattr(knative, step):
            settings[step] = {"spec": component.spec}
    return {"knative": settings}


def _promote_image_setting(mention: ImageMention) -> ImageMention:
    """A setting such as `queue-sidecar-image` is an explicit request for an image, at any host."""
    if mention.certainty is Certainty.LIKELY and classify_label(str(mention.path[-1])) is LabelKind.IMAGE:
        return replace(mention, certainty=Certainty.CERTAIN, omits_tag=not mention.is_split)
    return mention


def _is_image_override(path: FieldPath) -> bool:
    if path[2:4] == ("spec", "config"):
        return classify_label(str(path[-1])) is LabelKind.IMAGE
    return path[2:4] == ("spec", "registry") and path[4:5] in ((), ("override",))


def _complete_registry_settings(
    registry: KubernetesObject, step: LockStep, lock: Lock, pull_secret: str | None
) -> None:
    """Change the user's `spec.registry` in place so that it neither loses to nor removes what sealift generates."""
    overrides = get_mapping(registry, "override")
    for use, _ in lock.list_uses(step):
        # The operator prefers sealift's `workload/container` to the user's `container`.
        _, _, container_name = use.key.partition("/")
        if use.via == "override" and container_name in overrides:
            overrides.setdefault(use.key, overrides[container_name])
    if pull_secret and isinstance(registry.get("imagePullSecrets"), list):
        append_pull_secret(registry["imagePullSecrets"], pull_secret)
