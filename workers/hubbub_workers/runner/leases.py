"""A worker holds one lease for all its work, so the cost of renewal does not depend on the amount of work.

Each of its transactions renews the lease first. An expired lease is deleted in the transaction that requeues its
work, so a worker that resumes after a freeze finds no lease and writes nothing.
"""

import logging
from collections.abc import Collection

from sqlalchemy import (
    ColumnElement,
    ColumnExpressionArgument,
    Double,
    cast,
    delete,
    extract,
    func,
    insert,
    select,
    update,
)

from hubbub.core.clock import get_utc_now
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import ClaimableRow, JobRow, WorkerRow
from hubbub.schemas.events import ConversationKind

log = logging.getLogger(__name__)
MAX_CRASHES = 3
_INTERRUPTED_AFTER_WRITE_MESSAGE = "its worker stopped after a call that may have written, so it was not started again"
_TOO_MANY_CRASHES_MESSAGE = f"its worker died {MAX_CRASHES} times while holding it"


class LeaseLostError(Exception):
    """This worker's lease has expired, and another worker has requeued its work."""


def acquire_lease(session: Session, worker_id: str, owner: str | None) -> None:
    if session.get(WorkerRow, worker_id) is None:
        session.execute(
            insert(WorkerRow).values(id=worker_id, owner=owner, lease_until=_build_expiry_expression(session))
        )


def renew_lease(session: Session, worker_id: str, *, draining: bool = False) -> None:
    renewal = (
        update(WorkerRow)
        .where(WorkerRow.id == worker_id)
        .values(lease_until=_build_expiry_expression(session), draining=draining)
    )
    if not session.connection().execute(renewal).rowcount:
        raise LeaseLostError


def reclaim_expired_leases(session: Session, own_worker_id: str) -> None:
    """The caller's own lease is kept: it can expire while this transaction waits for a lock, and is then renewed."""
    expired = (
        select(WorkerRow.id)
        .where(WorkerRow.lease_until < _build_now_expression(session), WorkerRow.id != own_worker_id)
        .with_for_update(skip_locked=True)
    )
    for worker_id in session.scalars(expired).all():
        log.warning("requeuing the work of a worker whose lease has expired", extra={"worker": worker_id})
        release_lease(session, worker_id, crashed=True)


def release_lease(session: Session, worker_id: str, *, crashed: bool) -> None:
    session.execute(delete(WorkerRow).where(WorkerRow.id == worker_id))
    requeue_work(session, worker_id, crashed=crashed)


def release_owner_leases(session: Session, owner: str) -> None:
    """Requeue the work of a command that is known to be dead, without waiting for its lease to expire."""
    for worker_id in session.scalars(select(WorkerRow.id).where(WorkerRow.owner == owner)).all():
        release_lease(session, worker_id, crashed=True)


def requeue_work(session: Session, worker_id: str, *, crashed: bool, exclude_ids: Collection[str] = ()) -> None:
    """Requeue a worker's running work, except `exclude_ids`. Work that is unsafe to retry is ended instead."""

    def update_claimed_rows(
        table: type[ClaimableRow], *conditions: ColumnExpressionArgument[bool], **values: object
    ) -> None:
        is_claimed = (table.worker_id == worker_id, table.status == "running", table.id.not_in(exclude_ids))
        session.connection().execute(update(table).where(*is_claimed, *conditions).values(worker_id=None, **values))

    ended = {"status": "ended", "finished": get_utc_now()}
    interrupted = {**ended, "ending": "interrupted", "blame": "hubbub"}
    update_claimed_rows(
        ConversationRow,
        ConversationRow.wrote,
        ConversationRow.kind.in_(ConversationKind.HUMAN_KINDS),
        **interrupted,
        detail="its worker stopped during the chat",
    )
    update_claimed_rows(ConversationRow, ConversationRow.wrote, **interrupted, detail=_INTERRUPTED_AFTER_WRITE_MESSAGE)
    update_claimed_rows(JobRow, JobRow.wrote, **ended, error=_INTERRUPTED_AFTER_WRITE_MESSAGE)
    if crashed:
        update_claimed_rows(
            ConversationRow, ConversationRow.crashes + 1 >= MAX_CRASHES, **interrupted, detail=_TOO_MANY_CRASHES_MESSAGE
        )
        update_claimed_rows(JobRow, JobRow.crashes + 1 >= MAX_CRASHES, **ended, error=_TOO_MANY_CRASHES_MESSAGE)
    for table in (ConversationRow, JobRow):
        update_claimed_rows(table, status="queued", crashes=table.crashes + int(crashed))
    session.should_wake_workers = True


def count_active_workers(session: Session, owner: str | None) -> int:
    """Count the workers that claim the work of `owner`. The result is at least 1."""
    is_active = (WorkerRow.owner == owner, ~WorkerRow.draining, WorkerRow.lease_until >= _build_now_expression(session))
    return session.connection().scalar(select(func.count()).select_from(WorkerRow).where(*is_active)) or 1


def build_timestamp(session: Session, offset_seconds: float = 0) -> ColumnElement[float]:
    """An SQL expression for the database's current time plus `offset_seconds`, in seconds since 1970."""
    return _build_now_expression(session) + offset_seconds


def _build_expiry_expression(session: Session) -> ColumnElement[float]:
    return build_timestamp(session, session.settings.lease_seconds)


def _build_now_expression(session: Session) -> ColumnElement[float]:
    """Use the database's clock, because the workers' clocks may differ."""
    if session.connection().dialect.name == "sqlite":
        return cast((func.julianday("now") - 2440587.5) * 86400, Double)
    return cast(extract("epoch", func.clock_timestamp()), Double)
