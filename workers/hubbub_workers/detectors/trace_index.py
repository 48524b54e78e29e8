"""Indexes a trace once for all detectors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Any

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import Detection, LossScope, Severity
from hubbub.schemas.events import (
    FaultEvent,
    FrameEvent,
    NoteEvent,
    ServerRequestEvent,
    StartedEvent,
    ToolCallEvent,
    ToolsListedEvent,
    TraceEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import index_tools_by_name
from hubbub_workers.inspection.error_as_success import (
    find_stored_error_texts,
    is_error_as_success,
    starts_with_stored_text,
)
from hubbub_workers.inspection.failure_causes import LOOKUP_VERBS
from hubbub_workers.inspection.identifiers import contains_any_word
from hubbub_workers.inspection.result_content import parse_json_container
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.mcp_client.limits import MIN_LARGE_RESULT_BYTES


class TraceIndex:
    def __init__(self, events: Sequence[TraceEvent], suite: Suite, profiles: Mapping[str, ClientProfile]) -> None:
        self.events = events
        self.suite = suite
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        for event in events:
            self._by_type[type(event)].append(event)
        outage_indexes = {note.data["fault"] for note in self.get_notes(NoteTopic.OUTAGE)}
        self.outage_faults = [fault for fault in self.get_events(FaultEvent) if fault.seq in outage_indexes]
        """The faults that an outage or a rate limit explains. `get_events(FaultEvent)` omits them."""
        self._by_type[FaultEvent] = [fault for fault in self.get_events(FaultEvent) if fault.seq not in outage_indexes]
        self.started = self.get_events(StartedEvent)[0]
        self.clients = self.started.clients
        self.profiles = {name: profiles[name] for name in self.clients if name in profiles}
        self.tools = index_tools_by_name(reversed(self.get_events(ToolsListedEvent)))
        # An experiment evaluates its own calls. A crash or a timeout during one is still a fault of the server.
        contexts = [
            context
            for context in self._build_call_contexts()
            if context.probe_case != ProbeCase.EXPERIMENT or context.call.status == "fault"
        ]
        self.calls = [context for context in contexts if not context.call.identity]
        self.identity_calls = [context for context in contexts if context.call.identity]
        """The calls that named an identity. They are not comparable with `calls`, since their permissions differ."""
        self.calls_by_tool: dict[str, list[ToolCallContext]] = defaultdict(list)
        for context in self.calls:
            self.calls_by_tool[context.name].append(context)

    def get_events[E: TraceEvent](self, event_type: type[E]) -> list[E]:
        return self._by_type[event_type]

    def get_notes(self, topic: NoteTopic) -> list[NoteEvent]:
        return [note for note in self.get_events(NoteEvent) if note.topic == topic]

    @cached_property
    def messages(self) -> list[tuple[FrameEvent, Json]]:
        """Each frame that is a JSON object, parsed, except large tool results, which their calls already hold.

        Parsing is too expensive for a conversation without a fault.
        """
        frames = filterfalse(self._is_large_tool_result, self.get_events(FrameEvent))
        parsed_frames = ((frame, parse_json_container(frame.text)) for frame in frames)
        return [(frame, message) for frame, message in parsed_frames if isinstance(message, dict)]

    @cached_property
    def protocol_fault_seqs(self) -> set[int]:
        """The `seq` of each fault that `detectors.protocol` reports, with a more specific cause."""
        notes = (*self.get_notes(NoteTopic.REQUEST_FAILED), *self.get_notes(NoteTopic.SINGLE_USE_TRANSPORT))
        return {seq for note in notes for seq in note.data["faults"]}

    @cached_property
    def errors_as_success(self) -> set[ToolCallContext]:
        """The calls that report a failure without `isError`."""
        failures = set()
        for contexts in self.calls_by_tool.values():
            baseline_calls = [
                each
                for each in contexts
                if each.call.status == "ok" and each.probe_case != ProbeCase.UNKNOWN_ID and not each.validation_error
            ][:5]
            failures |= {context for context in contexts if is_error_as_success(context, baseline_calls)}
        if not failures:
            return failures
        stored_texts = find_stored_error_texts(
            [each for each in self.calls if each.call.status == "ok" and each not in failures]
        )
        return {context for context in failures if not starts_with_stored_text(context, stored_texts)}

    @cached_property
    def write_probes(self) -> list[ToolCallContext]:
        """The probes with the status `ok` that may have written."""
        return [
            each
            for each in self.calls
            if each.probe_case
            and each.call.status == "ok"
            and not self.suite.server.is_marked_read_only(each.tool)
            and not contains_any_word(each.name, LOOKUP_VERBS)
        ]

    def has_failed(self, context: ToolCallContext) -> bool:
        """Whether the server returned a failure, with or without `isError`."""
        return context.is_error or context in self.errors_as_success

    def has_succeeded(self, context: ToolCallContext) -> bool:
        return context.call.status == "ok" and context not in self.errors_as_success

    def get_valid_successes(self, tool: str) -> list[ToolCallContext]:
        """The successful calls to `tool` that have valid arguments."""
        return [
            each
            for each in self.calls_by_tool.get(tool, ())
            if self.has_succeeded(each) and not each.validation_error and each.probe_case != ProbeCase.UNKNOWN_ID
        ]

    def build_server_detection(
        self, kind: str, severity: Severity, events: Iterable[TraceEvent], **fields: Any
    ) -> Detection:
        """A detection that cites `events` and belongs to no single call."""
        fields = {"tool": None, "clients": self.clients, **fields}
        return Detection(kind=kind, severity=severity, events=[event.seq for event in events], **fields)

    def build_call_detection(
        self,
        kind: str,
        severity: Severity,
        context: ToolCallContext,
        *,
        loss_scope: LossScope | None = "call",
        **fields: Any,
    ) -> Detection:
        """A detection for the call `context`. `contrast` defaults to the tool's first other successful call."""
        if "passing_events" not in fields:
            fields["passing_events"] = [
                each.call.seq for each in self.get_valid_successes(context.name) if each is not context
            ][:1]
        fields = {"clients": self.clients, "events": [context.call.seq], "replay": [context.to_replay_step()], **fields}
        return Detection(kind=kind, severity=severity, tool=context.name, loss_scope=loss_scope, **fields)

    def _is_large_tool_result(self, frame: FrameEvent) -> bool:
        """Whether a call with a result of the frame's size follows, after at most another call's reply."""
        return len(frame.text) >= MIN_LARGE_RESULT_BYTES and any(
            isinstance(event, ToolCallEvent) and event.size == len(frame.text.encode())
            for event in self.events[frame.seq + 1 : frame.seq + 4]
        )

    def _build_call_contexts(self) -> list[ToolCallContext]:
        contexts: list[ToolCallContext] = []
        requests = self.get_events(ServerRequestEvent)
        for call in self.get_events(ToolCallEvent):
            context = ToolCallContext(call, self.tools.get(call.tool) or {"name": call.tool})
            if requests:
                context.server_requests = _find_requests_during(call, requests, contexts)
            contexts.append(context)
        return contexts


def _find_requests_during(
    call: ToolCallEvent, requests: list[ServerRequestEvent], earlier_calls: list[ToolCallContext]
) -> list[ServerRequestEvent]:
    """The `requests` sent during `call`. With concurrent calls, each belongs to the first call that ends after it."""
    previous_seq = next(
        (each.call.seq for each in reversed(earlier_calls) if each.call.connection == call.connection), -1
    )
    return [
        request
        for request in requests
        if previous_seq < request.seq < call.seq and request.connection == call.connection
    ]
