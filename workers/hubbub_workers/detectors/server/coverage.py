"""Reports what could not be tested, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hubbub.core.text import format_suggestion
from hubbub.schemas.detections import UNLISTED_TOOL_KEY, Detection
from hubbub.schemas.events import ConnectedEvent, ConversationKind, NoteEvent, ToolsListedEvent, TraceEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.tool_names import qualify_tool_name
from hubbub.schemas.suite.tool_references import iter_tool_references
from hubbub.suite_files.clients.registry import load_profiles, select_profiles
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.handshake import find_connectivity_problem
from hubbub_workers.inspection.text import format_name_list

_MAX_LISTED_NOTES = 10


def detect_untested_tools(trace_index: TraceIndex) -> Iterator[Detection]:
    if trace_index.started.kind != ConversationKind.CHECK:
        return
    by_reason: dict[str, list[NoteEvent]] = defaultdict(list)
    for note in trace_index.get_notes(NoteTopic.UNTESTED):
        by_reason[note.data.get("reason", "other")].append(note)
    for reason, notes in by_reason.items():
        tools = [tool for note in notes for tool in note.data.get("tools", [note.tool]) if tool]
        details = [f"{note.tool}: {note.text}" if note.tool else note.text for note in notes[:_MAX_LISTED_NOTES]]
        yield trace_index.build_server_detection(
            "untested",
            "note",
            notes[:_MAX_LISTED_NOTES],
            tool=tools[0] if len(tools) == 1 else None,
            key=reason,
            title=f"Not exercised: {format_name_list(tools)}" if tools else "Part of the check was skipped",
            detail="\n".join(details),
            fix=notes[0].data.get("fix", ""),
            untested_tools={
                tool: note.text.removeprefix(f"{format_name_list(note.data['tools'])}: ")
                for note in notes
                for tool in note.data.get("tools", ())
            },
        )


def detect_unlisted_tools(trace_index: TraceIndex) -> Iterator[Detection]:
    if trace_index.started.kind != ConversationKind.CHECK or trace_index.get_notes(NoteTopic.HANDSHAKE):
        return
    evidence: Sequence[TraceEvent]
    if evidence := (notes := trace_index.get_notes(NoteTopic.OTHER_SERVERS)):
        tools_by_server: dict[str | None, list[str]] = notes[0].data["tools"]
        listed_names = {
            qualify_tool_name(str(server), tool) for server, tools in tools_by_server.items() for tool in tools
        }
    elif evidence := trace_index.get_events(ToolsListedEvent):
        tools_by_server, listed_names = {None: []}, set(trace_index.tools)
    else:
        return
    fields_by_tool: dict[str, dict[str, None]] = defaultdict(dict)
    for reference in iter_tool_references(trace_index.suite):
        if (
            reference.tool not in listed_names
            and trace_index.suite.find_other_server(reference.tool) in tools_by_server
        ):
            fields_by_tool[reference.tool][reference.field] = None
    for name, fields in fields_by_tool.items():
        # A server may accept calls to a tool that it does not list.
        if trace_index.get_valid_successes(name) or any(
            (context.name, context.call.status) == (name, "ok") for context in trace_index.identity_calls
        ):
            continue
        paths = format_name_list(list(fields))
        yield trace_index.build_server_detection(
            "untested",
            "note",
            evidence[:1],
            tool=name,
            key=UNLISTED_TOOL_KEY,
            title=f"The server has no tool named {name}",
            detail=f"It is named in {paths}, but the server does not list it"
            f"{format_suggestion(name, sorted(listed_names))}",
            fix="Correct the name, or remove it. If the server lists the tool only later, dismiss this note.",
        )


def detect_judge_failure(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.JUDGE_FAILED):
        yield trace_index.build_server_detection(
            "untested",
            "note",
            [note],
            key=note.topic.value,
            blame="unknown",
            title="The judge did not review some conversations that `expect` decided",
            detail=note.text,
            fix="Check the judge's model and the budget. The outcomes hold, but the judge's findings may be missing.",
        )


def detect_unsupported_connection(trace_index: TraceIndex) -> Iterator[Detection]:
    if trace_index.started.kind != ConversationKind.CHECK:
        return
    for connected in trace_index.get_events(ConnectedEvent)[:1]:
        # With `clients: all`, the note would apply to every stdio server.
        if connected.transport == "stdio" and set(load_profiles()) <= set(select_profiles(trace_index.suite)):
            return
        for name, profile in trace_index.profiles.items():
            if problem := find_connectivity_problem(profile, connected):
                yield trace_index.build_server_detection(
                    "untested",
                    "note",
                    [connected],
                    key=f"unreachable-{name}",
                    clients=[name],
                    title=f"The real {profile.title} could not reach this server",
                    detail=problem,
                    fix="Serve it over Streamable HTTP, with a sign-in that the client supports, or remove the client.",
                )
