"""Streams a run's traces as the records from which every export is built."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import select, tuple_
from sqlalchemy.orm import undefer

from hubbub import Json
from hubbub.db.database import Database
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.traces import load_events
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import TraceEvent

PAGE_SIZE = 100


class TraceRecord(BaseModel):
    version: Literal[1] = 1
    project: str
    run_number: int | None
    conversation: Conversation
    events: list[TraceEvent]


def iter_trace_records(database: Database, run_id: str) -> Iterator[TraceRecord]:
    """Yield the ended conversations in plan order. No transaction is open while the consumer runs."""
    with database.open_read_session() as session:
        run = session.get_one(RunRow, run_id)
        project, run_number = run.suite["project"], run.number
    for row in _iter_ended_conversations(database, run_id):
        with database.open_read_session() as session:
            events = load_events(session, row)
        yield TraceRecord(
            project=project, run_number=run_number, conversation=Conversation.model_validate(row), events=events
        )


def _iter_ended_conversations(database: Database, run_id: str) -> Iterator[ConversationRow]:
    query = (
        select(ConversationRow)
        .where(ConversationRow.run_id == run_id, ConversationRow.status == "ended")
        .options(undefer(ConversationRow.turns))
    )
    page_query = query = query.order_by(ConversationRow.position, ConversationRow.id).limit(PAGE_SIZE)
    while True:
        with database.open_read_session() as session:
            rows = session.scalars(page_query).all()
        yield from rows
        if len(rows) < PAGE_SIZE:
            return
        page_query = query.where(
            tuple_(ConversationRow.position, ConversationRow.id) > (rows[-1].position, rows[-1].id)
        )


@dataclass(kw_only=True)
class SpanNode:
    """A span without ids. Times are milliseconds since the start of its trace."""

    name: str
    start: float
    end: float
    attributes: Json
    """Attributes whose value is None are omitted."""
    remote: bool = False
    """Whether the span is a request to another process."""
    error: tuple[str, str] | None = None
    """The type and the message."""
    scores: list[Json] = field(default_factory=list)
    """The attributes of each evaluation."""
    children: list[SpanNode] = field(default_factory=list)
