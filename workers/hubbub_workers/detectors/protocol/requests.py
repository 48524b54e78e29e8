"""Detects resources, prompts and other requests that fail, and crashes after a cancellation."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from hubbub.core.patterns import compile_alternatives
from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import FaultEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.detectors.server.faults import describe_fault
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.text import format_name_list

_OUTAGE_PATTERN = compile_alternatives(
    r"\bE(CONN\w+|NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH|TIMEDOUT)\b|connection (refused|error)|fetch failed"
)
_HANDLER_BUG_PATTERN = compile_alternatives(
    r"\b(unknown|no such) prompt\b|\bprompt (\S+ )?not found|\b(Type|Name|Attribute|Reference)Error\b",
    r"cannot read propert|is not (defined|a function)|has no attribute|unexpected keyword|required positional",
)
"""Errors that the value of a guessed argument does not explain."""
_UNKNOWN_RESOURCE_CODES = (-32002, INVALID_PARAMS, METHOD_NOT_FOUND)
_ERROR_CODE_PATTERN = compile_alternatives(r"MCP error -?\d+:|\(error -?\d+\)")
_SKIPPED_URI_PREFIXES = ("ui://", "https://")
"""`app-not-rendered` reports an app's resource, and clients may fetch an https resource from the web themselves."""
_NONESSENTIAL_METHODS = ("ping", "logging/setLevel", "completion/complete", "resources/templates/list")


class _Cause(NamedTuple):
    kind: str
    severity: Severity
    key: str
    title: str
    """A template with the placeholder `{}` for the subjects of the failed requests."""
    fix: str


def detect_failed_requests(trace_index: TraceIndex) -> Iterator[Detection]:
    faults = {fault.seq: fault for fault in trace_index.get_events(FaultEvent)}
    notes_by_cause: dict[_Cause, list[NoteEvent]] = defaultdict(list)
    for note in trace_index.get_notes(NoteTopic.REQUEST_FAILED):
        fault = next((faults[seq] for seq in reversed(note.data["faults"]) if seq in faults), None)
        if (cause := _classify_failure(note, fault)) and not _is_shared_failure(trace_index, note, cause):
            notes_by_cause[cause].append(note)
    has_unreadable_resource = any(cause.key in ("read", "handler") for cause in notes_by_cause)
    for cause, notes in notes_by_cause.items():
        if cause.key == "template" and has_unreadable_resource:
            continue  # One handler serves both.
        first_faults = [faults[seq] for seq in notes[0].data["faults"][-1:] if seq in faults]
        message = describe_fault(first_faults[0]) if first_faults else notes[0].data["message"]
        subjects = list(dict.fromkeys(note.data["subject"] or note.data["method"] for note in notes))
        yield trace_index.build_server_detection(
            cause.kind,
            cause.severity,
            [*first_faults, *notes[:5]],
            key=cause.key,
            title=cause.title.format(format_name_list(subjects)),
            detail=f"{subjects[0]}: {message}",
            fix=cause.fix,
            loss_scope="server" if cause.kind == "server-crash" else None,
        )


def _is_shared_failure(trace_index: TraceIndex, note: NoteEvent, cause: _Cause) -> bool:
    """Whether a tool that never worked has the same error, which then comes from a shared backend or set-up."""
    if cause.key not in ("handler", "template", "get", "list"):
        return False
    reason = _ERROR_CODE_PATTERN.sub("", note.data["message"]).strip()
    return not message_patterns.is_generic_message(reason) and any(
        trace_index.has_failed(context) and reason in context.message
        for name, contexts in trace_index.calls_by_tool.items()
        if not trace_index.get_valid_successes(name)
        for context in contexts
    )


def _classify_failure(note: NoteEvent, fault: FaultEvent | None) -> _Cause | None:
    method, source = note.data["method"], note.data.get("source")
    if fault and (fault.is_access_restriction or fault.cause in ("unauthorized", "too-large")):
        return None
    if method == "notifications/cancelled":
        title = "The server stopped answering after a call to {} was cancelled"
        fix = "On a cancellation, stop the handler or discard its result. Ignore one for a finished request."
        return _Cause("server-crash", "error", "cancellation", title, fix)
    if source == "progress":
        title = "A call to {} fails only if it has a progress token"
        fix = "Accept `_meta.progressToken` in the request's params, and check the code that reports progress."
        return _Cause("protocol-violation", "error", "progress-rejected", title, fix)
    if fault and fault.cause in ("exited", "unreachable"):
        fix = f"Catch the failure in the handler of {method}, and return a JSON-RPC error."
        return _Cause("server-crash", "error", method, f"The server stopped answering on {method}", fix)
    if fault and fault.cause == "timeout":
        fix = "Answer every request, with error -32601 if its method is not implemented."
        severity: Severity = "warning" if method in _NONESSENTIAL_METHODS else "error"
        return _Cause("timeout", severity, method, f"The server timed out on {method}", fix)
    if fault and fault.cause in ("malformed", "flood"):
        fix = "Send one JSON-RPC 2.0 reply, with the request's id and a result or an error."
        return _Cause("protocol-violation", "error", "malformed-reply", "The reply for {} is malformed", fix)
    if note.data["code"] == METHOD_NOT_FOUND and not source:
        return _classify_missing_method(method)
    if _is_environment_error(note.data["message"]):
        return None
    return _classify_error(note)


def _classify_missing_method(method: str) -> _Cause | None:
    if method == "ping":
        title, fix = "The server does not implement ping", "Answer ping with an empty result."
        return _Cause("protocol-violation", "warning", "ping", title, fix)
    if method == "resources/templates/list":
        return None  # A server without templates often has no handler for their list, and clients tolerate that.
    title = "The server declares a capability, but does not implement {}"
    fix = "Add a handler for each of these methods, or remove its capability from the handshake."
    return _Cause("protocol-violation", "warning", "unimplemented", title, fix)


def _classify_error(note: NoteEvent) -> _Cause | None:
    match note.data["method"], note.data.get("source"):
        case "resources/read", _ if note.data["subject"].startswith(_SKIPPED_URI_PREFIXES):
            return None
        case "resources/read", "list" if _is_unexplained_failure(note):
            fix = "Correct the resource's handler. If it needs a backend or a set-up step, state that in its error."
            return _Cause("resource-failed", "warning", "handler", "Reading a listed resource fails: {}", fix)
        case "resources/read", "list":
            fix = "Serve each URI exactly as resources/list gives it, or remove it from the list."
            return _Cause("resource-failed", "error", "read", "A listed resource cannot be read: {}", fix)
        case "resources/read", "completion":
            title = "A template cannot be read with the server's own completions: {}"
            fix = "Serve each URI that the template gives with the values from completion/complete."
            return _Cause("resource-failed", "warning", "template", title, fix)
        case "resources/read", "constant":
            title = "A listed template that needs no values cannot be read: {}"
            fix = "Serve this URI and list it in resources/list, or remove the template."
            return _Cause("resource-failed", "warning", "template", title, fix)
        case "prompts/get", source if source == "list" or _HANDLER_BUG_PATTERN.search(note.data["message"]):
            fix = "Render each listed prompt from its required arguments, and mark each one it needs as `required`."
            return _Cause("prompt-failed", "error", "get", "A listed prompt fails: {}", fix)
        case "resources/list" | "prompts/list" as method, _:
            kind = "prompt-failed" if method == "prompts/list" else "resource-failed"
            return _Cause(kind, "error", "list", "{} fails", "Return the list, which may be empty.")
    return None


def _is_unexplained_failure(note: NoteEvent) -> bool:
    """Whether the error shows neither an unknown URI nor a programming error, so the environment may be its cause."""
    patterns = (message_patterns.NOT_FOUND_PATTERN, _HANDLER_BUG_PATTERN)
    return note.data["code"] not in _UNKNOWN_RESOURCE_CODES and not any(
        pattern.search(note.data["message"]) for pattern in patterns
    )


def _is_environment_error(message: str) -> bool:
    """Whether `message` reports an unreachable backend or missing access, which is no evidence of a bug."""
    return bool(_OUTAGE_PATTERN.search(message) or message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(message))


def detect_repeated_cursor(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.CURSOR_REPEATED):
        yield trace_index.build_server_detection(
            "protocol-violation",
            "error",
            [note],
            key=f"endless-{note.data['method']}",
            title=f"The pages of {note.data['method']} never end",
            detail=f"{note.text} A client that reads every page loops forever.",
            fix="Honour the `cursor` that is sent, and leave `nextCursor` out of the last page.",
        )
