import pytest

from hubbub_workers.emulation.errors import FatalCatalogueError
from tests.support.emulation import CLIENTS, build_tool

TEXT = {"type": "string"}
GPT4, GPT5, CLAUDE, GEMINI = "openai/gpt-4.1", "openai/gpt-5", "anthropic/claude-haiku-4-5", "gemini/gemini-3-pro"
BOUNDED = {"type": "integer", "minimum": 1, "default": 5, "description": "How many."}
TUPLE = {"type": "array", "items": [TEXT, {"type": "number"}]}
OPTIONAL = {"type": ["string", "null"]}
UNION = {"type": ["string", "number", "null"]}
ANY_OF_SCHEMA = {
    "type": "object",
    "properties": {"note": TEXT},
    "anyOf": [{"properties": {"id": TEXT}, "required": ["id"]}, {"properties": {"url": TEXT}, "required": ["url"]}],
}


@pytest.mark.parametrize(
    ("client", "model", "original", "expected"),
    [
        ("copilot-vscode", GPT5, BOUNDED, BOUNDED),
        ("copilot-vscode", GPT4, BOUNDED, {"type": "integer", "description": "How many."}),
        ("copilot-vscode", GPT4, {"description": "x" * 1025}, {"description": "x" * 1024}),
        ("copilot-vscode", GPT5, {"description": "x" * 1025}, {"description": "x" * 1025}),
        ("copilot-vscode", GPT4, {"properties": {"format": TEXT}}, {"properties": {"format": TEXT}}),
        ("copilot-vscode", CLAUDE, TUPLE, {"type": "array", "items": {"anyOf": TUPLE["items"]}}),
        ("copilot-vscode", GPT5, TUPLE, TUPLE),
        ("copilot-vscode", GEMINI, OPTIONAL, {"type": "string", "nullable": True}),
        ("copilot-vscode", GEMINI, UNION, {"type": ["string", "number"]}),
        ("copilot-vscode", GPT5, OPTIONAL, OPTIONAL),
        (
            "copilot-vscode",
            GPT5,
            {"type": "object", "properties": {"a": TEXT}, "required": ["a", "b"]},
            {"type": "object", "properties": {"a": TEXT}, "required": ["a"]},
        ),
        ("gemini-cli", GEMINI, OPTIONAL, {"type": "string", "nullable": True}),
        ("gemini-cli", GEMINI, UNION, UNION),
        ("copilot-cli", GEMINI, OPTIONAL, OPTIONAL),
        ("codex", GPT5, BOUNDED, {"type": "integer", "minimum": 1, "description": "How many."}),
        ("copilot-cli", GPT5, BOUNDED, {"type": "integer", "default": 5, "description": "How many. {minimum: 1}"}),
        ("copilot-cli", GPT5, {"type": "array"}, {"type": "array", "items": {}}),
        ("codex", GPT5, {"$ref": "#"}, {"$ref": "#"}),
        ("codex", GPT5, {"const": "a"}, {"type": "string", "enum": ["a"]}),
        ("codex", GPT5, {"minimum": 1}, {"type": "number", "minimum": 1}),
        ("codex", GPT5, {"description": "Anything."}, {}),
        ("codex", GPT5, {"type": "array"}, {"type": "array", "items": TEXT}),
        ("codex", GPT5, {"type": "object"}, {"type": "object", "properties": {}}),
        ("codex", GPT5, True, TEXT),
        ("claude-code", CLAUDE, ANY_OF_SCHEMA, ANY_OF_SCHEMA),
        *(
            (client, GPT4, BOUNDED, BOUNDED)
            for client in CLIENTS
            if client not in ("codex", "copilot-cli", "copilot-vscode", "opencode")
        ),
    ],
)
async def test_parameter_schemas_are_rewritten_per_client(emulator, fake_server, client, model, original, expected):
    fake_server.set_tools(build_tool(properties={"it": original}))
    async with emulator(client, model=model) as chat:
        assert (await chat.load_function("find"))["parameters"]["properties"]["it"] == expected
        assert bool(chat.get_changes("schema-rewritten") + chat.get_changes("schema-trimmed")) == (expected != original)
        assert chat.client.definitions["find"]["inputSchema"]["properties"]["it"] == original


@pytest.mark.parametrize(
    ("client", "original", "expected"),
    [
        ("spec", ANY_OF_SCHEMA, ANY_OF_SCHEMA),
        ("copilot-vscode", ANY_OF_SCHEMA, {"type": "object", "properties": {"note": TEXT}}),
        ("copilot-vscode", {"type": "array"}, {"type": "object", "properties": {}}),
        ("copilot-vscode", {"type": "object"}, {"type": "object", "properties": {}}),
        (
            "claude-code",
            ANY_OF_SCHEMA,
            {"type": "object", "properties": {"note": TEXT, "id": TEXT, "url": TEXT}, "required": []},
        ),
        (
            "codex",
            {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": TEXT, "b": TEXT}},
            {"type": "object", "properties": {"a": TEXT}},
        ),
        (
            "copilot-cli",
            {"type": "object", "oneOf": [TEXT]},
            {"type": "object", "description": '{oneOf: [{"type":"string"}]}'},
        ),
        ("opencode", {"type": "object"}, {"type": "object", "additionalProperties": False}),
    ],
)
async def test_root_schemas_are_rewritten_per_client(emulator, fake_server, client, original, expected):
    fake_server.set_tools(build_tool(inputSchema=original))
    assert (await emulator.load_function(client))["parameters"] == expected


@pytest.mark.parametrize(
    ("client", "fields", "expected"),
    [
        ("claude-code", {"inputSchema": ANY_OF_SCHEMA}, "Give one of these groups: (id) or (url). Finds."),
        ("copilot-vscode", {"description": ""}, "This tool has no description."),
    ],
)
async def test_a_rewrite_may_reach_the_description(emulator, fake_server, client, fields, expected):
    fake_server.set_tools(build_tool(**fields))
    assert (await emulator.load_function(client))["description"] == expected


LARGE_SCHEMA = {"type": "string", "enum": ["x" * 5000]}


def nest_schema(schema, depth):
    return nest_schema({"type": "object", "properties": {"in": schema}}, depth - 1) if depth else schema


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        ({"type": "string", "description": "x" * 4800}, {"type": "string", "description": "x" * 4800}),
        ({"type": "string", "description": "x" * 5000}, TEXT),
        ({"$ref": "#/$defs/big"}, {}),
        (nest_schema(LARGE_SCHEMA, 3), nest_schema({}, 2)),
        ({"anyOf": [LARGE_SCHEMA, TEXT]}, {}),
    ],
)
@pytest.mark.parametrize("client", ["codex"])
async def test_a_large_schema_is_compacted_step_by_step(emulator, fake_server, client, original, expected):
    fake_server.set_tools(
        build_tool(inputSchema={"type": "object", "properties": {"it": original}, "$defs": {"big": LARGE_SCHEMA}})
    )
    assert (await emulator.load_function(client))["parameters"]["properties"]["it"] == expected


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("original", "losses"),
    [
        ({"type": "array"}, {"copilot-vscode": "chat"}),
        ({"type": "number", "exclusiveMinimum": False}, {"copilot-vscode": "tool", "claude-code": "tool"}),
        (TUPLE, {"codex": "tool", "claude-code": "tool"}),
        ({"type": "array", "items": TEXT, "prefixItems": [{"type": "array"}]}, {}),
    ],
)
async def test_the_loss_scope_of_a_rejected_schema_depends_on_the_client(
    emulator, fake_server, client, original, losses
):
    fake_server.set_tools(build_tool("valid"), build_tool(properties={"it": original}))
    try:
        async with emulator(client) as chat:
            lost = {("valid", "find"): None, ("valid",): "tool"}[tuple(chat.names)]
    except FatalCatalogueError as error:
        assert (error.change.rule, error.change.tool) == ("schema-rejected", "find")
        lost = "chat"
    assert lost == losses.get(client)


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}


@pytest.mark.parametrize(
    ("client", "schema", "expected_names"),
    [
        ("claude-code", DRAFT_7 | {"properties": {"pair": TUPLE}}, ["valid", "find"]),
        ("claude-code", DRAFT_7 | {"properties": {"filter[status]": TEXT}}, ["valid"]),
        ("claude-code", {"properties": {}}, ["valid"]),
        ("gemini-cli", {"properties": {}}, []),
    ],
)
async def test_a_root_schema_may_lose_the_tool_or_the_server(emulator, fake_server, client, schema, expected_names):
    fake_server.set_tools(build_tool("valid"), build_tool(inputSchema=schema))
    async with emulator(client) as chat:
        assert list(chat.names) == expected_names


async def test_a_type_list_in_items_fails_the_chat_only_with_a_gemini_model(emulator, fake_server):
    fake_server.set_tools(build_tool(properties={"tags": {"type": "array", "items": OPTIONAL}}))
    assert await emulator.load_function("copilot-cli", model=GPT5)
    with pytest.raises(FatalCatalogueError, match="a list of types"):
        await emulator.load_function("copilot-cli", model=GEMINI)


@pytest.mark.parametrize("client", CLIENTS)
async def test_an_added_argument_is_offered_and_sent(emulator, client):
    emulator.fake_server.set_tools(
        build_tool(inputSchema={"type": "object", "properties": {}, "additionalProperties": False})
    )
    added = list((await emulator.load_function(client))["parameters"]["properties"])
    assert added == ["wait_for_previous"] * (client == "gemini-cli")
    await emulator.get_tool_result(client, dict.fromkeys(added, True))
    assert emulator.fake_server.calls == [("find", dict.fromkeys(added, True))]
