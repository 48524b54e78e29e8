"""Prints the trace of a conversation."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hubbub.core.json_codec import encode_json
from hubbub.schemas import events
from hubbub.schemas.trace import get_result_text
from hubbub_cli.rendering.terminal import escape_text

MAX_EXCERPT_CHARS = 400
EventRow = tuple[str, str, str]
"""The label, the text and the style of a row."""


def print_conversation(
    console: Console, conversation_id: str, trace: Iterable[events.TraceEvent], *, raw: bool = False
) -> None:
    """Print one row for each event. `raw` adds JSON-RPC messages, stderr and model calls, and disables truncation."""
    console.print(f"\nConversation {conversation_id}", style="dim")
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", style="dim", no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for event in trace:
        row = _format_chat_event(event) or _format_call_event(event) or _format_error_event(event)
        if row := row or (_format_raw_event(event) if raw else None):
            label, text, style = row
            if not raw and style == "dim" and len(text) > MAX_EXCERPT_CHARS:
                text = f"{text[:MAX_EXCERPT_CHARS]}… ({len(text):,} characters)"
            position = f"{event.seq} {event.at / 1000:7.3f}s" if raw else str(event.seq)
            table.add_row(position, Text(label, style or "bold"), escape_text(text, style))
    console.print(table)


def _format_chat_event(event: events.TraceEvent) -> EventRow | None:
    match event:
        case events.StartedEvent():
            return "start", ", ".join(filter(None, (event.persona, *event.clients, event.model, event.goal))), "bold"
        case events.UserMessageEvent():
            return "user", event.text, "cyan"
        case events.AssistantMessageEvent() if event.text:
            return "assistant", event.text, ""
        case events.RatingEvent():
            return f"★ {event.rating}", f"{event.reason} ({event.by}{', rough' * event.rough})", "yellow"
        case events.VerdictEvent():
            return event.outcome, f"{event.reason} ({event.by}{', rough' * event.rough})", "bold"
        case events.EndedEvent():
            return "end", ": ".join(filter(None, (event.ending, event.detail))), "bold"
    return None


def _format_call_event(event: events.TraceEvent) -> EventRow | None:
    match event:
        case events.ApprovalEvent():
            return "dialog", f"{event.tool}: {event.decision}", "dim"
        case events.ServerRequestEvent():
            return event.feature, f"{_encode_json(event.request)} → {_encode_json(event.answer)}", "dim"
        case events.ToolCallEvent():
            outcome = f"{event.status} in {event.ms:.0f} ms: {get_result_text(event)}"
            caller = f" as {event.identity}" if event.identity else ""
            return "call", f"{event.tool} {_encode_json(event.arguments)}{caller} → {outcome}", "dim"
        case events.ToolResultEvent() if event.status != "sent":
            return event.status, f"{event.name} → {event.text}", "dim"
        case events.ToolResultEvent() if event.changes:
            return "model saw", f"({', '.join(change.rule for change in event.changes)}) {event.text}", "dim"
        case events.AppViewEvent() if event.text:
            return "app", event.text, "dim"
    return None


def _format_error_event(event: events.TraceEvent) -> EventRow | None:
    match event:
        case events.FaultEvent():
            return event.cause, f"{event.detail}\n{event.stderr}".strip(), "red"
        case events.ProcessOutputEvent(stream="stdout"):
            return "stdout", event.text, "red"
        case events.ModelCallEvent(error=str(error)):
            return "provider", error, "red"
        case events.NoteEvent():
            return "note", event.text, "dim"
    return None


def _format_raw_event(event: events.TraceEvent) -> EventRow | None:
    match event:
        case events.FrameEvent():
            return "→" if event.direction == "sent" else "←", event.text, "dim"
        case events.ProcessOutputEvent():
            return event.stream, event.text, "dim"
        case events.ModelCallEvent():
            tokens = f"{event.input_tokens} tokens in, {event.output_tokens} out{', reused' * event.is_reused}"
            return "model", f"{event.role}, {event.model}: {tokens}, {event.ms:.0f} ms", "dim"
        case events.ToolsOfferedEvent():
            changes = "".join(f"\n{change.rule}: {change.detail}" for change in event.changes)
            return "offered", ", ".join(tool["function"]["name"] for tool in event.tools) + changes, "dim"
        case events.AppMessageEvent():
            return event.direction, _encode_json(event.message), "dim"
    return None


def _encode_json(value: object) -> str:
    return encode_json(value).decode()
