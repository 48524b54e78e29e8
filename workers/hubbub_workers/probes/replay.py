"""Repeats a detection's calls on a new connection."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConnectedEvent, NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.detectors import run_detectors
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.mcp_client import NetworkContext, RpcError, ServerFaultError
from hubbub_workers.probes.capability_control import send_capability_controls
from hubbub_workers.probes.concurrency import call_concurrently, open_second_connection
from hubbub_workers.probes.protocol.transport import probe_failed_connection
from hubbub_workers.probes.session import ProbeAbortedError, ProbeSession

_MAX_REPLAYED_DETECTIONS = 20
_MAX_REPLAYED_CALL_MS = 10_000


async def replay_calls(
    suite: Suite, profile: ClientProfile, calls: list[Json], *, network: NetworkContext, trace: Trace
) -> None:
    """Send `calls` as `profile`, or test the connection itself if `calls` is empty. The caller authorizes writes."""
    async with ProbeSession(suite, profile, network=network, trace=trace) as session:
        await _replay_on_session(session, calls, test_connection=not calls)
        with suppress(ProbeAbortedError):
            await send_capability_controls(session, TraceIndex(trace.events, suite, {profile.name: profile}))
    if not filter_events(ConnectedEvent, trace.events):
        await probe_failed_connection(suite.server, profile, network, trace)


async def confirm_detections(
    session: ProbeSession, suite: Suite, profiles: Mapping[str, ClientProfile], read_only_tools: set[str]
) -> None:
    """Replay the detections in the session's trace whose calls were fast and use only `read_only_tools`."""
    await session.wait_for_pending_calls()
    detections = await asyncio.to_thread(run_detectors, session.trace.events, suite, profiles)
    problems = [detection for detection in detections if detection.severity != "note" and not detection.hypotheses]
    replayable = [
        detection
        for detection in problems
        if {step["tool"] for step in detection.replay} <= read_only_tools
        and _is_fast_to_replay(detection, session.trace)
    ]
    if not replayable:
        return
    await session.close_connection()
    session.trace.add_event(NoteEvent(topic=NoteTopic.REPLAY, text="The detections are replayed on a new connection."))
    steps = [step for detection in replayable[:_MAX_REPLAYED_DETECTIONS] for step in detection.replay]
    await _replay_on_session(
        session,
        steps,
        test_connection=any(detection.key in ("dead-session", "second-connection") for detection in replayable),
    )


async def probe_ended_session(session: ProbeSession) -> None:
    """End the HTTP session, if there is one, and record the status of a request that names it."""
    if status := await (await session.ensure_connection()).probe_ended_session():
        text = f"A request that named an ended session got HTTP {status}."
        session.trace.add_event(NoteEvent(topic=NoteTopic.ENDED_SESSION, text=text, data={"status": status}))


def _is_fast_to_replay(detection: Detection, trace: Trace) -> bool:
    evidence = (trace.events[seq] for seq in detection.events)
    return all(event.ms < _MAX_REPLAYED_CALL_MS for event in evidence if isinstance(event, ToolCallEvent))


async def _replay_on_session(session: ProbeSession, calls: Sequence[Json], *, test_connection: bool) -> None:
    with suppress(ServerFaultError, ProbeAbortedError):
        connection = await session.get_connection()
        tools = (await connection.list_tools()).tools_by_name
        steps = [step for step in calls if step["tool"] in tools or "index" in (step.get("probe") or {})]
        async with AsyncExitStack() as stack:
            has_concurrent_steps = any(_is_concurrent_step(step) for step in steps)
            needs_second_connection = test_connection or (has_concurrent_steps and session.server.url)
            second = await open_second_connection(session, stack, connection) if needs_second_connection else None
            while steps:
                step = steps.pop(0)
                if _is_concurrent_step(step) and steps:
                    await call_concurrently(
                        session, step["tool"], [step["arguments"], steps.pop(0)["arguments"]], "replay", second
                    )
                elif identity := step.get("identity"):
                    await session.identity_caller.call_tool(
                        identity, step["tool"], step["arguments"], "replay", step.get("probe")
                    )
                else:
                    await session.send_probe(step["tool"], step["arguments"], step.get("probe"), "replay")
        await session.tool_list_monitor.record_added_tools(connection)
        # A crash just after the last response is visible only on the next request.
        with suppress(RpcError):
            await (await session.ensure_connection()).send_request("tools/list")
        if test_connection:
            await probe_ended_session(session)


def _is_concurrent_step(step: Json) -> bool:
    return (step.get("probe") or {}).get("case") == ProbeCase.CONCURRENT
