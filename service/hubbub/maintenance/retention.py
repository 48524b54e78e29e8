"""Deletes expired rows, and runs older than HUBBUB_RETENTION_DAYS. Safe to run concurrently on several replicas."""

from datetime import timedelta

from sqlalchemy import delete, select

from hubbub.chats.playground import close_idle_playgrounds
from hubbub.core.clock import get_utc_now
from hubbub.db.database import Database
from hubbub.db.tables.accounts import InvitationRow, SignInAttemptRow, TokenRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.links.runs import close_finished_runs
from hubbub.maintenance.deletion import delete_conversations, delete_run
from hubbub.schemas.runs import RunKind


def purge_expired_data(database: Database) -> None:
    with database.open_write_session() as session:
        for table in (SignInAttemptRow, InvitationRow, TokenRow):
            session.execute(delete(table).where(table.expires < get_utc_now()))
        close_finished_runs(session)
        close_idle_playgrounds(session)
    if retention_days := database.settings.retention_days:
        _delete_old_runs(database, timedelta(days=min(retention_days, 365_000)))


def _delete_old_runs(database: Database, max_age: timedelta) -> None:
    cutoff = get_utc_now() - max_age
    with database.open_read_session() as session:
        old_run_ids = session.scalars(
            select(RunRow.id).where(RunRow.status == "finished", RunRow.finished < cutoff)
        ).all()
    for run_id in old_run_ids:
        delete_run(database, run_id)
    # Interactive runs stay open indefinitely, so retention applies to each of their conversations.
    interactive_runs = select(RunRow.id).where(RunRow.kind.in_(RunKind.INTERACTIVE_KINDS))
    while True:
        with database.open_write_session() as session:
            if not delete_conversations(
                session, ConversationRow.run_id.in_(interactive_runs), ConversationRow.finished < cutoff
            ):
                return
