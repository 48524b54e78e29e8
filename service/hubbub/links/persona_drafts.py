"""Builds a draft persona from the messages of a human chat, without a model."""

from statistics import median

from sqlalchemy import select

from hubbub.core.errors import InvalidInputError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import PersonaRow
from hubbub.projects.personas import create_persona, serialize_persona
from hubbub.runs.traces import load_events
from hubbub.schemas.events import ApprovalEvent, UserMessageEvent
from hubbub.schemas.personas import StoredPersona
from hubbub.schemas.suite.persona import Goal, Persona
from hubbub.schemas.trace import filter_events

MAX_TERSE_MESSAGE_WORDS = 6
MAX_EXAMPLE_MESSAGES = 3
MAX_QUOTE_CHARS = 300


def draft_persona(session: Session, conversation: ConversationRow) -> StoredPersona:
    """Create the draft persona for `conversation`, or return the existing one."""
    name = f"Guest {conversation.id[:6]}"
    query = select(PersonaRow).where(PersonaRow.project_id == conversation.project_id, PersonaRow.name == name)
    if row := session.scalar(query):
        return serialize_persona(row)
    events = load_events(session, conversation)
    if not (messages := [event.text for event in filter_events(UserMessageEvent, events) if event.by == "human"]):
        raise InvalidInputError(f"conversation {conversation.id} has no human messages")
    decisions = {approval.decision for approval in filter_events(ApprovalEvent, events)}
    later_messages = f"In later messages you said: {_quote_messages(messages[1:20])}" if messages[1:] else None
    persona = Persona(
        name=name,
        about=f"A person who tried the server in a preview. They write like this: "
        f"{_quote_messages(messages[:MAX_EXAMPLE_MESSAGES])}",
        behaviours=["terse"] if median(len(text.split()) for text in messages) <= MAX_TERSE_MESSAGE_WORDS else [],
        approvals="decline" if decisions == {"declined"} else "approve",
        goals=[Goal(want=conversation.goal or messages[0][:2000], knows=later_messages)],
    )
    return create_persona(session, conversation.project_id, persona, draft=True)


def _quote_messages(messages: list[str]) -> str:
    return " ".join(f"“{text[:MAX_QUOTE_CHARS]}”" for text in messages)
