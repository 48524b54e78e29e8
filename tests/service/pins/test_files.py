"""Appending a pin to a suite file preserves the existing content."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubbub.core.errors import InvalidInputError
from hubbub.pins.suite_file import append_pin
from hubbub.schemas.pins import Pin
from hubbub.suite_files.loader import load_suite

SUITE_HEADER = "# Our shop\nproject: shop  # the slug\nserver: {url: 'https://shop.invalid/é😀'}\n"
PIN = Pin(calls=[{"tool": "get", "arguments": {"id": "007"}, "expect": "error"}])
PIN_YAML = "{tool: get, arguments: {id: '007'}, expect: error}"
JSON_SUITE = {"project": "shop", "server": {"url": "https://shop.invalid/😀"}}
LAYOUTS = [
    ("", f"calls:\n  - {PIN_YAML}\n"),
    ("repeats: 2 # twice", f"repeats: 2 # twice\ncalls:\n  - {PIN_YAML}"),
    ("calls: # none yet\nrepeats: 2\n", f"calls: # none yet\n  - {PIN_YAML}\nrepeats: 2\n"),
    ("calls: null # none\n", f"calls: [{PIN_YAML}] # none\n"),
    ("calls: []\n", f"calls: [{PIN_YAML}]\n"),
    ("calls: [{tool: a},] # one\n", f"calls: [{{tool: a}}, {PIN_YAML},] # one\n"),
    (
        "calls:\n- tool: a # first\n\n# Next\nrepeats: 2\n",
        f"calls:\n- tool: a # first\n- {PIN_YAML}\n\n# Next\nrepeats: 2\n",
    ),
    ("calls:\n    - &a {tool: a}\n    - *a\n...\n", f"calls:\n    - &a {{tool: a}}\n    - *a\n    - {PIN_YAML}\n...\n"),
    ("calls:\n  - tool: |\n      a\nrepeats: 2\n", f"calls:\n  - tool: |\n      a\n  - {PIN_YAML}\nrepeats: 2\n"),
]
TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8) | st.sampled_from(
    ["${HOME}", "$${A}", "1.10", "no", "null", "~", "a: b, c #1", "*a", "```", "a\nb", "“a”", "1e3", " ", "<<"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(("before", "after"), LAYOUTS)
def test_the_pin_is_appended_in_the_existing_layout(tmp_path, before, after):
    path = tmp_path / "hubbub.yaml"
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")):
        path.write_bytes((SUITE_HEADER + before).replace("\n", newline).encode(encoding))
        assert append_pin(path, PIN) == PIN
        assert append_pin(path, PIN) == Pin()
        assert path.read_bytes() == (SUITE_HEADER + after).replace("\n", newline).encode(encoding)


@pytest.mark.parametrize("calls", [{}, {"calls": []}, {"calls": [{"tool": "a"}]}])
@pytest.mark.parametrize("indent", [None, "\t"])
def test_json_stays_json(tmp_path, calls, indent):
    (path := tmp_path / "hubbub.json").write_text(json.dumps(JSON_SUITE | calls, indent=indent))
    append_pin(path, PIN)
    assert json.loads(path.read_text()) == JSON_SUITE | {
        "calls": calls.get("calls", []) + PIN.to_suite_entries()["calls"]
    }


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(TEXT, VALUES, max_size=3),
    st.sampled_from([SUITE_HEADER, SUITE_HEADER + "calls: []", json.dumps(JSON_SUITE)]),
)
def test_any_arguments_round_trip(tmp_path, arguments, text):
    (path := tmp_path / "hubbub.yaml").write_text(text)
    pin = Pin(calls=[{"tool": "get", "arguments": arguments}])
    append_pin(path, pin)
    assert load_suite(path).calls == pin.calls


def test_an_anchored_list_is_not_edited(tmp_path):
    text = "project: shop\ncalls: &both\n  - {tool: a}\nserver: {url: 'https://shop.invalid', setup: *both}\n"
    (path := tmp_path / "hubbub.yaml").write_text(text)
    with pytest.raises(InvalidInputError, match="add this manually:\ncalls:"):
        append_pin(path, PIN)
    assert path.read_text() == text


def test_symlink_and_mode_are_preserved_and_variables_need_no_value(tmp_path):
    (target := tmp_path / "real.yaml").write_text(SUITE_HEADER + 'calls: [{tool: a, expect: {max_ms: "${UNSET}"}}]\n')
    target.chmod(0o640)
    (link := tmp_path / "hubbub.yaml").symlink_to(target)
    append_pin(link, PIN)
    assert (link.is_symlink(), target.stat().st_mode & 0o777, PIN_YAML in target.read_text()) == (True, 0o640, True)
