"""Detects failures of the suite's fixed calls and teardown calls."""

import hashlib
from collections.abc import Iterator

from hubbub.core.json_codec import encode_json
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.matchers import describe_result_mismatch
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.tool_calls import ToolCallContext


def detect_check_failed(trace_index: TraceIndex) -> Iterator[Detection]:
    for context in (*trace_index.calls, *trace_index.identity_calls):
        if (fixed_call := _find_fixed_call(trace_index, context)) and (
            mismatch := describe_result_mismatch(context.call, fixed_call.expect)
        ):
            yield trace_index.build_call_detection(
                "check-failed",
                "error",
                context,
                key=_hash_fixed_call(fixed_call),
                passing_events=[],
                blame="unknown" if context.call.is_unsent else "server",
                title=f"The fixed call {fixed_call.tool} {format_excerpt(context.call.arguments, 60)} "
                + (f"as {fixed_call.identity} " if fixed_call.identity else "")
                + ("could not be sent" if context.call.is_unsent else "did not return the expected result"),
                detail=f"{mismatch[0].upper()}{mismatch[1:]}",
                fix="Check the identity's credentials."
                if context.call.is_unsent
                else "Fix the tool, or change this call's `expect` in the suite if the new result is right.",
            )


def detect_teardown_failure(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.TEARDOWN_FAILED):
        # `tool` stays None, because every conversation is exposed, and not only those whose assistant called the tool.
        yield trace_index.build_server_detection(
            "teardown-failed",
            "warning",
            [note],
            key=note.tool or "",
            blame="unknown",
            title=f"The teardown call to {note.tool} failed, so test data may remain on the server",
            detail=f"{note.text[0].upper()}{note.text[1:]}",
            fix="Remove the remaining test data. Then fix the tool, or the call under `server.teardown`.",
        )


def _find_fixed_call(trace_index: TraceIndex, context: ToolCallContext) -> FixedCall | None:
    index = context.call.fixed_call_index
    if index is None:
        return None
    calls = trace_index.suite.calls
    if index < len(calls) and (calls[index].tool, calls[index].identity) == (context.name, context.call.identity):
        return calls[index]
    # The suite has been edited since the call was recorded.
    key = (context.name, context.arguments, context.call.identity)
    return next((call for call in calls if (call.tool, call.arguments, call.identity) == key), None)


def _hash_fixed_call(fixed_call: FixedCall) -> str:
    """A hash of the arguments and the identity, which is stable when the suite's calls are added to or reordered."""
    content = encode_json(fixed_call.arguments, sort_keys=True) + (fixed_call.identity or "").encode()
    return hashlib.sha256(content).hexdigest()[:12]
