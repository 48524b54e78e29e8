import pytest

from tests.support.emulation import build_tool


def return_found(_):
    return "Found."


@pytest.mark.parametrize(
    ("tools", "kind"),
    [
        ([build_tool(), build_tool(description="Another.")], "protocol-violation"),
        ([build_tool(description=["Finds."])], "protocol-violation"),
        ([build_tool(inputSchema={"type": "array", "items": {}})], "invalid-schema"),
        ([build_tool(properties={"a": {"type": "int"}})], "invalid-schema"),
        ([build_tool(outputSchema={"type": "object", "required": True})], "invalid-schema"),
        (
            [build_tool(inputSchema={"type": "object", "required": ["a"], "additionalProperties": False})],
            "invalid-schema",
        ),
    ],
)
async def test_a_faulty_definition_gives_one_kind_under_all_clients(tool_checker, tools, kind):
    outcome = await tool_checker(*((each, return_found) for each in tools), clients="all", server={"tools": []})
    assert outcome.problems == {(kind, "find")}


async def test_a_handshake_without_a_version_or_the_tools_capability_breaks_the_protocol(tool_checker, fake_server):
    initialize = fake_server.initialize
    fake_server.initialize = lambda params: initialize(params) | {"serverInfo": {"name": "shop"}, "capabilities": {}}
    outcome = await tool_checker((build_tool(), return_found))
    assert {detection.key for detection in outcome.get_detections("protocol-violation")} == {
        "server-info",
        "undeclared-tools",
    }


async def test_common_omissions_give_one_advice_note_each(tool_checker):
    outcome = await tool_checker(
        *((build_tool(name, description="", annotations={}), return_found) for name in ("a", "b"))
    )
    assert outcome.problems == set()
    assert [(each.key, each.tool) for each in outcome.get_detections("advice")] == [
        ("descriptions", None),
        ("annotations", None),
    ]


async def test_a_client_that_could_not_reach_the_server_is_noted(checker, store_server):
    outcome = await checker(store_server.build_stdio_server(tools=[]), clients=["spec", "chatgpt"])
    assert outcome.get_affected_clients("untested") == {"chatgpt"}


async def test_a_client_is_judged_by_the_tools_that_it_was_given(tool_checker, fake_server):
    dotted = build_tool("books.find")
    fake_server.paginate_tools = lambda *_: {
        "tools": [build_tool() if fake_server.client["clientInfo"]["name"] == "claude-ai" else dotted]
    }
    assert (await tool_checker((dotted, return_found), clients=["spec", "claude-desktop"])).problems == set()
