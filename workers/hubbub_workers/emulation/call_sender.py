"""The client's host interface, and the sender that enforces write permissions on a conversation's tool calls."""

from dataclasses import dataclass
from typing import Protocol

from hubbub import Json
from hubbub.schemas.events import CallOrigin, ToolCallEvent
from hubbub.schemas.suite.server import Server
from hubbub_workers.inspection.tool_metadata import is_visible_to
from hubbub_workers.mcp_client import McpConnection

BLOCKED_CALL_TEXT = "The call was not made: this tool may change data, and writes are not allowed."
DECLINED_CALL_TEXT = "The user declined this call."


class ClientHost(Protocol):
    """The user and the model behind an emulated client."""

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        """Returns the approved arguments, which may be edited if `editable`, or None to decline the call."""

    async def answer_elicitation(self, params: Json) -> Json: ...

    async def answer_sampling(self, params: Json) -> Json: ...

    async def mark_write_started(self) -> None:
        """Awaited before any call that is not read-only is sent."""


async def answer_server_request(host: ClientHost, server: Server, feature: str, params: Json) -> Json:
    """Returns the result for `feature`. The connection calls this only for features that the profile declares."""
    if feature == "roots":
        return {"roots": [{"uri": uri} for uri in server.roots]}
    return await (host.answer_sampling(params) if feature == "sampling" else host.answer_elicitation(params))


_SUITE_DEFINED_ORIGINS = ("fixed", "setup", "teardown")


@dataclass(frozen=True)
class ToolCallSender:
    server: Server
    connection: McpConnection
    host: ClientHost

    def is_call_allowed(self, tool: Json, origin: CallOrigin) -> bool:
        """Calls that the suite defines need no further permission, except that a state check must be read-only."""
        if origin == "state":
            return self.server.can_run_state_check(tool)
        if origin in _SUITE_DEFINED_ORIGINS:
            return True
        return self.server.can_call_tool(tool, self.server.writes) and (origin != "app" or is_visible_to(tool, "app"))

    async def send_call(self, tool: Json, arguments: Json, origin: CallOrigin, call_id: str | None) -> ToolCallEvent:
        if not self.server.is_tool_read_only(tool):
            await self.host.mark_write_started()
        return await self.connection.call_tool(tool["name"], arguments, origin=origin, call_id=call_id)
