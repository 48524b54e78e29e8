"""API routes for conversations, traces and ratings."""

from typing import Annotated

from fastapi import APIRouter, Query

from hubbub.reports import conversations as conversation_search
from hubbub.runs import conversations
from hubbub.runs.traces import load_events
from hubbub.schemas.conversations import Conversation, ConversationFilter, RatedTurn, RatingFilter
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.pagination import Page
from hubbub.schemas.trace import EventSelection
from hubbub.web.http.dependencies import ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}", tags=["conversations"])
IndexQuery = Annotated[int, Query(ge=0, lt=2**31)]


@router.get("/conversations")
def list_conversations(access: ProjectAccessDep, filters: Annotated[ConversationFilter, Query()]) -> Page[Conversation]:
    """List conversations: in plan order when filtered by run, otherwise newest first."""
    with access.open_read_session() as (session, project):
        return conversation_search.list_conversations(session, project.id, filters)


@router.get("/conversations/{conversation_id}")
def get_conversation(access: ProjectAccessDep, conversation_id: str) -> Conversation:
    with access.open_read_session() as (session, project):
        row = conversations.get_conversation(session, project.id, conversation_id)
        return conversations.serialize_conversations(session, [row])[0]


@router.get("/conversations/{conversation_id}/trace")
def get_trace(
    access: ProjectAccessDep,
    conversation_id: str,
    attempt: IndexQuery | None = None,
    start: IndexQuery = 0,
    seq: Annotated[list[int] | None, Query()] = None,
    type: Annotated[list[str] | None, Query()] = None,
    tool: Annotated[list[str] | None, Query()] = None,
) -> list[TraceEvent]:
    """Get the events of `attempt` (by default the last), beginning at the event whose `seq` is `start`.

    `seq`, `type` and `tool` may be repeated, and keep only the events that match any of them. `tool` matches calls.
    """
    selection = EventSelection(frozenset(seq or ()), frozenset(type or ()), frozenset(tool or ()))
    with access.open_read_session() as (session, project):
        conversation = conversations.get_conversation(session, project.id, conversation_id)
        return load_events(
            session, conversation, selection if seq or type or tool else None, attempt=attempt, start=start
        )


@router.get("/ratings")
def list_ratings(access: ProjectAccessDep, filters: Annotated[RatingFilter, Query()]) -> Page[RatedTurn]:
    """List rated turns. `limit` counts conversations, and a page has all matching turns of each."""
    with access.open_read_session() as (session, project):
        return conversation_search.list_ratings(session, project.id, filters)
