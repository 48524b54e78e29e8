"""One case for each goal, over all of its conversations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy import func, select

from hubbub.core.identifiers import compute_fingerprint
from hubbub.core.json_codec import format_json
from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.reports.gate.cases import CaseStatus, GateCase
from hubbub.runs.traces import load_events
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import ConversationKind, VerdictEvent
from hubbub.schemas.rates import Rate
from hubbub.schemas.suite.persona import Goal
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import filter_events

GoalId = tuple[str | None, int]
"""A persona's name, and the goal's index in that persona."""


@dataclass
class GoalResult:
    persona: str
    goal: Goal
    met_count: int = 0
    missed_count: int = 0
    unknown_count: int = 0
    """Includes the outcomes that the built-in model judged."""
    server_error_count: int = 0
    """The misses in which a server failure ended the conversation before `expect` was evaluated."""
    is_judged: bool = False
    """Whether the judge decided any outcome. With `expect`, that happens only after `expect` held."""
    miss_reason: str = ""

    def add_outcome(self, outcome: str, from_local_model: bool, blame: str | None, reason: str, count: int = 1) -> None:
        self.is_judged |= from_local_model
        if from_local_model or outcome == "unknown":
            self.unknown_count += count
        elif outcome == "met":
            self.met_count += count
        else:
            self.missed_count += count
            self.server_error_count += count * (blame == "server")
            self.miss_reason = self.miss_reason if self.miss_reason and blame == "server" else reason

    @property
    def expect_never_held(self) -> bool:
        """Whether `expect` failed at least once, and held in no conversation."""
        expect_failed = self.goal.expect is not None and self.missed_count > self.server_error_count
        return expect_failed and not self.met_count and not self.is_judged

    @property
    def needs_judge(self) -> bool:
        """Whether the judge decides the outcome of a conversation in which `expect` held."""
        return bool(self.goal.success and self.goal.expect and not self.goal.expect.can_prove_success)


def load_goal_results(session: Session, run: RunRow, suite: Suite) -> list[GoalResult]:
    """The result of each goal that has a conversation in `run`, in the suite's order."""
    results = _create_results(suite)
    keys = (
        ConversationRow.persona,
        ConversationRow.goal_index,
        ConversationRow.outcome,
        ConversationRow.rough,
        ConversationRow.blame,
    )
    query = select(*keys, func.min(ConversationRow.reason), func.count()).where(
        ConversationRow.run_id == run.id, ConversationRow.kind == ConversationKind.SWARM
    )
    for persona, index, outcome, from_local_model, blame, reason, count in session.execute(
        query.group_by(*keys).order_by(*keys)
    ):
        results[persona, index].add_outcome(outcome, from_local_model, blame, reason, count)
    for goal_id, result in results.items():
        if result.needs_judge and result.expect_never_held:
            result.is_judged = _has_judge_verdict(session, run, goal_id)
    return [result for result in results.values() if result.met_count + result.missed_count + result.unknown_count]


def derive_goal_cases(suite: Suite, conversations: Iterable[Conversation]) -> list[GateCase]:
    """The goal cases of a report from 0.1.0, which has none, derived from its `conversations`."""
    results, reasons = _create_results(suite), defaultdict[GoalId, set[str]](set)
    for conversation in conversations:
        if result := results.get(goal_id := (conversation.persona, conversation.goal_index)):
            result.add_outcome(conversation.outcome, conversation.rough, conversation.blame, conversation.reason)
            reasons[goal_id].add(
                conversation.reason if conversation.outcome == "not-met" and conversation.blame != "server" else ""
            )
    for goal_id, result in results.items():
        # A report does not say who decided an outcome. These are 0.1.0's messages for `never` and the bounds.
        suffixes = ("which the goal forbids", "are allowed")
        result.is_judged |= result.needs_judge and any(
            text and not text.endswith(suffixes) for text in reasons[goal_id]
        )
    return list(build_goal_cases(results.values()))


def build_goal_cases(results: Iterable[GoalResult]) -> Iterator[GateCase]:
    for result in results:
        goal, known_count = result.goal, result.met_count + result.missed_count
        message = f"met in {result.met_count:,} of {format_count(known_count + result.unknown_count, 'conversation')}"
        message += f", with {result.unknown_count:,} not known" if result.unknown_count else ""
        definition = goal.model_dump(mode="json", exclude_defaults=True, exclude={"required"})
        yield GateCase(
            group="goal",
            key=compute_fingerprint(result.persona, format_json(definition, sort_keys=True, ascii_only=True)),
            name=f"{result.persona}: {goal.want}",
            status=_get_status(result),
            message=f"{message}; {result.miss_reason}" if result.miss_reason else message,
            interval=Rate(count=result.met_count, of=known_count).interval,
        )


def _get_status(result: GoalResult) -> CaseStatus:
    """As with a floor, a goal is decided only if the unknown outcomes could not change the answer."""
    if not result.missed_count and not result.unknown_count:
        return "passed"
    if result.goal.required:
        return "failed" if result.missed_count else "undecided"
    if result.goal.required is None and result.expect_never_held:
        return "undecided" if result.unknown_count else "failed"
    return "noted"


def _create_results(suite: Suite) -> dict[GoalId, GoalResult]:
    return {
        (persona.name, index): GoalResult(persona.name, goal)
        for persona in suite.personas
        for index, goal in enumerate(persona.goals)
    }


def _has_judge_verdict(session: Session, run: RunRow, goal_id: GoalId) -> bool:
    query = select(ConversationRow).filter_by(
        run_id=run.id, kind=ConversationKind.SWARM, persona=goal_id[0], goal_index=goal_id[1]
    )
    traces = (load_events(session, row) for row in session.scalars(query).all())
    return any(verdict.by == "judge" for events in traces for verdict in filter_events(VerdictEvent, events))
