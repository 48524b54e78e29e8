"""The participant's view of a chat, built incrementally from its trace and its inbox.

Unlike a Transcript, it copies selected fields and exposes no trace event to templates, so other data cannot reach a
guest.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

from markupsafe import Markup

from hubbub import Json
from hubbub.chats.dialogs import DialogField, get_elicitation_url, parse_dialog_fields
from hubbub.core.masking.masker import SecretMasker
from hubbub.schemas.chats import ChatEntry, DialogAnswerEntry, MessageEntry, RatingEntry
from hubbub.schemas.events import (
    AppMessageEvent,
    ApprovalEvent,
    AppViewEvent,
    AssistantMessageEvent,
    DialogOpenedEvent,
    NoteEvent,
    TextDeltaEvent,
    ToolCallEvent,
    ToolCallRequest,
    ToolResultEvent,
    ToolsListedEvent,
    ToolsOfferedEvent,
    TraceEvent,
    UserMessageEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.web.views.markdown import render_markdown

MAX_RESULT_CHARS = 4000
MAX_ANSWER_CHARS = 50_000
ToolStepState = Literal["running", "done", "failed", "declined", "blocked", "unanswered"]
_STATES_BY_RESULT_STATUS: dict[str, ToolStepState] = {
    "declined": "declined",
    "blocked": "blocked",
    "rival": "done",
    "built-in": "done",
}


@dataclass
class ChatTextStep:
    text: str
    type: Literal["text"] = "text"


@dataclass
class ChatToolStep:
    call_id: str
    title: str
    running_label: str
    done_label: str
    arguments: str
    state: ToolStepState = "running"
    result: str | None = None
    """Set only for a successful call. Error text is for the server's author."""
    succeeded: bool = False
    is_edited: bool = False
    """Whether the participant changed the arguments in the approval dialog."""
    type: Literal["tool"] = "tool"


@dataclass
class ChatAppStep:
    seq: int
    type: Literal["app"] = "app"


@dataclass
class ChatTurn:
    number: int
    user_text: str
    steps: list[ChatTextStep | ChatToolStep | ChatAppStep] = field(default_factory=list)
    is_sent: bool = True
    """False until a worker has read the message from the inbox."""
    is_complete: bool = False
    hit_step_limit: bool = False


@dataclass
class ChatDialog:
    seq: int
    kind: Literal["approval", "form", "url"]
    text: str
    """The tool's title, or the server's message."""
    arguments: Json = field(default_factory=dict)
    editable: bool = False
    fields: list[DialogField] = field(default_factory=list)
    url_and_host: tuple[str, str] | None = None


class ChatView:
    def __init__(self, suite: Suite) -> None:
        [self.profile] = select_profiles(suite).values()
        self.server_name = suite.server.name
        self.ratings: dict[int, RatingEntry] = {}
        self.changed_turns: set[int] = set()
        """Turn numbers. The consumer clears the set after rendering them."""
        self.replies: list[AppMessageEvent] = []
        """The worker's responses to apps. The consumer clears the list after forwarding them."""
        self._mask_server_url = SecretMasker([suite.server.url or ""])
        self._turns: list[ChatTurn] = []
        self._pending_messages: list[str] = []
        self._dialog: ChatDialog | None = None
        self._closed_dialogs: set[int] = set()
        self._tool_names: dict[str, str] = {}
        self._tool_titles: dict[str, str] = {}
        self._streaming_step: ChatTextStep | None = None

    @property
    def turns(self) -> list[ChatTurn]:
        pending = enumerate(self._pending_messages, len(self._turns) + 1)
        return [*self._turns, *(ChatTurn(number, text, is_sent=False) for number, text in pending)]

    @property
    def dialog(self) -> ChatDialog | None:
        return self._dialog if self._dialog and self._dialog.seq not in self._closed_dialogs else None

    @property
    def busy(self) -> bool:
        return bool(self._pending_messages or (self._turns and not self._turns[-1].is_complete))

    def render_text(self, step: ChatTextStep) -> Markup:
        return render_markdown(self._mask_server_url(step.text[:MAX_ANSWER_CHARS]))

    def apply_entry(self, entry: ChatEntry) -> None:
        """Apply an inbox entry. It must be applied before the events that it caused."""
        match entry:
            case MessageEntry():
                self._pending_messages.append(entry.text)
                self.changed_turns.add(len(self._turns) + len(self._pending_messages))
            case RatingEntry():
                self.ratings[entry.turn] = entry
                self.changed_turns.add(entry.turn)
            case DialogAnswerEntry():
                self._closed_dialogs.add(entry.asked)

    def apply_event(self, event: TraceEvent) -> None:
        match event:
            case ToolsListedEvent():
                self._tool_titles |= {str(tool.get("name")): _get_tool_title(tool) for tool in event.tools}
            case ToolsOfferedEvent():
                self._tool_names = event.names
            case DialogOpenedEvent():
                self._dialog = self._build_dialog(event)
            case NoteEvent(topic=NoteTopic.DIALOG_UNANSWERED):
                self._close_unanswered_dialog(event.data["asked"])
            case AppMessageEvent(answers=True):
                self.replies.append(event)
            case AppViewEvent(is_open_event=True) if self._turns:
                self._turns[-1].steps.append(ChatAppStep(event.seq))
                self.changed_turns.add(len(self._turns))
            case UserMessageEvent():
                if event.by == "human":
                    del self._pending_messages[:1]
                self._turns.append(ChatTurn(len(self._turns) + 1, event.text))
                self.changed_turns.update(range(len(self._turns), len(self._turns) + len(self._pending_messages) + 1))
            case (
                TextDeltaEvent()
                | AssistantMessageEvent()
                | ApprovalEvent()
                | ToolCallEvent()
                | ToolResultEvent()
                | NoteEvent(topic=NoteTopic.STEP_LIMIT)
            ) if self._turns:
                self._apply_step_event(self._turns[-1], event)
                self.changed_turns.add(len(self._turns))

    def _apply_step_event(self, turn: ChatTurn, event: TraceEvent) -> None:
        match event:
            case TextDeltaEvent():
                self._get_streaming_step(turn).text += event.text
            case AssistantMessageEvent():
                if event.text:
                    self._get_streaming_step(turn).text = event.text
                self._streaming_step, turn.is_complete = None, not event.calls
                turn.steps += map(self._build_tool_step, event.calls)
            case ToolCallEvent(origin="model") if step := _find_running_step(turn, event.call_id):
                step.succeeded, step.arguments = event.status == "ok", self._format_arguments(event.arguments)
            case ApprovalEvent(decision="edited") if step := _find_running_step(turn, event.call_id):
                step.is_edited, step.arguments = True, self._format_arguments(event.arguments)
            case ToolResultEvent() if step := _find_running_step(turn, event.call_id):
                step.state = _STATES_BY_RESULT_STATUS.get(event.status, "done" if step.succeeded else "failed")
                step.result = self._mask_server_url(event.text)[:MAX_RESULT_CHARS] if step.succeeded else None
            case NoteEvent():
                turn.is_complete = turn.hit_step_limit = True

    def _format_arguments(self, arguments: object) -> str:
        return self._mask_server_url(json.dumps(arguments, ensure_ascii=False))

    def _close_unanswered_dialog(self, seq: int) -> None:
        self._closed_dialogs.add(seq)
        if self._turns and (dialog := self._dialog) and (dialog.seq, dialog.kind) == (seq, "approval"):
            for step in self._turns[-1].steps:
                if isinstance(step, ChatToolStep) and (step.state, step.title) == ("running", dialog.text):
                    step.state = "unanswered"
            self.changed_turns.add(len(self._turns))

    def _get_streaming_step(self, turn: ChatTurn) -> ChatTextStep:
        if self._streaming_step is None:
            self._streaming_step = ChatTextStep("")
            turn.steps.append(self._streaming_step)
        return self._streaming_step

    def _build_tool_step(self, call: ToolCallRequest) -> ChatToolStep:
        tool = self._tool_names.get(call.name, call.name)[:200]
        placeholders = {"title": self._tool_titles.get(tool, tool), "tool": tool, "server": self.server_name}
        display = self.profile.call_display
        # A client's built-in tool is not labelled with the server's name.
        templates = (
            (display.running, display.done) if call.name in self._tool_names else ("Running {tool}", "Ran {tool}")
        )
        running_label, done_label = (
            re.sub(r"\{(title|tool|server)\}", lambda match: placeholders[match[1]], template) for template in templates
        )
        return ChatToolStep(
            call.id, placeholders["title"], running_label, done_label, self._mask_server_url(call.arguments)
        )

    def _build_dialog(self, event: DialogOpenedEvent) -> ChatDialog:
        request = event.request
        if event.dialog == "approval":
            title = self._tool_titles.get(request["tool"]) or request["tool"]
            return ChatDialog(event.seq, "approval", title, request["arguments"], request["editable"])
        message = self._mask_server_url(str(request.get("message", "")))[:2000]
        if request.get("mode") == "url":
            return ChatDialog(event.seq, "url", message, url_and_host=get_elicitation_url(request))
        return ChatDialog(event.seq, "form", message, fields=parse_dialog_fields(request))


def _find_running_step(turn: ChatTurn, call_id: str | None) -> ChatToolStep | None:
    tool_steps = (step for step in turn.steps if isinstance(step, ChatToolStep))
    return next((step for step in tool_steps if step.call_id == call_id and step.state == "running"), None)


def _get_tool_title(tool: Json) -> str:
    match tool:
        case {"title": str(title)} | {"annotations": {"title": str(title)}} if title:
            return title[:200]
    return str(tool.get("name"))[:200]
