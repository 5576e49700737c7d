"""The base class of the fake controllers."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from sandbox.api_client import ApiError
from sandbox.fakes.cache import ClusterCache
from sandbox.objects import Kind, KubernetesObject

_ERROR_RETRY_SECONDS = 0.5
_DEBOUNCE_SECONDS = 0.02


class FakeController:
    """Reconciles every object of `kinds` whenever an object of `kinds` or `dependency_kinds` changes."""

    kinds: ClassVar[tuple[Kind, ...]] = ()
    dependency_kinds: ClassVar[tuple[Kind, ...]] = ()

    def __init__(self, cache: ClusterCache) -> None:
        self.cache = cache
        self.change_event = threading.Event()
        self._requeue_seconds: float | None = None
        for kind in self.kinds + self.dependency_kinds:
            cache.subscribe(kind, self.change_event)

    def prepare_iteration(self) -> bool:
        """Run before each iteration over the objects. Return False to skip the iteration."""
        return True

    def reconcile(self, kind: Kind, resource: KubernetesObject) -> None:
        """Act on one object. An exception is logged, and the iteration is retried."""
        raise NotImplementedError

    def requeue_after(self, seconds: float) -> None:
        """Request another iteration within `seconds`, even if no object changes."""
        self._requeue_seconds = min(seconds, self._requeue_seconds or seconds)

    def run_forever(self) -> None:
        """Run an iteration after each change or requeue."""
        while True:
            self.change_event.wait(self._requeue_seconds)
            self.change_event.clear()
            self._requeue_seconds = None
            start_cpu_time = time.thread_time()
            with self._requeue_on_error():
                self._run_iteration()
            cpu_seconds = time.thread_time() - start_cpu_time
            # Changes arrive in bursts. With hundreds of objects, the loop must not use more than a third of a core.
            time.sleep(_DEBOUNCE_SECONDS + 2 * cpu_seconds)

    def _run_iteration(self) -> None:
        if not self.prepare_iteration():
            return
        for kind in self.kinds:
            for resource in self.cache.list_objects(kind):
                with self._requeue_on_error():
                    self.reconcile(kind, resource)

    @contextmanager
    def _requeue_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logging.warning("%s: %r", type(self).__name__, error, exc_info=not isinstance(error, ApiError))
            self.requeue_after(_ERROR_RETRY_SECONDS)
