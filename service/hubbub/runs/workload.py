"""Counts of unfinished work and of live workers."""

from datetime import timedelta

from sqlalchemy import ColumnElement, func, select

from hubbub.core.clock import get_utc_now
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow, WorkerRow
from hubbub.db.tables.runs import RunRow

_ACTIVE_RUN_STATUSES = ("checking", "running", "concluding")
_UNFINISHED_STATUSES = ("queued", "running")


def count_unfinished_work(session: Session) -> dict[str, dict[str, int]]:
    """Return the row count per unfinished status, for `runs`, `conversations` and `jobs`."""
    in_active_run = ConversationRow.run_id.in_(select(RunRow.id).where(RunRow.status.in_(_ACTIVE_RUN_STATUSES)))
    return {
        "runs": _count_by_status(session, RunRow, _ACTIVE_RUN_STATUSES),
        "conversations": _count_by_status(session, ConversationRow, _UNFINISHED_STATUSES, in_active_run),
        "jobs": _count_by_status(session, JobRow, _UNFINISHED_STATUSES),
    }


def count_live_workers(session: Session) -> int:
    """Return the number of workers with an unexpired lease."""
    return session.scalar(select(func.count()).where(WorkerRow.lease_until > get_utc_now().timestamp())) or 0


def has_unclaimed_job(session: Session, run_id: str, min_age: timedelta) -> bool:
    """Return whether a job of the run is still queued more than `min_age` after its creation."""
    query = select(JobRow.id).filter_by(run_id=run_id, status="queued")
    return session.scalar(query.where(JobRow.created < get_utc_now() - min_age).limit(1)) is not None


def _count_by_status(
    session: Session,
    table: type[RunRow | ConversationRow | JobRow],
    statuses: tuple[str, ...],
    *conditions: ColumnElement[bool],
) -> dict[str, int]:
    query = select(table.status, func.count()).where(table.status.in_(statuses), *conditions).group_by(table.status)
    counts: dict[str, int] = dict(session.execute(query).all())
    return {status: counts.get(status, 0) for status in statuses}
