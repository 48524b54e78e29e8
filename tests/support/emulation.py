"""The `emulator` fixture, which opens an emulated client. The test makes the model's tool calls.

`fake_server` is an in-process MCP server that returns the tools and results that the test assigns.
"""

import json
from contextlib import asynccontextmanager
from itertools import count

import pytest

from hubbub.schemas.events import ToolCallRequest, ToolsOfferedEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import filter_events
from tests.servers import store_rpc

CLIENTS = (
    *("spec", "chatgpt", "claude-code", "claude-desktop", "codex"),
    *("copilot-cli", "copilot-cloud", "copilot-vscode", "cursor", "gemini-cli", "opencode"),
)


def build_tool(name="find", properties=None, **fields):
    """Returns a read-only tool definition."""
    schema = {"type": "object", "properties": properties or {}}
    return {
        "name": name,
        "description": "Finds.",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": True},
    } | fields


class FakeMcpServer(store_rpc.Server):
    def __init__(self):
        super().__init__("shop", "Prices are in euros.")
        self.pages = [[build_tool()]]
        self.reply = store_rpc.build_text_result("Done.")
        self.calls = []
        self.paginate_tools = self._get_page
        self.page_request_count = 0

    def _get_page(self, _, cursor):
        self.page_request_count += 1
        page_index = int(cursor or 0)
        return {"tools": self.pages[page_index]} | (
            {"nextCursor": str(page_index + 1)} if self.pages[page_index + 1 :] else {}
        )

    async def call_tool(self, params):
        self.calls.append((params["name"], params["arguments"]))
        return self.reply

    def set_tools(self, *tools):
        self.pages = [list(tools)]


@pytest.fixture
async def fake_server():
    from aiohttp import test_utils, web

    server = FakeMcpServer()

    async def handle_request(request):
        if "origin" in request.headers:
            return web.Response(status=403)
        status, reply, _ = await server.handle_http_request(request.method, None, await request.read())
        return web.json_response(reply, status=status) if reply else web.Response(status=status)

    async with test_utils.RawTestServer(handle_request) as listener:
        server.url = str(listener.make_url("/mcp"))
        yield server


class FakeClientHost:
    """A client host that approves every call, unless the test replaces `decide`."""

    def __init__(self):
        self.asked = []
        self.writes = 0
        self.decide = lambda arguments: arguments

    async def approve_call(self, tool, arguments, *, editable):
        self.asked.append((tool, editable))
        return self.decide(arguments)

    async def answer_elicitation(self, params):
        return {"action": "accept", "content": {"street": "Mill Lane"}}

    async def answer_sampling(self, params):
        return {"role": "assistant", "model": "test", "content": {"type": "text", "text": "Walk further."}}

    async def mark_write_started(self):
        self.writes += 1


class EmulatedChat:
    """The model-facing interface of an open client."""

    def __init__(self, client, trace):
        self.client = client
        self._trace = trace
        self._ids = count()

    @property
    def offered(self):
        return filter_events(ToolsOfferedEvent, self._trace.events)[-1]

    @property
    def functions(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.client.tools}

    @property
    def names(self):
        """Maps each server tool name to the name offered to the model."""
        return {tool: name for name, tool in self.offered.names.items()}

    def get_changes(self, rule):
        return [
            change
            for event in filter_events(ToolsOfferedEvent, self._trace.events)
            for change in event.changes
            if change.rule == rule
        ]

    async def call_tool(self, name, arguments=None):
        """Calls a tool by its server name or offered name. `arguments` is a dict or a raw string."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        return await self.client.handle_tool_call(
            ToolCallRequest(id=f"call-{next(self._ids)}", name=self.names.get(name, name), arguments=text)
        )

    async def load_function(self, tool):
        """Returns the function definition offered for `tool`, after a tool search if it is deferred."""
        name = self.names[tool]
        if name not in self.functions:
            await self.call_tool(self.client.profile.deferral.search_tool, {"query": name})
        return self.functions[name]


class ClientEmulator:
    def __init__(self, connector, fake_server):
        self.connector = connector
        self.host = FakeClientHost()
        self.fake_server = fake_server

    @asynccontextmanager
    async def __call__(self, client, server=None, *, model="openai/gpt-5", overlay=None, timeout=None, **fields):
        """Opens `client`, a profile name or an entry of a suite's `profiles`. `fields` are fields of Server."""
        from hubbub.suite_files.clients.registry import load_profiles
        from hubbub_workers.emulation.client import open_client

        profile = load_profiles()[client] if isinstance(client, str) else load_profiles([client])[client["name"]]
        server = server or Server(**{"name": "shop", "url": self.fake_server.url} | fields)
        trace, network = self.connector.trace, self.connector.network
        async with open_client(
            server,
            profile,
            trace=trace,
            network=network,
            model=model,
            overlay=overlay,
            timeout=timeout,
            host=self.host,
        ) as emulated_client:
            yield EmulatedChat(emulated_client, trace)

    async def get_tool_result(self, client, arguments=None, **options):
        """Calls `find` once, and returns the result that the model receives."""
        async with self(client, **options) as chat:
            return await chat.call_tool("find", arguments)

    async def load_function(self, client, **options):
        async with self(client, **options) as chat:
            return await chat.load_function("find")


@pytest.fixture
def emulator(connector, fake_server):
    return ClientEmulator(connector, fake_server)
