"""Limits how many stdio servers start concurrently, so that their contention for CPU causes no timeout.

The limit begins at 1. It rises while a start takes about as long as one that ran alone, and falls when a start takes
longer. It thus settles near the number of free cores for a CPU-bound start, and keeps rising for an I/O-bound one.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hubbub_workers.mcp_client.clock import Stopwatch
from hubbub_workers.mcp_client.errors import TransportError

_MAX_SLOWDOWN_FACTOR = 1.5
_JITTER_SECONDS = 0.2


@dataclass(eq=False)
class _Start:
    admitted: asyncio.Future[None]
    is_exclusive: bool
    has_overlapped: bool = False
    has_fast_successor: bool = False
    """A start that began later completed at normal speed, which rules out contention as the cause of a timeout."""


class StartLimiter:
    def __init__(self) -> None:
        self._limit = 1
        self._baseline_seconds = math.inf
        """The duration of the last start that ran alone, or of a faster one since."""
        self._has_confirmed_timeout = False
        self._queued: deque[_Start] = deque()
        self._running: list[_Start] = []

    async def run_start[T](self, start_server: Callable[[], Awaitable[T]], on_retry: Callable[[], object]) -> T:
        """Call `start_server` when a slot is free. After a timeout that contention may explain, call it again alone."""
        start = self._enqueue_start(is_exclusive=False)
        try:
            return await self._run_when_admitted(start, start_server)
        except TransportError as failure:
            if failure.cause != "timeout" or not self._is_contended(start):
                raise
        on_retry()
        return await self._run_when_admitted(self._enqueue_start(is_exclusive=True), start_server)

    def _is_contended(self, start: _Start) -> bool:
        return start.has_overlapped and not start.has_fast_successor and not self._has_confirmed_timeout

    def _enqueue_start(self, *, is_exclusive: bool) -> _Start:
        start = _Start(asyncio.get_running_loop().create_future(), is_exclusive)
        self._queued.append(start)
        self._admit_starts()
        return start

    async def _run_when_admitted[T](self, start: _Start, start_server: Callable[[], Awaitable[T]]) -> T:
        try:
            await start.admitted
            with Stopwatch() as stopwatch:
                result = await start_server()
            self._record_success(start, stopwatch.elapsed_seconds)
            return result
        except TransportError as failure:
            if failure.cause == "timeout":
                self._record_timeout(start)
            raise
        finally:
            if start in self._running:
                self._running.remove(start)
            self._admit_starts()

    def _admit_starts(self) -> None:
        while self._queued and self._has_slot_for(self._queued[0]):
            start = self._queued.popleft()
            if start.admitted.cancelled():
                continue
            if self._running:
                start.has_overlapped = self._running[0].has_overlapped = True
            self._running.append(start)
            start.admitted.set_result(None)

    def _has_slot_for(self, start: _Start) -> bool:
        if not self._running:
            return True
        return not (start.is_exclusive or self._running[0].is_exclusive) and len(self._running) < self._limit

    def _record_success(self, start: _Start, seconds: float) -> None:
        self._baseline_seconds = min(seconds, self._baseline_seconds) if start.has_overlapped else seconds
        if seconds > self._baseline_seconds * _MAX_SLOWDOWN_FACTOR + _JITTER_SECONDS:
            self._limit = max(1, self._limit - 1)
            return
        for earlier in self._running[: self._running.index(start)]:
            earlier.has_fast_successor = True
        self._raise_limit()

    def _record_timeout(self, start: _Start) -> None:
        if self._is_contended(start):
            self._limit = max(1, self._limit // 2)
        else:
            # The server hangs regardless of load. Without a higher limit, its timeouts would elapse one at a time.
            self._has_confirmed_timeout = True
            self._raise_limit()

    def _raise_limit(self) -> None:
        """Only a limit that is in use rises, or sequential starts would permit a burst of any size."""
        if self._queued and len(self._running) >= self._limit - 1 and not self._queued[0].is_exclusive:
            self._limit += 1
