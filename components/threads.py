"""Blocking work on threads beside Pulumi's event loop, and its cancellation when any of it fails."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

import pulumi

from sealift.components.run_cache import cache_per_run
from sealift.core.errors import SealiftError, bind_errors_to_stack


@dataclass
class Cancellation:
    """The failure state of one run. `event` is set when any step fails, so that uploads and health polls stop too."""

    event: threading.Event = field(default_factory=threading.Event)
    first_error: BaseException | None = None


@cache_per_run
def get_cancellation() -> Cancellation:
    """Return the failure state of the current run of the program."""
    return Cancellation()


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert a `SealiftError` to a `pulumi.RunError`, which Pulumi prints without a traceback."""
    try:
        with bind_errors_to_stack(pulumi.get_stack()):
            yield
    except SealiftError as error:
        raise pulumi.RunError(str(error)) from None


async def run_in_thread[ResultT](function: Callable[[], ResultT]) -> ResultT:
    """Return the result of `function`, called on a new daemon thread under `translate_errors`.

    If `function` raises, cancel the run's other work and raise the run's first error. The event loop's executor is not
    used: it is small, serves Pulumi's RPCs, and would delay the program's exit.
    """
    cancellation = get_cancellation()
    future: Future[ResultT] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            with translate_errors():
                future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    # Pulumi keeps its settings, such as the stack name, in context variables.
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(resolve_future,), daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except BaseException as error:
        if cancellation.first_error is None:
            cancellation.first_error = error
        cancellation.event.set()
    # Pulumi prints only one error, and that of a cancelled step must not hide the original one.
    raise cancellation.first_error


def create_status_logger(resource: pulumi.Resource) -> Callable[[object], None]:
    """Return a thread-safe function that shows an ephemeral message on the row of `resource`, unless it is repeated."""
    event_loop = asyncio.get_running_loop()
    last_text = ""

    def log_status(message: object) -> None:
        nonlocal last_text
        text = str(message)
        if text == last_text or event_loop.is_closed():
            return
        last_text = text
        event_loop.call_soon_threadsafe(lambda: pulumi.log.info(text, resource, ephemeral=True))

    return log_status
