"""The worker pool's ordering, error propagation and cancellation."""

import threading
from functools import partial

import pytest

from sealift.core.worker_pool import TransferCancelledError, WorkerPool, sleep_unless_cancelled


def test_map_returns_results_in_argument_order():
    with WorkerPool() as pool:
        assert pool.map(str, range(100)) == [str(number) for number in range(100)]


def test_tasks_start_in_order_of_priority(monkeypatch):
    monkeypatch.setattr("sealift.core.worker_pool.MAX_WORKER_COUNT", 1)
    started_priorities = []
    with WorkerPool() as pool:

        def submit_tasks():
            for priority in (1, 3, 2):
                pool.submit(partial(started_priorities.append, priority), priority)

        pool.submit(submit_tasks)
        pool.wait_until_idle()
    assert started_priorities == [3, 2, 1]


def test_first_error_is_raised_and_cancels_running_tasks():
    sleep_started = threading.Event()
    sleep_cancelled = threading.Event()

    def sleep_until_cancelled():
        sleep_started.set()
        try:
            sleep_unless_cancelled(60)
        except TransferCancelledError:
            sleep_cancelled.set()
            raise

    def raise_error():
        sleep_started.wait()
        raise ValueError("first error")

    with WorkerPool() as pool:
        pool.submit(sleep_until_cancelled)
        pool.submit(raise_error)
        with pytest.raises(ValueError, match="first error"):
            pool.wait_until_idle()
    assert sleep_cancelled.wait(10)


def test_stop_event_cancels_the_wait():
    stop = threading.Event()
    stop.set()
    with WorkerPool(stop) as pool, pytest.raises(TransferCancelledError):
        pool.map(sleep_unless_cancelled, [60])
