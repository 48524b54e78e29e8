import sys

import pytest

from hubbub.schemas.events import ConnectedEvent, ToolsListedEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Overlay
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.emulation.catalogue.builder import get_catalogue_for_connection
from hubbub_workers.emulation.errors import FatalCatalogueError
from tests.support.emulation import CLIENTS, build_tool

every_client = pytest.mark.parametrize("client", CLIENTS)


@every_client
async def test_pagination_depends_on_the_client(emulator, fake_server, client):
    fake_server.pages = [[build_tool("one")], [build_tool("two")]]
    first_only = client in ("claude-desktop", "gemini-cli")
    async with emulator(client) as chat:
        assert list(chat.names) == (["one"] if first_only else ["one", "two"])
        assert bool(chat.get_changes("pages-unread")) == first_only
    assert fake_server.page_request_count == (1 if first_only else 2)


@pytest.mark.parametrize(("allowed", "lost"), [(None, ["tool"]), (["one"], [])])
def test_the_catalogue_names_the_tools_on_unread_pages(allowed, lost):
    connected = ConnectedEvent(transport="http", protocol="2025-11-25", server={}, capabilities={})
    server = Server(url="http://127.0.0.1/", tools=allowed)
    catalogue = get_catalogue_for_connection(
        connected,
        ToolsListedEvent(pages=[[build_tool("one")], [build_tool("two")]]),
        server,
        load_profiles()["gemini-cli"],
        None,
        None,
    )
    assert [change.lost for change in catalogue.changes if "`two`" in change.detail] == lost


@pytest.mark.parametrize(("transport", "names"), [("http", ["valid"]), ("stdio", ["valid", "find"])])
def test_the_newest_protocol_drops_a_tool_with_a_bad_header_parameter_over_http(transport, names):
    connected = ConnectedEvent(transport=transport, protocol="2026-07-28", server={}, capabilities={})
    listed = ToolsListedEvent(
        pages=[[build_tool("valid"), build_tool(properties={"a": {"type": "string", "x-mcp-header": "a b"}})]]
    )
    assert (
        list(
            get_catalogue_for_connection(
                connected, listed, Server(url="http://127.0.0.1/"), load_profiles()["spec"], None, None
            ).names
        )
        == names
    )


@every_client
async def test_list_changes_are_applied_per_client(emulator, store_server, client):
    async with emulator(client, store_server.build_stdio_server("with-unlock")) as chat:
        await chat.call_tool("unlock")
        result = await chat.call_tool("read_vault")
    assert ("three gold bars" in result.text) == (client not in ("chatgpt", "codex"))


@every_client
async def test_descriptions_and_instructions_are_truncated_per_client(emulator, fake_server, client):
    fake_server.set_tools(build_tool(description="§" * 20_000))
    fake_server.instructions = "§" * 600_000
    async with emulator(client) as chat:
        lengths = len((await chat.load_function("find"))["description"]), (chat.client.instructions or "").count("§")
        rules = set(filter(chat.get_changes, ("description-cut", "instructions-cut", "instructions-dropped")))
    assert (lengths, rules) == {
        "claude-code": ((16_384, 4096), {"description-cut", "instructions-cut"}),
        "claude-desktop": ((20_000, 0), {"instructions-dropped"}),
        "codex": ((20_000, 240), {"instructions-cut"}),
        "copilot-cli": ((20_000, 0), {"instructions-dropped"}),
    }.get(client, ((20_000, 600_000), set()))


@pytest.mark.parametrize(("client", "expected_counts"), [("codex", (240, 3000)), ("copilot-cli", (160, 0))])
async def test_deferral_limits_the_initial_instructions(emulator, fake_server, client, expected_counts):
    fake_server.set_tools(*(build_tool(f"t{n}") for n in range(20)))
    fake_server.instructions = "§" * 3000
    async with emulator(client) as chat:
        search_result = await chat.call_tool("tool_search", {"query": "finds"})
        assert (chat.client.instructions.count("§"), search_result.text.count("§")) == expected_counts


NOISY_SERVER = """
import json, sys
for message in map(json.loads, sys.stdin):
    if message["method"] == sys.argv[1]:
        print("Handling a request")
    tools = [{"name": "find", "inputSchema": {"type": "object"}}]
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": tools}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize(
    ("client", "noisy_method", "expected_names"),
    [("gemini-cli", "tools/list", []), ("gemini-cli", "initialize", ["find"]), ("codex", "tools/list", ["find"])],
)
async def test_stdout_noise_after_the_handshake_may_lose_the_server(emulator, client, noisy_method, expected_names):
    async with emulator(client, Server(command=[sys.executable, "-c", NOISY_SERVER, noisy_method])) as chat:
        assert list(chat.names) == expected_names


@every_client
async def test_app_only_tools_are_hidden_per_client(emulator, fake_server, client):
    fake_server.set_tools(build_tool(_meta={"ui": {"visibility": ["app"]}}))
    async with emulator(client) as chat:
        assert ("find" in chat.names) == (client in ("copilot-cli", "cursor", "gemini-cli", "opencode"))
        assert await chat.client.call_tool_directly("find", {}, origin="app")


@pytest.mark.parametrize(("client", "count", "expected_count"), [("codex", 2048, 2048), ("codex", 2049, 0)])
async def test_a_server_over_the_cap_is_lost(emulator, fake_server, client, count, expected_count):
    fake_server.set_tools(*(build_tool(f"t{n}") for n in range(count)))
    async with emulator(client) as chat:
        assert len(chat.names) == expected_count


async def test_a_cap_may_lose_the_tools_past_it(emulator, fake_server):
    fake_server.set_tools(build_tool("one"), build_tool("two"), build_tool("three"))
    async with emulator({"name": "small", "tool_cap": {"limit": 2}}) as chat:
        assert list(chat.functions) == ["one", "two"]
        assert (await chat.call_tool("three")).status == "unknown-tool"


@pytest.mark.parametrize("client", ["copilot-vscode"])
async def test_a_cap_may_lose_the_chat(emulator, fake_server, client):
    fake_server.set_tools(*(build_tool(f"t{n}") for n in range(123)))
    with pytest.raises(FatalCatalogueError, match="129 tools, and the client takes 128"):
        await emulator.get_tool_result({"name": "ungrouped", "extends": client, "deferral": None})


@every_client
async def test_the_overlay_comes_before_the_clients_rules(emulator, fake_server, client):
    fake_server.set_tools(build_tool(properties={"id": {"type": "string"}}))
    tool_overlay = {"description": "§" * 20_000, "parameters": {"id": "An order's id.", "nope": "?"}}
    overlay = Overlay(instructions="Ask first.", tools={"find": tool_overlay, "missing": {"description": "?"}})
    async with emulator(client, overlay=overlay) as chat:
        function = await chat.load_function("find")
        assert function["description"] == "§" * (16_384 if client == "claude-code" else 20_000)
        assert function["parameters"]["properties"]["id"]["description"] == "An order's id."
        assert ("Ask first." in (chat.client.instructions or "")) == (client not in ("claude-desktop", "copilot-cli"))
        assert "`nope`" in str(chat.get_changes("overlay")) and "`missing`" in str(chat.get_changes("overlay"))
    assert (await emulator.load_function(client))["description"] == "Finds."


@pytest.mark.parametrize("fields", [{"tools": ["one"]}, {"exclude_tools": ["two"]}])
async def test_a_tool_outside_the_allowlist_is_neither_offered_nor_called(emulator, fake_server, fields):
    fake_server.set_tools(build_tool("one"), build_tool("two"))
    async with emulator("spec", writes="allow", **fields) as chat:
        assert list(chat.functions) == ["one"]
        assert (await chat.call_tool("two")).status == "unknown-tool"
        assert await chat.client.call_tool_directly("two", {}, origin="app") is None
    assert fake_server.calls == []


async def test_conversations_share_one_list_until_the_catalogue_differs(emulator, fake_server):
    async with emulator("copilot-vscode") as first, emulator("copilot-vscode") as second:
        assert first.client.tools is second.client.tools
    fake_server.set_tools(build_tool(description="Finds more."))
    assert (await emulator.load_function("copilot-vscode"))["description"] == "Finds more."
