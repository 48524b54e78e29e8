"""The MCP server of a capture. It returns a given catalogue and given results, and contacts no other server."""

import asyncio
import zlib
from typing import Any

from mcp_types import METHOD_NOT_FOUND
from mcp_types.version import LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolsListedEvent
from hubbub_workers.mcp_client import RpcError
from hubbub_workers.native.capture.scenario import ScriptedCall, ServerScript
from hubbub_workers.native.relayed_server import RelayedServer

_META_PREFIX = "io.modelcontextprotocol/"
_MODERN_RESULT_FIELDS = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_CAPABILITIES = {"tools": {"listChanged": True}}


class ScriptedServer(RelayedServer):
    def __init__(self, script: ServerScript) -> None:
        super().__init__(script.name, b"Handling a request.\n" if script.has_stdout_noise else b"")
        self.requests: list[tuple[str, Json]] = []
        self.received_arguments: Json | None = None
        """The arguments of the expected call, once it has arrived."""
        self.is_listed = asyncio.Event()
        """Set once the client has requested the current tool list."""
        self.script = script
        self._pages = [[self._mark_tool(tool) for tool in page] for page in script.pages] or [[]]
        self._requested_page_count = 0
        self._expected_call: ScriptedCall | None = None

    @property
    def tools(self) -> dict[str, Json]:
        return ToolsListedEvent(pages=self._pages).tools_by_name

    @property
    def unlisted_tools(self) -> set[str]:
        return set(self.tools) - set(ToolsListedEvent(pages=self._pages[: self._requested_page_count]).tools_by_name)

    def get_marker(self, tool: str) -> str:
        """The prefix of the tool's description, which identifies the tool under any name that a client gives it."""
        return f"#{zlib.crc32(f'{self.name}/{tool}'.encode(errors='replace')):08x}#"

    def expect_call(self, call: ScriptedCall) -> None:
        self._expected_call, self.received_arguments = call, None

    async def handle_request(self, method: str, params: Json) -> Json:
        self.requests.append((method, params))
        result = self._get_result(method, params)
        is_modern_request = f"{_META_PREFIX}protocolVersion" in as_dict(params.get("_meta"))
        return _MODERN_RESULT_FIELDS | result if is_modern_request else result

    def _get_result(self, method: str, params: Json) -> Json:
        info, instructions = {"name": self.name, "version": "1"}, self.script.instructions
        handshake = {"capabilities": _CAPABILITIES} | ({"instructions": instructions} if instructions else {})
        match method:
            case "server/discover" if self.script.is_modern:
                versions = [*MODERN_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION]
                return handshake | {"supportedVersions": versions, "_meta": {f"{_META_PREFIX}serverInfo": info}}
            case "initialize":
                version = min(str(params.get("protocolVersion")), LATEST_HANDSHAKE_VERSION)
                return handshake | {"protocolVersion": version, "serverInfo": info}
            case "ping":
                return {}
            case "tools/list":
                return self._get_page(int(params.get("cursor") or 0))
            case "tools/call" if self._expected_call:
                self.received_arguments = as_dict(params.get("arguments"))
                if self._expected_call.added_tool:
                    self._add_tool(self._expected_call.added_tool)
                return self._expected_call.result
        raise RpcError({"code": METHOD_NOT_FOUND, "message": f"Method not found: {method}"})

    def _get_page(self, index: int) -> Json:
        self._requested_page_count = max(self._requested_page_count, index + 1)
        self.is_listed.set()
        return {"tools": self._pages[index]} | ({"nextCursor": str(index + 1)} if self._pages[index + 1 :] else {})

    def _add_tool(self, tool: Json) -> None:
        self._pages[0].append(self._mark_tool(tool))
        self.is_listed.clear()
        self.send_list_changed()

    def _mark_tool(self, tool: Any) -> Any:
        """The marker overwrites the start of the description, so that a length limit applies as to the original."""
        name, description = as_dict(tool).get("name"), as_dict(tool).get("description", "")
        if not (isinstance(name, str) and isinstance(description, str)):
            return tool
        marker = self.get_marker(name)
        return tool | {"description": marker + description[len(marker) :]}
