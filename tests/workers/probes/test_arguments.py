import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.schema_validation import find_validation_error
from hubbub_workers.probes.arguments import variants
from hubbub_workers.probes.arguments.observed_values import ObservedValueIndex
from hubbub_workers.probes.arguments.regex_examples import generate_matching_string
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_generator import ValueGenerator
from tests.support.checks import add_validation, define_tool, raise_tool_error

SCALARS = st.one_of(
    st.builds(
        lambda n, m: {"type": "string", "minLength": n, "maxLength": n + m}, st.integers(1, 40), st.integers(0, 9)
    ),
    st.builds(
        lambda kind, low, span: {"type": kind, "minimum": low, "maximum": low + span},
        st.sampled_from(["integer", "number"]),
        st.integers(-50, 50),
        st.integers(0, 50),
    ),
    st.sampled_from(
        [
            {"type": "boolean"},
            {"enum": ["a", "b"]},
            {"const": 3},
            {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
            {"type": "string", "pattern": r"^[A-Z]{2}-\d{3,}$"},
            {"$ref": "#/$defs/Size"},
        ]
    ),
)


def build_object_schemas(schemas):
    fields = st.dictionaries(st.sampled_from(["query", "item_id", "limit", "mode"]), schemas, max_size=3)
    return fields.map(lambda properties: {"type": "object", "properties": properties, "required": list(properties)[:2]})


SCHEMAS = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        build_object_schemas(inner),
        inner.map(lambda rule: {"type": "array", "items": rule, "minItems": 1}),
        inner.map(lambda rule: {"anyOf": [{"type": "null"}, rule]}),
    ),
    max_leaves=3,
)
PATTERNS = st.lists(
    st.tuples(
        st.sampled_from(["a", r"\d", r"\w", "[b-f]", "[^a-z]", "(x|yz)", r"\.", ".", r"[\s_]"]),
        st.sampled_from(["", "+", "*", "?", "{3}", "{2,5}"]),
    ).map("".join),
    max_size=6,
).map("".join)


@given(build_object_schemas(SCHEMAS))
def test_valid_probes_match_the_schema_and_invalid_probes_violate_it(schema):
    schema = schema | {"$defs": {"Size": {"enum": [1, 2]}}}
    resolved, generator = (
        ResolvedSchema("find", schema, schema),
        ValueGenerator({"name": "find"}, ObservedValueIndex(), writes=False),
    )
    base_arguments = next(variants.generate_initial_probes(resolved, generator)).arguments
    for probe in (
        *variants.generate_initial_probes(resolved, generator),
        *variants.generate_valid_probes(resolved, generator, base_arguments),
    ):
        assert find_validation_error(schema, probe.arguments) is None
    violated_arguments = {
        probe.argument
        for probe in variants.generate_invalid_probes(resolved, base_arguments)
        if find_validation_error(schema, probe.arguments)
    }
    assert violated_arguments >= set(schema["required"])


@given(PATTERNS)
def test_a_string_made_for_a_pattern_matches_it(pattern):
    assert re.fullmatch(pattern, generate_matching_string(f"^{pattern}$"))


async def test_probes_cover_what_models_and_people_do(checker, store_server):
    outcome = await checker(store_server.start_http_server())
    assert {call.probe_case for call in outcome.calls} >= {
        *("plain", "enum", "bound", "accents", "witness", "overlap"),
        *variants.INVALID_CASES,
    }
    assert "ORD-1040" in outcome.checked.sample_values["list_orders.id"]


@pytest.mark.parametrize(
    ("listing", "argument", "rule", "expected"),
    [
        ({"books": [{"id": 4471}]}, "book_id", "integer", 4471),
        ({"books": [{"id": 4471}]}, "bookId", "string", "4471"),
        ({"data": {"edges": [{"node": {"id": "Qm9vaw"}}]}}, "id", "string", "Qm9vaw"),
        ({"books": [{"id": 1, "author": {"id": 88}}]}, "author_id", "integer", 88),
        ({"results": [{"isbn": "0141439580"}]}, "isbn", "string", "0141439580"),
        ({"books": [{"slug": "emma"}]}, "book", "string", "emma"),
        ({"bücher": [{"nummer": "B-77"}]}, "nummer", "string", "B-77"),
        ({"ids": [5150]}, "book_ids", {"type": "array", "items": {"type": "integer"}, "minItems": 1}, [5150]),
        ("Emma (#4471) is on loan.", "book_id", "integer", 4471),
        ("4471. Emma\n4472. Dune", "number", "integer", 4471),
        ("Title: Emma\nID: bk_9f2", "id", "string", "bk_9f2"),
        ("- emma\n- dune", "name", "string", "emma"),
        ("Nothing.", "shelf", {"type": "string", "description": "A shelf, e.g. B12."}, "B12"),
        ("Nothing.", "shelf", {"type": "string", "examples": ["north"]}, "north"),
    ],
)
async def test_a_real_id_is_found_in_results_and_descriptions(tool_checker, listing, argument, rule, expected):
    outcome = await tool_checker(
        add_validation(
            define_tool("get_book", [argument], **{argument: rule}),
            lambda given: "Here it is." if given[argument] == expected else raise_tool_error(f"Unknown {argument}."),
        ),
        (define_tool("list_books"), lambda _: listing),
    )
    assert (outcome.checked.untested_reasons, outcome.problems) == ({}, set())


async def test_a_tool_whose_id_cannot_be_found_is_untested_until_a_fixed_call_shows_one(tool_checker):
    vault = add_validation(
        define_tool("open", ["key"], key="string"),
        lambda arguments: "Open." if arguments["key"] == "k7" else raise_tool_error("Wrong key."),
    )
    assert "Wrong key." in (await tool_checker(vault)).checked.untested_reasons["open"]
    outcome = await tool_checker(vault, calls=[{"tool": "open", "arguments": {"key": "k7"}}])
    assert (outcome.checked.untested_reasons, outcome.problems) == ({}, set())


def test_a_tool_receives_the_ids_of_its_own_entity_among_many_entities():
    index, entities = ObservedValueIndex(), [f"zone{first}{second}" for first in "abcdefgh" for second in "abcdefgh"]
    for entity in entities:
        result = {"structuredContent": {"items": [{"id": f"{entity}-1"}]}}
        index.index_call(
            ToolCallEvent(tool=f"list_{entity}s", arguments={}, origin="probe", status="ok", result=result)
        )
    schema = {"type": "string"}

    likely_values, _ = index.suggest_values(
        ResolvedSchema("page_id", schema | {"description": "From list_zonehhs."}, schema), "get_zonehh", []
    )

    assert likely_values == ["zonehh-1"]
