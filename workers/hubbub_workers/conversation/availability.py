"""Pauses a run's new conversations while its HTTP server is unavailable or has asked for a delay."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from hubbub.schemas.events import FaultEvent
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.registry import BASE_PROFILE_NAME, load_profiles
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError, connect_to_server
from hubbub_workers.mcp_client.clock import Stopwatch

MAX_PAUSE_SECONDS = 120.0
"""The total pause, with no conversation completing in between, after which the run stops."""
MAX_PAUSE_AFTER_CRASH_SECONDS = 10.0
"""The same limit if the server went down during the check. A supervisor would restart it within this time."""
MIN_RETRY_DELAY_SECONDS = 0.5
MAX_RETRY_DELAY_SECONDS = 5.0
HEALTH_CHECK_TIMEOUT_SECONDS = 30.0


def may_indicate_outage(fault: FaultEvent) -> bool:
    """A timeout counts only in the handshake. A call that blocks the whole server remains that tool's timeout."""
    if fault.cause == "http-error":
        return fault.status in (429, 502, 503, 504)
    return fault.cause == "unreachable" or (fault.cause == "timeout" and fault.method is None)


class AvailabilityMonitor:
    """One for each run on each worker. `publish_pause` passes a pause's length in seconds to the other workers."""

    def __init__(
        self,
        suite: Suite,
        network: NetworkContext,
        *,
        publish_pause: Callable[[float], Awaitable[None]],
        stop_run: Callable[[str], Awaitable[None]],
        set_note: Callable[[str | None], None],
    ) -> None:
        self.crashing_tools: set[str] = set()
        """Tools whose call, repeated alone, caused another outage."""
        self.crash_test_lock = asyncio.Lock()
        self._suite, self._network = suite, network
        self._publish_pause, self._stop_run, self._set_note = publish_pause, stop_run, set_note
        self._resume_at = 0.0
        self._paused_seconds = 0.0
        self._is_pause_shortened = False
        self._last_outage_at = 0.0
        self._is_stopped = False
        self._recovery: asyncio.Task[None] | None = None
        self._health_check: asyncio.Task[FaultEvent | None] | None = None

    async def close(self) -> None:
        tasks = [task for task in (self._recovery, self._health_check) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def wait_until_available(self) -> bool:
        """False if the pause exceeded `MAX_PAUSE_SECONDS`, in which case the run has been stopped."""
        if self._recovery and not self._recovery.done():
            await asyncio.shield(self._recovery)
        return not self._is_stopped

    async def detect_outage(self, *, since: float) -> bool:
        """Whether the server has been unavailable since the monotonic time `since`, or fails a health check now."""
        if self._last_outage_at < since:
            await self._check_health()
        return max(self._last_outage_at, self._network.server_instances.last_exit_at) >= since

    async def report_fault(self, fault: FaultEvent) -> None:
        """Pause new conversations for the `retry_after` of `fault`, and then until the server answers."""
        if not fault.request_sent:
            self._last_outage_at = monotonic()
        await self._extend_pause(fault)
        self._start_recovery()

    def apply_pause(self, seconds: float) -> None:
        """Apply a pause that a worker has published."""
        if seconds > 0:
            self._resume_at = max(self._resume_at, monotonic() + seconds)
            self._start_recovery()

    def record_completion(self) -> None:
        """A conversation has ended unaffected, so the run is making progress."""
        self._paused_seconds = 0
        self._is_pause_shortened = False

    def shorten_pause(self) -> None:
        """Apply `MAX_PAUSE_AFTER_CRASH_SECONDS` until a conversation completes."""
        self._is_pause_shortened = True

    def _start_recovery(self) -> None:
        if not self._is_stopped and (self._recovery is None or self._recovery.done()):
            self._recovery = asyncio.create_task(self._wait_for_recovery())

    async def _extend_pause(self, fault: FaultEvent) -> None:
        backoff = min(max(self._paused_seconds / 2, MIN_RETRY_DELAY_SECONDS), MAX_RETRY_DELAY_SECONDS)
        delay = max(fault.retry_after or backoff, MIN_RETRY_DELAY_SECONDS)
        is_still_down = self._is_pause_shortened and not fault.retry_after
        max_pause_seconds = MAX_PAUSE_AFTER_CRASH_SECONDS if is_still_down else MAX_PAUSE_SECONDS
        if self._is_stopped:
            return
        if delay > MAX_PAUSE_SECONDS:
            await self._stop(f"the server's Retry-After of {delay:.0f} s exceeds the limit of {MAX_PAUSE_SECONDS:g} s")
        elif self._paused_seconds >= max_pause_seconds:
            await self._stop(f"the server was unavailable for {max_pause_seconds:g} s: {fault.detail}")
        elif (resume_at := monotonic() + delay) > self._resume_at:
            # The faults of concurrent conversations share one database write.
            is_new_pause = resume_at - self._resume_at >= MIN_RETRY_DELAY_SECONDS
            self._resume_at = resume_at
            if is_new_pause:
                await self._publish_pause(delay)

    async def _stop(self, detail: str) -> None:
        self._is_stopped = True
        await self._stop_run(detail)

    async def _wait_for_recovery(self) -> None:
        self._set_note("New conversations are paused until the server accepts requests again")
        try:
            while not self._is_stopped:
                with Stopwatch() as stopwatch:
                    while (remaining_seconds := self._resume_at - monotonic()) > 0:  # noqa: ASYNC110
                        await asyncio.sleep(remaining_seconds)
                    fault = await self._check_health()
                self._paused_seconds += stopwatch.elapsed_seconds
                if fault:
                    await self._extend_pause(fault)
                elif monotonic() >= self._resume_at:
                    return
        finally:
            self._set_note(None)

    async def _check_health(self) -> FaultEvent | None:
        """Concurrent callers share one handshake."""
        if self._health_check is None or self._health_check.done():
            self._health_check = asyncio.create_task(self._try_handshake())
        return await asyncio.shield(self._health_check)

    async def _try_handshake(self) -> FaultEvent | None:
        """A refusal such as HTTP 401 shows that the server answers, and is left for conversations to report."""
        handshake = build_handshake(load_profiles()[BASE_PROFILE_NAME])
        timeout = min(self._suite.timeout or HEALTH_CHECK_TIMEOUT_SECONDS, HEALTH_CHECK_TIMEOUT_SECONDS)
        try:
            async with connect_to_server(
                self._suite.server, handshake, trace=Trace(), network=self._network, timeout=timeout
            ):
                return None
        except ServerFaultError as error:
            fault = error.fault
        if not may_indicate_outage(fault):
            return None
        if not fault.is_rate_limit:
            self._last_outage_at = monotonic()
        return fault
