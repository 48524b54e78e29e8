"""Detects problems that the tested server has only beside the suite's `other_servers`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import ClientChange, ToolsOfferedEvent, TraceEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.detectors.client_changes import summarize_client_changes
from hubbub_workers.detectors.trace_index import TraceIndex


class _ConflictTemplate(NamedTuple):
    kind: str
    severity: Severity
    title: str
    fix: str


_CONFLICT_TEMPLATES = {
    "shared-name": _ConflictTemplate(
        "tool-name-rejected",
        "warning",
        "The name of {tool} clashes with another server's tool",
        "Put your product or its subject in the tool's name, and keep the server's name short and distinct.",
    ),
    "shared-tool-cap": _ConflictTemplate(
        "tools-hidden",
        "warning",
        "With the other servers, there are more tools than some clients accept",
        "Offer fewer tools, or tell users which ones to disable.",
    ),
    "shared-deferral": _ConflictTemplate(
        "advice",
        "note",
        "With the other servers, some clients hide the tools behind a search",
        "Use the words that users would search for in each tool's name and description.",
    ),
}


def detect_server_conflicts(trace_index: TraceIndex) -> Iterator[Detection]:
    for event, changes_by_client in _iter_changes(trace_index):
        conflicts: dict[tuple[str, str | None], dict[str, ClientChange]] = defaultdict(dict)
        for client, changes in changes_by_client.items():
            for change in changes:
                if change.rule in _CONFLICT_TEMPLATES:
                    conflicts[change.rule, change.tool].setdefault(client, change)
        for (rule, tool), conflict in conflicts.items():
            template = _CONFLICT_TEMPLATES[rule]
            yield Detection(
                kind=template.kind,
                tool=tool,
                key=rule,
                shared_cause=rule,
                title=template.title.format(tool=tool),
                fix=template.fix,
                blame="client",
                events=[event.seq],
                **summarize_client_changes(conflict, template.severity),
            )


def _iter_changes(trace_index: TraceIndex) -> Iterator[tuple[TraceEvent, dict[str, list[ClientChange]]]]:
    for offered in trace_index.get_events(ToolsOfferedEvent) if trace_index.suite.other_servers else ():
        yield offered, dict.fromkeys(trace_index.clients, offered.changes)
    for note in trace_index.get_notes(NoteTopic.OTHER_SERVERS):
        stored_changes = note.data["changes"].items()
        yield note, {client: [ClientChange(**change) for change in changes] for client, changes in stored_changes}
