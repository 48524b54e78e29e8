"""Lists the tools again after calls, to find those that a server adds to a session."""

from contextlib import suppress

from hubbub.schemas.events import NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import Trace
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.mcp_client import McpConnection, ServerFaultError

_MAX_LISTINGS = 10


class ToolListMonitor:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._known_names: set[str] | None = None
        self._listing_count = 0

    async def observe_call(self, connection: McpConnection, call: ToolCallEvent) -> None:
        """List the tools if the server has sent `list_changed` on `connection` by the end of `call`."""
        if self._known_names is None and connection.last_listing:
            self._known_names = set(connection.last_listing.tools_by_name)
        if connection.tools_changed and self._listing_count < _MAX_LISTINGS:
            self._listing_count += 1
            await self.record_added_tools(connection, call)

    async def record_added_tools(self, connection: McpConnection, call: ToolCallEvent | None = None) -> None:
        """List the tools, and add a note if some are new. `call` is the call that preceded the notification."""
        if self._known_names is None or not connection.is_alive:
            return
        with suppress(ServerFaultError):
            is_announced = connection.tools_changed
            listed = await connection.fetch_tools()
            if added_names := [name for name in listed.tools_by_name if name not in self._known_names]:
                self._known_names = self._known_names | set(added_names)
                data = {
                    "tools": added_names,
                    "call": call and call.seq,
                    "is_announced": is_announced or connection.tools_changed,
                }
                text = f"The server added {format_name_list(added_names)} to its tool list."
                self._trace.add_event(NoteEvent(topic=NoteTopic.TOOLS_ADDED, text=text, data=data))
