"""Verifies the judge's hypotheses against the trace: the citations, the tools, the argument and the quote."""

import re

from pydantic import BaseModel

from hubbub.core.text import format_excerpt
from hubbub.schemas.diagnoses import HypothesisKind, JudgeHypothesis
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.matchers import find_returned_text
from hubbub_workers.conversation.outcome.server_context import ServerContext
from hubbub_workers.conversation.outcome.transcript import JudgeTranscript

_MAX_CITATIONS = 6
_MIN_QUOTE_CHARS = 4
_MAX_QUOTE_CHARS = 200
_UNCALLED_TOOL_KINDS = ("missing-identifier", "misleading-description", "ambiguous-tools")
"""These faults can prevent the call to their tool."""


class ProposedHypothesis(BaseModel):
    detail: str
    entries: list[int]
    kind: HypothesisKind
    tool: str
    argument: str
    other_tool: str
    title: str
    fix: str
    quote: str
    harmed_user: bool


def verify_hypothesis(
    proposed: ProposedHypothesis, transcript: JudgeTranscript, server: ServerContext
) -> JudgeHypothesis:
    """Convert `proposed`. The result has a `rejection` if the trace contradicts it."""
    cited = [event for number in dict.fromkeys(proposed.entries) if (event := transcript.get_entry(number))]
    cited = [transcript.get_call(event) or event for event in cited[:_MAX_CITATIONS]]
    tool, other_tool = server.resolve_tool_name(proposed.tool), server.resolve_tool_name(proposed.other_tool)
    argument = re.split(r"[.,\s\[/]", proposed.argument.strip("` "))[0]
    if proposed.kind == "missing-identifier" and argument in (
        server.get_argument_names(other_tool) - server.get_argument_names(tool)
    ):
        tool, other_tool = other_tool, tool
    if proposed.kind == "missing-capability":
        tool = other_tool = None
    hypothesis = JudgeHypothesis(
        kind=proposed.kind,
        tool=tool,
        # Judges also put a result's field here, which does not invalidate a hypothesis about the result.
        argument=argument if argument in server.get_argument_names(tool) else "",
        other_tool=other_tool if other_tool != tool else None,
        title=format_excerpt(proposed.title, 160),
        detail=format_excerpt(proposed.detail, 600),
        fix=format_excerpt(proposed.fix, 600),
        evidence=[event.seq for event in cited],
        has_harmed_user=proposed.harmed_user,
    )
    quote = proposed.quote.strip()
    if _MIN_QUOTE_CHARS <= len(quote) <= _MAX_QUOTE_CHARS and any(
        isinstance(event, ToolCallEvent) and event.tool == tool and find_returned_text(event, [quote])
        for event in cited
    ):
        hypothesis.quote = quote
    hypothesis.rejection = _find_rejection(hypothesis, proposed, transcript, server)
    return hypothesis


def _find_rejection(
    hypothesis: JudgeHypothesis, proposed: ProposedHypothesis, transcript: JudgeTranscript, server: ServerContext
) -> str | None:
    if not hypothesis.evidence:
        return "it cites no entry of the transcript"
    if not (hypothesis.title and hypothesis.fix):
        return "it has no title or no fix"
    if hypothesis.kind == "missing-capability":
        return None if server.is_tool_list_complete else "the judge did not receive the whole tool list"
    if hypothesis.tool is None:
        return f"the server has no tool {format_excerpt(proposed.tool, 80)!r}"
    if hypothesis.kind == "ambiguous-tools" and hypothesis.other_tool is None:
        return f"the server has no second tool {format_excerpt(proposed.other_tool, 80)!r}"
    if hypothesis.kind in ("argument-ignored", "undocumented-format") and not hypothesis.argument:
        return f"{hypothesis.tool} has no argument {format_excerpt(proposed.argument, 80)!r}"
    if hypothesis.kind not in _UNCALLED_TOOL_KINDS and hypothesis.tool not in transcript.called_tools:
        return f"{hypothesis.tool} was not called"
    return None
