"""The playground's chat: the guest chat under any client, with its trace."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from hubbub import Json
from hubbub.chats.participant import ChatParticipant
from hubbub.chats.playground import start_playground_chat
from hubbub.chats.service import get_chat, get_current_chat
from hubbub.chats.suites import get_masked_suite
from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.service import list_conversation_findings
from hubbub.runs.traces import load_events
from hubbub.schemas.chats import ChatRateLimits, StartPlaygroundChatRequest
from hubbub.web.chat.routes import add_chat_routes
from hubbub.web.chat.stream import ChatStream
from hubbub.web.pages.context import ProjectPageDep
from hubbub.web.pages.launch import build_options_context
from hubbub.web.views.timeline import build_timeline
from hubbub.web.views.transcript import Transcript

router = APIRouter(prefix="/p/{slug}/playground")
PLAYGROUND_RATE_LIMITS = ChatRateLimits(messages_per_minute=60, message_chars=100_000)


async def _get_participant(context: ProjectPageDep) -> ChatParticipant:
    access = context.access
    return ChatParticipant(
        access.database,
        access.project.id,
        None,
        context.caller.id,
        context.urls.build_project_url("/playground/chats"),
        PLAYGROUND_RATE_LIMITS,
    )


ParticipantDep = Annotated[ChatParticipant, Depends(_get_participant)]
add_chat_routes(router, "/chats", _get_participant)


@router.get("/chat")
def show_chat(context: ProjectPageDep, participant: ParticipantDep) -> Response:
    with context.access.open_read_session() as (session, project):
        variables, chat = (
            build_options_context(session, project, context.settings),
            get_current_chat(session, participant),
        )
        suite = chat and get_masked_suite(session, session.get_one(ConversationRow, chat.id))
        return context.render_page(
            "playground/chat.html",
            participant=participant,
            chat=chat and ChatStream(session, participant, chat.id),
            profiles=variables["profiles"],
            client=suite.clients[0] if suite else next(iter(variables["selected_clients"])),
            identities=variables["options"].identities,
            identity=suite and suite.server.identity,
            writes=suite.server.writes if suite else "deny",
        )


@router.post("/chats", status_code=201)
def start_chat(context: ProjectPageDep, participant: ParticipantDep, body: StartPlaygroundChatRequest) -> Json:
    with context.access.open_write_session() as (session, project):
        return {"url": f"{participant.url}/{start_playground_chat(session, project, participant, body).id}"}


@router.get("/chats/{chat_id}/trace")
def show_chat_trace(context: ProjectPageDep, participant: ParticipantDep, chat_id: str) -> Response:
    with context.access.open_read_session() as (session, _):
        conversation = session.get_one(ConversationRow, get_chat(session, participant, chat_id).id)
        events = load_events(session, conversation)
        return context.render_page(
            "playground/trace.html",
            conversation=conversation,
            transcript=Transcript(conversation.id, events),
            timeline=build_timeline(events, len(events)),
            finding_references=list_conversation_findings(session, conversation),
        )
