"""The tool calls of a stored trace, on a timeline that all traces of the run share."""

from dataclasses import dataclass, replace
from functools import cached_property

from hubbub.core.identifiers import compute_fingerprint
from hubbub.core.json_codec import format_json
from hubbub.db.tables.conversations import ConversationRow
from hubbub.schemas.events import CallOrigin, NoteEvent, StartedEvent, ToolCallEvent, ToolsListedEvent, TraceEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import filter_events, index_tools_by_name
from hubbub.schemas.writes import WriteEffect
from hubbub_workers.inspection.error_as_success import is_error_as_success
from hubbub_workers.inspection.server_model import ServerModel, ToolModel
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.write_effects import (
    RecordKey,
    find_dependent_record,
    infer_write_effect,
    list_referenced_records,
    list_written_values,
    may_tool_write,
)


@dataclass(frozen=True)
class TraceSource:
    """The columns of a conversation that outlive its session."""

    id: str
    is_check: bool
    worker_id: str | None
    persona: str | None
    goal: str
    outcome: str

    @classmethod
    def from_row(cls, row: ConversationRow) -> TraceSource:
        return cls(row.id, row.kind == "check", row.worker_id, row.persona, row.goal, row.outcome)


@dataclass(frozen=True)
class Write:
    """A successful call to a tool that may write. It holds no payload, as a run's writes are all kept in memory."""

    source: TraceSource
    tool: str
    origin: CallOrigin
    signature: str
    effect: WriteEffect
    entity: str
    targets: list[RecordKey]
    references: list[RecordKey]
    values: list[str]
    """See `list_written_values`."""
    start_time: float
    end_time: float
    server: str | None = None
    """The name of one of `other_servers`, or None for the tested server."""
    dependent_record: RecordKey | None = None
    """The record that an action on `targets` created. Collisions concern `targets`, which the action may change."""

    def to_reported_write(self) -> Write:
        return replace(self, effect="created", targets=[self.dependent_record]) if self.dependent_record else self

    @classmethod
    def from_note(cls, source: TraceSource, note: NoteEvent, trace_start_time: float) -> Write:
        """Reads a write to another server. It has only the fields that the write report uses."""
        write_time = trace_start_time + note.at / 1000
        return cls(
            source=source,
            tool=note.tool or "",
            origin="model",
            signature="",
            effect=note.data["effect"],
            entity=note.data["entity"],
            targets=[RecordKey(*target) for target in note.data["targets"]],
            references=[],
            values=[],
            start_time=write_time,
            end_time=write_time,
            server=note.data["server"],
        )


@dataclass(eq=False)
class TimedCall:
    context: ToolCallContext
    model: ToolModel
    may_write: bool
    end_time: float
    """Seconds since 1970, by the worker's clock."""

    @property
    def event(self) -> ToolCallEvent:
        return self.context.call

    @property
    def start_time(self) -> float:
        return self.end_time - self.event.ms / 1000

    @cached_property
    def has_succeeded(self) -> bool:
        return self.event.status == "ok" and not is_error_as_success(self.context, [])

    @cached_property
    def signature(self) -> str:
        """Equal for calls with the same tool and arguments."""
        return compute_fingerprint(self.event.tool, format_json(self.event.arguments, sort_keys=True, ascii_only=True))

    @cached_property
    def references(self) -> list[RecordKey]:
        return list_referenced_records(self.model, self.event)

    def refers_to_any(self, keys: list[RecordKey]) -> bool:
        return any(key.is_same_record(reference) for key in keys for reference in self.references)

    def to_write(self, source: TraceSource) -> Write:
        effect, targets = infer_write_effect(self.model, self.event)
        return Write(
            source=source,
            tool=self.event.tool,
            origin=self.event.origin,
            signature=self.signature,
            effect=effect,
            entity=self.model.entity,
            targets=targets,
            references=self.references,
            values=list_written_values(self.model, self.event),
            start_time=self.start_time,
            end_time=self.end_time,
            dependent_record=find_dependent_record(self.model, self.event) if effect == "changed" else None,
        )


def get_start_time(events: list[TraceEvent]) -> float:
    return next((event.timestamp for event in filter_events(StartedEvent, events[:1])), 0)


class CallReader:
    """Reads the calls of a run's traces. Each tool is modelled once, from the first trace that lists it."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._tools: dict[str, ToolModel] = {}

    def read_calls(self, events: list[TraceEvent]) -> list[TimedCall]:
        """Calls to tools that the server never listed are omitted."""
        calls = filter_events(ToolCallEvent, events)
        if any(call.tool not in self._tools for call in calls):
            definitions = index_tools_by_name(filter_events(ToolsListedEvent, events))
            self._tools = ServerModel(definitions.values()).tools | self._tools
        start_time = get_start_time(events)
        return [
            TimedCall(
                ToolCallContext(call, tool.definition),
                tool,
                may_tool_write(self._server, tool),
                start_time + call.at / 1000,
            )
            for call in calls
            if (tool := self._tools.get(call.tool))
        ]

    def includes_write_tool(self, names: list[str]) -> bool:
        return any(may_tool_write(self._server, self._tools[name]) for name in names if name in self._tools)
