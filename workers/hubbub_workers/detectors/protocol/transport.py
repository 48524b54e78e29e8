"""Detects transport faults: a process that outlives its client, HTTP statuses, Origin validation and CORS."""

from collections.abc import Iterator

from hubbub import Json
from hubbub.schemas.detections import Detection
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.detectors.trace_index import TraceIndex

_SESSION_HEADER = "mcp-session-id"


def detect_process_leak(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.EOF_IGNORED):
        yield trace_index.build_server_detection(
            "process-leak",
            "warning",
            [note],
            title="The server does not exit when its standard input closes",
            detail=f"{note.text} Each client that crashes or sends no signal leaves a process behind.",
            fix="At the end of standard input, stop timers, close connections and exit.",
        )


def detect_single_use_transport(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.SINGLE_USE_TRANSPORT):
        yield trace_index.build_server_detection(
            "server-crash",
            "error",
            [note],
            key="single-use-transport",
            title="The server fails every request after its first",
            detail=note.text,
            fix="A stateless transport serves one request. Create a new transport and server object for each POST.",
            loss_scope="server",
        )


def detect_notification_status(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.NOTIFICATION_STATUS):
        yield trace_index.build_server_detection(
            "protocol-violation",
            "warning",
            [note],
            key="notification-status",
            title=f"A notification gets HTTP {note.data['status']}, not 202",
            detail="With any other status, a client may parse the body as a reply and fail to connect. "
            "The TypeScript SDK also does not open its stream for the server's notifications.",
            fix="Answer a POST that holds a notification or a response with 202 and no body.",
        )


def detect_unchecked_origin(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.FOREIGN_ORIGIN):
        route = "through DNS rebinding" if note.data["route"] == "rebinding" else "directly"
        yield trace_index.build_server_detection(
            "origin-unchecked",
            "warning",
            [note],
            title="Any website can use this local server",
            detail=f"{note.text} It needs no credentials, so a page that the user opens can call its tools {route}.",
            fix="Answer 403 to a request whose Origin header is present and not on an allowlist.",
        )


def detect_blocked_cors(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.CORS):
        if problems := list(_iter_cors_problems(note.data)):
            yield trace_index.build_server_detection(
                "cors-blocked",
                "warning",
                [note],
                title="The server offers CORS, but a browser blocks its clients",
                detail=" ".join(problem for problem, _ in problems),
                fix=" ".join(fix for _, fix in problems),
            )


def _iter_cors_problems(data: Json) -> Iterator[tuple[str, str]]:
    """Each problem and its fix, by the rules of the Fetch standard."""
    preflight, response = data["preflight"], data["response"]
    if not 200 <= preflight["status"] < 300 or not preflight["allows_origin"]:
        yield (
            f"The preflight request fails, with HTTP {preflight['status']}.",
            "Answer OPTIONS with 204 and the CORS headers, before any authentication.",
        )
    elif missing_names := _find_missing_names(data["request_headers"], preflight["header_names"]):
        yield (
            f"The preflight response does not allow {missing_names}, which clients must send.",
            f"Add {missing_names} to Access-Control-Allow-Headers.",
        )
    if response["status"] != 200:
        return
    if not response["allows_origin"]:
        yield "The response to a POST does not allow the origin.", "Send Access-Control-Allow-Origin on every response."
    elif _SESSION_HEADER in data["request_headers"] and _find_missing_names(
        [_SESSION_HEADER], response["header_names"]
    ):
        yield "A page cannot read the session id.", f"Add {_SESSION_HEADER} to Access-Control-Expose-Headers."


def _find_missing_names(required_names: list[str], listed_names: list[str]) -> str:
    return "" if "*" in listed_names else ", ".join(name for name in required_names if name not in listed_names)
