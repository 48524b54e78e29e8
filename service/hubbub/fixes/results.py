"""Evaluates a trial and builds its `Fix`."""

from sqlalchemy import Select, select

from hubbub.core.errors import NotFoundError
from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.fixes.trials import apply_description_edits
from hubbub.reports.comparison.conversation_metrics import ConversationMetrics, load_conversation_metrics
from hubbub.reports.comparison.descriptions import describe_change, describe_uncertainty
from hubbub.reports.comparison.metrics import compare_metrics, normalize_goal
from hubbub.runs.progress import get_run_progress
from hubbub.schemas.comparisons import MetricComparison, MetricName
from hubbub.schemas.fixes import Fix, FixJobInput, FixJobResult, FixOutcome
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Suite

MAX_LISTED_FIXES = 20
TrialArms = tuple[list[ConversationMetrics], list[ConversationMetrics]]


def get_fix(session: Session, project_id: str, fix_id: str) -> Fix:
    if (job := session.scalar(_select_fix_jobs(project_id).where(RunRow.id == fix_id))) is None:
        raise NotFoundError(f"fix {fix_id} not found")
    return _build_fix(session, job)


def list_finding_fixes(session: Session, project_id: str, finding_id: str, limit: int = MAX_LISTED_FIXES) -> list[Fix]:
    """Return the trials of a finding, newest first."""
    query = _select_fix_jobs(project_id).where(JobRow.input["finding"].as_string() == finding_id)
    return [
        _build_fix(session, job) for job in session.scalars(query.order_by(JobRow.created.desc()).limit(limit)).all()
    ]


def decide_trial_outcome(
    kind: str, measures: MetricComparison, related: MetricComparison | None
) -> tuple[FixOutcome, str]:
    """Return the outcome and its reason.

    A regression takes precedence. An improvement in `related` counts only if overall success did not fall.
    """
    groups = [("", measures), *([("where the finding matters, ", related)] if related else [])]

    def describe_shift(metric: MetricName, direction: int) -> str | None:
        differences = (
            (prefix, group.get_difference(metric))
            for prefix, group in groups
            if group.get_direction(metric) == direction
        )
        return next((prefix + describe_change(difference) for prefix, difference in differences if difference), None)

    if regression := describe_shift("success", -1):
        return "harmed", regression
    success = measures.get_difference("success")
    if success and not success.rough and success.change >= 0:
        # A model often corrects its arguments on the second attempt, so here the improvement is in the call count.
        if improvement := describe_shift("success", 1) or (kind == "bad-arguments" and describe_shift("calls", -1)):
            return "helped", improvement
    elif success and (improvement := describe_shift("success", 1)):
        return "unproven", f"{improvement}, but in all, {describe_change(success)}"
    return "unproven", describe_uncertainty(measures)


def _select_fix_jobs(project_id: str) -> Select[JobRow]:
    return (
        select(JobRow)
        .join(RunRow)
        .where(RunRow.project_id == project_id, RunRow.kind == RunKind.TRIAL, JobRow.kind == JobKind.FIX)
    )


def _build_fix(session: Session, job: JobRow) -> Fix:
    run, job_input = session.get_one(RunRow, job.run_id), FixJobInput.model_validate(job.input)
    suite = Suite.model_validate(run.suite)
    edits = FixJobResult.model_validate(job.result).rewordings if job.result else []
    arms = _load_trial_arms(session, run) if run.status == "finished" else ([], [])
    measures, related = compare_metrics(*arms), None
    if 1 < len(job_input.related) < len(job_input.held_out):
        related = compare_metrics(
            *([metrics for metrics in arm if normalize_goal(metrics.goal) in job_input.related] for arm in arms)
        )
    outcome, reason = _find_incomplete_outcome(run, job, arms) or decide_trial_outcome(
        job_input.kind, measures, related
    )
    return Fix(
        id=run.id,
        finding=job_input.finding,
        title=job_input.title,
        outcome=outcome,
        reason=reason,
        progress=get_run_progress(session, run),
        clients=suite.clients,
        repeats=suite.repeats,
        seen_goals=len(job_input.seen_goals),
        held_out_goals=len(job_input.held_out),
        rewordings=edits,
        overlay=apply_description_edits(suite.overlay, edits) if edits else None,
        measures=measures,
        related=related,
    )


def _load_trial_arms(session: Session, run: RunRow) -> TrialArms:
    is_control = ConversationRow.overlay.is_(None)
    return load_conversation_metrics(session, run.id, is_control), load_conversation_metrics(
        session, run.id, ~is_control
    )


def _find_incomplete_outcome(run: RunRow, job: JobRow, arms: TrialArms) -> tuple[FixOutcome, str] | None:
    if run.status != "finished":
        return "running", "both wordings are being tried" if run.planned else "a model is writing the new wording"
    if run.stop:
        return "untested", f"the trial stopped early: {run.stop_detail}"
    if job.result is None:
        return "untested", f"no wording was proposed: {job.error}"
    if not run.planned:
        return "unproven", "the model proposed no change to the wording"
    unknown_before, unknown_after = (
        sum(metrics.conversation_count for metrics in arm if metrics.outcome == "unknown") for arm in arms
    )
    control_count = sum(metrics.conversation_count for metrics in arms[0])
    # Otherwise a description that leads the model to a blocked tool would be evaluated only where it did not.
    if max(unknown_before, unknown_after) * 2 > control_count or (unknown_after - unknown_before) * 5 > control_count:
        reason = (
            f"{format_count(unknown_before, 'conversation')} with the old wording "
            f"and {unknown_after:,} with the new have no outcome"
        )
        is_any_blocked = any(metrics.ending == "blocked" for arm in arms for metrics in arm)
        return "untested", reason + (
            "; some needed a tool that the suite's `writes` does not allow" if is_any_blocked else ""
        )
    return None
