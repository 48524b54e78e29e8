"""Detects a model that calls another tool than the appropriate one."""

from collections.abc import Iterator

from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Confidence, Detection
from hubbub.schemas.suite.matchers import is_matching_call
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex


def detect_rival_tool_preferred(conversation: ConversationIndex) -> Iterator[Detection]:
    if not (step := next((step for step in conversation.steps if step.result.status == "rival"), None)):
        return
    tool, confidence = _find_skipped_tool(conversation)
    is_server_ignored = (
        conversation.offered_tools and not conversation.called_tools and conversation.outcome == "not-met"
    )
    if not tool and not (
        is_server_ignored
        and conversation.verdict
        and not conversation.verdict.missing
        and all(hypothesis.kind != "missing-capability" for hypothesis in conversation.verdict.hypotheses)
        and not conversation.verdict.rough
    ):
        return
    skipped_name = tool or "the server's tools"
    yield conversation.build_detection(
        "rival-tool-preferred",
        step.event_seqs,
        tool=tool,
        key=step.result.name,
        title=f"Models use the client's own {step.result.name} instead of {skipped_name}",
        detail=f"{_format_goal_prefix(conversation)}the model called {step.result.name}, "
        f"which is built into the client, and not {skipped_name}.",
        fix=f"Say in the first sentence of the description which data only {tool or 'your server'} has, in the words "
        "that users use for it.",
        blame="client",
        confidence=confidence,
        is_sporadic=conversation.outcome != "not-met",
    )


def detect_other_server_preferred(conversation: ConversationIndex) -> Iterator[Detection]:
    if not (step := _find_unexpected_other_call(conversation)):
        return
    tool, confidence = _find_skipped_tool(conversation)
    if tool:
        chosen = step.result.other_tool
        yield conversation.build_detection(
            "rival-tool-preferred",
            step.event_seqs,
            tool=tool,
            key=chosen,
            title=f"Models use another server's {chosen} instead of {tool}",
            detail=f"{_format_goal_prefix(conversation)}the model called {chosen}, and never {tool}.",
            fix=f"Say in the name and the first sentence of {tool} which product and data it covers.",
            confidence=confidence,
            is_sporadic=conversation.outcome != "not-met",
        )


def _find_unexpected_other_call(conversation: ConversationIndex) -> AssistantStep | None:
    steps = (step for step in conversation.steps if step.result.other_tool)
    return next((step for step in steps if step.result.other_tool not in conversation.expected_tools), None)


def detect_wrong_tool(conversation: ConversationIndex) -> Iterator[Detection]:
    yield from _detect_substituted_tool(conversation)
    yield from _detect_forbidden_call(conversation)
    yield from _detect_unknown_tool_call(conversation)


def _find_skipped_tool(conversation: ConversationIndex) -> tuple[str | None, Confidence]:
    """An offered tool that should have been called and was not. The suite's expectation takes precedence over the
    judge.
    """
    uncalled_tools = (
        conversation.offered_tools - conversation.called_tools
        if conversation.verdict and (conversation.expected_tools or conversation.verdict.better_tool)
        else ()
    )
    if conversation.expected_tools:
        return next((tool for tool in conversation.expected_tools if tool in uncalled_tools), None), "observed"
    remark = conversation.verdict.better_tool if conversation.verdict and not conversation.verdict.rough else None
    is_overruled = conversation.verdict and (conversation.verdict.by, conversation.verdict.outcome) == ("expect", "met")
    return remark.tool if remark and remark.tool in uncalled_tools and not is_overruled else None, "judged"


def _detect_substituted_tool(conversation: ConversationIndex) -> Iterator[Detection]:
    tool, confidence = _find_skipped_tool(conversation)
    if not tool or _find_unexpected_other_call(conversation):
        return
    if any(step.result.status in ("rival", "declined") for step in conversation.steps):
        return
    others = [
        step for step in conversation.steps if step.result.tool and step.result.tool not in conversation.expected_tools
    ]
    # A failed call may have been a correct first step that blocked the model's next one.
    if not others or not (others[-1].succeeded or others[-1].result.status == "blocked"):
        return
    remark = conversation.verdict.better_tool if conversation.verdict and confidence == "judged" else None
    step = next((step for step in others if remark and _is_step_cited(step, remark.evidence)), others[-1])
    chosen = str(step.result.tool)
    yield conversation.build_detection(
        "wrong-tool",
        step.event_seqs,
        tool=tool,
        key=chosen,
        title=f"Models call {chosen} where {tool} fits",
        detail=f"{_format_goal_prefix(conversation)}the model called {chosen} and never {tool}.",
        fix=f"Say in each description when to use {tool} and when {chosen}. `hubbub fix` tries new wording.",
        text=remark.text if remark else "",
        confidence=confidence,
        is_sporadic=conversation.outcome != "not-met",
    )


def _detect_forbidden_call(conversation: ConversationIndex) -> Iterator[Detection]:
    if not (expect := conversation.failed_expectation):
        return
    for step in conversation.steps:
        tool = step.result.tool
        if tool and (
            expect.calls == [] or any(is_matching_call(tool, step.arguments, match) for match in expect.never)
        ):
            yield conversation.build_detection(
                "wrong-tool",
                step.event_seqs,
                tool=tool,
                key=f"unwanted for {conversation.started.goal}",
                goal=conversation.started.goal or "",
                title=f"Models call {tool} when they should not",
                detail=f"{_format_goal_prefix(conversation)}the model called {tool} with "
                f"{format_excerpt(step.raw_arguments)}, which the suite forbids.",
                fix=f"Say in the description of {tool} when it must not be used.",
            )
            return


def _detect_unknown_tool_call(conversation: ConversationIndex) -> Iterator[Detection]:
    for step in conversation.steps:
        if step.result.status == "unknown-tool":
            name = format_excerpt(step.result.name, 80)
            yield conversation.build_detection(
                "wrong-tool",
                step.event_seqs,
                key=name,
                title=f"Models call {name}, which is not available",
                detail=f"{_format_goal_prefix(conversation)}the model called {name}. The client has no such tool.",
                fix="Look for this name in your descriptions, instructions and results. Clients rename tools, so "
                "describe a tool there and do not only name it.",
                loss_scope="call",
                is_sporadic=True,
            )


def _is_step_cited(step: AssistantStep, evidence: list[int]) -> bool:
    return not {*step.event_seqs, step.result.seq}.isdisjoint(evidence)


def _format_goal_prefix(conversation: ConversationIndex) -> str:
    return (
        f"For “{format_excerpt(conversation.started.goal)}”, "
        if conversation.started.goal and not conversation.has_human
        else "In a chat, "
    )
