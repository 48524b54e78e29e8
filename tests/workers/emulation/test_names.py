import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.schemas.suite.server import Server
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.emulation.catalogue.builder import get_client_catalogue
from tests.support.emulation import CLIENTS, build_tool

LONG_NAME = "a" * 40 + "b" * 40
GEMINI = "gemini/gemini-3-pro"


@pytest.mark.parametrize(
    ("client", "raw", "expected_name"),
    [
        ("spec", "get-order", "get-order"),
        ("chatgpt", "get-order", "get-order"),
        ("claude-desktop", "get-order", "get-order"),
        ("copilot-cloud", "get-order", "get-order"),
        ("cursor", "get-order", "get-order"),
        ("claude-code", "get-order.v2", "mcp__My_Corner-Shop_EU__get-order_v2"),
        ("codex", "get-order.v2", "mcp__My_Corner_Shop_EU__get_order_v2"),
        ("copilot-cli", "get_order.v2", "My-Corner-Shop-EU-get_order-v2"),
        ("copilot-cli", "bücher", "My-Corner-Shop-EU-bcher-kva"),
        ("copilot-cli", LONG_NAME, "My-Corner-Shop-EU-a{40}b{6}"),
        ("copilot-vscode", "get-order.v2", "mcp_my_corner-sho_get-order_v2"),
        ("copilot-vscode", LONG_NAME, "mcp_my_corner-sho_a{40}b{6}"),
        ("gemini-cli", "get-order.v2/x", r"mcp_My_Corner-Shop_EU_get-order\.v2_x"),
        ("gemini-cli", LONG_NAME, r"mcp_My_Corner-Shop_EU_a{8}\.\.\.b{30}"),
    ],
)
async def test_the_model_sees_the_clients_name_and_the_server_its_own(
    emulator, fake_server, client, raw, expected_name
):
    fake_server.set_tools(build_tool(raw))
    async with emulator(client, name="My Corner-Shop EU", model=GEMINI) as chat:
        name = (await chat.load_function(raw))["name"]
        await chat.call_tool(name)
        assert not chat.get_changes("name-for-provider")
    assert re.fullmatch(expected_name, name)
    assert fake_server.calls == [(raw, {})]


@pytest.mark.parametrize(
    ("client", "length", "expected_lengths"),
    [("codex", 70, [81]), ("codex", 125, [128]), ("claude-code", 117, [128]), ("claude-code", 118, [])],
)
async def test_a_name_may_have_128_characters(emulator, fake_server, client, length, expected_lengths):
    fake_server.set_tools(build_tool("n" * length))
    async with emulator(client, model="anthropic/claude-haiku-4-5") as chat:
        assert list(map(len, chat.offered.names)) == expected_lengths


@pytest.mark.parametrize(
    ("client", "callable_tools"),
    [
        ("spec", ["a/b", "a b"]),
        ("codex", ["a/b", "a b"]),
        ("copilot-cli", ["a/b", "a b"]),
        ("copilot-vscode", ["a/b"]),
        ("gemini-cli", ["a b"]),
    ],
)
async def test_name_collisions_are_resolved_per_client(emulator, fake_server, client, callable_tools):
    fake_server.set_tools(build_tool("a/b"), build_tool("a b"))
    async with emulator(client) as chat:
        for name in chat.offered.names:
            await chat.call_tool(name)
        lost = [change.tool for change in chat.get_changes("name-clash") if change.lost]
    assert [name for name, _ in fake_server.calls] == callable_tools
    assert sorted(lost + callable_tools) == ["a b", "a/b"]


@pytest.mark.parametrize("invalid_name", ["orders.track", "x" * 65])
@pytest.mark.parametrize("client", ["claude-desktop"])
async def test_one_bad_name_loses_the_whole_server(emulator, fake_server, client, invalid_name):
    fake_server.set_tools(build_tool("x" * 64), build_tool(invalid_name))
    async with emulator(client) as chat:
        assert chat.client.tools == []
        assert [(c.tool, c.lost) for c in chat.get_changes("name-rejected")] == [(invalid_name, "server")]
        assert (await chat.call_tool("x" * 64)).status == "unknown-tool"


@pytest.mark.parametrize("client", ["cursor"])
async def test_a_name_that_is_too_long_beside_the_servers_loses_its_tool(emulator, fake_server, client):
    fake_server.set_tools(build_tool("x" * 55), build_tool("x" * 56))
    async with emulator(client) as chat:
        assert list(chat.names) == ["x" * 55]


@pytest.mark.parametrize(
    ("client", "model", "expected_name"),
    [
        ("spec", "openai/gpt-5", "orders_track"),
        ("spec", GEMINI, "orders.track"),
        ("gemini-cli", "openai/gpt-5", "mcp_shop_orders_track"),
    ],
)
async def test_a_name_that_only_the_provider_refuses_loses_nothing(emulator, fake_server, client, model, expected_name):
    fake_server.set_tools(build_tool("orders.track"))
    async with emulator(client, model=model) as chat:
        assert (await chat.call_tool(expected_name)).tool == "orders.track"
        assert {change.rule for change in chat.offered.changes} <= {"name-for-provider"}


async def test_a_servers_tool_is_not_shadowed_by_a_rival_or_by_a_repaired_name(emulator, fake_server):
    fake_server.set_tools(build_tool("a.b"), build_tool("a_b"), build_tool("search_code"))
    async with emulator("copilot-cloud") as chat:
        assert chat.names == {"a.b": "a_b2", "a_b": "a_b", "search_code": "search_code2"}
        assert not any(change.lost for change in chat.offered.changes)


@given(
    st.lists(st.text("ab2._- é/" + "x" * 3, min_size=1) | st.text(min_size=60), unique=True), st.sampled_from(CLIENTS)
)
def test_names_are_unique_and_valid_or_reported_as_lost(names, client):
    server = Server(name="shop", url="http://127.0.0.1/")
    catalogue = get_client_catalogue(
        [[build_tool(name) for name in names]], None, server, load_profiles()[client], "openai/gpt-5", None
    )
    function_names = [tool["function"]["name"] for tool in catalogue.tools] + list(catalogue.deferred)
    assert len(set(function_names)) == len(function_names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in function_names)
    if not any(change.lost == "server" for change in catalogue.changes):
        assert {*catalogue.names.values(), *(change.tool for change in catalogue.changes if change.lost)} == set(names)
