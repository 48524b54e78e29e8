"""Groups a trace's events into turns of messages and tool steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from hubbub.schemas.events import (
    ApprovalEvent,
    AppViewEvent,
    AssistantMessageEvent,
    FaultEvent,
    RatingEvent,
    ServerRequestEvent,
    ToolCallEvent,
    ToolCallRequest,
    ToolResultEvent,
    ToolsListedEvent,
    ToolsOfferedEvent,
    TraceEvent,
    UserMessageEvent,
    VerdictEvent,
)

MAX_STEPS_PER_TURN = 200
"""Further steps appear only in the timeline."""

_STEP_FIELDS_BY_EVENT_TYPE = {"approval": "approval", "call": "call", "shown": "result"}
_UNSENT_STATUS_LABELS = {
    "blocked": ("warn", "Blocked: writes are disabled"),
    "declined": ("warn", "Declined"),
    "rival": ("warn", "The client's own tool"),
    "other-server": ("plain", "Another server's tool"),
    "built-in": ("plain", "The client's own tool"),
    "unknown-tool": ("bad", "Unknown tool"),
    "malformed": ("bad", "Malformed arguments"),
    "invalid": ("bad", "Rejected by the client"),
}
_LOSS_LABELS = {
    "text-withheld": "Text dropped",
    "structured-withheld": "Text only",
    "result-cut": "Result truncated",
    "output-rejected": "Result rejected",
}
_CALL_STATUS_LABELS = {
    "ok": ("good", ""),
    "error": ("bad", "Error"),
    "rpc-error": ("bad", "Protocol error"),
    "fault": ("bad", "No response"),
}


@dataclass(eq=False)
class TranscriptToolStep:
    """One tool call, from the model's request to the result that the model received. Any part may be missing."""

    type: Literal["tool"] = "tool"
    request: ToolCallRequest | None = None
    approval: ApprovalEvent | None = None
    call: ToolCallEvent | None = None
    result: ToolResultEvent | None = None

    @property
    def tool(self) -> str:
        if self.call:
            return self.call.tool
        return (self.result and (self.result.tool or self.result.other_tool)) or (
            self.request.name if self.request else ""
        )

    @property
    def arguments(self) -> object:
        return self.call.arguments if self.call else self.request and self.request.arguments

    @property
    def status(self) -> tuple[str, str]:
        """The badge's tone and label. The label is empty for a successful call."""
        if self.result and self.result.status in _UNSENT_STATUS_LABELS:
            return _UNSENT_STATUS_LABELS[self.result.status]
        return _CALL_STATUS_LABELS[self.call.status] if self.call else ("plain", "No result")

    @property
    def loss(self) -> str | None:
        """A short label for the content that the client withheld from the model."""
        rules = (change.rule for change in (self.result.changes if self.result else ()) if change.lost)
        return next((_LOSS_LABELS.get(rule, "Content dropped") for rule in rules), None)


@dataclass
class TranscriptTurn:
    number: int
    user_message: UserMessageEvent | None = None
    steps: list[TranscriptToolStep | AssistantMessageEvent | ServerRequestEvent | FaultEvent | AppViewEvent] = field(
        default_factory=list
    )
    rating_event: RatingEvent | None = None

    @property
    def tool_steps(self) -> list[TranscriptToolStep]:
        return [step for step in self.steps if isinstance(step, TranscriptToolStep)]


class Transcript:
    def __init__(self, conversation_id: str, events: Sequence[TraceEvent]) -> None:
        self.id, self.events = conversation_id, events
        self.tool_steps_by_call_id: dict[str, TranscriptToolStep] = {}
        """The latest step with each id. Some models reuse an id in a later turn."""
        self.tool_steps_by_seq: dict[int, TranscriptToolStep] = {}
        self.tool_lists_by_seq: dict[int, ToolsListedEvent] = {}
        """The tool list from which each ToolsOfferedEvent was derived."""
        self.offered_event: ToolsOfferedEvent | None = None
        self.verdict: VerdictEvent | None = None
        self._listed = ToolsListedEvent(pages=[])
        self._turns: dict[int, TranscriptTurn] = {}
        for event in events:
            self._apply_event(event)
        self.turns = list(self._turns.values())

    def _apply_event(self, event: TraceEvent) -> None:
        match event:
            case UserMessageEvent():
                self._get_or_create_turn(event).user_message = event
            case AssistantMessageEvent():
                self._add_assistant_message(event)
            case ApprovalEvent() | ToolCallEvent() | ToolResultEvent():
                self.tool_steps_by_seq[event.seq] = step = self._get_or_create_tool_step(event)
                setattr(step, _STEP_FIELDS_BY_EVENT_TYPE[event.type], event)
            case ServerRequestEvent() | FaultEvent() | AppViewEvent():
                self._add_step(event, event)
            case RatingEvent():
                self._get_or_create_turn(event).rating_event = event
            case ToolsListedEvent():
                self._listed = event
            case ToolsOfferedEvent():
                self.offered_event, self.tool_lists_by_seq[event.seq] = event, self._listed
            case VerdictEvent():
                self.verdict = event

    def _add_assistant_message(self, event: AssistantMessageEvent) -> None:
        if event.text:
            self._add_step(event, event)
        for request in event.calls:
            self.tool_steps_by_call_id[request.id] = TranscriptToolStep(request=request)
            self._add_step(event, self.tool_steps_by_call_id[request.id])

    def _get_or_create_tool_step(self, event: ApprovalEvent | ToolCallEvent | ToolResultEvent) -> TranscriptToolStep:
        step = self.tool_steps_by_call_id.get(event.call_id or "")
        if step is None or getattr(step, _STEP_FIELDS_BY_EVENT_TYPE[event.type]):
            step = TranscriptToolStep()
            self._add_step(event, step)
            if event.call_id:
                self.tool_steps_by_call_id[event.call_id] = step
        return step

    def _get_or_create_turn(self, event: TraceEvent) -> TranscriptTurn:
        return self._turns.setdefault(event.turn, TranscriptTurn(event.turn))

    def _add_step(
        self,
        event: TraceEvent,
        step: TranscriptToolStep | AssistantMessageEvent | ServerRequestEvent | FaultEvent | AppViewEvent,
    ) -> None:
        if len(steps := self._get_or_create_turn(event).steps) < MAX_STEPS_PER_TURN:
            steps.append(step)
