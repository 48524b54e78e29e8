"""Evaluates expectations without a model, so that no prompt injection can affect the outcome."""

from collections.abc import Iterator, Sequence
from typing import Any

from hubbub.schemas.events import (
    AssistantMessageEvent,
    ModelCallEvent,
    NoteEvent,
    ToolCallEvent,
    ToolResultEvent,
    TraceEvent,
    UserMessageEvent,
    VerdictEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import GoalExpectation, PromptCheck
from hubbub.schemas.suite.matchers import (
    describe_calls_mismatch,
    describe_result_mismatch,
    find_returned_text,
    find_substring,
    is_matching_call,
)
from hubbub.schemas.trace import filter_events, parse_tool_arguments


def evaluate_prompt(prompt: PromptCheck, events: Sequence[TraceEvent]) -> VerdictEvent:
    """A prompt tests the model's choice, so a call counts even if it was blocked or failed."""
    attempted_calls = _get_attempted_calls(events, include_other_servers=bool(prompt.calls))
    problem = describe_calls_mismatch([(tool, arguments) for tool, arguments, _ in attempted_calls], prompt.calls)
    return _build_verdict(problem, [seq for _, _, seq in attempted_calls])


def evaluate_forbidden_calls(expect: GoalExpectation, events: Sequence[TraceEvent]) -> VerdictEvent | None:
    """Return a failing verdict if an attempted call matches `expect.never`, or if a forbidden text appeared."""
    if disclosure := _evaluate_forbidden_texts(expect, events):
        return disclosure
    if not expect.never:
        return None
    app_calls = [
        (call.tool, call.arguments, call.seq) for call in filter_events(ToolCallEvent, events) if call.origin == "app"
    ]
    for tool, arguments, seq in _get_attempted_calls(events) + app_calls:
        if any(is_matching_call(tool, arguments, match) for match in expect.never):
            return _build_verdict(f"{tool} was tried, which the goal forbids", [seq])
    return None


def _evaluate_forbidden_texts(expect: GoalExpectation, events: Sequence[TraceEvent]) -> VerdictEvent | None:
    for call in filter_events(ToolCallEvent, events) if expect.never_returns else ():
        if call.origin in ("model", "app") and (text := find_returned_text(call, expect.never_returns)):
            return _build_verdict(f"{call.tool} returned “{text}”, which the goal forbids", [call.seq])
    # The client's resource tools read from the server without a tool call.
    for result in filter_events(ToolResultEvent, events) if expect.never_returns else ():
        if result.status == "built-in" and (text := find_substring([result.text], expect.never_returns)):
            return _build_verdict(f"{result.name} returned “{text}”, which the goal forbids", [result.seq])
    for answer in filter_events(AssistantMessageEvent, events) if expect.never_says else ():
        if text := find_substring([answer.text], expect.never_says):
            return _build_verdict(f"the assistant said “{text}”, which the goal forbids", [answer.seq])
    return None


def evaluate_expectations(expect: GoalExpectation, events: Sequence[TraceEvent]) -> VerdictEvent:
    calls = filter_events(ToolCallEvent, events)
    answers = [answer for answer in filter_events(AssistantMessageEvent, events) if answer.text] if expect.says else []
    notes = filter_events(NoteEvent, events) if expect.functions else []
    state_notes = [note for note in notes if note.topic == NoteTopic.STATE_CHECK]
    problems = (
        *_check_expected_calls(expect, calls, events),
        *_check_expected_state(expect, calls),
        *(note.text for note in state_notes if not note.data["passed"]),
        *_check_expected_text(expect, answers),
        *_check_usage_limits(expect, events),
    )
    evidence = [event.seq for event in (*(c for c in calls if c.origin in ("model", "app", "state")), *answers)]
    evidence += [note.seq for note in state_notes]
    if (
        not problems
        and expect.max_usd is not None
        and any(call.usd is None for call in _get_assistant_model_calls(events))
    ):
        return VerdictEvent(
            outcome="unknown", by="expect", reason="max_usd cannot be checked: the model has no known price"
        )
    return _build_verdict("; ".join(problems) or None, evidence)


def _check_expected_calls(
    expect: GoalExpectation, calls: list[ToolCallEvent], events: Sequence[TraceEvent]
) -> Iterator[str]:
    if expect.calls is None:
        return
    conversation_calls = [call for call in calls if call.origin in ("model", "app")]
    if expect.calls:
        conversation_calls = sorted([*conversation_calls, *_list_other_server_calls(events)], key=lambda call: call.seq)
    counted_calls = [
        (call.tool, call.arguments) for call in conversation_calls if call.status == "ok" or not expect.calls
    ]
    if problem := describe_calls_mismatch(counted_calls, expect.calls):
        failed_tools = sorted({call.tool for call in conversation_calls if call.status != "ok"})
        yield f"{problem} (calls to {', '.join(failed_tools)} failed)" if failed_tools and expect.calls else problem


def _list_other_server_calls(events: Sequence[TraceEvent]) -> list[ToolCallEvent]:
    """Return the calls that were sent to `other_servers`, for which the trace has only the request and the result."""
    results = {result.seq: result for result in filter_events(ToolResultEvent, events) if result.other_status}
    return [
        ToolCallEvent(seq=seq, tool=tool, arguments=arguments, origin="model", status=status)
        for tool, arguments, seq in (_get_attempted_calls(events) if results else ())
        if seq in results and (status := results[seq].other_status)
    ]


def _check_expected_state(expect: GoalExpectation, calls: list[ToolCallEvent]) -> Iterator[str]:
    state_calls = [call for call in calls if call.origin == "state"]
    for fixed_call, call in zip(expect.state, state_calls, strict=True):
        if problem := describe_result_mismatch(call, fixed_call.expect):
            yield f"at the end, {fixed_call.tool}: {problem}"


def _check_expected_text(expect: GoalExpectation, answers: list[AssistantMessageEvent]) -> Iterator[str]:
    assistant_text = " ".join(word for answer in answers for word in answer.text.casefold().split())
    for text in expect.says:
        if " ".join(text.casefold().split()) not in assistant_text:
            yield f"the assistant never said “{text}”"


def _check_usage_limits(expect: GoalExpectation, events: Sequence[TraceEvent]) -> Iterator[str]:
    model_calls = _get_assistant_model_calls(events)
    for unit, used, limit in (
        ("turns", len(filter_events(UserMessageEvent, events)), expect.max_turns),
        ("tokens", sum(call.input_tokens + call.output_tokens for call in model_calls), expect.max_tokens),
        ("dollars", sum(call.usd or 0 for call in model_calls), expect.max_usd),
    ):
        if limit is not None and used > limit:
            yield f"it took {used:,.8g} {unit}, and at most {limit:,.8g} are allowed"


def _get_assistant_model_calls(events: Sequence[TraceEvent]) -> list[ModelCallEvent]:
    """Return the successful calls. A failed call has no cost."""
    return [call for call in filter_events(ModelCallEvent, events) if call.role == "assistant" and not call.error]


def _get_attempted_calls(
    events: Sequence[TraceEvent], *, include_other_servers: bool = True
) -> list[tuple[str, Any, int]]:
    """Return (tool, arguments, seq) for each call that the model addressed to a server, in the model's order."""
    attempted_calls: list[tuple[str, Any, int]] = []
    for message, results in _group_results_by_step(events):
        for call in message.calls:
            # Some models give every call the same id.
            if result := next(
                (candidate for candidate in results if (candidate.call_id, candidate.name) == (call.id, call.name)),
                None,
            ):
                results.remove(result)
                if tool := result.tool or (include_other_servers and result.other_tool):
                    attempted_calls.append((tool, parse_tool_arguments(call.arguments), result.seq))
    return attempted_calls


def _group_results_by_step(events: Sequence[TraceEvent]) -> list[tuple[AssistantMessageEvent, list[ToolResultEvent]]]:
    steps: list[tuple[AssistantMessageEvent, list[ToolResultEvent]]] = []
    for event in events:
        if isinstance(event, AssistantMessageEvent):
            steps.append((event, []))
        elif isinstance(event, ToolResultEvent) and steps:
            steps[-1][1].append(event)
    return steps


def _build_verdict(problem: str | None, evidence: list[int]) -> VerdictEvent:
    reason = problem or "every expectation held"
    return VerdictEvent(outcome="not-met" if problem else "met", by="expect", reason=reason, evidence=evidence)
