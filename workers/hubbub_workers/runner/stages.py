"""Advances runs through checking, running, concluding and finished. Any worker may advance any run."""

import logging
from typing import Any, NamedTuple

from sqlalchemy import Exists, Select, bindparam, exists, func, select, update

from hubbub.core.clock import get_utc_now
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import ClaimableRow, JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.job_payloads import ConcludeJobInput
from hubbub.schemas.jobs import WorkStatus
from hubbub.schemas.runs import RunKind, RunStatus, StopReason

log = logging.getLogger(__name__)


class ActiveRunStatus(NamedTuple):
    id: str
    kind: RunKind
    status: RunStatus
    stop: StopReason | None
    concurrency: int
    has_queued_conversations: bool
    running_count: int
    has_queued_jobs: bool
    has_running_jobs: bool

    @property
    def is_stopping(self) -> bool:
        return self.stop is not None and self.status != "concluding"

    @property
    def is_stage_complete(self) -> bool:
        if self.running_count or self.has_running_jobs:
            return False
        if self.is_stopping:
            return True
        expects_conversations = self.status == "running" and (
            self.has_queued_conversations or self.kind in RunKind.INTERACTIVE_KINDS
        )
        return not self.has_queued_jobs and not expects_conversations


def _build_exists_clause(table: type[ClaimableRow], status: WorkStatus) -> Exists:
    return exists().where(table.run_id == RunRow.id, table.status == status)


_RUN_STATUS_QUERY: Select[*tuple[Any, ...]] = select(
    *(RunRow.id, RunRow.kind, RunRow.status, RunRow.stop, RunRow.concurrency),
    _build_exists_clause(ConversationRow, "queued"),
    select(func.count()).where(ConversationRow.run_id == RunRow.id, ConversationRow.status == "running").label(None),
    _build_exists_clause(JobRow, "queued"),
    _build_exists_clause(JobRow, "running"),
)
_ACTIVE_RUNS_QUERY = _RUN_STATUS_QUERY.where(
    RunRow.status.in_(("checking", "running", "concluding")), RunRow.owner.is_not_distinct_from(bindparam("owner"))
).order_by(RunRow.id)


def advance_runs(session: Session, owner: str | None) -> list[ActiveRunStatus]:
    """Advance each run of `owner` whose stage is complete, and return those that are unfinished."""
    while True:
        runs = [ActiveRunStatus(*row) for row in session.connection().execute(_ACTIVE_RUNS_QUERY, {"owner": owner})]
        if not [run for run in runs if run.is_stage_complete and _advance_stage(session, run.id)]:
            return runs


def _advance_stage(session: Session, run_id: str) -> bool:
    # Check again under the lock: another worker may have advanced the run or claimed its work.
    locked = select(RunRow).where(RunRow.id == run_id).with_for_update(key_share=True, skip_locked=True)
    run = session.scalar(locked.execution_options(populate_existing=True))
    if run is None or run.status == "finished":
        return False
    if not ActiveRunStatus(
        *session.connection().execute(_RUN_STATUS_QUERY.where(RunRow.id == run_id)).one()
    ).is_stage_complete:
        return False
    if run.status == "checking" and run.checked is None and not run.stop:
        run.stop, run.stop_detail = "hubbub", f"the check failed: {_get_last_job_error(session, run)}"
    if run.stop:
        _cancel_queued_work(session, run)
    if run.status == "checking" and not run.stop:
        run.status = "running"
    elif run.status != "concluding" and run.kind in RunKind.BATCH_KINDS:
        run.status = "concluding"
        session.add(JobRow.from_input(run.id, ConcludeJobInput()))
    else:
        if run.status == "concluding" and run.verdict is None:
            run.verdict, run.reasons = "inconclusive", [f"the conclude job failed: {_get_last_job_error(session, run)}"]
        run.status, run.finished, run.note = "finished", get_utc_now(), None
    session.flush()
    if run.number:
        log.info("a run is %s", run.status, extra={"run": run.id, "stop": run.stop, "verdict": run.verdict})
    session.should_wake_workers = True
    return True


def _cancel_queued_work(session: Session, run: RunRow) -> None:
    for table, values in (
        (ConversationRow, {"ending": "cancelled", "detail": run.stop_detail}),
        (JobRow, {"error": run.stop_detail}),
    ):
        queued = update(table).where(table.run_id == run.id, table.status == "queued")
        session.connection().execute(queued.values(status="ended", finished=get_utc_now(), **values))


def _get_last_job_error(session: Session, run: RunRow) -> str | None:
    return session.scalar(select(JobRow.error).where(JobRow.run_id == run.id).order_by(JobRow.created.desc()).limit(1))
