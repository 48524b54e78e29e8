from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.checks import CallMatch, ResultMatch
from hubbub.schemas.suite.matchers import describe_calls_mismatch, describe_result_mismatch, is_partial_match

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=10,
)


@st.composite
def draw_subset(draw, full_value):
    if isinstance(full_value, dict):
        return {key: draw(draw_subset(value)) for key, value in full_value.items() if draw(st.booleans())}
    if isinstance(full_value, list) and full_value:
        return [draw(draw_subset(item)) for item in [item for item in full_value if draw(st.booleans())] or full_value]
    return full_value


def build_call(text="Order 7 is late", status="ok", **fields):
    fields.setdefault("result", {"content": [{"type": "text", "text": text}]})
    return ToolCallEvent(tool="get", arguments={}, origin="fixed", status=status, **fields)


@given(VALUES, st.data())
def test_a_value_matches_any_subset_of_itself(full_value, data):
    assert is_partial_match(full_value, data.draw(draw_subset(full_value)))


@given(VALUES, VALUES)
def test_only_equal_values_match_in_both_directions(first, second):
    assert not (is_partial_match(first, second) and is_partial_match(second, first)) or first == second


@pytest.mark.parametrize(
    ("full_value", "subset"),
    [(1, True), ("1", 1), ("abc", "b"), ({}, {"a": None}), ([1, 2], [2, 1]), ([1], [1, 1]), ([1], []), ([], {})],
)
def test_partial_match_rejects_other_types_and_orders(full_value, subset):
    assert not is_partial_match(full_value, subset)


@pytest.mark.parametrize(
    ("actual", "expect"),
    [
        (build_call(), "ok"),
        (build_call(status="error"), "error"),
        (
            build_call(status="rpc-error", result=None, error={"message": "No such order"}),
            ResultMatch(error=True, text="such"),
        ),
        (build_call('{"id": 7, "late": true}'), ResultMatch(structured={"id": 7.0})),
        (build_call(result={"content": "junk", "structuredContent": {"id": 7}}), ResultMatch(structured={"id": 7})),
        (build_call(size=10, ms=5), ResultMatch(max_bytes=10, max_ms=5)),
    ],
)
def test_a_matching_result_has_no_mismatch(actual, expect):
    assert describe_result_mismatch(actual, expect) is None


@pytest.mark.parametrize(
    ("actual", "expect", "reason"),
    [
        (build_call(), "error", "expected an error, got success"),
        (build_call(status="error"), ResultMatch(text="late"), "expected success"),
        (build_call(status="fault", result=None, error={"message": "crashed"}), "error", "did not answer: crashed"),
        (build_call(), ResultMatch(text="early"), "expected the text 'early'"),
        (build_call(), ResultMatch(structured={"id": 7}), "got null"),
        (build_call(size=11), ResultMatch(max_bytes=10), "at most 10 bytes"),
        (build_call(ms=6), ResultMatch(max_ms=5), "within 5 ms"),
    ],
)
def test_a_result_mismatch_is_described(actual, expect, reason):
    assert reason in describe_result_mismatch(actual, expect)


@given(st.text("abc", max_size=6), st.text("abc", min_size=1, max_size=3))
def test_expected_calls_must_be_a_subsequence(actual, expected):
    in_order = tuple(expected) in set(combinations(actual, len(expected)))
    assert (
        describe_calls_mismatch([(tool, {}) for tool in actual], [CallMatch(tool=t) for t in expected]) is None
    ) == in_order


def test_arguments_are_matched_and_an_empty_list_means_no_call():
    actual = [("get", {"id": 7, "full": True})]
    assert describe_calls_mismatch(actual, [CallMatch(tool="get", arguments={"id": 7})]) is None
    assert 'with {"id": 8}' in describe_calls_mismatch(actual, [CallMatch(tool="get", arguments={"id": 8})])
    assert (describe_calls_mismatch(actual, []), describe_calls_mismatch([], [])) == ("expected no call, got get", None)
