import pytest
from pydantic import TypeAdapter

from hubbub.schemas.events import ToolCallEvent, ToolsListedEvent
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import index_tools_by_name


def test_the_first_definition_of_a_name_is_used_and_malformed_entries_are_skipped():
    first, duplicate, other = {"name": "find", "title": "First"}, {"name": "find"}, {"name": "list"}
    listed = ToolsListedEvent(pages=[[None, {"name": 7}, first], [duplicate]])
    assert listed.tools == [{"name": 7}, first, duplicate]
    assert index_tools_by_name([listed, ToolsListedEvent(pages=[[duplicate, other]])]) == {"find": first, "list": other}


@pytest.mark.parametrize(
    ("stored", "expected"), [("witness", ProbeCase.MONITOR_READ), ("out-of-***", ProbeCase.MASKED)]
)
def test_a_stored_probe_case_is_parsed_even_if_it_was_masked(stored, expected):
    fields = {"tool": "find", "arguments": {}, "origin": "probe", "status": "ok", "probe": {"case": stored}}
    assert TypeAdapter(ToolCallEvent).validate_python(fields).probe_case is expected
