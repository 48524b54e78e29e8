"""Stores the traces of jobs, which have no queued conversation row."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import generate_id
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.persistence import save_detections
from hubbub.runs.trace_digest import compute_trace_digest
from hubbub.runs.traces import TraceBatch
from hubbub.schemas.events import ConversationKind, EndedEvent, StartedEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.context import DatabaseAccess, RunEnvironment
from hubbub_workers.detectors import run_detectors


@asynccontextmanager
async def record_trace(
    database: DatabaseAccess,
    environment: RunEnvironment,
    clients: list[str],
    label: str,
    kind: ConversationKind = ConversationKind.CHECK,
) -> AsyncIterator[Trace]:
    """Implements `TraceRecorder`, once `database` and `environment` are bound."""
    trace = Trace()
    trace.add_event(StartedEvent(kind=kind, clients=clients, goal=label, scope_id=environment.network.conversation_id))
    yield trace
    trace.add_event(EndedEvent(ending="done"))
    detections = await asyncio.to_thread(run_detectors, trace.events, environment.suite, environment.profiles)
    conversation_id = generate_id()
    row = {
        "id": conversation_id,
        "run_id": environment.run_id,
        "project_id": environment.project_id,
        "kind": kind,
        "client": clients[0],
        "goal": label,
        "status": "ended",
        "attempt": 1,
        "finished": get_utc_now(),
        **compute_trace_digest(trace.events),
    }
    trace_batch = TraceBatch(environment.run_id)
    await asyncio.to_thread(trace_batch.add_events, conversation_id, 1, trace.events)

    def save_trace(session: Session) -> None:
        session.insert_missing_rows(ConversationRow, [row])
        trace_batch.save_rows(session)
        save_detections(session, [(environment.run_id, conversation_id, detections)])

    await database.run_write(save_trace)
