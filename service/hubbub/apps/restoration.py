"""Brings an app that is opened again, as after a guest's reload, to its current state."""

from collections.abc import Sequence

from hubbub import Json
from hubbub.schemas.events import AppViewEvent, ToolCallEvent, ToolsListedEvent, TraceEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import filter_events, index_tools_by_name


def build_refresh_request(events: Sequence[TraceEvent], view_seq: int, server: Server) -> Json | None:
    """Returns the `tools/call` params that repeat the call of the app opened at `view_seq`, or None.

    The call is repeated only if its tool is read-only, and an app has since called a tool that is not.
    """
    view = events[view_seq]
    call = events[view.call] if isinstance(view, AppViewEvent) and view.call is not None else None
    if not (isinstance(call, ToolCallEvent) and call.status == "ok"):
        return None
    tools = index_tools_by_name(reversed(filter_events(ToolsListedEvent, events)))

    def is_read_only(name: str) -> bool:
        return server.is_tool_read_only(tools.get(name, {"name": name}))

    later_calls = filter_events(ToolCallEvent, events[view_seq:])
    is_outdated = any(
        each.origin == "app" and each.status == "ok" and not is_read_only(each.tool) for each in later_calls
    )
    return {"name": call.tool, "arguments": call.arguments} if is_outdated and is_read_only(call.tool) else None
