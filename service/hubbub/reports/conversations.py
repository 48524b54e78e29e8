"""Searches a project's conversations and ratings."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import undefer

from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.service import select_affected_conversation_ids
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.runs.conversations import serialize_conversations
from hubbub.runs.service import get_run
from hubbub.schemas.conversations import Conversation, ConversationFilter, RatedTurn, RatingFilter
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.pagination import Page

_EXACT_MATCH_FIELDS = {"kind", "client", "model", "goal", "outcome", "ending"}
_MAX_SEARCH_TERMS = 10


def list_conversations(session: Session, project_id: str, filters: ConversationFilter) -> Page[Conversation]:
    """Return a page of conversations: in plan order if `filters.run` is set, otherwise newest first."""
    return _paginate_conversations(session, project_id, filters)


def count_conversations(session: Session, project_id: str, filters: ConversationFilter) -> int:
    """Return the number of conversations that match `filters`, on all pages."""
    query = _select_conversations(session, project_id, filters)
    return session.scalars(query.with_only_columns(func.count(ConversationRow.id))).one()


def list_ratings(session: Session, project_id: str, filters: RatingFilter) -> Page[RatedTurn]:
    """Return a page of rated turns. `filters.limit` counts conversations, not turns."""
    kinds_by_rater = {
        "human": ConversationKind.HUMAN_KINDS,
        "simulated": (ConversationKind.SWARM,),
        None: ConversationKind.USER_KINDS,
    }
    page = _paginate_conversations(
        session,
        project_id,
        filters,
        ConversationRow.rating_count > 0,
        ConversationRow.kind.in_(kinds_by_rater[filters.by]),
    )
    ratings = [
        RatedTurn(
            **dict(turn),
            conversation=conversation.id,
            run_id=conversation.run_id,
            persona=conversation.persona,
            client=conversation.client,
            turn=turn_number,
        )
        for conversation in page.items
        for turn_number, turn in enumerate(conversation.turns, 1)
        if turn.rating and turn.rating <= (filters.rating or 5)
    ]
    return Page(items=ratings, next=page.next)


def _paginate_conversations(
    session: Session, project_id: str, filters: ConversationFilter, *extra_conditions: Any
) -> Page[Conversation]:
    query = _select_conversations(session, project_id, filters).options(undefer(ConversationRow.turns))
    keys = (*([ConversationRow.position] if filters.run else []), ConversationRow.created, ConversationRow.id)
    page = paginate_query(
        session, query.where(*extra_conditions), keys, filters, lambda row: row, descending=not filters.run
    )
    return Page(items=serialize_conversations(session, page.items), next=page.next)


def _select_conversations(session: Session, project_id: str, filters: ConversationFilter) -> Select[ConversationRow]:
    query = select(ConversationRow).where(*_build_filter_conditions(filters))
    run_id = get_run(session, project_id, filters.run).id if filters.run else None
    if filters.finding:
        query = query.where(
            ConversationRow.id.in_(select_affected_conversation_ids(session, project_id, filters.finding, run_id))
        )
    if filters.persona:
        has_persona = load_persona_renames(session, project_id).build_conversation_condition(filters.persona)
        # A run's page shows the names that its personas had at the time.
        query = query.where(has_persona | (ConversationRow.persona == filters.persona) if run_id else has_persona)
    return query.where(ConversationRow.run_id == run_id if run_id else ConversationRow.project_id == project_id)


def _build_filter_conditions(filters: ConversationFilter) -> Iterator[ColumnElement[bool]]:
    yield from (
        getattr(ConversationRow, field) == value
        for field, value in filters.model_dump(include=_EXACT_MATCH_FIELDS).items()
        if value
    )
    if not filters.kind and not filters.finding:
        yield ConversationRow.kind.not_in(ConversationKind.PROBE_KINDS)
    if filters.rating:
        yield ConversationRow.lowest_rating <= filters.rating
    if filters.tool:
        yield ConversationRow.tools.contains(f"\n{filters.tool}\n", autoescape=True)
        # SQLite's LIKE is case-insensitive, and tool names are case-sensitive.
        yield func.replace(ConversationRow.tools, f"\n{filters.tool}\n", "") != ConversationRow.tools
    for term in (filters.q or "").casefold().split()[:_MAX_SEARCH_TERMS]:
        yield ConversationRow.search_text.contains(term, autoescape=True)
