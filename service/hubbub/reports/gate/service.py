"""Decides a run's verdict. `fail` takes precedence over `inconclusive`."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import func, select

from hubbub.core.errors import ConflictError
from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import GateDecisionRow, RunRow
from hubbub.findings.service import list_run_findings
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.gate.cases import GateCase, GateDecision
from hubbub.reports.gate.finding_cases import build_finding_and_call_cases
from hubbub.reports.gate.goal_cases import build_goal_cases, load_goal_results
from hubbub.reports.gate.sufficiency_cases import build_sufficiency_cases
from hubbub.reports.gate.threshold_cases import build_threshold_cases
from hubbub.runs.summary import RunSummary, compute_run_summary, get_run_summary
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Suite


def evaluate_gate(session: Session, run: RunRow, summary: RunSummary) -> None:
    """Store the run's verdict, its reasons and its cases."""
    row = session.get(GateDecisionRow, run.id) or GateDecisionRow(run_id=run.id)
    completeness = _evaluate_completeness(session, run)
    cases = _build_cases(session, run, summary, is_complete=completeness.status == "passed")
    decision = GateDecision(cases=[*cases, completeness])
    if baseline := load_run_baseline(session, run):
        baseline.mark_known_failures(decision.cases)
        decision.baseline = baseline.name
        decision.known_findings = baseline.list_known_findings(list_run_findings(session, run), decision)
    row.decision = decision.model_dump(mode="json", exclude_defaults=True)
    session.add(row)
    run.verdict, run.reasons = decision.compute_verdict(), list(_list_verdict_reasons(decision))


def load_run_baseline(session: Session, run: RunRow) -> Baseline | None:
    row = session.get(GateDecisionRow, run.id)
    return Baseline.model_validate(row.baseline) if row and row.baseline else None


def store_baseline(session: Session, run: RunRow, baseline: Baseline) -> None:
    """Store `baseline` for the next evaluation of the gate of `run`."""
    session.merge(GateDecisionRow(run_id=run.id, baseline=baseline.model_dump(mode="json"), decision={}))
    session.flush()


def set_baseline(session: Session, run: RunRow, baseline: Baseline) -> None:
    """Re-evaluate a finished run, so that only failures absent from `baseline` fail it."""
    session.refresh(run, with_for_update={"key_share": True})
    if run.status != "finished":
        raise ConflictError(f"run {run.number or run.id} has not finished")
    # A run without a summary never concluded, and stays inconclusive.
    if run.summary:
        store_baseline(session, run, baseline)
        summary = get_run_summary(session, run)
        evaluate_gate(session, run, summary if summary.coverage else compute_run_summary(session, run))


def get_gate_decision(session: Session, run: RunRow) -> GateDecision:
    stored = (
        session.scalar(select(GateDecisionRow.decision).where(GateDecisionRow.run_id == run.id))
        if run.summary
        else None
    )
    if stored and run.verdict:
        return GateDecision.model_validate(stored)
    return GateDecision(cases=[_build_completeness_case("; ".join(run.reasons) or "the run has not finished")])


def _build_cases(session: Session, run: RunRow, summary: RunSummary, *, is_complete: bool) -> Iterator[GateCase]:
    if run.kind == RunKind.TRIAL:
        return
    suite, findings = Suite.model_validate(run.suite), list_run_findings(session, run)
    goals = load_goal_results(session, run, suite)
    yield from build_finding_and_call_cases(suite.calls, run.checked.calls if run.checked else [], findings)
    yield from build_goal_cases(goals)
    yield from build_threshold_cases(session, run, suite.gate, summary)
    # An incomplete run is already inconclusive, and its low coverage is only a consequence.
    if is_complete:
        yield from build_sufficiency_cases(session, run, suite, summary, goals, findings)


def _evaluate_completeness(session: Session, run: RunRow) -> GateCase:
    if run.stop:
        return _build_completeness_case(f"the run stopped early: {run.stop_detail}")
    if causes := _count_aborted_conversations(session, run):
        count_text = f"{causes.total():,} of {format_count(run.planned, 'conversation')}"
        cause = causes.most_common(1)[0][0].partition("\n")[0][:300] or "Hubbub or a provider failed"
        return _build_completeness_case(f"{count_text} could not be finished: {cause}")
    if run.hooks and run.hooks.cleanup == "failed":
        return _build_completeness_case(f"cleanup failed: {run.hooks.cleanup_error}")
    return _build_completeness_case(None)


def _build_completeness_case(problem: str | None) -> GateCase:
    status = "undecided" if problem else "passed"
    return GateCase(group="run", key="complete", name="the run is complete", status=status, message=problem or "")


def _count_aborted_conversations(session: Session, run: RunRow) -> Counter[str]:
    """Count by cause. Includes conversations with an outcome whose findings were lost to a Hubbub failure."""
    is_aborted = (ConversationRow.outcome == "unknown") & ConversationRow.ending.in_(
        ("error", "interrupted", "cancelled")
    )
    query = select(ConversationRow.detail, func.count()).where(
        ConversationRow.run_id == run.id, ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS)
    )
    query = (
        query.where(is_aborted | (ConversationRow.blame != "server"))
        .group_by(ConversationRow.detail)
        .order_by(ConversationRow.detail)
    )
    return Counter(dict(session.execute(query).all()))


def _list_verdict_reasons(decision: GateDecision) -> Iterator[str]:
    prefix = "new " if decision.baseline else ""
    if errors := decision.filter_cases("failed", "finding"):
        yield f"{format_count(len(errors), f'{prefix}error finding')} in the server"
    if calls := decision.filter_cases("failed", "call"):
        yield f"{format_count(len(calls), 'fixed call')} failed"
    if goals := decision.filter_cases("failed", "goal"):
        yield f"{format_count(len(goals), 'goal')} failed"
    if prompts := decision.filter_cases("failed", "prompt"):
        yield f"{format_count(len(prompts), 'prompt')} fell under the floor"
    yield from (case.message for case in decision.filter_cases("failed", "floor"))
    # An incomplete run or insufficient coverage is the cause of any other undecided case.
    if undecided_run_cases := decision.filter_cases("undecided", "run"):
        yield from (case.message for case in undecided_run_cases)
        return
    yield from (case.message for case in decision.filter_cases("undecided", "floor"))
    if calls := decision.filter_cases("undecided", "call"):
        yield f"the check ended before {format_count(len(calls), 'fixed call')}"
    if goals := decision.filter_cases("undecided", "goal"):
        yield f"unknown outcomes leave {format_count(len(goals), 'goal')} undecided"
    if prompts := decision.filter_cases("undecided", "prompt"):
        yield f"{format_count(len(prompts), 'prompt')} could not be measured against the floor"


def save_summary_and_verdict(session: Session, run: RunRow) -> None:
    """Compute and store the run's summary and verdict from its current conversations and findings."""
    summary = compute_run_summary(session, run)
    run.summary = summary.model_dump(mode="json")
    evaluate_gate(session, run, summary)
