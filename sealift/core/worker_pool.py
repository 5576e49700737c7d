"""A thread pool with priorities and cancellation.

`concurrent.futures` has no priorities, and its shutdown waits for a thread that is blocked on a socket.
"""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

from sealift.core.errors import SealiftError

MAX_WORKER_COUNT = 32
POLL_INTERVAL_SECONDS = 0.1
_SHUTDOWN_TIMEOUT_SECONDS = 0.4

type _Task = Callable[[], object]


class TransferCancelledError(SealiftError):
    """The pool's `stop` event was set, or the pool was cancelled while the task was running."""


class _ThreadState(threading.local):
    cancel_event = threading.Event()  # Threads outside any pool share this event, which is never set.


_thread_state = _ThreadState()


def check_cancelled() -> None:
    """Raise `TransferCancelledError` if the current thread belongs to a cancelled pool."""
    if _thread_state.cancel_event.is_set():
        raise _create_cancellation_error()


def sleep_unless_cancelled(seconds: float) -> None:
    """Sleep for `seconds`, but raise `TransferCancelledError` as soon as the current thread's pool is cancelled."""
    if seconds > 0:
        _thread_state.cancel_event.wait(seconds)
    check_cancelled()


def _create_cancellation_error() -> TransferCancelledError:
    hint = "Run the same command again to resume the transfer."
    return TransferCancelledError("sealift", "the transfer was cancelled", hint, code="transfer-cancelled")


class WorkerPool:
    """Runs tasks on up to `MAX_WORKER_COUNT` threads, the highest priority first.

    The first exception in a task cancels the pool, and so does leaving the `with` block. Cancellation is cooperative:
    long tasks must call `check_cancelled` or `sleep_unless_cancelled`.

    Args:
        stop: An event that makes `wait_until_idle` raise `TransferCancelledError`.
        on_poll: Called on the waiting thread every `POLL_INTERVAL_SECONDS`, for example to report progress.
    """

    def __init__(self, stop: threading.Event | None = None, on_poll: Callable[[], None] = lambda: None) -> None:
        self._stop = stop
        self._on_poll = on_poll
        self._cancel_event = threading.Event()
        self._lock = threading.Lock()
        self._task_available = threading.Condition(self._lock)
        self._task_finished = threading.Condition(self._lock)
        self._queue: list[tuple[float, int, _Task]] = []
        self._sequence_numbers = itertools.count()
        self._thread_count = 0
        self._running_task_count = 0
        self._first_error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._cancel_event.set()
            self._task_available.notify_all()
            # A thread that is blocked on a socket is abandoned. It ends at its next cancellation check.
            self._task_finished.wait_for(lambda: not self._running_task_count, _SHUTDOWN_TIMEOUT_SECONDS)

    def submit(self, task: _Task, priority: float = 0) -> None:
        """Queue `task`. Tasks of equal `priority` start in order of submission. A task can submit more tasks."""
        with self._lock:
            heapq.heappush(self._queue, (-priority, next(self._sequence_numbers), task))
            self._task_available.notify()
            unfinished_task_count = self._running_task_count + len(self._queue)
            if self._thread_count >= min(MAX_WORKER_COUNT, unfinished_task_count):
                return
            self._thread_count += 1
        threading.Thread(target=self._run_worker, daemon=True).start()

    def wait_until_idle(self) -> None:
        """Block until no task is queued or running. Raise the first exception of any task."""
        while True:
            with self._lock:
                is_finished = self._task_finished.wait_for(self._is_idle_or_failed, POLL_INTERVAL_SECONDS)
            if self._first_error:
                raise self._first_error
            if self._stop and self._stop.is_set():
                raise _create_cancellation_error()
            if is_finished:
                return
            self._on_poll()

    def map[Argument, Result](
        self, function: Callable[[Argument], Result], arguments: Iterable[Argument]
    ) -> list[Result]:
        """Call `function` concurrently for each argument, wait until idle, and return the results in order."""
        results: dict[int, Result] = {}

        def store_result(index: int, argument: Argument) -> None:
            results[index] = function(argument)

        for index, argument in enumerate(arguments):
            self.submit(partial(store_result, index, argument))
        self.wait_until_idle()
        return [results[index] for index in range(len(results))]

    def _is_idle_or_failed(self) -> bool:
        return self._first_error is not None or not (self._queue or self._running_task_count)

    def _run_worker(self) -> None:
        _thread_state.cancel_event = self._cancel_event
        while task := self._take_task():
            try:
                task()
            except BaseException as error:
                self._finish_task(error)
            else:
                self._finish_task(None)

    def _take_task(self) -> _Task | None:
        """Block until a task is queued, and return it. Return None once the pool is cancelled."""
        with self._lock:
            self._task_available.wait_for(lambda: self._queue or self._cancel_event.is_set())
            if self._cancel_event.is_set():
                return None
            _, _, task = heapq.heappop(self._queue)
            self._running_task_count += 1
            return task

    def _finish_task(self, error: BaseException | None) -> None:
        with self._lock:
            self._running_task_count -= 1
            if error and not self._cancel_event.is_set():
                self._first_error = error
                self._cancel_event.set()
            if error or not self._running_task_count:
                self._task_finished.notify_all()
