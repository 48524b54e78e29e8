"""The changes that are inferred from what a client sent to its model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.schemas.events import ClientChange
from hubbub_workers.native.capture.catalogue_changes import find_catalogue_changes, find_instruction_changes
from hubbub_workers.native.capture.result_changes import find_result_changes
from hubbub_workers.native.capture.scenario import CapturedFunction, CapturedResult, ServerCapture
from hubbub_workers.native.capture.text_matching import contains_values, count_kept_chars, normalize_text
from tests.support.emulation import build_tool

LONG_TEXT = " ".join(f"row{index}" for index in range(2000))
TEXTS = st.text(max_size=30) | st.text('ab\\nu0 \n"\U0001f600\U00020000e\u0301', max_size=12)
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda children: st.lists(children, max_size=4) | st.dictionaries(TEXTS, children, max_size=4),
    max_leaves=8,
)


@given(JSON_VALUES, st.booleans())
def test_values_are_found_in_any_json_encoding(value, is_ascii):
    encoded = json.dumps([value], ensure_ascii=is_ascii, sort_keys=True)
    assert contains_values(encoded, [value])
    assert contains_values(json.dumps({"output": encoded}, ensure_ascii=is_ascii), [value])


@given(st.integers(0, len(LONG_TEXT)))
def test_kept_prefix_is_measured_to_within_a_separator(length):
    assert 0 <= count_kept_chars(LONG_TEXT, normalize_text(f"Tool: {LONG_TEXT[:length]}…")) - length <= 2


@pytest.mark.parametrize(
    ("text", "structured", "received", "expected_rules"),
    [
        ('{"b": 1.0, "a": "é"}', {"b": 1.0, "a": "é"}, '{"a":"\\u00e9","b":1}', []),
        ("Order shipped", {"id": "A7"}, '{"id":"A7"}', ["text-withheld"]),
        ("Order shipped", {"id": "A7"}, "<result>Order shipped</result>", ["structured-withheld"]),
        ("Order shipped", {"id": "A7"}, "It does not match the output schema", ["output-rejected"]),
        (LONG_TEXT, None, LONG_TEXT[:5000], ["result-cut"]),
        ("Summary", {"rows": LONG_TEXT}, "Too large. Saved to /tmp/1. Summary", ["result-spilled"]),
        (f"The log was truncated and saved to disk. {LONG_TEXT}", None, None, []),
    ],
    ids=["mirror", "text", "structured", "rejected", "cut", "spilled", "own-notice"],
)
def test_result_changes(text, structured, received, expected_rules):
    result = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
    changes = find_result_changes("find", result, CapturedResult(received or text, 0, {}))
    assert [change.rule for change in changes] == expected_rules


@pytest.mark.parametrize(
    ("offered_names", "unlisted_names", "predicted", "expected"),
    [
        ("ab", "", [ClientChange(rule="name-rejected", detail="", tool="a", lost="tool")], []),
        ("a", "b", [], [("pages-unread", None, "tool")]),
        ("a", "", [], [("tool-dropped", "b", "tool")]),
        (
            "a",
            "",
            [ClientChange(rule="schema-rejected", detail="", tool="b", lost="server")],
            [("schema-rejected", "b", "tool")],
        ),
        (
            "",
            "",
            [ClientChange(rule="schema-rejected", detail="", tool="b", lost="server")],
            [("schema-rejected", "b", "server")],
        ),
        ("", "", [], [("server-dropped", None, "server")]),
    ],
)
def test_profile_supplies_only_the_cause_of_a_measured_loss(offered_names, unlisted_names, predicted, expected):
    tools = {name: build_tool(name) for name in "ab"}
    functions = {name: CapturedFunction(name, "Finds.", tools[name]["inputSchema"], False) for name in offered_names}
    capture = ServerCapture(tools=tools, requests=[], unlisted_tools=set(unlisted_names), functions=functions)
    assert [
        (change.rule, change.tool, change.lost) for change in find_catalogue_changes(capture, predicted)
    ] == expected


@pytest.mark.parametrize(
    ("length", "expected"), [(160, ["instructions-dropped"]), (4096, ["instructions-cut"]), (None, [])]
)
def test_instruction_changes(length, expected):
    assert [change.rule for change in find_instruction_changes(LONG_TEXT, LONG_TEXT[:length])] == expected
