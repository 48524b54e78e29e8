import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.emulation.arguments import coerce_arguments
from hubbub_workers.emulation.catalogue.builder import get_client_catalogue
from hubbub_workers.emulation.results.presentation import present_result
from hubbub_workers.inspection.schema_validation import can_validate_with, find_schema_error, find_validation_error
from tests.support.emulation import build_tool

KEYWORDS = st.sampled_from(
    [
        *(
            "type",
            "object",
            "array",
            "null",
            "string",
            "properties",
            "items",
            "required",
            "enum",
            "const",
            "description",
        ),
        *("anyOf", "allOf", "not", "$ref", "$defs", "$schema", "#", "#/$defs/type", "#/properties"),
        *("content", "structuredContent", "text", "image", "resource", "mimeType", "data", "annotations", "audience"),
    ]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | KEYWORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4),
    max_leaves=12,
)
JSON_OBJECTS = st.dictionaries(KEYWORDS, JSON_VALUES, max_size=4)
SERVER = Server(name="shop", url="http://127.0.0.1/")


def nest_value(depth, wrap, value):
    for _ in range(depth):
        value = wrap(value)
    return value


def build_exponential_schema(**root):
    """Fifty definitions that each refer twice to the next."""
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
    return {"type": "object", "$ref": "#/$defs/d0", "$defs": definitions | {"d50": {"type": "object"}}, **root}


PATHOLOGICAL_SCHEMAS = {
    "cyclic": {"type": "object", "allOf": [{"$ref": "#"}, {"$ref": "#"}]},
    "doubling": build_exponential_schema(),
    "doubling-unevaluated": build_exponential_schema(unevaluatedProperties=False),
    "deep": nest_value(45, lambda inner: {"type": "object", "properties": {"a": inner}}, {}),
    "backtracking": {"type": "object", "properties": {"b": {"not": {"pattern": r"^(?=a)(a+)+\1$"}}}},
    "branching": {"type": "object", "allOf": [{"properties": {"a": {"$ref": "#"}}}] * 2},
}


@given(JSON_OBJECTS, JSON_VALUES, JSON_VALUES)
def test_any_tool_is_offered_or_reported_and_never_changed(schema, extra, other):
    schemas = schema, {"type": "object", "properties": {"a": schema}, "$defs": extra}
    pages = [
        [
            *(build_tool(f"t{n}", inputSchema=each, _meta=extra, description=other) for n, each in enumerate(schemas)),
            other,
        ]
    ]
    before = copy.deepcopy(pages)
    for profile in load_profiles().values():
        for model in ("openai/gpt-4o", "gemini/gemini-3-pro"):
            catalogue = get_client_catalogue(pages, None, SERVER, profile, model, None)
            accounted_tools = {*catalogue.names.values(), *(change.tool for change in catalogue.changes)}
            assert accounted_tools >= {"t0", "t1"} or any(change.lost == "server" for change in catalogue.changes)
            assert json.dumps(catalogue.tools)
    assert pages == before


@given(st.lists(JSON_OBJECTS | JSON_VALUES) | JSON_VALUES, JSON_VALUES, JSON_OBJECTS, st.sampled_from(["ok", "error"]))
def test_any_result_becomes_text(content, structured, schema, status):
    result = {"content": content, "structuredContent": structured}
    call = ToolCallEvent(tool="find", arguments={}, origin="model", status=status, result=result)
    for profile in load_profiles().values():
        assert isinstance(present_result(call, build_tool(outputSchema=schema, _meta=structured), profile).text, str)


@given(JSON_OBJECTS, JSON_OBJECTS)
def test_coercion_under_any_schema_keeps_the_arguments_names(schema, arguments):
    assert coerce_arguments(schema, arguments).keys() == arguments.keys()


async def test_malformed_tools_do_not_affect_valid_ones(emulator, fake_server):
    fake_server.set_tools(
        7, {"name": 7}, {"name": "bare"}, build_tool(), build_tool(), build_tool(description="Another.")
    )
    async with emulator("spec") as chat:
        assert list(chat.functions) == ["find"]
        assert [change.rule for change in chat.offered.changes] == ["tool-malformed"] * 2 + [
            "name-clash",
            "tool-malformed",
        ]


@pytest.mark.parametrize("client", ["claude-code", "codex", "copilot-vscode", "gemini-cli"])
@pytest.mark.parametrize("name", PATHOLOGICAL_SCHEMAS)
async def test_a_schema_cannot_hang_a_call(emulator, fake_server, client, name):
    fake_server.set_tools(build_tool(inputSchema=PATHOLOGICAL_SCHEMAS[name], outputSchema=PATHOLOGICAL_SCHEMAS[name]))
    arguments = nest_value(40, lambda inner: {"a": inner}, {}) | {"b": "a" * 5000 + "!"}
    fake_server.reply = {"content": [], "structuredContent": arguments}
    assert (await emulator.get_tool_result(client, arguments)).status == "sent"


def test_external_references_are_not_fetched(tmp_path):
    (tmp_path / "text.json").write_text('{"type": "string"}')
    uri = (tmp_path / "text.json").as_uri()
    assert not can_validate_with({"$ref": uri})
    assert find_validation_error({"$ref": uri}, 7) is None
    assert find_schema_error({"$schema": uri, "type": "object"}) is None


def test_ordinary_references_and_lookaheads_are_still_checked():
    tree = {"type": "object", "properties": {"kids": {"items": {"$ref": "#"}}, "id": {"pattern": r"^(?!\.)"}}}
    assert find_validation_error(tree, {"kids": [{"kids": [], "id": "a"}]}) is None
    assert find_validation_error(tree, {"kids": [{"kids": [3]}]}).startswith("kids/0/kids/0: ")
    assert find_validation_error(tree, {"id": ".a"}).startswith("id: ")


def test_a_schema_is_judged_by_the_draft_that_it_declares():
    pair = {"items": [{"type": "string"}]}
    assert find_schema_error(pair).startswith("items: ")
    assert find_schema_error(pair | {"$schema": "http://json-schema.org/draft-07/schema#"}) is None


@pytest.mark.parametrize("client", ["copilot-cli", "copilot-vscode", "spec"])
async def test_a_catalogue_of_5000_tools_is_usable(emulator, fake_server, client):
    fake_server.set_tools(*(build_tool(f"{n}-{'x' * 70}") for n in range(5000)))
    async with emulator(client) as chat:
        assert len(chat.names) == 5000
        assert (await chat.load_function(f"4999-{'x' * 70}"))["description"] == "Finds."
