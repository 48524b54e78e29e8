"""Separates an HTTP server's outage or rate limit from the faults that belong to one conversation."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from time import monotonic

from hubbub.schemas.events import (
    EndedEvent,
    FaultEvent,
    ModelCallEvent,
    NoteEvent,
    ToolCallEvent,
    ToolsListedEvent,
    TraceEvent,
    UserMessageEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events, index_tools_by_name
from hubbub_workers.context import ActiveConversation, RunEnvironment
from hubbub_workers.conversation.availability import AvailabilityMonitor, may_indicate_outage
from hubbub_workers.emulation.errors import SetupCallError
from hubbub_workers.emulation.handshake import build_handshake, get_request_timeout
from hubbub_workers.mcp_client import ServerFaultError, connect_to_server

CRASH_TEST_WAIT_SECONDS = 15
"""How long a test of whether a call caused the outage waits for the server to return."""


class OutageHandler:
    """Handles the outages of `server` for one conversation."""

    def __init__(
        self,
        conversation: ActiveConversation,
        environment: RunEnvironment,
        server: Server,
        monitor: AvailabilityMonitor,
    ) -> None:
        self._trace, self._pause_seconds = conversation.trace, conversation.pause_seconds
        self._server, self._network, self._monitor = server, environment.network, monitor
        self._profile = environment.profiles[conversation.client]
        self._suite_timeout = environment.suite.timeout

    async def run_conversation(self, run_attempt: Callable[[], Awaitable[EndedEvent]]) -> EndedEvent:
        """Call `run_attempt` once the server is available, and again if an outage ended it before it had begun."""
        events = self._trace.events
        self._monitor.apply_pause(self._pause_seconds)
        while await self._monitor.wait_until_available():
            start_index, started_at = len(events), monotonic()
            try:
                ended = await run_attempt()
            except SetupCallError:
                if fault := await self._record_outage(events[start_index:], started_at):
                    return _build_ending(fault)
                raise
            fault = await self._record_outage(events[start_index:], started_at)
            if fault is None or ended.blame != "server":
                self._monitor.record_completion()
                return ended
            if any(isinstance(event, (UserMessageEvent, ModelCallEvent, ToolCallEvent)) for event in events):
                return _build_ending(fault)
        return EndedEvent(ending="cancelled", detail="the server was unavailable", blame="outage")

    async def _record_outage(self, events: list[TraceEvent], started_at: float) -> FaultEvent | None:
        """Add an outage note for each fault that an outage explains. Return the first fault if it explains them all."""
        faults = filter_events(FaultEvent, events)
        explained_count = 0
        for fault in filter(may_indicate_outage, faults):
            was_rejected = fault.is_rate_limit or not fault.request_sent
            if not was_rejected and not await self._monitor.detect_outage(since=started_at):
                continue
            await self._monitor.report_fault(fault)
            if was_rejected or fault.status == 503 or not await self._may_have_caused_outage(fault, events):
                text = "The server was unavailable, or limited the request rate. The fault is not attributed to a tool."
                self._trace.add_event(NoteEvent(topic=NoteTopic.OUTAGE, text=text, data={"fault": fault.seq}))
                explained_count += 1
        return faults[0] if faults and explained_count == len(faults) else None

    async def _may_have_caused_outage(self, fault: FaultEvent, events: Sequence[TraceEvent]) -> bool:
        """A call in progress at the outage is ruled out only if it is read-only and is answered when repeated."""
        calls = (
            call for call in filter_events(ToolCallEvent, events) if call.seq > fault.seq and call.status == "fault"
        )
        if (call := next((call for call in calls if call.tool == fault.tool), None)) is None:
            return False
        definition = index_tools_by_name(filter_events(ToolsListedEvent, events)).get(call.tool, {"name": call.tool})
        crashing_tools = self._monitor.crashing_tools
        if call.tool in crashing_tools or not self._server.is_tool_read_only(definition):
            return True
        if (is_answered := await self._repeat_call(call)) is not False:
            return not is_answered
        # Another conversation's repeated call may have caused this second failure, so the next attempt runs alone.
        async with self._monitor.crash_test_lock:
            if call.tool not in crashing_tools and await self._repeat_call(call):
                return False
            crashing_tools.add(call.tool)
        return True

    async def _repeat_call(self, call: ToolCallEvent) -> bool | None:
        """Return whether the server answers `call` on a new connection, or None if it stays unavailable."""
        trace, is_available = Trace(), False
        with suppress(TimeoutError):
            is_available = await asyncio.wait_for(self._monitor.wait_until_available(), CRASH_TEST_WAIT_SECONDS)
        if not is_available:
            return None
        handshake, timeout = build_handshake(self._profile), get_request_timeout(self._profile, self._suite_timeout)
        with suppress(ServerFaultError):
            async with connect_to_server(
                self._server, handshake, trace=trace, network=self._network, timeout=timeout
            ) as connection:
                await connection.list_tools()
                repeated = await connection.call_tool(call.tool, call.arguments, origin="replay")
                if repeated.status != "fault":
                    return True
        for fault in filter(may_indicate_outage, filter_events(FaultEvent, trace.events)):
            await self._monitor.report_fault(fault)
        return False


def _build_ending(fault: FaultEvent) -> EndedEvent:
    cause = "limited the request rate" if fault.is_rate_limit else "was unavailable"
    return EndedEvent(ending="error", detail=f"the server {cause}: {fault.detail}", blame="outage")
