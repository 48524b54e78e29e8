"""Queues the retries of failed notifications. Safe to run concurrently on several replicas."""

import logging
from datetime import datetime

from sqlalchemy import JSON, select, type_coerce

from hubbub.db.database import Database, Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.jobs import start_job
from hubbub.runs.service import load_suite_snapshot
from hubbub.schemas.job_payloads import NotifyJobInput

log = logging.getLogger(__name__)


def start_due_retries(database: Database, now: datetime) -> None:
    """Queue one job for each finished run whose `notifications.retry_at` is `now` or earlier."""
    has_retry = type_coerce(RunRow.notifications, JSON)["retry_at"].as_string().is_not(None)
    query = select(RunRow.id, RunRow.notifications).where(RunRow.notifications.is_not(None), has_retry)
    with database.open_read_session() as session:
        rows = session.execute(query).all()
    for run_id in (run_id for run_id, status in rows if status and status.is_retry_due(now)):
        try:
            with database.open_write_session() as session:
                _start_retry_job(session, run_id, now)
        except Exception:
            log.exception("the notification of run %s was not queued, and will be retried", run_id)


def _start_retry_job(session: Session, run_id: str, now: datetime) -> None:
    # A replica that waited for this lock finds that the retry is no longer due.
    run = session.get(RunRow, run_id, with_for_update={"key_share": True})
    if not (run and run.status == "finished" and run.notifications and run.notifications.is_retry_due(now)):
        return
    status = run.notifications.model_copy(deep=True)
    previous_job = session.get(JobRow, status.retry_job_id) if status.retry_job_id else None
    if previous_job and previous_job.status != "ended":
        return
    project, suite = session.get_one(ProjectRow, run.project_id), load_suite_snapshot(session, run)
    status.retry_job_id = start_job(session, project, suite, NotifyJobInput(run_id=run.id)).id
    status.retry_count += 1
    # The next retry is scheduled now, in case this job fails before it stores a result.
    status.schedule_retry(now)
    run.notifications = status
