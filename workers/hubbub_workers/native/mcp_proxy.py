"""The MCP server that a native client connects to. It forwards requests on a connection that Hubbub holds.

That connection records the server's frames, masks secrets, carries the identity and outlives the client's turns.
"""

import re
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Any

from mcp_types import INTERNAL_ERROR, METHOD_NOT_FOUND
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.suite.suite import Overlay
from hubbub_workers.emulation.client import EmulatedClient
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.mcp_client import RpcError, ServerFaultError
from hubbub_workers.native.relayed_server import RelayedServer

# Only these are forwarded unchanged: the write guard knows nothing about the effects of other methods.
_READ_METHODS = (
    "completion/complete",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/templates/list",
)

type ToolCallHandler = Callable[[McpProxy, str, Json], Awaitable[Json]]
"""Takes the proxy, the tool's name and the arguments. Returns the result, or raises RpcError."""


class McpProxy(RelayedServer):
    def __init__(self, name: str, upstream: EmulatedClient, overlay: Overlay, handle_tool_call: ToolCallHandler):
        super().__init__(name)
        self.upstream = upstream
        self.listed_tools: dict[str, Json] = {}
        """The definitions that the client received in its latest listing, by name."""
        self.has_unread_page = False
        """Whether the last page that the client received had a cursor."""
        self._overlay, self._handle_tool_call = overlay, handle_tool_call
        self._announced_listing = upstream.connection.last_listing

    @property
    def instructions(self) -> str | None:
        overlay_text = self._overlay.instructions
        return self.upstream.connection.info.instructions if overlay_text is None else overlay_text

    def announce_tool_changes(self) -> None:
        """Notifies the client if the upstream connection has listed the tools again since the last notification."""
        if (listing := self.upstream.connection.last_listing) is not self._announced_listing:
            self._announced_listing = listing
            self.send_list_changed()

    async def handle_request(self, method: str, params: Json) -> Json:
        try:
            return await self._get_result(method, {key: value for key, value in params.items() if key != "_meta"})
        except ServerFaultError as error:
            raise RpcError({"code": INTERNAL_ERROR, "message": error.fault.detail}) from None
        finally:
            self.announce_tool_changes()

    async def _get_result(self, method: str, params: Json) -> Json:
        connection = self.upstream.connection
        is_modern = connection.info.protocol in MODERN_PROTOCOL_VERSIONS
        instructions = {} if self.instructions is None else {"instructions": self.instructions}
        if method == "server/discover" and is_modern:
            return await connection.send_request(method) | instructions
        if method == "initialize":
            version = min(connection.info.protocol, str(params.get("protocolVersion")))
            server_info = {"name": self.name, "version": "unknown"} | connection.info.server
            capabilities = connection.info.capabilities
            return {"protocolVersion": version, "capabilities": capabilities, "serverInfo": server_info} | instructions
        if method in ("ping", "logging/setLevel"):
            return {}
        if method == "tools/list":
            return await self._list_tools(params)
        if method == "tools/call":
            result = await self._handle_tool_call(self, str(params.get("name")), as_dict(params.get("arguments")))
            await self.upstream.refresh_tools()
            return {"resultType": "complete"} | result if is_modern else result
        if method in _READ_METHODS:
            return await connection.send_request(method, params)
        raise RpcError({"code": METHOD_NOT_FOUND, "message": f"Method not found: {method}"})

    async def _list_tools(self, params: Json) -> Json:
        page = await self.upstream.connection.send_request("tools/list", params)
        if not isinstance(page.get("tools"), list):
            return page
        if "cursor" not in params:
            self.listed_tools = {}
        self.has_unread_page = self.upstream.connection.get_next_cursor(page) is not None
        tools: list[Any] = []
        for tool in page["tools"]:
            if not isinstance(name := as_dict(tool).get("name"), str):
                tools.append(tool)
            elif self.upstream.sender.server.is_tool_enabled(name):
                tools.append(apply_tool_overlay(tool, self._overlay))
                self.listed_tools.setdefault(name, tools[-1])
        return page | {"tools": tools}


def apply_tool_overlay(tool: Json, overlay: Overlay) -> Json:
    """Returns the definition `tool` with the descriptions of `overlay`."""
    if (tool_overlay := overlay.tools.get(tool["name"])) is None:
        return tool
    tool = deepcopy(tool)
    if tool_overlay.description is not None:
        tool["description"] = tool_overlay.description
    for name, schema in get_properties(as_dict(tool.get("inputSchema"))).items():
        if name in tool_overlay.parameters and isinstance(schema, dict):
            schema["description"] = tool_overlay.parameters[name]
    return tool


def build_config_name(server_name: str, used_names: list[str]) -> str:
    """Clients accept few characters in a server's name, and some expand variables in it."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", server_name)
    while name in used_names:
        name += "_"
    return name
