"""Splits the goals into those whose failures the proposer reads and those held out for the trial."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import select

from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.service import select_affected_conversation_ids
from hubbub.reports.comparison.metrics import normalize_goal
from hubbub.schemas import finding_kinds
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding
from hubbub.schemas.suite.checks import GoalExpectation
from hubbub.schemas.suite.suite import Suite

MAX_SEEN_GOALS = 3
MIN_HELD_OUT_GOALS = 5
MAX_HELD_OUT_GOALS = 40


@dataclass
class GoalSplit:
    example_conversation_ids: list[str]
    seen_goals: list[str]
    held_out: list[str]
    related: list[str]


def split_goals(session: Session, project_id: str, finding: Finding, suite: Suite) -> GoalSplit:
    failing = _find_failing_conversations(session, project_id, finding)
    if not failing and finding.kind in finding_kinds.CONVERSATION_KINDS:
        raise ConflictError("the traces of this finding have been deleted; run again to get new ones")
    seen = list(failing)[: max(1, min(MAX_SEEN_GOALS, len(failing) // 2))]
    goals = list(_iter_goals_with_tools(suite))
    unseen = list(dict.fromkeys(goal for goal, _ in goals if goal not in seen))
    if len(unseen) < MIN_HELD_OUT_GOALS:
        raise ConflictError(_format_too_few_goals_error(finding, len(unseen)))
    relevant_goals = {
        *failing,
        *(goal for goal, tools in goals if tools.intersection(finding.tools)),
        *_find_goals_calling_tool(session, finding),
    }
    related = [goal for goal in unseen if goal in relevant_goals]
    unrelated = [goal for goal in unseen if goal not in relevant_goals]
    # Unrelated goals reveal whether the new text diverts calls from other tools, so up to half are kept for them.
    related = related[: max(MAX_HELD_OUT_GOALS // 2, MAX_HELD_OUT_GOALS - len(unrelated))]
    return GoalSplit([failing[goal] for goal in seen], seen, [*related, *unrelated][:MAX_HELD_OUT_GOALS], related)


def _find_failing_conversations(session: Session, project_id: str, finding: Finding) -> dict[str, str]:
    """Return one affected conversation id per goal, with unmet goals first."""
    is_affected = ConversationRow.id.in_(
        select_affected_conversation_ids(session, project_id, finding.id, finding.impact_run.id)
    )
    query = select(ConversationRow.id, ConversationRow.goal).where(
        is_affected, ConversationRow.kind.not_in(ConversationKind.PROBE_KINDS)
    )
    failing: dict[str, str] = {}
    for conversation_id, goal in session.execute(
        query.order_by(ConversationRow.outcome != "not-met", ConversationRow.position)
    ):
        failing.setdefault(normalize_goal(goal), conversation_id)
    return failing


def _iter_goals_with_tools(suite: Suite) -> Iterator[tuple[str, set[str]]]:
    """Yield each normalised goal with the tools that its expectations name."""
    for prompt in suite.prompts:
        yield normalize_goal(prompt.say), {call.tool for call in prompt.calls}
    for persona in suite.personas:
        for goal in persona.goals:
            expect = goal.expect or GoalExpectation()
            yield normalize_goal(goal.want), {call.tool for call in (*(expect.calls or ()), *expect.never)}


def _find_goals_calling_tool(session: Session, finding: Finding) -> set[str]:
    rows = session.execute(
        select(ConversationRow.goal, ConversationRow.tools)
        .where(ConversationRow.run_id == finding.impact_run.id)
        .distinct()
    )
    return {normalize_goal(goal) for goal, tools in rows if set(tools.split("\n")).intersection(finding.tools)}


def _format_too_few_goals_error(finding: Finding, goal_count: int) -> str:
    return (
        f"a trial needs {MIN_HELD_OUT_GOALS} goals that the proposer of the wording never saw, and the suite leaves "
        f"{goal_count}. Add at least {MIN_HELD_OUT_GOALS - goal_count} more, "
        "as a persona's goals or as `prompts`, that need "
        f"{' or '.join(finding.tools[:3]) or 'the server'} in other words, and try again. "
        "If the suite is a file, name it: "
        f"`hubbub fix {finding.id} hubbub.yaml`"
    )
