"""Finds the calls that succeeded in a project's stored traces."""

from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.traces import load_events
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.trace import EventSelection, filter_events

MAX_SCANNED_CONVERSATIONS = 2000
MAX_TRACES_PER_TOOL = 5
MAX_LOADED_TRACES = 60


def load_successful_calls(session: Session, project_id: str, tool_names: list[str]) -> list[ToolCallEvent]:
    """The calls to `tool_names` with the status `ok`, from the newest traces that have any."""
    query = (
        select(ConversationRow.id, ConversationRow.calls)
        .where(ConversationRow.project_id == project_id, ConversationRow.call_count > 0)
        .order_by(ConversationRow.created.desc())
        .limit(MAX_SCANNED_CONVERSATIONS)
    )
    remaining_counts = dict.fromkeys(tool_names, MAX_TRACES_PER_TOOL)
    conversation_ids = []
    for conversation_id, digests in session.execute(query):
        if names := {name for name, status, *_ in digests if status == "ok" and remaining_counts.get(name)}:
            conversation_ids.append(conversation_id)
            remaining_counts |= {name: remaining_counts[name] - 1 for name in names}
    selection = EventSelection(tools=frozenset(tool_names))
    return [
        call
        for conversation_id in conversation_ids[:MAX_LOADED_TRACES]
        for call in filter_events(
            ToolCallEvent, load_events(session, session.get_one(ConversationRow, conversation_id), selection)
        )
        if call.status == "ok"
    ]
