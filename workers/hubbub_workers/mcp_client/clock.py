"""A clock for timing the server. It excludes the time during which Hubbub's event loop could not read a reply.

The loop stalls when the process is suspended or starved of CPU, and when a callback such as a detector blocks it.
A heartbeat detects both: of the gap between two readings, at most `MAX_COUNTED_GAP_SECONDS` is counted.
"""

import asyncio
from time import monotonic
from typing import Self
from weakref import WeakKeyDictionary

HEARTBEAT_SECONDS = 0.1
MAX_COUNTED_GAP_SECONDS = 2 * HEARTBEAT_SECONDS


class _LoopClock:
    """One event loop's clock. Its heartbeat runs only while `stopwatch_count` is above 0."""

    def __init__(self) -> None:
        self.stopwatch_count = 0
        self._counted_seconds = 0.0
        self._read_at = monotonic()
        self._has_heartbeat = False

    def read_seconds(self) -> float:
        now = monotonic()
        self._counted_seconds += min(now - self._read_at, MAX_COUNTED_GAP_SECONDS)
        self._read_at = now
        return self._counted_seconds

    def start_heartbeat(self) -> None:
        if not self._has_heartbeat:
            self._run_heartbeat()

    def _run_heartbeat(self) -> None:
        self.read_seconds()
        self._has_heartbeat = self.stopwatch_count > 0
        if self._has_heartbeat:
            asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._run_heartbeat)


_CLOCKS: WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopClock] = WeakKeyDictionary()


class Stopwatch:
    """Accumulates the time between each `start` and `stop`, without event loop stalls. Also a context manager."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self._clock = _CLOCKS.get(loop) or _CLOCKS.setdefault(loop, _LoopClock())
        self._accumulated_seconds = 0.0
        self._started_at: float | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def elapsed_seconds(self) -> float:
        if self._started_at is None:
            return self._accumulated_seconds
        return self._accumulated_seconds + self._clock.read_seconds() - self._started_at

    def start(self) -> None:
        if self._started_at is None:
            self._clock.stopwatch_count += 1
            self._clock.start_heartbeat()
            self._started_at = self._clock.read_seconds()

    def stop(self) -> None:
        if self._started_at is not None:
            self._accumulated_seconds, self._started_at = self.elapsed_seconds, None
            self._clock.stopwatch_count -= 1
