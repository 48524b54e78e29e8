"""Formats a conversation for the judge. External text is quoted as JSON, so that it cannot forge an entry."""

from collections.abc import Sequence

from hubbub.core.json_codec import encode_json
from hubbub.core.text import truncate_with_ellipsis
from hubbub.schemas.events import (
    AppViewEvent,
    AssistantMessageEvent,
    ToolCallEvent,
    ToolResultEvent,
    ToolsOfferedEvent,
    TraceEvent,
    UserMessageEvent,
)
from hubbub.schemas.trace import get_result_text


class JudgeTranscript:
    def __init__(self, events: Sequence[TraceEvent], *, result_chars: int) -> None:
        self.entries: list[AssistantMessageEvent | ToolResultEvent | ToolCallEvent | AppViewEvent] = []
        """The events that can be cited, numbered from 1."""
        self.is_complete = True
        """False if the judge is not shown all that the assistant saw."""
        self.tool_list: ToolsOfferedEvent | None = None
        self.called_tools: dict[str, None] = {}
        """The server's tools that the assistant or an app called, in order."""
        self._pending_calls: list[ToolCallEvent] = []
        self._calls_by_result_seq: dict[int, ToolCallEvent] = {}
        self._result_chars = result_chars
        self._arguments: dict[str, str] = {}
        self.text = "\n".join(line for event in events if (line := self._format_event(event)))

    def get_entry(self, number: int) -> TraceEvent | None:
        return self.entries[number - 1] if 1 <= number <= len(self.entries) else None

    def get_call(self, entry: TraceEvent) -> ToolCallEvent | None:
        """The call to the server whose result `entry` shows."""
        return self._calls_by_result_seq.get(entry.seq)

    def _format_event(self, event: TraceEvent) -> str | None:
        match event.type:
            case "said" if isinstance(event, UserMessageEvent):
                return f"User: {_quote_text(event.text)}"
            case "answered" if isinstance(event, AssistantMessageEvent):
                self._arguments.update((call.id, call.arguments) for call in event.calls)
                return self._add_entry(event, f"Assistant: {_quote_text(event.text)}") if event.text else None
            case "shown" if isinstance(event, ToolResultEvent):
                self.is_complete &= not event.images
                call = (
                    f"{_quote_text(event.tool or event.other_tool or event.name)} with "
                    f"{_quote_text(self._arguments.get(event.call_id, ''))}"
                )
                return self._add_entry(event, f"Call to {call} {self._format_result(event)}")
            case "call" if isinstance(event, ToolCallEvent) and event.origin == "model":
                self._pending_calls.append(event)
            case "call" if isinstance(event, ToolCallEvent) and event.origin == "app":
                self.called_tools[event.tool] = None
                result = self._quote_truncated(encode_json(event.result or event.error).decode())
                return self._add_entry(event, f"The user's click in an app called {_quote_text(event.tool)}: {result}")
            case "app-view" if isinstance(event, AppViewEvent) and event.text:
                return self._add_entry(event, f"An app showed the user {self._quote_truncated(event.text)}")
            case "offered" if isinstance(event, ToolsOfferedEvent):
                self.tool_list = event
        return None

    def _format_result(self, result: ToolResultEvent) -> str:
        """What the model received and, if the client changed it, what the server sent."""
        if result.tool:
            self.called_tools[result.tool] = None
        shown_text = self._quote_truncated(result.text)
        call = next((call for call in self._pending_calls if call.call_id == result.call_id), None)
        if call is None:
            return f"returned {shown_text}" if result.tool is None else f"was not sent: {shown_text}"
        self._pending_calls.remove(call)
        self._calls_by_result_seq[result.seq] = call
        line = f"{'returned' if call.status == 'ok' else 'returned the error'} {shown_text}"
        if not any(change.lost for change in result.changes):
            return line
        structured = (call.result or {}).get("structuredContent")
        sent_text = get_result_text(call) + ("" if structured is None else f"\n{encode_json(structured).decode()}")
        sent_excerpt = truncate_with_ellipsis(sent_text, self._result_chars)
        return f"{line} after the client changed it. The server sent {_quote_text(sent_excerpt)}"

    def _add_entry(
        self, event: AssistantMessageEvent | ToolResultEvent | ToolCallEvent | AppViewEvent, line: str
    ) -> str:
        self.entries.append(event)
        return f"[{len(self.entries)}] {line}"

    def _quote_truncated(self, text: str) -> str:
        if len(text) <= self._result_chars:
            return _quote_text(text)
        self.is_complete = False
        return f"{_quote_text(text[: self._result_chars])} (and {len(text) - self._result_chars} more characters)"


def _quote_text(text: str) -> str:
    return encode_json(text).decode()
