"""Starts and closes members' playground chats. Each has its own run, with the project's budget."""

from sqlalchemy import exists, select

from hubbub.chats.participant import ChatParticipant
from hubbub.chats.service import find_chat_by_first_message, start_chat
from hubbub.chats.suites import build_chat_suite
from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.service import create_run, request_run_stop
from hubbub.schemas.chats import StartPlaygroundChatRequest
from hubbub.schemas.runs import RunKind


def start_playground_chat(
    session: Session, project: ProjectRow, participant: ChatParticipant, request: StartPlaygroundChatRequest
) -> ChatRow:
    if chat := find_chat_by_first_message(session, participant, request):
        return chat
    close_idle_playgrounds(session)
    suite = build_chat_suite(session, project, request.client, None, request.writes, request.identity)
    run = create_run(session, project, suite, RunKind.PLAYGROUND)
    return start_chat(session, participant, run, request.to_message_entry())


def close_idle_playgrounds(session: Session) -> None:
    """Stop the playground runs whose chats have all ended."""
    has_open_chat = exists().where(ConversationRow.run_id == RunRow.id, ConversationRow.status != "ended")
    idle_runs = select(RunRow.id).where(RunRow.status == "running", RunRow.kind == RunKind.PLAYGROUND, ~has_open_chat)
    for run_id in session.scalars(idle_runs.order_by(RunRow.id)).all():
        request_run_stop(session, run_id, detail="its chat has ended")
