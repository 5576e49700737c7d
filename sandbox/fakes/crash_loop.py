"""The states that a kubelet reports for a container whose program exits at once."""

import time
from typing import Literal

from sandbox.objects import KubernetesObject, get_timestamp

_INITIAL_BACKOFF_SECONDS = 10
_MAX_BACKOFF_SECONDS = 300
_RELIST_SECONDS = 0.5  # The time until the kubelet notices a change of state.


def compute_backoff_seconds(failure_count: int) -> float:
    """Return the kubelet's delay after `failure_count` consecutive failed pulls or restarts."""
    return float(min(_INITIAL_BACKOFF_SECONDS << (failure_count - 1), _MAX_BACKOFF_SECONDS))


class CrashLoop:
    """Cycles through running, terminated and CrashLoopBackOff. The first restart has no backoff."""

    def __init__(self) -> None:
        self._phase: Literal["running", "terminated", "waiting"] = "running"
        self._phase_end_time = time.monotonic() + _RELIST_SECONDS
        self._restart_count = 0
        self._start_timestamp = get_timestamp()
        self._last_state: KubernetesObject = {}

    @property
    def remaining_seconds(self) -> float:
        """The time until the next change of state."""
        return max(self._phase_end_time - time.monotonic(), 0.01)

    def advance_status(self, backoff_message: str, *, is_ready_while_running: bool) -> KubernetesObject:
        """Enter the next state if it is due, and return the fields of the container's status."""
        if time.monotonic() >= self._phase_end_time:
            self._enter_next_phase()
        states = {
            "running": {"running": {"startedAt": self._start_timestamp}},
            "terminated": self._build_terminated_state(),
            "waiting": {"waiting": {"reason": "CrashLoopBackOff", "message": backoff_message}},
        }
        is_running = self._phase == "running"
        return {
            "state": states[self._phase],
            "lastState": self._last_state,
            "restartCount": self._restart_count,
            "started": is_running,
            "ready": is_running and is_ready_while_running,
        }

    def _enter_next_phase(self) -> None:
        phase_seconds = _RELIST_SECONDS
        if self._phase == "terminated":
            self._last_state = self._build_terminated_state()
        if self._phase == "running":
            self._phase = "terminated"
        elif self._phase == "terminated" and self._restart_count:
            self._phase = "waiting"
            phase_seconds = compute_backoff_seconds(self._restart_count)
        else:
            self._phase = "running"
            self._restart_count += 1
            self._start_timestamp = get_timestamp()
        self._phase_end_time = time.monotonic() + phase_seconds

    def _build_terminated_state(self) -> KubernetesObject:
        timestamp = self._start_timestamp
        return {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": timestamp, "finishedAt": timestamp}}
