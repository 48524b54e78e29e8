"""Repeats working calls with a progress token and with a cancellation, and closes a stdio server's stdin."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from hubbub import Json
from hubbub.schemas.events import FaultEvent, NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import filter_events
from hubbub_workers.mcp_client import RpcError, ServerFaultError
from hubbub_workers.probes.protocol.requests import Reply, record_failure, send_once
from hubbub_workers.probes.session import ProbeAbortedError, ProbeSession
from hubbub_workers.probes.targets import ProbeTarget

_MAX_REPEATED_CALL_MS = 2000
"""The limit on the total duration of the calls with a progress token, and on that of the cancelled call."""
_MAX_PROGRESS_CALLS = 12
_MAX_REMOTE_PROGRESS_CALLS = 3
_CANCEL_AT_FRACTION = 0.25
_HANDLER_DURATION_FACTOR = 1.25
MIN_EXIT_TIMEOUT_SECONDS = 3
"""The official SDKs' clients wait 2 s after closing stdin, and then send SIGTERM."""


def select_repeatable_calls(session: ProbeSession, targets: Sequence[ProbeTarget]) -> list[ToolCallEvent]:
    """One successful call of each read-only tool, slowest first: slow tools report progress and can be interrupted."""
    calls = [
        target.successful_calls[0]
        for target in targets
        if target.is_read_only
        and target.successful_calls
        and not (target.has_side_effects or target.failed_cases or target.name in session.requested_features)
    ]
    return sorted((call for call in calls if call.ms < _MAX_REPEATED_CALL_MS), key=lambda call: -call.ms)


async def probe_progress(session: ProbeSession, calls: Sequence[ToolCallEvent]) -> None:
    """Repeat `calls` with a progress token. The detectors read the notifications from the frames."""
    remaining_ms: float = _MAX_REPEATED_CALL_MS
    for index, call in enumerate(calls[: _MAX_REMOTE_PROGRESS_CALLS if session.is_remote else _MAX_PROGRESS_CALLS]):
        if call.ms > remaining_ms:
            continue
        remaining_ms -= call.ms
        params = _build_params(call) | {"_meta": {"progressToken": index + 1}}
        if _is_tool_success(first := await send_once(session, "tools/call", params)):
            continue
        if not _is_tool_success(await send_once(session, "tools/call", _build_params(call))):
            continue
        if not _is_tool_success(second := await send_once(session, "tools/call", params)):
            failure = Reply(second.result, second.error, [*first.faults, *second.faults])
            record_failure(session, "tools/call", failure, call.tool, source="progress")
            return


async def probe_cancellation(session: ProbeSession, call: ToolCallEvent) -> None:
    """Cancel a repeat of `call`, and test that the server still answers after the handler has had time to finish."""
    if not (await send_once(session, "tools/list", {})).is_success:
        return
    earlier_faults = filter_events(FaultEvent, session.trace.events)
    is_stable = not any(fault.cause in ("exited", "unreachable") for fault in earlier_faults)
    if not (fault := await _find_fault_after_call(session, call, cancel=True)):
        return
    # An HTTP server that has exited cannot be restarted for the control, so the earlier calls are the control.
    with suppress(ProbeAbortedError):
        is_stable = not await _find_fault_after_call(session, call, cancel=False)
    if is_stable:
        record_failure(session, "notifications/cancelled", Reply(faults=[fault]), call.tool)


async def probe_stdin_close(session: ProbeSession) -> None:
    """Close a stdio server's stdin, and record a note if the process does not exit."""
    connection = await session.ensure_connection()
    # A process that was slow to start, as on a busy machine, may also be slow to exit.
    timeout = max(MIN_EXIT_TIMEOUT_SECONDS, 2 * connection.info.ms / 1000)
    if await connection.probe_stdin_close(timeout) is False:
        text = f"The process was still running {timeout:.0f} s after its standard input was closed."
        session.trace.add_event(NoteEvent(topic=NoteTopic.EOF_IGNORED, text=text))


async def _find_fault_after_call(session: ProbeSession, call: ToolCallEvent, *, cancel: bool) -> FaultEvent | None:
    connection, seconds = await session.ensure_connection(), call.ms / 1000
    if cancel:
        await connection.send_cancelled_request("tools/call", _build_params(call), seconds * _CANCEL_AT_FRACTION)
    elif faults := (await send_once(session, "tools/call", _build_params(call))).faults:
        return faults[0]
    # A server sends no reply to a cancelled request, so only the earlier duration tells when the handler ends.
    await asyncio.sleep(seconds * (_HANDLER_DURATION_FACTOR - _CANCEL_AT_FRACTION))
    try:
        await session.send_request("tools/list", {}, connection)
    except ServerFaultError as error:
        return error.fault
    except RpcError:
        pass
    return None


def _build_params(call: ToolCallEvent) -> Json:
    return {"name": call.tool, "arguments": call.arguments}


def _is_tool_success(reply: Reply) -> bool:
    return reply.is_success and reply.result.get("isError") is not True
