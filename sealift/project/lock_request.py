"""What the contents and workloads require of a lock, and whether an existing lock still provides it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sealift.config.contents import STAGES
from sealift.core.document import Document
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.fields import format_field_path
from sealift.kubernetes.image_fields import canonicalize_image, find_image_fields
from sealift.kubernetes.images.mention import Certainty, ImageMention
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.scheduling import find_scheduling_spec
from sealift.lockfile.model import NEWEST_VERSION, RELOCK_HINT, ImageUse, Lock, LockRequest, get_lock_path
from sealift.project.contents_files import ContentsFiles
from sealift.project.image_selector import (
    SECRET_IMAGE_DESCRIPTION,
    ImageSelector,
    create_unconfirmed_image_finding,
    format_ignore_hint,
)
from sealift.project.knative_images import check_knative_overrides, find_knative_mentions
from sealift.project.overlays.patched_document import PatchedDocument
from sealift.workloads.image_policy import REQUIRED_CERTAINTIES, ImagePolicy, check_image_names, is_secret


class RequestedImage(NamedTuple):
    """An image to pin.

    Attributes:
        use: The use that the lock records.
        source: The canonical reference.
        location: The file and field that name the image, or "" if it comes from a release.
        mention: The text in a user's manifest that names the image, if any.
        is_secret: Whether `mention` is in a Secret, so that no message may contain it.
        pod_spec: The spec that schedules the image's pods, or None if they can run on any platform.
    """

    use: ImageUse
    source: str
    location: str = ""
    mention: ImageMention | None = None
    is_secret: bool = False
    pod_spec: KubernetesObject | None = None

    @property
    def is_optional(self) -> bool:
        """Whether the text is not an image if its registry has no such image."""
        return self.mention is not None and self.mention.certainty is Certainty.POSSIBLE


def build_lock_request(files: ContentsFiles) -> LockRequest:
    """Return the settings of `files`, apart from images, that determine the lock."""
    platforms = files.contents.platforms
    knative = files.contents.knative
    serving = knative.serving if knative else None
    eventing = knative.eventing if knative else None
    return LockRequest.model_construct(
        platforms=["all"] if "all" in platforms else sorted(set(platforms)),
        operator=knative.version if knative else None,
        existing_operator=knative.operator.distribution if knative and not knative.operator.install else None,
        multicluster=bool(knative and knative.operator.multicluster),
        serving=(serving.version or NEWEST_VERSION) if serving else None,
        ingress=serving.ingress if serving else None,
        eventing=(eventing.version or NEWEST_VERSION) if eventing else None,
        sources=sorted(set(eventing.sources)) if eventing else [],
        runtime_components=files.rco.version if files.rco else None,
        installs_runtime_components=bool(files.rco and files.rco.install),
    )


def list_requested_images(files: ContentsFiles, lock: Lock | None = None) -> list[RequestedImage]:
    """Return each use of an image in the manifests, in `images` and under `knative`, with each overlay.

    The discovery rules are those under which `lock` was made, or without `lock` the current ones.

    Raises:
        SealiftError: With a finding for each image that is invalid, or that only the user can confirm.
    """
    policy = ImagePolicy(files.contents, lock)
    declared_images = [*_find_extra_images(files), *_find_access_provider_images(files, policy)]
    mentions = list(_find_external_mentions(files, policy))
    findings = list(check_knative_overrides(files.document, policy))
    for variant in files.overlay_variants:
        variant_policy = ImagePolicy(variant.contents, lock)
        mentions += _find_external_mentions(variant, variant_policy)
        findings += check_knative_overrides(variant.document, variant_policy)
    raise_if_findings(check_image_names((document, mention) for _, document, mention in mentions))
    selector = ImageSelector(policy, [image.source for image in declared_images], [mention for *_, mention in mentions])
    images = []
    for use, document, mention in mentions:
        if source := selector.select_source(mention):
            location = document.format_location(*mention.path)
            pod_spec = find_scheduling_spec(document.data, mention.path) if use.step in STAGES else None
            images.append(RequestedImage(use, source, location, mention, is_secret(document), pod_spec))
        elif mention.certainty in REQUIRED_CERTAINTIES:
            findings.append(create_unconfirmed_image_finding(document, mention))
    raise_if_findings(findings)
    return [*images, *declared_images]


def check_lock_freshness(files: ContentsFiles, lock: Lock) -> Iterator[Finding]:
    """Yield a finding for each setting and each image in which `lock` differs from what `files` require."""
    not_images = set(lock.discovery.not_images if lock.discovery else ())
    all_images = list_requested_images(files, lock)
    requested_images = [image for image in all_images if not (image.is_optional and image.source in not_images)]
    lock_path = get_lock_path(files.name)
    relock_hint = RELOCK_HINT.format(name=files.name)

    locked_settings = lock.request.model_dump(by_alias=True)
    for key, value in build_lock_request(files).model_dump(by_alias=True).items():
        if value != locked_settings[key]:
            message = f"the lock is stale: {key} was {locked_settings[key] or 'off'}, and is now {value or 'off'}"
            yield Finding(lock_path, message, relock_hint, code="lock-settings-changed")

    locked_sources = {image.pin.source for image in lock.images if any(use.via == "contents" for use in image.uses)}
    images_by_source = {image.source: image for image in requested_images}
    for source in sorted(images_by_source.keys() - locked_sources):
        image = images_by_source[source]
        hint = f"Check the name and tag. {relock_hint}"
        if image.mention and image.mention.certainty is not Certainty.CERTAIN:
            hint += f" {format_ignore_hint(image.mention.image, is_secret=image.is_secret)}"
        message = f"{SECRET_IMAGE_DESCRIPTION if image.is_secret else source} is not in the lock"
        yield Finding(image.location, message, hint, code="image-not-locked")
    for source in sorted(locked_sources - images_by_source.keys() - _list_hook_images(files)):
        hint = f"Run `sealift lock -s {files.name}`; dropping an image needs no internet."
        yield Finding(lock_path, f"the lock is stale: nothing uses {source} any more", hint, code="locked-image-unused")


def _find_external_mentions(
    files: ContentsFiles, policy: ImagePolicy
) -> Iterator[tuple[ImageUse, Document, ImageMention]]:
    for group in files.groups:
        for document in group.documents:
            if files.unpatched and not isinstance(document, PatchedDocument):
                continue  # The scan of `files.unpatched` covers the document.
            for mention in policy.find_mentions(document.data):
                if policy.is_external(mention.image):
                    key = str(ObjectKey.from_object(document.data))
                    yield ImageUse(step=group.stage, via="contents", key=key), document, mention
    for step, mention in find_knative_mentions(policy):
        yield ImageUse(step=step, via="contents", key=format_field_path(mention.path)), files.document, mention


def _find_extra_images(files: ContentsFiles) -> Iterator[RequestedImage]:
    for index, entry in enumerate(files.contents.images):
        use = ImageUse(step="images", via="contents", key="listed in the contents")
        yield RequestedImage(use, entry.image, files.document.format_location("images", index))


def _find_access_provider_images(files: ContentsFiles, policy: ImagePolicy) -> Iterator[RequestedImage]:
    knative = files.contents.knative
    if not (knative and knative.operator.multicluster):
        return
    location = files.document.format_location("knative", "operator", "multicluster")
    for provider in knative.operator.multicluster.providers:
        if not policy.is_internal(provider.image):
            use = ImageUse(step="operator", via="contents", key=f"access provider {provider.name}")
            yield RequestedImage(use, provider.image, location)


def _list_hook_images(files: ContentsFiles) -> set[str]:
    """Return the images of the skipped Helm hooks. sealift 0.1.0 locked them, and its locks stay valid."""
    sources = set()
    for hook in files.skipped_hooks:
        for image_field in find_image_fields(hook.data):
            with suppress(SealiftError):
                sources.add(canonicalize_image(image_field.image))
    return sources
