"""The probes' connection to the server, which is reopened after a crash or a timeout."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import CallOrigin, FaultEvent, NoteEvent, ServerRequestEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeTag
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.detectors.server.connection import SLOW_CALL_SECONDS
from hubbub_workers.emulation.handshake import build_handshake, get_request_timeout
from hubbub_workers.emulation.identity_calls import IdentityCaller
from hubbub_workers.mcp_client import McpConnection, NetworkContext, ServerFaultError, connect_to_server, limits
from hubbub_workers.mcp_client.deadlines import RequestDeadline
from hubbub_workers.mcp_client.http_client import is_loopback_host
from hubbub_workers.mcp_client.recorder import get_traffic
from hubbub_workers.probes.server_requests import ProbeRequestHandler
from hubbub_workers.probes.tool_list_monitor import ToolListMonitor

PROBE_TIMEOUT_SECONDS = 30
"""The timeout of a probe, unless the suite sets `timeout`."""
MAX_REMOTE_CALLS_PER_SECOND = 10
_MAX_LOAD_PER_CPU = 2
"""Above this load average, a local process waits for a CPU longer than it runs."""
_MAX_PENDING_CALLS = 8
_MAX_SESSION_FAILURES = 30
_OPTIONAL_PROBE_USAGE = 0.5
"""Past this fraction of the trace's byte or message limit, optional probes are omitted so that all tools are called."""
_MAX_TRACE_USAGE = 0.8
"""Past this fraction the check stops, so that pending replies fit and the trace stays within its limit."""


class ProbeAbortedError(Exception):
    """The check must send no more calls. The message gives the reason."""


def is_remote(server: Server) -> bool:
    return not is_loopback_host(urlsplit(server.url or "//localhost").hostname)


@dataclass
class _ConnectionHandle:
    """A connection, and the task that keeps it open until `release` is set."""

    connection: McpConnection
    release: asyncio.Event
    task: asyncio.Task[None]

    async def close(self) -> None:
        self.release.set()
        await self.task


class ProbeSession:
    def __init__(self, suite: Suite, profile: ClientProfile, *, network: NetworkContext, trace: Trace) -> None:
        self.trace = trace
        self.server = suite.server
        self.is_remote = is_remote(suite.server)
        self.timeout = get_request_timeout(profile, suite.timeout)
        self.probe_timeout = suite.timeout or min(self.timeout, PROBE_TIMEOUT_SECONDS)
        self.request_handler = ProbeRequestHandler(suite.server)
        self.profile = profile
        self.requested_features: dict[str, set[str]] = {}
        """The features that each tool requested from the client."""
        self.tool_list_monitor = ToolListMonitor(trace)
        self._network = network
        self._connection_indexes = count()
        self._current_handle: _ConnectionHandle | None = None
        self._pending_calls: list[asyncio.Task[None]] = []
        self._failure_count = 0
        self._next_call_at = 0.0
        self._abort_reason: str | None = None
        self.has_process_exited = False
        """Whether the latest fault was the exit of the server's process."""
        self.is_server_lost = False
        """Whether the server answered earlier, and then accepted no new connection."""
        connect = partial(
            connect_to_server,
            handshake=build_handshake(profile),
            network=network,
            timeout=self.timeout,
            feature_handler=self.request_handler,
        )
        self.identity_caller = IdentityCaller(suite.server, suite.identities, connect, trace)

    async def __aenter__(self) -> ProbeSession:
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type:
            for task in self._pending_calls:
                task.cancel()
        await asyncio.gather(*self._pending_calls, return_exceptions=exception_type is not None)
        async with self.identity_caller:
            await self.close_connection()

    @property
    def trace_usage(self) -> float:
        """The fraction of the trace's byte or message limit that is used, whichever is larger."""
        traffic = get_traffic(self.trace)
        return max(traffic.byte_count / limits.MAX_TRACE_BYTES, traffic.frame_count / limits.MAX_TRACE_FRAMES)

    @property
    def omits_optional_probes(self) -> bool:
        """Whether the rest of the trace's capacity is reserved for each tool's first calls and invalid inputs."""
        return self.trace_usage > _OPTIONAL_PROBE_USAGE

    async def get_connection(self) -> McpConnection:
        """The current connection, or a new one if it is closed. Raises ServerFaultError."""
        if self._current_handle and not self._current_handle.connection.is_alive:
            await self.close_connection()
        self._current_handle = self._current_handle or await self._open_connection_handle()
        return self._current_handle.connection

    async def ensure_connection(self) -> McpConnection:
        """Like `get_connection`, for a server that has connected before. Raises ProbeAbortedError."""
        if self.trace_usage > _MAX_TRACE_USAGE:
            self._abort_reason = "The replies to the check's own calls reached Hubbub's size limit for one trace."
        if self._abort_reason:
            raise ProbeAbortedError(self._abort_reason)
        try:
            return await self.get_connection()
        except ServerFaultError as error:
            if not self._pending_calls:
                self.is_server_lost = True
                self._abort_reason = f"The server could not be reached again: {error.fault.detail}"
        # The pending calls may be blocking the server.
        await self.wait_for_pending_calls()
        return await self.ensure_connection()

    async def close_connection(self) -> None:
        handle, self._current_handle = self._current_handle, None
        if handle:
            await handle.close()

    async def wait_for_pending_calls(self) -> None:
        """Wait for the slow calls that `send_probe` left pending."""
        await asyncio.gather(*self._pending_calls)
        self._pending_calls.clear()

    @asynccontextmanager
    async def open_extra_connection(self) -> AsyncIterator[McpConnection]:
        """Open a connection that is independent of the current one. Raises ServerFaultError."""
        async with connect_to_server(
            self.server,
            build_handshake(self.profile),
            trace=self.trace,
            network=self._network,
            timeout=self.timeout,
            feature_handler=self.request_handler,
            connection_index=next(self._connection_indexes),
        ) as connection:
            yield connection

    async def call_tool(self, tool: str, arguments: Any, origin: CallOrigin, probe: ProbeTag | None) -> ToolCallEvent:
        """Call `tool` and wait for the result. Raises ProbeAbortedError."""
        call = await self._send_call(await self._acquire_connection(), tool, arguments, origin, probe)
        await self._recover_from_fault(call)
        return call

    async def send_probe(
        self, tool: str, arguments: Any, probe: ProbeTag | None, origin: CallOrigin = "probe"
    ) -> ToolCallEvent | None:
        """Like `call_tool`, but returns None after SLOW_CALL_SECONDS.

        The slow call stays pending on its connection, and later calls use a new one.
        """
        call_task = asyncio.create_task(
            self._send_call(await self._acquire_connection(), tool, arguments, origin, probe)
        )
        try:
            with suppress(TimeoutError):
                async with RequestDeadline(SLOW_CALL_SECONDS):
                    await asyncio.wait([call_task])
        except BaseException:
            call_task.cancel()
            raise
        if call_task.done():
            await self._recover_from_fault(call_task.result())
            return call_task.result()
        self._record_overload(tool)
        handle, self._current_handle = self._current_handle, None
        self._pending_calls.append(asyncio.create_task(_close_after_call(call_task, handle)))
        self._count_failure()
        if len(unfinished := [task for task in self._pending_calls if not task.done()]) >= _MAX_PENDING_CALLS:
            await asyncio.wait(unfinished, return_when=asyncio.FIRST_COMPLETED)
        return None

    async def send_request(self, method: str, params: Json, connection: McpConnection | None = None) -> Json:
        """Send a request that adds no ToolCallEvent. Raises RpcError, ServerFaultError or ProbeAbortedError."""
        connection = connection or await self._acquire_connection()
        try:
            return await connection.send_request(method, params, self.probe_timeout)
        except ServerFaultError as error:
            await self._handle_fault(error.fault)
            raise

    def _record_overload(self, tool: str) -> None:
        """Add a note if the server shares this machine, and its load may be why the call to `tool` is slow."""
        load_per_cpu = os.getloadavg()[0] / (os.process_cpu_count() or 1)
        if not self.is_remote and load_per_cpu > _MAX_LOAD_PER_CPU:
            text = f"The machine was overloaded, with a load average of {load_per_cpu:.1f} per CPU."
            data = {"tool": tool, "load_per_cpu": load_per_cpu}
            self.trace.add_event(NoteEvent(topic=NoteTopic.OVERLOAD, text=text, data=data))

    async def _acquire_connection(self) -> McpConnection:
        if self.is_remote:
            await asyncio.sleep(self._next_call_at - monotonic())
            self._next_call_at = monotonic() + 1 / MAX_REMOTE_CALLS_PER_SECOND
        return await self.ensure_connection()

    async def _send_call(
        self, connection: McpConnection, tool: str, arguments: Any, origin: CallOrigin, probe: ProbeTag | None
    ) -> ToolCallEvent:
        first_seq = len(self.trace.events)
        timeout = None if origin == "fixed" else self.probe_timeout
        call = await connection.call_tool(tool, arguments, origin=origin, probe=probe, timeout=timeout)
        for request in filter_events(ServerRequestEvent, self.trace.events[first_seq:]):
            self.requested_features.setdefault(tool, set()).add(request.feature)
        await self.tool_list_monitor.observe_call(connection, call)
        return call

    async def _recover_from_fault(self, call: ToolCallEvent) -> None:
        if call.status == "fault":
            await self._handle_fault(next(each for each in reversed(self.trace.events) if isinstance(each, FaultEvent)))

    async def _handle_fault(self, fault: FaultEvent) -> None:
        self.has_process_exited = fault.cause == "exited"
        if fault.status == 429:
            self._abort_reason = "The server asked for fewer requests (HTTP 429)."
        elif fault.cause not in ("malformed", "http-error", "unauthorized", "login-required"):
            self._count_failure()
            await self.close_connection()

    def _count_failure(self) -> None:
        self._failure_count += 1
        if self._failure_count >= _MAX_SESSION_FAILURES:
            self._abort_reason = f"The check stopped after {_MAX_SESSION_FAILURES} crashes and slow calls."

    async def _open_connection_handle(self) -> _ConnectionHandle:
        opened: asyncio.Future[McpConnection] = asyncio.get_running_loop().create_future()
        release = asyncio.Event()

        async def hold_connection() -> None:
            async with self.open_extra_connection() as connection:
                opened.set_result(connection)
                await release.wait()

        task = asyncio.create_task(hold_connection())
        futures: list[asyncio.Future[Any]] = [opened, task]
        try:
            await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            task.cancel()
            raise
        if not opened.done():
            await task
        return _ConnectionHandle(opened.result(), release, task)


async def _close_after_call(call_task: asyncio.Task[ToolCallEvent], handle: _ConnectionHandle | None) -> None:
    try:
        await call_task
    finally:
        if handle:
            await handle.close()
