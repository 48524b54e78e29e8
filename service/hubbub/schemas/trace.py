"""The in-memory trace, and accessors for its events."""

from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter, time
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import try_parse_json
from hubbub.core.json_values import get_block_texts
from hubbub.schemas.events import StartedEvent, ToolCallEvent, ToolsListedEvent, TraceEvent


class Trace:
    """Records one conversation's events. An event is not changed once it is added."""

    def __init__(self) -> None:
        self.events: list[TraceEvent] = []
        self.turn = 0
        self._start_time = perf_counter()

    def add_event[E: TraceEvent](self, event: E) -> E:
        event.seq = len(self.events)
        event.at = (perf_counter() - self._start_time) * 1000
        event.turn = event.turn or self.turn
        if not event.seq and isinstance(event, StartedEvent):
            event.timestamp = time() - event.at / 1000
        self.events.append(event)
        return event


@dataclass(frozen=True)
class EventSelection:
    """Part of a stored trace: the events that match any field."""

    seqs: frozenset[int] = frozenset()
    types: frozenset[str] = frozenset()
    tools: frozenset[str] = frozenset()
    """The tools whose calls are selected."""

    def matches_event(self, seq: int, fields: Json) -> bool:
        return (
            seq in self.seqs
            or fields["type"] in self.types
            or (fields["type"] == "call" and fields["tool"] in self.tools)
        )


def filter_events[E: TraceEvent](event_type: type[E], events: Iterable[TraceEvent]) -> list[E]:
    return [event for event in events if isinstance(event, event_type)]


def index_tools_by_name(tool_lists: Iterable[ToolsListedEvent]) -> dict[str, Json]:
    """The first definition of each name in `tool_lists`."""
    definitions: dict[str, Json] = {}
    for tool_list in tool_lists:
        for name, tool in tool_list.tools_by_name.items():
            definitions.setdefault(name, tool)
    return definitions


def get_result_text(call: ToolCallEvent) -> str:
    """The text blocks of a call's result, or the message of its error."""
    if call.result is None:
        return str((call.error or {}).get("message", ""))
    return "\n".join(get_block_texts(call.result.get("content")))


def get_result_data(call: ToolCallEvent) -> Any:
    """Returns the result's structured content, or else its text parsed as JSON, or None."""
    data = (call.result or {}).get("structuredContent")
    return try_parse_json(get_result_text(call)) if data is None else data


def parse_tool_arguments(text: str) -> Any:
    """Parses the raw arguments of a model's tool call. Returns None if `text` is not JSON."""
    return try_parse_json(text or "{}")
