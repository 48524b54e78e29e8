"""Deletes runs and projects once no worker is processing them."""

import time
from typing import Any

from sqlalchemy import delete, exists, select

from hubbub.accounts.service import require_admin
from hubbub.core.errors import ConflictError
from hubbub.db.database import Database, Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.history import lock_history, remove_run_from_history
from hubbub.runs.service import request_run_stop
from hubbub.schemas.accounts import Person

WORKER_RELEASE_TIMEOUT_SECONDS = 5
"""The maximum wait for workers to release a cancelled run."""
POLL_INTERVAL_SECONDS = 0.05
DELETE_BATCH_SIZE = 1000
"""Conversations deleted per transaction. On SQLite the transaction blocks every other writer."""


def delete_run(database: Database, run_id: str) -> None:
    """Cancel and delete the run. Raise `ConflictError`, leaving it cancelled, if a worker does not release it."""
    with database.open_write_session() as session:
        request_run_stop(session, run_id, detail="it is being deleted")
    deadline = time.monotonic() + WORKER_RELEASE_TIMEOUT_SECONDS
    while True:
        with database.open_write_session() as session:
            run = _lock_run(session, run_id)
            if run is None:
                return
            if not (has_running_work := _has_running_work(session, run_id)):
                remove_run_from_history(session, run)
                if delete_conversations(session, ConversationRow.run_id == run_id) < DELETE_BATCH_SIZE:
                    session.delete(run)
                    return
        if has_running_work and time.monotonic() > deadline:
            raise ConflictError(f"run {run_id} is cancelled, but a worker has not released it yet; try again shortly")
        time.sleep(POLL_INTERVAL_SECONDS)


def delete_project(database: Database, person: Person, project_id: str) -> None:
    require_admin(person, "delete a project")
    while True:
        with database.open_write_session() as session:
            session.get(ProjectRow, project_id, with_for_update=True)
            newest_first = select(RunRow.id).where(RunRow.project_id == project_id).order_by(RunRow.created.desc())
            run_ids = session.scalars(newest_first).all()
            if not run_ids:
                session.execute(delete(ProjectRow).where(ProjectRow.id == project_id))
                return
        for run_id in run_ids:
            delete_run(database, run_id)


def delete_conversations(session: Session, *conditions: Any) -> int:
    """Delete one batch of the conversations that match `conditions`, and return the row count."""
    conversation_ids = session.scalars(select(ConversationRow.id).where(*conditions).limit(DELETE_BATCH_SIZE)).all()
    session.connection().execute(delete(ConversationRow).where(ConversationRow.id.in_(conversation_ids)))
    return len(conversation_ids)


def _lock_run(session: Session, run_id: str) -> RunRow | None:
    """Lock the project, then the run. Workers claim work under the run's lock, so none starts while it is held."""
    if project_id := session.scalar(select(RunRow.project_id).where(RunRow.id == run_id)):
        lock_history(session, project_id)
    return session.get(RunRow, run_id, with_for_update={"key_share": True})


def _has_running_work(session: Session, run_id: str) -> bool:
    running_conditions = (
        exists().where(table.run_id == run_id, table.status == "running") for table in (ConversationRow, JobRow)
    )
    return any(session.execute(select(*running_conditions)).one())
