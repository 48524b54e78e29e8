"""Appends events to the trace of a human chat that has ended."""

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.persistence import save_detections
from hubbub.runs.trace_digest import compute_trace_digest
from hubbub.runs.traces import TraceBatch
from hubbub.schemas.events import EndedEvent, TraceEvent
from hubbub.schemas.trace import filter_events
from hubbub_workers.context import RunEnvironment
from hubbub_workers.detectors import run_detectors


def append_chat_events(
    session: Session,
    environment: RunEnvironment,
    row: ConversationRow,
    events: list[TraceEvent],
    new_events: list[TraceEvent],
) -> None:
    """Store `new_events` after the stored `events`, and update the digest and the detections. `row` must be locked."""
    if not filter_events(EndedEvent, events):
        ended = EndedEvent(turn=events[-1].turn, ending="interrupted", detail=row.detail, blame="hubbub")
        new_events = [ended, *new_events]
    for seq, event in enumerate(new_events, len(events)):
        event.seq, event.at = seq, events[-1].at
    trace_batch = TraceBatch(row.run_id)
    trace_batch.add_events(row.id, row.attempt, new_events)
    trace_batch.save_rows(session)
    for column, value in compute_trace_digest(events := events + new_events).items():
        setattr(row, column, value)
    session.flush()
    save_detections(session, [(row.run_id, row.id, run_detectors(events, environment.suite, environment.profiles))])
