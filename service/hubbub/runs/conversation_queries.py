"""Selections of a run's conversations for the dashboard, the event stream and the HTML report."""

from sqlalchemy import distinct, func, select
from sqlalchemy.orm import undefer

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.events import ConversationKind

_GOAL_GROUP_COLUMNS = ("kind", "persona", "goal_index", "model", "repeat")
"""Conversations of a run that agree in these columns differ only in their client."""


def list_ended_in_plan_order(session: Session, run: RunRow, start_position: int, limit: int) -> list[ConversationRow]:
    """Return the ended conversations from `start_position` up to the first one that is queued or running."""
    in_run, position = ConversationRow.run_id == run.id, ConversationRow.position
    min_queries = (
        select(func.min(position)).where(in_run, ConversationRow.status == status).scalar_subquery()
        for status in ("queued", "running")
    )
    min_positions = session.execute(select(*min_queries)).one()
    end_position = min((value for value in min_positions if value is not None), default=run.planned)
    query = (
        select(ConversationRow)
        .where(in_run, ConversationRow.status == "ended", ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS))
        .where(position >= start_position, position < end_position)
        .options(undefer(ConversationRow.turns))
    )
    return list(session.scalars(query.order_by(position).limit(limit)))


def list_worst_conversations(session: Session, run_id: str, limit: int) -> list[ConversationRow]:
    """Return ended conversations, with unmet goals first and then by ascending lowest rating."""
    query = select(ConversationRow).filter_by(run_id=run_id, status="ended")
    query = query.where(ConversationRow.kind.not_in(ConversationKind.PROBE_KINDS)).order_by(
        ConversationRow.outcome != "not-met", ConversationRow.lowest_rating.nulls_last(), ConversationRow.position
    )
    return list(session.scalars(query.limit(limit)))


def list_conversation_ids(session: Session, run_id: str, limit: int, **column_values: str) -> list[str]:
    """Return the ids of conversations whose columns equal `column_values`, excluding the check's."""
    query = select(ConversationRow.id).filter_by(run_id=run_id, **column_values)
    return list(session.scalars(query.where(ConversationRow.kind != ConversationKind.CHECK).limit(limit)))


def find_active_cells(session: Session, run_id: str) -> set[tuple[str | None, str, str | None]]:
    """Return the (persona, client, model) of each running conversation."""
    query = select(ConversationRow.persona, ConversationRow.client, ConversationRow.model)
    return set(session.execute(query.filter_by(run_id=run_id, status="running").distinct()).all())


def list_goal_groups(session: Session, run_id: str, limit: int) -> list[tuple[ConversationRow, bool]]:
    """Return one conversation per goal group, and whether the group's outcomes differ. Differing groups come first."""
    outcomes_differ = func.count(distinct(func.nullif(ConversationRow.outcome, "unknown"))) > 1
    query = (
        select(func.min(ConversationRow.id), outcomes_differ)
        .where(ConversationRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS))
        .group_by(*(getattr(ConversationRow, name) for name in _GOAL_GROUP_COLUMNS))
        .order_by(outcomes_differ.desc(), func.min(ConversationRow.position))
    )
    differs_by_id: dict[str, bool] = dict(session.execute(query.limit(limit)).all())
    rows = session.scalars(select(ConversationRow).where(ConversationRow.id.in_(list(differs_by_id))))
    rows_by_id = {row.id: row for row in rows}
    return [(rows_by_id[conversation_id], differs) for conversation_id, differs in differs_by_id.items()]


def list_goal_group_members(session: Session, conversation: ConversationRow, limit: int) -> list[ConversationRow]:
    """Return `conversation` and its counterparts under the run's other clients."""
    column_values = {name: getattr(conversation, name) for name in _GOAL_GROUP_COLUMNS}
    query = select(ConversationRow).filter_by(run_id=conversation.run_id, **column_values)
    return list(session.scalars(query.order_by(ConversationRow.position).limit(limit)))
