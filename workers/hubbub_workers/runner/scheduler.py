"""Claims queued work: within each run's concurrency, and shared fairly among runs and workers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from math import ceil
from typing import Any

from sqlalchemy import func, select, update

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.runs import RunKind
from hubbub_workers.runner.claims import ConversationClaim, JobClaim, WorkClaim
from hubbub_workers.runner.leases import MAX_CRASHES, build_timestamp, count_active_workers
from hubbub_workers.runner.stages import ActiveRunStatus

MAX_CONCURRENT_JOBS = 16


def claim_work(
    session: Session, worker_id: str, owner: str | None, runs: list[ActiveRunStatus], held_claims: Sequence[WorkClaim]
) -> list[WorkClaim]:
    """Claim jobs and conversations of `runs`. `held_claims` are the claims that this worker already has."""
    held_counts = Counter(claim.run_id for claim in held_claims if isinstance(claim, ConversationClaim))
    claimed = _claim_jobs(session, worker_id, runs, MAX_CONCURRENT_JOBS - (len(held_claims) - held_counts.total()))
    waiting_runs = [run for run in runs if run.has_queued_conversations and run.status == "running" and not run.stop]
    if not waiting_runs:
        return claimed
    worker_count = 1 if owner else count_active_workers(session, owner)
    slot_counts = _allocate_capacity(session.settings.worker_capacity, waiting_runs, held_counts, worker_count)
    # Every worker locks runs in the same order, so they cannot deadlock.
    for run in sorted(waiting_runs, key=lambda run: run.id):
        if slot_counts[run.id] > 0:
            exclude_last_attempts = any(claim.is_last_attempt for claim in (*held_claims, *claimed))
            claimed += _claim_conversations(
                session, worker_id, run, slot_counts[run.id], exclude_last_attempts=exclude_last_attempts
            )
    return claimed


def _allocate_capacity(
    capacity: int, waiting_runs: list[ActiveRunStatus], held_counts: Counter[str], worker_count: int
) -> Counter[str]:
    """Give each free slot to the run with the fewest on this worker, up to this worker's share of its concurrency."""
    # Interactive chats are exempt from the worker's capacity.
    slot_counts = Counter({run.id: run.concurrency for run in waiting_runs if run.kind in RunKind.INTERACTIVE_KINDS})
    slot_limits = {
        run.id: min(ceil(run.concurrency / worker_count), held_counts[run.id] + run.concurrency - run.running_count)
        for run in waiting_runs
        if run.kind not in RunKind.INTERACTIVE_KINDS
    }
    for _ in range(capacity - held_counts.total()):
        eligible_ids = [
            run_id for run_id, limit in slot_limits.items() if held_counts[run_id] + slot_counts[run_id] < limit
        ]
        if not eligible_ids:
            break
        slot_counts[min(eligible_ids, key=lambda run_id: held_counts[run_id] + slot_counts[run_id])] += 1
    return slot_counts


def _claim_conversations(
    session: Session, worker_id: str, run: ActiveRunStatus, limit: int, *, exclude_last_attempts: bool
) -> list[WorkClaim]:
    connection = session.connection()
    remaining_pause = select(RunRow.paused_until - build_timestamp(session)).where(RunRow.id == run.id)
    pause_seconds = connection.scalar(remaining_pause.with_for_update(key_share=True)) or 0
    in_run = ConversationRow.run_id == run.id
    running_count = connection.scalar(select(func.count()).where(in_run, ConversationRow.status == "running")) or 0
    if (limit := min(limit, run.concurrency - running_count)) <= 0:
        return []
    has_last_attempt = ConversationRow.crashes + 1 >= MAX_CRASHES
    queued = select(ConversationRow.id, has_last_attempt).where(in_run, ConversationRow.status == "queued")
    if exclude_last_attempts:
        queued = queued.where(~has_last_attempt)
    rows = connection.execute(queued.order_by(ConversationRow.position).limit(limit)).all()
    last_attempt_ids = [id for id, is_last_attempt in rows if is_last_attempt]
    ids = last_attempt_ids[:1] + [id for id, is_last_attempt in rows if not is_last_attempt]
    claims = _claim_rows(session, worker_id, ConversationRow, ConversationClaim, ids)
    for claim in claims:
        claim.pause_seconds = pause_seconds
    return [*claims]


def _claim_jobs(session: Session, worker_id: str, runs: list[ActiveRunStatus], limit: int) -> list[WorkClaim]:
    run_ids = [run.id for run in runs if run.has_queued_jobs and not run.is_stopping]
    if not run_ids or limit <= 0:
        return []
    queued = select(JobRow.id).where(JobRow.run_id.in_(run_ids), JobRow.status == "queued").order_by(JobRow.created)
    ids = session.connection().scalars(queued.limit(limit).with_for_update(skip_locked=True)).all()
    return _claim_rows(session, worker_id, JobRow, JobClaim, ids)


def _claim_rows[C: WorkClaim](
    session: Session, worker_id: str, table: Any, claim_type: type[C], ids: Sequence[str]
) -> list[C]:
    if not ids:
        return []
    statement = update(table).where(table.id.in_(ids), table.status == "queued")
    statement = statement.values(status="running", worker_id=worker_id, attempt=table.attempt + 1)
    columns = [getattr(table, column.name) for column in fields(claim_type) if column.init]
    rows_by_id = {row["id"]: row for row in session.connection().execute(statement.returning(*columns)).mappings()}
    return [claim_type(**rows_by_id[id]) for id in ids if id in rows_by_id]


def pause_run(session: Session, run_id: str, seconds: float) -> None:
    """Delay the conversations that any worker claims in the next `seconds`. A longer pause is not shortened."""
    paused_until = build_timestamp(session, seconds)
    is_longer = func.coalesce(RunRow.paused_until, 0) < paused_until
    session.connection().execute(update(RunRow).where(RunRow.id == run_id, is_longer).values(paused_until=paused_until))
