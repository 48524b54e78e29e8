"""Turns confirmed hypotheses into detections."""

from collections.abc import Iterable, Iterator

from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import read_experiment_records
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import get_result_text
from hubbub_workers.detectors.trace_index import TraceIndex

_FORMAT_SYMPTOM_KINDS = ("unhelpful-error", "valid-input-rejected")


def detect_confirmed_hypotheses(trace_index: TraceIndex) -> Iterator[Detection]:
    records = read_experiment_records(trace_index.get_notes(NoteTopic.EXPERIMENT))
    calls = {call.seq: call for call in trace_index.get_events(ToolCallEvent)} if records else {}
    for note_seq, record in records.items():
        hypothesis, result = record.hypothesis, record.result
        if result.status != "confirmed":
            continue
        evidence_calls = [calls[seq] for seq in result.evidence if seq in calls]
        yield Detection(
            kind=hypothesis.kind,
            severity=result.severity,
            tool=hypothesis.tool,
            key=hypothesis.key,
            shared_cause=result.shared_cause or hypothesis.key,
            clients=trace_index.clients,
            title=result.title,
            detail=result.detail,
            fix=result.fix,
            events=result.evidence or [note_seq],
            passing_events=result.control,
            confidence=result.confidence,
            replay=[{"tool": call.tool, "arguments": call.arguments} for call in evidence_calls],
            hypotheses=[hypothesis],
        )


def drop_explained_detections(trace_index: TraceIndex, detections: Iterable[Detection]) -> list[Detection]:
    """Omit the detections of an error message whose cause is a confirmed `undocumented-format`."""
    detections = list(detections)
    if not (causes := [detection for detection in detections if detection.kind == "undocumented-format"]):
        return detections
    messages = {call.seq: (call.tool, get_result_text(call)) for call in trace_index.get_events(ToolCallEvent)}
    explained = {messages[seq] for cause in causes for seq in cause.events if seq in messages}
    return [
        detection
        for detection in detections
        if detection.kind not in _FORMAT_SYMPTOM_KINDS or explained.isdisjoint(map(messages.get, detection.events))
    ]
