"""Detects failures that occur only with concurrent calls or connections."""

from collections.abc import Iterator, Sequence

from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import FaultEvent
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.server.faults import describe_fault, find_second_connection_faults
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.result_content import build_state_snapshot, find_differing_paths
from hubbub_workers.inspection.tool_calls import ToolCallContext

SWAPPED_RESULT_REASON = "returned the other call's result"
_MIN_CONCURRENT_FAILURES = 2
"""A single wrong result may be chance. A connection fault is reported even if it occurs once."""


def detect_second_client_refused(trace_index: TraceIndex) -> Iterator[Detection]:
    refusals = [
        fault
        for fault in trace_index.get_events(FaultEvent)
        if not fault.method and message_patterns.SINGLE_CLIENT_PATTERN.search(fault.detail)
    ]
    for fault in find_second_connection_faults(trace_index) or refusals:
        if fault.status != 429:
            yield trace_index.build_server_detection(
                "concurrency-failure",
                "error",
                [fault],
                key="second-connection",
                title="The server serves only one client at a time",
                detail=f"With a second connection open: {describe_fault(fault)}",
                fix="Let several server processes run at once: share no port or lock between them."
                if trace_index.suite.server.command
                else "Create a new server object and transport for each session, and keep them by session id.",
                loss_scope="server",
            )


def detect_concurrent_call_failure(trace_index: TraceIndex) -> Iterator[Detection]:
    for contexts in trace_index.calls_by_tool.values():
        concurrent_calls = [context for context in contexts if context.probe_case == ProbeCase.CONCURRENT]
        if not concurrent_calls:
            continue
        sequential_calls = [context for context in contexts if context.probe_case == ProbeCase.SEQUENTIAL]
        failures = [
            (context, reason)
            for context in concurrent_calls
            if (reason := explain_concurrent_failure(context, sequential_calls))
        ]
        if len(failures) < _MIN_CONCURRENT_FAILURES and not any(
            context.call.status == "fault" for context, _ in failures
        ):
            continue
        context, reason = failures[0]
        yield trace_index.build_call_detection(
            "concurrency-failure",
            "error",
            context,
            events=[each.call.seq for each in concurrent_calls[:2]]
            + ([] if context in concurrent_calls[:2] else [context.call.seq]),
            passing_events=[each.call.seq for each in sequential_calls if each.arguments == context.arguments][:1],
            title=f"{context.name} fails when calls overlap",
            detail=f"A call with {format_excerpt(context.call.arguments)} works alone. Concurrently, it {reason}.",
            shared_cause="swapped" if reason == SWAPPED_RESULT_REASON else "overlap",
            fix=f"In `{context.name}`, keep each call's arguments and result in local variables, not in shared state."
            if reason == SWAPPED_RESULT_REASON
            else f"Make a call to `{context.name}` wait for the resource that calls share, or give each call its own.",
            replay=[
                each.to_replay_step()
                for each in contexts
                if each.probe_case in (ProbeCase.SEQUENTIAL, ProbeCase.CONCURRENT)
            ],
        )


def explain_concurrent_failure(context: ToolCallContext, sequential_calls: Sequence[ToolCallContext]) -> str | None:
    """How the concurrent call `context` failed compared with `sequential_calls`, or None."""
    same_argument_calls = [other for other in sequential_calls if other.arguments == context.arguments]
    if not same_argument_calls or any(other.call.status != "ok" for other in sequential_calls):
        return None
    if context.call.status != "ok":
        return (
            None
            if message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(context.message)
            else f"failed: “{format_excerpt(context.message)}”"
        )
    if any(other.call.result == context.call.result for other in same_argument_calls):
        return None
    own_snapshots = [build_state_snapshot(other.call) for other in same_argument_calls]
    other_snapshots = [
        build_state_snapshot(other.call) for other in sequential_calls if other not in same_argument_calls
    ]
    if not other_snapshots:
        return None
    snapshot = build_state_snapshot(context.call)
    distinguishing_paths = (
        find_differing_paths([own_snapshots[0], other_snapshots[0]])
        - find_differing_paths(own_snapshots)
        - find_differing_paths(other_snapshots)
    )
    if any(path in snapshot and snapshot[path] == other_snapshots[0].get(path) for path in distinguishing_paths):
        return SWAPPED_RESULT_REASON
    return None
