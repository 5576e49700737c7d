"""The source of the images that a stack pushes to its private registry."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from sealift import oci
from sealift.core.errors import Finding, SealiftError, raise_if_findings
from sealift.core.formatting import format_truncated_list
from sealift.core.worker_pool import WorkerPool
from sealift.mirror.private_registry import PrivateRegistry
from sealift.plan.model import Plan
lazy from sealift.bundle.store import BundleStore, open_bundles

_BUNDLE_VARIABLE = "SEALIFT_BUNDLE"


@dataclass(frozen=True)
class Supply:
    """The image source of the stack that `plan` describes. Nothing is opened until `store` is read."""

    plan: Plan

    @cached_property
    def store(self) -> oci.ImageStore | None:
        """The stack's bundles or, with `sealift:online`, the sources of its contents. Neither falls back to the other.

        `None` if no bundle is configured or its path does not exist, since a bundle is required only for images that
        the registry does not have. With `sealift:trustedKey`, raises `SealiftError` if no signed bundle lists a pin.
        """
        plan = self.plan
        if plan.site.online:
            return oci.ImageSourceRouter.merge(sources.open_store() for sources in plan.image_sources)
        if not self._configured_bundle:
            return None
        bundle_path = plan.resolve_path(self._configured_bundle)
        if not bundle_path.exists():
            return None

        trusted_key = plan.resolve_path(plan.site.trusted_key) if plan.site.trusted_key else None
        bundle_store = open_bundles(bundle_path, trusted_key)
        if trusted_key:
            raise_if_findings(bundle_store.find_unlisted_pins(plan.pins))
        return bundle_store

    def check_images_available(self) -> None:
        """Raise `SealiftError` unless every manifest and blob of the plan's images is in the registry or in `store`."""
        registry = self.plan.registry
        store = self.store
        try:
            with add_missing_bundle_hint(store), registry.create_push_client() as client:
                oci.check_content_available(self.plan.pins, store, client, registry.push_mirror.get_destination)
        except oci.MissingContentError as error:
            if store:
                raise
            raise self._create_missing_bundle_error([finding.location for finding in error.findings]) from None

    @property
    def _configured_bundle(self) -> str | None:
        return os.environ.get(_BUNDLE_VARIABLE) or self.plan.site.bundle

    def _create_missing_bundle_error(self, missing_images: list[str]) -> SealiftError:
        reason = f"{self._configured_bundle} does not exist" if self._configured_bundle else "no bundle is named"
        return SealiftError(
            self.plan.format_site_location("bundle"),
            f"{reason}, and the registry is missing {len(missing_images)} of the images, such as {missing_images[0]}",
            f"Set {_BUNDLE_VARIABLE}, or run `pulumi config set sealift:bundle FILE`."
            " To create a bundle, run `sealift bundle` on the connected host.",
            code="bundle-required",
        )


def restore_attachments(
    pins: Iterable[oci.Pin],
    open_store: Callable[[], oci.ImageStore | None],
    registry: PrivateRegistry,
    client: oci.RegistryClient,
    stop: threading.Event | None = None,
) -> oci.PushSummary | None:
    """Push the attachments that `registry` lacks, for `pins` whose images it serves. Return None if it lacks none.

    No bundle is required: if `open_store` fails or returns None, the summary reports the missing attachments.
    """
    get_destination = registry.push_mirror.get_destination
    incomplete_pins = oci.find_missing_attachments(pins, client, get_destination)
    if not incomplete_pins:
        return None
    try:
        store = open_store()
    except SealiftError:
        store = None
    return oci.push_missing_attachments(incomplete_pins, store, client, get_destination, stop=stop)


def check_pull_access(pins: Iterable[oci.Pin], registry: PrivateRegistry) -> Finding | None:
    """Return a finding if the pull credentials cannot read the repositories that a push has just written."""
    if not registry.pull_credentials:
        return None
    images = {pin.reference.name: registry.push_mirror.get_destination(pin.reference) for pin in pins}.values()
    try:
        with registry.create_client(registry.pull_credentials) as client, WorkerPool() as pool:
            results = pool.map(client.has_access, images)
    except SealiftError as error:  # The push has succeeded, so a failed check must not fail the update.
        return error.findings[0]
    denied_names = [image.name for image, has_access in zip(images, results, strict=True) if not has_access]
    if not denied_names:
        return None
    return Finding(
        registry.url,
        f"{registry.pull_credentials.username} cannot pull from {format_truncated_list(denied_names, 3)}",
        "Give the account read access. Quay makes each new repository private, unless the organization has a default"
        " permission for the account.",
        code="pull-access-denied",
    )


@contextmanager
def add_missing_bundle_hint(store: oci.ImageStore | None) -> Iterator[None]:
    """If `store` has incremental bundles, make a `MissingContentError` in the block name the base bundles to copy."""
    try:
        yield
    except oci.MissingContentError as error:
        if isinstance(store, BundleStore) and (hint := store.get_missing_content_hint(error.missing_digests)):
            error.findings = tuple(replace(finding, hint=hint) for finding in error.findings)
        raise
