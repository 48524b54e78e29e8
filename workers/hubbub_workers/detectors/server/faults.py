"""Matches a trace's faults with the calls during which they occurred."""

from collections.abc import Iterator
from typing import Any

from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConnectedEvent, FaultEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.tool_calls import ToolCallContext

_STDERR_TAIL_CHARS = 600


def iter_faults_with_calls(trace_index: TraceIndex) -> Iterator[tuple[FaultEvent, ToolCallContext | None]]:
    """Yield each fault of an open connection with its call, if any. Faults caused by concurrency probes are omitted."""
    if not trace_index.get_events(ConnectedEvent):
        return
    second_connection_faults = find_second_connection_faults(trace_index)
    for fault in trace_index.get_events(FaultEvent):
        if fault.method is None or fault in second_connection_faults or fault.seq in trace_index.protocol_fault_seqs:
            continue
        later_calls = (
            each for each in trace_index.calls_by_tool.get(fault.tool or "", ()) if each.call.seq > fault.seq
        )
        context = next(
            (each for each in later_calls if each.call.status == "fault" and each.call.connection == fault.connection),
            None,
        )
        if not (context and context.probe_case == ProbeCase.CONCURRENT):
            yield fault, context


def find_second_connection_faults(trace_index: TraceIndex) -> list[FaultEvent]:
    """The faults that occurred while a second connection was opened and tested."""
    spans = [(note.data["since"], note.seq) for note in trace_index.get_notes(NoteTopic.SECOND_CONNECTION)]
    return [
        fault
        for fault in trace_index.get_events(FaultEvent)
        if any(since <= fault.seq < until for since, until in spans)
    ]


def describe_fault(fault: FaultEvent) -> str:
    tail = fault.stderr.strip()
    if len(tail) > _STDERR_TAIL_CHARS:
        tail = tail[-_STDERR_TAIL_CHARS:].split("\n", 1)[-1]
    return f"{fault.detail} Standard error ended with:\n{tail}" if tail else fault.detail


def build_fault_detection(
    trace_index: TraceIndex,
    kind: str,
    fault: FaultEvent,
    context: ToolCallContext | None,
    title: str,
    fix: str,
    **fields: Any,
) -> Detection:
    if context is None:
        during = f" on {fault.method}" if fault.method != "tools/call" else " between calls"
        earlier_calls = [
            each for each in trace_index.calls if each.call.connection == fault.connection and each.call.seq < fault.seq
        ]
        fields["replay"] = [each.to_replay_step() for each in earlier_calls[-1:]]
        fields = {
            "loss_scope": "server",
            **fields,
            "title": title + during,
            "detail": describe_fault(fault),
            "fix": fix,
        }
        return trace_index.build_server_detection(kind, "error", [fault], **fields)
    detail = f"The arguments were {format_excerpt(context.call.arguments)}. {describe_fault(fault)}"
    fields |= {"title": f"{title} on a call to {context.name}", "detail": detail, "fix": fix}
    return trace_index.build_call_detection(kind, "error", context, events=[fault.seq, context.call.seq], **fields)
