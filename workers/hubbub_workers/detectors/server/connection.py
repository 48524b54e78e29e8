"""Detects start failures, crashes, timeouts and slow calls."""

import re
from collections.abc import Iterator
from math import inf

from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConnectedEvent, FaultEvent, FrameEvent, ProcessOutputEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.client_changes import exclude_tolerant_clients
from hubbub_workers.detectors.probe_data import uses_probe_data
from hubbub_workers.detectors.server.faults import (
    build_fault_detection,
    describe_fault,
    find_second_connection_faults,
    iter_faults_with_calls,
)
from hubbub_workers.detectors.server.protocol import find_unmatched_replies
from hubbub_workers.detectors.shared_causes import normalize_message
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.handshake import get_request_timeout
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import DURATION_WORDS, contains_any_word
from hubbub_workers.inspection.tool_calls import ToolCallContext

SLOW_CALL_SECONDS = 5
"""A successful call that takes this long is a `slow-tool` finding, because the user waits for it."""
_FAST_CALL_RATIO = 10
"""If another call to the tool was this many times faster, a timeout is a hang, which affects every client."""

_START_FIXES = {
    "exited": "Run the command by hand, with only the suite's `env` and `cwd`, and fix what it prints.",
    "timeout": "Answer the handshake first, and do slow work after it. Over stdio, flush each reply.",
    "unauthorized": "Give the credentials under `server.headers`, or sign in with `hubbub login`.",
    "protocol-version": "Update the server's SDK, or answer with a protocol version that the client offers.",
    "refused": "Accept the handshake of any client, whatever its name and capabilities.",
    "malformed": "Answer the handshake with a JSON-RPC result that has protocolVersion, capabilities and serverInfo.",
}
_EXCEPTION_LINE_PATTERN = re.compile(r"^(?:[\w.]{0,100}(?:Error|Exception)|panic)\b.*", re.MULTILINE)
_INVALID_INPUT_CASES = (ProbeCase.MISSING, ProbeCase.WRONG_TYPE, ProbeCase.OUTSIDE_ENUM, ProbeCase.OUT_OF_RANGE)


def detect_start_failed(trace_index: TraceIndex) -> Iterator[Detection]:
    connected_seq = next((connected.seq for connected in trace_index.get_events(ConnectedEvent)), None)
    for fault in trace_index.get_events(FaultEvent)[:1]:
        if (
            (connected_seq is not None and connected_seq < fault.seq)
            or find_second_connection_faults(trace_index)
            or fault.is_access_restriction
            or fault.seq in trace_index.protocol_fault_seqs
        ):
            continue
        if fault.cause == "timeout" and any('"jsonrpc"' in output.text for output in _get_stdout_noise(trace_index)):
            continue
        if not message_patterns.SINGLE_CLIENT_PATTERN.search(fault.detail):
            yield trace_index.build_server_detection(
                "start-failed",
                "error",
                [fault],
                key=fault.cause,
                title="The server did not start"
                if trace_index.suite.server.command
                else "The server could not be reached",
                detail=describe_fault(fault),
                fix=_START_FIXES.get(fault.cause, "Correct the server's command or URL, as the detail says."),
                loss_scope="server",
            )


def detect_stdout_noise(trace_index: TraceIndex) -> Iterator[Detection]:
    if not (noise := _get_stdout_noise(trace_index)):
        return
    if not trace_index.get_events(ConnectedEvent) and any(
        fault.cause == "exited" for fault in trace_index.get_events(FaultEvent)
    ):
        return
    has_byte_order_mark = noise[0].text.startswith("\ufeff")
    description = "a byte order mark" if has_byte_order_mark else f"“{format_excerpt(noise[0].text)}”"
    detection = trace_index.build_server_detection(
        "stdout-noise",
        "error",
        noise[:3],
        title="Standard output contains text that is not JSON-RPC",
        detail=f"The server wrote {description} to standard output. A client may drop the message or the connection.",
        fix="Write UTF-8 with no byte order mark."
        if has_byte_order_mark
        else "Write banners and logs to standard error.",
        loss_scope="server",
        replay=[each.to_replay_step() for each in trace_index.calls if _is_during_call(each, noise[0])][:1],
    )
    # Noise on the line of a message corrupts that message in every client.
    if has_byte_order_mark or any('"jsonrpc"' in output.text for output in noise):
        yield detection
        return
    connected_seqs = {event.connection: event.seq for event in trace_index.get_events(ConnectedEvent)}
    is_banner = all(output.seq < connected_seqs.get(output.connection, inf) for output in noise)
    tolerant_values = ("ignored", "loses-server") if is_banner else ("ignored",)
    yield exclude_tolerant_clients(trace_index, detection, lambda profile: profile.stdout_noise in tolerant_values)


def detect_server_crash(trace_index: TraceIndex) -> Iterator[Detection]:
    for fault, context in iter_faults_with_calls(trace_index):
        if fault.cause == "http-error" and (fault.status or 0) >= 500:
            title = f"The server answered HTTP {fault.status}"
        elif fault.cause in ("exited", "unreachable"):
            title = "The server exited" if fault.cause == "exited" else "The server dropped the connection"
        else:
            continue
        lost = "call" if fault.cause == "http-error" else "server"
        exception = next(reversed(_EXCEPTION_LINE_PATTERN.findall(fault.stderr)), "") if fault.cause == "exited" else ""
        failure = f"“{format_excerpt(exception, 80)}”" if exception else "the failure"
        fix = f"Catch {failure} in {_describe_handler(context)}, and return `isError: true` with the reason."
        cause = normalize_message(exception, context.name) if context and exception else _get_input_cause(context)
        detection = build_fault_detection(
            trace_index, "server-crash", fault, context, title, fix, loss_scope=lost, shared_cause=cause
        )
        if context and fault.cause == "exited" and _is_answered_after_restart(trace_index, context):
            detection.title = f"The server exited after earlier calls, while {context.name} was running"
            detection.detail = f"The restarted server answered the same call. {detection.detail}"
            detection.fix = (
                f"Find the earlier call or background task that leads to {failure}. "
                f"The arguments of `{context.name}` alone do not cause it."
            )
        yield detection


def _is_answered_after_restart(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    return any(
        each.call.connection > context.call.connection
        and each.call.status != "fault"
        and each.arguments == context.arguments
        for each in trace_index.calls_by_tool[context.name]
    )


def _describe_handler(context: ToolCallContext | None) -> str:
    return f"the handler of `{context.name}` (called with {context.quoted_arguments})" if context else "the handler"


def _get_input_cause(context: ToolCallContext | None) -> str | None:
    """Tools that fail on input that violates their schema share a cause: the server's validation."""
    return "invalid-input" if context and context.probe_case in _INVALID_INPUT_CASES else None


def detect_timeout(trace_index: TraceIndex) -> Iterator[Detection]:
    for fault, context in iter_faults_with_calls(trace_index):
        if fault.cause != "timeout" or (context and any(request.answer is None for request in context.server_requests)):
            continue
        if context and any(_is_during_call(context, frame) for frame in find_unmatched_replies(trace_index)):
            continue
        lost = "call" if context else "server"
        fix = f"Make {_describe_handler(context)} respond: find the wait or the loop that does not end, and limit it."
        fields = {"loss_scope": lost, "shared_cause": _get_input_cause(context)}
        detection = build_fault_detection(trace_index, "timeout", fault, context, "The server timed out", fix, **fields)
        if context and not any(
            each.call.ms < context.call.ms / _FAST_CALL_RATIO for each in trace_index.calls_by_tool[context.name]
        ):
            _exclude_clients_with_longer_timeout(trace_index, detection, context.call.ms / 1000)
        yield detection


def _exclude_clients_with_longer_timeout(trace_index: TraceIndex, detection: Detection, elapsed_seconds: float) -> None:
    """A tool that never responded quickly may only be slow, so clients with longer timeouts may get its result."""
    timeouts = {
        name: get_request_timeout(profile, trace_index.suite.timeout) for name, profile in trace_index.profiles.items()
    }
    if timed_out_clients := [name for name, timeout in timeouts.items() if timeout <= elapsed_seconds + 1]:
        detection.clients = timed_out_clients
    else:
        detection.severity = "warning"
        detection.detail += " Clients wait longer than a probe does; to wait longer here, set `timeout`."
        if overload := _describe_overload(trace_index, detection.tool):
            detection.severity = "note"
            detection.detail += f" {overload}"


def _describe_overload(trace_index: TraceIndex, tool: str | None) -> str:
    """The machine's load during a slow call to `tool`. Empty if it was not overloaded."""
    return next((note.text for note in trace_index.get_notes(NoteTopic.OVERLOAD) if note.data["tool"] == tool), "")


def detect_slow_tool(trace_index: TraceIndex) -> Iterator[Detection]:
    """Detect a call that takes SLOW_CALL_SECONDS, or a tool that consistently takes half of the suite's timeout."""
    for context in trace_index.calls:
        call = context.call
        if call.ms < min(SLOW_CALL_SECONDS, (trace_index.suite.timeout or inf) / 2) * 1000 or call.status != "ok":
            continue
        if call.ms < SLOW_CALL_SECONDS * 1000 and any(
            each.call.ms < call.ms / 2 for each in trace_index.get_valid_successes(context.name)[:2]
        ):
            continue
        if context.probe_case != ProbeCase.CONCURRENT and not any(
            contains_any_word(name, DURATION_WORDS) for name in context.properties
        ):
            limitation = _explain_unproven_slowness(trace_index, context)
            detail = f"It took {call.ms / 1000:.1f} s for {format_excerpt(call.arguments)}, while the user waits."
            yield trace_index.build_call_detection(
                "slow-tool",
                "note" if limitation else "warning",
                context,
                loss_scope=None,
                title=f"A call to {context.name} was slow" if limitation else f"{context.name} is slow",
                detail=f"{detail} {limitation}".rstrip(),
                fix=f"Make `{context.name}` faster, or return an id at once that another tool can poll.",
                passing_events=[
                    each.call.seq
                    for each in trace_index.get_valid_successes(context.name)
                    if each.call.ms < call.ms / 5
                ][:1],
            )


def _explain_unproven_slowness(trace_index: TraceIndex, context: ToolCallContext) -> str:
    """Why the slow probe `context` does not prove that its tool is slow in normal use. Empty if it does."""
    if context.call.origin != "probe":
        return ""
    if overload := _describe_overload(trace_index, context.name):
        return overload
    other_durations = [each.call.ms for each in trace_index.get_valid_successes(context.name) if each is not context]
    if other_durations and max(other_durations) < context.call.ms / 2:
        return "Every other call took less than half as long."
    return "It used data that probes wrote." if uses_probe_data(trace_index, context) else ""


def _get_stdout_noise(trace_index: TraceIndex) -> list[ProcessOutputEvent]:
    return [
        output
        for output in trace_index.get_events(ProcessOutputEvent)
        if output.stream == "stdout" and output.text.strip()
    ]


def _is_during_call(context: ToolCallContext, event: ProcessOutputEvent | FrameEvent) -> bool:
    call = context.call
    return call.connection == event.connection and call.at - call.ms <= event.at <= call.at
