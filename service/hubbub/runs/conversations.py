"""Loads conversations by id or by run."""

from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import undefer

from hubbub.core.errors import NotFoundError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.conversations import Conversation, Wording
from hubbub.schemas.runs import RunKind


def get_conversation(session: Session, project_id: str, conversation_id: str) -> ConversationRow:
    row = session.get(ConversationRow, conversation_id)
    if row is None or row.project_id != project_id:
        raise NotFoundError(f"conversation {conversation_id} not found")
    return row


def iter_run_conversations(session: Session, run_id: str, *kinds: str) -> Iterator[ConversationRow]:
    """Yield the run's conversations in plan order. With no `kinds`, yield those of every kind."""
    query = select(ConversationRow).where(ConversationRow.run_id == run_id).options(undefer(ConversationRow.turns))
    if kinds:
        query = query.where(ConversationRow.kind.in_(kinds))
    yield from session.scalars(query.order_by(ConversationRow.position, ConversationRow.created))


def load_wordings(session: Session, rows: Sequence[ConversationRow]) -> dict[str, Wording]:
    """Return the wording of each conversation in the trials that `rows` belong to, by conversation id."""
    trial_ids = select(RunRow.id).where(RunRow.id.in_({row.run_id for row in rows}), RunRow.kind == RunKind.TRIAL)
    query = select(ConversationRow.id, ConversationRow.overlay.is_not(None))
    results = session.execute(query.where(ConversationRow.run_id.in_(trial_ids)))
    return {conversation_id: "new" if has_overlay else "old" for conversation_id, has_overlay in results}


def serialize_conversations(session: Session, rows: Sequence[ConversationRow]) -> list[Conversation]:
    wordings = load_wordings(session, rows)
    conversations = [Conversation.model_validate(row) for row in rows]
    for conversation in conversations:
        conversation.wording = wordings.get(conversation.id)
    return conversations


def load_run_labels(session: Session, conversations: Sequence[Conversation]) -> dict[str, str]:
    """Return a label such as "Run 3" for each numbered run of `conversations`, by run id."""
    query = select(RunRow.id, RunRow.kind, RunRow.number).where(RunRow.id.in_({item.run_id for item in conversations}))
    return {run_id: f"{kind.title()} {number}" for run_id, kind, number in session.execute(query) if number}
