"""Derives a prompt check from a conversation. The calls of a failed conversation are never used as the expectation."""

from collections.abc import Sequence
from typing import Any

from hubbub.core.errors import ConflictError
from hubbub.core.json_values import as_dict
from hubbub.db.tables.conversations import ConversationRow
from hubbub.schemas.events import (
    ConversationKind,
    ToolCallEvent,
    ToolResultEvent,
    TraceEvent,
    UserMessageEvent,
    VerdictEvent,
)
from hubbub.schemas.findings import Finding
from hubbub.schemas.suite.checks import CallMatch, PromptCheck
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import filter_events

MAX_PROMPT_CHARS = 10_000


class ExpectedCallsRequiredError(ConflictError):
    """The expected calls cannot be derived, so the user must specify them."""

    code = "calls-needed"


class PromptCheckBuilder:
    def __init__(self, row: ConversationRow, events: Sequence[TraceEvent], suite: Suite) -> None:
        self._row, self._events, self._suite = row, events, suite
        self._successful_calls = [
            call for call in filter_events(ToolCallEvent, events) if call.origin == "model" and call.status == "ok"
        ]
        if not filter_events(UserMessageEvent, events):
            raise ConflictError(f"trace {row.id} has no user messages to use as a prompt; pin one of its findings")

    def build_prompt(self, calls: list[CallMatch] | None, finding: Finding | None = None) -> PromptCheck:
        """Build the check. If `calls` is None, derive them from `finding`, the suite or a successful conversation."""
        if finding and calls is None and (prompt_check := self._build_prompt_from_finding(finding)):
            return prompt_check
        results = filter_events(ToolResultEvent, self._events)
        turn = self._find_cited_turn(finding) if finding else results[0].turn if results else 1
        if calls is not None:
            return PromptCheck(say=self._join_user_messages(turn), calls=calls)
        if self._row.kind == ConversationKind.PROMPT:
            return self._suite.prompts[self._row.goal_index]
        if finding or not self._is_successful():
            return self._build_corrected_prompt()
        prompt_text = self._join_user_messages(turn := self._successful_calls[0].turn if self._successful_calls else 1)
        return PromptCheck(
            say=prompt_text,
            calls=[_build_call_match(call, prompt_text) for call in self._successful_calls if call.turn == turn],
        )

    def _build_prompt_from_finding(self, finding: Finding) -> PromptCheck | None:
        if finding.kind == "ambiguous-tools":
            tool = self._find_better_tool() or finding.tool
        else:
            # With a goal, a wrong-tool finding names the tool that must not be called.
            is_expected = finding.kind in ("wrong-tool", "rival-tool-preferred")
            tool = finding.tool if is_expected and not finding.goal else None
        if tool is None:
            return None
        return PromptCheck(say=self._join_user_messages(self._find_cited_turn(finding)), calls=[CallMatch(tool=tool)])

    def _find_better_tool(self) -> str | None:
        """The tool that the assistant should have called, according to the judge."""
        for verdict in filter_events(VerdictEvent, self._events):
            if verdict.better_tool and not verdict.rough:
                return verdict.better_tool.tool
            for hypothesis in verdict.hypotheses:
                if hypothesis.kind == "ambiguous-tools" and not hypothesis.rejection:
                    return hypothesis.other_tool
        return None

    def _is_successful(self) -> bool:
        row = self._row
        is_satisfied = row.outcome == "met" or (row.outcome == "unknown" and (row.lowest_rating or 5) > 2)
        return (
            is_satisfied
            and not row.blame
            and bool(self._successful_calls or not filter_events(ToolResultEvent, self._events))
        )

    def _build_corrected_prompt(self) -> PromptCheck:
        prompt_text = self._join_user_messages(self._events[-1].turn)
        persona = next((candidate for candidate in self._suite.personas if candidate.name == self._row.persona), None)
        expect = (
            persona.goals[self._row.goal_index].expect if persona and self._row.kind == ConversationKind.SWARM else None
        )
        if expect and expect.calls is not None:
            return PromptCheck(say=prompt_text, calls=expect.calls)
        if tool := self._find_better_tool():
            return PromptCheck(say=prompt_text, calls=[CallMatch(tool=tool)])
        raise ExpectedCallsRequiredError("this conversation failed and does not show which calls were right; name them")

    def _find_cited_turn(self, finding: Finding) -> int:
        cited_events = {
            seq for evidence in finding.evidence if evidence.conversation == self._row.id for seq in evidence.events
        }
        return next((event.turn for event in self._events if event.seq in cited_events and event.turn), 1)

    def _join_user_messages(self, turn: int) -> str:
        """Join the user's messages up to `turn`, since a message may depend on earlier ones."""
        text = "\n".join(
            message.text for message in filter_events(UserMessageEvent, self._events) if message.turn <= turn
        ).strip()
        if not 0 < len(text) <= MAX_PROMPT_CHARS:
            raise ConflictError(f"a prompt has 1 to {MAX_PROMPT_CHARS:,} characters, and the user wrote {len(text):,}")
        return text


def _build_call_match(call: ToolCallEvent, prompt_text: str) -> CallMatch:
    """Keep only the arguments that appear in `prompt_text`, since a correct model may choose the others differently."""
    arguments = as_dict(call.arguments)
    return CallMatch(
        tool=call.tool,
        arguments={key: value for key, value in arguments.items() if _is_mentioned_in(value, prompt_text)},
    )


def _is_mentioned_in(value: Any, prompt_text: str) -> bool:
    return type(value) in (str, int, float) and str(value) in (
        word.strip(".,;:!?'\"()") for word in prompt_text.split()
    )
