"""Indexes a conversation's trace by the assistant's steps."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.schemas.conversations import COMPLETED_ENDINGS
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import (
    ApprovalEvent,
    AssistantMessageEvent,
    ConversationKind,
    EndedEvent,
    ModelCallEvent,
    StartedEvent,
    ToolCallEvent,
    ToolResultEvent,
    ToolsListedEvent,
    ToolsOfferedEvent,
    TraceEvent,
    VerdictEvent,
)
from hubbub.schemas.suite.checks import GoalExpectation
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import index_tools_by_name
from hubbub_workers.emulation.arguments import parse_tool_arguments


@dataclass(eq=False)
class AssistantStep:
    """One tool call that the model requested, and its result."""

    assistant_message: AssistantMessageEvent
    raw_arguments: str
    result: ToolResultEvent
    call: ToolCallEvent | None
    is_edited: bool
    """The user changed its arguments."""

    @cached_property
    def arguments(self) -> Json | None:
        try:
            return parse_tool_arguments(self.raw_arguments)
        except ValueError:
            return None

    @property
    def succeeded(self) -> bool:
        return self.call is not None and self.call.status == "ok"

    @property
    def event_seqs(self) -> list[int]:
        return [self.assistant_message.seq, (self.call or self.result).seq]


class ConversationIndex:
    def __init__(
        self, events: Sequence[TraceEvent], started: StartedEvent, suite: Suite, protocol_detections: list[Detection]
    ) -> None:
        self.events, self.started, self.suite, self.protocol_detections = events, started, suite, protocol_detections
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        for event in events:
            self._by_type[type(event)].append(event)
        self.verdict = next(reversed(self.get_events(VerdictEvent)), None)
        self.excluded_turns = {
            result.turn
            for result in self.get_events(ToolResultEvent)
            if result.status == "blocked" or result.other_status == "fault"
        }
        """Turns in which the write guard blocked a call, or a provider or another server failed."""
        self.excluded_turns |= {
            call.turn
            for call in self.get_events(ModelCallEvent)
            if call.error and call.role != "judge" and self.has_human
        }
        self.steps = [
            step
            for step in self._build_steps()
            if self.has_failed_expectations or step.result.turn not in self.excluded_turns
        ]

    def get_events[E: TraceEvent](self, event_type: type[E]) -> list[E]:
        return self._by_type[event_type]

    @property
    def has_human(self) -> bool:
        return self.started.kind in ConversationKind.HUMAN_KINDS

    @property
    def has_failed_expectations(self) -> bool:
        """Expectations evaluate the model's choice of tool, which counts even if the write guard blocked the call."""
        return self.verdict is not None and (self.verdict.by, self.verdict.outcome) == ("expect", "not-met")

    @property
    def is_evaluable(self) -> bool:
        """Whether the conversation completed, or a server fault ended it. A person's chat is always evaluable."""
        if self.has_human:
            return True
        ended = next(reversed(self.get_events(EndedEvent)), None)
        if ended is None or self.excluded_turns:
            return ended is not None and self.has_failed_expectations
        return ended.blame == "server" or ended.ending in COMPLETED_ENDINGS

    @property
    def outcome(self) -> str:
        return self.verdict.outcome if self.verdict else "unknown"

    @cached_property
    def definitions(self) -> dict[str, Json]:
        return index_tools_by_name(reversed(self.get_events(ToolsListedEvent)))

    @cached_property
    def offered_tools(self) -> set[str]:
        """The server's names of the tools that the model received."""
        return {tool for offered in self.get_events(ToolsOfferedEvent) for tool in offered.names.values()}

    @cached_property
    def called_tools(self) -> set[str]:
        return {step.result.tool for step in self.steps if step.result.tool}

    @cached_property
    def failed_expectation(self) -> GoalExpectation | None:
        """The suite's expectation for this conversation, if it was not met and is unambiguous."""
        if not self.has_failed_expectations:
            return None
        if self.started.kind == ConversationKind.PROMPT:
            expectations: list[GoalExpectation | None] = [
                GoalExpectation(calls=item.calls) for item in self.suite.prompts if item.say == self.started.goal
            ]
        else:
            goals = (goal for item in self.suite.personas if item.name == self.started.persona for goal in item.goals)
            expectations = [goal.expect for goal in goals if goal.want == self.started.goal]
        return expectations[0] if expectations and expectations.count(expectations[0]) == len(expectations) else None

    @property
    def expected_tools(self) -> list[str]:
        """The tools that the failed expectation requires."""
        return [match.tool for match in self.failed_expectation.calls or ()] if self.failed_expectation else []

    def build_detection(self, kind: str, events: Iterable[int], **fields: Any) -> Detection:
        fields = {"severity": "warning", "tool": None, "blame": "model", **fields}
        return Detection(kind=kind, clients=self.started.clients, events=sorted(set(events)), **fields)

    def _build_steps(self) -> list[AssistantStep]:
        """Some models give every call the same id, so each result is matched with the oldest pending request."""
        steps = []
        pending_requests: list[tuple[AssistantMessageEvent, str, str, str]] = []
        calls: dict[str | None, list[ToolCallEvent]] = defaultdict(list)
        edited_calls = {
            (approval.turn, approval.call_id)
            for approval in self.get_events(ApprovalEvent)
            if approval.decision == "edited"
        }
        for event in self.events:
            if isinstance(event, AssistantMessageEvent):
                pending_requests = [(event, call.id, call.name, call.arguments) for call in event.calls]
            elif isinstance(event, ToolCallEvent) and event.origin == "model":
                calls[event.call_id].append(event)
            elif isinstance(event, ToolResultEvent):
                call = calls[event.call_id].pop(0) if event.status == "sent" and calls[event.call_id] else None
                if request := next(
                    (entry for entry in pending_requests if entry[1:3] == (event.call_id, event.name)), None
                ):
                    pending_requests.remove(request)
                    steps.append(
                        AssistantStep(request[0], request[3], event, call, (event.turn, event.call_id) in edited_calls)
                    )
        return steps
