"""The layer that retries transient failures and adapts to rate limits."""

import random
import threading
import time
from dataclasses import dataclass

import urllib3

from sealift.core.worker_pool import MAX_WORKER_COUNT, POLL_INTERVAL_SECONDS, sleep_unless_cancelled
from sealift.http.client import Request, Response, Send
from sealift.http.errors import HttpError, ServerUnreachableError
from sealift.http.url import Origin

_TOO_MANY_REQUESTS = 429
_RETRYABLE_STATUS_CODES = (408, 499, 500, 502, 503, 504, 520, 521, 522, 523, 524)
_MAX_RETRY_AFTER_SECONDS = 300
_MAX_BACKOFF_DOUBLINGS = 7
# A server that has never responded is more likely a wrong address than a restart.
_MAX_ATTEMPTS_BEFORE_FIRST_RESPONSE = 2


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """Retry limits and exponential backoff."""

    max_attempts: int = 8  # About 60 s of total backoff, which covers a registry restart.
    initial_backoff_seconds: float = 0.25
    idle_timeout_seconds: float = 60  # Applies to each socket read or write, not to the whole transfer.

    def compute_backoff(self, failure_count: int) -> float:
        """Return the seconds to wait after `failure_count` consecutive failures, with random jitter."""
        doublings = min(failure_count - 1, _MAX_BACKOFF_DOUBLINGS)
        return self.initial_backoff_seconds * 2.0**doublings * random.uniform(1, 2)


def with_retries(send: Send, retry_policy: RetryPolicy) -> Send:
    """Wrap `send` to retry connection errors, transient statuses and HTTP 429. Use one wrapper for each server.

    A request that is not `repeatable` is retried only after HTTP 429. When no attempt remains, the wrapper raises
    `ServerUnreachableError`, or `HttpError` for a rate limit.
    """
    return _RetryingSender(send, retry_policy).send


class _RetryingSender:
    def __init__(self, send: Send, retry_policy: RetryPolicy) -> None:
        self._send_once = send
        self._retry_policy = retry_policy
        self._throttle = AdaptiveThrottle()
        self._has_responded = False

    def send(self, request: Request) -> Response:
        attempt_count = 0
        while True:
            attempt_count += 1
            try:
                with self._throttle:
                    response = self._send_once(request)
            except ServerUnreachableError:
                if not request.repeatable or attempt_count >= self._get_max_connection_attempts():
                    raise
                sleep_unless_cancelled(self._retry_policy.compute_backoff(attempt_count))
                continue
            self._has_responded = True
            if response.status != _TOO_MANY_REQUESTS and response.status not in _RETRYABLE_STATUS_CODES:
                return response
            self._wait_or_raise(request, response, attempt_count)

    def _get_max_connection_attempts(self) -> int:
        return self._retry_policy.max_attempts if self._has_responded else _MAX_ATTEMPTS_BEFORE_FIRST_RESPONSE

    def _wait_or_raise(self, request: Request, response: Response, attempt_count: int) -> None:
        """Wait before the next attempt after the retryable `response`, or raise if there is no next attempt."""
        origin = Origin.from_url(request.url)
        retry_after = _parse_retry_after(response)
        is_last_attempt = attempt_count >= self._retry_policy.max_attempts
        if response.status == _TOO_MANY_REQUESTS:
            if is_last_attempt or retry_after > _MAX_RETRY_AFTER_SECONDS:
                message = f"the rate limit is still exceeded: {response}"
                if retry_after:
                    message += f", with Retry-After {retry_after:.0f} s"
                hint = "Log in or raise the rate limit, then rerun the command."
                raise HttpError(origin, message, hint, code="rate-limited")
            self._throttle.back_off(retry_after)
        elif is_last_attempt or not request.repeatable:
            hint = "Check the registry's log and free disk space, then rerun the command."
            raise ServerUnreachableError(origin, f"the server keeps failing: {response}", hint, code="server-error")
        delay_seconds = min(retry_after, _MAX_RETRY_AFTER_SECONDS) or self._retry_policy.compute_backoff(attempt_count)
        sleep_unless_cancelled(delay_seconds)


def _parse_retry_after(response: Response) -> float:
    """Return the `Retry-After` header in seconds, or 0 if it is absent or invalid."""
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader, ValueError, OverflowError:
        return 0


class AdaptiveThrottle:
    """A reentrant limit on concurrent requests to one server, with additive increase and multiplicative decrease."""

    def __init__(self) -> None:
        self._concurrency_limit = float(MAX_WORKER_COUNT)
        self._active_thread_ids: list[int] = []
        self._paused_until = 0.0
        self._slot_released = threading.Condition()

    def __enter__(self) -> None:
        thread_id = threading.get_ident()
        while True:
            sleep_unless_cancelled(self._paused_until - time.monotonic())
            with self._slot_released:
                has_free_slot = len(self._active_thread_ids) < int(self._concurrency_limit)
                # Without reentrancy, an upload that reads its body from the same server would deadlock.
                if has_free_slot or thread_id in self._active_thread_ids:
                    self._active_thread_ids.append(thread_id)
                    return
                self._slot_released.wait(POLL_INTERVAL_SECONDS)

    def __exit__(self, *_: object) -> None:
        with self._slot_released:
            self._active_thread_ids.remove(threading.get_ident())
            increased_limit = self._concurrency_limit + 0.1 / self._concurrency_limit
            self._concurrency_limit = min(MAX_WORKER_COUNT, increased_limit)
            self._slot_released.notify()

    def back_off(self, pause_seconds: float) -> None:
        """Halve the concurrency that the server rejected, and start no request for `pause_seconds`."""
        with self._slot_released:
            rejected_concurrency = min(self._concurrency_limit, len(self._active_thread_ids) + 1)
            self._concurrency_limit = max(1.0, rejected_concurrency / 2)
            self._paused_until = max(self._paused_until, time.monotonic() + pause_seconds)
