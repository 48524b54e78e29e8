import pytest

from tests.support.emulation import CLIENTS, build_tool

every_client = pytest.mark.parametrize("client", CLIENTS)
SEARCH_TOOLS = {"claude-code": "ToolSearch", "codex": "tool_search", "cursor": "tool_search"}
RIVAL_TOOLS = {
    "claude-code": "TaskList",
    "codex": "update_plan",
    "copilot-cli": "task",
    "copilot-cloud": "list_issues",
    "copilot-vscode": "manage_todo_list",
    "cursor": "search_code",
    "gemini-cli": "write_todos",
}
RESOURCE_TOOLS = {
    "claude-code": ("ListMcpResourcesTool", "ReadMcpResourceTool"),
    "codex": ("list_mcp_resources", "read_mcp_resource"),
    "gemini-cli": ("list_mcp_resources", "read_mcp_resource"),
}


@pytest.mark.parametrize(("client", "rival"), RIVAL_TOOLS.items())
async def test_a_rival_is_offered_does_nothing_and_is_recorded(emulator, fake_server, client, rival):
    async with emulator(client) as chat:
        assert rival in chat.functions
        result = await chat.call_tool(rival)
    assert (result.status, result.tool, fake_server.calls) == ("rival", None, [])
    assert result in emulator.connector.trace.events


@pytest.mark.parametrize("client", sorted({*CLIENTS} - {*RIVAL_TOOLS}))
async def test_a_profile_without_rivals_offers_only_server_tools(emulator, client):
    async with emulator(client) as chat:
        assert list(chat.functions) == (["shop_find", "read"] if client == "opencode" else ["find"])


@every_client
async def test_a_deferred_tool_is_announced_and_then_found_by_what_it_does(emulator, store_server, client):
    async with emulator(client, store_server.start_http_server()) as chat:
        name = chat.names["track_parcel"]
        assert (name in chat.functions) == (client not in SEARCH_TOOLS)
        assert (name in (chat.client.instructions or "")) == (client in ("claude-code", "cursor"))
        if client in SEARCH_TOOLS:
            before = chat.client.tools
            result = await chat.call_tool(SEARCH_TOOLS[client], {"query": "carriers"})
            assert (result.status, result.text) == ("built-in", f"You can now call: {name}")
            assert (
                chat.client.tools
                == chat.offered.tools
                == [*before, {"type": "function", "function": chat.functions[name]}]
            )
            assert name not in str(before)


@pytest.mark.parametrize(
    ("client", "model", "count", "deferred"),
    [
        ("copilot-cli", "openai/gpt-5", 14, False),
        ("copilot-cli", "openai/gpt-5", 15, True),
        ("copilot-vscode", "openai/gpt-5", 82, False),
        ("copilot-vscode", "openai/gpt-5", 83, True),
        ("copilot-vscode", "anthropic/claude-sonnet-4-5", 1, True),
        ("copilot-vscode", "bedrock/us.anthropic.claude-opus-4-6-v1", 1, True),
        ("copilot-vscode", "anthropic/claude-haiku-4-5", 1, False),
    ],
)
async def test_deferral_may_depend_on_the_count_or_the_model(emulator, fake_server, client, model, count, deferred):
    fake_server.set_tools(*(build_tool(f"t{n}") for n in range(count)))
    async with emulator(client, model=model) as chat:
        assert (chat.names["t0"] not in chat.functions, "tool_search" in chat.functions) == (deferred, deferred)


@pytest.mark.parametrize("client", ["claude-code"])
async def test_a_tool_can_opt_out_of_deferral(emulator, fake_server, client):
    fake_server.set_tools(build_tool("one", _meta={"anthropic/alwaysLoad": True}), build_tool("two"))
    async with emulator(client) as chat:
        assert [name for name in chat.functions if "shop" in name] == ["mcp__shop__one"]


@pytest.mark.parametrize(("client", "max_results"), [("codex", 8), ("claude-code", 5)])
async def test_search_results_are_limited_and_rank_an_exact_name_first(emulator, fake_server, client, max_results):
    fake_server.set_tools(*(build_tool(f"listRegion{n}") for n in range(30)))
    async with emulator(client) as chat:
        found = (
            (await chat.call_tool(SEARCH_TOOLS[client], {"query": "select:listRegion17 regions"}))
            .text.split(": ")[1]
            .split(", ")
        )
    assert (len(found), found[0]) == (max_results, "mcp__shop__listRegion17")


@pytest.mark.parametrize("query", ["", "zebra", '" OR * NEAR(', "\0", None, ["?"]])
async def test_a_search_without_matches_returns_a_message(emulator, query):
    async with emulator("codex") as chat:
        assert (await chat.call_tool("tool_search", {"query": query})).text.startswith("No tool matches")


async def test_loaded_tools_stay_under_the_providers_limit(emulator, fake_server):
    fake_server.set_tools(*(build_tool(f"t{n}") for n in range(140)))
    async with emulator("codex") as chat:
        for n in range(140):
            await chat.load_function(f"t{n}")
        assert len(chat.client.tools) <= 128


@every_client
async def test_resources_reach_the_model_only_where_the_client_has_tools_for_them(emulator, fake_server, client):
    async with emulator(client) as chat:
        initial_names = set(chat.functions)
    fake_server.resources["shop://returns"] = {"mimeType": "text/plain", "text": "Thirty days."}
    async with emulator(client) as chat:
        added = set(chat.functions) - initial_names
        assert added - {"list_mcp_resource_templates"} == set(RESOURCE_TOOLS.get(client, ()))
        if added:
            list_tool, read_tool = RESOURCE_TOOLS[client]
            assert "shop://returns" in (await chat.call_tool(list_tool)).text
            assert "Thirty days." in (await chat.call_tool(read_tool, {"uri": "shop://returns"})).text
            assert "Resource not found" in (await chat.call_tool(read_tool, {"uri": "shop://nope"})).text
