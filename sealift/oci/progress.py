"""The progress reports and the final summary of a transfer."""

import time
from collections import deque
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Self

from sealift.core.formatting import format_count, format_duration, format_size

_RATE_WINDOW_SECONDS = 10
_FIRST_REPORT_DELAY_SECONDS = 1

type ProgressCallback = Callable[[Progress], None]


@dataclass(frozen=True, slots=True)
class Progress:
    """The state of a running transfer. `bytes_per_second` is a moving average."""

    completed_bytes: int
    total_bytes: int
    bytes_per_second: float

    def __str__(self) -> str:
        if self.bytes_per_second > 0:
            remaining_seconds = (self.total_bytes - self.completed_bytes) / self.bytes_per_second
            estimate = f"{format_duration(remaining_seconds)} left"
        else:
            estimate = "time left unknown"
        completion = f"{format_size(self.completed_bytes)} of {format_size(self.total_bytes)}"
        return f"{completion}, {format_size(self.bytes_per_second)}/s, {estimate}"


@dataclass(frozen=True, slots=True)
class BlobTotals:
    """The number and total size of some blobs."""

    blob_count: int = 0
    total_bytes: int = 0

    @classmethod
    def from_sizes(cls, sizes: Collection[int]) -> Self:
        """Return the totals of blobs with these `sizes` in bytes."""
        return cls(len(sizes), sum(sizes))

    def __str__(self) -> str:
        return f"{format_count(self.blob_count, 'blob')} ({format_size(self.total_bytes)})"


@dataclass(frozen=True, slots=True)
class PushSummary:
    """The result of a push.

    Attributes:
        changed: The source name of each image for which a manifest or a tag was written.
        sent: The uploaded blobs, without the bytes that an earlier run had uploaded.
        mounted: The blobs that were mounted from another repository.
        present: The blobs that the target repository already had.
        notes: One line for each resumed upload, each tag that was not moved, and each image that lacks attachments.
        includes_images: False if only attachments were pushed, so that no image's tag was checked.
    """

    image_count: int
    changed: tuple[str, ...]
    sent: BlobTotals
    mounted: BlobTotals
    present: BlobTotals
    elapsed_seconds: float
    notes: tuple[str, ...] = ()
    includes_images: bool = True

    def __str__(self) -> str:
        totals_line = (
            f"{format_count(self.image_count, 'image')}, {len(self.changed)} changed, in {self.elapsed_seconds:.1f} s: "
            f"sent {self.sent}, mounted {self.mounted}, already there {self.present}"
        )
        return "\n".join((totals_line, *self.notes))


def ignore_progress(_: Progress) -> None:
    """The `ProgressCallback` that does nothing."""


def throttle_callback(interval_seconds: float, callback: ProgressCallback) -> ProgressCallback:
    """Wrap `callback` so that it is first called after one second, then at most every `interval_seconds`."""
    next_report_time = time.monotonic() + _FIRST_REPORT_DELAY_SECONDS

    def report_if_due(progress: Progress) -> None:
        nonlocal next_report_time
        now = time.monotonic()
        if now >= next_report_time:
            next_report_time = now + interval_seconds
            callback(progress)

    return report_if_due


class ProgressTracker:
    """Sums the positions of concurrent blob transfers. Workers update them, and one thread calls `report`."""

    def __init__(self, callback: ProgressCallback) -> None:
        self._callback = callback
        self._sizes: dict[Hashable, int] = {}
        self._positions: dict[Hashable, int] = {}
        self._transferred_bytes: dict[Hashable, int] = {}
        self._rate_samples: deque[tuple[float, int]] = deque([(time.monotonic(), 0)])

    def add_transfer(self, key: Hashable, size: int) -> None:
        """Include `size` bytes in the total. Adding the same `key` again has no effect."""
        self._sizes[key] = size

    def update_position(self, key: Hashable, position: int, transferred_bytes: int = 0) -> None:
        """Set the position of a transfer, which decreases on a retry.

        Only `transferred_bytes` count toward the rate, so that the bytes of an earlier run do not inflate it.
        """
        self._positions[key] = position
        self._transferred_bytes[key] = self._transferred_bytes.get(key, 0) + transferred_bytes

    def report(self) -> None:
        """Pass the current progress to the callback, unless there is no transfer."""
        if not self._sizes:
            return
        now = time.monotonic()
        transferred_bytes = _sum_values(self._transferred_bytes)
        while len(self._rate_samples) > 1 and now - self._rate_samples[0][0] > _RATE_WINDOW_SECONDS:
            self._rate_samples.popleft()
        window_start_time, window_start_bytes = self._rate_samples[0]
        self._rate_samples.append((now, transferred_bytes))
        bytes_per_second = (transferred_bytes - window_start_bytes) / (now - window_start_time)
        self._callback(Progress(_sum_values(self._positions), _sum_values(self._sizes), bytes_per_second))


def _sum_values(counters: dict[Hashable, int]) -> int:
    return sum(counters.copy().values())  # Workers can add keys during the iteration.
