"""Tests a run's highest-ranked judged wording cause with a fix trial, which the run pays for."""

import asyncio
from functools import partial

from sqlalchemy import func, select

from hubbub.core.errors import HubbubError
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.findings.service import list_run_findings
from hubbub.fixes.results import get_fix
from hubbub.fixes.trial_planning import TrialSkippedError, plan_trial
from hubbub.fixes.trials import launch_trial
from hubbub.runs.service import find_trial_id, load_suite_snapshot
from hubbub.schemas import finding_kinds
from hubbub.schemas.diagnoses import TRIAL_TRACE_LABEL, CauseTrial
from hubbub.schemas.events import ConversationKind, NoteEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.isolation import can_conversations_write
from hubbub.schemas.suite.suite import Suite
from hubbub_workers.context import DatabaseAccess, RunEnvironment, TraceRecorder
from hubbub_workers.jobs.conclude.writes.report import is_conversation_isolated

MAX_ACTIVE_TRIALS = 4
"""A run that waits for its trial holds one of a worker's job slots, and the trial needs another."""
_POLL_INTERVAL_SECONDS = 0.2


async def run_wording_trial(environment: RunEnvironment, database: DatabaseAccess, record_trace: TraceRecorder) -> bool:
    """Store a result for each judged wording cause in the run's finalised findings. Returns whether it stored any."""
    trial_id, results = await database.run_write(partial(_start_trial, environment=environment))
    if trial_id:
        # Any worker may finish the trial, so only the database has its status.
        status_query = select(RunRow.id).where(RunRow.id == trial_id, RunRow.status != "finished")
        while await database.run_read(lambda session: session.scalar(status_query)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        results |= await database.run_write(partial(_settle_trial, environment=environment, trial_id=trial_id))
    if results:
        async with record_trace(list(environment.profiles), TRIAL_TRACE_LABEL, ConversationKind.REPLAY) as trace:
            for finding_id, result in results.items():
                data = {"finding": finding_id, "trial": result.model_dump(mode="json")}
                trace.add_event(NoteEvent(topic=NoteTopic.CAUSE_REVIEW, text=result.summary, data=data))
    return bool(results)


def _start_trial(session: Session, environment: RunEnvironment) -> tuple[str | None, dict[str, CauseTrial]]:
    """Return the id of the run's trial, and the result of each skipped cause by finding id.

    A retried job or a resumed run keeps its trial, so that repeating it cannot produce a confirmation by chance.
    """
    run, trial = session.get_one(RunRow, environment.run_id), None
    if trial_id := find_trial_id(session, run.id):
        trial = session.get_one(RunRow, trial_id)
        trial.owner = run.owner
    skipped = {}
    for finding in filter(_is_judged_wording_cause, list_run_findings(session, run)):
        try:
            if trial:
                raise TrialSkippedError("a run tries one cause")
            suite = load_suite_snapshot(session, run)
            plan = plan_trial(session, run, suite, finding)
            _require_safe_trial(session, run, environment.suite)
            project = session.get_one(ProjectRow, run.project_id)
            trial = launch_trial(
                session, project, finding, plan.suite, plan.split, owner=run.owner, parent_run_id=run.id
            )
            trial.trusted, run.note = run.trusted, "Trying new descriptions for a judged cause"
        except HubbubError as error:
            skipped[finding.id] = CauseTrial(outcome="skipped", reason=str(error))
    return trial.id if trial else None, skipped


def _is_judged_wording_cause(finding: Finding) -> bool:
    is_open = finding.severity != "note" and not finding.dismissed
    return is_open and finding.confidence == "judged" and finding.kind in finding_kinds.DESCRIPTION_KINDS


def _require_safe_trial(session: Session, run: RunRow, suite: Suite) -> None:
    """`suite` must include the operator's hooks. Raises TrialSkippedError."""
    if suite.hooks.before_run or suite.hooks.after_run:
        raise TrialSkippedError("a trial would repeat the suite's `before_run` or `after_run` hooks")
    persona_names = [persona.name for persona in suite.personas] + [None] * bool(suite.prompts)
    has_shared_writes = any(server.writes not in ("deny", []) and not server.start for server in suite.other_servers)
    is_isolated = not has_shared_writes and all(is_conversation_isolated(suite, name) for name in persona_names)
    if can_conversations_write(suite) and not is_isolated:
        raise TrialSkippedError("its conversations may write, and they are not isolated from each other")
    active_trials = select(func.count()).where(
        RunRow.kind == RunKind.TRIAL, RunRow.status != "finished", RunRow.owner.is_not_distinct_from(run.owner)
    )
    if (session.scalar(active_trials) or 0) >= MAX_ACTIVE_TRIALS:
        raise TrialSkippedError(f"{MAX_ACTIVE_TRIALS} other trials were running")


def _settle_trial(session: Session, environment: RunEnvironment, trial_id: str) -> dict[str, CauseTrial]:
    """Add the trial's spending to the run's, and return its result by finding id. Idempotent."""
    if session.get(RunRow, trial_id) is None:
        return {}
    for row in session.scalars(select(SpendingRow).filter_by(run_id=trial_id)).all():
        amounts = {name: getattr(row, name) for name in ("worker_id", "reserved_usd", "reserved_tokens", "usage")}
        session.merge(SpendingRow(id=f"trial:{row.id}", run_id=environment.run_id, **amounts))
    fix = get_fix(session, environment.project_id, trial_id)
    edits = [f"{edit.target_label}: “{edit.after}”" for edit in fix.rewordings if fix.outcome == "helped"]
    return {fix.finding: CauseTrial(outcome=fix.outcome, reason=fix.reason, id=fix.id, edits=edits)}
