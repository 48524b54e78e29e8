"""Asks the judge once to review a run's unconfirmed causes together. Code validates each decision."""

from dataclasses import replace
from itertools import chain
from typing import Literal

from pydantic import BaseModel, Field

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.text import format_excerpt
from hubbub.findings.cause_groups import CauseGroup
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.diagnoses import CauseReview
from hubbub.schemas.events import AssistantMessageEvent, ToolCallEvent, TraceEvent
from hubbub.schemas.trace import filter_events, get_result_text
from hubbub_workers.context import RunEnvironment
from hubbub_workers.conversation.outcome.judge import describe_user
from hubbub_workers.conversation.outcome.server_context import format_tool_definition
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.jobs.call_samples import CallSamples, format_call_samples
from hubbub_workers.jobs.conclude.diagnosis.cases import CaseExample, DiagnosisCase
from hubbub_workers.prompts import render_prompt

_MAX_ESTABLISHED = 30
_MAX_DEFINITION_CHARS = 60_000
_MAX_SAMPLE_CHARS = 12_000
_MAX_RESULT_CHARS = 1500
_MAX_CITED_EVENTS = 4
_TOKENS_PER_REVIEW = 300


class ProposedReview(BaseModel):
    id: int
    reason: str
    same_as: int
    status: Literal["unsupported", "minor", "supported"]
    offered_by: str
    title: str
    fix: str


class ReviewResponse(BaseModel):
    reviews: list[ProposedReview] = Field(min_length=0)


async def review_cases(
    judge: RoleModelClient,
    environment: RunEnvironment,
    check_result: CheckResult,
    cases: list[DiagnosisCase],
    established: list[CauseGroup],
    samples: CallSamples,
) -> list[CauseReview]:
    """Return a review for each of `cases` that the judge answered validly. Raises ModelError."""
    established = established[:_MAX_ESTABLISHED]
    groups = dict(enumerate([*(case.group for case in cases), *established], 1))
    findings = {
        "suspected": [{"id": index, **_describe_case(environment, case)} for index, case in enumerate(cases, 1)],
        "established": [
            {"id": index, **_describe_group(group)} for index, group in enumerate(established, len(cases) + 1)
        ],
    }
    involved_tools = {tool for case in cases for tool in case.group.tools}
    tools = sorted(check_result.tools, key=lambda tool: tool["name"] not in involved_tools)
    definitions = "\n".join(map(format_tool_definition, tools))[:_MAX_DEFINITION_CHARS]
    instructions = format_json(format_excerpt(check_result.instructions or "", 4000))
    cited_tools = _collect_cited_tools(cases)
    uncited_tools = [tool for tool in tools if tool["name"] not in cited_tools]
    sample_lines = format_call_samples(samples, uncited_tools, _MAX_SAMPLE_CHARS) or "(none)"
    user_prompt = (
        f"Instructions: {instructions}\n\nTools:\n{definitions}\n\nSample calls:\n{sample_lines}\n\n"
        f"{format_json(findings, compact=True)}"
    )
    response = await judge.request_structured(
        render_prompt("cause_review"),
        environment.mask(user_prompt),
        ReviewResponse,
        max_tokens=_TOKENS_PER_REVIEW * (len(cases) + 1),
    )
    proposals = {proposal.id: proposal for proposal in response.reviews if 1 <= proposal.id <= len(cases)}
    reviews = (_validate_review(index, proposals, groups, set(check_result.tools_by_name)) for index in proposals)
    return list(chain.from_iterable(reviews))


def _collect_cited_tools(cases: list[DiagnosisCase]) -> set[str]:
    """The tools that have a successful call among the cited events of `cases`."""
    return {
        call.tool
        for case in cases
        for example in case.examples
        for call in filter_events(ToolCallEvent, example.events)
        if call.seq in example.detection.events and call.status == "ok"
    }


def _validate_review(
    index: int, proposals: dict[int, ProposedReview], groups: dict[int, CauseGroup], tool_names: set[str]
) -> list[CauseReview]:
    """The judge may merge a detector's result into an accepted cause, but can neither reject nor reword it."""
    proposal, group, root_index = proposals[index], groups[index], _find_root(index, proposals, groups)
    review = CauseReview(
        fingerprint=group.fingerprint,
        status=proposal.status,
        reason=format_excerpt(proposal.reason, 400),
        title=format_excerpt(proposal.title, 160),
        fix=format_excerpt(proposal.fix, 600),
    )
    if root_index != index:
        root = groups[root_index]
        is_accepted = not root.is_judged or (root_index in proposals and proposals[root_index].status == "supported")
        if group.is_judged or (is_accepted and not group.tools.isdisjoint(root.tools)):
            return [replace(review, status="duplicate", duplicate_of=root.fingerprint, title="", fix="")]
    if not group.is_judged:
        return []
    if group.example.kind == "missing-capability" and (tool := proposal.offered_by.strip()) in tool_names:
        operation = group.example.judge_hypothesis.title if group.example.judge_hypothesis else ""
        description_review = replace(
            review,
            fingerprint=replace(group.example, kind="misleading-description", tool=tool).fingerprint,
            status="minor" if review.status == "minor" else "supported",
            title=f"The description of {tool} hides that it offers: {operation}",
            fix=f"State in the description of {tool} that it does this, and with which arguments.",
        )
        return [replace(review, offered_by=tool), description_review]
    return [review]


def _find_root(index: int, proposals: dict[int, ProposedReview], groups: dict[int, CauseGroup]) -> int:
    """Follow `same_as` from `index`. In a cycle, the group with precedence is the root."""
    path = [index]
    while (proposal := proposals.get(path[-1])) and proposal.same_as in groups:
        if proposal.same_as in path:
            return min(path[path.index(proposal.same_as) :], key=lambda each: groups[each].get_precedence())
        path.append(proposal.same_as)
    return path[-1]


def _describe_group(group: CauseGroup) -> Json:
    example = group.example
    return {"kind": example.kind, "tools": sorted(group.tools), "title": example.title, "fix": example.fix}


def _describe_case(environment: RunEnvironment, case: DiagnosisCase) -> Json:
    return {
        **_describe_group(case.group),
        "conversations": case.group.conversation_count,
        "different_goals": case.goal_count,
        "examples": [_describe_example(environment, example) for example in case.examples],
        "related_experiments": [f"{each.result.status}: {each.result.detail}" for each in case.experiments[-3:]],
    }


def _describe_example(environment: RunEnvironment, example: CaseExample) -> Json:
    persona = environment.personas.get(example.persona or "")
    cited = (_describe_event(event) for event in example.events if event.seq in example.detection.events)
    return {
        "user": format_excerpt(describe_user(environment.suite, persona), 600),
        "goal": format_excerpt(example.goal, 400),
        "observation": example.detection.detail,
        "cited": list(filter(None, cited))[:_MAX_CITED_EVENTS],
    }


def _describe_event(event: TraceEvent) -> Json | None:
    if isinstance(event, ToolCallEvent):
        result = get_result_text(event) or event.result
        return {
            "tool": event.tool,
            "arguments": format_excerpt(event.arguments, _MAX_RESULT_CHARS),
            "result" if event.status == "ok" else "error": format_excerpt(result, _MAX_RESULT_CHARS),
        }
    if isinstance(event, AssistantMessageEvent) and event.text:
        return {"assistant": format_excerpt(event.text, 400)}
    return None
