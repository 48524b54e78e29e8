"""Gives an incremental run its source, and summarises what it reused."""

from sqlalchemy import ColumnElement, exists, func, select

from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.model_logs import ModelLogRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.model_logs import build_log_row, encode_model_log
from hubbub.runs.reply_cache import ReplyCache
from hubbub.runs.service import get_run
from hubbub.runs.usage import ModelUsage
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.reuse import LATEST_RUN, ReuseSource, ReuseSummary, TouchedConversation

MAX_TOUCHED_CONVERSATIONS = 100
_IS_REUSABLE: ColumnElement[bool] = (RunRow.status == "finished") & exists().where(
    ModelLogRow.run_id == RunRow.id, ~ModelLogRow.is_imported
)


def set_reuse_source(session: Session, run: RunRow, source: str | ReplyCache) -> None:
    """Make the new `run` incremental. `source` is a parsed file, a run's id or number, or `LATEST_RUN`."""
    if isinstance(source, ReplyCache):
        rows = [build_log_row(run.id, log.key, encode_model_log(log), is_imported=True) for log in source.logs]
        session.insert_missing_rows(ModelLogRow, rows)
        run.incremental = ReuseSource(run_id=source.header.run_id, number=source.header.run_number, is_file=True)
    elif source_run := _find_source_run(session, run.project_id, source):
        run.incremental = ReuseSource(run_id=source_run.id, number=source_run.number)


def list_reusable_runs(session: Session, project_id: str, limit: int) -> list[RunRow]:
    """Return the latest runs that were neither stopped nor partial and have model logs, newest first."""
    query = select(RunRow).where(
        RunRow.project_id == project_id, RunRow.stop.is_(None), RunRow.selection.is_(None), _IS_REUSABLE
    )
    return list(session.scalars(query.order_by(RunRow.number.desc()).limit(limit)))


def _find_source_run(session: Session, project_id: str, reference: str) -> RunRow | None:
    if reference == LATEST_RUN:
        return next(iter(list_reusable_runs(session, project_id, 1)), None)
    run = get_run(session, project_id, reference)
    if not session.scalar(select(RunRow.id).where(RunRow.id == run.id, _IS_REUSABLE)):
        problem = "has no recorded model replies" if run.status == "finished" else "has not finished"
        raise ConflictError(f"{run.kind} {reference} {problem}, so an incremental run cannot reuse it")
    return run


def compute_reuse_summary(session: Session, run: RunRow, usage: list[ModelUsage]) -> ReuseSummary | None:
    if run.incremental is None:
        return None
    query = select(
        ConversationRow.id, ConversationRow.persona, ConversationRow.goal, ConversationRow.client, ConversationRow.reuse
    ).where(
        ConversationRow.run_id == run.id,
        ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS),
        ConversationRow.status == "ended",
    )
    rows = session.execute(query.order_by(ConversationRow.position)).all()
    diverged = [row for row in rows if row.reuse and row.reuse.divergence]
    new_count = sum(row.reuse is None for row in rows)
    saved_tokens = session.scalar(select(func.sum(ModelLogRow.saved_tokens)).where(ModelLogRow.run_id == run.id))
    return ReuseSummary(
        source=run.incremental,
        reused_count=len(rows) - len(diverged) - new_count,
        diverged_count=len(diverged),
        new_count=new_count,
        saved_tokens=int(saved_tokens or 0),
        spent_tokens=sum(entry.input_tokens + entry.output_tokens for entry in usage),
        touched=[
            TouchedConversation(conversation=row.id, divergence=row.reuse.divergence, **row._asdict())
            for row in diverged[:MAX_TOUCHED_CONVERSATIONS]
        ],
    )
