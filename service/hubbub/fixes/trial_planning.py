"""Sizes the trial with which a run tests a judged wording cause, or states why the run cannot have one."""

from dataclasses import dataclass, replace
from math import floor

from sqlalchemy import case, func, select

from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.fixes.goal_split import MIN_HELD_OUT_GOALS, GoalSplit, split_goals
from hubbub.reports.comparison.metrics import normalize_goal
from hubbub.reports.comparison.statistics import PairedSample, compute_paired_difference
from hubbub.runs.usage import get_run_usage
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding
from hubbub.schemas.fixes import DEFAULT_TRIAL_REPEATS
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET, Budget, Suite

MAX_SPENDING_SHARE = 0.25
"""A trial may spend this share of what its run spent."""
_ESTIMATE_MARGIN = 1.25
"""Covers the proposer's call, longer conversations, and the worst-case cost that each call reserves."""
_CONTROL_GOAL_COUNT = 2
"""Goals that the cause did not fail, which show whether the new wording diverts their calls."""


class TrialSkippedError(ConflictError):
    """The message is the reason."""


@dataclass
class TrialPlan:
    suite: Suite
    split: GoalSplit


@dataclass
class _GoalUsage:
    conversation_count: int = 0
    failure_count: int = 0
    """The conversations in which the cause failed the goal."""
    tokens: float = 0
    """The assistant's tokens in one repeat of the goal, for all personas that have it."""


def plan_trial(session: Session, run: RunRow, suite: Suite, finding: Finding) -> TrialPlan:
    """Plan a trial under the client and model with which `finding` failed most goals. Raises TrialSkippedError."""
    client, model, usage_by_goal = _load_goal_usage(session, run, finding)
    too_few_goals = TrialSkippedError("it failed too few different goals for a trial to give a result")
    if not usage_by_goal:
        raise too_few_goals
    try:
        split = split_goals(session, run.project_id, finding, suite)
    except ConflictError:
        raise too_few_goals from None
    failed = [goal for goal in split.held_out if usage_by_goal.get(goal, _GoalUsage()).failure_count]
    controls = [goal for goal in split.held_out if goal in usage_by_goal and goal not in failed]
    held_out = failed + controls[: max(_CONTROL_GOAL_COUNT, MIN_HELD_OUT_GOALS - len(failed))]
    failed_usage = [usage_by_goal[goal] for goal in failed]
    repeat_counts = [count for count in range(1, DEFAULT_TRIAL_REPEATS + 1) if _can_show_cure(failed_usage, count)]
    if not repeat_counts:
        raise too_few_goals
    budget, affordable_tokens = _compute_budget(session, run, suite.budget)
    tokens_per_repeat = 2 * sum(usage_by_goal[goal].tokens for goal in held_out) * _ESTIMATE_MARGIN
    repeat_counts = [count for count in repeat_counts if count * tokens_per_repeat <= affordable_tokens]
    if budget is None or not repeat_counts:
        raise TrialSkippedError(
            f"a trial that can give a result would cost more than {MAX_SPENDING_SHARE:.0%} of what the run spent, "
            "or than the rest of its budget"
        )
    models = suite.resolve_role_models().model_copy(update={"assistant": [model]})
    changes = {"clients": [client], "models": models, "repeats": max(repeat_counts), "budget": budget}
    return TrialPlan(suite.model_copy(update=changes), replace(split, held_out=held_out, related=failed))


def _load_goal_usage(session: Session, run: RunRow, finding: Finding) -> tuple[str, str, dict[str, _GoalUsage]]:
    """Return the client and the model with the most failures, and their usage by goal. It is empty without failures."""
    has_finding = ConversationRow.id.in_(
        select(DetectionRow.conversation_id).filter_by(run_id=run.id, finding=finding.fingerprint)
    )
    has_failed = has_finding & (ConversationRow.outcome == "not-met")
    is_planned = (ConversationRow.run_id == run.id) & ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS)
    segment = (ConversationRow.client, ConversationRow.model)
    segments = select(*segment).where(is_planned, has_failed).group_by(*segment)
    if (top := session.execute(segments.order_by(func.count().desc(), *segment).limit(1)).first()) is None:
        return "", "", {}
    query = select(
        ConversationRow.goal, func.count(), func.count(case((has_failed, 1))), func.avg(ConversationRow.tokens)
    )
    query = query.where(is_planned, ConversationRow.client == top.client, ConversationRow.model == top.model)
    usage_by_goal: dict[str, _GoalUsage] = {}
    for goal, count, failure_count, tokens in session.execute(
        query.group_by(ConversationRow.goal, ConversationRow.persona)
    ):
        usage = usage_by_goal.setdefault(normalize_goal(goal), _GoalUsage())
        usage.conversation_count += count
        usage.failure_count += failure_count
        usage.tokens += float(tokens)
    return top.client, top.model, usage_by_goal


def _can_show_cure(goals: list[_GoalUsage], repeats: int) -> bool:
    """Whether a trial is significant if the new wording removes all failures of `goals` at their observed rates."""
    failure_counts = [round(repeats * goal.failure_count / goal.conversation_count) for goal in goals]
    samples = [[PairedSample([0] * count + [1] * (repeats - count), [1] * repeats)] for count in failure_counts]
    return len(samples) > 1 and compute_paired_difference(samples, is_proportion=True).direction > 0


def _compute_budget(session: Session, run: RunRow, limit: Budget) -> tuple[Budget | None, float]:
    """Return the trial's budget, or None if nothing is left, and the assistant's tokens that it pays for."""
    usage = get_run_usage(session, run.id)
    spent_usd = sum(entry.usd for entry in usage)
    spent_tokens = sum(entry.input_tokens + entry.output_tokens for entry in usage)
    reserved = select(func.sum(SpendingRow.reserved_usd), func.sum(SpendingRow.reserved_tokens)).filter_by(
        run_id=run.id
    )
    reserved_usd, reserved_tokens = session.execute(reserved).one()
    remaining_usd = limit.usd - (reserved_usd or 0)
    remaining_tokens = (limit.tokens or DEFAULT_TOKEN_BUDGET) - int(reserved_tokens or 0)
    share = min(MAX_SPENDING_SHARE, remaining_tokens / max(spent_tokens, 1))
    if spent_usd:
        share = min(share, remaining_usd / spent_usd)
    if (tokens := floor(share * spent_tokens)) < 1 or remaining_usd <= 0:
        return None, 0
    assistant_tokens = sum(entry.input_tokens + entry.output_tokens for entry in usage if entry.role == "assistant")
    return Budget(usd=share * spent_usd or remaining_usd, tokens=tokens), share * assistant_tokens
