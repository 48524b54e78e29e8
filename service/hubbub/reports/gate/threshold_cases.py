"""Builds the cases for the floors in a suite's `gate`. An unmeasured floor never passes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from statistics import fmean

from sqlalchemy import func, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.reports.gate.cases import GateCase, compute_case_key
from hubbub.runs.summary import RunSummary
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.rates import Z_SCORE_95, Rate
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.checks import PromptCheck
from hubbub.schemas.suite.suite import GateThresholds


@dataclass
class _GateOutcomeCounts:
    met: int = 0
    not_met: int = 0
    unknown: int = 0
    """Unknown, blocked, aborted, or judged by the built-in model."""
    reason: str = ""
    """The reason of one unmet outcome."""

    @property
    def total(self) -> int:
        return self.met + self.not_met + self.unknown

    def format_counts(self) -> str:
        return f"{self.met:,} of {self.total:,}" + (f", with {self.unknown:,} not known" if self.unknown else "")


def build_threshold_cases(
    session: Session, run: RunRow, gate: GateThresholds, summary: RunSummary
) -> Iterator[GateCase]:
    goals, prompts = _count_outcomes(session, run.id)
    for index, outcomes in prompts.items():
        yield _build_prompt_case(PromptCheck.model_validate(run.suite["prompts"][index]), outcomes, gate.prompts)
    floors = {name: floor for name, floor in dict(gate).items() if floor is not None}
    for name, floor in floors.items():
        case = GateCase(group="floor", key=name, name=f"{name} of at least {floor:g}", status="undecided")
        if run.kind == RunKind.CHECK:
            case.status, case.message = "noted", "a check has no conversations; floors apply to runs"
        elif run.selection and not (prompts if name == "prompts" else goals.total):
            case.status, case.message = "noted", "this partial run has no conversation that the floor applies to"
        elif name == "success":
            _apply_success_threshold(case, goals, floor)
        elif name == "rating":
            _apply_rating_threshold(case, summary, floor, from_local_model=_is_rated_by_local_model(session, run.id))
            if case.status == "failed" and run.writes and run.writes.collision_count:
                case.status, case.message = "undecided", f"{case.message}, but it includes users who collided"
        elif prompts:
            continue
        else:
            case.message = "the floor on prompts could not be measured: the run has none"
        yield case


def _count_outcomes(session: Session, run_id: str) -> tuple[_GateOutcomeCounts, dict[int, _GateOutcomeCounts]]:
    """Return the counts over all goals, and the counts of each prompt by its index in the suite."""
    keys = (ConversationRow.kind, ConversationRow.goal_index, ConversationRow.outcome, ConversationRow.rough)
    query = select(*keys, func.count(), func.min(ConversationRow.reason))
    query = query.where(ConversationRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS))
    goals, prompts = _GateOutcomeCounts(), defaultdict[int, _GateOutcomeCounts](_GateOutcomeCounts)
    for kind, index, outcome, from_local_model, count, reason in session.execute(
        query.group_by(*keys).order_by(func.min(ConversationRow.position))
    ):
        outcomes = prompts[index] if kind == ConversationKind.PROMPT else goals
        if from_local_model or outcome == "unknown":
            outcomes.unknown += count
        elif outcome == "met":
            outcomes.met += count
        else:
            outcomes.not_met += count
            outcomes.reason = reason
    return goals, prompts


def _apply_threshold(case: GateCase, outcomes: _GateOutcomeCounts, floor: float) -> None:
    """Set `case.status`. It is `undecided` if the unknown outcomes could change the result."""
    case.interval = Rate(count=outcomes.met, of=outcomes.met + outcomes.not_met).interval
    if outcomes.total and outcomes.met / outcomes.total >= floor:
        case.status = "passed"
    elif outcomes.total and (outcomes.met + outcomes.unknown) / outcomes.total < floor:
        case.status = "failed"
    else:
        case.status = "undecided"


def _build_prompt_case(prompt: PromptCheck, outcomes: _GateOutcomeCounts, floor: float | None) -> GateCase:
    case = GateCase(group="prompt", key=compute_case_key(prompt), name=prompt.say, status="noted")
    _apply_threshold(case, outcomes, 1 if floor is None else floor)
    case.message = f"held in {outcomes.format_counts()}" + (f"; {outcomes.reason}" if outcomes.not_met else "")
    if floor is None and case.status != "passed":
        case.status = "noted"
    return case


def _apply_success_threshold(case: GateCase, outcomes: _GateOutcomeCounts, floor: float) -> None:
    _apply_threshold(case, outcomes, floor)
    relation = {"passed": "meets", "failed": "is under"}.get(case.status, "could not be measured against")
    counts_text = f"goals met: {outcomes.format_counts()}" if outcomes.total else "the run has no goals"
    case.message = f"success {relation} its floor of {floor * 100:g}% ({counts_text})"


def _apply_rating_threshold(case: GateCase, summary: RunSummary, floor: float, *, from_local_model: bool) -> None:
    total = summary.total
    if from_local_model or total.lost or total.rating is None:
        reason = "the built-in model's ratings are rough" if from_local_model else "some conversations were aborted"
        case.message = (
            f"the rating could not be measured against its floor: {reason if total.ratings else 'none was given'}"
        )
        return
    variance = fmean([(rating - total.rating) ** 2 for rating in range(1, 6)], summary.ratings)
    # Ratings within a conversation are correlated, so the sample size is the conversation count.
    margin = Z_SCORE_95 * sqrt(variance / total.ended)
    case.interval = (total.rating - margin, total.rating + margin)
    case.status, relation = ("passed", "meets") if total.rating >= floor else ("failed", "is under")
    case.message = f"the mean rating of {total.rating:.2f} {relation} its floor of {floor:g}"


def _is_rated_by_local_model(session: Session, run_id: str) -> bool:
    """One model simulates every user of a run, so one rated conversation is sufficient."""
    return bool(
        session.scalar(
            select(ConversationRow.rated_roughly)
            .where(ConversationRow.run_id == run_id, ConversationRow.rating_count > 0)
            .limit(1)
        )
    )
