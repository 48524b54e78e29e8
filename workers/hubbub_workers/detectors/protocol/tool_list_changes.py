"""Detects tools that a server adds to a session, which some clients never offer to the model."""

from collections.abc import Iterator

from hubbub.core.text import format_count
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ClientChange
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.detectors.client_changes import summarize_client_changes
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_calls import ToolCallContext


def detect_tools_added_later(trace_index: TraceIndex) -> Iterator[Detection]:
    for note in trace_index.get_notes(NoteTopic.TOOLS_ADDED):
        if not (names := [name for name in note.data["tools"] if trace_index.suite.server.is_tool_enabled(name)]):
            continue
        calls = [context for context in trace_index.calls if context.call.seq == note.data["call"]]
        trigger = f"After a call to {calls[0].name}" if calls else "During the session"
        preface = f"{trigger}, the server added {format_count(len(names), 'tool')}: {format_name_list(names)}."
        replay = [context.to_replay_step() for context in calls or _find_first_successes(trace_index, note.seq)]
        if not note.data["is_announced"]:
            yield trace_index.build_server_detection(
                "tools-hidden",
                "warning",
                [note],
                key="added-silently",
                title="Tools are added without a notification",
                detail=f"{preface} It sent no `list_changed`, so clients keep the old list.",
                fix="List every tool from the start, or declare `tools.listChanged` and send the notification.",
                loss_scope="tool",
                replay=replay,
            )
            continue
        changes = {
            name: ClientChange(
                rule="list-change-ignored",
                detail="`list_changed` is ignored, so the model never gets them",
                lost="tool",
                grade=profile.get_evidence_grade("list_changes"),
            )
            for name, profile in trace_index.profiles.items()
            if not profile.list_changes
        }
        if changes:
            yield trace_index.build_server_detection(
                "tools-hidden",
                events=[*(context.call for context in calls), note],
                key="added-later",
                title="Some clients never see the tools that are added later",
                fix="List every tool from the start, and have one that is not ready return an error that says why.",
                replay=replay,
                **summarize_client_changes(changes, "warning", preface),
            )


def _find_first_successes(trace_index: TraceIndex, end_seq: int) -> list[ToolCallContext]:
    """Each tool's first successful call before `end_seq`. Any of them may have changed the list."""
    first_calls = (
        context for name in trace_index.calls_by_tool for context in trace_index.get_valid_successes(name)[:1]
    )
    return [context for context in first_calls if context.call.seq < end_seq]
