"""Detects messages that violate the protocol."""

from bisect import bisect
from collections.abc import Iterator

from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConnectedEvent, ConversationKind, FaultEvent, FrameEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.detectors.server.faults import build_fault_detection, iter_faults_with_calls
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.result_content import parse_json_container
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_nested

FIRST_VERSION_WITHOUT_INITIALIZE = "2026-07-28"


def detect_malformed_message(trace_index: TraceIndex) -> Iterator[Detection]:
    for fault, context in iter_faults_with_calls(trace_index):
        if fault.cause == "too-large" and context:
            fix = "Page the result, or return a summary and a link to the rest."
            yield build_fault_detection(
                trace_index, "result-too-large", fault, context, "A result was too large to read", fix
            )
        elif problem := _describe_protocol_fault(fault):
            yield build_fault_detection(trace_index, "protocol-violation", fault, context, *problem, key=fault.cause)
    for context in trace_index.calls:
        if has_result_and_error(trace_index, context):
            yield trace_index.build_call_detection(
                "protocol-violation",
                "error",
                context,
                key="malformed",
                title=f"A reply of {context.name} has both a result and an error",
                detail=f"For {context.quoted_arguments}, the reply has both. "
                "A client fails the call, or drops the reply.",
                fix="Leave `error` out of a reply that has a `result`.",
            )


def has_result_and_error(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether the call's JSON-RPC error came in one reply with a result."""
    call = context.call
    if call.status != "rpc-error":
        return False
    frames = trace_index.get_events(FrameEvent)
    end = bisect(frames, call.seq, key=lambda frame: frame.seq)
    replies = (parse_json_container(frame.text) for frame in frames[max(end - 3, 0) : end] if '"result"' in frame.text)
    return any(
        isinstance(reply, dict) and reply.get("result") is not None and reply.get("error") == call.error
        for reply in replies
    )


def _describe_protocol_fault(fault: FaultEvent) -> tuple[str, str] | None:
    match fault.cause:
        case "endless-pages":
            return "The pages never end", "Leave `nextCursor` out of the last page, and honour the cursor that is sent."
        case "flood" | "too-large":
            return "The server flooded the connection", "End each message with a newline, and limit its size."
        case "malformed":
            return "A reply was malformed", "Send a JSON-RPC 2.0 reply with the request's id and a result or an error."
        case "refused":
            return "The server refused", "Answer tools/list with a `tools` array, which may be empty."
        case "http-error" | "wrong-path" if (fault.status or 0) < 500 and fault.status != 429:
            fix = "Keep the session, and report a tool's failure in a JSON-RPC reply, not as an HTTP status."
            return f"The server answered HTTP {fault.status}", fix
    return None


def detect_ended_session_status(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.ENDED_SESSION):
        if (status := note.data["status"]) >= 400 and status not in (404, 429):
            yield trace_index.build_server_detection(
                "protocol-violation",
                "error",
                [note],
                key="dead-session",
                title=f"An ended session gets HTTP {status}, not 404",
                detail="Clients start a new session only on a 404, so they cannot recover from a server restart.",
                fix="Answer 404 to a request whose Mcp-Session-Id the server does not know.",
                loss_scope="server",
            )


def detect_invalid_encoding(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.INVALID_UTF8):
        yield trace_index.build_server_detection(
            "protocol-violation",
            "error",
            [note],
            key="not-utf-8",
            title="A message is not UTF-8",
            detail=note.text,
            fix="Encode all output as UTF-8, whatever the system's locale.",
            loss_scope="call",
            replay=[each.to_replay_step() for each in trace_index.calls if each.call.seq > note.seq][:1],
        )


def detect_incomplete_handshake(trace_index: TraceIndex) -> Iterator[Detection]:
    for connected in trace_index.get_events(ConnectedEvent)[:1]:
        has_name_and_version = all(isinstance(connected.server.get(key), str) for key in ("name", "version"))
        if connected.protocol < FIRST_VERSION_WITHOUT_INITIALIZE and not has_name_and_version:
            yield trace_index.build_server_detection(
                "protocol-violation",
                "error",
                [connected],
                key="server-info",
                title="The handshake lacks the server's name or version",
                detail=f"`serverInfo` is {format_excerpt(connected.server)}. "
                "Clients that validate it refuse to connect.",
                fix="Answer initialize with a `serverInfo` that has the strings `name` and `version`.",
                loss_scope="server",
            )
        if trace_index.tools and "tools" not in connected.capabilities:
            yield trace_index.build_server_detection(
                "protocol-violation",
                "error",
                [connected],
                key="undeclared-tools",
                title="The server has tools, but does not declare them",
                detail="Its capabilities lack `tools`, so a client has no reason to ask for the list.",
                fix='Add "tools": {} to the capabilities.',
                loss_scope="server",
            )


def detect_unmatched_reply(trace_index: TraceIndex) -> Iterator[Detection]:
    # Parsing every frame is too expensive for a conversation without a fault.
    if trace_index.started.kind not in ConversationKind.PROBE_KINDS and not trace_index.get_events(FaultEvent):
        return
    for frame in find_unmatched_replies(trace_index)[:1]:
        yield trace_index.build_server_detection(
            "protocol-violation",
            "error",
            [frame],
            key="stray-reply",
            title="A reply matches no pending request",
            detail=f"The server sent {format_excerpt(frame.text)}, and no request with that id was pending.",
            fix="Answer each request once, with its id unchanged. Never answer a notification.",
            replay=[each.to_replay_step() for each in trace_index.calls if each.call.seq > frame.seq][:1],
        )


def find_unmatched_replies(trace_index: TraceIndex) -> list[FrameEvent]:
    """The stdio replies whose id matches no pending request. Over HTTP, a wrong id is a connection fault.

    A client must ignore replies to a request that it cancelled, so those are omitted.
    """
    if not trace_index.suite.server.command:
        return []
    pending_requests: set[tuple[int, str]] = set()
    cancelled_requests: set[tuple[int, str]] = set()
    is_discovering, unmatched = False, []
    for frame in trace_index.get_events(FrameEvent):
        if not isinstance(message := parse_json_container(frame.text), dict):
            continue
        key = (frame.connection, repr(message.get("id")))
        if frame.direction == "sent" and "method" in message:
            is_discovering = message["method"] == "server/discover"
            pending_requests |= {key} if "id" in message else set()
            if message["method"] == "notifications/cancelled":
                cancelled_requests.add((frame.connection, repr(get_nested(message, "params", "requestId"))))
        elif frame.direction == "received" and "method" not in message and key not in cancelled_requests:
            unmatched += [] if key in pending_requests or is_discovering else [frame]
            pending_requests.discard(key)
    return unmatched
