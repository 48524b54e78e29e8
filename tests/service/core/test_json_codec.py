import json
import math
from dataclasses import dataclass
from datetime import date
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.core.json_codec import (
    MAX_JSON_DEPTH,
    JsonDepthError,
    decode_json,
    decode_lenient_json,
    decode_strict_json,
    encode_json,
    format_json,
    try_parse_json,
    try_parse_strict_json,
)

BIG_INTEGER = 2**70 + 1


@dataclass(slots=True)
class Envelope:
    payload: object


def build_value_strategy(*, allow_nan):
    floats = st.floats(allow_nan=allow_nan, allow_infinity=allow_nan)
    return st.recursive(
        st.none() | st.booleans() | st.integers() | floats | st.text(),
        lambda children: st.lists(children) | st.dictionaries(st.text(), children),
        max_leaves=10,
    )


@given(build_value_strategy(allow_nan=True))
def test_a_strictly_parsed_value_round_trips(value):
    parsed = try_parse_strict_json(json.dumps(value))
    assert decode_strict_json(encode_json(parsed)) == parsed


@given(build_value_strategy(allow_nan=False), st.sampled_from([0, BIG_INTEGER]))
def test_encoding_round_trips_with_integers_of_any_size(value, integer):
    assert decode_json(encode_json([value, integer])) == [value, integer]


@given(build_value_strategy(allow_nan=True), st.booleans(), st.sampled_from([None, 0, 2]))
def test_format_json_matches_the_standard_library(value, ascii_only, indent):
    expected = json.dumps(value, ensure_ascii=ascii_only, indent=indent, sort_keys=True)
    assert format_json(value, ascii_only=ascii_only, indent=indent, sort_keys=True) == expected


@pytest.mark.parametrize("integer", [0, BIG_INTEGER])
def test_non_finite_numbers_become_null_and_strings_are_unchanged(integer):
    value = Envelope([math.nan, -math.inf, '" NaN', date(2026, 1, 2), integer])
    assert decode_json(encode_json(value)) == {"payload": [None, None, '" NaN', "2026-01-02", integer]}


def test_lone_surrogates_are_replaced_unless_kept():
    value = {"\ud800": "é\\\udc00\0"}
    assert decode_json(encode_json(value)) == {"\ufffd": "é\\\ufffd\0"}
    assert encode_json(Envelope("\ud800")).decode() == '{"payload":"\ufffd"}'
    assert decode_lenient_json(encode_json(value, keep_surrogates=True)) == value


@pytest.mark.parametrize("parse", [try_parse_json, try_parse_strict_json])
def test_text_beyond_the_default_depth_is_not_parsed(parse):
    assert parse("[" * MAX_JSON_DEPTH + "1" + "]" * MAX_JSON_DEPTH) is not None
    assert parse("[" * (MAX_JSON_DEPTH + 1) + "1" + "]" * (MAX_JSON_DEPTH + 1)) is None


@pytest.mark.parametrize("decoder", [decode_json, decode_strict_json])
@pytest.mark.parametrize("leaf", ["", "1", '"[["'])
def test_max_depth_counts_containers_only(decoder, leaf):
    decode = partial(decoder, max_depth=64)
    assert decode(("[" * 64 + leaf + "]" * 64).encode())
    for depth in (65, 5000):
        with pytest.raises(JsonDepthError, match="more than 64 levels"):
            decode("[" * depth + leaf + "]" * depth)
