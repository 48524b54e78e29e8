"""Converts a trace to a paginated timeline, with one entry per event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hubbub.core.text import format_count
from hubbub.schemas.events import (
    AppMessageEvent,
    ApprovalEvent,
    AppViewEvent,
    AssistantMessageEvent,
    ClientChange,
    ConnectedEvent,
    DialogOpenedEvent,
    EndedEvent,
    FaultEvent,
    FrameEvent,
    ModelCallEvent,
    NoteEvent,
    ProcessOutputEvent,
    RatingEvent,
    ServerRequestEvent,
    ToolCallEvent,
    ToolResultEvent,
    ToolsListedEvent,
    ToolsOfferedEvent,
    TraceEvent,
    UserMessageEvent,
    VerdictEvent,
)
from hubbub.web.views.filters import format_bytes, format_compact_json, format_compact_number, format_label, format_list

PAGE_SIZE = 150
_METHOD_PATTERN = re.compile(r'"method"\s*:\s*"([^"]{1,100})"')
_ROLE_LABELS = {"user": "User's model", "assistant": "Assistant's model", "judge": "Judge's model", "author": "Model"}


@dataclass
class TimelineEntry:
    event: TraceEvent
    icon: str
    title: str
    detail: str = ""
    tone: str = "plain"
    is_raw_frame: bool = False
    """Raw frames are hidden until the reader enables them."""

    @property
    def ms(self) -> float:
        """The duration, capped so that it starts within the trace. An event's `at` is its end time."""
        return min(getattr(self.event, "ms", 0), self.event.at)


@dataclass
class Timeline:
    entries: list[TimelineEntry]
    event_count: int
    ms: float
    previous_page_seq: int | None
    """The `seq` of an event on the previous page."""
    next_page_seq: int | None


def build_timeline(events: Sequence[TraceEvent], seq: int = 0) -> Timeline:
    """Return the page that contains event `seq`. Streaming text deltas are omitted."""
    visible_events = [event for event in events if event.type != "delta"]
    start = max(sum(event.seq <= seq for event in visible_events) - 1, 0) // PAGE_SIZE * PAGE_SIZE
    return Timeline(
        entries=[build_timeline_entry(event) for event in visible_events[start : start + PAGE_SIZE]],
        event_count=len(visible_events),
        ms=max((event.at for event in visible_events), default=0),
        previous_page_seq=visible_events[start - 1].seq if start else None,
        next_page_seq=visible_events[start + PAGE_SIZE].seq if start + PAGE_SIZE < len(visible_events) else None,
    )


def build_timeline_entry(event: TraceEvent) -> TimelineEntry:
    entry = (
        _build_server_entry(event)
        or _build_chat_entry(event)
        or _build_client_entry(event)
        or _build_hubbub_entry(event)
    )
    entry.title, entry.detail = entry.title[:200], entry.detail[:200]
    return entry


def _describe_offered_tools(event: ToolsOfferedEvent) -> str:
    own_count, other_count = (
        sum(tool["function"]["name"] in names for tool in event.tools) for names in (event.names, event.other_names)
    )
    built_in_count = len(event.tools) - own_count - other_count
    return (
        format_count(own_count, "tool")
        + (f", {other_count:,} from other servers" if other_count else "")
        + (f", and {built_in_count:,} built into the client" if built_in_count else "")
    )


def _build_server_entry(event: TraceEvent) -> TimelineEntry | None:
    match event:
        case FrameEvent():
            method = _METHOD_PATTERN.search(event.text, 0, 2000)
            return TimelineEntry(
                event,
                event.direction,
                method[1] if method else "response",
                format_bytes(len(event.text)),
                is_raw_frame=True,
            )
        case ProcessOutputEvent():
            return TimelineEntry(
                event, "terminal", event.stream, event.text, "warn" if event.stream == "stdout" else "plain"
            )
        case ConnectedEvent():
            title = f"Connected as {event.identity}" if event.identity else "Connected"
            return TimelineEntry(event, "plug", title, f"{event.transport}, protocol {event.protocol}")
        case FaultEvent():
            return TimelineEntry(event, "error", format_label(event.cause), event.detail, "bad")
        case ToolsListedEvent():
            return TimelineEntry(event, "list", "Listed", format_count(sum(map(len, event.pages)), "tool"))
        case ToolCallEvent():
            return TimelineEntry(
                event,
                "tool",
                f"{event.tool} as {event.identity}" if event.identity else event.tool,
                format_compact_json(event.arguments),
                "good" if event.status == "ok" else "bad",
            )
        case ServerRequestEvent():
            return TimelineEntry(
                event, "unknown", f"Server asked for {event.feature}", "" if event.answer else "refused"
            )
    return None


def _build_chat_entry(event: TraceEvent) -> TimelineEntry | None:
    match event:
        case UserMessageEvent():
            return TimelineEntry(event, "person", "User", event.text)
        case AssistantMessageEvent():
            return TimelineEntry(
                event, "chat", "Assistant", event.text or f"calls {format_list(call.name for call in event.calls)}"
            )
        case ModelCallEvent():
            tokens = (
                f"{format_compact_number(event.input_tokens)} tokens in, "
                f"{format_compact_number(event.output_tokens)} out{', reused' * event.is_reused}"
            )
            return TimelineEntry(
                event, "spark", _ROLE_LABELS[event.role], event.error or tokens, "bad" if event.error else "accent"
            )
        case RatingEvent():
            return TimelineEntry(
                event, "star", f"Rated {event.rating}", event.reason, "bad" if event.rating < 3 else "plain"
            )
        case VerdictEvent():
            return TimelineEntry(event, "scales", f"Verdict: {format_label(event.outcome).lower()}", event.reason)
    return None


def _build_client_entry(event: TraceEvent) -> TimelineEntry | None:
    match event:
        case ToolsOfferedEvent():
            return TimelineEntry(
                event, "eye", "Model was offered", _describe_offered_tools(event), _get_change_tone(event.changes)
            )
        case ToolResultEvent():
            return TimelineEntry(event, "eye", "Model saw", event.text, _get_change_tone(event.changes))
        case ApprovalEvent():
            return TimelineEntry(event, "shield", format_label(event.decision), event.tool)
        case DialogOpenedEvent():
            return TimelineEntry(event, "shield", f"Asked for {event.dialog}")
        case AppMessageEvent():
            icon = "sent" if event.direction == "to-app" else "received"
            return TimelineEntry(
                event, icon, str(event.message.get("method", "response")), format_label(event.direction).lower()
            )
        case AppViewEvent():
            if event.theme:
                return TimelineEntry(event, "window", "App rendered", f"{event.tool} in {event.client}, {event.theme}")
            return TimelineEntry(event, "window", "App opened" if event.is_open_event else "App not opened", event.uri)
    return None


def _build_hubbub_entry(event: TraceEvent) -> TimelineEntry:
    match event:
        case NoteEvent():
            return TimelineEntry(event, "note", format_label(event.topic), event.text)
        case EndedEvent():
            return TimelineEntry(event, "flag", f"Ended: {format_label(event.ending).lower()}", event.detail)
    return TimelineEntry(event, "play", format_label(event.type))


def _get_change_tone(changes: list[ClientChange]) -> str:
    return "warn" if any(change.lost for change in changes) else "plain"
