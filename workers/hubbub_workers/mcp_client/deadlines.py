"""Timeouts of pending requests.

They measure the server, so they exclude event loop stalls and the time that the client takes to answer a request.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from hubbub_workers.mcp_client.clock import Stopwatch

_TIMER_RESOLUTION_SECONDS = 0.001


class RequestDeadline:
    """Like `asyncio.timeout(seconds)`, but event loop stalls do not count, and it can be paused."""

    def __init__(self, seconds: float | None) -> None:
        self.failure: Exception | None = None
        self.reply_size = 0
        self._seconds = seconds
        self._timer = asyncio.timeout(None)
        self._stopwatch = Stopwatch()
        self._expiry_check: asyncio.Handle | None = None

    async def __aenter__(self) -> Self:
        await self._timer.__aenter__()
        self.start_timer()
        return self

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.pause_timer()
        await self._timer.__aexit__(error_type, error, traceback)

    def start_timer(self) -> None:
        if self._seconds is None or not self._is_pending():
            return
        self._stopwatch.start()
        remaining_seconds = self._seconds - self._stopwatch.elapsed_seconds
        if remaining_seconds > _TIMER_RESOLUTION_SECONDS:
            self._expiry_check = asyncio.get_running_loop().call_later(remaining_seconds, self.start_timer)
        else:
            self._timer.reschedule(0)

    def pause_timer(self) -> None:
        self._stopwatch.stop()
        if self._expiry_check:
            self._expiry_check.cancel()
            self._expiry_check = None

    def fail_request(self, failure: Exception) -> None:
        """Interrupts the request and makes it raise `failure`, unless its reply has already arrived."""
        if self._is_pending() and not self.reply_size:
            self.failure = failure
            self._timer.reschedule(0)

    def _is_pending(self) -> bool:
        return self.failure is None and not self._timer.expired()


class DeadlineTracker:
    """The deadlines of one channel's pending requests, by request id."""

    def __init__(self) -> None:
        self.pending: dict[int | str, RequestDeadline] = {}
        self._pause_count = 0
        self._pause_stopwatch = Stopwatch()

    @property
    def seconds_paused(self) -> float:
        return self._pause_stopwatch.elapsed_seconds

    def start_deadline(self, request_id: int, deadline: RequestDeadline) -> None:
        self.pending[request_id] = deadline
        if self._pause_count:
            deadline.pause_timer()

    def fail_all_requests(self, failure: Exception) -> None:
        for deadline in self.pending.values():
            deadline.fail_request(failure)

    @contextmanager
    def pause_timers(self) -> Iterator[None]:
        self._pause_stopwatch.start()
        self._pause_count += 1
        for deadline in self.pending.values():
            deadline.pause_timer()
        try:
            yield
        finally:
            self._pause_count -= 1
            if not self._pause_count:
                self._pause_stopwatch.stop()
                for deadline in self.pending.values():
                    deadline.start_timer()
