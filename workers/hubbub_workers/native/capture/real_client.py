"""The capture endpoint: it answers a real client's model requests with searches and given calls."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import batched, count

from hubbub import Json
from hubbub.core.json_codec import decode_lenient_json, format_json
from hubbub.core.settings import Settings
from hubbub.schemas.events import ToolCallRequest
from hubbub_workers.mcp_client.output_tail import OutputTail
from hubbub_workers.native.capture.recorder import LoadedTools, record_capture
from hubbub_workers.native.capture.scenario import Capture, CapturedFunction, CapturedResult, CaptureScenario
from hubbub_workers.native.capture.scripted_server import ScriptedServer
from hubbub_workers.native.clients.base import NativeClient
from hubbub_workers.native.driver import ClientDriver, PendingRequest
from hubbub_workers.native.errors import NativeClientError
from hubbub_workers.native.exchange import ChatView, GatewayReply

_RELIST_TIMEOUT_SECONDS = 10
_LIST_TIMEOUT_SECONDS = 30
_SEARCH_BATCH_SIZE = 25
_CODE_TOOL_NAMES = ("exec", "functions__exec")
_SELECT_TOOL_NAME = "ToolSearch"
_DECLARATION_SEPARATOR = "exec tool declaration:"
_CHUNK_CHARS = 24_000
"""Codex truncates a longer script output."""
_CHUNK_PATTERN = re.compile(r"<chunk>(.*)</chunk>")
# The server's instructions are repeated in each description, so each distinct paragraph is printed once.
_LIST_SCRIPT = r"""const paragraphs = new Map();
const getIndex = (value) => paragraphs.get(value) ?? paragraphs.set(value, paragraphs.size).size - 1;
const entries = ALL_TOOLS.filter((tool) => tool.name.startsWith("mcp__"))
  .map((tool) => [tool.name, tool.description.split("\n\n").map(getIndex)]);
const listing = JSON.stringify([entries, [...paragraphs.keys()]])
  .replace(/[^ -~]/g, (char) => "\\u" + char.charCodeAt(0).toString(16).padStart(4, "0"));
text(`<chunk>${listing.slice(%d, %d)}</chunk>`);"""
# It prints each part of the result once, as the Codex profile assumes of a model's script.
_CALL_SCRIPT = """const result = await tools[%s](%s);
const canonicalize = (value) => JSON.stringify(value, (_, item) =>
  item?.constructor === Object ? Object.fromEntries(Object.entries(item).sort()) : item);
let structured = canonicalize(result.structuredContent ?? undefined);
for (const block of result.content ?? []) {
  if (block.type === "image") image(block); else text((block.text ?? JSON.stringify(block)) + "\\n");
  try { if (canonicalize(JSON.parse(block.text)) === structured) structured = undefined; } catch {}
}
if (structured) text(structured);"""


async def capture_real_client(client: NativeClient, scenario: CaptureScenario, settings: Settings) -> Capture:
    """Starts `client` once. Raises NativeClientError."""
    open_client = partial(_open_real_client, client, settings)
    return await record_capture(scenario, open_client, relist_timeout=_RELIST_TIMEOUT_SECONDS)


@asynccontextmanager
async def _open_real_client(
    client: NativeClient, settings: Settings, servers: Sequence[ScriptedServer], approves_tools: bool
) -> AsyncIterator[_RealClient]:
    # A headless client cannot ask for an approval, and may omit the tools that need one.
    if client.headless_variant and approves_tools:
        client = replace(client.headless_variant, version=client.version)
    driver = ClientDriver(client, servers, OutputTail(str))
    wire_format = client.select_wire_format(client.capture_format)
    async with driver.launch_client(settings, wire_format, client.capture_model, approves_tools=approves_tools):
        yield _RealClient(f"native/{client.name}", driver, servers)


class _RealClient:
    def __init__(self, name: str, driver: ClientDriver, servers: Sequence[ScriptedServer]) -> None:
        self._name, self._driver, self._servers = name, driver, servers
        self._pending: PendingRequest | None = None
        self._call_numbers = count(1)
        self._code_tool: str | None = None
        self._chat_names: dict[str, str] = {}

    async def load_tools(self) -> LoadedTools:
        chat = self._pending.request.chat if self._pending else await self._begin_first_turn()
        initial_context = _get_context(chat)
        self._code_tool = next((name for name in chat.tool_names if name in _CODE_TOOL_NAMES), None)
        if self._code_tool:
            functions = await self._list_code_functions(self._code_tool)
            descriptions = (function.description for function in functions)
            return LoadedTools(functions, initial_context, "\n".join([initial_context, *descriptions]))
        if _SELECT_TOOL_NAME in chat.tool_names:
            announced_names = dict.fromkeys(re.findall(r"(?m)^mcp__\S+$", initial_context))
            for names in batched(announced_names, _SEARCH_BATCH_SIZE, strict=False):
                await self._send_call(_SELECT_TOOL_NAME, {"query": f"select:{','.join(names)}"})
        assert self._pending
        request = self._pending.request
        deferred_tools = _list_deferred_tools(request.body.get("tools") or [])
        functions = [self._register_function(tool["function"], deferred_tools) for tool in request.chat.tools]
        return LoadedTools(functions, initial_context, _get_context(request.chat))

    async def call_function(self, name: str, arguments: Json) -> CapturedResult:
        if self._code_tool:
            script = _CALL_SCRIPT % (format_json(name), format_json(arguments))
            return await self._send_call(self._code_tool, {"content": script})
        return await self._send_call(self._chat_names[name], arguments)

    def _register_function(self, function: Json, deferred_tools: list[Json]) -> CapturedFunction:
        """A `ChatView` prefixes a function's name and description with those of its namespace. This undoes that."""
        description = function.get("description") or ""
        deferred = next((tool for tool in deferred_tools if description.endswith(tool["description"])), None)
        name = (deferred or function)["name"]
        self._chat_names[name] = function["name"]
        return CapturedFunction(name, description, function.get("parameters") or {}, is_deferred=bool(deferred))

    async def _list_code_functions(self, code_tool: str) -> list[CapturedFunction]:
        listing = ""
        for offset in count(0, _CHUNK_CHARS):
            output = await self._send_call(code_tool, {"content": _LIST_SCRIPT % (offset, offset + _CHUNK_CHARS)})
            if not (match := _CHUNK_PATTERN.search(output.text)):
                raise NativeClientError(f"{self._name} could not list its tools in code mode: {output.text[:200]}")
            listing += match[1]
            if len(match[1]) < _CHUNK_CHARS:
                break
        entries, paragraphs = decode_lenient_json(listing)
        functions = []
        for name, indexes in entries:
            text = "\n\n".join(paragraphs[index] for index in indexes)
            description, _, declaration = text.rpartition(_DECLARATION_SEPARATOR)
            functions.append(CapturedFunction(name, description or text, declaration, is_deferred=True))
        return functions

    async def _begin_first_turn(self) -> ChatView:
        """A client may begin a turn before it has listed the tools. That must not count as a loss of them."""
        chat = await self._begin_turn()
        # A client may disconnect from a server that writes noise, before it lists the tools.
        servers = [server for server in self._servers if not server.script.has_stdout_noise]
        if all(server.is_listed.is_set() for server in servers):
            return chat
        assert self._pending
        self._pending.send_reply(GatewayReply("Done."))
        if await self._driver.wait_for_request():
            raise NativeClientError(f"{self._name} did not end its turn after a final answer")
        try:
            async with asyncio.timeout(_LIST_TIMEOUT_SECONDS):
                for server in servers:
                    await server.is_listed.wait()
        except TimeoutError:
            raise NativeClientError(f"{self._name} did not list the tools in {_LIST_TIMEOUT_SECONDS} s") from None
        return await self._begin_turn()

    async def _begin_turn(self) -> ChatView:
        self._driver.begin_turn("Make the next calls.")
        self._pending = await self._driver.wait_for_request()
        if self._pending is None:
            raise NativeClientError(f"{self._name} ended a turn without a model request")
        return self._pending.request.chat

    async def _send_call(self, name: str, arguments: Json) -> CapturedResult:
        assert self._pending
        call = ToolCallRequest(id=f"call_{next(self._call_numbers)}", name=name, arguments=format_json(arguments))
        self._pending.send_reply(GatewayReply(calls=[call]))
        self._pending = await self._driver.wait_for_request()
        # A client may end the turn when an approval is refused. The next turn's history has the result.
        messages = (self._pending.request.chat if self._pending else await self._begin_turn()).messages
        call_index = max((index for index, message in enumerate(messages) if "tool_calls" in message), default=0)
        # Some wire formats carry a result's images in a user message after it.
        replies = messages[call_index + 1 :]
        return CapturedResult(
            text="\n".join(message["content"] for message in replies if message["role"] == "tool"),
            image_count=sum(len(message.get("images", ())) for message in replies),
        )


def _get_context(chat: ChatView) -> str:
    descriptions = (tool["function"].get("description") or "" for tool in chat.tools)
    return "\n".join([*(message["content"] for message in chat.messages), *descriptions])


def _list_deferred_tools(tools: list[Json]) -> list[Json]:
    """`tools` is in the client's wire format, in which a namespace contains tools."""
    nested_tools = [nested for tool in tools for nested in tool.get("tools", ())]
    return [tool for tool in (*tools, *nested_tools) if tool.get("defer_loading") and tool.get("description")]
