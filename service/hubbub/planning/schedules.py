"""Starts the runs of projects' schedules. Safe to run concurrently on several replicas."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import select, update

from hubbub.core.errors import ConflictError, HubbubError
from hubbub.db.database import Database, Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.planning.service import start_run
from hubbub.projects.service import load_project_suite
from hubbub.schemas.automation import ScheduleStatus
from hubbub.schemas.runs import RunCreate
from hubbub.schemas.suite.automation import compute_next_time

log = logging.getLogger(__name__)
MAX_START_DELAY = timedelta(hours=1)
"""Longer than a restart, but a service that starts after days spends no budget on arrival."""
_IDEMPOTENCY_KEY_PREFIX = "schedule:"


def get_schedule_status(project: ProjectRow) -> ScheduleStatus:
    return ScheduleStatus(
        schedule=project.options.get("schedule"), next_run_at=project.next_run_at, problem=project.schedule_problem
    )


def start_due_runs(database: Database, now: datetime) -> None:
    """Start one run for each project whose scheduled time is `now` or earlier."""
    with database.open_read_session() as session:
        project_ids = session.scalars(select(ProjectRow.id).where(ProjectRow.next_run_at <= now)).all()
    for project_id in project_ids:
        try:
            _start_due_run(database, project_id, now)
        except Exception:
            log.exception("the scheduled run of project %s did not start, and will be retried", project_id)


def _start_due_run(database: Database, project_id: str, now: datetime) -> None:
    try:
        with database.open_write_session() as session:
            if due := _claim_due_time(session, project_id, now):
                _launch_scheduled_run(session, *due, now)
    except HubbubError as error:
        if error.status >= 500:
            raise
        # The claim was rolled back together with the partial run.
        with database.open_write_session() as session:
            if due := _claim_due_time(session, project_id, now):
                due[0].schedule_problem = f"the run due at {due[1]:%Y-%m-%d %H:%M} UTC did not start: {error}"


def _claim_due_time(session: Session, project_id: str, now: datetime) -> tuple[ProjectRow, datetime] | None:
    """Advance the project's next time, and return the latest due time. Returns None if another replica did so."""
    is_due = (ProjectRow.id == project_id, ProjectRow.next_run_at <= now)
    # The row stays locked until the run is committed. A replica that waited for it finds that it is no longer due.
    if not session.connection().execute(update(ProjectRow).where(*is_due).values(schedule_problem=None)).rowcount:
        return None
    project = session.get_one(ProjectRow, project_id)
    schedule, due_at = project.options["schedule"], project.next_run_at or now
    next_at = compute_next_time(schedule, max(due_at, now - MAX_START_DELAY))
    while next_at <= now:
        due_at, next_at = next_at, compute_next_time(schedule, next_at)
    project.next_run_at = next_at
    return project, due_at


def _launch_scheduled_run(session: Session, project: ProjectRow, due_at: datetime, now: datetime) -> None:
    if now - due_at > MAX_START_DELAY:
        raise ConflictError("the service was not running")
    is_scheduled = RunRow.idempotency_key.startswith(_IDEMPOTENCY_KEY_PREFIX)
    unfinished = select(RunRow.number).where(RunRow.project_id == project.id, RunRow.status != "finished", is_scheduled)
    if number := session.scalar(unfinished.limit(1)):
        raise ConflictError(f"scheduled run {number} had not finished")
    suite = load_project_suite(session, project)
    request = RunCreate(kind="run" if suite.personas or suite.prompts else "check")
    start_run(session, project, request, f"{_IDEMPOTENCY_KEY_PREFIX}{due_at.isoformat()}")
