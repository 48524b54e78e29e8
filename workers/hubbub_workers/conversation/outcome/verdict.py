"""Decides whether a goal was met, which is separate from how the conversation ended."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from hubbub.schemas.events import EndedEvent, NoteEvent, ToolResultEvent, TraceEvent, VerdictEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.persona import Goal
from hubbub.schemas.trace import filter_events
from hubbub_workers.conversation.outcome.expectations import evaluate_expectations, evaluate_forbidden_calls
from hubbub_workers.conversation.outcome.judge import judge_conversation
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.llm.errors import ModelError


async def decide_verdict(
    judge: RoleModelClient, goal: Goal, user_description: str, events: Sequence[TraceEvent], ended: EndedEvent
) -> VerdictEvent:
    """Apply the goal's expectations, and call the judge for the diagnosis and for what they cannot decide."""
    forbidden = goal.expect and evaluate_forbidden_calls(goal.expect, events)
    if ended.ending in ("error", "blocked"):
        return forbidden or build_ending_verdict(ended)
    request_judgement = partial(judge_conversation, judge, events, goal, user_description)
    if forbidden:
        return await _add_diagnosis(judge, forbidden, request_judgement)
    expected = evaluate_expectations(goal.expect, events) if goal.expect else None
    is_partial = goal.success and goal.expect and not goal.expect.can_prove_success
    if expected is None or (is_partial and expected.outcome == "met"):
        verdict = await request_judgement()
    else:
        verdict = await _add_diagnosis(judge, expected, request_judgement)
    if verdict.outcome == "not-met" and (failure := _find_other_server_failure(goal, events)):
        reason = f"{failure.other_tool} failed, which is not the tested server's fault: {failure.text[:200]}"
        return VerdictEvent(
            outcome="unknown", by=verdict.by, reason=reason, evidence=[failure.seq], hypotheses=verdict.hypotheses
        )
    if _has_given_up_on_missing_feature(verdict, ended):
        return replace(verdict, outcome="not-met", reason=f"The user gave up on a missing feature. {verdict.reason}")
    return verdict


def _has_given_up_on_missing_feature(verdict: VerdictEvent, ended: EndedEvent) -> bool:
    """A judge may count an honest "I cannot do that" as success. An `expect` that decided the outcome stands."""
    is_missing = any(each.kind == "missing-capability" and not each.rejection for each in verdict.hypotheses)
    return is_missing and (ended.ending, verdict.by, verdict.outcome) == ("gave-up", "judge", "met")


def _find_other_server_failure(goal: Goal, events: Sequence[TraceEvent]) -> ToolResultEvent | None:
    """Return the last result of another server's tool, if that was a fault, or an error of a tool that `goal` needs."""
    expected_tools = {match.tool for match in (goal.expect and goal.expect.calls) or ()}
    last_results = {
        result.other_tool: result for result in filter_events(ToolResultEvent, events) if result.other_status
    }
    for tool, result in last_results.items():
        if result.other_status == "fault" or (result.other_status != "ok" and tool in expected_tools):
            return result
    return None


async def _add_diagnosis(
    judge: RoleModelClient, expectation_verdict: VerdictEvent, request_judgement: Callable[[], Awaitable[VerdictEvent]]
) -> VerdictEvent:
    """The expectations have decided the outcome. The judge adds only remarks and hypotheses."""
    if judge.is_local:
        return expectation_verdict
    try:
        judge_verdict = await request_judgement()
    except ModelError as error:
        judge.trace.add_event(NoteEvent(topic=NoteTopic.JUDGE_FAILED, text=f"The judge's model call failed: {error}"))
        return expectation_verdict
    except BaseException:
        # A cancellation ends the conversation, but the outcome is already decided.
        judge.trace.add_event(expectation_verdict)
        raise
    return replace(
        expectation_verdict,
        unsupported=judge_verdict.unsupported,
        hypotheses=judge_verdict.hypotheses,
        better_tool=judge_verdict.better_tool,
    )


def build_ending_verdict(ended: EndedEvent) -> VerdictEvent:
    """A server fault means that the goal was not met. Any other early ending leaves the outcome unknown."""
    outcome = "not-met" if ended.blame == "server" else "unknown"
    return VerdictEvent(outcome=outcome, by="ending", reason=ended.detail.partition("\n")[0])  # type: ignore[arg-type]
