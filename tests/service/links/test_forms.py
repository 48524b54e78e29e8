from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.chats.dialogs import get_elicitation_url, parse_dialog_fields
from hubbub.core.errors import InvalidInputError


def parse_single_field(schema):
    [field] = parse_dialog_fields({"requestedSchema": {"properties": {"it": schema}, "required": ["it"]}})
    return field


@pytest.mark.parametrize(
    ("schema", "submitted", "value"),
    [
        ({"type": "string"}, ["007"], "007"),
        ({"type": "integer", "maximum": 7}, ["7"], 7),
        ({"type": "number"}, [".5"], 0.5),
        ({"type": "boolean"}, [], False),
        ({"oneOf": [{"const": "s", "title": "Small"}]}, ["s"], "s"),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, ["a", "b"], ["a", "b"]),
        ({"type": "string", "format": "date-time"}, ["2026-11-06T09:00:00.000Z"], "2026-11-06T09:00:00+00:00"),
    ],
)
def test_submitted_text_is_converted_to_the_field_type(schema, submitted, value):
    assert repr(parse_single_field(schema).parse_value(submitted)) == repr(value)


@pytest.mark.parametrize(
    ("schema", "submitted"),
    [
        ({"type": "string"}, ""),
        ({"type": "string", "maxLength": 2}, "abc"),
        ({"type": "string", "format": "email"}, "nobody"),
        ({"type": "integer", "maximum": 7}, "8"),
        ({"type": "integer"}, "1.5"),
        ({"enum": ["a"]}, "b"),
    ],
)
def test_a_validation_error_names_the_field(schema, submitted):
    with pytest.raises(InvalidInputError, match=r"^Size: "):
        parse_single_field(schema | {"title": "Size"}).parse_value([submitted])


KEYWORDS = ["type", "enum", "enumNames", "oneOf", "items", "const", "format", "minimum", "maxLength", "minItems"]
SCHEMA_STRINGS = st.sampled_from(["string", "array", "integer", "number", "date", "date-time", "uri", "1", ""])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | SCHEMA_STRINGS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=3),
)


@given(
    st.dictionaries(st.sampled_from(KEYWORDS), JSON_VALUES), st.lists(SCHEMA_STRINGS | st.text(max_size=5), max_size=2)
)
def test_any_schema_and_input_give_a_value_or_a_validation_error(schema, submitted):
    with suppress(InvalidInputError):
        assert isinstance(parse_single_field(schema).parse_value(submitted), str | int | float | list)


def test_only_http_urls_are_accepted():
    assert get_elicitation_url({"url": "https://shop.example@pay.example/x"})[1] == "pay.example"
    assert [get_elicitation_url({"url": url}) for url in ("javascript:alert(1)", "http://[", None)] == [None] * 3
