"""Recognises a read that reports the server's own activity, such as call statistics or an audit log."""

from collections.abc import Sequence

from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.result_content import JsonPath, StateSnapshot
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext

_MIN_LOGGED_TOOL_COUNT = 4
"""A few read-only tools may share one faulty write. A read that changes after this many records every call."""


def is_call_log(changes: Sequence[tuple[Sequence[ToolCallContext], set[JsonPath], StateSnapshot]]) -> bool:
    """Each of `changes` has the calls that preceded a change of one read, the changed paths, and the new snapshot."""
    sole_tools = {calls[0].name for calls, _, _ in changes if len({each.name for each in calls}) == 1}
    return len(sole_tools) >= _MIN_LOGGED_TOOL_COUNT or any(
        _is_tool_recorded(name, paths, snapshot)
        for calls, paths, snapshot in changes
        for name in {each.name for each in calls}
    )


def _is_tool_recorded(tool: str, changed_paths: set[JsonPath], snapshot: StateSnapshot) -> bool:
    """Whether a changed entry of `snapshot` has the name of `tool` as a key or a value."""
    entries = {path[:-1] for path in changed_paths}
    # A one-word name, such as `status`, also occurs as an ordinary word or field.
    is_distinctive = len(split_identifier(tool)) > 1
    return any(
        (value == tool and path[:-1] in entries)
        or (is_distinctive and path in changed_paths and (tool in path or contains_term(str(value), tool)))
        for path, value in snapshot.items()
    )
