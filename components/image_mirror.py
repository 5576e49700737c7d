"""The step that pushes images to the private registry."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import pulumi

from sealift import oci
from sealift.components.dependencies import Prerequisite, wait_for_prerequisites, wait_until_registered
from sealift.components.dynamic_resource import register_dynamic_resource
from sealift.components.step import Step
from sealift.components.threads import create_status_logger, get_cancellation, run_in_thread
from sealift.mirror.private_registry import PrivateRegistry
from sealift.oci.progress import throttle_callback
from sealift.provider import MirrorProvider
from sealift.provider.mirror_properties import MirrorProperties
from sealift.supply import add_missing_bundle_hint, check_pull_access, restore_attachments

_PROGRESS_INTERVAL_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class ImageMirrorArgs:
    """The arguments of `ImageMirror`.

    Attributes:
        pins: The images to mirror: `plan.pins`, or one group of `plan.images`.
        registry: The target, from `plan.registry`.
        source: Returns the store to read from, such as `Supply(plan).store`. It is called only if there is an image
            to push, so an update without one needs no bundle.
        nearby: Other images in the same registry, from whose repositories a layer can be mounted.
        on_mirrored: Awaited in an update, once the registry serves all `pins`.
        after: The prerequisites. List the `Preflight`.
    """

    pins: Sequence[oci.Pin]
    registry: PrivateRegistry
    source: Callable[[], oci.ImageStore | None]
    nearby: Sequence[oci.Pin] = ()
    on_mirrored: Callable[[], Awaitable[None]] | None = None
    after: Sequence[Prerequisite] = ()


class ImageMirror(Step):
    """Pushes the images that the registry lacks. They stay in the registry when the component is deleted.

    A refresh shows the images that are no longer in the registry, and any update pushes them again.

    Attributes:
        registry_url: The registry's URL, as the nodes reach it.
        images: The sorted addresses of the mirrored images, each by digest.
    """

    registry_url: str
    images: pulumi.Output[list[str]]

    def __init__(self, name: str, args: ImageMirrorArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("ImageMirror", name, opts)
        self._args = args
        self._has_pushed = False

        properties = MirrorProperties(pins=list(args.pins), registry=args.registry).to_state()
        if properties["login"]:
            properties["login"] = pulumi.Output.secret(properties["login"])
        hook = pulumi.ResourceHook(f"sealift-mirror-{name}", self._push_before_write)
        options = pulumi.ResourceOptions(
            parent=self,
            depends_on=wait_for_prerequisites(self, *args.after).apply(self._push_before_registration),
            additional_secret_outputs=["login"],
            hooks=pulumi.ResourceHookBinding(before_create=[hook], before_update=[hook]),
        )
        record = register_dynamic_resource(MirrorProvider(), "Images", name, properties, options)

        self.ready = wait_until_registered([record]).apply(self._push_after_partial_update)
        self.registry_url = args.registry.url
        self.images = self._resolve_when_ready(sorted({args.registry.get_image_address(pin) for pin in args.pins}))
        self.register_outputs({"registryUrl": self.registry_url, "images": self.images})

    async def _push_before_registration(self, prerequisites: list[pulumi.Resource]) -> list[pulumi.Resource]:
        """Push outside any engine step: on Ctrl-C or a failure, Pulumi waits for its steps and does not cancel them."""
        is_full_update = self._scope.operation.is_full_update and not pulumi.runtime.is_dry_run()
        if is_full_update and await self._scope.includes_all(prerequisites):
            await self._push_images(only_if_missing=True)
        return prerequisites

    async def _push_before_write(self, _hook_args: pulumi.ResourceHookArgs) -> None:
        """Push in a partial update, or move the tags if the new pins all exist, as in a rollback."""
        if not self._has_pushed:
            await self._push_images(only_if_missing=False)

    async def _push_after_partial_update(self, resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
        """Restore the images of an unchanged record. Only its registration shows whether the update includes it."""
        is_partial_update = self._scope.operation.is_partial_update and not pulumi.runtime.is_dry_run()
        if is_partial_update and not self._has_pushed and await self._scope.includes_all(resources):
            await self._push_images(only_if_missing=True)
        return resources

    async def _push_images(self, *, only_if_missing: bool) -> None:
        args = self._args
        report_progress = throttle_callback(_PROGRESS_INTERVAL_SECONDS, create_status_logger(self))
        get_destination = args.registry.push_mirror.get_destination
        cancellation_event = get_cancellation().event

        def push_to_registry() -> oci.PushSummary | None:
            with args.registry.create_push_client() as client:
                if only_if_missing and not oci.find_missing_images(args.pins, client, get_destination):
                    return restore_attachments(args.pins, args.source, args.registry, client, cancellation_event)
                store = args.source()
                with add_missing_bundle_hint(store):
                    return oci.push_images(
                        args.pins,
                        store,
                        client,
                        get_destination,
                        progress=report_progress,
                        stop=cancellation_event,
                        nearby=[pin.reference for pin in args.nearby],
                    )

        summary = await run_in_thread(push_to_registry)
        if summary is not None:
            # Restoring attachments moves no tag, so the hook must still run.
            self._has_pushed = summary.includes_images
            await self._report_push(summary)
        if args.on_mirrored:
            await args.on_mirrored()

    async def _report_push(self, summary: oci.PushSummary) -> None:
        pulumi.log.info(str(summary), self)
        changed_sources = set(summary.changed)
        changed_pins = [pin for pin in self._args.pins if pin.source in changed_sources]
        if finding := await run_in_thread(lambda: check_pull_access(changed_pins, self._args.registry)):
            pulumi.log.warn(str(finding), self)
